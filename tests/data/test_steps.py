from typing import get_args

import numpy as np
import pandas as pd
import pytest

from regstudio.core.errors import InputError
from regstudio.data.conversion import format_cell
from regstudio.data.dataset import Column, Dataset
from regstudio.data.steps import Step, apply_steps, find_source_columns, map_derived_sources, replay_steps
from regstudio.data.steps.step import OPERATION_CLASS_BY_KIND, StepKind
from tests.tables import make_dataset

TABLE = make_dataset(a=[1, np.nan, 3, 100], g=["u", "u", "v", None])


def format_column(table, name):
    return [format_cell(table[name], row) for row in range(table.row_count)]


def test_steps_apply_in_order_and_leave_the_source_alone():
    steps = [Step("impute", "a", "median"), Step("rename", "a", "b"), Step("compute", "c", "b * 2")]
    assert format_column(apply_steps(TABLE, steps).table, "c") == ["2", "6", "6", "200"]
    assert format_column(TABLE, "a") == ["1", "", "3", "100"]


def test_steps_are_fitted_on_the_training_rows_only():
    prepared = apply_steps(TABLE, [Step("impute", "a", "mean")], np.array([0, 1, 2]))
    assert prepared.table["a"].values[1] == 2


def test_filters_and_exclusions_count_their_rows():
    prepared = apply_steps(TABLE, [Step("exclude", rows=(0,)), Step("filter", value="a < 50")])
    assert prepared.kept_mask.tolist() == [False, False, True, False]
    assert [count for _, count in prepared.removed_counts] == [1, 2]


def test_replay_uses_fitted_params_and_returns_notes():
    steps = [
        Step("edit", "a", "5", (0,)),
        Step("impute", "a", "median"),
        Step("pool", "g", 2),
        Step("compute", "c", "a + 1"),
    ]
    fitted_params = apply_steps(TABLE, steps).fitted_params
    table, notes = replay_steps(make_dataset(a=[np.nan, 7], g=["new", "u"]), steps, fitted_params, ["c", "g"])
    assert (format_column(table, "c"), format_column(table, "g")) == (["6", "8"], ["(other)", "u"])
    assert [note.rows.tolist() for note in notes] == [[True, False]] * 2
    assert find_source_columns(steps, ["c"]) == ["a"]


def test_an_undefined_value_names_its_row_unless_it_is_filtered_out():
    compute = Step("compute", "c", "log(a - 1)")
    with pytest.raises(InputError, match=r"zero or less \(row 1\)\. Use yeojohnson"):
        apply_steps(TABLE, [compute])
    assert apply_steps(TABLE, [Step("filter", value="a > 1"), compute]).kept_mask.sum() == 2


@pytest.mark.parametrize(
    ("part", "date_format"),
    [("year", "%Y"), ("month", "%b"), ("weekday", "%a"), ("day", "%d"), ("hour", "%H")],
)
def test_date_parts_match_pandas(part, date_format):
    days = np.random.default_rng(0).integers(-400_000, 600_000, 200) / 24
    table = Dataset((Column("when", "datetime", days),))
    expected = pd.to_datetime(np.round(days * 24), unit="h").strftime(date_format)
    actual = format_column(apply_steps(table, [Step("compute", "part", f"{part}(when)")]).table, "part")
    assert actual == [text.removeprefix("0") for text in expected]


@pytest.mark.parametrize("seed", range(8))
def test_a_sequence_of_fitted_steps_matches_numpy(seed):
    rng = np.random.default_rng(seed)
    expected = {f"x{n}": rng.integers(20, size=30) * 0.3 for n in range(6)}
    for values in expected.values():
        values[2:][rng.random(28) < 0.3] = np.nan
    table, rows, steps = make_dataset(**expected), np.r_[0, 1, 2 + np.flatnonzero(rng.random(28) < 0.7)], []
    for kind, value in rng.permutation(np.array([("clip", 10), ("clip", 25), ("impute", "median")], object)):
        for name in map(str, rng.choice(list(expected), 5)):
            steps.append(Step(kind, name.upper(), value))
            values = expected[name]
            if kind == "clip":
                expected[name] = np.clip(values, *np.nanpercentile(values[rows], [value, 100 - value]))
            else:
                expected[name] = np.where(np.isnan(values), np.nanmedian(values[rows]), values)
    prepared = apply_steps(table, steps, rows)
    replayed = replay_steps(table, prepared.steps, prepared.fitted_params, table.names)[0]
    for name, values in expected.items():
        np.testing.assert_array_equal([prepared.table[name].values, replayed[name].values], [values] * 2)
        assert prepared.table[name].missing_count == np.isnan(values).sum()


def test_clip_bounds_and_medians_equal_numpy_exactly():
    """Projects store these values, and a row clipped to a stored bound must lie within the recomputed one."""
    columns = {f"x{n}": values for n, values in enumerate(np.random.default_rng(0).normal(size=(50, 38)))}
    for kind, value, compute_expected in (
        ("clip", 7, lambda values: np.percentile(values, [7, 93]).tolist()),
        ("impute", "median", np.median),
    ):
        fitted_params = apply_steps(
            make_dataset(**columns), [Step(kind, name, value) for name in columns]
        ).fitted_params
        assert list(fitted_params.values()) == list(map(compute_expected, columns.values()))


def test_source_columns_keep_the_order_of_derived_columns():
    steps = [
        Step("compute", "p", "d + b"),
        Step("rename", "a", "q"),
        Step("compute", "p", "q * p"),
        Step("compute", "one", "1"),
    ]
    assert find_source_columns(steps, ["c", "p", "one", "e", "d"]) == ["c", "a", "d", "b", "e"]
    assert map_derived_sources(steps) == {"p": {"a", "b", "d"}, "q": {"a"}, "one": set()}
    table = apply_steps(make_dataset(**{name: [1.0, 2.0] for name in "abcd"}), steps).table
    assert table.names == ("q", "b", "c", "d", "p", "one")
    assert [table[name].values.tolist() for name in ("p", "one")] == [[2, 8], [1, 1]]


def test_every_saved_kind_has_an_operation_class():
    assert set(OPERATION_CLASS_BY_KIND) == set(get_args(StepKind))


@pytest.mark.parametrize(
    ("step", "expected_inputs", "expected_outputs"),
    [
        (Step("type", "a", "categorical"), ("a",), {"a"}),
        (Step("rename", "a", "b"), ("a",), {"b"}),
        (Step("compute", "c", "a * 2"), ("a",), {"c"}),
        (Step("edit", "a", "5", (0,)), ("a",), {"a"}),
        (Step("filter", value="a < 50"), ("a",), set()),
        (Step("exclude", rows=(0,)), (), set()),
        (Step("reference", "g", "v"), ("g",), {"g"}),
        (Step("pool", "g", 2), ("g",), {"g"}),
        (Step("impute", "a", "mean"), ("a",), {"a"}),
        (Step("clip", "a", 10), ("a",), {"a"}),
    ],
    ids=str,
)
def test_declarations_match_the_effects(step, expected_inputs, expected_outputs):
    prepared = apply_steps(TABLE, [step])
    written_names = {
        column.name for column in prepared.table.columns if column is not TABLE.find_column(column.name)
    }
    assert step.input_columns == expected_inputs
    assert written_names == expected_outputs == {step.output_column} - {""}
    assert step.operation.requires_fit == bool(prepared.fitted_params)
    assert step.operation.removes_rows == (not prepared.kept_mask.all())
