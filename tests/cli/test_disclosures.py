"""Every interface names the class modelled, the excluded columns and the optimism after selection."""

import json

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.cli.app import main
from tests.report.test_builder import build_report, extract_document_text
from tests.tables import make_linear_columns

BINOMIAL = "--target outcome --model glm --set family=binomial --feature x0"


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    columns = make_linear_columns() | {
        "outcome": rng.choice(["Died", "Survived"], 120),
        "patient": [f"P{index}" for index in range(120)],
        "site": 1,
        "w": rng.uniform(1, 2, 120),
    }
    pd.DataFrame(columns).to_csv("data.csv", index=False)

    def run_command(line):
        assert main(line.split()) == 0
        return " ".join(capsys.readouterr().out.split())

    return run_command


@pytest.mark.parametrize(("option", "expected"), [("", "Survived"), ("--set positive_class=Died", "Died")])
def test_the_modelled_class_is_named(run_command, option, expected):
    sentence = f"the probability that outcome is {expected}"
    assert sentence in run_command(f"fit data.csv {BINOMIAL} {option} --save fit.regstudio")
    assert sentence in run_command(f"compare data.csv {BINOMIAL} {option}")
    assert sentence in run_command("predict fit.regstudio data.csv --output predicted.csv")
    assert json.loads(run_command(f"fit data.csv {BINOMIAL} {option} --json"))["positive_class"] == expected
    assert regstudio.open_project("fit.regstudio").best.positive_class == expected


def test_excluded_columns_are_named_with_their_reasons(run_command):
    line = "fit data.csv --target y --weights w --compute double=2*y"
    reasons = {"patient": "identifier", "site": "constant", "w": "weights", "double": "gives the target away"}
    expected = [{"name": name, "reason": reason} for name, reason in reasons.items()]
    document, text = json.loads(run_command(f"{line} --json")), run_command(f"{line} --save fit.regstudio")
    result = regstudio.open_project("fit.regstudio").best
    assert document["excluded_columns"] == result.excluded_columns == expected
    assert document["positive_class"] is None
    assert all(f"{name} ({reason})" in text for name, reason in reasons.items())
    assert "double (gives the target away)" in extract_document_text(build_report(result.run, "data"))


@pytest.mark.parametrize(
    ("options", "is_optimistic"),
    [("--select aic", True), ("", False), ("--select aic --model ridge", False)],
)
def test_p_values_after_selection_are_called_optimistic(run_command, options, is_optimistic):
    line = f"fit data.csv --target y {options}"
    document, text = json.loads(run_command(f"{line} --json")), run_command(f"{line} --save fit.regstudio")
    result = regstudio.open_project("fit.regstudio").best
    assert document["caveats"] == result.caveats
    assert set(result.caveats) <= set(document["warnings"])
    assert ("optimistic" in text) == ("optimistic" in " ".join(result.caveats)) == is_optimistic
    assert (
        extract_document_text(build_report(result.run, "summary", "coefficients")).count("optimistic")
        == 2 * is_optimistic
    )
