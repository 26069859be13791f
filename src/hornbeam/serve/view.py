"""The page's answer to one case: its document as HTML, with widgets in place of some sections."""

import functools
import json
from importlib.resources import files
from typing import Any

import jinja2

from hornbeam.decisions.repairs import wording
from hornbeam.display import format_number, format_percent, printable
from hornbeam.document import document_of
from hornbeam.mre.diagnosis import Diagnosis, diagnose, with_repairs
from hornbeam.mre.results import abnormal_among
from hornbeam.mre.wording import has_costs, repair_section, shown_suspects, shown_tests
from hornbeam.network.labels import in_words, state_in_words, title_of
from hornbeam.network.model import variable_index
from hornbeam.plot import canvas
from hornbeam.plot.diagram import Diagram, diagram_of
from hornbeam.serve.plans import PLAN_FIELDS, Plans, possible_problems
from hornbeam.serve.questions import Questions, read_fields

_CASES_KEPT = 32


def page_file(name: str) -> str:
    return files("hornbeam.serve").joinpath(name).read_text("utf-8")


def _shown(value: Any) -> Any:
    """Escape the control characters of a value, unless it is the HTML that a macro gave."""
    return value if hasattr(value, "__html__") else printable(value)


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": format_percent, "number": format_number}
    return environment.from_string(page_file(name))


@functools.lru_cache(_CASES_KEPT)
def _diagnosed(questions: Questions, case: str) -> tuple[Diagnosis, Diagram | None]:
    """The latest cases are kept, so that an undo or a question about a replacement repeats no work."""
    found = questions.explanations(json.loads(case))
    return diagnose(found, questions.tests, with_unconstrained=False), diagram_of(found) if found else None


def answer_html(questions: Questions, body: bytes) -> str:
    fields = read_fields(body, ("evidence", "targets", "replace"))
    if not (fields.get("evidence") or "targets" in fields or questions.targets or questions.network.faults):
        # Nothing says what to suspect, and the priors of a large network take seconds.
        return _template("answer.html").render(document=None, sections={}, tests=(), problems={})
    replace = fields.pop("replace", ())
    diagnosis, diagram = _diagnosed(questions, json.dumps(fields))
    found, network = diagnosis.explanations, questions.network
    suspects = shown_suspects(found)
    abnormal = abnormal_among(found, [each.variable for each in suspects])
    replaceable = [name for name, states in abnormal.items() if len(states) < len(network.states[name])]
    diagnosis = with_repairs(diagnosis, [name for name in replaceable if name in replace])
    document = document_of(diagnosis)
    return _template("answer.html").render(
        replaceable=replaceable,
        problems=possible_problems(found),
        in_words=functools.partial(in_words, network),
        document=document,
        sections={section.key: section for section in document.sections},
        has_evidence=bool(found.evidence),
        suspects=suspects,
        tests=shown_tests(diagnosis),
        has_costs=has_costs(diagnosis),
        repairs={each.variable: repair_section(found, each) for each in diagnosis.repairs},
        diagram=diagram,
        canvas=canvas,
        index=functools.partial(variable_index, network),
        title=functools.partial(title_of, network),
        words=functools.partial(state_in_words, network),
    )


def plan_html(plans: Plans, body: bytes) -> str:
    """The next step of a guided run. The expected cost can take seconds, so the page asks for it apart."""
    plan = plans.plan(read_fields(body, PLAN_FIELDS))
    situation, step = plan._situation, plan.next_step
    task, action, question, results = situation.task, situation.action, "", []
    if action is not None and situation.worlds is not None:
        seen = wording.variable_title(task, task.seen_variable(action))
        question = (
            f"What does {seen} show?" if step.kind == "check" else f"After the repair, what does {seen} show?"
        )
        results = [
            (state, wording.result_in_words(task, action, index), wording.chance_in_words(chance))
            for index, (state, chance) in enumerate(step.outcomes.items())
            if chance or not situation.worlds.is_exact
        ]
    return _template("plan.html").render(
        title=wording.plan_title(task),
        headline=wording.headline(situation),
        step=step,
        question=question,
        results=results,
        notes=plan.notes,
        history=wording.history_rows(situation),
        spent=plan.spent,
        findings=wording.first_findings(task),
    )


def outlook_text(plans: Plans, body: bytes) -> str:
    return wording.outlook(plans.plan(read_fields(body, PLAN_FIELDS))._situation)
