import json

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.cli.app import main


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Provide a command runner, and projects for data in which level "b" adds 2 * x."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(0, 10, 90), "g": list("abc") * 30})
    frame["y"] = 2 * frame.x * (frame.g == "b") + rng.normal(0, 0.01, 90)
    frame.to_csv("data.csv", index=False)
    for name, formula in (("full", "y ~ x * g"), ("reduced", "y ~ x + g")):
        regstudio.fit("data.csv", formula=formula, cv=0).save(f"{name}.regstudio")
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_effects_prints_one_json_document(run_command):
    options = "--term g --at x=2,5 --control a --anova 3 --against reduced.regstudio --influence --json"
    document = json.loads(run_command(f"effects full.regstudio {options}")[1])
    contrasts = {(row["contrast"], row["x"]): row["estimate"] for row in document["contrasts"]}
    assert contrasts == pytest.approx(
        {("b - a", 2): 4, ("c - a", 2): 0, ("b - a", 5): 10, ("c - a", 5): 0}, abs=0.02
    )
    assert [row["term"] for row in document["anova"] + document["nested_test"]] == ["x", "g", "x:g", "x:g"]
    assert sum(row["leverage"] for row in document["influence"]) == pytest.approx(6)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "Average effects"),
        ("--term x --by g", "Slope of x, for each g"),
        ("--term g", "Letters"),
        ("--anova --influence --against reduced.regstudio", "The 20 most influential of 90 rows"),
    ],
)
def test_effects_prints_tables(run_command, options, expected):
    exit_code, stdout, _ = run_command(f"effects full.regstudio {options}")
    assert exit_code == 0 and expected in stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [("--by g", "needs --term"), ("--term q", "not a predictor"), ("--term g --at x", "COL=VALUE")],
)
def test_effects_rejects_invalid_options(run_command, options, message):
    exit_code, _, stderr = run_command(f"effects full.regstudio {options}")
    assert exit_code == 2 and message in stderr


def test_predict_gives_the_interval_for_the_mean(run_command):
    stdout = run_command("predict full.regstudio data.csv --interval mean --output out.csv")[1]
    expected = regstudio.open_project("full.regstudio").predict("data.csv", interval="mean")
    assert "confidence interval of the mean" in stdout
    np.testing.assert_allclose(pd.read_csv("out.csv")["upper"], expected["upper"])
