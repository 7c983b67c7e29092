import hashlib

import pytest

from regstudio.core.errors import InputError
from regstudio.data.readers import read_text
from tests.data.cells import get_cells, get_contents, has_note

CLEAN = "city,price,rooms\nKöln,1200.5,3\nZürich,-80.25,2\nKöln,13000,5\nMálaga,7.5,1\n"
BODY = CLEAN.partition("\n")[2]
TABLE = {
    "city": ["Köln", "Zürich", "Köln", "Málaga"],
    "price": [1200.5, -80.25, 13000, 7.5],
    "rooms": [3, 2, 5, 1],
}


def make_quoted_csv(quote, separator=","):
    return "".join(
        separator.join(quote + x + quote for x in line.split(",")) + "\n" for line in CLEAN.split()
    )


CASES_WITHOUT_NOTES = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "runs of spaces": "  " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "quoted": make_quoted_csv('"'),
    "single quotes": make_quoted_csv("'"),
    "space before quotes": make_quoted_csv('"', ", "),
    "quoted among spaces": make_quoted_csv('"', "  "),
    "padded": CLEAN.replace(",", " , "),
    "blank rows": "\n\n" + CLEAN.replace("2\n", "2\n\n,,\n   \n") + ",,\n,,\n\n",
    "blank columns": "".join(f",{line.replace(',', ',,', 1)},\n" for line in CLEAN.split()),
    "separator after the data only": "city,price,rooms\n" + BODY.replace("\n", ",\n"),
    "utf-8 with a mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308", 1),
}
CASES_WITH_NOTES = {
    "cp1252": (CLEAN.encode("cp1252"), "cp1252"),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), "decimal comma"),
    "title": ("Rents of 2024\n\n" + CLEAN, "Rents of 2024"),
    "padded title": ("Rents,,\n2/16/2024,,\n,,\n" + CLEAN, "Rents"),
    "title with commas": ("Rents, by city, in euros\n\n" + CLEAN, "Rents"),
    "export details": ("Exported,2024-01-05\nRows,4\n" + CLEAN, "Exported"),
    "comments": ("# made by hand, twice, on Monday\n" + CLEAN, "made by hand"),
    "sep line": ("sep=;\n" + CLEAN.replace(",", ";"), "sep="),
    "code fence": (f"```csv\n{CLEAN}```\n", "```"),
    "group names": ("Place,Flat,Flat\n" + CLEAN, "Place"),
    "units": ("city,price,rooms\n,(EUR),(count)\n" + BODY, "(EUR)"),
    "dashes for units": ("city,price,rooms\n-,-,-\n" + BODY, "below the header"),
    "notes below": (CLEAN + "\nSource: a survey, in two parts, by post, 2024\n* provisional\n", "Source"),
    "plain words below": (CLEAN + "\nn = 4\n", "n = 4"),
    "padded notes below": (CLEAN + "Notes,,\nAsked by post,,\n", "by post"),
    "totals": (CLEAN + "Total,14127.75,11\n", "Row 5"),
    "totals and a note": (CLEAN + "Total,14127.75,11\nNote: rounded\n", "Row 5"),
    "unlabelled totals": (CLEAN + ",14127.75,11\n", "Row 5"),
    "means": (CLEAN + "Average,3531.94,2.75\n", "Row 5"),
    "header again": (CLEAN.replace("2\n", "2\ncity,price,rooms\n"), "repeat"),
}


@pytest.mark.parametrize("content", CASES_WITHOUT_NOTES.values(), ids=CASES_WITHOUT_NOTES)
def test_usual_ways_of_saving_read_alike_and_need_no_note(read_table, content):
    dataset = read_table(content)
    assert get_contents(dataset) == TABLE
    assert dataset.notes == ()


@pytest.mark.parametrize(("content", "word"), CASES_WITH_NOTES.values(), ids=CASES_WITH_NOTES)
def test_what_surrounds_a_table_is_skipped_and_noted(read_table, content, word):
    dataset = read_table(content)
    assert get_contents(dataset) == TABLE
    assert has_note(dataset, word)


def test_chinese_text(read_table):
    text = "地区,产值\n北京市,1.5\n天津市,2.5\n北京市,4\n"
    assert get_cells(read_table(text.encode("gb18030"))["地区"]) == ["北京市", "天津市", "北京市"]


def test_the_source_records_the_file_and_the_options(read_table):
    source = read_table(CLEAN, missing=["-1"]).source
    assert source.sha256 == hashlib.sha256(CLEAN.encode()).hexdigest()
    assert (source.name, source.options) == ("table.csv", {"missing": ["-1"]})


def test_a_table_without_a_header_keeps_its_first_row(read_table):
    assert list(get_contents(read_table(BODY)).values()) == list(TABLE.values())
    assert read_table(BODY, header_row=1).names == ("Köln", "1200.5", "3")
    assert read_table(CLEAN, header_row=0).row_count == 5


@pytest.mark.parametrize("header", ["land,2021,2022", "0,1,2", "900,902,octane", ",a,b"])
def test_headers_with_numeric_or_empty_names(read_table, header):
    dataset = read_table(f"{header}\n1,5.5,6.5\n2,7.5,8\n3,1,2\n")
    assert dataset.names[1:] == tuple(header.split(",")[1:])
    assert dataset.row_count == 3


def test_details_above_two_columns(read_table):
    assert get_contents(read_table("Site,Leeds\nRows,3\n\nx,y\n1,2\n2,4\n3,7\n")) == {
        "x": [1, 2, 3],
        "y": [2, 4, 7],
    }


@pytest.mark.parametrize("first_row", ["a,oops,1", "a,,", "a,NA,NA", "a,n/a,oops", "a,oops,oops"])
def test_a_first_row_with_invalid_cells_is_data(read_table, first_row):
    dataset = read_table(f"g,x,y\n{first_row}\nb,2.5,3\na,3.5,4\nb,1,9\n")
    assert (dataset.names, dataset.row_count) == (("g", "x", "y"), 4)


@pytest.mark.parametrize(
    "last_row", ["Average,4,1", "Bonn,,", "Total Eclipse,3,1", "United States of America,,", "Bonn,x,y"]
)
def test_a_last_row_that_only_resembles_a_footer_is_data(read_table, last_row):
    assert read_table(CLEAN + last_row + "\n").row_count == 5


def test_totals_can_be_kept_and_subtotals_are_pointed_out(read_table):
    assert read_table(CLEAN + "Total,14127.75,11\n", keep_totals=True).row_count == 5
    assert has_note(read_table(CLEAN.replace("2\n", "2\nSubtotal,1120.25,5\n")), "Subtotal", "row 3")


def test_repeated_and_padded_names(read_table):
    assert read_table(" a ,a,,a_2\n1,2,3,4\n5,6,7,9\n").names == ("a", "a_3", "column_3", "a_2")


def test_row_names_as_r_and_pandas_write_them_are_no_predictors(read_table):
    for text in ('"x" "y"\n"1" 2.5 3\n"2" 4.5 1\n"3" 1 7\n', ",x,y\n0,2.5,3\n1,4.5,1\n2,1,7\n"):
        dataset = read_table(text)
        assert get_cells(dataset["x"]) == [2.5, 4.5, 1]
        assert dataset.columns[0].exclusion_reason == "identifier"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n2,25\n", [1.5, 2.25]),
        ("x\nNew York\nSan José\n", ["New York", "San José"]),
        ("x\n1\n2\n", [1, 2]),
    ],
)
def test_one_column(read_table, text, expected):
    assert get_contents(read_table(text)) == {"x": expected}


def test_quotes_hold_separators_and_line_breaks(read_table):
    text = 'a,b\n"one, ""two""\nthree",1\n5" pipe,2\nO\'Neil,3\n'
    assert get_cells(read_table(text)["a"]) == ['one, "two"\nthree', '5" pipe', "O'Neil"]


def test_uneven_rows_are_never_shifted_into_other_columns(read_table):
    dataset = read_table("g,x,y\na,1,2\nb,1,500,3\na,4\nb,5,6\na,7,8\n")
    assert get_contents(dataset) == {"g": list("ababa"), "x": [1, None, 4, 5, 7], "y": [2, None, None, 6, 8]}
    assert has_note(dataset, "do not match", "row 2")
    assert has_note(dataset, "fewer cells", "row 3")
    assert get_cells(read_table("g x y\na 1 2\nb 7\na 3 4\nb 5 6\n")["x"]) == [1, None, 3, 5]


def test_pasted_cells():
    assert get_contents(read_text("full name\tpay\r\nAnn, Lee\t1,5\r\nBo\t2,25\r\n")) == {
        "full name": ["Ann, Lee", "Bo"],
        "pay": [1.5, 2.25],
    }


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("a,b\n", {}, "is empty"),
        ('a,b\n1,x\n2,"open\n3,y\n', {}, "never closed"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", {}, "2 names"),
        ("<html><table></table></html>", {}, "web page"),
        (bytes(range(256)) * 9, {}, "not a table"),
        ("a\né\n".encode("cp1252"), {"encoding": "utf-8"}, "not utf-8"),
        (CLEAN, {"header_row": 40}, "Row 40"),
        (CLEAN, {"kinds": {"prise": "text"}}, "Did you mean 'price'"),
        (CLEAN, {"sheet": "A"}, "not a workbook"),
        (CLEAN, {"separator": "::"}, "separator"),
        (CLEAN, {"encoding": "rot13"}, "no encoding"),
    ],
)
def test_bad_input_is_named(read_table, content, options, message):
    with pytest.raises(InputError, match=message):
        read_table(content, **options)


@pytest.mark.parametrize("stem", ["", "customer number ", "ü"])
def test_many_distinct_labels_are_sorted_and_joined(read_table, stem):
    labels = [f"{stem}k{n * 7919 % 12_000:x}{'-long-tail' * (n % 3)}{n % 5}" for n in range(12_000)]
    labels += [labels[5], f"{stem}k", f"{stem}k000000000b", f"{stem}k000000000a"]
    column = read_table("name,x\n" + "".join(f"{label},1\n" for label in labels))["name"]
    assert column.levels == tuple(sorted(set(labels)))
    assert [column.levels[code] for code in column.values] == labels


@pytest.mark.parametrize("separator", [";", "|", "\t"])
def test_a_comma_in_every_row_is_not_the_separator(read_table, separator):
    dataset = read_table("Smith, John;139\nLee, Ann;738\nSmith, John;742\n".replace(";", separator))
    assert [get_cells(column) for column in dataset.columns] == [
        ["Smith, John", "Lee, Ann", "Smith, John"],
        [139, 738, 742],
    ]
