import itertools

import numpy as np
import pytest

from hornbeam.plot.layout import Arc, LayeredGraph


def random_graph(seed):
    rng = np.random.default_rng(seed)
    names = [f"n{j}" for j in range(rng.integers(1, 25))]
    arcs = [
        Arc(a, b, bool(rng.random() < 0.7))
        for a, b in itertools.combinations(names, 2)
        if rng.random() < 0.12
    ]
    return {name: tuple(rng.uniform(20, 90, 2)) for name in names}, arcs


@pytest.mark.parametrize("seed", range(10))
def test_boxes_keep_apart_and_arcs_run_forwards_round_them(seed):
    sizes, arcs = random_graph(seed)
    layout = LayeredGraph(list(sizes), arcs).place(sizes)
    corners = {
        n: (np.subtract(c, np.divide(sizes[n], 2)), np.add(c, np.divide(sizes[n], 2)))
        for n, c in layout.centres.items()
    }
    for low, high in corners.values():
        assert np.all(low > -1e-9) and np.all(high < np.add(layout.size, 1e-9))
    for (low, high), (other_low, other_high) in itertools.combinations(corners.values(), 2):
        assert np.any(high < other_low) or np.any(other_high < low)
    assert set(layout.routes) == set(arcs)
    for arc, route in layout.routes.items():
        assert np.all(np.diff(np.array(route)[:, 0]) > -1e-9)
        assert route[0][0] == pytest.approx(corners[arc.parent][1][0])
        assert route[-1][0] == pytest.approx(corners[arc.child][0][0])
        points = np.concatenate([np.linspace(a, b, 9) for a, b in itertools.pairwise(route)])
        for low, high in corners.values():
            assert not np.all((low + 1e-6 < points) & (points < high - 1e-6), axis=1).any()


def test_a_shuffled_tree_is_drawn_without_crossings():
    names = [str(j) for j in np.random.default_rng(0).permutation(np.arange(1, 32))]
    arcs = [Arc(str(int(name) // 2), name, True) for name in names if name != "1"]
    centres = LayeredGraph(names, arcs).place(dict.fromkeys(names, (20, 20))).centres
    for one, other in itertools.combinations(arcs, 2):
        if centres[one.parent][0] == centres[other.parent][0]:
            above, below = (centres[one[end]][1] - centres[other[end]][1] for end in (0, 1))
            assert above * below >= 0


def test_a_root_sits_beside_its_child():
    arcs = [Arc("a", "b", True), Arc("b", "c", True), Arc("late", "c", True)]
    assert LayeredGraph(["a", "b", "c", "late"], arcs).layer_of == {"a": 0, "b": 1, "c": 2, "late": 1}
