"""Pictures of results. Each function draws on `ax`, or on a new figure that fits, and returns the axes."""

# ruff: noqa: E402

from hornbeam.errors import require_extra

require_extra("plot", "matplotlib", purpose="hornbeam.plot")

from hornbeam.plot.accuracy import calibration, predictions
from hornbeam.plot.explanations import findings, probabilities
from hornbeam.plot.forests import importance, partial_dependence, trace
from hornbeam.plot.graph import network
from hornbeam.plot.rates import rules

__all__ = [
    "calibration",
    "findings",
    "importance",
    "network",
    "partial_dependence",
    "predictions",
    "probabilities",
    "rules",
    "trace",
]
