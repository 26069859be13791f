import pytest

from hornbeam.inference import events
from hornbeam.mre import answer, contributions, solver


@pytest.fixture(params=["plain", "logs"])
def arithmetic(request, monkeypatch):
    """Run a test as usual, and again as if every case had underflowed."""
    if request.param == "logs":
        for module in (answer, events, contributions):
            monkeypatch.setattr(module, "retrying_in_logs", lambda work: work(True))


@pytest.fixture
def never_listed(monkeypatch):
    """Send small cases through the beam and the proof, as large ones go."""
    monkeypatch.setattr(solver, "_MAX_LISTED", 0)
