"""Each of XBART's hot loops beside the limit of this machine that bounds it, both measured."""

from collections.abc import Iterator

import numpy as np

from benchmarks.common import argument_parser, print_machine, print_table, timed
from hornbeam.forest.families.working import NORMAL, WorkingResponse
from hornbeam.forest.samplers.cuts import Grower, NodeScan
from hornbeam.forest.samplers.grow_from_root.backfit import apply_tree
from hornbeam.forest.samplers.histograms import build_histogram, load_totals, make_workspaces
from hornbeam.forest.samplers.leaves import normal_leaves
from hornbeam.forest.samplers.prior import tree_prior
from hornbeam.forest.samplers.routing import partition
from hornbeam.forest.samplers.scan import score_node
from hornbeam.forest.samplers.trees import Features, make_forest
from hornbeam.jit import Array1, Out1, kernel
from hornbeam.jit.simd import REGISTER, add_at, load, load_pair, multiply_add, summed

COLUMNS, CUTS = 30, 254
HISTOGRAM, SCORING, PARTITION, RESIDUAL, ROUNDING = range(5)
VECTOR_OPERATIONS = (
    53  # for a register of cuts, counted in the AVX2 assembly of `score_normal_cuts` and `weigh`
)
L1_CELLS, CHAINS = 1024, 12


@kernel
def repeat_step(
    grower: Grower,
    response: WorkingResponse,
    rows: Out1[np.uint32],
    columns: Array1[np.int32],
    leaf_of: Array1[np.uint16],
    step: int,
    repeats: int,
) -> float:
    features, forest, _, _, work = grower
    zero, total = np.int64(0), 0.0
    for _ in range(repeats):
        if step == HISTOGRAM:
            build_histogram(features, work, rows, columns, 0)
        elif step == SCORING:
            total += score_node(grower, NodeScan(zero, zero, zero, zero, np.bool_(False)), columns)[0]
        elif step == PARTITION:
            total += partition(features, forest, 0, 0, rows, work.spare)
        elif step == RESIDUAL:
            apply_tree(forest, 0, NORMAL, 1.0, leaf_of, forest.value[1], response.state)
        else:
            load_totals(work.sums, work.group, response, NORMAL)
    return total


@kernel(optsize=True)
def update_cells(cells: Out1[np.int32], addends: Array1[np.int32], repeats: int) -> None:
    """Load, add and store 64 bits at known addresses in the L1 cache."""
    for _ in range(repeats):
        for at in range(0, 2 * L1_CELLS, 16):
            places = at, at + 2, at + 4, at + 6, at + 8, at + 10, at + 12, at + 14
            add_at(cells, places, load_pair(addends, at))


@kernel
def compute_vectors(values: Array1[np.float32], repeats: int) -> float:
    """Independent chains of multiply-adds and of additions, which keep every vector pipe busy."""
    x = load(values, 0, REGISTER)
    a, b, c, d, e, f = x + 1, x + 2, x + 3, x + 4, x + 5, x + 6
    g, h, i, j, k, m = a + 6, b + 6, c + 6, d + 6, e + 6, f + 6
    for _ in range(repeats):
        a, b, c = multiply_add(x, x, a), multiply_add(x, x, b), multiply_add(x, x, c)
        d, e, f = multiply_add(x, x, d), multiply_add(x, x, e), multiply_add(x, x, f)
        g, h, i, j, k, m = g + x, h + x, i + x, j + x, k + x, m + x
    return summed(a + b + c + d + e + f + g + h + i + j + k + m)


def nanoseconds(work, units: float) -> float:
    """The best time a unit of `work(repeats)`, which does that many units each time."""
    repeats = max(1, int(2e7 / units))
    work(1)
    return timed(lambda: work(repeats), 7)[1] * 1e9 / (repeats * units)


def compare(n_rows: int) -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    codes, no = rng.integers(1, 256, (COLUMNS, n_rows), dtype=np.uint8), np.zeros(COLUMNS, bool)
    n_bins, columns = np.full(COLUMNS, 256, np.int32), np.arange(COLUMNS, dtype=np.int32)
    features = Features(codes, np.empty((0, n_rows), np.uint16), n_bins, no, no).with_row_major_copy()
    response = WorkingResponse(rng.standard_normal((n_rows, 1)), np.empty(0), np.empty(0, np.int32))
    (work,), forest = make_workspaces(features, response), make_forest(2, features)
    forest.nodes["cut"][0, 0] = 128
    prior = tree_prior(COLUMNS, alpha=0.95, beta=1, max_depth=9, min_leaf=5)
    grower = Grower(features, forest, prior, normal_leaves(0.01, 1), work)
    leaf_of = np.zeros(n_rows, np.uint16)
    every, few = (np.flatnonzero(rng.random(n_rows) < share).astype(np.uint32) for share in (1, 0.03))

    def step(kind: int, rows: np.ndarray, units: int) -> float:
        return nanoseconds(lambda n: repeat_step(grower, response, rows, columns, leaf_of, kind, n), units)

    cells, vector, source = np.zeros(2 * L1_CELLS, np.int32), np.ones(REGISTER, np.float32), np.ones(n_rows)
    update = nanoseconds(lambda n: update_cells(cells, work.sums.row_cells, n), L1_CELLS)
    operation = nanoseconds(lambda n: compute_vectors(vector, n), CHAINS)
    target = np.zeros(n_rows)
    copy = nanoseconds(lambda n: [np.copyto(target, source) for _ in range(n)], n_rows)
    updating, copying = "a 64-bit load, add and store in L1", "copying as many float64"
    for name, ours, limit, bound in [
        ("rounding residuals, a row", step(ROUNDING, every, n_rows), copy, copying),
        ("updating residuals, a row", step(RESIDUAL, every, n_rows), copy, copying),
        ("histogram of 3% of the rows, a cell", step(HISTOGRAM, few, len(few) * COLUMNS), update, updating),
        ("histogram of all rows, a cell", step(HISTOGRAM, every, n_rows * COLUMNS), update, updating),
        (
            "scoring, a cut",
            step(SCORING, every, COLUMNS * CUTS),
            operation * VECTOR_OPERATIONS / REGISTER,
            f"{VECTOR_OPERATIONS} vector operations for {REGISTER} cuts",
        ),
        ("partition, a row", step(PARTITION, every, n_rows), 2 * update, "two such stores"),
    ]:
        yield [name, f"{ours:.2f}", f"{limit:.2f}", f"{ours / limit:.1f}", bound]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    options = parser.parse_args()
    print_machine()
    print(f"{options.rows:,} rows, {COLUMNS} columns\n")
    print_table(["kernel", "ns", "limit, ns", "times the limit", "the limit"], compare(options.rows))


if __name__ == "__main__":
    main()
