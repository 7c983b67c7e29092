import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from regstudio import InputError, RegStudioRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.*(left out|as many coefficients):UserWarning")


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    # "id" looks like an identifier, and "target" and "weight" collide with the added columns.
    frame = pd.DataFrame(
        {
            "id": np.arange(60),
            "target": rng.normal(size=60),
            "weight": rng.integers(0, 2, 60),
            "region": rng.choice(["NA", "EU", "?"], 60, p=[0.6, 0.2, 0.2]),
        },
        index=rng.permutation(60),
    )
    return frame, 0.1 * frame.id + frame.target + 2 * (frame.region == "EU") + rng.normal(size=60)


@parametrize_with_checks([RegStudioRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_weighted_frame_matches_linear_regression(data, dtype):
    frame, y = data
    weights, dummies = np.arange(60) % 4, pd.get_dummies(frame, drop_first=True)
    expected = LinearRegression().fit(dummies, y, weights).predict(dummies)
    frame = frame.astype({"region": dtype})
    estimator = RegStudioRegressor().fit(frame, y, weights)
    np.testing.assert_allclose(estimator.predict(frame), expected)
    np.testing.assert_allclose(estimator.predict(frame.tail(1)), expected[-1:])
    assert estimator.run_.metrics["cv"] is None


def test_pipeline_scores_match_linear_regression(data):
    X, y = data[0].drop(columns="region").assign(constant=1).to_numpy(), data[1]
    actual = cross_val_score(make_pipeline(StandardScaler(), RegStudioRegressor()), X, y)
    np.testing.assert_allclose(actual, cross_val_score(LinearRegression(), X, y))


def test_grid_search_matches_ridge(data):
    X, y, alphas = data[0].drop(columns="region"), data[1], [0.1, 10, 1000]
    estimator = RegStudioRegressor("ridge", {"alpha": 5}, scale="none")
    actual = GridSearchCV(estimator, {"params__alpha": alphas}).fit(X, y)
    expected = GridSearchCV(Ridge(), {"alpha": alphas}).fit(X, y)
    np.testing.assert_allclose(actual.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert clone(estimator).params == {"alpha": 5}


def test_unseen_level_is_predicted_as_the_mode(data):
    frame, y = data
    estimator = RegStudioRegressor("tree").fit(frame, y)
    with pytest.warns(UserWarning, match="'region' has levels"):
        actual = estimator.predict(frame.assign(region="Asia"))
    np.testing.assert_array_equal(actual, estimator.predict(frame.assign(region="NA")))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_values_name_their_column(data, value):
    frame, y = data
    invalid = frame.assign(target=frame.target.where(frame.id != 3, value))
    with pytest.raises(InputError, match="'target'"):
        RegStudioRegressor().fit(invalid, y)
    with pytest.raises(InputError, match="'target'"):
        RegStudioRegressor().fit(frame, y).predict(invalid)
