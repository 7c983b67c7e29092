"""One function selects the run for the window, the command line and the API."""

from dataclasses import replace

import numpy as np
import pytest

import regstudio
from regstudio.cli.app import main
from regstudio.core.task import Task
from regstudio.data.pandas_conversion import to_frame
from regstudio.data.steps import Step
from regstudio.engine.comparison.current_runs import filter_current_runs
from regstudio.project.default_run import select_default_run
from regstudio.project.state import Project, with_run
from regstudio.project.storage.archive import save_project
from tests.tables import fit_run, make_dataset, make_linear_columns

DATASET = make_dataset(**make_linear_columns())
FEW_TERMS, ALL_TERMS = ("x0", "x1"), ("x0", "x1", "x2")


def build_project(*runs):
    project = Project(runs[-1].dataset, runs[-1].request)
    for run in runs:
        project = with_run(project, run)
    return project


@pytest.mark.parametrize(
    ("requests", "expected_indices"),
    [
        pytest.param([{"terms": ALL_TERMS}, {"terms": FEW_TERMS}], [1], id="removed predictor"),
        pytest.param([{"terms": FEW_TERMS}, {"terms": ALL_TERMS}], [0, 1], id="formulas compete"),
        pytest.param([{"terms": FEW_TERMS}, {"model": "mean"}, {}], [1, 2], id="later comparison"),
        pytest.param([{"terms": FEW_TERMS}, {"model": "mean"}, {"terms": FEW_TERMS}], [0, 2], id="reverted"),
        pytest.param([{}, {"steps": (Step("edit", "x0", "1", (0,)),)}], [1], id="edited cell"),
    ],
)
def test_later_changes_supersede_runs(requests, expected_indices):
    runs = [fit_run(DATASET, **request) for request in requests]
    assert filter_current_runs(runs) == [runs[index] for index in expected_indices]


def test_the_baseline_is_not_the_default_even_for_noise():
    dataset = make_dataset(**make_linear_columns() | {"y": np.random.default_rng(1).normal(size=120)})
    for fold_count in (5, 0):
        runs = [fit_run(dataset, fold_count, model=model) for model in ("ols", "mean")]
        assert select_default_run(build_project(*runs), Task()).id == runs[0].id


def test_a_star_overrides_the_ranking():
    project = build_project(fit_run(DATASET, model="tree"), fit_run(DATASET))
    assert select_default_run(project, Task()) is project.runs[1]
    assert select_default_run(replace(project, starred_run_id=project.runs[0].id), Task()) is project.runs[0]


def test_predict_and_report_use_and_name_the_same_current_run(tmp_path, capsys):
    project = build_project(*(fit_run(DATASET, terms=terms) for terms in (ALL_TERMS, FEW_TERMS)))
    expected_name, path = project.runs[1].name, tmp_path / "project.regstudio"
    rows_path, report_path = tmp_path / "rows.csv", tmp_path / "report.html"
    save_project(project, path, Task())
    to_frame(DATASET).to_csv(rows_path, index=False)
    main(["predict", str(path), str(rows_path), "--output", str(tmp_path / "predicted.csv")])
    main(["report", str(path), "--output", str(report_path), "--section", "summary"])
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()] == [expected_name] * 2
    assert f"The model “{expected_name}”" in report_path.read_text("utf-8")
    assert regstudio.open_project(path).predict(rows_path).attrs["run"] == expected_name
