"""`explain`: the most relevant explanations of evidence in a Bayesian network."""

from collections.abc import Iterator
from typing import Any

from hornbeam.checks import is_auto, probability, switch, whole_number
from hornbeam.errors import InputError, suggest
from hornbeam.inference.case import Case
from hornbeam.inference.decided import decided_network
from hornbeam.inference.memory import DEFAULT_MEMORY_MB, memory_limit_of
from hornbeam.mre.answer import Answer, find_answer
from hornbeam.mre.methods import Method
from hornbeam.mre.question import ExplainOptions, Question, is_marked
from hornbeam.mre.results import Explanations
from hornbeam.network.evidence import (
    ChosenTargets,
    Evidence,
    Observations,
    Targets,
    allowed_states,
    choose_targets,
)
from hornbeam.network.model import Network, arrays_of


def explain(
    network: Network,
    evidence: Evidence,
    *,
    targets: Targets = None,
    k: int = 3,
    max_size: int | None = None,
    min_posterior: float | str = "auto",
    method: Method | None = None,
    faults_only: bool | str = "auto",
    skip_implied: bool = False,
    memory_mb: float = DEFAULT_MEMORY_MB,
) -> Explanations:
    """Find the most relevant explanations of evidence: the states of some targets that best account for it.

    An explanation x is ranked by its generalized Bayes factor, P(evidence | x) / P(evidence | not x). The
    highest often belongs to an improbable story, so by default the answer is the best plausible fault,
    unless `no_fault` is over a half.
    The problem of Yuan, Lim and Lu is `min_posterior=0, faults_only=False`.

    Args:
        network: The Bayesian network.
        evidence: For each observed variable a state, a set of states, or a likelihood for each state, as
            a list or `{state: likelihood}`. Impossible evidence is refused.
        targets: Names, or `{name: allowed states}`. By default the marked targets, or else the unusual
            states that their own parents do not account for. A fault that is observed is the answer.
        k: The most explanations to return. Each is minimal, and none contains another.
        max_size: The most variables in an explanation.
        min_posterior: The least probability that an explanation may have given the evidence. "auto" is a
            third, or that of the likeliest favoured state if that is less; runners-up may lie below it.
        method: A `HierarchicalBeam`, `Beam`, `Forward`, `Tabu` or `Exact`. By default a beam search, hill
            climbing, and then a proof within a fixed amount of work.
        faults_only: True allows only the states that the network marks as faults, and False all. "auto"
            allows a target the states named for it, or else its marked faults, or else its unusual states.
        skip_implied: Rank only finite factors. States that the evidence makes certain stay in `implied`.
        memory_mb: Mebibytes for inference. If all targets need more, those that the evidence moves most are
            searched, and the answer is not proven.

    Returns:
        A sequence of `Explanation`, best first, which is empty if no factor is above 1. Its `no_fault` is
        the probability that none of the possible faults is present.

    Example:
        >>> import hornbeam as hb
        >>> asia = hb.examples.network("asia")
        >>> found = hb.explain(asia, {"dysp": "yes"}, targets=["tub", "lung", "bronc"])
        >>> found.best
        bronc=yes: Bayes factor 6.139, prior 45.0%, posterior 83.4%
        >>> found.optimal
        True
    """
    options = ExplainOptions(k, max_size, min_posterior, method, faults_only, skip_implied, memory_mb)
    asked, found = Explainer(network, targets, options).explain(evidence)
    return Explanations(asked, *found)


# The fields of `Explanations` that follow its network.
Found = tuple[Observations, ChosenTargets, ExplainOptions, Answer]


class Explainer:
    """Does what `explain` does for any number of cases, and reads the options and the targets only once."""

    def __init__(self, network: Network, targets: Targets, options: ExplainOptions) -> None:
        self._network, self._options = network, _checked(options)
        self._targets = list(targets) if isinstance(targets, Iterator) else targets
        self._chosen: dict[Network, ChosenTargets] = {}  # Each set of decisions has its own network.

    def explain(self, evidence: Evidence) -> tuple[Network, Found]:
        network, options = self._decided(evidence), self._options
        case = Case.of(network, evidence, options.memory_mb)
        if network not in self._chosen:
            self._chosen[network] = choose_targets(network, self._targets)
        chosen = self._chosen[network]
        answer = find_answer(Question(case, chosen, options))
        return network, (case.observations, chosen, options, answer)

    def _decided(self, evidence: Evidence) -> Network:
        network, targets = self._network, self._targets
        if not (isinstance(network, Network) and network.decisions):
            return network
        marked = [node.name for node in network.nodes if is_marked(node)]
        decided = decided_network(network, evidence, marked if targets is None else targets)
        if targets is None and not marked and not any(decided.parents.values()):
            decided_network(network, evidence, None)  # A missing decision may be why no cause is left.
        return decided


def check_options(network: Network, **options: Any) -> dict[str, Any]:
    """Refuse options of `explain` that no evidence could make right, and return them all, for many cases."""
    arrays_of(network)
    defaults = explain.__kwdefaults__ or {}
    for name in options:
        if name not in defaults:
            raise InputError(f"There is no option {name!r}. {suggest(name, defaults)}")
    given = defaults | options
    if isinstance(given["targets"], Iterator):  # Every case reads them.
        given["targets"] = list(given["targets"])
    checked = _checked(ExplainOptions(*(given[name] for name in ExplainOptions._fields)))
    memory_limit_of(given["memory_mb"])
    allowed_states(network, choose_targets(network, given["targets"]), {}, faults_only=checked.faults_only)
    return given


def _checked(options: ExplainOptions) -> ExplainOptions:
    if not is_auto(options.min_posterior):
        probability("min_posterior", options.min_posterior)
    if not is_auto(options.faults_only):
        options = options._replace(faults_only=switch("faults_only", options.faults_only, auto=True))
    if not isinstance(options.method, Method | None):
        raise InputError(
            "method must be None, HierarchicalBeam(), Beam(), Forward(), Tabu() or Exact(), "
            f"not {options.method!r}."
        )
    max_size = None if options.max_size is None else whole_number("max_size", options.max_size, least=1)
    return options._replace(k=whole_number("k", options.k, least=1), max_size=max_size)
