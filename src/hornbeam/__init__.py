"""Bayesian answers, fast: `explain` for networks, forests with intervals and `why` for tables."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that explaining a network never imports scikit-learn or polars.
_HOMES = {
    "HornbeamError": "hornbeam.errors",
    "HornbeamWarning": "hornbeam.errors",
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
