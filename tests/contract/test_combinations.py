"""The models with roles, equations or classes, crossed with the options of a fit and with its consumers."""

import json
import runpy
from operator import methodcaller

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import regstudio
from regstudio.core.errors import InputError

# Every column name needs quoting in a formula or escaping in a script.
X, KIND, SHOP, SUBJECT, COUNT = "dose (mg)", 'the "kind"', "shop's id", "class", "n cases"
PREDICTORS = f"`{X}` + `{KIND}`"
CASES = {
    "gam": {"formula": f"y ~ s(`{X}`) + `{KIND}`"},
    "nonlinear": {
        "target": "y",
        "features": [X],
        "model": "nonlinear",
        "params": {"equation": f"b0 + b1 * log(`{X}`)"},
    },
    "extra_trees": {
        "formula": f"log(y) ~ {PREDICTORS}",
        "model": "extra_trees",
        "params": {"n_estimators": 5, "min_samples_leaf": 5},
    },
    "mixed": {"formula": f"log(y) ~ {PREDICTORS} + (1 | `{SUBJECT}`)"},
    "absorbed": {"formula": f"log(y) ~ {PREDICTORS}", "absorb": [SUBJECT], "cluster": [SUBJECT]},
    "instruments": {"formula": f"y ~ {PREDICTORS}", "endogenous": [X], "instruments": ["nudge"]},
    "ordinal": {"formula": f"rating ~ {PREDICTORS}"},
    "multinomial": {"formula": f"rating ~ {PREDICTORS}", "model": "multinomial"},
    "cox": {"formula": f"y ~ {PREDICTORS}", "event": "status"},
}
pytestmark = pytest.mark.parametrize("name", CASES)


def make_table(row_count=200):
    rng = np.random.default_rng(0)
    subjects, nudge = rng.integers(0, 8, row_count), rng.uniform(1, 5, row_count)
    x, kind = nudge + rng.uniform(0, 2, row_count), rng.choice(["a", "b"], row_count)
    signal = 3 * np.log(x) + (kind == "b") + rng.normal(0, 0.7, 8)[subjects] + rng.normal(0, 1, row_count)
    frame = pd.DataFrame(
        {
            "y": 10 + signal,
            "rating": pd.qcut(signal, 3, ["low", "medium", "high"]).astype(str),
            "status": 1 + (rng.random(row_count) < 0.8),
            "nudge": nudge,
            X: x,
            KIND: kind,
            SHOP: rng.choice(["north", "south"], row_count),
            SUBJECT: [f"c{subject}" for subject in subjects],
            COUNT: rng.integers(0, 4, row_count),
        }
    )
    frame.loc[[20, 50], X] = frame.loc[[30, 60], "y"] = np.nan
    return frame


TABLE = make_table()
NEW_ROWS = TABLE.head(10)


def select_numbers(frame, pattern=r"^(prediction|probability|lower|upper)"):
    return frame.filter(regex=pattern).to_numpy(float)


def test_a_group_equals_a_fit_of_its_repeated_rows(name):
    run = regstudio.fit(TABLE, by=SHOP, frequency=COUNT, cv=0, **CASES[name])
    subset = TABLE[TABLE[SHOP] == "south"]
    expected = regstudio.fit(subset.loc[subset.index.repeat(subset[COUNT])], cv=0, **CASES[name])
    rows = subset.head(5)
    assert_allclose(
        select_numbers(run.predict(rows, interval="mean"), "^(prediction|probability)"),
        select_numbers(expected.predict(rows), "^(prediction|probability)"),
        rtol=1e-5,
    )
    methods = [methodcaller("compute_slopes", X), methodcaller("compute_marginal_effects")]
    if name not in ("nonlinear", "extra_trees"):
        methods.append(methodcaller("compute_anova"))
    for compute in methods:
        frame, pattern = compute(run), "^(estimate|statistic|p_value)$"
        actual = select_numbers(frame[frame[SHOP] == "south"], pattern)
        assert_allclose(actual, select_numbers(compute(expected), pattern), rtol=1e-3, atol=1e-9)
    findings = [finding for finding in run.list_findings(1) if finding["level"] == "south"]
    assert [finding["predictor"] for finding in findings] == [X]


def test_a_run_with_groups_reaches_every_output(name, tmp_path):
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    run = regstudio.fit(tmp_path / "table.csv", by=SHOP, test_size=0.2, cv=2, **CASES[name])
    document = json.loads(json.dumps(run.to_dict(), allow_nan=False))
    assert [(group["level"], group["reason"]) for group in document["groups"]] == [
        ("north", None),
        ("south", None),
    ]
    assert all(group["variances"] for group in document["groups"]) == (name == "mixed")
    summary = run.format_summary()
    assert "south" in summary and ("Variance components" in summary) == (name == "mixed")
    run.report(tmp_path / "brief.html", brief=True)
    assert "For south" in (tmp_path / "brief.html").read_text(encoding="utf-8")
    run.save(tmp_path / "run.regstudio")
    reopened = regstudio.open_project(tmp_path / "run.regstudio")
    assert_allclose(select_numbers(reopened.predict(NEW_ROWS)), select_numbers(run.predict(NEW_ROWS)))
    run.report(tmp_path / "script.py")
    analyse = runpy.run_path(str(tmp_path / "script.py"))["analyse"]
    actual = select_numbers(analyse(tmp_path / "table.csv"), "^(prediction|probability)")
    expected = run.run.predicted.reshape(len(TABLE), -1)
    # scikit-learn draws other thresholds for its trees.
    assert_allclose(actual, expected[~np.isnan(expected[:, 0])], rtol=0.3 if name == "extra_trees" else 0.01)


def test_weights_change_the_fit_or_are_rejected(name):
    frame, options = TABLE.assign(weight=TABLE.nudge**3), {"cv": 0, **CASES[name]}
    if name == "multinomial":
        with pytest.raises(InputError, match="cannot use weights"):
            regstudio.fit(frame, weights="weight", **options)
    else:
        weighted, plain = regstudio.fit(frame, weights="weight", **options), regstudio.fit(frame, **options)
        assert not np.allclose(weighted.run.predicted, plain.run.predicted, rtol=1e-3, equal_nan=True)
