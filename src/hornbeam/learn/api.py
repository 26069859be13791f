"""`learn_network`, `arc_shares` and `log_likelihood`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hornbeam.checks import job_count, listed_names, random_stream, whole_number
from hornbeam.learn.learner import DEFAULT_BINS, DEFAULT_MAX_PARENTS, Learner, LearnOptions
from hornbeam.learn.opening import open_past_cases
from hornbeam.learn.results import CheckOptions, LearntNetwork
from hornbeam.learn.states import states_of_network
from hornbeam.learn.updating import log_probabilities
from hornbeam.network.evidence import Targets
from hornbeam.network.model import Network, arrays_of
from hornbeam.progress import showing_progress

Arcs = Iterable[tuple[str, str]]


def learn_network(
    table: Any,
    arcs: Arcs | Network | None = None,
    *,
    targets: Targets = None,
    required: Arcs = (),
    forbidden: Arcs = (),
    tiers: Sequence[str | Iterable[str]] = (),
    max_parents: int = DEFAULT_MAX_PARENTS,
    trust: float | str = "auto",
    weight: Any = None,
    weights: str = "auto",
    exclude: str | Iterable[str] = (),
    categorical_features: Any = None,
    n_bins: int = DEFAULT_BINS,
    n_bootstrap: int = 20,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool = False,
) -> LearntNetwork:
    """Learn a Bayesian network from past cases. The direction of a learnt arc need not be that of cause.

    Args:
        table: A frame, a dict of columns or a file's path, with a row for each case. It may have blanks.
        arcs: (parent, child) pairs; or a network whose tables to learn or update, in which a variable with
            no column is hidden; or None, to search for the arcs.
        targets: The variables to diagnose: names, or `{name: its faults}`. They are marked for `explain`, and
            a search learns the network to predict them.
        required: Pairs that the search must include.
        forbidden: Pairs that the search must leave out.
        tiers: Lists of names, causes first. No arc points to an earlier tier. Other columns are free.
        max_parents: The most parents that the search gives a variable.
        trust: How many cases a given network's tables are worth. "auto" takes each node's
            `experience`, which learning leaves. Without that, it judges each table by the new cases.
        weight: A column's name, or a weight for each row.
        weights: "counts", if each weight is a number of cases, or "relative", as a survey's are. "auto"
            takes those of a frequency table as counts, and any others as relative.
        exclude: Columns to leave out.
        categorical_features: Names, positions or a mask of the columns whose numbers are category codes.
        n_bins: The most intervals for a column of more than eight distinct numbers.
        n_bootstrap: How many searches on resampled rows give the shares in the result's `arcs_`.
        n_jobs: Threads for the result's `arcs_` and `held_out_`, as in joblib. They never change a result.
        random_state: A seed or a NumPy generator, for the search and for hidden variables.
        verbose: Show a progress bar on a terminal.

    Returns:
        A `Network`, which also has `held_out_`, its scores on held-out cases, and `arcs_`.

    Example:
        >>> import hornbeam as hb
        >>> cases = hb.examples.network("asia").sample(5000, random_state=0)
        >>> learnt = hb.learn_network(cases, tiers=[["smoke"], ["lung", "bronc"]], targets={"lung": "yes"})
        >>> learnt.parents["lung"], learnt.faults
        (('smoke',), {'lung': ('yes',)})
        >>> learnt.held_out_.log_likelihood > learnt.held_out_.without_arcs
        True
    """
    options = LearnOptions(
        required=required,
        forbidden=forbidden,
        tiers=tiers,
        max_parents=max_parents,
        trust=trust,
        targets=targets,
        weight=weight,
        weights=weights,
        exclude=exclude,
        categorical_features=categorical_features,
        n_bins=n_bins,
    )
    rng: Any = random_stream(random_state)
    n_bootstrap = whole_number("n_bootstrap", n_bootstrap, least=0)
    checks = CheckOptions(rng.bit_generator.seed_seq.entropy, n_bootstrap, job_count(n_jobs), verbose)
    learner = Learner(table, arcs, options)
    with showing_progress(verbose):
        network = learner.network(learner.states(learner.weights), learner.weights, rng)
    return LearntNetwork(network, learner, checks)


def arc_shares(
    table: Any,
    *,
    n_runs: int = 50,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool = False,
    **options: Any,
) -> dict[tuple[str, str], float]:
    """For each (parent, child) arc, the share of searches on resampled rows that found it, commonest first.

    Add the shares of both directions for how sure the link is.

    Args:
        table: As for `learn_network`.
        n_runs: How many searches.
        n_jobs: Threads, as in joblib. They never change the result.
        random_state: A seed, or a NumPy generator.
        verbose: Show a progress bar on a terminal.
        **options: Those of `learn_network`, such as `tiers` and `weight`.

    Example:
        >>> import hornbeam as hb
        >>> cases = hb.examples.network("asia").sample(5000, random_state=0)
        >>> hb.arc_shares(cases, n_runs=10, tiers=["smoke", "bronc"])["smoke", "bronc"]
        1.0
    """
    n_runs = whole_number("n_runs", n_runs, least=1)
    learner = Learner(table, None, LearnOptions(**options))
    with showing_progress(verbose):
        return learner.arc_shares(n_runs, random_stream(random_state), n_jobs)


def log_likelihood(network: Network, table: Any, *, exclude: str | Iterable[str] = ()) -> np.ndarray:
    """The natural log of each row's probability, with its blanks summed out: (rows,).

    Args:
        network: The Bayesian network.
        table: A frame, a dict of columns or a file's path.
        exclude: Columns to leave out.

    Example:
        >>> import numpy as np
        >>> import hornbeam as hb
        >>> np.exp(hb.log_likelihood(hb.examples.network("asia"), {"smoke": ["yes", None]})).round(2).tolist()
        [0.5, 1.0]
    """
    arrays_of(network)
    source = open_past_cases(table, for_network=True)
    states = states_of_network(network, source, source.select(listed_names(exclude)))
    return log_probabilities(network, states.rows)
