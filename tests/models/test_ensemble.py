from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from regstudio.core.errors import InputError
from regstudio.models.common.blend_weights import compute_error_products, select_blend_weights
from regstudio.models.common.ensemble_portfolio import PORTFOLIO, select_members
from regstudio.models.common.log_scale import find_log_origin
from regstudio.models.registry import get_model
from regstudio.models.spec import DataSummary
from regstudio.models.term import Term
from tests.model_cases import make_nonlinear_data, run_model_script
from tests.problems import fit_model, make_problem


def list_member_names(row_count, **params):
    shape = DataSummary(row_count, 10, -1.0, 1.0)
    return [member.name for member in select_members(shape, get_model("ensemble").complete_params(params))]


def make_product_data(row_count, seed):
    """Return skewed columns, one of them incomplete, and a target that is a noisy product of two."""
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 0.5, (row_count, 3))
    y = x[:, 0] * x[:, 1] * rng.lognormal(0, 0.3, row_count)
    x[::7, 2] = np.nan
    return x, y


@pytest.mark.parametrize("seed", range(5))
def test_weights_are_near_the_constrained_least_squares_optimum(seed):
    rng = np.random.default_rng(seed)
    y, row_weights = rng.normal(size=200), rng.uniform(0.5, 2, 200)
    predictions = y + rng.normal(size=(4, 4)) @ rng.normal(size=(4, 200)) + 2 * rng.normal(size=200)

    def compute_loss(weights):
        return np.average((weights @ predictions - y) ** 2, weights=row_weights)

    constraint = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    optimum = minimize(compute_loss, np.full(4, 0.25), bounds=[(0, 1)] * 4, constraints=constraint)
    weights = select_blend_weights(compute_error_products(predictions, y, row_weights))
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    assert compute_loss(weights) == pytest.approx(optimum.fun, rel=0.005)


def test_the_prediction_is_the_weighted_average_of_the_members():
    problem, x_new = make_problem(*make_nonlinear_data(100)), make_nonlinear_data(20, seed=1)[0]
    fitted, predict = fit_model("ensemble", problem, members="ridge=1, extra_trees=3")
    ridge, trees = (fit_model(model_id, problem)[1](x_new) for model_id in ("ridge", "extra_trees"))
    assert predict(x_new) == pytest.approx(0.25 * ridge + 0.75 * trees)
    assert fitted.params["members"] == "extra_trees=0.75, ridge=0.25"


def test_a_longer_time_limit_admits_more_members():
    counts = [len(list_member_names(1_500, time_limit=seconds)) for seconds in (1e-3, 2, 6, 1e4)]
    assert counts == sorted(set(counts)) and (counts[0], counts[-1]) == (1, len(PORTFOLIO))
    assert "extra_trees" not in list_member_names(20_000, time_limit=1e6)


@pytest.mark.parametrize(
    "text",
    ["boosted", "ridge=-1, mlp=2", "ridge=0", "ridge=1, mlp", "ridge=nan", "ridge=1, mlp=inf", "mlp, mlp"],
)
def test_invalid_members_are_rejected(text):
    with pytest.raises(InputError, match="member"):
        fit_model("ensemble", make_problem(*make_nonlinear_data(20)), members=text)


def test_the_log_origin_is_that_of_a_shifted_lognormal():
    values = 100 + np.random.default_rng(0).lognormal(0, 0.5, 20_000)
    assert find_log_origin(values) == pytest.approx(100, abs=0.1)
    assert find_log_origin(7 * values - 3) == pytest.approx(7 * find_log_origin(values) - 3)
    assert np.isnan(find_log_origin(-values))


def test_merged_levels_give_the_level_means_here_and_in_the_script():
    rng = np.random.default_rng(0)
    level_means, codes = rng.lognormal(0, 1, 12), np.arange(600) % 12
    problem = make_problem(np.eye(12)[codes], level_means[codes] * rng.uniform(0.95, 1.05, 600))
    problem = replace(problem, terms=(Term("level", tuple(range(12)), ("level",), is_categorical=True),))
    fitted, predict = fit_model("ensemble", problem, members="log_boosting=1")
    for predictor in (predict, run_model_script("ensemble", problem, fitted)):
        assert predictor(np.eye(12)) == pytest.approx(level_means, rel=0.05)


def test_members_on_the_log_scale_predict_the_mean_and_are_exported():
    problem, (x_new, y_new) = make_problem(*make_product_data(500, 0)), make_product_data(5_000, 1)
    fitted, predict = fit_model("ensemble", problem, members="log_mlp=1, trend_boosting=1")
    expected = x_new[:, 0] * x_new[:, 1] * np.exp(0.3**2 / 2)
    for predicted in (predict(x_new), run_model_script("ensemble", problem, fitted)(x_new)):
        assert predicted.mean() == pytest.approx(expected.mean(), rel=0.03)
        assert np.std(predicted - y_new) < 1.15 * np.std(expected - y_new)
