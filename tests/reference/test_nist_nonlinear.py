"""NIST's nonlinear regression problems, through the public API."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.engine.inference.curves import get_curve

DIRECTORY = Path(__file__).parent / "nist-nonlinear"
PROBLEMS = json.loads((DIRECTORY / "certified.json").read_text(encoding="utf-8"))


def fit_problem(name, **params):
    params["equation"] = PROBLEMS[name]["equation"]
    return regstudio.fit(DIRECTORY / f"{name}.csv", target="y", model="nonlinear", params=params, cv=0)


def get_estimates(result):
    # `coefficients` would also compute profile intervals, which these tests do not need.
    names = get_curve(result.run).labels
    return dict(zip(names, result.run.fitted.state["parameters"], strict=True))


@pytest.mark.parametrize("start_index", [0, 1])
@pytest.mark.parametrize("name", PROBLEMS)
def test_each_start_reaches_six_digits(name, start_index):
    start = ", ".join(f"{key}={value}" for key, value in PROBLEMS[name]["starts"][start_index].items())
    result = fit_problem(name, start=start)
    assert get_estimates(result) == pytest.approx(PROBLEMS[name]["estimates"], rel=1e-6, abs=0)
    assert result.warnings == []


@pytest.mark.parametrize("name", ["Gauss1", "Hahn1", "MGH10", "Misra1a"])
def test_a_long_table_of_copies_has_the_certified_estimates(name):
    frame, problem = pd.read_csv(DIRECTORY / f"{name}.csv"), PROBLEMS[name]
    start = ", ".join(f"{key}={value}" for key, value in problem["starts"][1].items())
    copies = frame.iloc[np.arange(len(frame) * (60_000 // len(frame))) % len(frame)]
    params = {"equation": problem["equation"], "start": start}
    result = regstudio.fit(copies, target="y", model="nonlinear", params=params, cv=0)
    assert get_estimates(result) == pytest.approx(problem["estimates"], rel=1e-5, abs=0)


@pytest.mark.parametrize(
    "name", ["Bennett5", "Eckerle4", "ENSO", "Hahn1", "MGH09", "MGH10", "MGH17", "Rat43"]
)
def test_automatic_starting_values_reach_the_certified_minimum(name):
    scores = fit_problem(name).run.metrics.train
    row_count = len((DIRECTORY / f"{name}.csv").read_text(encoding="utf-8").splitlines()) - 1
    assert scores.mse * row_count == pytest.approx(PROBLEMS[name]["rss"], rel=1e-6)


@pytest.mark.parametrize("name", ["Misra1a", "Nelson", "Roszman1"])
def test_standard_errors_are_the_certified_ones(name):
    assert fit_problem(name).coefficients["se"].to_dict() == pytest.approx(PROBLEMS[name]["se"], rel=1e-5)
