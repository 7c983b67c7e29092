import numpy as np
import pytest
from sklearn.metrics import r2_score
from sklearn.neural_network import MLPRegressor

from regstudio.core.errors import InputError
from regstudio.models.outputs import Curve
from tests.model_cases import get_output, make_nonlinear_data, run_model_script
from tests.problems import fit_model, make_problem


def test_its_held_out_error_is_that_of_scikit_learn():
    x, y = make_nonlinear_data(2_000, 4)
    problem = make_problem(x[:1_500], y[:1_500])
    fitted, predict = fit_model("mlp", problem)
    actual, expected = (
        r2_score(y[1_500:], predictor(x[1_500:]))
        for predictor in (predict, run_model_script("mlp", problem, fitted))
    )
    assert fitted.converged
    assert actual == pytest.approx(expected, abs=0.02)
    curve = get_output("mlp", problem, fitted, Curve)
    assert curve.selected_x == 1 + curve.series["Validation"].argmin() < len(curve.x)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_alpha_on_unscaled_target_matches_scikit_learn():
    x = np.random.default_rng(0).normal(size=(200, 1))
    y, params = (
        5 * x[:, 0],
        {
            "hidden_layer_sizes": (20,),
            "alpha": 200,
            "batch_size": 200,
            "max_iter": 1500,
            "learning_rate_init": 0.01,
        },
    )
    actual = fit_model("mlp", make_problem(x, y, scale="none"), early_stopping=False, **params)[1](x)
    expected = MLPRegressor(**params, tol=0, random_state=0).fit(x, y).predict(x)
    assert actual.std() == pytest.approx(expected.std(), rel=0.03)
    assert actual.std() < 0.9 * y.std()


def test_reaching_max_iter_warns():
    fitted, _ = fit_model("mlp", make_problem(*make_nonlinear_data()), max_iter=3)
    assert not fitted.converged
    assert "still improving after 3 epochs" in fitted.warnings[0]


def test_unscaled_timestamps_are_refused():
    x, y = make_nonlinear_data(100, 2)
    with pytest.raises(InputError, match="Scale the predictors"):
        fit_model("mlp", make_problem(x + 1.7e12, y, scale="none"))


@pytest.mark.parametrize("layers", ["", "wide", "0", "64x99999", "1.5", "-3", "2x" * 9 + "2"])
def test_invalid_layer_sizes_are_rejected(layers):
    with pytest.raises(InputError, match="such as 100 or 64x32"):
        fit_model("mlp", make_problem(*make_nonlinear_data(20)), hidden_layer_sizes=layers)


def test_bins_let_the_network_follow_a_step():
    x = np.random.default_rng(0).uniform(size=(2_000, 2))
    y = (x[:, 0] * 8).astype(int) % 2 + x[:, 1]
    problem = make_problem(x[:400], y[:400])
    binned, plain = (
        np.std(fit_model("mlp", problem, n_bins=count)[1](x[400:]) - y[400:]) for count in (32, 0)
    )
    assert binned < 0.8 * plain
