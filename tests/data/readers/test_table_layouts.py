"""Row names, preambles, headers of several rows, stacked tables, notes and worksheet markup."""

import zipfile

import numpy as np
import openpyxl
import pytest

from regstudio.core.errors import InputError
from regstudio.data.readers import ReadOptions, read_file
from regstudio.data.readers.text import delimited, encoding
from tests.data.cells import get_cells, get_contents, has_note
from tests.data.readers.layouts import write_text, write_workbook

BODY = [[f"shop{index}", 1.5 * index, index * 7 % 11] for index in range(12)]
HEADER = ["shop", "x", "y"]
TABLE = dict(zip(HEADER, map(list, zip(*BODY, strict=True)), strict=True))


@pytest.fixture
def read_fault(shared_data):
    return lambda name, **options: read_file(shared_data / "faults" / "files" / name, ReadOptions(**options))


@pytest.fixture(params=["csv", "xlsx"])
def read_rows(request, tmp_path):
    def write_and_read(rows, **options):
        path = tmp_path / f"table.{request.param}"
        write_text(path, rows, ";") if request.param == "csv" else write_workbook(path, rows)
        return read_file(path, ReadOptions(**options))

    return write_and_read


def test_row_names_with_a_sparse_last_column(read_fault):
    for options in ({}, {"header_row": 1}):
        dataset = read_fault("row_names.csv", **options)
        coefficients = np.polyfit(dataset["x"].values, dataset["y"].values, 1)
        assert coefficients == pytest.approx([2.9903, 0.0488], abs=1e-4)
        assert dataset.columns[0].exclusion_reason == "identifier"


@pytest.mark.parametrize("labels", [['"1"', '"2"', '"3"'], ['"17"', '"4"', '"9"']])
def test_quoted_row_names_with_a_blank_last_column(read_table, labels):
    text = '"x","z"\n' + "".join(f"{label},{x},\n" for label, x in zip(labels, (5, 8, 6), strict=True))
    assert get_cells(read_table(text)["x"]) == [5, 8, 6]


def test_ambiguous_row_names_are_a_question(read_table):
    text = "x,y\nAnn,2,\nBob,5,late\nCy,4,\n"
    with pytest.raises(InputError, match="--row-names or --no-row-names"):
        read_table(text)
    with pytest.raises(InputError, match="one cell more"):
        read_table('"x","y"\n"Ann",2,\n"Bob",5,\n')
    assert get_cells(read_table(text, row_names=True)["x"]) == [2, 5, 4]
    assert get_cells(read_table(text, row_names=False)["y"]) == [2, 5, 4]


def test_two_tables(read_fault):
    first = read_fault("two_tables.csv")
    assert first.row_count == 36
    assert np.polyfit(first["A"].values, first["B"].values, 1)[0] == pytest.approx(0.49724, abs=1e-5)
    assert has_note(first, "'Table 2' ('Yearly figures')", "--sheet")
    assert get_cells(read_fault("two_tables.csv", sheet="table 2")["B"]) == [35, -30, 50]
    assert get_cells(read_fault("two_tables.csv", header_row=42)["B"]) == [35, -30, 50]
    assert read_fault("two_tables.csv", single_table=True).row_count > 38
    with pytest.raises(InputError, match="has 2 tables"):
        read_fault("two_tables.csv", sheet="Table 3")


@pytest.mark.parametrize("second_table", ["a,b\n1,2\n3,5\n", "a,b,c\n1,2,0\n3,5,1\n"])
def test_a_second_table_far_below_the_head(read_table, monkeypatch, second_table):
    monkeypatch.setattr(encoding, "_CHUNK_BYTES", 1001)
    monkeypatch.setattr(delimited, "_MAX_SEARCHED_BYTES", 1001)
    text = "x,y\n" + "".join(f"{index},{index % 7}\n" for index in range(900)) + "\n" + second_table
    assert get_cells(read_table(text)["x"]) == list(range(900))
    assert get_cells(read_table(text, sheet="Table 2")["b"]) == [2, 5]


def test_a_second_table_far_below_a_table_of_labels(read_table, monkeypatch):
    monkeypatch.setattr(delimited, "_MAX_SEARCHED_BYTES", 1001)
    assert read_table("g,h\n" + "a,b\nc,d\n" * 400 + "\nx,y\n1,2\n3,5\n").row_count == 800


def test_a_blank_row_within_the_header(read_rows):
    assert get_contents(read_rows([HEADER, [], ["", "(kg)", "(cm)"], [], *BODY])) == TABLE


def test_a_quoted_blank_line_does_not_shift_the_second_table(read_table):
    text = 'note,x\n"one\n\ntwo",1\nthree,2\nfour,4\n\na,b\n1,2\n3,5\n'
    assert get_cells(read_table(text)["x"]) == [1, 2, 4]
    assert get_contents(read_table(text, sheet="Table 2")) == {"a": [1, 3], "b": [2, 5]}


def test_metadata_above_is_not_the_default_table(read_rows):
    metadata = [["Station", "Leeds"], ["Latitude", 53.8], ["Longitude", -1.5], ["Height", 88], []]
    assert get_contents(read_rows([*metadata, HEADER, *BODY])) == TABLE
    metadata = [["latitude", "longitude", "height"], [53.8, -1.5, 88], []]
    assert get_contents(read_rows([*metadata, HEADER, *BODY])) == TABLE


def test_a_header_repeated_after_a_page_break_continues_the_table(read_rows):
    assert get_contents(read_rows([HEADER, *BODY[:6], [], HEADER, *BODY[6:]])) == TABLE


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("qualtrics.csv", ("ResponseId", "Q1", "Q2")),
        ("surveymonkey.csv", ("RespondentID", "Do you cycle?", "Do you own a car?", "Area")),
    ],
)
def test_extra_header_rows_are_not_data(read_fault, name, expected):
    dataset = read_fault(name)
    assert (dataset.names, dataset.row_count) == (expected, 30)
    assert read_fault(name, header_row=1, header_row_count=1).row_count > 30


@pytest.mark.parametrize(
    ("header_rows", "expected"),
    [
        ([["", "Sales", "", "Cost", ""], ["shop", *"abab"]], ["Sales a", "Sales b", "Cost a", "Cost b"]),
        (
            [["shop", "Sales", "", "Tax", "Cost"], ["", "a", "b", "", ""]],
            ["Sales a", "Sales b", "Tax", "Cost"],
        ),
        ([["", 2023, "", 2024, ""], ["shop", *"abab"]], ["2023 a", "2023 b", "2024 a", "2024 b"]),
        (
            [["shop", "In", "", "Out", ""], ["", 2023, 2024, 2023, 2024]],
            ["In 2023", "In 2024", "Out 2023", "Out 2024"],
        ),
        ([["", *"AABB"], ["", *"xyxy"], ["shop", "", "", "", ""]], ["A x", "A y", "B x", "B y"]),
    ],
)
def test_group_names_are_joined(read_rows, header_rows, expected):
    dataset = read_rows([*header_rows, *(row + row[1:] for row in BODY)])
    assert (list(dataset.names), dataset.row_count) == (["shop", *expected], len(BODY))


def test_choices_below_a_question_that_spans_several_columns(read_rows):
    rows = [["id", "Transport", "", "Age"], ["", "Bus", "Car", "Open response"]]
    dataset = read_rows(rows + [[500 + n, "Bus" * (n % 2), "Car" * (n % 3 == 0), 20 + n] for n in range(9)])
    assert (dataset.names, dataset.row_count) == (("id", "Transport Bus", "Transport Car", "Age"), 9)
    rows = [["id", "Do you cycle?"], ["", "Response"]]
    assert read_rows(rows + [[500 + n, ["yes", "no"][n % 2]] for n in range(5)]).row_count == 5


@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *BODY[:6], [], ["shop99", "absent", "absent"], *BODY[6:]],
        [[*HEADER, "z"], ["shop99", "low", "low", ""], *(row + row[-1:] for row in BODY)],
    ],
)
def test_markers_among_numbers_are_no_header(read_rows, rows):
    assert read_rows(rows).row_count == len(BODY) + 1


def test_a_second_table_of_one_row(read_rows):
    assert get_contents(read_rows([HEADER, *BODY, [], ["year", "low", "high"], ["last", 1, 2]])) == TABLE


def test_a_long_key_value_list_directly_above_the_header(read_rows):
    assert get_contents(read_rows([*([f"key{n}x", n] for n in range(80)), HEADER, *BODY])) == TABLE


def test_descriptions_above_labels_only(read_rows):
    rows = [["Q1", "Q2"], ["Do you cycle to work?", "Which area do you live in?"]]
    dataset = read_rows(rows + [["yes", "town"], ["no", "country"], ["no", "town"]] * 5)
    assert (dataset.names, dataset.row_count) == (("Q1", "Q2"), 15)


def test_comments_and_prose_above_space_separated_numbers(read_fault):
    dataset = read_fault("hash_comments.txt")
    assert (dataset.row_count, [column.kind for column in dataset.columns]) == (60, ["numeric"] * 3)
    dataset = read_fault("prose_preamble.txt")
    assert (dataset.row_count, dataset.names) == (30, ("yyyy", "mm", "tmax", "tmin", "af", "rain", "sun"))
    assert get_cells(dataset["rain"]) == list(range(20, 50))
    assert get_cells(dataset["sun"])[3:] == list(range(53, 80))
    assert has_note(dataset, "Provisional")


def test_a_long_comment_block_and_comments_among_the_rows(read_table):
    text = "# a remark, with a comma\n" * 400 + "x,y,z\n1,2,3\n4,6,5\n# restarted\n7,8,1\n2,2,9\n3,1,1\n"
    assert get_cells(read_table(text)["x"]) == [1, 4, 7, 2, 3]


@pytest.mark.parametrize(
    "notes",
    [
        [[], ["", "checked", ""], ["", "", 41.5], ["", "", "", "", "see the annex"]],
        [["", "", "estimated"], ["", "ask Finance", ""]],
        [[], ["Mean", 8.25, 5], ["SD", 5.4, 3.3]],
        [[], ["Prepared by", "Finance", ""], [], ["", "Rows", 12]],
    ],
)
def test_scattered_notes_are_skipped_and_can_be_kept(read_rows, notes):
    dataset = read_rows([HEADER, *BODY, *notes])
    assert get_contents(dataset) == TABLE
    assert has_note(dataset, "below the table")
    assert read_rows([HEADER, *BODY, *notes], keep_totals=True).row_count > len(BODY)


@pytest.mark.parametrize("last_row", [["shop12", "absent", 3], ["shop12", "", ""], ["", 4.5, 3]])
def test_an_incomplete_row_after_a_blank_one_is_data(read_rows, last_row):
    assert read_rows([HEADER, *BODY, [], last_row]).row_count == len(BODY) + 1


def test_merged_labels_fill_down(read_fault):
    dataset = read_fault("merged_groups.xlsx")
    assert (dataset.row_count, dataset["region"].missing_count) == (60, 0)
    assert get_cells(dataset["region"])[:4] == ["North"] * 4
    assert read_fault("merged_groups.xlsx", ignore_merged_cells=True)["region"].missing_count == 45


def test_only_merged_blank_cells_are_filled(tmp_path):
    def merge_cells(sheet):
        sheet.merge_range("B3:B4", "a")
        sheet.merge_range("B8:C10", "Source: a survey")

    rows = [[], ["", "g", "x"], ["", "", 1], ["", "", 5], ["", "b", 2], ["", "", 7]]
    dataset = read_file(write_workbook(tmp_path / "table.xlsx", rows, merge_cells))
    assert get_contents(dataset) == {"g": ["a", "a", "b", None], "x": [1, 5, 2, 7]}


def test_hidden_rows_are_reported_and_can_be_skipped(tmp_path):
    def hide_cells(sheet):
        for row in (2, 3, 40):
            sheet.set_row(row, options={"hidden": True})
        sheet.set_column("C:C", options={"hidden": True})

    dataset = read_file(path := write_workbook(tmp_path / "table.xlsx", [HEADER, *BODY], hide_cells))
    assert get_contents(dataset) == TABLE
    assert has_note(dataset, "2 hidden rows", "3 and 4") and has_note(dataset, "Hidden columns", "'y'")
    visible = read_file(path, ReadOptions(skip_hidden_rows=True))
    assert get_cells(visible["x"]) == TABLE["x"][:1] + TABLE["x"][3:]


def test_markup_of_an_opendocument_sheet(tmp_path):
    def make_row(first_cell, number, attributes=""):
        number_cell = f'<table:table-cell office:value-type="float" office:value="{number}"/>'
        return f"<table:table-row{attributes}>{first_cell}{number_cell}</table:table-row>"

    def make_cell(text, attributes=""):
        content = f"<text:p>{text}</text:p>"
        return f'<table:table-cell office:value-type="string"{attributes}>{content}</table:table-cell>'

    rows = f"<table:table-row>{make_cell('g')}{make_cell('x')}</table:table-row>"
    rows += make_row(make_cell("a", ' table:number-rows-spanned="2"'), 1)
    rows += make_row("<table:covered-table-cell/>", 5) + make_row(
        make_cell("b"), 2, ' table:visibility="filter"'
    )
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path := tmp_path / "table.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    dataset = read_file(path)
    assert get_contents(dataset) == {"g": ["a", "a", "b"], "x": [1, 5, 2]}
    assert has_note(dataset, "1 hidden row")


def test_formulas_without_a_stored_value(read_fault, tmp_path):
    assert has_note(read_fault("uncomputed_formulas.xlsx"), "10 formulas have no stored value", "B22")
    book = openpyxl.Workbook()
    for row in (["x"], ["=1+1"], ["=2+2"]):
        book.active.append(row)
    book.save(path := tmp_path / "formulas.xlsx")
    with pytest.raises(InputError, match="2 formulas have no stored value"):
        read_file(path)


@pytest.mark.parametrize(("stored", "expected"), [([0, 0, 0], [None] * 3), ([0, 10, 4], [0, 10, 4])])
def test_placeholder_zeros_are_not_results(tmp_path, stored, expected):
    def write_formulas(sheet):
        for row, value in enumerate(stored, 1):
            sheet.write_formula(row, 1, f"=2*A{row + 1}", None, value)

    dataset = read_file(write_workbook(tmp_path / "table.xlsx", [["x", "y"], [0], [5], [2]], write_formulas))
    assert get_cells(dataset["y"]) == expected


def test_a_counter_is_no_default_predictor(read_fault, read_table):
    assert read_fault("order_column.csv")["Order"].exclusion_reason == "identifier"
    for name, values, expected in [
        ("Lfd. Nr.", "1234", "identifier"),
        ("Obs", "0123", "identifier"),
        ("序号", "3142", "identifier"),
        ("Order", "1324" + "4", None),
        ("day", "1234", None),
    ]:
        text = f"{name},y\n" + "".join(f"{value},{index**2}.5\n" for index, value in enumerate(values))
        assert read_table(text)[name].exclusion_reason == expected
