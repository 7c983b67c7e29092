"""Multi-block text files, tested with a reduced block size."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from regstudio.core import limits
from regstudio.core.errors import Cancelled, InputError
from regstudio.core.task import Task
from regstudio.data.readers import read_file
from regstudio.data.readers.text import delimited, encoding, parallel_parser
from tests.data.cells import get_cells, has_note


@pytest.fixture(autouse=True, params=["kernel", "arrow"])
def _small_chunks(monkeypatch, request):
    monkeypatch.setattr(delimited, "_MIN_KERNEL_BYTES", 0 if request.param == "kernel" else 10**9)
    monkeypatch.setattr(encoding, "_CHUNK_BYTES", 1001)
    monkeypatch.setattr(parallel_parser, "_CHUNK_BYTES", 3000)
    monkeypatch.setattr(parallel_parser, "_CHUNK_BYTES_PER_COLUMN", 1)


def test_floats_are_exact(read_table):
    values = np.random.default_rng(0).normal(size=2000) * 10.0 ** np.linspace(-300, 300, 2000)
    dataset = read_table(
        "a;b\r\n" + "".join(f"{x!r};{repr(x).replace('.', ',')}\r\n" for x in values.tolist())
    )
    assert get_cells(dataset["a"]) == get_cells(dataset["b"]) == values.tolist()


def test_numbers_of_every_length_are_rounded_as_python_rounds_them(read_table):
    rng = np.random.default_rng(1)
    digits = ["".join(map(str, rng.integers(10, size=rng.integers(1, 19)))) for _ in range(6000)]
    texts = [f"{n % 10}.{fraction_digits}e{n % 60 - 45}" for n, fraction_digits in enumerate(digits)]
    texts[::300] = [
        "0.9007199254740993e16",
        "1.00000000000000011102230246251565",
        "-0.0",
        "1E+2",
        "5e-324",
    ] * 4
    assert get_cells(read_table("x\n" + "\n".join(texts))["x"]) == list(map(float, texts))


def test_late_rows_affect_type_and_encoding_detection(read_table):
    rows = [[f"{n}.50", f"{10_000 + n % 7}", f"{n}.25", "plain"] for n in range(3000)]
    for row in rows[400:]:
        row[0] = "code"
    rows[2500][1:] = ["02134", "oops", "Köln"]
    dataset = read_table(("a,zip,x,city\n" + "".join(",".join(row) + "\n" for row in rows)).encode("cp1252"))
    assert get_cells(dataset["a"])[:2] == ["0.50", "1.50"]
    assert [get_cells(dataset[name])[2500] for name in ("zip", "x", "city")] == ["02134", None, "Köln"]
    assert has_note(dataset, "'oops' (row 2,501)")


@pytest.mark.parametrize("column_index", [0, 1])
def test_one_padded_code_in_any_row_keeps_its_column_as_labels(read_table, column_index):
    for row_index in range(300, 700, 37):
        rows = [["12345", "12345", "1.05"] for _ in range(700)]
        rows[row_index][column_index] = "02134"
        dataset = read_table("a,b,x\n" + "".join(",".join(row) + "\n" for row in rows))
        assert (dataset.columns[column_index].levels, dataset["x"].kind) == (("02134", "12345"), "numeric")


def test_chunks_are_not_split_inside_quotes(read_table):
    texts = [f'line {n}\n"1",2\nend' if n % 3 else f'{n}" pipe' for n in range(1500)]
    raw_cells = (text if n % 3 == 0 else '"' + text.replace('"', '""') + '"' for n, text in enumerate(texts))
    assert (
        get_cells(
            read_table("n,text\n" + "".join(f"{n},{text}\n" for n, text in enumerate(raw_cells)))["text"]
        )
        == texts
    )


@pytest.mark.parametrize(
    "line",
    [
        '{}, "a, b", 7\n',
        '"{}","a, b","7"\n',
        '  {}  "a, b"\t7 \n',
        "{} ;a, b ; 7;;\n",
        '{},"a, b",7\n2.5,c\n',
    ],
    ids=["padded", "quoted", "spaced", "extra separators", "short"],
)
def test_irregular_rows(read_table, line):
    header = line.partition("\n")[0].format("x").replace("7", "y").rstrip(";") + "\n"
    dataset = read_table(header + "".join(line.format(n + 0.5) for n in range(600)))
    rows = [row for row in zip(*map(get_cells, dataset.columns), strict=True) if row != (2.5, "c", None)]
    assert rows == [(n + 0.5, "a, b", 7) for n in range(600)]
    assert dataset.row_count == 600 * line.count("\n")


def test_dates_that_repeat(read_table):
    dataset = read_table("day,x\n" + "01/01/2024,1\n,2\n" * 10_001 + "03/04/2024,3\n")
    assert get_cells(dataset["day"])[-3:] == ["2024-01-01", None, "2024-03-04"]
    assert "row 20,003" in str(dataset["day"].ambiguity)


def test_an_all_missing_row_is_kept_and_a_blank_row_is_dropped(read_table):
    dataset = read_table("a,b\n" + "1.5,2.5\n" * 900 + "NA,NA\n,\n7.5,8.5\n")
    assert get_cells(dataset["a"])[899:] == [1.5, None, 7.5]


def test_progress_cancel_and_cores(tmp_path):
    path, fractions = tmp_path / "long.csv", []
    path.write_text("a,b\n" + "".join(f"{n}.5,g{n % 9}\n" for n in range(5000)))
    serial_dataset = read_file(path, task=Task(lambda fraction, _: fractions.append(fraction), jobs=1))
    assert len(fractions) > 10 and fractions == sorted(fractions)
    assert list(map(get_cells, read_file(path, task=Task(jobs=3)).columns)) == list(
        map(get_cells, serial_dataset.columns)
    )
    task = Task(lambda fraction, _: fraction > 0.2 and task.cancel())
    with pytest.raises(Cancelled):
        read_file(path, task=task)


def test_limits_are_refused(read_table, monkeypatch):
    with pytest.raises(InputError, match="20,001 columns"):
        read_table((",".join(["1"] * 20_001) + "\n") * 2)
    monkeypatch.setattr(limits, "MAX_ROWS", 100)
    with pytest.raises(InputError, match="rows, and the limit is 100"):
        read_table("a,b\n" + "1,2\n" * 101)


def test_a_file_that_would_not_fit_in_memory_is_refused_before_it_is_parsed(read_table, monkeypatch):
    monkeypatch.setattr(limits, "get_available_memory", lambda: 10**6)
    monkeypatch.setattr(delimited, "parse_rows", None)
    with pytest.raises(InputError, match="of memory"):
        read_table("a,b,c,d\n" + "1,2,3,4\n" * 1_000_000)


@pytest.mark.parametrize("seed", range(6))
def test_any_mix_of_missing_values_blank_rows_quotes_and_line_ends(read_table, seed):
    rng = np.random.default_rng(seed)
    numbers = {"1.5": 1.5, "-20": -20, "": None, "NA": None}
    texts = {"": None, "a": "a", '"b,"': "b,", '"""c"""': '"c"', '"d\n"': "d", '5"': '5"', '""': None}
    cell_choices = [list(numbers), list(numbers), list(texts)[: 2 + seed]]
    rows = [["1.5", "-20", "a"]] * 20 + [
        [str(rng.choice(choices)) for choices in cell_choices] for _ in range(2000)
    ]
    ends = rng.choice(["\n", "\r\n", "\r"][: 1 + seed % 3], len(rows))
    dataset = read_table(
        "x,y,g\n" + "".join(",".join(row) + end for row, end in zip(rows, ends, strict=True)) + "1,2,a"
    )
    expected = [(numbers[x], numbers[y], texts[g]) for x, y, g in rows if x or y or texts[g]]
    assert list(zip(*map(get_cells, dataset.columns), strict=True)) == [*expected, (1, 2, "a")]


@pytest.mark.parametrize(
    "date_format", ["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S.%f"]
)
@pytest.mark.parametrize("invalid_date", ["", "2023-02-30", "0000-01-01"])
def test_iso_dates(read_table, date_format, invalid_date):
    seconds = np.random.default_rng(0).uniform(-3e9, 3e9, 300).tolist()
    texts = [(datetime(1970, 1, 1) + timedelta(seconds=offset)).strftime(date_format) for offset in seconds]
    days = [
        (datetime.strptime(text, date_format) - datetime(1970, 1, 1)) / timedelta(days=1) for text in texts
    ]
    texts[7], days[7] = invalid_date and invalid_date + texts[7][10:], np.nan
    dataset = read_table("at,x\n" + "".join(f"{text},1\n" for text in texts))
    np.testing.assert_allclose(dataset["at"].values, days, rtol=0, atol=1e-10)
    assert has_note(dataset, "not a date", "row 8") == bool(invalid_date)
