"""The brief, and the labels of predicted rows, from the API and the command line."""

from dataclasses import replace

import docx
import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.api.opened_project import OpenedProject
from regstudio.cli.app import main
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.pandas_conversion import from_frame
from regstudio.engine.prediction.labels import select_label_column
from regstudio.engine.prediction.prediction_inputs import PredictionInputs
from regstudio.export.pdf import layout_pages
from regstudio.plots.figure import Figure
from regstudio.report.builder import build_document
from regstudio.report.context import ReportContext
from regstudio.report.document import Bullets
from regstudio.report.options import ReportChoices

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(200, 4)), columns=list("abcd")).assign(g=np.tile(["p", "q"], 100))
Y = 3 * FRAME.a * (FRAME.g == "q") + FRAME.b + FRAME.c / 2 + rng.normal(size=200)
NEW_ROWS = FRAME.head(3).assign(order_id=[7001, 7002, 7003], shop=["Quay", "Mill", "Pier"], note=list("xxy"))


@pytest.fixture(scope="module")
def result():
    return regstudio.fit(FRAME.assign(y=Y), formula="y ~ a * g + b + c + d")


@pytest.fixture
def project_path(result, tmp_path):
    inputs = PredictionInputs(table=from_frame(NEW_ROWS))
    OpenedProject(replace(result.project, prediction_inputs=inputs)).save(tmp_path / "p.regstudio")
    return tmp_path / "p.regstudio"


def build_brief(run):
    return build_document(ReportContext((run,), run), ReportChoices(brief=True), Task())


@pytest.mark.parametrize(("y", "model"), [(Y, "ols"), (Y > 0, "glm"), (Y, "tree")])
def test_a_brief_has_two_pages_and_one_chart(qapp, y, model):
    document = build_brief(regstudio.fit(FRAME.assign(y=y), target="y", model=model).run)
    assert [len(layout_pages(document, paper, Task())) for paper in ("A4", "Letter")] == [2, 2]
    assert sum(isinstance(block, Figure) for section in document.sections for block in section.blocks) == 1


def test_a_brief_states_the_held_out_errors(result):
    errors = np.sort(np.abs(Y - result.run.cv_predicted[0]))
    accuracy = next(
        block for block in build_brief(result.run).sections[1].blocks if isinstance(block, Bullets)
    )
    assert (
        f"off by {errors.mean():.3g} on average, and by at most {errors[179]:.3g} in 9" in accuracy.items[1]
    )


def test_a_brief_of_the_baseline_says_that_it_has_no_findings():
    findings, _ = build_brief(regstudio.fit(FRAME.assign(y=Y), target="y", model="mean").run).sections
    assert findings.blocks[-1].text == "No predictor has an effect to state."


def test_the_command_line_writes_a_brief(project_path, tmp_path):
    assert main(["report", str(project_path), "--brief", "--output", str(tmp_path / "b.docx")]) == 0
    texts = [paragraph.text for paragraph in docx.Document(tmp_path / "b.docx").paragraphs]
    assert texts[0] == "What drives y" and {"Findings", "Accuracy", "Cautions"} <= set(texts)
    assert any(text.startswith("a matters where g is q, and hardly where it is p.") for text in texts)


@pytest.mark.parametrize(
    ("dropped", "name", "expected"),
    [
        ([], None, "shop"),
        (["shop"], None, "order_id"),
        (["shop", "order_id"], None, None),
        ([], "Note", "note"),
        ([], "absent", "shop"),
        ([], "", None),
    ],
)
def test_the_label_is_the_chosen_column_or_a_distinct_name(result, dropped, name, expected):
    column = select_label_column(result.run, from_frame(NEW_ROWS.drop(columns=dropped)), name)
    assert (column and column.name) == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--raw-rows"], ["shop", "Quay"]),
        (["--raw-rows", "--label", "order_id"], ["order_id", "7001"]),
        (["--raw-rows", "--label", ""], ["Row", "1"]),
        ([], ["Row", "1"]),
    ],
)
def test_a_report_leads_with_the_label_only_with_raw_rows(project_path, tmp_path, arguments, expected):
    path = tmp_path / "r.docx"
    assert (
        main(["report", str(project_path), "--section", "predictions", "--output", str(path), *arguments])
        == 0
    )
    document = docx.Document(path)
    assert [row.cells[0].text for row in document.tables[0].rows[:2]] == expected
    assert ("Quay" in document.element.xml) == bool(arguments)


@pytest.mark.parametrize(
    ("options", "message"), [({"label": "shop"}, "raw_rows"), ({"label": "shp", "raw_rows": True}, "'shop'")]
)
def test_an_unusable_label_is_rejected(project_path, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        regstudio.open_project(project_path).report(tmp_path / "r.html", **options)


def test_predictions_lead_with_the_chosen_label(result, project_path, tmp_path):
    assert result.predict(NEW_ROWS, label="shop").columns[0] == "shop"
    NEW_ROWS.to_csv(rows_path := tmp_path / "rows.csv", index=False)
    output_path = tmp_path / "out.csv"
    assert (
        main(["predict", str(project_path), str(rows_path), "--label", "shop", "--output", str(output_path)])
        == 0
    )
    assert pd.read_csv(output_path).iloc[:, 0].tolist() == ["Quay", "Mill", "Pier"]


def test_the_label_and_the_brief_are_saved(result, tmp_path):
    inputs, choices = PredictionInputs(label_column="shop"), ReportChoices(brief=True)
    OpenedProject(replace(result.project, prediction_inputs=inputs, report=choices)).save(
        tmp_path / "p.regstudio"
    )
    project = regstudio.open_project(tmp_path / "p.regstudio").project
    assert (project.prediction_inputs.label_column, project.report.brief) == ("shop", True)
