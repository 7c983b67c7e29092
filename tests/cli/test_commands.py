import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import regstudio
from regstudio.cli.app import main
from regstudio.models.registry import MODEL_IDS
from tests.tables import make_linear_columns

ROOT = Path(regstudio.__file__).parents[1]


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(make_linear_columns() | {"g": list("abc") * 40, "flat": 1}).to_csv("data.csv", index=False)
    Path("empty.csv").touch()

    def run_command(line):
        return main(line.split()), *capsys.readouterr()

    return run_command


def test_models_lists_every_parameter_with_its_help(run_command):
    models = json.loads(run_command("models --json")[1])
    assert [model["id"] for model in models] == list(MODEL_IDS)
    assert all(param["help"] for model in models for param in model["params"])


def test_inspect_describes_columns(run_command):
    description = json.loads(run_command("inspect data.csv --json")[1])
    assert description["rows"] == 120
    assert [column["kind"] for column in description["columns"]] == ["numeric"] * 4 + [
        "categorical",
        "numeric",
    ]
    assert "constant" in run_command("inspect data.csv")[1]


def test_fit_prints_what_the_api_gives(run_command):
    line = "fit data.csv --target y --feature x0 --feature g --categorical g=b --model elastic_net"
    status, stdout, _ = run_command(
        f"{line} --set l1_ratio=0.3 --grid alpha=0.01,1 --test-size 0.2 --seed 3 --json"
    )
    options = {"params": {"l1_ratio": 0.3}, "grid": {"alpha": [0.01, 1]}, "test_size": 0.2, "seed": 3}
    result = regstudio.fit(
        "data.csv", target="y", features=["x0", "g"], categorical={"g": "b"}, model="elastic_net", **options
    )
    assert (status, json.loads(stdout)) == (0, result.to_dict())


def test_from_comparing_to_predictions_and_a_report(run_command):
    status, stdout, _ = run_command(
        "compare data.csv --target y --model ols --model tree --save work.regstudio"
    )
    assert status == 0 and "Linear regression scores best" in stdout
    assert run_command("predict work.regstudio data.csv --output out.csv")[0] == 0
    expected = regstudio.fit("data.csv", target="y").run.predicted
    assert pd.read_csv("out.csv").prediction.to_numpy() == pytest.approx(expected)
    assert run_command("report work.regstudio --output out.html --title Homes")[0] == 0
    assert "Homes" in Path("out.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nowhere.csv --target y", "no file"),
        ("fit empty.csv --target y", "empty"),
        ("fit data.csv --target price", "no column 'price'"),
        ("fit data.csv --target g --model ols", "holds text"),
        ("fit data.csv --target flat", "constant"),
        ("fit data.csv --target y --model forest --set n_estimators=-1", "n_estimators must be"),
        ("fit data.csv --target y --set alpha", "NAME=VALUE"),
        ("fit data.csv --target y --report out.gif", ".html"),
        ("fit data.csv --target y --save data.csv", "also the input"),
        ("predict data.csv data.csv --output out.csv", "project"),
    ],
)
def test_invalid_input_exits_with_2_and_one_message(run_command, line, message):
    status, stdout, stderr = run_command(line)
    assert (status, stdout) == (2, "")
    assert message in stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [
        (["--help"], {"numpy", "PySide6"}),
        (["fit", "data.csv", "--target", "y"], {"PySide6", "numba", "sklearn", "statsmodels"}),
    ],
)
def test_unneeded_modules_are_not_imported(run_command, arguments, forbidden_modules):
    process = subprocess.run(
        [sys.executable, "-X", "importtime", ROOT / "main.py", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "regstudio.cli.app" in loaded and not loaded & forbidden_modules


def test_a_name_may_hold_an_equals_sign_and_a_grid_may_be_given_in_parts(tmp_path, capsys):
    path = tmp_path / "odd.csv"
    path.write_text("dose=mg,y\n" + "".join(f"{row % 3},{row % 7}\n" for row in range(30)))
    options = ["--categorical", "dose=mg=2", "--model", "ridge", "--grid", "alpha=1", "--grid", "alpha=2"]
    assert main(["fit", str(path), "--target", "y", "--json", *options]) == 0
    document = json.loads(capsys.readouterr().out)
    assert [row["term"] for row in document["coefficients"]][1:] == [
        f"dose=mg[{level}]" for level in range(3)
    ]
    assert len(document["search"]["candidates"]) == 2
    assert main(["fit", str(path), "--target", "y", "--json", *options[:2]]) == 0
    document = json.loads(capsys.readouterr().out)
    assert [row["term"] for row in document["coefficients"]][1:] == ["dose=mg[0]", "dose=mg[1]"]
    assert main(["fit", str(path), "--target", "y", "--save", str(tmp_path / "other.csv")]) == 2
