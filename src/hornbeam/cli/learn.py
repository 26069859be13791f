"""`hornbeam learn`."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import typer
from typer import Option

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.output import say
from hornbeam.cli.presenting import check_outputs, present
from hornbeam.errors import InputError
from hornbeam.tablefile.options import ReadOptions

_ARROW = re.compile("->|\N{RIGHTWARDS ARROW}|,")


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
        Option(
            min=0,
            metavar="CASES",
            help="The cases that --structure is worth. By default those that it was learnt from.",
        ),
    ] = None,
    targets: Annotated[
        list[str] | None,
        Option(
            "--target",
            "-t",
            metavar="NAME",
            help="Learn to diagnose it; NAME=A,B names its faults. Repeatable.",
        ),
    ] = None,
    require: Annotated[
        list[str] | None, Option(metavar="PARENT,CHILD", help="An arc that must be there. Repeatable.")
    ] = None,
    forbid: Annotated[
        list[str] | None, Option(metavar="PARENT,CHILD", help="An arc that is forbidden. Repeatable.")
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
    weight: Annotated[str | None, Option(metavar="COLUMN", help="The column of the rows' weights.")] = None,
    weights: Annotated[
        Literal["relative", "counts"] | None,
        Option(help="Whether the weights are a survey's, or count cases. By default the table tells."),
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
    from hornbeam.cli.evidence import parse_targets
    from hornbeam.learn.opening import open_past_cases
    from hornbeam.network.formats.api import check_network_output

    check_outputs(inputs=[table_file, structure], output=output, report=report)
    if output is not None:
        check_network_output(output)
    if structure is None:
        options.refuse_flags("needs --structure", trust=trust, parent_order=parent_order)
    else:
        options.refuse_flags(
            "does not go with --structure",
            require=require,
            forbid=forbid,
            tier=tiers,
            max_parents=max_parents,
            bins=bins,
            categorical=categorical,
        )

    given = None if structure is None else hb.read_network(structure, parent_order=parent_order)
    table = open_past_cases(table_file, reading, exclude=exclude or (), for_network=given is not None)
    names = table.names
    settings: dict[str, Any] = {
        "required": [_arc(text, names) for text in require or ()],
        "forbidden": [_arc(text, names) for text in forbid or ()],
        "tiers": [_tier(text, names) for text in tiers or ()],
        "targets": _targets(targets or (), names) if given is None else parse_targets(given, targets or ()),
        "categorical_features": categorical,
        "max_parents": max_parents,
        "n_bins": bins,
        "trust": trust,
        "weight": weight,
        "weights": weights,
        "exclude": exclude,
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    network = hb.learn_network(
        table, given, **settings, n_bootstrap=bootstrap, n_jobs=jobs, random_state=seed
    )
    if output is not None:
        hb.write_network(network, output)
    present(network, context, source=table_file, report=report, as_json=as_json, more_json={"output": output})
    if not as_json:
        say()
        if output is None:
            say("Nothing was saved. Add -o net.xdsl to keep the network.")
        else:
            say(f"Saved the network to {output}.")


def _targets(texts: Sequence[str], names: Sequence[str]) -> dict[str, list[str] | None] | None:
    """Read `COLUMN` and `COLUMN=FAULT,FAULT`."""
    from hornbeam.table.row_values import column_and_value

    targets: dict[str, list[str] | None] = {}
    for name, value in (column_and_value(text, names) for text in texts):
        states = [] if value is None else [state.strip() for state in value.split(",")]
        targets[name] = [*(targets.get(name) or ()), *states] or None
    return targets or None


def _tier(text: str, names: Sequence[str]) -> list[str]:
    """Read names between commas. A name may hold commas too, so the longest that is a column is taken."""
    parts, found = text.split(","), []
    while parts:
        length = next((n for n in range(len(parts), 1, -1) if ",".join(parts[:n]).strip() in names), 1)
        found.append(",".join(parts[:length]).strip())
        del parts[:length]
    return found


def _arc(text: str, names: Sequence[str]) -> tuple[str, str]:
    """Read `PARENT,CHILD` or `PARENT->CHILD`. The text is split where its first part is a column."""
    pairs = [(text[: match.start()].strip(), text[match.end() :].strip()) for match in _ARROW.finditer(text)]
    if not pairs:
        raise InputError(f"An arc needs the form PARENT,CHILD, not {text!r}.")
    return next((pair for pair in pairs if pair[0] in names), pairs[0])
