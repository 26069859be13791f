"""The document of a sensitivity analysis."""

import math
from typing import TYPE_CHECKING

from hornbeam.decisions.sensitivity.limits import ODDS_FACTOR, Limit, to_three_digits
from hornbeam.display import counted, format_number, format_percent
from hornbeam.document import Document, Section, TextTable
from hornbeam.network.labels import each_in_words, evidence_in_brief, in_words
from hornbeam.network.model import Network

if TYPE_CHECKING:
    from hornbeam.decisions.sensitivity.results import Sensitivity, TableEntry


def sensitivity_document(found: "Sensitivity") -> Document:
    network, shown = found.network, found._shown
    limited, limit_notes = found._entries_with_limits
    subject = in_words(network, found.of)
    given = f", given {evidence_in_brief(network, found.evidence)}," if found.evidence else ""
    headline = f"The probability of {subject}{given} is {format_percent(found.probability)}."
    answer, sections = [f"{headline} {_steepest(found, shown)}"], []
    if widest := found._widest(1, ODDS_FACTOR):
        ((entry, *ends),) = widest
        low, high = (percent_within(end, abs(ends[1] - ends[0])) for end in sorted(ends))
        answer.append(
            f"If an entry's odds may be wrong by a factor of {ODDS_FACTOR}, {entry.in_words} matters most: "
            f"the probability then lies between {low} and {high}."
        )
        legend = (
            "Each bar spans the probability as one entry goes from half to twice its odds. For a small "
            "entry that is from half to twice its value. Entries of 0 and 1 have no bar."
        )
        sections.append(Section("tornado", "If one entry is wrong", legend=legend))
    if limited:
        answer.append(_nearest_change(found, limited))
    if shown:
        sections.insert(0, _entries_section(found, [*shown, *limited[len(shown) :]], len(limited)))
    settings = {"evidence": each_in_words(network, found.evidence), "of": each_in_words(network, found.of)}
    notes = [*found.notes, *_gates_note(found, shown), *limit_notes]
    return Document("sensitivity", f"What {subject} rests on", answer, sections, notes, settings)


def entry_in_words(network: Network, entry: "TableEntry") -> str:
    outcome, given = in_words(network, {entry.variable: entry.state}), in_words(network, entry.given)
    if entry.kind == "table":
        return f"P({outcome} | {given})" if given else f"P({outcome})"
    return f"P({outcome} from {given} alone)" if given else f"P({outcome} from the leak)"


def value_in_words(value: float) -> str:
    return f"{to_three_digits(value):.15g}"


def percent_within(share: float, span: float) -> str:
    """A percentage with enough digits to tell apart the ends of a range, even one near 0% or 100%."""
    finest = min(span, share or span, 1 - share or span)
    decimals = max(math.ceil(-math.log10(finest)) - 1, 1)
    return f"{100 * share:.3g}%" if share < 1e-5 else f"{share:.{min(decimals, 14)}%}"


def _steepest(found: "Sensitivity", shown: list["TableEntry"]) -> str:
    if shown:
        return f"It is most sensitive to {shown[0].in_words}, which is {value_in_words(shown[0].value)}."
    if all(isinstance(found.evidence.get(name), str) for name in found.of):
        return "That was observed, so no table entry moves it."
    but = ", but for those of logic gates" if found._curves.slopes.any() else ""
    return f"No one table entry moves it{but}."


def _gates_note(found: "Sensitivity", shown: list["TableEntry"]) -> list[str]:
    """A note on the logic gates that have a steeper entry than one that is shown."""
    curves = found._curves
    is_steeper = found._is_logic & (abs(curves.slopes) > (abs(shown[-1].slope) if shown else math.inf))
    gates = {curves.blocks[block].variable for block in curves.places[0, is_steeper].tolist()}
    if not gates:
        return []
    return [f"The table leaves out {counted(len(gates), 'logic gate')}, whose 0s and 1s are no guesses."]


def _answer_in_words(found: "Sensitivity", answer: dict[str, str] | None, *, in_full: bool) -> str:
    if answer is None:
        return "the evidence is impossible" if in_full else "impossible evidence"
    if not answer:
        return "the diagnosis names no fault" if in_full else "no fault named"
    return (
        f"the diagnosis is {in_words(found.network, answer)}" if in_full else in_words(found.network, answer)
    )


def _nearest_change(found: "Sensitivity", limited: list["TableEntry"]) -> str:
    """The answer, and the change of it that takes the least factor in an entry's odds."""
    opening = f"As the network stands, {_answer_in_words(found, found.answer, in_full=True)}."
    entry = min(limited, key=lambda each: each._nearest_limit()[0])
    if (limit := entry._nearest_limit()[1]) is None:
        return f"{opening} None of the entries that were tried changes that by itself, but another may."
    moves = "rises" if limit.beyond > entry.value else "falls"
    return (
        f"{opening} Of the entries tried, {entry.in_words} changes that soonest: if it {moves} from "
        f"{value_in_words(entry.value)} to {value_in_words(limit.beyond)}, "
        f"{_answer_in_words(found, limit.answer, in_full=True)}."
    )


def _entries_section(found: "Sensitivity", shown: list["TableEntry"], n_limited: int) -> Section:
    def change(limit: Limit | None) -> str:
        if limit is None:
            return "no change"
        where = f"only at {limit.beyond:g}" if limit.beyond in (0, 1) else value_in_words(limit.beyond)
        return f"{where}: {_answer_in_words(found, limit.answer, in_full=False)}"

    header = ["Entry", "Value", "Slope"]
    rows = [[entry.in_words, value_in_words(entry.value), format_number(entry.slope, 3)] for entry in shown]
    legend = (
        "A slope of 2 means that 0.001 more in the entry adds 0.002 to the probability. "
        "The rest of the entry's row keeps its proportions."
    )
    if n_limited:
        header += ["Answer below", "Answer above"]
        for place, (row, entry) in enumerate(zip(rows, shown, strict=True)):
            row += [change(entry.lower), change(entry.upper)] if place < n_limited else ["not found"] * 2
        legend += " The last two columns give the nearest values at which the diagnosis changes, and to what."
    table = TextTable(header, rows, text_columns=(0, 3, 4))
    return Section("entries", "The entries that matter most", table=table, legend=legend)
