"""The search for missing interactions, on planted ones and on additive data."""

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.diagnostics.interaction_search import search_interactions
from regstudio.engine.fit import fit

ADDITIVE_CASES = ("normal", "curved", "unequal_variance", "heavy_tails", "binary", "counts")


def make_predictors(rng, row_count, column_count=4):
    """Return correlated numbers and a category."""
    x = rng.normal(size=(row_count, column_count)) + rng.normal(size=(row_count, 1))
    frame = pd.DataFrame(x, columns=[f"x{index}" for index in range(column_count)])
    return frame.assign(g=rng.choice(list("abc"), row_count))


def fit_additive_case(case, rng, row_count):
    frame = make_predictors(rng, row_count)
    signal, noise = frame.x0 - frame.x1 / 2 + (frame.g == "b"), rng.normal(size=row_count)
    y = {
        "normal": signal + noise,
        "curved": signal + frame.x2**2 + noise,
        "unequal_variance": signal + noise * np.exp(frame.x0 / 2),
        "heavy_tails": signal + rng.standard_t(2, row_count),
        "binary": signal + rng.logistic(size=row_count) > 0,
        "counts": rng.poisson(np.exp(signal / 2)),
    }[case]
    options = {"model": "glm", "params": {"family": "poisson"}} if case == "counts" else {}
    return regstudio.fit(frame.assign(y=y), target="y", cv=0, **options).run


def test_additive_data_rarely_get_an_offer():
    rng = np.random.default_rng(0)
    runs = (fit_additive_case(case, rng, count) for case in ADDITIVE_CASES for count in (60, 300) * 5)
    # At the nominal 1 %, more than 2 offers in 60 have a probability of 2 %.
    assert sum(bool(search_interactions(run, Task())) for run in runs) <= 2


@pytest.mark.parametrize("model", ["ols", "ridge", "huber", "gam"])
def test_one_fix_adds_all_planted_interactions(model):
    rng = np.random.default_rng(0)
    frame = make_predictors(rng, 400).rename(columns={"x0": "body mass"})
    y = frame.x1 + 3 * frame["body mass"] * (frame.g == "b") + frame.x2 * frame.x3 + rng.normal(size=400)
    run = regstudio.fit(frame.assign(y=y), target="y", model=model, cv=0).run
    (check,) = (check for check in run_checks(run, Task()) if check.id == "interaction")
    added = check.suggested_fix.request.terms[len(run.request.terms) :]
    assert {frozenset(term.split(":")) for term in added} == {
        frozenset({"`body mass`", "g"}),
        frozenset({"x2", "x3"}),
    }
    assert search_interactions(fit(run.dataset, check.suggested_fix.request, Task()), Task()) == []


def test_an_interaction_is_found_among_many_columns_for_a_binary_target():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3000, 150))).add_prefix("x")
    y = frame.x140 + frame.x7 + 1.5 * frame.x140 * frame.x7 + rng.logistic(size=3000) > 0
    (found,) = search_interactions(regstudio.fit(frame.assign(y=y), target="y", cv=0).run, Task())
    assert set(found.names) == {"x7", "x140"}


def test_insurance_is_offered_bmi_by_smoker(shared_data):
    run = regstudio.fit(shared_data / "tables/insurance.csv", target="charges", cv=0).run
    assert [found.term for found in search_interactions(run, Task())] == ["bmi:smoker"]
