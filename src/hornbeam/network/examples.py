"""The networks of Yuan, Lim and Lu (2011), Most Relevant Explanation in Bayesian Networks."""

from hornbeam.checks import whole_number
from hornbeam.errors import InputError, suggest
from hornbeam.network.model import Network
from hornbeam.network.nodes import Node, NoisyMax

NAMES = ("asia", "circuit", "vacation")


def network(name: str, *, trails: int | None = None) -> Network:
    """An example network.

    Args:
        name: "asia" is the chest clinic of Lauritzen and Spiegelhalter (1988): try `{"dysp": "yes"}`.
            "circuit" has four gates that pass current only if defective: try `{"Output": "current"}`.
            "vacation" is a hiker who chooses among trails: try `{"Life": "dead"}`.
        trails: The number of trails in "vacation". By default one.

    Example:
        >>> import hornbeam as hb
        >>> hb.examples.network("asia")
        <Network 'asia': 8 variables, 8 arcs>
    """
    if name not in NAMES:
        raise InputError(f"There is no example network {name!r}. {suggest(name, NAMES)}")
    if name == "vacation":
        return Network(_vacation(1 if trails is None else trails), name=name)
    if trails is not None:
        raise InputError(f"Only the vacation network has trails, not {name!r}.")
    return Network(_asia() if name == "asia" else _circuit(), name=name)


def _rows(*chances: float) -> list[list[float]]:
    """Rows over two states, from the chance of the first."""
    return [[chance, round(1 - chance, 12)] for chance in chances]


def _asia() -> list[Node]:
    yes_no = ("yes", "no")
    return [
        Node("asia", yes_no, _rows(0.01)),
        Node("tub", yes_no, _rows(0.05, 0.01), parents=["asia"]),
        Node("smoke", yes_no, _rows(0.5)),
        Node("lung", yes_no, _rows(0.1, 0.01), parents=["smoke"]),
        Node("bronc", yes_no, _rows(0.6, 0.3), parents=["smoke"]),
        Node("either", yes_no, _rows(1, 1, 1, 0), parents=["lung", "tub"]),
        Node("xray", yes_no, _rows(0.98, 0.05), parents=["either"]),
        Node("dysp", yes_no, _rows(0.9, 0.8, 0.7, 0.1), parents=["bronc", "either"]),
    ]


def _circuit() -> list[Node]:
    condition, current = ("defective", "ok"), ("current", "no_current")
    defective = {"A": 0.016, "B": 0.1, "C": 0.15, "D": 0.1}
    gates = [
        Node(gate, condition, _rows(chance), role="target", faults=["defective"])
        for gate, chance in defective.items()
    ]
    # The input always carries current, so it needs no variable.
    wires = [
        Node("OutA", current, _rows(0.999, 0), parents=["A"]),
        Node("OutB", current, _rows(0.99, 0), parents=["B"]),
        Node("OutC", current, _rows(0.985, 0, 0, 0), parents=["C", "OutB"]),
        Node("OutD", current, _rows(0.995, 0, 0, 0), parents=["D", "OutB"]),
    ]
    any_wire = NoisyMax([_rows(strength, 0) for strength in (0.9, 0.99, 0.995)])
    return [*gates, *wires, Node("Output", current, any_wire, parents=["OutA", "OutC", "OutD"])]


def _vacation(trails: int) -> list[Node]:
    trails = whole_number("trails", trails, least=1, most=1_000_000)
    hikes = ["hiking"] if trails == 1 else [f"trail{number}" for number in range(1, trails + 1)]
    places = [[at_home, *[hiking / trails] * trails] for hiking, at_home in _rows(0.9, 0.2)]
    survival = _rows(*[0.99] * (trails + 1), 0.9, *[0.1] * trails)
    return [
        Node("Health", ("healthy", "unhealthy"), _rows(0.8)),
        Node("Location", ["home", *hikes], places, parents=["Health"]),
        Node("Life", ("alive", "dead"), survival, parents=["Health", "Location"]),
    ]
