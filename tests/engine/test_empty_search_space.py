"""Tuning a model that has no search space is reported to the user."""

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.pandas_conversion import from_frame
from regstudio.engine.request import Request
from regstudio.session.draft import build_search_grid

OPTIONS = {
    "ols": {"formula": "y ~ x"},
    "gam": {"formula": "y ~ s(x)"},
    "mixed": {"formula": "y ~ x + (1 | shop)"},
    "nonlinear": {"formula": "y ~ x", "model": "nonlinear", "params": {"equation": "a + b * x"}},
    "absorbed": {"formula": "y ~ x", "absorb": ["shop"]},
    "instruments": {"formula": "y ~ x", "endogenous": ["x"], "instruments": ["z"]},
    "ordinal": {"formula": "grade ~ x", "model": "ordinal"},
    "multinomial": {"formula": "grade ~ x", "model": "multinomial"},
    "cox": {"formula": "y ~ x", "event": "event"},
    "by": {"formula": "y ~ x", "by": "shop"},
}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    z, noise, error = rng.normal(size=(3, 120))
    return pd.DataFrame({"z": z, "x": z + noise, "y": 20 + z + noise + error}).assign(
        shop=rng.choice(list("abcde"), 120), grade=rng.integers(1, 4, 120), event=rng.integers(2, size=120)
    )


def count_tuning_warnings(result):
    return sum("nothing left to tune" in warning for warning in result.warnings)


@pytest.mark.parametrize("name", OPTIONS)
def test_empty_search_space_is_reported_once(frame, name):
    result = regstudio.fit(frame, tune=True, **OPTIONS[name])
    assert count_tuning_warnings(result) == 1
    # The Tune button reports an empty grid as an error.
    assert not build_search_grid(result.run.dataset, result.run.request, Task())


def test_tuned_groups_and_comparisons_have_no_tuning_warning(frame):
    assert not count_tuning_warnings(
        regstudio.fit(frame, formula="y ~ x", model="ridge", by="shop", tune=True)
    )
    comparison = regstudio.compare(frame, formula="y ~ x", models=["ols"], tune=True)
    assert not any(map(count_tuning_warnings, comparison.runs))


def test_the_grid_of_a_request_that_cannot_be_fitted_is_an_input_error(frame):
    options = {"model": "glm", "params": {"family": "poisson"}, "absorb": ("shop",), "selection": "aic"}
    with pytest.raises(InputError, match="cannot be combined with the selection of predictors"):
        build_search_grid(from_frame(frame), Request("grade", terms=("x", "z"), **options), Task())
