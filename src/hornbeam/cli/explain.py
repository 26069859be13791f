"""`hornbeam explain`."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.output import write_rows
from hornbeam.cli.presenting import check_outputs, present
from hornbeam.errors import InputError, warn
from hornbeam.mre.methods import Beam, Exact, Forward, HierarchicalBeam, Method, Tabu
from hornbeam.tablefile.options import ReadOptions

if TYPE_CHECKING:
    from hornbeam.mre.case_results import CaseResults
    from hornbeam.network.model import Network

Tests = Annotated[
    list[str] | None, Option("--test", metavar="NAME", help="Suggest only these tests. Repeatable.")
]
MethodName = Literal["default", "hierarchical", "beam", "forward", "tabu", "exact"]
_METHODS: dict[MethodName, Method | None] = {
    "default": None,
    "hierarchical": HierarchicalBeam(),
    "beam": Beam(),
    "forward": Forward(),
    "tabu": Tabu(),
    "exact": Exact(),
}


@options.reads_tables
def explain(
    context: typer.Context,
    network_file: options.NetworkFile,
    *,
    evidence: options.Evidence = None,
    evidence_file: options.EvidenceFile = None,
    targets: options.Targets = None,
    targets_file: options.TargetsFile = None,
    k: Annotated[int, Option("--top", "-k", min=1, metavar="N", help="The most explanations to show.")] = 3,
    max_size: Annotated[
        int | None, Option(min=1, metavar="N", help="The most variables in an explanation.")
    ] = None,
    min_posterior: Annotated[
        float | None,
        Option(
            min=0,
            max=1,
            metavar="P",
            help="An explanation's least posterior. By default a third, or less if no fault is so likely.",
        ),
    ] = None,
    all_states: Annotated[bool, Option("--all-states", help="Allow normal states too.")] = False,
    skip_implied: Annotated[bool, Option("--skip-implied", help="Rank only what is not certain.")] = False,
    tests: Tests = None,
    costs: Annotated[
        list[str] | None, Option("--cost", metavar="NAME=NUMBER", help="What a test costs. Repeatable.")
    ] = None,
    replace: Annotated[
        list[str] | None, Option(metavar="NAME", help="Say what replacing this would cure. Repeatable.")
    ] = None,
    method: Annotated[
        MethodName, Option(help="The default is a beam search, polish and a proof.")
    ] = "default",
    width: Annotated[int | None, Option(metavar="N", help="The beam's width.")] = None,
    successors: Annotated[int | None, Option(metavar="N", help="Successors kept for each entry.")] = None,
    pruning: Annotated[str | None, Option(metavar="1,2,3", help="The pruning criteria, or none.")] = None,
    time_limit: Annotated[float | None, Option(metavar="SECONDS", help="For --method exact.")] = None,
    memory_mb: options.MemoryMb = options.DEFAULT_MEMORY_MB,
    cases: Annotated[str | None, Option(metavar="TABLE", help="Explain each row of this table.")] = None,
    log: Annotated[
        str | None,
        Option(metavar="TABLE", help="Explain this log on a dynamic network: what failed, and when."),
    ] = None,
    step_column: options.StepColumn = None,
    steps: options.Steps = None,
    identifiers: options.Identifiers = None,
    output: options.Output = None,
    jobs: options.Jobs = options.ALL_CORES,
    scheduler: options.Scheduler = None,
    report: options.Report = None,
    parent_order: options.ParentOrder = None,
    as_json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Find what best explains observations in a Bayesian network."""
    from hornbeam.cli.evidence import parse_costs, parse_evidence

    check_outputs(
        inputs=[network_file, evidence_file, targets_file, cases, log], output=output, report=report
    )
    if log is not None:
        options.refuse_flags(
            "cannot go with --log", cases=cases, steps=steps, output=output, scheduler=scheduler
        )
    elif step_column is not None:
        raise InputError("--step-column needs --log.")
    elif cases is not None:
        options.refuse_flags(
            "cannot go with --cases",
            evidence=evidence,
            evidence_file=evidence_file,
            report=report,
            test=tests,
            cost=costs,
            replace=replace,
        )
    elif evidence or evidence_file:
        options.refuse_flags("needs --cases", id=identifiers, output=output, scheduler=scheduler)
    else:
        raise InputError(
            "There is nothing to explain. Give observations with -e NAME=STATE, or --cases TABLE."
        )

    network = hb.read_network(
        network_file, encoding=None if cases or log else reading.encoding, parent_order=parent_order
    )
    given = network
    logged: dict[str, Any] = {}
    if log is None:
        network = options.over_steps(given, steps)
    else:
        from hornbeam.decisions.logs import Log
        from hornbeam.decisions.monitoring import as_evidence
        from hornbeam.network.dynamic import as_dynamic

        timed = as_dynamic(given)
        network, logged = as_evidence(timed, Log(timed, log, step_column, identifiers or (), reading))
    search: dict[str, Any] = {
        "targets": _targets(given, network, targets or (), targets_file),
        "faults_only": False if all_states else "auto",
        "k": k,
        "max_size": max_size,
        "min_posterior": "auto" if min_posterior is None else min_posterior,
        "method": _method(
            method, width=width, successors=successors, pruning=_criteria(pruning), time_limit=time_limit
        ),
        "skip_implied": skip_implied,
        "memory_mb": memory_mb,
    }
    if cases is not None:
        from hornbeam.mre.cases import explain_batches
        from hornbeam.parallel.tasks import on_cluster
        from hornbeam.tablefile.writing import check_output

        if output is not None:
            check_output(output)
        with on_cluster(scheduler):
            batches = explain_batches(
                network, cases, search, identifiers=identifiers, n_jobs=jobs, read_options=reading
            )
            _write_cases(batches, output, as_json)
        return

    found = hb.explain(network, logged | parse_evidence(network, evidence or (), evidence_file), **search)
    diagnosis = found.diagnosis(among=tests or None, costs=parse_costs(network, costs or ()), replace=replace)
    present(diagnosis, context, source=network_file, report=report, as_json=as_json)


def _targets(given: "Network", asked: "Network", texts: Sequence[str], file: str | None) -> Any:
    """Read the targets. Where the `given` network was unrolled, one without a step stands for all steps."""
    from hornbeam.cli.evidence import parse_targets
    from hornbeam.network.dynamic import first_step
    from hornbeam.network.histories import at_all_steps

    if given is asked:
        return parse_targets(asked, texts, file)
    timeless = [text for text in texts if text.partition("=")[0].strip() in given]
    stepped = parse_targets(asked, [text for text in texts if text not in timeless])
    return (
        at_all_steps(given, asked, parse_targets(first_step(given), timeless, file) or {}) | (stepped or {})
    ) or None


def _write_cases(batches: Iterable["CaseResults"], output: str | None, as_json: bool) -> None:
    """Stream the results as rows. Standard output may hold those, so their caveats become warnings."""
    from hornbeam.mre.case_results import CaseCaveats

    caveats = CaseCaveats()

    def counting() -> Iterator["CaseResults"]:
        for batch in batches:
            for result in batch:
                caveats.add(result)
            yield batch

    write_rows(
        counting(),
        output,
        as_json=as_json,
        noun="case",
        to_frame=lambda batch: batch.to_frame(),
        summary=lambda: {"n_errors": caveats.n_failed, "notes": list(caveats.notes())},
    )
    for note in caveats.notes():
        warn(note)


def _criteria(text: str | None) -> tuple[int, ...] | None:
    """Read the value of --pruning."""
    if text is None:
        return None
    numbers = [] if text.strip().lower() in ("", "none") else [part.strip() for part in text.split(",")]
    if not set(numbers) <= {"1", "2", "3"}:
        raise InputError(f"--pruning takes some of 1,2,3 or the word none, not {text!r}.")
    return tuple(map(int, numbers))


def _method(name: MethodName, **settings: Any) -> Method | None:
    """The named method with the settings that were given. A setting that it does not have is refused."""
    method = _METHODS[name]
    known = {field.name for field in dataclasses.fields(method)} if method else set()
    options.refuse_flags(
        f"does not apply to --method {name}",
        **{key: value for key, value in settings.items() if key not in known},
    )
    given = {key: value for key, value in settings.items() if value is not None}
    return dataclasses.replace(method, **given) if method else None
