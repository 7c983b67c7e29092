"""Docstrings, signatures, summaries and notebook output."""

import doctest
import importlib
import inspect
import re
import shutil
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.api.option_types import LoadOptions, Options, ReportOptions
from regstudio.core.resources import get_resource_path
from regstudio.data.readers import ReadOptions
from regstudio.report.options import ReportChoices

BOSTON = get_resource_path("samples") / "boston.csv"
API_MODULES = ("comparison", "estimator", "opened_project", "results", "tables")


@pytest.mark.parametrize(
    "name", ["regstudio", "regstudio.api", *(f"regstudio.api.{name}" for name in API_MODULES)]
)
def test_docstring_examples(name, tmp_path, monkeypatch, qapp):
    shutil.copy(BOSTON, tmp_path)
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(importlib.import_module(name))
    assert results.attempted and not results.failed


@pytest.mark.parametrize(
    ("function", "options_type"),
    [
        (regstudio.fit, Options),
        (regstudio.compare, Options),
        (regstudio.load, LoadOptions),
        (regstudio.Result.report, ReportOptions),
    ],
)
def test_signature_and_docstring_list_every_option(function, options_type):
    parameters = inspect.signature(function).parameters
    assert options_type.__annotations__.keys() <= parameters.keys()
    assert all(f"\n{name} : " in function.__doc__ for name in parameters if name != "self")


def test_option_types_match_their_dataclasses():
    assert set(LoadOptions.__annotations__) == {field.name for field in fields(ReadOptions)}
    assert {*ReportOptions.__annotations__, "pinned"} == {field.name for field in fields(ReportChoices)}


def test_dir_lists_public_names_without_importing_libraries():
    code = (
        "import sys, regstudio; assert {'fit', 'RegStudioRegressor'} <= set(dir(regstudio));"
        "assert 'numpy' not in sys.modules; regstudio.fit; assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("command", ["fit", "compare"])
def test_summary_equals_command_output(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "90")
    arguments = [sys.executable, "-m", "regstudio", command, BOSTON, "--target", "MEDV", "--model", "ols"]
    expected = subprocess.run(arguments, capture_output=True, encoding="utf-8", check=True).stdout
    options = {"models": ["ols"]} if command == "compare" else {}
    actual = getattr(regstudio, command)(BOSTON, "MEDV", **options).format_summary() + "\n"
    # The leaderboard's durations vary, and so does the padding of their column.
    duration = re.compile(r"(< )?[\d.]+ s\b")
    assert duration.sub("", actual).split() == duration.sub("", expected).split()


def test_html_escapes_user_text(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"<i>y": rng.normal(size=30), "<i>x": ["<i>a", "<i>b"] * 15, "<i>constant": 1})
    table = regstudio.load(frame)
    comparison = regstudio.compare(table, "<i>y", models=["ols"])
    comparison.save(tmp_path / "saved.regstudio")
    project = regstudio.open_project(tmp_path / "saved.regstudio")
    for value in (table, project.pick("ols"), comparison, project):
        html = value._repr_html_()
        assert "<table>" in html and "&lt;i&gt;" in html and "<i>" not in html


@pytest.mark.parametrize("row_count", [6, 6000])
def test_load_applies_options_without_changing_frame(row_count):
    frame = pd.DataFrame({"x": [1.5, -999, 2.5] * (row_count // 3), "code": [1, 2] * (row_count // 2)})
    table = regstudio.load(frame, missing=-999, kinds={"code": "categorical"})
    assert frame.x[1] == -999
    frame.loc[0, "x"] = 7
    np.testing.assert_array_equal(table.frame.x[:3], [1.5, np.nan, 2.5])
    assert list(table.frame.code.cat.categories) == ["1", "2"]


def test_load_rejects_invalid_input():
    with pytest.raises(regstudio.InputError, match="'sheet' applies to files"):
        regstudio.load(pd.DataFrame({"x": [1]}), sheet="2024")
    with pytest.raises(regstudio.InputError, match="not list"):
        regstudio.load([1, 2])
