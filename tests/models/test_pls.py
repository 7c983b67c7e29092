import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression

from regstudio.models.outputs import Curve
from tests.model_cases import get_output, make_linear_data, predict_batched_and_separate
from tests.problems import fit_model, make_problem


@pytest.mark.parametrize("shape", [(120, 7), (40, 300)])
@pytest.mark.parametrize("component_count", [1, 3, 7])
def test_it_matches_scikit_learn(shape, component_count):
    x, y = make_linear_data(*shape)
    _, predict = fit_model("pls", make_problem(x[10:], y[10:]), n_components=component_count)
    np.testing.assert_allclose(
        predict(x), PLSRegression(component_count).fit(x[10:], y[10:]).predict(x), atol=1e-8
    )


def test_components_past_the_rank_give_least_squares():
    x, y = make_linear_data()
    design = np.column_stack([np.ones(len(y)), x, x[:, 0]])
    fitted, predict = fit_model("pls", make_problem(design, y), n_components=50)
    np.testing.assert_allclose(predict(design), design @ np.linalg.lstsq(design, y)[0], atol=1e-8)
    assert "no more components than 9" in fitted.warnings[0]


def test_auto_components_minimize_cv_error():
    problem = make_problem(*make_linear_data(60, 40))
    fitted, _ = fit_model("pls", problem)
    curve = get_output("pls", problem, fitted, Curve)
    assert curve.x[curve.series["Cross-validated"].argmin()] == fitted.params["n_components"] < 10


def test_batch_predictions_match_separate_fits():
    x, y = make_linear_data()
    grid = {"n_components": [1, 2, 7, 20, "auto"]}
    np.testing.assert_allclose(*predict_batched_and_separate("pls", make_problem(x, y), grid, x), atol=1e-10)
