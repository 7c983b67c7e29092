from dataclasses import replace

import numpy as np
import pytest

from regstudio.canvas.render import to_png
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Source
from regstudio.data.readers.layout.rows import describe_skipped_rows
from regstudio.data.steps import Step
from regstudio.engine.prediction.prediction_inputs import PredictionInputs
from regstudio.plots.figure import Figure
from regstudio.report.builder import build_document
from regstudio.report.context import ReportContext
from regstudio.report.document import Bullets, Table
from regstudio.report.options import ReportChoices
from regstudio.report.table_text import format_rows
from tests.tables import fit_run, make_dataset, make_linear_columns


def build_report(run, *sections, runs=(), new_rows=None, **choices):
    context = ReportContext((run, *runs), run, prediction_inputs=PredictionInputs(table=new_rows))
    return build_document(context, ReportChoices(sections or None, **choices), Task(jobs=1))


def extract_document_text(document):
    texts = []
    for block in (block for section in document.sections for block in section.blocks):
        if isinstance(block, Table):
            texts += [block.caption, *(" | ".join(row) for row in format_rows(block))]
        elif not isinstance(block, Figure):
            texts += block.items if isinstance(block, Bullets) else [block.text]
    return "\n".join(texts)


@pytest.fixture(scope="module")
def run():
    return fit_run(make_linear_columns(2000, noise=0.1))


def test_a_full_report_has_its_sections_in_order(run):
    pinned = Figure("mine", "Mine", ())
    document = build_report(
        run, runs=[fit_run(make_linear_columns(2000, noise=0.1), model="mean")], notes="Hi", pinned=(pinned,)
    )
    assert [section.id for section in document.sections] == [
        *("summary", "notes", "data", "explore", "comparison", "overview", "effects", "coefficients"),
        *("diagnostics", "model", "explanations", "pinned", "repeating"),
    ]
    assert document.sections[-2].blocks == (pinned,) and "one of 2 models" in extract_document_text(document)


def test_summary_states_the_true_coefficients(run):
    text = extract_document_text(build_report(run, "summary"))
    assert "predicts y from x0, x1 and x2" in text and "over 99 % of the variation" in text
    assert (
        text.index("of 1 in x2, expect y to be 3 higher")
        < text.index("of 1 in x1")
        < text.index("predicts y")
    )


def test_summary_states_a_trend_and_the_absence_of_validation():
    x = np.repeat([0.0, 1.0], 50)
    text = extract_document_text(
        build_report(fit_run({"x": x, "y": 50 - 30 * x}, cv=0, model="tree"), "summary")
    )
    assert (
        "x is 1 rather than 0, expect y to be 30 lower (20 against 50)" in text
        and "not tried on other rows" in text
    )


def test_summary_warns_of_a_model_no_better_than_the_mean():
    rng = np.random.default_rng(0)
    text = extract_document_text(
        build_report(fit_run({"x": rng.normal(size=200), "y": rng.normal(size=200)}), "summary")
    )
    assert "no better than the average" in text and "None of the" not in text and "higher" not in text


def test_every_step_and_every_row_left_out_is_accounted_for():
    columns = make_linear_columns(100) | {"x1": np.arange(100.0)}
    columns["x0"][20:23], columns["x2"][50:] = np.nan, np.nan
    columns["x2"][:50] = np.arange(50)
    steps = (Step("filter", value="x1 >= 10"), Step("exclude", rows=(30, 31)), Step("impute", "x2", "zero"))
    text = extract_document_text(build_report(fit_run(columns, steps=steps), "data"))
    for line in (
        "2 | Exclude rows 31 and 32",
        "3 | Fill missing 'x2' with 0 | 0",
        "outside the filter x1 >= 10 | 10 | 10.0 %",
        "excluded by hand | 2 |",
        "missing values | 3 |",
        "Used | 85 |",
    ):
        assert line in text


def test_rows_and_paths_appear_only_on_request():
    columns = make_linear_columns()
    columns["y"][7] = 987_654
    source, note = (
        Source("a.csv", "/home/me/a.csv"),
        describe_skipped_rows("footer_rows", [["secret"]], "below the table"),
    )
    run = fit_run(replace(make_dataset(**columns), source=source, notes=(note,)), model="ransac")
    new = make_dataset(x0=[0.123456], x1=[0.0], x2=[0.0])
    sections = ("data", "model", "predictions", "repeating")
    redacted = extract_document_text(build_report(run, *sections, new_rows=new))
    full = extract_document_text(build_report(run, *sections, new_rows=new, raw_rows=True, local_paths=True))
    for private in ("987,654", "/home/me", "secret", "0.1235"):
        assert private in full and private not in redacted
    assert "predicted 1 new row" in redacted and "Skipped 1 row below the table." in redacted


@pytest.mark.parametrize(("section", "message"), [("sumary", "Did you mean 'summary'"), ("tuning", "empty")])
def test_a_wrong_choice_of_sections_is_refused(section, message, run):
    with pytest.raises(InputError, match=message):
        build_report(run, section)


def test_a_huge_table_gets_the_same_report_without_keeping_its_matrix(monkeypatch):
    columns = make_linear_columns(500)
    columns["y"] = np.exp(columns["y"] / 5)

    def render_contents(document):
        blocks = [block for section in document.sections for block in section.blocks]
        figures = [block for block in blocks if isinstance(block, Figure)]
        return extract_document_text(document), [(figure.id, to_png(figure, 400, 300)) for figure in figures]

    normal_run, huge_run = fit_run(columns), fit_run(columns)
    expected = render_contents(build_report(normal_run))
    assert "problem" in normal_run.cache
    monkeypatch.setattr("regstudio.engine.run._LARGE_ROW_COUNT", 100)
    assert render_contents(build_report(huge_run)) == expected
    assert "problem" not in huge_run.cache
