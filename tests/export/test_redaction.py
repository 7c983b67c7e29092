"""No format of a report without raw rows may quote a cell. Each secret is a marker planted in one cell."""

import runpy
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import regstudio
from regstudio.api import Result
from regstudio.core.task import Task
from regstudio.data.readers import read_file, read_text
from regstudio.data.readers.options import ReadOptions
from regstudio.data.steps import Step
from regstudio.engine.inspection.shapley import compute_shapley_values
from regstudio.export import write_report
from regstudio.export.script import generate_script
from regstudio.plots.explain import plot_contributions
from regstudio.plots.explore_columns import plot_boxes, plot_histograms
from regstudio.plots.explore_pairs import plot_against_target, plot_scatter, plot_scatter_matrix
from regstudio.plots.explore_subset import Subset
from regstudio.project.storage.decode import decode_project
from regstudio.project.storage.migrations import migrate_document
from regstudio.report.options import ReportChoices
from regstudio.report.redaction import redact_figures, redact_steps
from tests.report.test_builder import build_report, extract_document_text
from tests.tables import fit_run

SECRETS = ("ZQtitle", "ZQfooter", "ZQstray", "ZQname", "zqcase", "0048151623", "7654321", "91827364")
STEPS = (
    Step("edit", "x", "7654321", (3,)),
    Step("edit", "x", "", (3,)),
    Step("rename", "person", "client"),
    Step("impute", "client", "mode"),
    Step("filter", value='client != "ZQname7" and x > -5'),
    Step("filter", value="id != 91827364"),
    Step("compute", "flagged", 'ifelse(client == "ZQname9" or x > 1, 1, 0)'),
)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    rng = np.random.default_rng(0)
    lines = ["Export for ZQtitle", "", "id,person,account,tag,x,z,y"]
    for index in range(60):
        x, z, noise = rng.normal(size=3).round(3)
        tag = ("zqcase", "ZQCASE")[index % 2]
        cells = (91827360 + index, f"ZQname{index}", f"004815162{3 + index % 3}", tag, x)
        lines.append(",".join(map(str, (*cells, "ZQstray" if index == 20 else z, round(x + z + noise, 3)))))
    path = tmp_path_factory.mktemp("data") / "clients.csv"
    path.write_text("\n".join([*lines, "", "Source: ZQfooter"]))
    return read_file(path)


@pytest.fixture(scope="module")
def run(dataset):
    return fit_run(dataset, terms=("x", "z", "flagged"), steps=STEPS)


def extract_text(path):
    if path.suffix in (".docx", ".xlsx"):
        with zipfile.ZipFile(path) as archive:
            return " ".join(
                archive.read(name).decode() for name in archive.namelist() if name.endswith(".xml")
            )
    return path.read_text(encoding="utf-8")


def find_secrets(text):
    return {secret for secret in SECRETS if secret in text}


@pytest.mark.parametrize("suffix", [".html", ".docx", ".xlsx", ".py"])
def test_no_format_quotes_a_cell(run, tmp_path, suffix):
    path = tmp_path / f"report{suffix}"
    pinned = (plot_histograms(Subset(run.table), ["client"], Task()),)
    write_report(path, [run], run, ReportChoices(pinned=pinned), Task())
    assert not find_secrets(extract_text(path))


def test_raw_rows_restore_every_quoted_cell(run):
    assert find_secrets(extract_document_text(build_report(run, "data", raw_rows=True))) == set(SECRETS)
    redacted = extract_document_text(build_report(run, "data"))
    assert 'outside the filter client != "…" and x > -5' in redacted
    assert "In 'z', what is not a number is read as missing: row 21." in redacted


@pytest.mark.parametrize(
    ("text", "code", "secret"),
    [
        ("a,b\n" + "1,2\n" * 6 + "ZQ1,3\nZQ2,3\n", "mixed_labels", "ZQ1"),
        ("a,b\n1 ZQunit,2\n2 ZQunit,3\n3 ZQunit,5\n", "unit", "ZQunit"),
        ("a;b\n1.937;2\n2.456;3\n", "ambiguous_decimal_mark", "1.937"),
        ("a,b\n03/04/2021,2\n05/06/2021,3\n", "ambiguous_date_order", "03/04/2021"),
        ("a,b\nx,11\ny,22\nz,44\nTotal,77\n", "total_row", "77"),
        ("a,b\nx,1\nTotal,2\nz,4\nTotal,5\nx,3\n", "total_labels", "Total"),
        ("a,b\n5,1\n-999,2\n7,4\n6,9\n", "possible_missing_code", "-999"),
        ("a,b\n5,1\n?,2\n7,4\n6,9\n", "missing_markers", "?"),
    ],
)
def test_reader_notes_mark_the_cells_that_they_quote(text, code, secret):
    note = next(note for note in read_text(text, ReadOptions(), Task()).notes if note.code == code)
    assert secret in str(note) and secret not in note.format_statement(include_cells=False)


def test_notes_stay_redactable_after_saving(run, tmp_path):
    Result(run, 1).save(tmp_path / "saved.regstudio")
    assert regstudio.open_project(tmp_path / "saved.regstudio").best.run.dataset.notes == run.dataset.notes


@pytest.mark.parametrize("version", [1, 2])
def test_notes_of_older_formats_are_shown_but_not_reported(run, version):
    texts = ["'account' is kept as labels, because '0048151623' would change as a number."]
    texts.append("Skipped 1 row below the table: 'Source: ZQfooter'.")
    document = {
        "version": version,
        "datasets": [{"$type": "dataset", "columns": [], "notes": texts}],
        "project": {"$type": "project", "dataset": {"$dataset": 0}},
    }
    migrate_document(document)
    notes = decode_project(document, load_blob=Path.read_bytes).dataset.notes
    assert list(map(str, notes)) == texts
    old_run = replace(run, dataset=replace(run.dataset, notes=notes))
    redacted = extract_document_text(build_report(old_run, "data"))
    assert not find_secrets(redacted) and "2 notes that may quote cells" in redacted
    assert "cells.head(60)" in generate_script(old_run, ReportChoices())


def test_pinned_plots_lose_identifying_labels_only(run):
    subset, task = Subset(run.table), Task()
    figures = [
        plot_histograms(subset, ["client", "x"], task, color_by="client"),
        plot_boxes(subset, "y", "client", task, subgroup_by="client"),
        plot_scatter(subset, "client", "y", task, color_by="client"),
        plot_against_target(subset, "y", ["client", "x"], task, color_by="client"),
        plot_scatter_matrix(subset, ["x", "y"], task, color_by="client"),
    ]
    for figure, redacted in zip(figures, redact_figures(figures, run), strict=True):
        assert "ZQname" in repr(figure) and "ZQname" not in repr(redacted)
    (by_category,) = redact_figures([plot_histograms(subset, ["tag"], task, color_by="tag")], run)
    assert by_category.panels[0].x.categories == ("ZQCASE", "zqcase")
    assert by_category.panels[0].marks[0].label == "ZQCASE"


def test_a_pinned_plot_of_one_row_needs_raw_rows(dataset):
    run = fit_run(dataset, terms=("x", "z"))
    pinned = (plot_contributions(run, compute_shapley_values(run, dataset, 0, Task()), "Row 1"),)
    assert build_report(run, "pinned", pinned=pinned, raw_rows=True).sections[0].blocks == pinned
    assert "one row's values is omitted" in extract_document_text(build_report(run, "pinned", pinned=pinned))


def test_a_copy_of_an_identifier_is_one_too(dataset):
    steps = (Step("compute", "alias", "person"), Step("filter", value='alias != "ZQname1"'))
    assert redact_steps(fit_run(dataset, terms=("x",), steps=steps))[1].value == 'alias != "…"'


def test_explanations_do_not_name_the_identifier_behind_a_predictor(dataset):
    steps = (Step("compute", "flagged", 'ifelse(person == "ZQname9", 1, 0)'),)
    run = fit_run(dataset, terms=("x", "flagged"), steps=steps)
    assert "ZQname" in repr(build_report(run, "explanations", raw_rows=True))
    assert "ZQname" not in repr(build_report(run, "summary", "explanations"))


def run_script(run, directory):
    path = directory / "script.py"
    path.write_text(generate_script(run, ReportChoices()), encoding="utf-8")
    return runpy.run_path(str(path))["analyse"](run.dataset.source.path)


def test_the_script_stops_at_an_omitted_edit_that_matters(dataset, tmp_path):
    run = fit_run(dataset, terms=("x",), steps=(Step("edit", "x", "7654321", (3,)),))
    with pytest.raises(SystemExit, match=r"Set 'x' in row 4 to '…'.*--raw-rows"):
        run_script(run, tmp_path)


def test_the_script_skips_an_omitted_edit_that_does_not_matter(dataset, tmp_path):
    run = fit_run(dataset, terms=("x",), steps=(Step("edit", "person", "ZQname99", (3,)),))
    np.testing.assert_allclose(run_script(run, tmp_path)["prediction"], run.predicted)
