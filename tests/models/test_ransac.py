import numpy as np
import pytest
from sklearn.linear_model import RANSACRegressor

from regstudio.core.errors import InputError
from regstudio.models.outputs import MarkedRows, ReferenceFits
from tests.model_cases import get_output, make_weights, run_model_script
from tests.problems import fit_model, make_problem

SLOPES = np.array([2.0, -1.0, 0.5])


def make_contaminated_data(row_count=400):
    rng = np.random.default_rng(0)
    x, outlier_mask = rng.normal(size=(row_count, 3)), rng.random(row_count) < 0.3
    y = 4 + x @ SLOPES + rng.uniform(-0.2, 0.2, row_count)
    return x, y + outlier_mask * rng.uniform(5, 30, row_count), outlier_mask


@pytest.mark.parametrize("row_count", [400, 20_000])
@pytest.mark.parametrize("threshold", ["auto", 1.0])
def test_equals_least_squares_on_the_inliers(row_count, threshold):
    x, y, outlier_mask = make_contaminated_data(row_count)
    weights = make_weights(y)
    problem = make_problem(x, y, weights=weights)
    fitted, predict = fit_model("ransac", problem, residual_threshold=threshold)
    np.testing.assert_array_equal(get_output("ransac", problem, fitted, MarkedRows).mask, outlier_mask)
    design, sqrt_weights = np.column_stack([np.ones(row_count), x]), np.sqrt(weights)

    def predict_least_squares(selection):
        return (
            design
            @ np.linalg.lstsq((design * sqrt_weights[:, None])[selection], (y * sqrt_weights)[selection])[0]
        )

    np.testing.assert_allclose(predict(x), predict_least_squares(~outlier_mask), atol=1e-9)
    predict_ols = get_output("ransac", problem, fitted, ReferenceFits).predictors["Least squares"]
    np.testing.assert_allclose(predict_ols(x), predict_least_squares(slice(None)), atol=1e-9)


def test_it_and_its_script_agree_with_scikit_learn():
    x, y, _ = make_contaminated_data()
    problem = make_problem(x, y)
    fitted, predict = fit_model("ransac", problem, residual_threshold=2.0, min_samples=5)
    reference = RANSACRegressor(residual_threshold=2.0, min_samples=5, random_state=0).fit(x, y)
    np.testing.assert_allclose(predict(x), reference.predict(x), atol=0.02)
    np.testing.assert_allclose(run_model_script("ransac", problem, fitted)(x), predict(x), atol=0.02)


def test_an_exact_line_over_timestamps_survives_outliers():
    x = 1.7e12 + 1000 * np.arange(100.0)
    y = 0.002 * (x - x[0])
    y[::5] += 70
    fitted, _ = fit_model("ransac", make_problem(x, y))
    assert fitted.state["coef"] == pytest.approx([0.002], rel=1e-9)
    assert fitted.state["inliers"].sum() == 80


def test_predictions_are_bounded_only_on_request():
    x, y, _ = make_contaminated_data()
    x_extreme = np.array([[1000.0, 0, 0]])
    assert fit_model("ransac", make_problem(x, y))[1](x_extreme) == pytest.approx([2004], rel=0.02)
    x[0] = x_extreme
    fitted, predict = fit_model("ransac", make_problem(x, y), extrapolation="bounded")
    assert predict(x_extreme) == pytest.approx([y.max() + np.ptp(y) / 2])
    assert "1 row with extreme predictors" in fitted.warnings[0]
    assert fit_model("ransac", make_problem(x, y))[1](x_extreme) == pytest.approx([2004], rel=0.02)


def test_duplicate_column_is_dropped_with_a_warning():
    x, y, _ = make_contaminated_data()
    fitted, _ = fit_model("ransac", make_problem(np.column_stack([x, x[:, 0]]), y))
    np.testing.assert_allclose(fitted.state["coef"], [*SLOPES, np.nan], atol=0.03)
    assert "x3" in fitted.warnings[0]


def test_more_columns_than_rows_are_refused():
    with pytest.raises(InputError, match="at least 6 rows"):
        fit_model("ransac", make_problem(np.eye(4, 5), [1, 2, 3, 4]))


def test_recovers_slopes_when_every_sample_contains_an_outlier():
    rng = np.random.default_rng(0)
    x, slopes = rng.normal(size=(2000, 60)), rng.normal(size=60)
    y = x @ slopes + 0.1 * rng.normal(size=2000) + (rng.random(2000) < 0.3) * rng.uniform(5, 30, 2000)
    np.testing.assert_allclose(fit_model("ransac", make_problem(x, y))[0].state["coef"], slopes, atol=0.02)
