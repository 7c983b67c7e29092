import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from regstudio.core.task import Task
from regstudio.data.pandas_conversion import from_frame, to_frame
from regstudio.engine.inspection.what_if import compute_profile
from regstudio.engine.prediction.predict import predict
from regstudio.engine.prediction.prediction_inputs import build_typed_row
from regstudio.engine.prediction.typical_values import get_estimable_sample
from regstudio.engine.request import Validation
from tests.export.analyses import fit_formula


def make_stores(seed):
    """Return stores within regions. The commonest store, "a", is not in the commonest region, "north"."""
    rng = np.random.default_rng(seed)
    store = np.repeat(list("abcd"), [20, 15, 14, 12])
    price, left, right, noise = rng.integers(0, 1000, (4, len(store))) / 8
    columns = {"store": store, "region": np.where(store == "a", "south", "north"), "price": price}
    columns |= {"left": left, "right": right, "total": left + right}
    return pd.DataFrame(columns | {"y": price + left + 30 * (store == "b") + noise / 10})


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("terms", ["store + region", "left + right + total", "store:region"])
def test_typical_values_of_aliased_predictors_are_estimable(terms, seed):
    frame, formula = make_stores(seed), f"y ~ price + {terms}"
    run = fit_formula(from_frame(frame), formula, Validation())
    row = build_typed_row(run, {}, Task())
    assert row["price"].values[0] == frame.price.median()
    expected = smf.ols(formula, frame).fit().predict(to_frame(row).astype(frame.dtypes[list(row.names)]))[0]
    assert predict(run, row, 0.95, Task()).prediction[0] == pytest.approx(expected)
    values = get_estimable_sample(run, Task()).typical_values
    assert compute_profile(run, values, [0], 0.95, Task()).prediction == pytest.approx(expected)


def test_estimable_typical_values_are_the_commonest_levels():
    run = fit_formula(from_frame(make_stores(0)), "y ~ store + region", Validation(), model="ridge")
    assert to_frame(build_typed_row(run, {}, Task())).iloc[0].to_dict() == {"store": "a", "region": "north"}
