"""One Gibbs pass over a forest: each tree is taken out of the fit, moved, given new leaves and put back."""

from typing import NamedTuple

import numpy as np

from hornbeam.forest.mcmc.informed import Scanner
from hornbeam.forest.mcmc.labels import int64, label_rows, list_leaves
from hornbeam.forest.mcmc.moves import CHANGE, GROW, INFORMED, PRUNE, Mover, Room, try_move
from hornbeam.forest.mcmc.passes import COPIES, COUNT, WEIGHT, Rows, add_tree, sum_leaves
from hornbeam.forest.mcmc.rules import Rules
from hornbeam.forest.sampling.lanes import inlined
from hornbeam.forest.sampling.leaves import NORMAL, LeafModel, Targets, draw_value
from hornbeam.forest.sampling.trees import Forest
from hornbeam.jit import kernel
from hornbeam.parallel import checkpoint

BYTE_LEAVES = 256

_ROWS_A_CALL = 50_000_000  # about 100 ms
_LEAST_ROWS_A_MOVE = 2000  # A move's own work, counted in rows.


class LocalRates(NamedTuple):
    """How many of each proposal a tree gets in one pass, on average."""

    grow_prune: float
    change: float
    informed: float


class _LeafTable(NamedTuple):
    """Rows' labels. Each tree has its own line while the budget lasts, and the rest share the last."""

    labels: np.ndarray  # uint8 or uint16 (lines, rows)
    counts: np.ndarray  # int32 (lines, most leaves): each label's number of rows
    owner: np.ndarray  # int64 (lines,): the tree whose labels a line holds, or -1
    values: np.ndarray  # float64 (most leaves, outputs): room to work

    @classmethod
    def empty(cls, n_lines: int, shape: tuple[int, ...], most_leaves: int) -> "_LeafTable":
        n_rows, n_outputs = shape
        labels = np.empty((n_lines, n_rows), np.uint8 if most_leaves <= BYTE_LEAVES else np.uint16)
        counts = np.empty((n_lines, most_leaves), np.int32)
        return cls(labels, counts, np.full(n_lines, -1), np.empty((most_leaves, n_outputs)))


class LocalSampler:
    """Updates one forest in place. `tally` counts each move's proposals and acceptances."""

    def __init__(self, forest: Forest, targets: Targets, model: LeafModel, *, table_bytes: int) -> None:
        (n_rows, n_outputs), (n_trees, n_slots, n_words) = targets.state.shape, forest.subset.shape
        most_leaves, n_copied = (n_slots + 1) // 2, n_rows if model.kind == NORMAL else 0
        self.forest, self.tally = forest, np.zeros((INFORMED + 1, 2), np.int64)
        self._rows = Rows(
            model.kind,
            targets,
            residual=np.empty(n_copied, np.float32),
            weight=np.empty(n_copied if len(targets.weight) else 0, np.float32),
            first_total=np.empty(n_copied if len(targets.weight) else 0, np.float32),
            table=np.zeros(most_leaves + 16, np.float32),
            spread=np.empty((most_leaves, COPIES, 2)),
        )
        self._room = Room(
            leaves=np.empty(most_leaves, np.int64),
            sums=np.empty((most_leaves, 1 + 2 * n_outputs)),
            proposed=np.empty((3, 1 + 2 * n_outputs)),
            right=np.zeros(n_rows, np.uint8),
            old_subset=np.empty(n_words, np.uint64),
        )
        n_lines = min(n_trees, max(1, table_bytes // n_rows))
        self._table = _LeafTable.empty(n_lines, targets.state.shape, min(most_leaves, BYTE_LEAVES))
        self._wide_table = _LeafTable.empty(1, targets.state.shape, most_leaves)

    def forget(self, tree: int) -> None:
        """Note that something else has changed a tree's splits."""
        self._table.owner[self._table.owner == tree] = -1

    def update(
        self,
        rules: Rules,
        targets: Targets,
        model: LeafModel,
        rates: LocalRates,
        scanner: Scanner | None,
        rng: np.random.Generator,
    ) -> None:
        """Visit every tree once, keeping `targets.state` current. Only informed moves need a `scanner`."""
        rows, n_trees = self._rows._replace(targets=targets), len(self.forest.size)
        rows.read_targets()
        mover = Mover(self.forest, rules, model, rows, self._room)
        step = int(_ROWS_A_CALL / (targets.state.size + _LEAST_ROWS_A_MOVE) / (1 + sum(rates))) + 1
        tree = 0
        while tree < n_trees:
            end = min(tree + step, n_trees)
            tree = _visit_trees(mover, scanner, self._table, rates, self.tally, tree, end, rng)
            if tree < end:  # This one may have more leaves than a byte can tell apart.
                self.forget(tree)
                self._wide_table.owner[0] = -1
                tree = _visit_trees(mover, scanner, self._wide_table, rates, self.tally, tree, tree + 1, rng)
            checkpoint()
        rows.write_targets()


@kernel(_nrt=False)
def _visit_trees(
    mover: Mover,
    scanner: Scanner | None,
    table: _LeafTable,
    rates: LocalRates,
    tally: np.ndarray,
    first: int,
    end: int,
    rng: np.random.Generator,
) -> int:
    """Visit the trees from `first` on. Return `end`, or the first tree that might outgrow the table."""
    forest, rules, model, rows, room = mover
    rate, n_outputs = rates.grow_prune + rates.change + rates.informed, forest.value.shape[2]
    for tree in range(first, end):
        n_leaves, line = list_leaves(forest.nodes[tree], room.leaves), min(tree, len(table.owner) - 1)
        labels, counts, values = table.labels[line], table.counts[line], table.values
        if min(n_leaves + np.ceil(rate), len(room.leaves)) > len(counts):
            return tree
        if table.owner[line] != tree:
            label_rows(rules.features, forest, tree, labels, room.right, counts)
            table.owner[line] = tree
        for leaf in range(n_leaves):
            room.sums[leaf, COUNT] = counts[leaf]
            for output in range(n_outputs):
                values[leaf, output] = forest.value[tree, room.leaves[leaf], output]
        add_tree(rows, labels, values[:n_leaves], -1.0)
        sum_leaves(rows, labels, room.sums[:n_leaves])

        for _ in range(int64(rate + rng.random())):
            move = _pick_move(rates, n_leaves, rng)
            tally[move, 0] += 1
            if try_move(mover, scanner, tree, labels, n_leaves, move, rng):
                tally[move, 1] += 1
                n_leaves = list_leaves(forest.nodes[tree], room.leaves)

        for leaf in range(n_leaves):
            counts[leaf], sums = room.sums[leaf, COUNT], room.sums[leaf, WEIGHT:]
            for output in range(n_outputs):
                values[leaf, output] = draw_value(model, sums[output], sums[n_outputs + output], rng)
                forest.value[tree, room.leaves[leaf], output] = values[leaf, output]
        add_tree(rows, labels, values[:n_leaves], 1.0)
    return end


@inlined
def _pick_move(rates: LocalRates, n_leaves: int, rng: np.random.Generator) -> int:
    place = rng.random() * (rates.grow_prune + rates.change + rates.informed)
    if place < rates.grow_prune:
        return GROW if n_leaves == 1 or place < rates.grow_prune / 2 else PRUNE
    return CHANGE if place < rates.grow_prune + rates.change else INFORMED
