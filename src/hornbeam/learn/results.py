"""`LearntNetwork`, the result of `learn_network`."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hornbeam.display import counted, first_few, format_percent
from hornbeam.document import Document, Section, TextTable, document_of
from hornbeam.learn.held_out import HeldOutScores, held_out_scores
from hornbeam.learn.learner import Learner
from hornbeam.network.description import picture_section, size_in_words, variables_section
from hornbeam.network.model import Network
from hornbeam.progress import showing_progress

_DIRECTIONS = (
    "A learnt arc's direction need not be that of cause. Where you know the order, give it as tiers (--tier)."
)
_DIRECTIONS_FOR_TARGETS = (
    "A learnt arc's direction need not be that of cause. Arcs point away from a target where they may, "
    "since that predicts it best. Signs that repeat each other are discounted, so their tables may show a "
    "weaker link to a target than the data do."
)


@dataclass(frozen=True)
class LearntArc:
    """An arc of a learnt network, with how often searches on resampled rows found it.

    Attributes:
        parent: The variable that it comes from.
        child: The variable that it points to.
        share: The share of those searches that found it in this direction, or None if there were none.
        share_either_way: The share that found it in either direction, or None.
    """

    parent: str
    child: str
    share: float | None
    share_either_way: float | None


class CheckOptions(NamedTuple):
    """How a learnt network is checked, once that is asked for."""

    seed: Any  # The learning, the held-out scores and the bootstrap each start from it.
    n_bootstrap: int
    n_jobs: int | None
    verbose: bool


class LearntNetwork(Network):
    """A `Network` that can also say how well it was learnt.

    `held_out_` and `arcs_` take further work, so each is found when it is first asked for. For that the
    network keeps the table's states, at two bytes a cell. A file, a pickle or a copy of it holds no cases,
    and is a plain `Network`.

    Attributes:
        name: The network's own name.
        nodes: The nodes, with their learnt tables.
        names: The variables' names.
        states: `{name: its states}`.
        parents: `{name: its parents' names}`.
        decisions: The decisions of the network whose tables were learnt.
        utilities: The utilities of that network.
    """

    _learner: Learner
    _checks: CheckOptions

    def __init__(self, network: Network, learner: Learner, checks: CheckOptions) -> None:
        vars(self).update(vars(network), _learner=learner, _checks=checks)

    @cached_property
    def held_out_(self) -> HeldOutScores | None:
        """The scores of the same learning on a held-out fifth of the cases. None for under 20 cases."""
        with showing_progress(self._checks.verbose):
            return held_out_scores(self._learner, self._new_rng(), self._checks.n_jobs)

    @cached_property
    def arcs_(self) -> list[LearntArc]:
        """The arcs, surest first. If a search found them, `n_bootstrap` more searches give their shares."""
        pairs = [(parent, child) for child, parents in self.parents.items() for parent in parents]
        if self._learner.constraints is None or not self._checks.n_bootstrap:
            return [LearntArc(parent, child, None, None) for parent, child in pairs]
        with showing_progress(self._checks.verbose):
            shares = self._learner.arc_shares(self._checks.n_bootstrap, self._new_rng(), self._checks.n_jobs)
        own = {pair: shares.get(pair, 0.0) for pair in pairs}
        either = {pair: round(own[pair] + shares.get(pair[::-1], 0.0), 12) for pair in pairs}
        pairs.sort(key=lambda pair: (-either[pair], -own[pair]))
        return [LearntArc(*pair, own[pair], either[pair]) for pair in pairs]

    @property
    def notes(self) -> tuple[str, ...]:
        """The caveats of the learning, as sentences. Their wording may change."""
        constraints = self._learner.constraints
        if constraints is None or not any(self.parents.values()):
            return ()
        if not self.targets:
            return (_DIRECTIONS,)
        is_target = np.isin(self.names, self.targets)
        # The arcs into a target are allowed only from columns that it may not point to.
        has_causes = constraints.is_allowed[:, ~is_target].sum(axis=1) > 1
        bound = [repr(self.names[variable]) for variable in np.flatnonzero(is_target & has_causes)]
        if not bound:
            return (_DIRECTIONS_FOR_TARGETS,)
        return (
            _DIRECTIONS_FOR_TARGETS,
            f"Some columns may only be parents of {first_few(bound)}, and a table has room for few. "
            "Without that order, it may be predicted better.",
        )

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON, with the keys n_rows, variables, arcs, held_out and notes."""
        return {
            "n_rows": len(self._learner.weights),
            "variables": {name: list(states) for name, states in self.states.items()},
            "arcs": [asdict(arc) for arc in self.arcs_],
            "held_out": None if self.held_out_ is None else self.held_out_.to_dict(),
            "notes": list(self.notes),
        }

    def _new_rng(self) -> np.random.Generator:
        return np.random.default_rng(self._checks.seed)

    def _document(self, *, in_full: bool) -> Document:
        learnt = "the tables" if self._learner.constraints is None else "a network"
        n_cases = counted(round(self._learner.cases.sum()), "case")
        answer = [*_unlinked_sentences(self), f"Learnt {learnt} of {size_in_words(self)} from {n_cases}."]
        sections, notes = [picture_section(self)], list(self.notes)
        if in_full:
            if self.held_out_ is None:
                answer.append("The table has too few rows to hold any out, so the network is untested.")
            else:
                scores = document_of(self.held_out_)
                answer += [*scores.answer, *_first_suspect_sentences(self, self.held_out_)]
                sections += scores.sections
                notes += scores.notes
            if self.arcs_ and self.arcs_[0].share is not None:
                sections.append(_arcs_section(self.arcs_))
        else:
            answer.append("Its `held_out_` tests it on cases that it has not seen.")
        sections.append(variables_section(self, in_full=in_full))
        return Document(
            "network", "A network from past cases", answer, sections, notes, self._learner.settings
        )


def _unlinked_sentences(network: Network) -> list[str]:
    """Name the targets that no evidence can bear on."""
    linked = {name for child, parents in network.parents.items() if parents for name in (child, *parents)}
    unlinked = [repr(name) for name in network.targets if name not in linked]
    if not unlinked:
        return []
    return [f"No column is linked to {first_few(unlinked)}, so no evidence bears on that."]


def _first_suspect_sentences(network: Network, scores: HeldOutScores) -> list[str]:
    """How often the first suspect was right, where there are several targets to choose from."""
    share = None if scores.validation is None else scores.validation.first_suspect_right
    if share is None or len(network.targets) < 2:
        return []
    return [f"Where there was a fault, its first suspect was right {format_percent(share)} of the time."]


def _arcs_section(arcs: list[LearntArc]) -> Section:
    header = ("From", "To", "Linked in bootstrap runs", "In this direction")
    rows = [(arc.parent, arc.child, f"{arc.share_either_way:.0%}", f"{arc.share:.0%}") for arc in arcs]
    legend = (
        "The search was repeated on resampled rows. A link that few of those runs found is weak, or chance."
    )
    return Section("arcs", "How sure each arc is", table=TextTable(header, rows, (0, 1)), legend=legend)
