"""The window guesses the type Count. The API and the command line do not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.core.task import Task
from regstudio.engine.fit import fit
from regstudio.engine.request import Request, with_role_values
from regstudio.engine.roles import ROLES_BY_FIELD
from regstudio.session.target_type import adapt_to_target, with_target_transform
from tests.tables import make_dataset

RNG = np.random.default_rng(0)
COLUMNS = {
    "calls": RNG.poisson(1.5, 200).astype(float),
    "visits": RNG.negative_binomial(1, 0.2, 200).astype(float),
    "spend": np.round(RNG.exponential(300, 200)) * (RNG.random(200) < 0.4),
    "age": 18.0 + RNG.poisson(3, 200),
    "flag": (RNG.random(200) < 0.2).astype(float),
    "rain": RNG.exponential(2, 200).round(1),
    "site": np.repeat(list("abcdefghij"), 20),
}
TABLE = make_dataset(**COLUMNS)


def select_target(name, previous=None):
    previous = previous or Request(terms=("rain",))
    return adapt_to_target(replace(previous, target=name), previous, TABLE)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("calls", ("count", "glm", "poisson")),
        ("visits", ("count", "glm", "negative_binomial")),
        ("spend", ("auto", "ols", None)),
        ("age", ("auto", "ols", None)),
        ("rain", ("auto", "ols", None)),
        ("flag", ("auto", "glm", "binomial")),
    ],
)
@pytest.mark.parametrize("previous_name", ["", "calls", "age"])
def test_type_and_model_follow_the_target(name, expected, previous_name):
    draft = select_target(name, select_target(previous_name))
    assert (draft.target_type, draft.model, draft.params.get("family")) == expected


@pytest.mark.parametrize("choice", [{"model": "forest"}, {"params": {"covariance": "hc3"}}])
def test_guess_keeps_the_chosen_model(choice):
    previous = Request(target="age", **choice)
    assert select_target("calls", previous) == replace(previous, target="calls")


def test_transformed_count_is_an_amount():
    draft = with_target_transform(select_target("visits"), "log1p", TABLE)
    assert (draft.target_type, draft.model, draft.params, draft.target_transform) == (
        "auto",
        "ols",
        {},
        "log1p",
    )


@pytest.mark.parametrize("field", ["random_terms", "absorb"])
def test_count_keeps_a_log_link_under_roles_without_the_negative_binomial(field):
    draft = with_role_values(select_target("visits"), ROLES_BY_FIELD[field], ["site"])
    assert fit(TABLE, draft, Task()).inference.link == "log"


def test_api_fits_a_count_by_least_squares():
    assert regstudio.fit(pd.DataFrame(COLUMNS), "calls").run.request.model == "ols"
