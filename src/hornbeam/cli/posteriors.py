"""`hornbeam posteriors`."""

from typing import Annotated

from typer import Option

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.output import say, show_json, show_table
from hornbeam.display import format_percent


def posteriors(
    network_file: options.NetworkFile,
    *,
    evidence: options.Evidence = None,
    evidence_file: options.EvidenceFile = None,
    targets: Annotated[
        list[str] | None,
        Option("--target", "-t", metavar="NAME", help="Show only this variable. Repeatable."),
    ] = None,
    after: Annotated[
        list[str] | None,
        Option(metavar="NAME=STATE", help="Set this once the evidence is seen, as by a repair. Repeatable."),
    ] = None,
    jointly: Annotated[
        bool, Option("--most-probable", help="Show the states that are most probable together.")
    ] = False,
    memory_mb: options.MemoryMb = options.DEFAULT_MEMORY_MB,
    encoding: options.Encoding = None,
    parent_order: options.ParentOrder = None,
    as_json: options.Json = False,
) -> None:
    """Show the probability of each state, given the observations."""
    from hornbeam.cli.evidence import parse_evidence
    from hornbeam.network.evidence import label_evidence, resolve_evidence
    from hornbeam.network.labels import state_in_words, title_and_name

    network = hb.read_network(network_file, encoding=encoding, parent_order=parent_order)
    observed = parse_evidence(network, evidence or (), evidence_file)
    observed = label_evidence(network, resolve_evidence(network, observed))
    if jointly:
        options.refuse_flags("cannot go with --most-probable", after=after)
        best = hb.most_probable(network, observed, targets=targets or None, memory_mb=memory_mb)
        if as_json:
            show_json({"evidence": observed, **best.to_dict()})
        else:
            say(repr(best))
        return
    changes = parse_evidence(network, after or (), None)
    found = hb.posteriors(network, observed, targets=targets or None, after=changes, memory_mb=memory_mb)
    if as_json:
        show_json({"evidence": observed, "posteriors": found, "standard_errors": found.standard_errors})
        return

    def states(name: str) -> str:
        if isinstance(observed.get(name), str) and not changes:
            return f"{state_in_words(network, name, observed[name])} (observed)"
        errors = found.standard_errors.get(name)
        shares = (f"{state_in_words(network, name, s)} {format_percent(p)}" for s, p in found[name].items())
        return ",  ".join(shares) + (
            f"  (sampled; standard error {max(errors.values()):.2%})" if errors else ""
        )

    rows = [(title_and_name(network, name), states(name)) for name in found]
    show_table(("Variable", "Afterwards" if changes else "Posterior"), rows, text_columns=[0, 1])
