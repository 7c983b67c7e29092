"""With defaults, every model beats the mean clearly on rows that it has not seen."""

import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from regstudio.models.registry import BASELINE_MODEL_ID
from tests.contract.common import fit_frame


@pytest.fixture(scope="module", params=["boston", "insurance", "california_housing"])
def table(request, shared_data):
    frame = pd.read_csv(shared_data / "tables" / f"{request.param}.csv")
    frame = frame.rename(columns={frame.columns[-1]: "y"})
    if request.param != "california_housing":
        return frame
    # Enough rows to trigger the approximate solvers, plus all the extreme rows.
    is_extreme = (frame["AveOccup"] > 15) | (frame["AveRooms"] > 40)
    return frame[is_extreme | (frame.index % 5 == 0)]


def test_defaults_beat_the_mean(model, table):
    # The exact quadratic overshoots on California's extreme rows, as the next test's reference does.
    params = {"extrapolation": "bounded"} if model == "polynomial" and "AveOccup" in table else {}
    r2 = fit_frame(table, model, test_size=0.2, params=params).run.metrics.test.r2
    assert r2 < 0.01 if model == BASELINE_MODEL_ID else r2 > 0.3


@pytest.mark.parametrize("table", ["california_housing"], indirect=True)
def test_the_default_polynomial_is_not_clamped_on_extreme_rows(table):
    train, test = train_test_split(table, test_size=0.2, random_state=42)
    reference = make_pipeline(StandardScaler(), PolynomialFeatures(2), LinearRegression(tol=0))
    expected = reference.fit(train.drop(columns="y"), train["y"]).score(test.drop(columns="y"), test["y"])
    assert fit_frame(table, "polynomial", test_size=0.2).run.metrics.test.r2 == pytest.approx(
        expected, rel=1e-6
    )
