import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import r2_score

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.models.kernel_ridge import MAX_EXACT_ROWS, SPEC
from tests.model_cases import (
    make_nonlinear_data,
    make_weights,
    predict_batched_and_separate,
    run_model_script,
)
from tests.problems import fit_model, make_problem


@pytest.mark.parametrize(
    "params",
    [
        {"kernel": "linear"},
        {"kernel": "rbf", "gamma": 0.3},
        {"kernel": "poly", "gamma": 0.3, "degree": 3, "coef0": 2},
        {"kernel": "poly", "gamma": 0.3, "degree": 2, "coef0": 0},
        {"kernel": "poly", "gamma": 0.1, "degree": 6, "coef0": 1},
    ],
)
def test_it_agrees_with_scikit_learn(params):
    x, y = make_nonlinear_data(200, 4)
    problem = make_problem(x, y + 5, scale="none", weights=make_weights(y))
    fitted, predict = fit_model("kernel_ridge", problem, alpha=0.5, **params)
    reference = KernelRidge(alpha=0.5, **params).fit(x, y + 5, problem.weights)
    assert predict(x + 0.1) == pytest.approx(reference.predict(x + 0.1), abs=1e-7)
    assert fitted.train_predictions is None or fitted.train_predictions == pytest.approx(reference.predict(x))


def test_leave_one_out_equals_refitting():
    x, y = make_nonlinear_data(25, 3)
    weights, params = make_weights(y), {"kernel": "rbf", "gamma": 0.3, "alpha": 0.2}
    refitted = [
        KernelRidge(**params)
        .fit(x[train_mask], y[train_mask], weights[train_mask])
        .predict(x[~train_mask])[0]
        for train_mask in ~np.eye(25, dtype=bool)
    ]
    problem = make_problem(x, y, scale="none", weights=weights)
    assert SPEC.predict_leave_one_out(problem, SPEC.complete_params(params), Task()) == pytest.approx(
        refitted
    )


def test_approximation_warns_and_is_close_to_exact_fit():
    x, y = make_nonlinear_data(MAX_EXACT_ROWS + 300, 3)
    problem, params = (
        make_problem(x[200:], y[200:], scale="none"),
        {"kernel": "rbf", "gamma": 0.5, "alpha": 0.1},
    )
    fitted, predict = fit_model("kernel_ridge", problem, **params)
    exact = KernelRidge(**params).fit(problem.x, problem.y).predict(x[:200])
    assert "inducing points" in fitted.warnings[0]
    assert r2_score(exact, predict(x[:200])) > 0.999
    fitted, predict = fit_model("kernel_ridge", problem)
    assert not fitted.warnings
    assert run_model_script("kernel_ridge", problem, fitted)(x[:200]) == pytest.approx(
        predict(x[:200]), abs=1e-3
    )


def test_batch_and_script_predictions_match_separate_fits():
    x, y = make_nonlinear_data(100, 3)
    problem = make_problem(x, y + 50, weights=make_weights(y))
    grid = {"kernel": ["poly", "rbf"], "alpha": [0.01, 1, "auto"], "gamma": ["scale", 1]}
    batched, separate = predict_batched_and_separate("kernel_ridge", problem, grid, x[:20] + 0.1)
    assert batched == pytest.approx(separate, abs=1e-9)
    fitted, predict = fit_model("kernel_ridge", problem)
    assert run_model_script("kernel_ridge", problem, fitted)(x + 0.1) == pytest.approx(predict(x + 0.1))


def test_ill_conditioned_system_is_rejected():
    x, y = make_nonlinear_data(30, 3)
    with pytest.raises(InputError, match="cale the predictors"):
        fit_model("kernel_ridge", make_problem(x + 1.7e12, y, scale="none"), alpha=1, gamma=1, degree=4)


def test_unscaled_timestamps_warn_with_poly_and_are_exact_with_rbf():
    x, y = 1.7e12 + 1e7 * np.arange(50.0), np.sin(np.arange(50))
    problem = make_problem(x, y, scale="none")
    assert "'x0' is so far from zero" in fit_model("kernel_ridge", problem)[0].warnings[0]
    _, predict = fit_model("kernel_ridge", problem, kernel="rbf", gamma=1, alpha=1)
    assert predict(x[:, None] + 1) == pytest.approx(y / 2 * np.exp(-1))
