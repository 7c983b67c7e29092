import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.preprocessing import RobustScaler, StandardScaler

from regstudio.core.task import Task
from regstudio.models.outputs import Curve, LabeledValue
from regstudio.models.registry import get_model
from regstudio.solvers.linear import coordinate_descent
from tests.model_cases import (
    get_output,
    make_linear_data,
    make_weights,
    predict_batched_and_separate,
    run_model_script,
)
from tests.problems import fit_model, make_problem

MODELS = ["ridge", "lasso", "elastic_net"]
SHAPES = [(120, 7), (40, 60), (70, 300), (700, 270)]


def test_ridge_reference_coefficients():
    problem = make_problem([[1, 2], [3, 4], [5, 6]], [1, 2, 3], scale="none")
    fitted, _ = fit_model("ridge", problem, alpha=1, fit_intercept=False)
    assert fitted.state["coef"] == pytest.approx([0.189655, 0.344828], abs=5e-7)


@pytest.mark.parametrize("model", ["lasso", "elastic_net"])
def test_it_matches_glmnet_with_the_same_zeros(model, r_cases):
    case = r_cases[model]
    table = pd.read_csv(case["path"])
    l1, l2 = case["fit"]["l1"], case["fit"]["l2"]
    ratio_params = {"l1_ratio": l1 / (l1 + l2)} if l2 else {}
    fitted, _ = fit_model(
        model, make_problem(table[case["features"]], table[case["target"]]), alpha=l1 + l2, **ratio_params
    )
    expected = [term["estimate"] for term in case["coefficients"]]
    np.testing.assert_allclose(
        [fitted.state["intercept"], *fitted.state["coef"]], expected, rtol=1e-7, atol=0
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("scale", "intercept", "weighted"),
    [("auto", True, False), ("standard", True, True), ("none", False, True), ("robust", True, False)],
)
def test_it_matches_scikit_learn(shape, scale, intercept, weighted):
    x, y = make_linear_data(*shape)
    weights = make_weights(y) if weighted else None
    scaler = RobustScaler().fit(x) if scale == "robust" else StandardScaler().fit(x, sample_weight=weights)
    scaled = x if scale == "none" else scaler.transform(x)
    solver_options = {"fit_intercept": intercept, "tol": 1e-12, "max_iter": 10**5}
    for model, params, reference in [
        ("ridge", {"alpha": 3.0}, Ridge(3.0, fit_intercept=intercept, solver="svd")),
        ("lasso", {"alpha": 0.2}, ElasticNet(0.2, l1_ratio=1, **solver_options)),
        ("elastic_net", {"alpha": 0.2, "l1_ratio": 0.3}, ElasticNet(0.2, l1_ratio=0.3, **solver_options)),
    ]:
        _, predict = fit_model(
            model, make_problem(x, y, weights=weights, scale=scale), fit_intercept=intercept, **params
        )
        expected = reference.fit(scaled, y, sample_weight=weights).predict(scaled)
        np.testing.assert_allclose(predict(x), expected, atol=1e-6)


@given(
    st.integers(0, 10**6),
    st.integers(3, 60),
    st.sampled_from([1, 5, 40, 280]),
    st.sampled_from([1e-5, 1e-2, 0.5]),
    st.sampled_from([0, 0.5, 0.999, 1]),
    st.sampled_from([0, 1e-6, 1e-2]),
)
def test_the_optimality_conditions_hold_among_copies_and_constants(
    seed, row_count, column_count, alpha, l1_ratio, noise_scale
):
    x, y = make_linear_data(row_count, column_count, seed)
    copy = x[:, 0] + noise_scale * np.random.default_rng(seed).normal(size=row_count)
    problem = make_problem(np.column_stack([x, copy, np.full(row_count, 1.7e12 + 0.1)]), y)
    fitted, predict = fit_model("elastic_net", problem, alpha=alpha, l1_ratio=l1_ratio)
    assert fitted.converged and fitted.state["coef"][-1] == 0
    x = problem.x[:, :-1]
    coef = fitted.state["coef"][:-1] * x.std(axis=0)
    gradient = (y - predict(problem.x)) @ StandardScaler().fit_transform(x) / row_count - alpha * (
        1 - l1_ratio
    ) * coef
    np.testing.assert_allclose(gradient[coef != 0], alpha * l1_ratio * np.sign(coef[coef != 0]), atol=1e-8)
    assert np.all(np.abs(gradient[coef == 0]) <= alpha * l1_ratio + 1e-8)


@pytest.mark.parametrize("model", MODELS)
def test_no_penalty_is_least_squares_even_on_unscaled_timestamps(model):
    x, y = make_linear_data()
    design = np.column_stack([np.ones(len(y)), x])
    x_rescaled = x * [1e9, 1, 1, 1, 1, 1, 1] + [1.7e12, 0, 0, 0, 0, 0, 0]
    _, predict = fit_model(model, make_problem(x_rescaled, y, scale="none"), alpha=0)
    np.testing.assert_allclose(predict(x_rescaled), design @ np.linalg.lstsq(design, y)[0], atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES[:3])
@pytest.mark.parametrize("model", MODELS)
def test_batch_predictions_match_separate_fits(model, shape):
    x, y = make_linear_data(*shape)
    grid = {"alpha": [1e-3, 0.05, 1, 1e4, "auto"], "fit_intercept": [True, False]}
    if model == "elastic_net":
        grid["l1_ratio"] = [0, 0.4, 1, "auto"]
    problem = make_problem(x[10:], y[10:], weights=make_weights(y[10:]))
    np.testing.assert_allclose(*predict_batched_and_separate(model, problem, grid, x[:10]), atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES[:3])
@pytest.mark.parametrize("model", MODELS)
def test_auto_alpha_is_scale_invariant_accurate_and_reproducible(model, shape):
    x, y = make_linear_data(shape[0] + 500, shape[1])
    train, test = slice(500, None), slice(500)
    fitted, predict_original = fit_model(model, make_problem(x[train], y[train]))
    _, predict_rescaled = fit_model(model, make_problem(x[train] * 1e3 - 50, y[train] * 1e4 + 9))
    _, predict_refit = fit_model(model, make_problem(x[train], y[train]), **fitted.params)
    np.testing.assert_allclose((predict_rescaled(x * 1e3 - 50) - 9) / 1e4, predict_original(x), atol=1e-6)
    np.testing.assert_allclose(predict_refit(x), predict_original(x), atol=1e-8)
    alphas = fitted.params["alpha"] * np.logspace(-3, 3, 13)
    alternatives = [
        fit_model(model, make_problem(x[train], y[train]), **{**fitted.params, "alpha": alpha})[1]
        for alpha in alphas
    ]
    errors = [np.mean((predict(x[test]) - y[test]) ** 2) for predict in (predict_original, *alternatives)]
    assert errors[0] < 1.5 * min(errors)


def test_ridge_leave_one_out_is_exact_or_none():
    spec, (x, y) = get_model("ridge"), make_linear_data(30)
    params, weights = spec.complete_params({"alpha": 5}), make_weights(y)
    expected = [
        Ridge(5).fit(np.delete(x, row, 0), np.delete(y, row), np.delete(weights, row)).predict(x[[row]])[0]
        for row in range(len(y))
    ]
    actual = spec.predict_leave_one_out(make_problem(x, y, weights=weights, scale="none"), params, Task())
    np.testing.assert_allclose(actual, expected, atol=1e-9)
    assert spec.predict_leave_one_out(make_problem(x, y), params, Task()) is None


def test_outputs_match_the_fitted_coefficients():
    x, y = make_linear_data()
    problem = make_problem(x, y)
    fitted, _ = fit_model("lasso", problem, alpha=0.3)
    path = get_output("lasso", problem, fitted, Curve, "Coefficient path")
    path_coefs = np.array([path.series[name] for name in problem.names])
    np.testing.assert_allclose(
        path_coefs[:, path.x == 0.3][:, 0], fitted.state["coef"] * x.std(axis=0), atol=1e-3
    )
    assert not path_coefs[:, -1].any()
    dropped = get_output("lasso", problem, fitted, LabeledValue).value
    assert [name in dropped for name in problem.names] == list(fitted.state["coef"] == 0)
    errors = get_output("lasso", problem, fitted, Curve, "Error against penalty").series["Cross-validated"]
    assert (errors[0], errors[-1]) == pytest.approx((1, y.std()), rel=0.15)


def test_reaching_max_iter_warns(monkeypatch):
    monkeypatch.setattr(coordinate_descent, "_MAX_ROUNDS", 1)
    fitted, _ = fit_model("lasso", make_problem(*make_linear_data(70, 300)), alpha=1e-4)
    assert not fitted.converged and "had not settled" in fitted.warnings[0]


@pytest.mark.parametrize("scale", ["auto", "robust", "none"])
@pytest.mark.parametrize(
    ("model", "params"),
    [
        ("ridge", {}),
        ("lasso", {"fit_intercept": False, "alpha": 0.1}),
        ("elastic_net", {}),
        ("elastic_net", {"l1_ratio": 0}),
        ("pls", {"n_components": 2}),
        ("gradient_descent", {"epochs": 20}),
    ],
)
def test_the_script_gives_the_same_predictions(model, params, scale):
    x, y = make_linear_data()
    for weights in (None, make_weights(y)):
        problem = make_problem(x, y, weights=weights, scale=scale)
        fitted, predict = fit_model(model, problem, **params)
        np.testing.assert_allclose(run_model_script(model, problem, fitted)(x), predict(x), atol=1e-6)
