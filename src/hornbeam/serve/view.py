"""The page's answer to one case, as HTML."""

import functools
import math
from importlib.resources import files
from typing import Any

import jinja2

from hornbeam.display import format_from_log, format_number, format_percent, printable
from hornbeam.inference.marginals import posteriors
from hornbeam.mre.follow_ups import FollowUps
from hornbeam.mre.next_tests import NEGLIGIBLE_BITS
from hornbeam.mre.results import Explanations, abnormal_among, leading_suspects, suspects_are_assumed
from hornbeam.network.labels import in_words, state_in_words, title_of
from hornbeam.network.model import variable_index
from hornbeam.plot import canvas
from hornbeam.plot.diagram import diagram_of
from hornbeam.serve.questions import Questions, read_fields

_SUSPECTS, _TESTS, _FINDINGS_A_SIDE = 6, 4, 6
_MIN_LOG_FACTOR = 0.01
_SLIGHT = 0.005


def page_file(name: str) -> str:
    return files("hornbeam.serve").joinpath(name).read_text("utf-8")


def _shown(value: Any) -> Any:
    return value if hasattr(value, "__html__") else printable(value)


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": format_percent,
        "factor": lambda log: format_from_log(log, 3),
        "number": format_number,
    }
    return environment.from_string(page_file("answer.html"))


def answer_html(questions: Questions, body: bytes) -> str:
    fields = read_fields(body, ("evidence", "targets", "replace"))
    if not (fields.get("evidence") or "targets" in fields or questions.targets or questions.network.faults):
        # Nothing says what to suspect, and the priors of a large network take seconds.
        return _template().render(found=None)
    found = questions.found(fields)
    answer, network, evidence = FollowUps.of(found, with_unconstrained=False), found.network, found.evidence
    findings = [
        (in_words(network, {each.variable: evidence[each.variable]}), each.log_bayes_factor)
        for each in answer.findings
    ]
    return _template().render(
        found=found,
        paragraphs=answer.paragraphs(),
        suspects=leading_suspects(found, _SUSPECTS) if evidence else found.suspects[:_SUSPECTS],
        are_assumed=suspects_are_assumed(found),
        tests=[test for test in answer.next_tests[:_TESTS] if test.bits > NEGLIGIBLE_BITS],
        has_costs=any(test.cost != 1 for test in answer.next_tests),
        supporting=[each for each in findings if each[1] > _MIN_LOG_FACTOR][:_FINDINGS_A_SIDE],
        opposing=[each for each in reversed(findings) if each[1] < -_MIN_LOG_FACTOR][:_FINDINGS_A_SIDE],
        repair=_repair(questions, found, fields["replace"]) if "replace" in fields else None,
        diagram=diagram_of(found) if found else None,
        canvas=canvas,
        index=functools.partial(variable_index, network),
        title=functools.partial(title_of, network),
        words=functools.partial(state_in_words, network),
        is_infinite=math.isinf,
    )


def _repair(questions: Questions, found: Explanations, name: str) -> dict[str, Any] | None:
    """How likely each finding is on a second look, once the variable is set to its usual good state."""
    network, node = found.network, found.network[name]
    prior = posteriors(network, targets=[node.name], memory_mb=questions.memory_mb)[node.name]
    abnormal = abnormal_among(found, [node.name, *found.evidence])
    good = max(prior, key=lambda state: (state not in abnormal[node.name], prior[state]))
    seen = {variable: state for variable, state in found.evidence.items() if isinstance(state, str)}
    if not seen:
        return None
    after = posteriors(
        network, found.evidence, targets=seen, after={node.name: good}, memory_mb=questions.memory_mb
    )
    symptoms = {variable: state for variable, state in seen.items() if state in abnormal[variable]} or seen
    stays = [
        (in_words(network, {variable: state}), after[variable][state]) for variable, state in symptoms.items()
    ]
    return {
        "name": node.name,
        "state": good,
        "stays": sorted(stays, key=lambda each: each[1]),
        "is_idle": all(chance > 1 - _SLIGHT for _, chance in stays),
    }
