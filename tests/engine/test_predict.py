from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.conversion import format_cell
from regstudio.data.formula.expressions import RowNote
from regstudio.data.readers import ReadOptions, read_file, read_text
from regstudio.data.steps import Step
from regstudio.engine.prediction.new_rows import read_new_rows
from regstudio.engine.prediction.predict import predict, with_predictions
from regstudio.engine.prediction.row_notes import build_note_column
from tests.tables import fit_run, make_dataset, make_linear_columns


def get_notes(result):
    return [format_cell(result.note, row) for row in range(len(result.prediction))]


def compute_coverage_mask(result, observed):
    return (result.lower <= observed) & (observed <= result.upper)


def simulate_heteroscedastic(row_count, seed):
    """The noise variance grows with a column that does not affect the mean."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(0, 1, (2, row_count))
    return {"x": x, "z": z, "y": 3 * x + (0.1 + 2 * z) * rng.normal(size=row_count)}


@pytest.fixture(scope="module")
def mixed_run():
    columns = make_linear_columns(column_count=2)
    return fit_run(columns | {"kind": ["a", "b", "c"] * 40})


def test_columns_match_by_name_in_any_order(mixed_run):
    first = predict(mixed_run, make_dataset(x0=[1.0], x1=[0.5], kind=["b"]), 0.95, Task())
    second = predict(mixed_run, make_dataset(kind=["b"], extra=[7], X1=[0.5], x0=[1.0]), 0.95, Task())
    assert first.prediction == second.prediction == pytest.approx(22, abs=0.5)


def test_missing_columns_are_all_named(mixed_run):
    with pytest.raises(InputError, match="'x1' and 'kind'"):
        predict(mixed_run, make_dataset(x0=[1.0]), 0.95, Task())


def test_rows_that_cannot_be_predicted_stay_with_a_note(mixed_run):
    rows = make_dataset(x0=[0, np.nan, 0, 0], x1=[0, 0, 0, 0], kind=["a", "a", "new", None])
    result = predict(mixed_run, rows, 0.95, Task())
    assert (
        np.isnan([result.prediction, result.lower, result.upper]).tolist() == [[False, True, True, True]] * 3
    )
    assert get_notes(result) == [
        "",
        "'x0' is missing",
        "'kind' has a level that was not seen in training",
        "'kind' is missing",
    ]
    assert not result.extrapolation.any()


def test_steps_are_replayed_and_noted():
    columns = make_linear_columns(column_count=2)
    steps = (Step("impute", "x0", "mean"), Step("clip", "x1", 5), Step("rename", "x0", "size"))
    run = fit_run(columns, steps=steps)
    rows = make_dataset(x0=[np.nan, columns["x0"].mean(), 0], x1=[0, 0, 50], size=[9, 9, 9])
    result = predict(run, rows, 0.95, Task())
    assert result.prediction[0] == pytest.approx(result.prediction[1])
    assert "filled in" in get_notes(result)[0]
    assert "clipped" in get_notes(result)[2]
    assert result.extrapolation.tolist() == [False, False, True]


def test_new_rows_are_read_as_the_training_file_was():
    lines = "".join(f"{day:02}/01/2024;{day % 5};{day + day % 3}\n" for day in range(1, 13))
    run = fit_run(read_text("day;x;y\n" + lines, ReadOptions(date_order="dmy", missing=("-999",))))
    rows = read_new_rows(run, partial(read_text, "day;x\n03/01/2024;3\n04/01/2024;-999\n"))
    result = predict(run, rows, 0.95, Task())
    assert result.prediction[0] == pytest.approx(run.predicted[2])
    assert get_notes(result)[1] == "'x' is missing"


@pytest.mark.parametrize(
    ("training_format", "text", "expected"),
    [
        ("{},5", "1.234", 1234),
        ("{},5", "1,234", 1.234),
        ("{},5", "1.25", 1.25),
        ("{}.5", "1,234", 1234),
        ("{}.5", "1.234", 1.234),
    ],
)
def test_pasted_rows_follow_what_the_training_file_showed(training_format, text, expected):
    lines = "".join(f"{day + 12}/01/2024;{training_format.format(day % 5)};{day}\n" for day in range(1, 13))
    run = fit_run(read_text("day;x;y\n" + lines))
    rows = read_new_rows(run, partial(read_text, f"day\tx\n03/04/2024\t{text}\n"))
    assert (format_cell(rows["day"], 0), rows["x"].values[0]) == ("2024-04-03", expected)
    assert "day first" in str(rows.notes[0]) and not rows["x"].ambiguity


def test_integer_training_data_leave_the_decimal_mark_ambiguous():
    run = fit_run(read_text("x;y\n" + "".join(f"{row % 5};{row}\n" for row in range(12))))
    with pytest.raises(InputError, match="two ways"):
        predict(run, read_new_rows(run, partial(read_text, "x;z\n1,234;1\n")), 0.95, Task())


def test_rows_in_another_unit_are_refused():
    run = fit_run(read_text("w,y\n" + "".join(f"{row} lbs,{2 * row + row % 3}\n" for row in range(20))))
    assert [read_new_rows(run, partial(read_text, f"W\n{cell}\n"))["w"].values for cell in ("1 lb", "1")] == [
        1,
        1,
    ]
    with pytest.raises(InputError, match="'w' is in kg, but the model learnt it in lbs"):
        read_new_rows(run, partial(read_text, "w\n10 kg\n"))


def test_headerless_rows_match_by_position_only_after_headerless_training():
    lines = "".join(f"{row},{row * row % 7},{row + 10 * (row * row % 7)}\n" for row in range(20))
    named = fit_run(read_text("a,b,y\n" + lines), terms=("b", "a"))
    with pytest.raises(InputError, match="names in a first row"):
        predict(named, read_new_rows(named, partial(read_text, "1,2\n3,4\n")), 0.9, Task())
    headerless = fit_run(read_text(lines), target="column_3", terms=("column_2", "column_1"))
    result = predict(headerless, read_new_rows(headerless, partial(read_text, "1,2\n3,4\n")), 0.9, Task())
    assert result.prediction == pytest.approx([21, 43])


def test_input_columns_of_the_same_names_are_kept(mixed_run):
    rows = make_dataset(x0=[1.0], x1=[0.5], kind=["b"], lower=[-5], note=["mine"], **{"note (input)": [1]})
    result = predict(mixed_run, rows, 0.95, Task())
    table = with_predictions(rows, result)
    assert len(table.names) == 11
    assert (table["lower (input)"].values, table["lower"].values) == (-5, result.lower)
    assert format_cell(table["note (input) (input)"], 0) == "mine"


@pytest.mark.parametrize(("model", "cv"), [("ols", 5), ("ridge", 0), ("tree", 5), ("mean", 5)])
def test_conformal_intervals_cover_and_widen_with_the_error(model, cv):
    run, new = (
        fit_run(simulate_heteroscedastic(2000, 0), cv=cv, model=model),
        simulate_heteroscedastic(8000, 1),
    )
    result = predict(run, make_dataset(**new), 0.9, Task(), "conformal")
    is_covered, width = compute_coverage_mask(result, new["y"]), result.upper - result.lower
    low_noise, high_noise = new["z"] < 0.25, new["z"] > 0.75
    assert 0.88 <= is_covered.mean() <= 0.93
    assert min(is_covered[low_noise].mean(), is_covered[high_noise].mean()) > 0.85
    assert width[high_noise].mean() > 1.6 * width[low_noise].mean()
    assert (result.interval.kind, result.interval.coverage.split) == ("conformal", "out-of-fold")


@pytest.mark.parametrize(("model", "params"), [("ols", {}), ("forest", {"n_estimators": 20})])
def test_conformal_intervals_cover_california(shared_data, model, params):
    table = read_file(shared_data / "tables" / "california_housing.csv")
    run = fit_run(table, test_size=0.2, target="MedHouseVal", model=model, params=params)
    result = predict(run, table, 0.9, Task(), "conformal")
    coverage = compute_coverage_mask(result, run.observed)[run.rows.test].mean()
    assert 0.88 <= coverage <= 0.93
    assert (result.interval.coverage.fraction, result.interval.coverage.split) == (coverage, "test")


@pytest.mark.parametrize("rows", [8, 30, 150])
def test_conformal_intervals_cover_on_average_from_few_rows(rows):
    new = simulate_heteroscedastic(300, 999)
    runs = (fit_run(simulate_heteroscedastic(rows, seed)) for seed in range(40))
    coverages = [
        compute_coverage_mask(predict(run, make_dataset(**new), 0.9, Task(), "conformal"), new["y"]).mean()
        for run in runs
    ]
    assert 0.87 <= np.mean(coverages) <= 0.96


def test_too_few_rows_for_the_level_is_reported():
    run = fit_run(make_linear_columns(10, 1), model="ridge")
    result = predict(run, run.dataset, 0.99, Task())
    assert "too few rows" in str(result.interval)
    assert np.isfinite(result.upper).all()


def test_rows_are_predicted_even_if_none_can_be_held_out_for_an_interval():
    run = fit_run({"x": [1, 2, 3, 4], "y": [2, 4, 7, 8]}, cv=0, model="knn", params={"n_neighbors": 4})
    result = predict(run, make_dataset(x=[2]), 0.9, Task())
    assert result.prediction == pytest.approx([5.25]) and np.isnan([result.lower, result.upper]).all()
    assert get_notes(result) == ["no interval can be given"]
    assert str(result.interval).startswith("There is no interval.")


def test_coverage_without_a_test_set_comes_from_fits_that_did_not_see_the_rows():
    import statsmodels.api as sm

    columns = make_linear_columns(40, 12)
    run = fit_run(columns)
    x, y, covered_count = sm.add_constant(run.training_data.x), columns["y"], 0
    for fold in range(5):
        train, test = run.rows.folds.get_split(0, fold)
        lower, upper = sm.OLS(y[train], x[train]).fit().get_prediction(x[test]).conf_int(True, 0.5).T
        covered_count += ((lower <= y[test]) & (y[test] <= upper)).sum()
    interval = predict(run, run.dataset, 0.5, Task()).interval
    assert (interval.kind, interval.coverage.covered_count, interval.coverage.row_count) == (
        "exact",
        covered_count,
        40,
    )


def test_a_log_target_gives_positive_bounds_in_original_units():
    columns = make_linear_columns(600, 1)
    columns["y"] = np.exp(columns["y"] - 20)
    run = fit_run(columns, target_transform="log", model="ridge")
    result = predict(run, run.dataset, 0.9, Task())
    assert (result.lower > 0).all()
    assert compute_coverage_mask(result, columns["y"]).mean() == pytest.approx(0.9, abs=0.03)


def test_a_binomial_model_gives_the_interval_of_its_probability():
    columns = make_linear_columns(400, 1)
    columns["y"] = np.where(columns["y"] > 20, "yes", "no").tolist()
    run = fit_run(columns, model="glm", params={"family": "binomial"})
    result = predict(run, make_dataset(x0=[0.0]), 0.95, Task(), "conformal")
    assert (result.interval.kind, result.interval.coverage) == ("probability", None)
    assert 0.35 < result.lower[0] < result.prediction[0] < result.upper[0] < 0.65


@pytest.mark.parametrize(("level", "method"), [(95, "auto"), (np.nan, "auto"), (0.9, "bootstrap")])
def test_bad_settings_are_refused(mixed_run, level, method):
    with pytest.raises(InputError):
        predict(mixed_run, mixed_run.dataset, level, Task(), method)


def test_unusual_combinations_of_usual_values_are_flagged():
    columns = make_linear_columns(500, 6)
    columns["x1"] = columns["x0"] + 0.1 * columns["x1"]
    rest = {f"x{j}": [0, 0, 0] for j in range(2, 6)}
    result = predict(fit_run(columns), make_dataset(x0=[1, 1, 9], x1=[1, -1, 1], **rest), 0.95, Task())
    assert result.extrapolation.tolist() == [False, True, True]
    assert get_notes(result)[1:] == ["an unusual combination of values", "'x0' is outside the training range"]


def test_clipped_prediction_is_flagged():
    run = fit_run(make_linear_columns(column_count=1), model="huber", params={"extrapolation": "bounded"})
    result = predict(run, make_dataset(x0=[0, 500]), 0.9, Task())
    assert ["held back" in note for note in get_notes(result)] == [False, True]


def test_a_hole_among_the_rows_is_flagged():
    angle = np.random.default_rng(0).uniform(0, 7, 3000)
    run = fit_run({"a": np.cos(angle), "b": np.sin(angle), "y": angle})
    assert predict(run, make_dataset(a=[0, 0.6], b=[0, 0.8]), 0.9, Task()).extrapolation.tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize(("rows", "width"), [(60, 3), (60, 40), (300, 10), (5000, 4)])
def test_rows_like_the_training_rows_are_seldom_called_unusual(rows, width):
    run = fit_run(make_linear_columns(rows, width), model="ridge")
    new = predict(run, make_dataset(**make_linear_columns(1000, width, seed=1)), 0.9, Task())
    assert np.mean(["unusual" in note for note in get_notes(new)]) < 0.03
    assert not predict(run, run.dataset, 0.9, Task()).extrapolation.any()


def test_blocked_prediction_matches_single_block(mixed_run, monkeypatch):
    rows = mixed_run.dataset.with_column(
        replace(mixed_run.dataset["x0"], values=np.tile([0.1, np.nan, 9], 40))
    )
    expected = predict(mixed_run, rows, 0.9, Task())
    monkeypatch.setattr("regstudio.engine.prediction.feature_summary._MAX_BATCH_CELLS", 8)
    actual = predict(mixed_run, rows, 0.9, Task())
    np.testing.assert_allclose(actual.upper, expected.upper)
    assert get_notes(actual) == get_notes(expected)


@given(st.lists(st.lists(st.booleans(), min_size=6, max_size=6), max_size=7))
def test_note_column_joins_notes_per_row(masks):
    column = build_note_column([RowNote(np.array(mask), f"n{k}") for k, mask in enumerate(masks)], 6)
    for row in range(6):
        expected = [f"n{k}" for k, mask in enumerate(masks) if mask[row]]
        assert format_cell(column, row) == "; ".join(expected[:4] + ["and more"] * (len(expected) > 4))


@pytest.mark.parametrize("seed", range(3))
def test_prediction_is_independent_of_batch_size(seed):
    def simulate_rows(count, scale):
        x, z = rng.normal(size=(2, count))
        return {"x": x, "z": x + scale * z, "kind": list(rng.choice(["a", "b", "c"], count))}

    rng = np.random.default_rng(seed)
    run = fit_run(simulate_rows(3_000, 0.2) | {"y": rng.normal(size=3_000)})
    new = simulate_rows(170_000, 0.4)
    new["x"][::997] = np.nan
    table, indices = make_dataset(**new), np.r_[0:170_000:997, rng.integers(170_000, size=400)]
    full_result, subset_result = (
        predict(run, table, 0.9, Task(jobs=2)),
        predict(run, table.take(indices), 0.9, Task(jobs=1)),
    )
    np.testing.assert_allclose(
        [full_result.lower[indices], full_result.upper[indices]],
        [subset_result.lower, subset_result.upper],
        rtol=1e-12,
    )
    assert [format_cell(full_result.note, row) for row in indices] == get_notes(subset_result)
    assert {"'x' is missing", "an unusual combination of values"} < set(get_notes(subset_result))


def test_known_levels_are_found_among_thousands_of_unseen_ones(monkeypatch):
    monkeypatch.setattr("regstudio.engine.prediction.predict._compute_block_size", lambda run: 700)
    columns = make_linear_columns(60, 1) | {"kind": ["a", "b", "c"] * 20}
    run = fit_run(columns, terms=("x0", "kind", 'I((kind == "b") * x0)'))
    kinds = [f"new {n}" for n in range(3_000)]
    kinds[1_000:1_060], kinds[5] = columns["kind"], None
    x = np.zeros(3_000)
    x[1_000:1_060] = columns["x0"]
    result = predict(run, make_dataset(x0=x, kind=kinds), 0.9, Task())
    np.testing.assert_allclose(result.prediction[1_000:1_060], run.predicted)
    assert np.isnan(result.prediction).sum() == 2_940
    missing, unseen = (result.note.levels[result.note.values[row]] for row in (5, 6))
    assert missing == "'kind' is missing" and "not seen in training" in unseen
