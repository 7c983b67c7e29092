import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures

from regstudio.core.errors import InputError
from regstudio.models.lwr import MAX_EXACT_ROWS
from regstudio.models.outputs import LocalFit
from tests.model_cases import (
    get_output,
    make_nonlinear_data,
    make_weights,
    predict_batched_and_separate,
    run_model_script,
)
from tests.problems import fit_model, make_problem


def fit_local_reference(x, y, weights, point, bandwidth, degree):
    sqrt_weights = np.sqrt(weights * np.exp(-((x - point) ** 2).sum(axis=1) / (2 * bandwidth**2)))
    terms = PolynomialFeatures(degree).fit(x)
    coef = np.linalg.lstsq(terms.transform(x) * sqrt_weights[:, None], y * sqrt_weights)[0]
    return sqrt_weights**2, lambda x_new: terms.transform(x_new) @ coef


@pytest.mark.parametrize(("column_count", "degree"), [(1, 1), (1, 2), (3, 1), (3, 2)])
def test_predictions_and_the_local_view_follow_the_definition(column_count, degree):
    x, y = make_nonlinear_data(200, 3)
    x = x[:, :column_count]
    weights, points = make_weights(y), x[:15] + 0.05
    problem = make_problem(x, y, scale="none", weights=weights)
    fitted, predict = fit_model("lwr", problem, bandwidth=0.7, degree=degree)
    references = [fit_local_reference(x, y, weights, point, 0.7, degree) for point in points]
    expected = [
        predict_local(point[None])[0] for (_, predict_local), point in zip(references, points, strict=True)
    ]
    assert predict(points) == pytest.approx(expected, abs=1e-7)
    local_weights, predict_local = get_output("lwr", problem, fitted, LocalFit).fit_at(points[0])
    assert local_weights / local_weights.max() == pytest.approx(references[0][0] / references[0][0].max())
    assert predict_local(x) == pytest.approx(references[0][1](x), abs=1e-6)


def test_linear_trend_is_extrapolated():
    x = np.linspace(0, 10, 50)
    assert fit_model("lwr", make_problem(x, 3 + 2 * x, scale="none"), bandwidth=1)[1](
        [[40]]
    ) == pytest.approx(83, rel=1e-3)


def test_approximation_warns_and_is_close_to_exact_fit():
    x, y = make_nonlinear_data(MAX_EXACT_ROWS + 1, 2)
    problem = make_problem(x, y, scale="none")
    fitted, predict = fit_model("lwr", problem, bandwidth=0.15)
    points = 0.7 * x[:20]
    expected = [fit_local_reference(x, y, 1, point, 0.15, 1)[1](point[None])[0] for point in points]
    assert "nearest neighbours" in fitted.warnings[0]
    assert predict(points) == pytest.approx(expected, abs=0.01)
    assert run_model_script("lwr", problem, fitted)(points) == pytest.approx(predict(points))


def test_batch_and_script_predictions_match_separate_fits():
    x, y = make_nonlinear_data(100, 2)
    problem = make_problem(x, y, weights=make_weights(y))
    grid = {"bandwidth": [0.3, 1, "auto"], "alpha": ["auto", 0.1], "degree": [1, 2]}
    batched, separate = predict_batched_and_separate("lwr", problem, grid, x[:20] + 0.1)
    assert batched == pytest.approx(separate, abs=1e-9)
    fitted, predict = fit_model("lwr", problem, degree=2)
    assert run_model_script("lwr", problem, fitted)(x + 0.1) == pytest.approx(predict(x + 0.1))


def test_narrow_bandwidth_warns_and_too_many_terms_are_rejected():
    assert (
        "hardly any neighbours"
        in fit_model("lwr", make_problem(*make_nonlinear_data()), bandwidth=0.05)[0].warnings[0]
    )
    with pytest.raises(InputError, match="496 terms"):
        fit_model("lwr", make_problem(*make_nonlinear_data(50, 30)), degree=2)
