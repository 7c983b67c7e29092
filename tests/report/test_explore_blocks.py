import numpy as np
import pytest

from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.report.explore import build_explore_blocks
from tests.tables import make_dataset

TABLE = Dataset(
    (
        Column("y", "numeric", np.array([1.0, 2, 3, 6, 100])),
        Column("a", "numeric", np.array([2.0, 1, 4, 3, np.nan])),
        Column("day", "datetime", np.array([0.0, 1, 2, 31, 9])),
        Column("kind", "categorical", np.array([0, 1, 1, 1, 0], np.int32), ("u", "v")),
        Column(
            "who", "categorical", np.arange(5, dtype=np.int32), tuple("ABCDE"), exclusion_reason="identifier"
        ),
    )
)


def build_blocks_by_id(predictors):
    return {
        block.id: block
        for block in build_explore_blocks(TABLE, "y", predictors, np.array([3, 0, 1, 2]), Task())
    }


def test_summaries_cover_the_rows_in_use_and_the_map_covers_all():
    blocks = build_blocks_by_id(["a", "day", "kind", "who"])
    assert blocks["summary_numbers"].rows[0][:4] == ["y", 0, 3, pytest.approx((14 / 3) ** 0.5)]
    assert blocks["summary_dates"].rows[0][-1] == "1970-02-01"
    assert [row[-1] for row in blocks["summary_categories"].rows] == ["v (3), u (1)", ""]
    assert blocks["missing"].panels[0].y.categories == ("a (1)",)
    assert {"histograms", "against_target", "scatter_matrix"} <= set(blocks)


@pytest.mark.parametrize(("column_count", "expected"), [(6, False), (7, True)])
def test_the_heatmap_appears_only_if_the_scatter_matrix_omits_columns(column_count, expected):
    columns = dict(zip("yabcdef", np.random.default_rng(0).normal(size=(column_count, 20)), strict=False))
    blocks = build_explore_blocks(make_dataset(**columns), "y", list(columns)[1:], None, Task())
    assert ("heatmap" in [block.id for block in blocks]) == expected


def test_a_model_with_no_predictors_still_gets_its_target_described():
    assert list(build_blocks_by_id([])) == ["summary_numbers", "histograms"]
