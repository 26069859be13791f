"""Bayesian answers, fast: `explain` for networks, forests with intervals and `why` for tables."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that explaining a network never imports scikit-learn or polars.
_HOMES = {
    "HornbeamError": "hornbeam.errors",
    "HornbeamWarning": "hornbeam.errors",
    "read_table": "hornbeam.table.reading",
    "Network": "hornbeam.network.model",
    "Node": "hornbeam.network.nodes",
    "NoisyMax": "hornbeam.network.nodes",
    "read_network": "hornbeam.network.formats.api",
    "write_network": "hornbeam.network.formats.api",
    "read_uai_evidence": "hornbeam.network.formats.api",
    "explain": "hornbeam.mre.api",
    "explain_cases": "hornbeam.mre.cases",
    "posteriors": "hornbeam.mre.queries",
    "bayes_factor": "hornbeam.mre.queries",
    "HierarchicalBeam": "hornbeam.mre.methods",
    "Beam": "hornbeam.mre.methods",
    "Forward": "hornbeam.mre.methods",
    "Tabu": "hornbeam.mre.methods",
    "Exact": "hornbeam.mre.methods",
    "Explanation": "hornbeam.mre.results",
    "Explanations": "hornbeam.mre.results",
    "XBARTRegressor": "hornbeam.forest.xbart",
    "XBARTClassifier": "hornbeam.forest.xbart",
    "BARTRegressor": "hornbeam.forest.bart",
    "BARTClassifier": "hornbeam.forest.bart",
    "load": "hornbeam.forest.loading",
    "why": "hornbeam.rules.why",
    "Rule": "hornbeam.rules.results",
    "Rules": "hornbeam.rules.results",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("examples", "plot"):
        return import_module(f"hornbeam.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'hornbeam' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted([*_HOMES, "examples", "plot"])
