"""The UAI competitions' format and its evidence files. Variables and states are named by number."""

import math
import re

import numpy as np

from hornbeam.errors import InputError
from hornbeam.network.formats.draft import Draft, NodeFamily, too_many_variables, unsupported
from hornbeam.network.formats.limits import MAX_NAMES, MAX_VARIABLES
from hornbeam.network.formats.text import Text, whole_number, without_comments
from hornbeam.network.model import Network
from hornbeam.network.nodes import ROW_TOLERANCE, Probabilities

_COMMENTS = r"#[^\n]*+"
_WORD = re.compile(r"\S++")
_AGRUM_SCOPE = re.compile(r"[0-9]++(?> [0-9]++)++   # (\S[^\n]*+)")


def read(source: str, content: str, parent_order: str | None = None) -> Network:
    text = without_comments(source, content, _COMMENTS)
    place = text.copy()
    kind = text.name("'BAYES'").upper()
    if kind == "MARKOV":
        raise unsupported(place, "a Markov network, whose factors have no direction")
    if kind != "BAYES":
        raise place.unexpected("'BAYES'")
    n_variables = _count(text, "the number of variables")
    if n_variables > MAX_VARIABLES:
        raise too_many_variables(text)
    sizes = [(text.copy(), _count(text, "a number of states")) for _ in range(n_variables)]
    if _count(text, "the number of tables") != n_variables:
        raise place.error(f"a Bayesian network of {n_variables:,} variables needs as many tables.")
    scopes = [_read_scope(text, n_variables) for _ in range(n_variables)]
    draft = Draft(source)
    agrum_names = _agrum_names(content, text, scopes)
    names = agrum_names or [str(variable) for variable in range(n_variables)]
    for name, (place, size) in zip(names, sizes, strict=True):
        draft.declare(place, name, draft.numbered_states(place, size))
    is_agrum = parent_order == "agrum" if parent_order else bool(agrum_names)
    for _, (*parents, child) in scopes:
        text.more()
        # aGrUM's first parent changes fastest, which is the published order of the reversed parents.
        in_order = parents[::-1] if is_agrum else parents
        family = draft.family(text.copy(), names[child], [names[parent] for parent in in_order])
        rows = family.read_rows(_take_table(text, family))
        _refuse_transposed(rows, family)
        family.define(rows)
        if is_agrum and not parent_order and len(parents) > 1:
            family.notice(
                "the first parent was taken to change fastest, because names follow the scopes as aGrUM "
                "writes them. For the published order, pass parent_order='standard' (--parent-order)."
            )
    if text.more():
        raise text.unexpected("the end of the file after the last table")
    return draft.network()


def read_cases(source: str, content: str, network: Network) -> list[dict[str, str]]:
    """Read the cases of an evidence file.

    A case is a count and that many pairs of indices. The older layout starts with a count of such cases.
    """
    text = without_comments(source, content, _COMMENTS)
    first_line_is_a_count = len(str(text.copy().until("\n")).split(maxsplit=1)) == 1
    numbers = []
    while text.more():
        numbers.append(_count(text, "a whole number"))
        if len(numbers) > MAX_NAMES:
            raise text.error(f"holds more than the limit of {MAX_NAMES:,} numbers.")
    single = _split_cases(numbers, 1)
    several = _split_cases(numbers[1:], numbers[0]) if numbers and numbers[0] else None
    if single and several and first_line_is_a_count and _one_case_a_line(text, several):
        single = None
    cases = single or several
    if cases is None:
        raise InputError(f"{source}: expected a count, then that many pairs of a variable and a state.")
    return [_name_case(source, case, network) for case in cases]


def _count(text: Text, what: str) -> int:
    place = text.copy()
    word = text.take(_WORD)
    number = whole_number(word[0]) if word else None
    if number is None:
        raise place.unexpected(what)
    return number


def _read_scope(text: Text, n_variables: int) -> tuple[int, list[int]]:
    """Read a scope. Returns where it ends in the text, and its variables with the child last."""
    size = _count(text, "the size of a scope")
    if not 1 <= size <= min(n_variables, 64):
        raise text.error(f"a scope of {size:,} variables is not possible here.")
    scope = [_count(text, "the number of a variable") for _ in range(size)]
    if max(scope) >= n_variables:
        raise text.error(f"there is no variable {max(scope)}: they are numbered from 0 to {n_variables - 1}.")
    return text.start, scope


def _agrum_names(content: str, text: Text, scopes: list[tuple[int, list[int]]]) -> list[str] | None:
    """The variables' names if aGrUM wrote the file, and else None.

    aGrUM ends each scope's line with `   # name`. Nothing else tells its order from the published one.
    """
    names, previous_end, line_start = {}, 0, 0
    for end, scope in scopes:
        n_lines = text.content.count("\n", previous_end, end)
        previous_end = end
        if not n_lines:
            return None
        for _ in range(n_lines):
            line_start = content.index("\n", line_start) + 1
        match = _AGRUM_SCOPE.match(content, line_start)
        if match is None:
            return None
        names[scope[-1]] = match[1].strip()
    if len(set(names.values())) != len(scopes):
        return None
    return [names[variable] for variable in range(len(scopes))]


def _refuse_transposed(rows: Probabilities, family: NodeFamily) -> None:
    def sum_to_one(sums: Probabilities) -> bool:
        return bool(np.all(np.abs(sums - 1) <= ROW_TOLERANCE))

    with np.errstate(all="ignore"):
        if sum_to_one(rows.reshape(family.size, -1).sum(0)) and not sum_to_one(rows.sum(1)):
            raise family.place.error(
                f"{family.what} is transposed, as pgmpy writes UAI files, so its parents' order is unknown. "
                "Write BIF from pgmpy, or use Network.from_pgmpy."
            )


def _take_table(text: Text, family: NodeFamily) -> Text:
    """Take a table's count of entries, and return the text of that many numbers."""
    count = _count(text, f"the number of entries in {family.what}")
    if count != math.prod(family.shape):
        raise family.place.error(
            f"{family.what} declares {count:,} entries, but needs {math.prod(family.shape):,}."
        )
    start = text.start
    # The words are skipped in runs of powers of two, so that only a few patterns are ever compiled.
    for power in range(count.bit_length()):
        if count >> power & 1 and not text.take(re.compile(rf"(?>\S++\s*+){{{1 << min(power, 30)}}}+")):
            return text.span(start, text.end)
    return text.span(start, text.start)


def _split_cases(numbers: list[int], n_cases: int) -> list[list[int]] | None:
    """Each case's pairs of indices, or None unless the numbers make exactly so many cases."""
    cases: list[list[int]] = []
    start = 0
    while len(cases) < n_cases and start < len(numbers):
        end = start + 1 + 2 * numbers[start]
        cases.append(numbers[start + 1 : end])
        start = end
    return cases if len(cases) == n_cases and start == len(numbers) else None


def _one_case_a_line(text: Text, cases: list[list[int]]) -> bool:
    lines = [line.split() for line in text.content.splitlines() if line.strip()]
    return [len(line) for line in lines[1:]] == [len(case) + 1 for case in cases]


def _name_case(source: str, pairs: list[int], network: Network) -> dict[str, str]:
    case: dict[str, str] = {}
    for variable, state in zip(pairs[::2], pairs[1::2], strict=True):
        if variable >= len(network):
            raise InputError(
                f"{source}: there is no variable {variable}: the network has {len(network):,}, from 0."
            )
        node = network.nodes[variable]
        if state >= len(node.states):
            raise InputError(
                f"{source}: variable {variable} has no state {state}: it has {len(node.states)}, from 0."
            )
        if case.setdefault(node.name, node.states[state]) != node.states[state]:
            raise InputError(f"{source}: variable {variable} is observed in two states.")
    return case
