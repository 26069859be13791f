"""`hornbeam learn`."""

import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.output import say, show_json, show_table
from hornbeam.display import counted, format_number, format_percent
from hornbeam.errors import InputError, warn
from hornbeam.tablefile.options import ReadOptions

if TYPE_CHECKING:
    from hornbeam.cli.learnt_scores import Scores

_MAX_ARCS_SHOWN = 40
_ARROW = re.compile("->|\N{RIGHTWARDS ARROW}|,")
_DIRECTIONS = (
    "A learnt arc's direction need not be that of cause. Where you know the order, give it with --tier."
)


@options.reads_tables
def learn(
    context: typer.Context,
    table_file: options.TableFile,
    *,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Save the network here: .xdsl or .bif.")
    ] = None,
    structure: Annotated[
        str | None,
        Option(metavar="NETWORK", help="Learn this network's tables, and keep its arcs and marks."),
    ] = None,
    trust: Annotated[
        float | None,
        Option(min=0, metavar="CASES", help="What its tables are worth. By default the cases judge each."),
    ] = None,
    targets: Annotated[
        list[str] | None,
        Option(
            "--target",
            "-t",
            metavar="NAME",
            help="Mark it for diagnosis; NAME=A,B names its faults. Repeatable.",
        ),
    ] = None,
    require: Annotated[
        list[str] | None, Option(metavar="PARENT,CHILD", help="An arc that must be there. Repeatable.")
    ] = None,
    forbid: Annotated[
        list[str] | None, Option(metavar="PARENT,CHILD", help="One that must not. Repeatable.")
    ] = None,
    tiers: Annotated[
        list[str] | None,
        Option(
            "--tier", metavar="A,B,...", help="Repeat it, causes first: no arc points to an earlier tier."
        ),
    ] = None,
    max_parents: Annotated[
        int | None, Option(min=0, metavar="N", help="The most parents; 5 by default.")
    ] = None,
    bins: Annotated[
        int | None, Option(min=2, max=16, metavar="N", help="The most intervals; 5 by default.")
    ] = None,
    bootstrap: Annotated[
        int, Option(min=0, metavar="N", help="Searches on resampled rows, which show how sure each arc is.")
    ] = 20,
    weight: Annotated[
        str | None, Option(metavar="COLUMN", help="How many cases each row stands for.")
    ] = None,
    exclude: options.Exclude = None,
    categorical: options.Categorical = None,
    seed: options.Seed = options.DEFAULT_SEED,
    jobs: options.Jobs = options.ALL_CORES,
    parent_order: options.ParentOrder = None,
    report: options.Report = None,
    as_json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Learn a network from a table of past cases. It is tested on held-out rows."""
    from hornbeam.network.formats.api import check_network_output
    from hornbeam.report.api import check_report

    options.check_outputs_differ(inputs=[table_file, structure], outputs=[output, report])
    if output is not None:
        check_network_output(output)
    if report is not None:
        check_report(report)
    if structure is None:
        options.refuse_flags("needs --structure", trust=trust, parent_order=parent_order)
    else:
        unused: dict[str, Any] = {"max_parents": max_parents, "bins": bins, "categorical": categorical}
        options.refuse_flags(
            "does not go with --structure", require=require, forbid=forbid, tier=tiers, **unused
        )

    from hornbeam.checks import random_stream
    from hornbeam.cli.evidence import parse_targets
    from hornbeam.cli.learnt_scores import held_out_scores
    from hornbeam.learn.cases import read_cells
    from hornbeam.learn.learner import Learner, Options
    from hornbeam.tablefile.reading import find_column, load_table

    given = None if structure is None else hb.read_network(structure, parent_order=parent_order)
    if given is None:
        table = load_table(table_file, reading, exclude=exclude or ())
        for notice in table.notices:
            warn(notice)
    frame = table.frame if given is None else read_cells(table_file, reading)
    names = frame.columns
    settings: dict[str, Any] = {
        "required": tuple(_arc(text, names) for text in require or ()),
        "forbidden": tuple(_arc(text, names) for text in forbid or ()),
        "tiers": tuple(_names(text, names) for text in tiers or ()),
        "targets": _targets(targets or (), names) if given is None else parse_targets(given, targets or ()),
        "categorical_features": [find_column(name, names) for name in categorical or ()],
        "max_parents": max_parents,
        "n_bins": bins,
        "trust": trust,
        "weight": weight,
        "exclude": None if given is None else exclude,
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    try:
        learner = Learner(frame, given, Options(**settings))
        cases = learner.cases(learner.weights)
    except InputError as error:
        raise type(error)(f"{table_file}: {error}") from None
    network = learner.network(cases, learner.weights, random_stream(seed))
    with warnings.catch_warnings(action="ignore", category=hb.HornbeamWarning):  # Each has been given.
        scores = held_out_scores(learner, random_stream(seed), jobs)
    shares = (
        learner.arc_shares(cases, bootstrap, random_stream(seed), jobs) if bootstrap and not given else None
    )
    arcs = _arcs(network, shares)
    if output is not None:
        hb.write_network(network, output)
    answer = _answer(network, float(learner.weights.sum()), scores, is_searched=given is None)
    notes = [_DIRECTIONS] * (given is None)
    if report is not None:
        from hornbeam.report.learn import write_learn_report

        write_learn_report(
            report,
            network,
            _arcs_table(arcs) if shares is not None else None,
            scores and scores.validation,
            answer=answer,
            notes=notes,
            source=table_file,
            command=options.command_line(context),
            settings=settings,
        )
    if as_json:
        found = {"n_rows": frame.height, "variables": dict(network.states), "arcs": arcs}
        show_json(found | {"held_out": scores and scores.to_dict(), "output": output})
        return
    for paragraph in answer:
        say(paragraph)
    if shares is not None and arcs:
        say()
        header, rows = _arcs_table(arcs)
        show_table(header, rows[:_MAX_ARCS_SHOWN], text_columns=[0, 1])
        if len(rows) > _MAX_ARCS_SHOWN:
            say(f"And {len(rows) - _MAX_ARCS_SHOWN:,} less certain arcs, which --json and --report list.")
    for note in notes:
        say(note)
    if scores and scores.validation:
        say()
        say("Diagnosis of the held-out cases", heading=True)
        print(scores.validation)
    say()
    say(
        f"Saved the network to {output}."
        if output
        else "Nothing was saved. Add -o net.xdsl to keep the network."
    )


def _targets(texts: Sequence[str], names: Sequence[str]) -> dict[str, list[str] | None] | None:
    from hornbeam.cli.classes import column_and_value

    targets: dict[str, list[str] | None] = {}
    for name, value in (column_and_value(text, names) for text in texts):
        states = [] if value is None else [state.strip() for state in value.split(",")]
        targets[name] = [*(targets.get(name) or ()), *states] or None
    return targets or None


def _names(text: str, names: Sequence[str]) -> list[str]:
    """Parted by commas, of which a name may hold some."""
    parts, found = text.split(","), []
    while parts:
        length = next((n for n in range(len(parts), 1, -1) if ",".join(parts[:n]).strip() in names), 1)
        found.append(",".join(parts[:length]).strip())
        del parts[:length]
    return found


def _arc(text: str, names: Sequence[str]) -> tuple[str, str]:
    pairs = [(text[: match.start()].strip(), text[match.end() :].strip()) for match in _ARROW.finditer(text)]
    if not pairs:
        raise InputError(f"An arc needs the form PARENT,CHILD, not {text!r}.")
    return next((pair for pair in pairs if pair[0] in names), pairs[0])


def _arcs(network: "hb.Network", shares: dict[tuple[str, str], float] | None) -> list[dict[str, Any]]:
    """The surest first."""
    arcs: list[dict[str, Any]] = []
    for child, parents in network.parents.items():
        for parent in parents:
            own = None if shares is None else shares.get((parent, child), 0.0)
            either = None if shares is None else round((own or 0) + shares.get((child, parent), 0.0), 12)
            arcs.append({"parent": parent, "child": child, "share": own, "share_either_way": either})
    return sorted(arcs, key=lambda arc: (-(arc["share_either_way"] or 0), -(arc["share"] or 0)))


def _arcs_table(arcs: list[dict[str, Any]]) -> tuple[list[str], list[list[str]]]:
    rows = [
        [arc["parent"], arc["child"], f"{arc['share_either_way']:.0%}", f"{arc['share']:.0%}"] for arc in arcs
    ]
    return ["From", "To", "Linked in bootstrap runs", "In this direction"], rows


def _answer(
    network: "hb.Network", n_cases: float, scores: "Scores | None", *, is_searched: bool
) -> list[str]:
    size = (
        f"{counted(len(network), 'variable')} and {counted(sum(map(len, network.parents.values())), 'arc')}"
    )
    what = "a network" if is_searched else "the tables"
    answer = [f"Learnt {what} of {size} from {counted(round(n_cases), 'case')}."]
    if scores is None:
        return [*answer, "The table has too few rows to hold any out, so the network is untested."]
    own, alone = (format_number(each) for each in (scores.log_likelihood, scores.without_arcs))
    answer.append(
        f"On {counted(round(scores.n_cases), 'held-out case')}, its log likelihood is {own} a case, "
        f"against {alone} with no arcs. Higher is better."
    )
    if (
        scores.validation
        and (right := scores.validation.first_suspect_right) is not None
        and len(network.targets) > 1
    ):
        answer.append(
            f"Where there was a fault, its first suspect was right {format_percent(right)} of the time."
        )
    return answer
