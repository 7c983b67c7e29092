from dataclasses import replace

import pytest

from regstudio.core.errors import InputError
from regstudio.core.notes import make_note
from regstudio.core.task import Task
from regstudio.data.readers import read_file
from regstudio.data.steps import Step
from regstudio.project.rerun import reload_and_rerun
from regstudio.project.state import Project
from tests.tables import fit_run


def write_csv(path, xs, slope=2, header="x,z,y"):
    path.write_text(header + "".join(f"\n{x},{x * x % 7},{slope * x}" for x in xs))
    return path


@pytest.fixture
def project(tmp_path):
    table = read_file(write_csv(tmp_path / "sales.csv", range(12)))
    runs = tuple(
        replace(fit_run(table, terms=(name,), steps=(Step("exclude", rows=(3,)),)), name=f"By {name}")
        for name in "xz"
    )
    return Project(table, runs[0].request, runs, starred_run_id=runs[0].id)


def test_appended_rows_keep_exclusions_names_and_the_star(project, tmp_path):
    rerun = reload_and_rerun(project, write_csv(tmp_path / "sales.csv", range(20)), Task())
    first = rerun.project.runs[2]
    assert (first.name, first.rows.used_count, rerun.project.starred_run_id, rerun.warnings) == (
        "By x",
        19,
        first.id,
        (),
    )


def test_earlier_runs_are_kept_unless_the_file_is_unchanged(project, tmp_path):
    path = tmp_path / "sales.csv"
    assert [run.name for run in reload_and_rerun(project, path, Task()).project.runs] == ["By x", "By z"]
    for row_count in (20, 30):
        project = reload_and_rerun(project, write_csv(path, range(row_count)), Task()).project
    assert [(run.name, run.dataset.row_count) for run in project.runs[::2]] == [
        ("By x (earlier)", 12),
        ("By x (earlier 2)", 20),
        ("By x", 30),
    ]
    assert [run.previous_run_id for run in project.runs[2:]] == [run.id for run in project.runs[:4]]


def test_oldest_runs_are_evicted_at_the_limit(project, tmp_path, monkeypatch):
    monkeypatch.setattr("regstudio.core.limits.MAX_RUNS", 3)
    rerun = reload_and_rerun(project, write_csv(tmp_path / "sales.csv", range(20)), Task())
    assert [run.name for run in rerun.project.runs] == ["By z (earlier)", "By x", "By z"]
    assert "'By x (earlier)'" in rerun.warnings[0]


def test_exclusions_of_changed_rows_are_dropped(project, tmp_path):
    rerun = reload_and_rerun(project, write_csv(tmp_path / "february.csv", range(30, 45), slope=5), Task())
    assert rerun.project.runs[2].fitted.state["coef"] == pytest.approx([5])
    assert (rerun.project.runs[2].rows.used_count, rerun.project.draft.steps) == (15, ())
    assert "1 row were dropped" in rerun.warnings[0]


def test_a_run_whose_column_is_gone_stays_and_is_named(project, tmp_path):
    rerun = reload_and_rerun(project, write_csv(tmp_path / "b.csv", range(12), header="x,w,y"), Task())
    assert rerun.project.runs[1] is project.runs[1]
    assert "By z still shows the earlier data" in rerun.warnings[0]


def test_an_unrelated_file_is_refused(project, tmp_path):
    with pytest.raises(InputError, match="none of this project's columns"):
        reload_and_rerun(project, write_csv(tmp_path / "b.csv", range(12), header="a,b,c"), Task())


def test_reload_drops_totals_and_blank_rows_and_reports_invalid_cells(project, tmp_path):
    rows = "".join(f"{x},{'oops' if x == 5 else 1 + x % 2},{2 * x}\n" for x in range(12))
    (tmp_path / "b.csv").write_text("x,z,y\n\n" + rows + "\n66,16,132\n")
    rerun = reload_and_rerun(project, tmp_path / "b.csv", Task())
    assert rerun.project.dataset.row_count == 12
    assert all(word in " ".join(rerun.warnings) for word in ("sums up", "'oops' (row 6)"))


def test_columns_keep_their_kinds_and_dates_their_order(tmp_path):
    (path := tmp_path / "a.csv").write_text("zip,day\n02134,25/03/2024\n10001,26/03/2024\n02134,27/03/2024\n")
    project = Project(read_file(path))
    path.write_text("zip,day\n10001,03/04/2024\n94110,05/04/2024\n10001,02/04/2024\n")
    new = reload_and_rerun(project, path, Task()).project.dataset
    assert (new["zip"].levels, new["day"].values[0], new["day"].ambiguity) == (
        ("10001", "94110"),
        19_816,
        None,
    )


def test_warnings_omit_command_line_options(project, tmp_path, monkeypatch):
    def raise_input_error(*arguments):
        raise InputError(make_note("sheet", t"The sheet is empty.", "Choose another", "--sheet"))

    monkeypatch.setattr("regstudio.project.rerun.fit", raise_input_error)
    rerun = reload_and_rerun(project, write_csv(tmp_path / "sales.csv", range(20)), Task())
    assert rerun.warnings[0] == "By x still shows the earlier data. The sheet is empty. Choose another."
