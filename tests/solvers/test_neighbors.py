from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regstudio.core.task import Task
from regstudio.solvers.neighbors.search import NeighborIndex


@given(
    st.integers(1, 400),
    st.sampled_from([1, 2, 5, 30]),
    st.sampled_from([1, 2, 3]),
    st.integers(1, 70),
    st.integers(0, 99),
)
def test_neighbors_match_a_stable_sort_of_all_distances(rows, columns, p, k, seed):
    rng, k = np.random.default_rng(seed), min(k, rows)
    points, x = (rng.integers(-3, 4, (count, columns)) + 1e6 for count in (rows, 20))
    actual = NeighborIndex.from_points(points, p, Task()).map_neighbors(
        lambda _, nearest, __: nearest, x, k, p, Task()
    )
    powered = (np.abs(x[:, None] - points) ** p).sum(axis=2)
    assert np.array_equal(actual, np.argsort(powered, axis=1, kind="stable")[:, :k])


def test_a_damaged_tree_is_not_searched():
    points = np.random.default_rng(0).normal(size=(300, 2))
    index = NeighborIndex.from_points(points, 2, Task())
    for corruption in (
        {"order": index.order - 1},
        {"children": 0 * index.children},
        {"boxes": index.boxes[1:]},
    ):
        with pytest.raises(ValueError, match="do not match"):
            replace(index, **corruption).map_neighbors(lambda _, nearest, __: nearest, points, 3, 2, Task())
