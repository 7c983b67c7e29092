from itertools import permutations

import numpy as np
import pytest

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.steps import Step
from regstudio.engine.inspection.explain import (
    compute_partial_dependence,
    compute_response_surface,
    get_permutation_importance,
)
from regstudio.engine.inspection.shapley import compute_shapley_values
from regstudio.engine.inspection.what_if import compute_profile, seek_goal
from regstudio.engine.prediction import feature_summary
from regstudio.engine.prediction.feature_summary import get_feature_sample, predict_values
from regstudio.engine.prediction.predict import predict
from regstudio.plots.figure import Figure
from regstudio.report.explain import build_explanation_blocks
from tests.tables import fit_run, make_dataset, make_linear_columns


def get_slopes(run):
    return dict(zip(run.pipeline.design.names, run.fitted.state["coef"], strict=True))


@pytest.fixture(scope="module")
def mixed_dataset():
    columns = make_linear_columns(300, 2, noise=0.2)
    columns["kind"] = ["a", "b", "c"] * 100
    columns["y"] += np.tile([0, 8, 0], 100) + columns["x0"] * columns["x1"]
    return make_dataset(**columns)


def test_importance_of_independent_columns_is_twice_their_share_of_variance():
    result = get_permutation_importance(fit_run(make_linear_columns(20_000), test_size=0.4), Task())
    assert result.names == ("x2", "x1", "x0")
    assert result.mean == pytest.approx(2 * np.array([9, 4, 1]) / 15, rel=0.05)
    assert (result.std > 0).all() and result.uses_test_rows


@pytest.mark.parametrize("cv", [0, 5])
def test_importance_is_held_out_without_a_test_set(cv):
    columns = make_linear_columns(1000) | {"y": np.random.default_rng(5).normal(size=1000)}
    run = fit_run(columns, cv=cv, model="tree", params={"max_depth": None, "min_samples_leaf": 1})
    assert run.metrics.train.r2 > 0.99
    assert np.abs(get_permutation_importance(run, Task()).mean).max() < 0.3


def test_a_category_or_a_column_in_several_terms_counts_as_one(mixed_dataset):
    run = fit_run(mixed_dataset, terms=("x0", "I(x0^2)", "x1", "kind", "x0:x1"))
    assert get_permutation_importance(run, Task()).names == ("kind", "x1", "x0")
    assert np.diff(compute_partial_dependence(run, "kind", Task()).average) == pytest.approx([8, -8], abs=0.1)


def test_importance_is_the_same_on_any_number_of_cores(mixed_dataset):
    one, two = (
        get_permutation_importance(fit_run(mixed_dataset, model="tree"), Task(jobs=jobs)) for jobs in (1, 2)
    )
    assert np.array_equal(one.values, two.values)


def test_dependence_and_surface_agree_with_scikit_learn():
    from sklearn import inspection, linear_model, pipeline, preprocessing

    columns = make_linear_columns(80)
    columns["y"] += columns["x0"] * columns["x1"] ** 2
    run = fit_run(columns, model="polynomial", params={"degree": 3})
    reference = pipeline.make_pipeline(preprocessing.PolynomialFeatures(3), linear_model.LinearRegression())
    reference.fit(run.training_data.x, columns["y"])
    for result in (
        compute_partial_dependence(run, "x0", Task()),
        compute_response_surface(run, "x0", "x1", Task()),
    ):
        grids, x = dict(enumerate(result.grids)), get_feature_sample(run, Task()).values
        expected = inspection.partial_dependence(reference, x, list(grids), custom_values=grids, kind="both")
        np.testing.assert_allclose(result.individual, expected["individual"][0], rtol=1e-7)
        np.testing.assert_allclose(result.average, expected["average"][0], rtol=1e-7)


def test_shapley_contributions_follow_the_definition(mixed_dataset):
    run = fit_run(mixed_dataset, model="tree")
    sample, result = get_feature_sample(run, Task()), compute_shapley_values(run, mixed_dataset, 7, Task())
    row = sample.values[sample.rows == 7][0]

    def compute_coalition_value(coalition):
        rows = np.where(np.isin(range(3), coalition), row, sample.values)
        return predict_values(run, sample.columns, rows, Task()).mean()

    for predictor, contribution in zip(result.predictors, result.contributions, strict=True):
        j = sample.get_index(predictor.name)
        coalitions = [order[: order.index(j)] for order in permutations(range(3))]
        assert contribution == pytest.approx(
            np.mean(
                [
                    compute_coalition_value((*coalition, j)) - compute_coalition_value(coalition)
                    for coalition in coalitions
                ]
            )
        )
    assert result.is_exact and result.baseline + result.contributions.sum() == pytest.approx(run.predicted[7])


@pytest.mark.parametrize("column_count", [25, 80])
def test_sampled_contributions_of_a_linear_model_are_its_terms(column_count):
    columns = make_linear_columns(200, column_count)
    run = fit_run(columns)
    result = compute_shapley_values(run, run.dataset, 3, Task())
    background = get_feature_sample(run, Task()).rows[: result.background_row_count]
    for predictor, contribution in zip(result.predictors, result.contributions, strict=True):
        values = columns[predictor.name]
        assert contribution == pytest.approx(
            get_slopes(run)[predictor.name] * (values[3] - values[background].mean())
        )
    assert not result.is_exact and result.other_count == max(0, column_count - 60)
    assert result.baseline + result.contributions.sum() + result.other_contribution == pytest.approx(
        run.predicted[3]
    )


def test_a_row_without_a_prediction_has_no_contributions(mixed_dataset):
    with pytest.raises(InputError, match="'x1' is missing"):
        compute_shapley_values(
            fit_run(mixed_dataset), make_dataset(x0=[1], x1=[np.nan], kind=["a"]), 0, Task()
        )


def test_the_profile_is_what_predict_gives(mixed_dataset):
    run = fit_run(mixed_dataset, model="tree")
    result = compute_profile(run, np.array([0.3, 9.0, 1]), [0, 2], 0.9, Task())
    grid = result.responses[0].grid
    expected = predict(run, make_dataset(x0=grid, x1=[9.0] * len(grid), kind=["b"] * len(grid)), 0.9, Task())
    np.testing.assert_allclose(result.responses[0].upper, expected.upper)
    assert result.prediction == expected.prediction[grid == 0.3] == result.responses[1].prediction[1]
    assert result.notes == ("'x1' is outside the training range",)


@pytest.mark.parametrize(
    ("x", "current"),
    [
        pytest.param(np.repeat([1.0, 2, 5, 10, 20], 6), 5.0, id="few distinct values"),
        pytest.param(np.arange(1.0, 16), 5.0, id="integers"),
        pytest.param(np.linspace(1, 10, 50), 30.0, id="current value outside the range"),
        pytest.param(np.exp(np.linspace(-1, 4, 200)), 5.0, id="skewed"),
    ],
)
def test_the_drawn_response_follows_a_smooth_curve(x, current):
    run = fit_run({"x": x, "y": np.log(x)}, terms=("log(x)",))
    (response,) = compute_profile(run, np.array([current]), [0], 0.9, Task()).responses
    midpoints = (response.grid[1:] + response.grid[:-1]) / 2
    error = np.interp(midpoints, response.grid, response.prediction) - np.log(midpoints)
    assert np.abs(error).max() < 0.002 * np.ptp(response.prediction)


@pytest.mark.parametrize("model", ["ols", "forest"])
def test_the_search_reaches_a_goal_and_leaves_locked_values(mixed_dataset, model):
    run = fit_run(mixed_dataset, cv=0, model=model)
    sample = get_feature_sample(run, Task())
    goal = predict_values(run, sample.columns, np.array([[0.5, 0.7, 1]]), Task())[0]
    result = seek_goal(run, np.array([0.5, 0, 0]), goal, [1, 2], Task())
    assert result.is_reached and result.values[0] == 0.5
    # A forest's prediction is piecewise constant.
    tolerance = (1e-4 if model == "ols" else 0.005) * mixed_dataset["y"].values.std()
    assert predict_values(run, sample.columns, result.values[None], Task()) == pytest.approx(
        goal, abs=tolerance
    )


def test_the_search_on_a_step_function_finds_what_a_fine_grid_does(mixed_dataset):
    run = fit_run(mixed_dataset, cv=0, model="forest")
    sample, tolerance = get_feature_sample(run, Task()), 0.005 * mixed_dataset["y"].values.std()
    x1 = np.linspace(mixed_dataset["x1"].values.min(), mixed_dataset["x1"].values.max(), 20_000)
    grid = np.array([[0.5, value, kind] for value in x1 for kind in range(3)])
    attainable = predict_values(run, sample.columns, grid, Task())
    for goal in [30, *np.linspace(attainable.min(), attainable.max(), 9)]:
        result = seek_goal(run, np.array([0.5, 0, 0]), goal, [1, 2], Task())
        assert result.error == result.prediction - goal
        assert result.is_reached == (np.abs(attainable - goal).min() <= tolerance)


@pytest.fixture(scope="module")
def ratio_run():
    """y is exactly 10 a / b, plus 3 in the north."""
    a, b = np.random.default_rng(0).uniform(1, 3, (2, 200))
    regions = np.tile(["north", "south"], 100)
    steps = (
        Step("impute", "a", "median"),
        Step("rename", "a", "area"),
        Step("compute", "unused", "b + 1"),
        Step("compute", "ratio", "area / b"),
        Step("clip", "ratio", 0),
        Step("compute", "northern", 'region == "north"'),
    )
    columns = {"a": a, "b": b, "region": regions.tolist(), "y": 10 * a / b + 3 * (regions == "north")}
    return fit_run(columns, steps=steps, terms=("area", "ratio", "northern"))


def test_a_computed_column_follows_its_inputs(ratio_run):
    assert set(get_permutation_importance(ratio_run, Task()).names) == {"area", "b", "region"}
    result = compute_profile(ratio_run, np.array([2.0, 2.0, 0]), [1], 0.9, Task())
    np.testing.assert_allclose(result.responses[0].prediction, 20 / result.responses[0].grid + 3)
    assert np.diff(compute_partial_dependence(ratio_run, "region", Task()).average) == pytest.approx([-3])
    assert seek_goal(ratio_run, np.array([2.0, 2.0, 1]), 8, [1], Task()).values[1] == pytest.approx(2.5, 1e-2)


def test_contributions_are_those_of_the_original_columns(ratio_run):
    result = compute_shapley_values(ratio_run, make_dataset(a=[2.0], b=[1.25], region=["west"]), 0, Task())
    texts = {
        feature.name: feature.format_value(value)
        for feature, value in zip(result.predictors, result.values, strict=True)
    }
    assert texts == {"area": "2", "b": "1.250", "region": "west"}
    assert result.baseline + result.contributions.sum() == pytest.approx(16)


def test_unattainable_goal_gives_the_nearest_value_in_range():
    columns = make_linear_columns()
    run = fit_run(columns)
    result = seek_goal(run, np.zeros(3), 1000, [0, 1, 2], Task())
    assert not result.is_reached
    assert result.values == pytest.approx([columns[f"x{j}"].max() for j in range(3)])


def test_the_section_says_when_it_leaves_rows_or_predictors_out():
    blocks = build_explanation_blocks(fit_run(make_linear_columns(1500, 400), cv=0, model="ridge"), Task())
    captions = {block.id: block.caption for block in blocks if isinstance(block, Figure)}
    assert "of the 1,500 rows" in captions["permutation_importance"]
    assert "were not tried" in captions["permutation_importance"]
    assert "of the 1,500 training rows" in captions["partial_dependence"]


@pytest.mark.parametrize(
    "request_",
    [
        {"terms": ("x0",)},
        {"terms": ("kind",)},
        {"terms": ("C(count)", "log(gap - x0)")},
        {"terms": ("missing(holes)", "x0")},
        {"terms": ("x0", "holes"), "steps": (Step("impute", "holes", "median"),)},
        {"terms": ("x0", "c"), "steps": (Step("compute", "c", "x0 * holes"), Step("impute", "c", "mean"))},
        {"terms": ("count", "c"), "steps": (Step("compute", "c", "count * x0"), Step("pool", "count", 1))},
        {"terms": ("gap",), "steps": (Step("compute", "gap", "gap^2"), Step("filter", value="gap < 9e9"))},
        {"terms": ("x0", "kind"), "weights": "count", "offset": "x1"},
        {"terms": ("x0", "x1", "count"), "selection": "best_k", "best_k": 2},
        {"terms": ("x0", "x1"), "scheme": "time", "cv": 0},
        {"terms": ("x0", "x1"), "scheme": "loo"},
    ],
)
def test_edge_case_requests_are_explained_and_predicted(request_):
    columns = make_linear_columns(60, 2)
    columns |= {"kind": ["a", "b", "c"] * 19 + ["a", "b", "lone"], "count": np.arange(60) % 15 + 1}
    columns |= {"gap": columns["x0"] + 0.5 + np.arange(60) % 3, "holes": np.tile([1, 2, np.nan, 4], 15)}
    run = fit_run(columns, **request_)
    assert sum(isinstance(block, Figure) for block in build_explanation_blocks(run, Task())) >= 2
    result = predict(run, run.dataset, 0.9, Task(), "conformal")
    np.testing.assert_allclose(result.prediction, run.predicted)
    assert (result.lower < result.upper).all()
    contributions = compute_shapley_values(run, run.dataset, 2, Task())
    assert contributions.baseline + contributions.contributions.sum() == pytest.approx(run.predicted[2])


@pytest.mark.parametrize("terms", [("x0", "x1"), ("x1", "x0"), ("x0",), ("x0", "kind"), ("x0", "exp(x1)")])
def test_synthetic_rows_match_training_predictions(terms):
    run = fit_run(make_linear_columns(40, 2) | {"kind": ["a", "b"] * 20}, terms=terms)
    for names in (["x0", "x1"], ["x0", "x1", "kind"], ["kind", "x0", "x1"])["kind" in terms :]:
        columns = [run.dataset[name] for name in names]
        values = feature_summary.to_feature_matrix(columns, run.dataset)
        np.testing.assert_allclose(
            feature_summary.predict_values(run, columns, values, Task()), run.predicted
        )


@pytest.mark.parametrize("seed", range(5))
def test_numeric_feature_summary_matches_numpy(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(-50, 50, rng.integers(100, 200)).astype(float)
    values[values.argmax()] += seed % 2 / 2
    values[1 + values.argmax() :: 7] = np.nan
    result = feature_summary.summarize_feature(make_dataset(x=values)["x"])
    assert (result.min_value, result.max_value) == (np.nanmin(values), np.nanmax(values))
    assert (result.typical_value, result.is_integer) == (
        np.nanquantile(values, 0.5, method="lower"),
        seed % 2 == 0,
    )


def test_batched_permutations_give_per_column_importance():
    x = np.random.default_rng(0).normal(size=(31, 4_000))
    weights = np.zeros(31)
    weights[[4, 5, 30]] = 3, 2, 1
    columns = {f"x{n}": values for n, values in enumerate(x)} | {"y": weights @ x}
    result = get_permutation_importance(fit_run(columns, test_size=0.5), Task())
    assert result.names[:3] == ("x4", "x5", "x30")
    assert result.mean == pytest.approx(2 * np.sort(weights**2)[::-1] / 14, rel=0.1, abs=1e-9)
