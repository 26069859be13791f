"""A term's stored draws as a frame, with a row for each node of a forest or each bin of a linear term."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hornbeam.errors import InputError
from hornbeam.forest.posterior.draws import (
    CUT_BLANK_LEFT,
    LEAF_NODE,
    SUBSET_SPLIT,
    ForestDraws,
    right_children,
)
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.posterior.terms import ForestTerm, LinearTerm
from hornbeam.table.binning import Feature
from hornbeam.table.frames import Backend, make_frame


def term_frame(posterior: Posterior, name: str, draws: Any, backend: Backend) -> Any:
    """Some draws of a forest or of the linear term. `draws` holds their positions, or is None for all."""
    term, features = posterior.terms.get(name), posterior.binner.features
    try:
        chosen = np.arange(posterior.n_draws)[slice(None) if draws is None else np.ravel(draws)]
    except IndexError:
        raise InputError(f"draws must be whole numbers below {posterior.n_draws}, not {draws!r}.") from None
    names = ["value"]
    if posterior.classes is not None and posterior.family.n_outputs > 1:
        names = [f"value_{label}" for label in posterior.classes]
    if isinstance(term, LinearTerm):
        return _effects_frame(term, features, draws=chosen, value_names=names, backend=backend)
    if isinstance(term, ForestTerm):
        return _nodes_frame(
            term.draws, features, draws=chosen, scale=term.scale, value_names=names, backend=backend
        )
    raise InputError(f"This model has no {'linear term' if name == 'linear' else 'variance forest'}.")


def _nodes_frame(
    forest: ForestDraws,
    features: Sequence[Feature],
    *,
    draws: np.ndarray,
    scale: float,
    value_names: Sequence[str],
    backend: Backend,
) -> Any:
    import polars as pl

    shapes, shape_of = forest.shapes, forest.shape_of[draws].ravel()
    sizes = np.diff(shapes.start)[shape_of]
    tree = np.repeat(np.arange(len(sizes)), sizes)
    number = np.arange(len(tree)) - (np.cumsum(sizes) - sizes)[tree]
    root = shapes.start[shape_of][tree]
    node = root + number
    kind, column, rule = shapes.kind[node], shapes.column[node], shapes.rule[node]
    is_leaf, is_subset = kind == LEAF_NODE, kind == SUBSET_SPLIT
    leaves_before = np.cumsum(shapes.kind == LEAF_NODE) - (shapes.kind == LEAF_NODE)
    leaf = forest.first_leaves()[draws].ravel()[tree] + leaves_before[node] - leaves_before[root]

    def only(present: np.ndarray, values: Any) -> Any:
        return pl.Series(values).scatter(np.flatnonzero(~present), None)

    subset_nodes, subset_of = np.unique(node[is_subset], return_inverse=True)
    levels = _left_levels(features, shapes.column[subset_nodes], shapes.rule[subset_nodes], shapes.subsets)
    which_levels = np.full(len(node), len(subset_nodes))
    which_levels[is_subset] = subset_of
    blank_left = kind == CUT_BLANK_LEFT
    blank_left[is_subset] = shapes.subsets[rule[is_subset]] & np.uint64(1)
    is_cut = ~is_leaf & ~is_subset
    columns = {
        "draw": draws[tree // forest.n_trees],
        "tree": tree % forest.n_trees,
        "node": number,
        "left": only(~is_leaf, number + 1),
        "right": only(~is_leaf, right_children(shapes.start, shapes.kind)[node] - root),
        "column": only(~is_leaf, pl.Series([feature.name for feature in features]).gather(column)),
        "threshold": only(is_cut, _thresholds(features, column * is_cut, rule * is_cut)),
        "left_levels": levels.gather(which_levels),
        "blank_left": only(~is_leaf, blank_left),
    }
    for output, name in enumerate(value_names):
        columns[name] = only(is_leaf, scale * forest.values[leaf, output].astype(np.float64))
    return make_frame(columns, backend=backend)


def _effects_frame(
    term: LinearTerm,
    features: Sequence[Feature],
    *,
    draws: np.ndarray,
    value_names: Sequence[str],
    backend: Backend,
) -> Any:
    """A row for each draw and bin. The blanks' bin has neither a threshold nor a level."""
    import polars as pl

    names, thresholds, levels = [], list[float | None](), list[str | None]()
    for feature in features:
        nothing = [None] * feature.n_bins
        names += [feature.name] * feature.n_bins
        thresholds += nothing if feature.is_category else [None, *feature.edges.tolist(), np.inf]
        levels += [None, *map(str, feature.column.levels)] if feature.is_category else nothing
    effects = term.scale * term.effects(0, np.arange(len(names)), term.each_draw[:, :, draws])
    columns = {
        "draw": np.repeat(draws, len(names)),
        "column": pl.Series(names * len(draws), dtype=pl.String),
        "threshold": pl.Series(thresholds * len(draws), dtype=pl.Float64),
        "level": pl.Series(levels * len(draws), dtype=pl.String),
    }
    values = {name: effects[:, output].T.ravel() for output, name in enumerate(value_names)}
    return make_frame(columns | values, backend=backend)


def _thresholds(features: Sequence[Feature], column: np.ndarray, cut: np.ndarray) -> np.ndarray:
    by_cut = [np.concatenate([[-np.inf], feature.edges, [np.inf]]) for feature in features]
    first = np.cumsum([0, *map(len, by_cut)])
    return np.concatenate(by_cut)[first[column] + cut]


def _left_levels(
    features: Sequence[Feature], column: np.ndarray, first_word: np.ndarray, subsets: np.ndarray
) -> Any:
    """The levels that each split by a subset sends left, as a series of lists that ends in a null."""
    import polars as pl

    lists = [pl.Series([[], None], dtype=pl.List(pl.String))]
    places, n_lists = np.append(np.zeros(len(column), np.int64), 1), 2
    for index in np.unique(column).tolist():
        feature, own = features[index], np.flatnonzero(column == index)
        words = subsets[first_word[own, None] + np.arange((feature.n_bins + 63) // 64)]
        goes_left = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")[:, 1 : feature.n_bins]
        split, code = goes_left.nonzero()
        levels = pl.Series([str(level) for level in feature.column.levels], dtype=pl.String)
        pairs = pl.DataFrame({"split": split, "levels": levels.gather(code)})
        grouped = pairs.group_by("split", maintain_order=True).agg("levels")
        lists.append(grouped["levels"])
        places[own[grouped["split"].to_numpy()]] = n_lists + np.arange(len(grouped))
        n_lists += len(grouped)
    return pl.concat(lists, rechunk=True).gather(places)
