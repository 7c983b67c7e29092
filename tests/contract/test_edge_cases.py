"""On degenerate data, a model either fits validly or raises a clear error. It never predicts NaN."""

import numpy as np
import pandas as pd
import pytest

from regstudio.core.errors import InputError
from regstudio.models.registry import BASELINE_MODEL_ID
from tests.contract.common import assert_valid_run, fit_frame, make_housing_frame

TABLE = make_housing_frame(80)
NOISE = np.random.default_rng(1).normal(size=(80, 30))
INTEGER_SIZES = np.round(TABLE["size"] * 2)

# These datasets have a clear signal, so every model must accept them and fit it.
LEARNABLE_CASES = {
    "one column": TABLE[["size", "y"]],
    "one category": pd.DataFrame({"grade": "g" + (INTEGER_SIZES // 3).astype(str), "y": TABLE["y"]}),
    "duplicate and constant columns": TABLE.assign(twin=TABLE["size"], five=5.0, zero=0.0),
    "timestamps": TABLE.assign(size=1.7e12 + 1e3 * TABLE["size"]),
    "a level with one row": TABLE.assign(region=["island", *TABLE["region"][1:]]),
    "repeated rows on an exact line": pd.DataFrame({"size": INTEGER_SIZES, "y": 3 + 2 * INTEGER_SIZES}),
}
DEGENERATE_CASES = {
    "more columns than rows": pd.DataFrame(NOISE[:12]).add_prefix("x").assign(y=TABLE["y"][:12]),
    "three rows": TABLE[["size", "y"]][:3],
    "three rows and a category": TABLE[:3],
    "a target that is constant in a fold": TABLE[:12].assign(y=[9.5] + [4.0] * 11),
    "a column that is constant in a fold": pd.DataFrame({"x": [1.0] + [0.0] * 11, "y": TABLE["y"][:12]}),
    "heavy tails": TABLE.assign(age=np.exp(4 * NOISE[:, 0])),
}


def fit_all_columns(frame, model):
    return fit_frame(frame, model, features=[name for name in frame if name != "y"], cv=3).run


@pytest.mark.parametrize("case", LEARNABLE_CASES)
def test_learnable_table_is_fitted_accurately(model, case):
    run = fit_all_columns(LEARNABLE_CASES[case], model)
    assert_valid_run(run)
    assert model == BASELINE_MODEL_ID or run.metrics.cv.r2 > 0.5


@pytest.mark.parametrize("case", DEGENERATE_CASES)
def test_degenerate_table_gives_valid_fit_or_input_error(model, case):
    try:
        run = fit_all_columns(DEGENERATE_CASES[case], model)
    except InputError as error:
        assert error.code in ("incompatible_model", "too_few_rows")
    else:
        assert_valid_run(run)
        assert run.metrics.cv or any("could not be cross-validated" in text for text in run.warnings)
