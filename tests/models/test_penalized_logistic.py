"""Ridge, lasso, elastic net and kernel ridge on a binary target."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from regstudio.core.errors import Cancelled
from regstudio.core.task import Task
from regstudio.data.steps import Step
from regstudio.engine.request import Validation
from regstudio.models.common import kernel_logistic
from regstudio.models.common.inner_cv import make_inner_folds
from regstudio.models.inference import Inference
from regstudio.models.outputs import Curve
from regstudio.models.registry import get_model
from tests.contract.test_reference_level import OTHER_REFERENCES, make_table
from tests.export.analyses import fit_formula
from tests.export.test_calculator import assert_reproduces
from tests.model_cases import get_output, make_weights, predict_batched_and_separate, run_model_script
from tests.problems import fit_model, make_problem
from tests.tables import make_dataset

LINEAR_MODELS = ("ridge", "lasso", "elastic_net")
MODELS = (*LINEAR_MODELS, "kernel_ridge")


def make_binary_problem(row_count=200, column_count=5, seed=0, is_nonlinear=False, **options):
    """Return a problem with correlated columns in different units, and the true probabilities."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, column_count)) + 0.5 * rng.normal(size=(row_count, 1))
    log_odds = 1.5 * x[:, 0] - x[:, 1] - 0.5 + is_nonlinear * (x[:, 0] * x[:, 2] - x[:, 1] ** 2 + 1)
    y = rng.random(row_count) < expit(log_odds)
    x = (x + 1) * np.geomspace(0.1, 30, column_count)
    return make_problem(x, y, target_type="binary", **options), expit(log_odds)


# From glmnet 4.1-6: glmnet(x, y, "binomial", weights, alpha = l1_ratio, lambda = 0.03, thresh = 1e-20).
@pytest.mark.parametrize(
    ("model", "params", "expected"),
    [
        ("lasso", {"alpha": 0.03}, [-0.15254132, 0.97670366, -0.16942928, 0.00000000, 0.08604858]),
        (
            "elastic_net",
            {"alpha": 0.03, "l1_ratio": 0.4},
            [-0.15416728, 1.02142896, -0.21526157, -0.00044962, 0.10891067],
        ),
        # Ridge's alpha is lambda times the total weight.
        ("ridge", {"alpha": 0.03 * 161}, [-0.15620469, 1.04924465, -0.24430757, -0.02618252, 0.12430659]),
    ],
)
def test_weighted_coefficients_match_glmnet(model, params, expected):
    i, j = np.arange(1, 81), np.arange(1, 5)
    x = j * np.sin(np.outer(i, j * j))
    y = x[:, 0] - 0.3 * x[:, 1] + 1.5 * np.cos(7 * i) > 0.3
    problem = make_problem(x, y, weights=1.0 + i % 3, target_type="binary")
    inference = Inference(fit_model(model, problem, **params)[0])
    assert [inference.intercept, *inference.slopes] == pytest.approx(expected, abs=1e-6)
    assert (inference.link, inference.predicts_probability) == ("logit", True)


@pytest.mark.parametrize("shape", [(200, 5), (40, 90), (60, 400), (700, 300)], ids=str)
@pytest.mark.parametrize("l1_ratio", [0, 0.3, 1])
@pytest.mark.parametrize("has_intercept", [True, False])
def test_solution_satisfies_optimality_conditions(shape, l1_ratio, has_intercept):
    problem, alpha = make_binary_problem(*shape, scale="none")[0], 0.02
    problem = replace(problem, weights=make_weights(problem.y))
    fitted, predict = fit_model(
        "elastic_net", problem, alpha=alpha, l1_ratio=l1_ratio, fit_intercept=has_intercept
    )
    residuals = problem.weights * (problem.y - predict(problem.x)) / problem.weights.sum()
    slopes = Inference(fitted).slopes
    scores, is_active = residuals @ problem.x - alpha * (1 - l1_ratio) * slopes, slopes != 0
    assert fitted.converged
    assert scores[is_active] == pytest.approx(alpha * l1_ratio * np.sign(slopes[is_active]), abs=1e-6)
    assert (np.abs(scores[~is_active]) <= alpha * l1_ratio + 1e-6).all()
    assert (residuals.sum() if has_intercept else Inference(fitted).intercept) == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize(
    "params",
    [{"kernel": "rbf", "gamma": 0.3}, {"kernel": "poly", "gamma": 0.2, "degree": 2}, {"kernel": "linear"}],
    ids=lambda params: params["kernel"],
)
@pytest.mark.parametrize("center", ["auto", "no"])
def test_kernel_logistic_matches_scikit_learn(params, center):
    problem = make_binary_problem(is_nonlinear=True, scale="standard")[0]
    problem = replace(problem, weights=make_weights(problem.y))
    scaler, x_new = StandardScaler().fit(problem.x), problem.x[:40] * 1.1
    basis = Nystroem(**params, n_components=len(problem.y)).fit(scaler.transform(problem.x))
    reference = LogisticRegression(
        alpha=0.5, fit_intercept=center != "no", solver="newton-cholesky", tol=1e-12
    )
    reference.fit(basis.transform(scaler.transform(problem.x)), problem.y, problem.weights)
    expected = reference.predict_proba(basis.transform(scaler.transform(x_new)))[:, 1]
    predict = fit_model("kernel_ridge", problem, alpha=0.5, center=center, **params)[1]
    assert predict(x_new) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("max_stored_cells", [10**8, 10**4])
def test_inducing_points_approximate_the_exact_fit(monkeypatch, max_stored_cells):
    problem = make_binary_problem(700, 3, is_nonlinear=True)[0]
    params = {"kernel": "rbf", "gamma": 0.2, "alpha": 0.3}
    expected = fit_model("kernel_ridge", problem, **params)[1](problem.x)
    monkeypatch.setattr(kernel_logistic, "MAX_EXACT_ROWS", 300)
    monkeypatch.setattr(kernel_logistic, "INDUCING_POINT_COUNT", 200)
    monkeypatch.setattr(kernel_logistic, "_MAX_STORED_CELLS", max_stored_cells)
    fitted, predict = fit_model("kernel_ridge", problem, **params)
    assert len(fitted.state["coef"]) == 200
    assert predict(problem.x) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("row_count", [150, 1500])
def test_auto_alpha_approaches_the_true_probabilities(model, row_count):
    problem, probabilities = make_binary_problem(row_count + 2000, is_nonlinear=model == "kernel_ridge")
    predict = fit_model(model, problem.take_rows(np.arange(row_count)))[1]
    y = problem.y[row_count:]
    best_loss, null_loss = log_loss(y, probabilities[row_count:]), log_loss(y, np.full(len(y), y.mean()))
    excess_loss = log_loss(y, predict(problem.x[row_count:])) - best_loss
    assert excess_loss < (0.6 if row_count == 150 else 0.15) * (null_loss - best_loss)


@pytest.mark.parametrize("model", MODELS)
def test_units_do_not_change_the_default_fit(model):
    problem = make_binary_problem()[0]
    rescaled = replace(problem, x=problem.x * [3e6, 7e-5, 1, 1, 1] + [0, 0, 5e4, 0, 0])
    expected = fit_model(model, problem)[1](problem.x)
    assert fit_model(model, rescaled)[1](rescaled.x) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("model", MODELS)
def test_reference_levels_do_not_change_the_probabilities(model):
    table, target_step = make_table(sparse=True), Step("compute", "label", 'ifelse(y > 28, "high", "low")')
    first, second = (
        fit_formula(table, "label ~ x*a + a*b + c", Validation(folds=3), steps=steps, model=model)
        for steps in ((target_step,), (target_step, *OTHER_REFERENCES))
    )
    assert first.target_type == "binary" and first.metrics.cv.auc > 0.8
    np.testing.assert_allclose(second.predicted, first.predicted, atol=1e-6)
    np.testing.assert_allclose(second.cv_predicted, first.cv_predicted, atol=1e-6)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shape", [(150, 4), (30, 50)], ids=str)
def test_shared_path_matches_separate_fits(model, shape):
    problem, spec = make_binary_problem(*shape)[0], get_model(model)
    space = spec.get_search_space(problem, spec.complete_params({}))
    grid = {**space, "alpha": [*space["alpha"][::8], "auto"]}
    batched, separate = predict_batched_and_separate(model, problem, grid, problem.x[:20] * 1.1)
    np.testing.assert_allclose(batched, separate, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "params"),
    [
        *((model, {}) for model in MODELS),
        ("lasso", {"alpha": 0}),
        ("ridge", {"fit_intercept": False}),
        ("kernel_ridge", {"kernel": "rbf"}),
    ],
    ids=str,
)
def test_script_reproduces_the_probabilities(model, params):
    problem = make_binary_problem()[0]
    problem = replace(problem, weights=make_weights(problem.y))
    fitted, predict = fit_model(model, problem, **params)
    assert run_model_script(model, problem, fitted)(problem.x) == pytest.approx(predict(problem.x), abs=1e-6)


def test_calculator_reproduces_the_probabilities(tmp_path):
    problem = make_binary_problem()[0]
    dataset = make_dataset(a=problem.x[:, 0], b=problem.x[:, 1], y=problem.y)
    run = fit_formula(dataset, "y ~ a + b", Validation(folds=0), model="lasso")
    assert run.target_type == "binary"
    assert_reproduces(run, tmp_path / "book.xlsx")


def test_path_outputs_match_scikit_learn():
    problem = make_binary_problem()[0]
    fitted = fit_model("ridge", problem, alpha=3)[0]
    path, errors = (
        get_output("ridge", problem, fitted, Curve, title)
        for title in ("Coefficient path", "Error against penalty")
    )
    index, reference = path.x.tolist().index(3), LogisticRegression(alpha=3, tol=1e-10)
    expected = reference.fit(StandardScaler().fit_transform(problem.x), problem.y).coef_[0]
    assert [path.series[name][index] for name in problem.names] == pytest.approx(expected, abs=1e-3)
    probabilities = np.empty(len(problem.y))
    for train, holdout in make_inner_folds(problem):
        x = StandardScaler().fit(problem.x[train]).transform(problem.x)
        probabilities[holdout] = reference.fit(x[train], problem.y[train]).predict_proba(x[holdout])[:, 1]
    assert errors.y_label == "Log loss"
    assert errors.series["Cross-validated"][index] == pytest.approx(
        log_loss(problem.y, probabilities), abs=1e-4
    )


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("positive_count", [0, 1, 15])
def test_separated_classes_and_redundant_columns_give_valid_probabilities(model, positive_count):
    values = np.arange(30.0)
    x = np.column_stack([values, values, np.ones(30)])
    fitted, predict = fit_model(model, make_problem(x, values < positive_count, target_type="binary"))
    probabilities = predict(np.vstack([x, 1e6 * x, -1e6 * x]))
    assert fitted.converged and ((probabilities > 0) & (probabilities < 1)).all()
    assert probabilities[:30].sum() == pytest.approx(positive_count, abs=0.5)


@pytest.mark.parametrize("model", LINEAR_MODELS)
def test_separation_without_a_penalty_is_reported(model):
    values = np.arange(30.0)
    fitted = fit_model(model, make_problem(values, values < 15, target_type="binary"), alpha=0)[0]
    assert not fitted.converged and "separate" in fitted.warnings[0]


@pytest.mark.parametrize("model", MODELS)
def test_cancel_stops_the_alpha_selection(model):
    task, spec = Task(lambda fraction, message: fraction > 0 and task.cancel(), jobs=1), get_model(model)
    with pytest.raises(Cancelled):
        spec.fit(make_binary_problem()[0], spec.complete_params({}), task)
