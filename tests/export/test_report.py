import os
import re
import subprocess
import sys
from html.parser import HTMLParser

import docx
import numpy as np
import openpyxl
import pandas as pd
import pypdf
import pytest

from regstudio.core.errors import Cancelled, InputError
from regstudio.core.task import Task
from regstudio.data.formula.syntax import quote_name
from regstudio.data.readers import read_file
from regstudio.export import REPORT_FORMATS, write_report
from regstudio.report.options import ReportChoices
from tests.export.analyses import fit_formula

NAMES = ["<script>x</script>", "=1+1", "a_b%", "say \"hi\" & 'bye'", "Größe", "房屋面积"]
CHOICES = ReportChoices(
    title="{{ 7 * 7 }} <b>价格</b>", author="Zoë", notes="=2+2\x07 <i>note", row_sheets=True
)
BRIEF_CHOICES = ReportChoices(sections=("data", "repeating"))

pytestmark = pytest.mark.usefixtures("qapp")


class HtmlPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def extract_text(path):
    if path.suffix == ".html":
        return HtmlPage(path).text
    if path.suffix == ".pdf":
        return " ".join(page.extract_text() for page in pypdf.PdfReader(path).pages)
    if path.suffix == ".docx":
        return " ".join(docx.Document(path).element.body.xpath("//w:t/text()"))
    return " ".join(
        str(cell) for sheet in openpyxl.load_workbook(path) for row in sheet.values for cell in row
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, len(NAMES))), columns=NAMES)
    frame["kind"] = rng.choice(["=SUM(A1)", "two\nlines"], 60)
    frame["y"] = frame[NAMES].sum(axis=1) + rng.normal(size=60)
    frame.to_csv(path := tmp_path_factory.mktemp("private") / "odd.csv", index=False)
    return fit_formula(read_file(path), f"y ~ {' + '.join(map(quote_name, NAMES))} + kind")


@pytest.fixture(scope="module")
def reports(run, tmp_path_factory):
    paths = {suffix: tmp_path_factory.mktemp("out") / f"report{suffix}" for suffix in REPORT_FORMATS}
    for path in paths.values():
        write_report(path, [run], run, CHOICES, Task(jobs=1))
    return paths


@pytest.mark.parametrize("suffix", [".html", ".pdf", ".docx", ".xlsx"])
def test_user_text_is_preserved_and_the_directory_is_omitted(suffix, reports, run):
    text = "".join(extract_text(reports[suffix]).split())
    for expected in (
        *NAMES,
        CHOICES.title,
        CHOICES.author,
        "<i>note",
        "kind[two lines]",
        run.dataset.source.sha256,
    ):
        assert "".join(expected.split()) in text
    assert "private" not in text


def test_html_escapes_user_markup_and_is_self_contained(reports):
    page = HtmlPage(reports[".html"])
    assert {"svg", "table", "h2"} <= page.tags and not {"script", "b", "i", "link"} & page.tags
    assert all(link.startswith(("#", "data:image/png")) for link in page.links)


def test_word_has_real_headings_and_tables(reports, run):
    file = docx.Document(reports[".docx"])
    headings = [paragraph.text for paragraph in file.paragraphs if paragraph.style.name == "Heading 1"]
    assert headings[:3] == ["Summary", "Notes", "Data and preparation"]
    table = next(table for table in file.tables if table.cell(0, 1).text == "Estimate")
    assert [cell.text for cell in table.columns[0].cells][2 : 2 + len(NAMES)] == NAMES
    assert table.rows[0]._tr.xpath("w:trPr/w:tblHeader") and len(file.inline_shapes) > 8
    assert (file.core_properties.author, file.core_properties.title) == (CHOICES.author, CHOICES.title)


def test_excel_holds_numbers_and_no_formula_outside_the_calculator(reports, run):
    book = openpyxl.load_workbook(reports[".xlsx"])
    x, y = np.column_stack([np.ones(48), run.training_data.x]), run.training_data.y
    coefficients = np.linalg.lstsq(x, y)[0]
    assert [cell.value for cell in book["Coefficients"]["B"][1:9]] == pytest.approx(coefficients)
    assert book["Scores"]["D2"].value == pytest.approx(np.sqrt(np.mean((y - x @ coefficients) ** 2)))
    rows = pd.DataFrame(list(book["Fitted rows"].values)[1:], columns=next(book["Fitted rows"].values))
    assert list(rows["row"]) == list(range(1, 61)) and "kind" not in rows
    assert list(rows["residual"][rows["used for"] == "training"]) == pytest.approx(y - x @ coefficients)
    formulas = [
        (sheet.title, cell.value) for sheet in book for row in sheet for cell in row if cell.data_type == "f"
    ]
    assert {title for title, _ in formulas} == {"Calculator"}
    assert not any("SUM(A1)" in formula for _, formula in formulas)


def test_rows_are_left_out_of_excel_unless_asked_for(run, tmp_path):
    write_report(path := tmp_path / "report.xlsx", [run], run, BRIEF_CHOICES, Task())
    assert "Fitted rows" not in openpyxl.load_workbook(path).sheetnames


@pytest.mark.parametrize(("paper", "points"), [("A4", (595, 842)), ("Letter", (612, 792))])
def test_a_pdf_has_its_paper_and_page_numbers(paper, points, run, tmp_path):
    choices = ReportChoices(sections=("coefficients",), paper=paper)
    write_report(path := tmp_path / "report.pdf", [run], run, choices, Task())
    pages = pypdf.PdfReader(path).pages
    for number, page in enumerate(pages, 1):
        assert (page.mediabox.width, page.mediabox.height) == pytest.approx(points, abs=1)
        assert re.search(rf"Page\s+{number}\s+of\s+{len(pages)}", page.extract_text())
        assert not page.images


@pytest.mark.parametrize("suffix", [".html", ".pdf", ".docx", ".xlsx"])
def test_cancelling_leaves_the_old_file(suffix, run, tmp_path):
    (path := tmp_path / f"report{suffix}").write_text("old")
    task = Task(lambda fraction, message: task.cancel() if fraction >= 0.6 else None)
    with pytest.raises(Cancelled):
        write_report(path, [run], run, BRIEF_CHOICES, task)
    assert path.read_text(encoding="utf-8") == "old" and os.listdir(tmp_path) == [path.name]


@pytest.mark.parametrize(
    ("name", "message"),
    [("nowhere/report.pdf", "folder does not exist"), ("report.odt", r"End its name with \.html")],
)
def test_invalid_output_path_raises_input_error(name, message, run, tmp_path):
    with pytest.raises(InputError, match=message):
        write_report(tmp_path / name, [run], run, BRIEF_CHOICES, Task())


def test_a_report_never_replaces_its_data(sales_file, tmp_path):
    pd.read_csv(sales_file).to_excel(path := tmp_path / "sales.xlsx", index=False)
    run, before = fit_formula(read_file(path), "price ~ area"), path.read_bytes()
    with pytest.raises(InputError, match="holds the data"):
        write_report(path, [run], run, BRIEF_CHOICES, Task())
    assert path.read_bytes() == before


def test_the_command_line_needs_no_display(sales_file, tmp_path):
    hidden = ("QT_QPA_PLATFORM", "DISPLAY", "WAYLAND_DISPLAY")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    command = ["fit", sales_file, "--formula", "price ~ area", "--report", tmp_path / "report.pdf"]
    subprocess.run(
        [sys.executable, "-m", "regstudio", *command], env=environment, check=True, capture_output=True
    )
    assert "Regressionanalysisofprice" in "".join(extract_text(tmp_path / "report.pdf").split())
