import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import (
    RBF,
    ConstantKernel,
    DotProduct,
    ExpSineSquared,
    Matern,
    WhiteKernel,
)
from sklearn.metrics import r2_score

from regstudio.models import gaussian_process
from regstudio.models.gaussian_process import SPEC
from regstudio.models.outputs import Curve, Importance, LabeledValue
from regstudio.models.spec import ModelInput
from tests.model_cases import get_output, make_nonlinear_data, make_weights, run_model_script
from tests.problems import fit_model, make_problem

Z95 = 1.959963984540054


def get_log_likelihood(problem, fitted):
    return get_output("gaussian_process", problem, fitted, LabeledValue, "Log marginal likelihood").value


def make_seasonal_data(row_count=90):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 100, (row_count, 1))
    angle = 2 * np.pi * x[:, 0] / 12
    return x, np.sin(angle) + 0.6 * np.cos(2 * angle) + rng.normal(0, 0.2, row_count)


@pytest.mark.parametrize(
    ("params", "sklearn_kernel", "column_count"),
    [
        ({"length_scale": 1.3}, RBF(1.3), 3),
        ({"kernel": "matern", "length_scale": 1.3}, Matern(1.3), 3),
        ({"kernel": "matern", "length_scale": 1.3, "nu": 2.5}, Matern(1.3, nu=2.5), 3),
        ({"kernel": "linear"}, DotProduct(), 3),
        ({"kernel": "periodic", "length_scale": 1.3, "period": 2.5}, ExpSineSquared(1.3, 2.5), 1),
    ],
)
def test_fixed_hyperparameters_match_scikit_learn(params, sklearn_kernel, column_count):
    x, y = make_nonlinear_data(80, 3)
    x = x[:, :column_count]
    y, weights, x_new = 3 * (y - y.mean()), make_weights(y), x + 0.2
    problem = make_problem(x, y, scale="none", weights=weights)
    fitted, predict = fit_model("gaussian_process", problem, signal_variance=4, noise_variance=0.5, **params)
    reference = GaussianProcessRegressor(
        4 * sklearn_kernel, alpha=0.5 * weights.mean() / weights, optimizer=None
    ).fit(x, y)
    mean, std = reference.predict(x_new, return_std=True)
    assert predict(x_new) == pytest.approx(mean, abs=1e-8)
    assert SPEC.compute_interval(fitted, ModelInput(x_new), 0.95, "mean")[1] == pytest.approx(
        mean + Z95 * std, abs=1e-7
    )
    assert SPEC.compute_interval(fitted, ModelInput(x_new), 0.95, "prediction")[0] == pytest.approx(
        mean - Z95 * np.sqrt(std**2 + 0.5), abs=1e-7
    )
    assert get_log_likelihood(problem, fitted) == pytest.approx(reference.log_marginal_likelihood_value_)
    assert run_model_script("gaussian_process", problem, fitted)(x_new) == pytest.approx(mean, abs=1e-7)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("params", "sklearn_kernel"),
    [
        ({}, RBF()),
        ({"per_column": True}, RBF(np.ones(4))),
        ({"kernel": "matern"}, Matern()),
        ({"kernel": "matern", "nu": 2.5}, Matern(nu=2.5)),
        ({"kernel": "linear"}, DotProduct(1, "fixed")),
        ({"kernel": "periodic"}, ExpSineSquared(1, 12)),
    ],
)
def test_it_reaches_the_likelihood_of_scikit_learn(params, sklearn_kernel):
    x, y = make_seasonal_data() if params.get("kernel") == "periodic" else make_nonlinear_data(120, 4)
    problem = make_problem(x, y, scale="none")
    fitted, _ = fit_model("gaussian_process", problem, **params)
    reference = GaussianProcessRegressor(ConstantKernel() * sklearn_kernel + WhiteKernel(0.1)).fit(
        x, y - y.mean()
    )
    assert fitted.converged
    assert get_log_likelihood(problem, fitted) == pytest.approx(
        reference.log_marginal_likelihood_value_, abs=0.02
    )
    assert (np.diff(get_output("gaussian_process", problem, fitted, Curve).series["Loss"]) < 0).all()


def test_period_is_estimated_and_extrapolated():
    x, y = make_seasonal_data()
    noise = np.random.default_rng(1).normal(size=x.shape)
    fitted, predict = fit_model(
        "gaussian_process", make_problem(np.hstack([noise, x]), y), kernel="periodic", per_column=True
    )
    assert fitted.params["period"] == pytest.approx(12, abs=0.05)
    assert r2_score(y, predict(np.hstack([noise, x + 240]))) > 0.85


def test_per_column_length_scales_identify_irrelevant_column():
    x, y = make_nonlinear_data(150, 5)
    problem = make_problem(x, y)
    importance = get_output(
        "gaussian_process", problem, fit_model("gaussian_process", problem, per_column=True)[0], Importance
    )
    assert importance.values.argmin() == 3


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_approximation_warns_and_is_close_to_exact_fit(monkeypatch, kernel):
    x, y = make_nonlinear_data(700, 2)
    problem, x_new = make_problem(x, y), x[:50] + 0.1
    exact, _ = fit_model("gaussian_process", problem, kernel=kernel)
    monkeypatch.setattr(gaussian_process, "MAX_EXACT_ROWS", 500)
    sparse, _ = fit_model("gaussian_process", problem, **exact.params)
    assert "inducing points" in sparse.warnings[0]
    bands = [
        np.array(SPEC.compute_interval(fitted, ModelInput(x_new), 0.95, "mean")) for fitted in (sparse, exact)
    ]
    assert bands[0] == pytest.approx(bands[1], abs=1e-3)


@pytest.mark.parametrize("row_count", [60, 900])
def test_a_curve_without_noise_is_reproduced(row_count):
    x = np.linspace(0, 6, row_count)[:, None]
    fitted, predict = fit_model("gaussian_process", make_problem(x, np.sin(x[:, 0])))
    assert fitted.converged
    assert predict(x[:-1] + 0.003) == pytest.approx(np.sin(x[:-1, 0] + 0.003), abs=1e-3)
