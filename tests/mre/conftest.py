import pytest

from hornbeam.inference import case
from hornbeam.mre import answer, diagnosis, solver


@pytest.fixture(params=["plain", "logs"])
def arithmetic(request, monkeypatch):
    """Run a test as usual, and again as if every case had underflowed."""
    if request.param == "logs":
        for module in (answer, case, diagnosis):
            monkeypatch.setattr(module, "with_enough_range", lambda work: work(True))


@pytest.fixture
def never_listed(monkeypatch):
    """Send small cases through the beam and the proof, as large ones go."""
    monkeypatch.setattr(solver, "_MAX_LISTED", 0)
