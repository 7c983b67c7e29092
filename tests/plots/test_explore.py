import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.plots.explore_columns import plot_boxes, plot_histograms, plot_missing_values
from regstudio.plots.explore_correlation import (
    compute_cluster_order,
    compute_correlations,
    rank_by_association,
)
from regstudio.plots.explore_pairs import plot_against_target, plot_heatmap, plot_scatter, plot_scatter_matrix
from regstudio.plots.explore_subset import Subset
from regstudio.plots.figure import Bars, Boxes, Line, Points

TASK = Task(jobs=1)


def make_dataset(**columns):
    def make_column(name, values):
        if isinstance(values[0], str):
            levels, codes = np.unique(values, return_inverse=True)
            return Column(name, "categorical", codes.astype(np.int32), tuple(levels.tolist()))
        return Column(name, "numeric", np.array(values, float))

    return Dataset(tuple(make_column(*item) for item in columns.items()))


def get_marks(panel, mark_type):
    return [mark for mark in panel.marks if isinstance(mark, mark_type)]


@given(st.integers(0, 10_000), st.sampled_from(["pearson", "spearman"]), st.sampled_from([0, 0.3, 0.8]))
def test_pairwise_correlations_and_counts_agree_with_pandas(seed, method, missing_rate):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 6, (30, 4)).astype(float)
    values[:, 3] = 0.1
    values[rng.random(values.shape) < missing_rate] = np.nan
    matrix, counts = compute_correlations(
        list(values.T * [[1], [1e150], [1], [1]] + [[1.7e12], [0], [0], [0]]), method, TASK
    )
    values[:, 3] *= 0
    np.testing.assert_allclose(matrix, pd.DataFrame(values).corr(method), atol=1e-9)
    present = ~np.isnan(values) * 1
    np.testing.assert_array_equal(counts, present.T @ present)


def test_boston_has_its_known_correlations(shared_data):
    frame = pd.read_csv(shared_data / "tables" / "boston.csv")
    subset = Subset(make_dataset(**{name: frame[name].tolist() for name in frame}))
    names = rank_by_association(subset, list(frame), "MEDV", TASK)
    panel = plot_heatmap(subset, names, TASK).panels[0]
    assert panel.x.categories[:3] == ("MEDV", "LSTAT", "RM")
    assert panel.marks[0].values[0, 1:3] == pytest.approx([-0.7377, 0.6954], abs=5e-5)


def test_categories_rank_among_numbers_by_what_they_explain():
    rng = np.random.default_rng(0)
    kind, weak = rng.integers(0, 3, 500), rng.normal(size=500)
    columns = {"noise": rng.integers(0, 20, 500).astype(str), "weak": weak, "kind": kind.astype(str)}
    subset = Subset(make_dataset(**columns, y=(kind == 1) * 3 + 0.5 * weak, twin=(kind > 0).astype(str)))
    assert rank_by_association(subset, list(columns), "y", TASK) == ["kind", "weak", "noise"]
    assert rank_by_association(subset, list(columns), "twin", TASK)[0] == "kind"


def test_clustering_puts_related_columns_side_by_side():
    family = np.array([0, 1, 2, 0, 1, 2, 0])
    order = compute_cluster_order(np.where(family == family[:, None], -0.9, 0.1))
    assert sorted(order) == list(range(7))
    assert np.count_nonzero(np.diff(family[order])) == 2


@given(
    st.lists(st.integers(-999, 999), min_size=1, max_size=80),
    st.sampled_from([1, 0.1, 1e-9, 1e9]),
    st.sampled_from([0, 1.7e12]),
    st.sampled_from([None, 7]),
)
def test_histograms_count_every_row_once(steps, unit, offset, bins):
    subset = Subset(make_dataset(x=[step * unit + offset for step in steps] + [np.nan]))
    (bars,) = get_marks(plot_histograms(subset, ["x"], TASK, bins=bins).panels[0], Bars)
    assert bars.end.sum() == len(steps)


def test_box_plots_use_tukey_whiskers_and_carry_outlier_row_indices():
    subset = Subset(
        make_dataset(y=[99, 1, 2, 3, 4, 5, 6, 7, 8, 50, 7], g=["a"] * 10 + ["b"]), np.arange(1, 11)
    )
    panel = plot_boxes(subset, "y", "g", TASK).panels[0]
    assert get_marks(panel, Boxes)[0].summary.tolist() == [[1, 3, 5, 7, 8], [7] * 5]
    assert get_marks(panel, Points)[0].rows.tolist() == [9]


def test_per_group_trends_fit_one_line_per_group_and_keep_all_rows():
    x = np.arange(12.0)
    groups = np.where(x == 11, np.nan, x % 2)
    subset = Subset(make_dataset(x=x, y=np.where(x % 2, 2 * x, 5 - x), g=groups))
    panel = plot_scatter(subset, "x", "y", TASK, "g", "line", per_group=True).panels[0]
    even, odd, _ = get_marks(panel, Line)
    assert (even.y, odd.y) == (pytest.approx(5 - even.x), pytest.approx(2 * odd.x))
    assert sorted(np.concatenate([mark.rows for mark in get_marks(panel, Points)])) == list(range(12))


def test_cells_open_the_pair_that_they_show():
    subset = Subset(make_dataset(a=[1, 2, 3], b=[3, 1, 2], g=["u", "v", "u"]))
    below = plot_scatter_matrix(subset, ["a", "b"], TASK).panels[2]
    assert below.column_pair == ("a", "b")
    assert (below.marks[0].x.tolist(), below.marks[0].y.tolist()) == ([1, 2, 3], [3, 1, 2])
    assert [panel.column_pair for panel in plot_against_target(subset, "a", "bg", TASK).panels] == [
        ("b", "a"),
        ("g", "a"),
    ]
    with pytest.raises(InputError, match="two columns"):
        plot_scatter_matrix(subset, ["a"], TASK)


def test_a_single_missing_value_gets_the_maximum_color():
    values = np.zeros(90_000)
    assert plot_missing_values(make_dataset(x=values), TASK) is None
    values[45_001] = np.nan
    (cells,) = plot_missing_values(make_dataset(x=values), TASK).panels[0].marks
    assert np.flatnonzero(cells.values[0] == cells.limits[1]).tolist() == [150]
