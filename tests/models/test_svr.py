import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from sklearn.svm import SVR

import regstudio
from regstudio.core.errors import Cancelled
from regstudio.core.task import Task
from regstudio.models import svr
from regstudio.models.outputs import MarkedRows, Tube
from tests.model_cases import (
    get_output,
    make_nonlinear_data,
    make_weights,
    predict_batched_and_separate,
    run_model_script,
)
from tests.problems import fit_model, make_problem


@pytest.mark.parametrize(
    ("row_count", "column_count", "params"),
    [
        (200, 3, {"gamma": "scale"}),
        (200, 3, {"gamma": "auto", "epsilon": 0}),
        (200, 3, {"C": 1e-3}),
        (2_500, 5, {"gamma": 0.4, "epsilon": 0.05}),
        (150, 60, {}),
        (200, 3, {"kernel": "linear"}),
        (40, 60, {"kernel": "linear"}),
        (200, 2, {"kernel": "poly", "degree": 3, "coef0": 1}),
        (200, 2, {"kernel": "poly", "degree": 2, "coef0": 0}),
        (200, 9, {"kernel": "poly", "degree": 5, "coef0": 1}),
    ],
)
def test_it_agrees_with_libsvm(row_count, column_count, params):
    x, y = make_nonlinear_data(row_count, column_count)
    x, y, weights, params = 1.5 * x + 0.3, 3 * y + 7, make_weights(y), {"C": 2, "epsilon": 0.3, **params}
    fitted, predict = fit_model("svr", make_problem(x, y, scale="none", weights=weights), **params)
    expected = SVR(tol=1e-5, **params).fit(x, y, weights).predict(x)
    tolerance = y.std() * (3e-3 if row_count > 1_500 else 5e-4)
    assert fitted.converged
    assert predict(x) == pytest.approx(expected, abs=tolerance)
    assert fitted.train_predictions == pytest.approx(expected, abs=tolerance)


def test_outputs_and_script_match_libsvm():
    x, y = make_nonlinear_data(150, 2)
    problem = make_problem(x, y, scale="none")
    fitted, predict = fit_model("svr", problem, C=3, epsilon=0.3)
    support = get_output("svr", problem, fitted, MarkedRows).mask
    assert list(np.flatnonzero(support)) == list(SVR(C=3, epsilon=0.3, tol=1e-6).fit(x, y).support_)
    assert get_output("svr", problem, fitted, Tube).half_width == 0.3
    assert run_model_script("svr", problem, fitted)(x) == pytest.approx(predict(x), abs=2e-3)


def test_a_tube_that_holds_every_row_gives_a_constant():
    x, y = make_nonlinear_data(50, 2)
    assert fit_model("svr", make_problem(x, y), epsilon=100)[1](x) == pytest.approx(
        (y.min() + y.max()) / 2, abs=1e-5
    )


def test_large_c_converges():
    x = np.linspace(-3, 3, 120)
    y = np.sin(2 * x) + np.random.default_rng(0).normal(0, 0.1, 120)
    fitted, predict = fit_model("svr", make_problem(x, y), C=1e6, epsilon=0.01)
    assert fitted.converged
    assert r2_score(np.sin(2 * x), predict(x[:, None])) > 0.99


def test_batch_predictions_equal_separate_fits():
    x, y = make_nonlinear_data(100, 3)
    grid = {"C": [1, 10], "gamma": ["scale", "auto", 1], "kernel": ["rbf", "poly"]}
    batched, separate = predict_batched_and_separate("svr", make_problem(x, y), grid, x[:20] + 0.1)
    assert np.array_equal(batched, separate)


def test_the_polynomial_search_finds_a_cubic():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 200)
    frame = pd.DataFrame({"x": x, "y": x**3 - 2 * x**2 + x + rng.normal(0, 1, 200)})
    grid = {"degree": [2, 3, 5], "C": [1, 1000], "coef0": [0, 2]}
    search = regstudio.fit(frame, "y", model="svr", params={"kernel": "poly"}, grid=grid, jobs=1).run.search
    assert np.isfinite([candidate.loss for candidate in search.candidates]).all()
    assert search.best.loss < 1.2


def test_approximation_warns_and_is_close_to_exact_fit(monkeypatch):
    x, y = make_nonlinear_data(1_500, 2)
    exact = fit_model("svr", make_problem(x, y), C=1)[1](x)
    monkeypatch.setattr(svr, "MAX_EXACT_ROWS", 800)
    fitted, predict = fit_model("svr", make_problem(x, y), C=1)
    assert "approximation" in fitted.warnings[0]
    assert r2_score(exact, predict(x)) > 0.99


def test_reaching_max_iter_warns(monkeypatch):
    monkeypatch.setattr(svr, "_MAX_ITER", 500)
    fitted, _ = fit_model("svr", make_problem(*make_nonlinear_data(2_000)))
    assert not fitted.converged
    assert "did not converge" in fitted.warnings[0]


def test_the_solver_itself_stops_when_cancelled():
    task = Task(lambda fraction, message: fraction > 0 and task.cancel())
    with pytest.raises(Cancelled):
        svr.SPEC.fit(make_problem(*make_nonlinear_data(2_000)), svr.SPEC.complete_params({}), task)
