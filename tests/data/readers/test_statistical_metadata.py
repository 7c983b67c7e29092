"""Measures, value labels, weights and date formats of SPSS, SAS and Stata files."""

import struct

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import regstudio
from regstudio.data.column_types import convert_column, parse_cell
from regstudio.data.readers import ReadOptions, read_file, read_text
from regstudio.gui.prepare.edits import make_initial_request
from tests.data.cells import get_cells
from tests.data.script_reading import assert_script_reads_same

SPSS_SECONDS = (pd.Timestamp("2010-04-01") - pd.Timestamp("1970-01-01")).days * 86_400 + 12_219_379_200
SAS_DAYS = (pd.Timestamp("2010-04-01") - pd.Timestamp("1960-01-01")).days
WRITERS = {".sav": pyreadstat.write_sav, ".xpt": pyreadstat.write_xport, ".dta": pyreadstat.write_dta}
REGIONS = {1: "North", 2: "South", 5: "West"}
AGREEMENT = {1: "Disagree", 2: "Neutral", 5: "Agree"}


@pytest.mark.parametrize(
    ("suffix", "display_format", "stored", "expected"),
    [
        *((".sav", name, SPSS_SECONDS, "2010-04-01") for name in ("MOYR8", "QYR8", "WKYR10", "ADATE10")),
        (".sav", "DATETIME20", SPSS_SECONDS + 5400, "2010-04-01 01:30:00"),
        (".sav", "DTIME12", 165_600, 46),
        (".sav", "TIME8", -5400, -1.5),
        (".sav", "MONTH3", 4, 4),
        *((".xpt", name, SAS_DAYS, "2010-04-01") for name in ("MONYY7.", "YYQ6.", "WORDDATE18.", "DATE9.")),
        (".xpt", "DATETIME20.", SAS_DAYS * 86_400 + 5400, "2010-04-01 01:30:00"),
        (".xpt", "TIME8.", 165_600, 46),
        (".xpt", "DOLLAR8.", 12, 12),
        (".dta", "%tq", 201, "2010-04-01"),
        (".dta", "%td", SAS_DAYS, "2010-04-01"),
    ],
)
def test_date_and_time_formats(suffix, display_format, stored, expected, tmp_path):
    frame, path = pd.DataFrame({"x": [stored, np.nan], "y": [1.5, 2.5]}), tmp_path / f"t{suffix}"
    WRITERS[suffix](frame, path, variable_format={"x": display_format})
    dataset = read_file(path)
    assert get_cells(dataset["x"]) == [expected, None]
    assert_script_reads_same(dataset)


def write_codes(path, labels, measure, codes=(1, 2, 5)):
    frame = pd.DataFrame({"x": list(codes) * 3, "y": np.arange(3 * len(codes)) ** 1.5})
    pyreadstat.write_sav(frame, path, variable_value_labels={"x": labels}, variable_measure={"x": measure})
    return path


@pytest.mark.parametrize(
    ("labels", "measure", "expected"),
    [
        (REGIONS, "unknown", ["North", "South", "West"]),
        (AGREEMENT, "nominal", ["Disagree", "Neutral", "Agree"]),
        (AGREEMENT, "unknown", [1, 2, 5]),
        (REGIONS, "ordinal", [1, 2, 5]),
        ({1: "North"}, "nominal", ["North", "2", "5"]),
        ({1: "Low"}, "scale", [1, 2, 5]),
    ],
)
def test_measure_and_labels_set_the_kind(labels, measure, expected, tmp_path):
    path = write_codes(tmp_path / "t.sav", labels, measure)
    column = (dataset := read_file(path))["x"]
    assert get_cells(column)[:3] == expected
    assert_script_reads_same(dataset)
    assert get_cells(convert_column(column, "numeric"))[:3] == [1, 2, 5]
    assert get_cells(read_file(path, ReadOptions(kinds={"x": "numeric"}))["x"])[:3] == [1, 2, 5]
    assert get_cells(read_file(path, ReadOptions(kinds={"x": "categorical"}))["x"])[0] == labels[1]
    assert get_cells(read_file(path, reference_columns=[column])["x"])[:3] == expected
    for text in ("1", labels[1]):
        assert get_cells(parse_cell(column, text)) == expected[:1]
        assert get_cells(read_text(f"x,y\n{text},1\n", reference_columns=[column])["x"]) == expected[:1]


def test_nonresponse_code_of_a_scale_is_missing(tmp_path):
    path = write_codes(tmp_path / "t.sav", AGREEMENT | {8: "Don't know"}, "ordinal", (1, 2, 5, 8))
    assert get_cells(read_file(path)["x"])[:4] == [1, 2, 5, None]
    assert get_cells(read_file(path, ReadOptions(keep_missing_codes=True))["x"])[:4] == [1, 2, 5, 8]


@pytest.mark.parametrize(("text_width", "weight_element"), [(3, 4), (20, 6), (300, 41)])
@pytest.mark.parametrize(("weight", "role"), [(2.0, "frequency"), (0.5, "weights")])
def test_weight_follows_string_variables(text_width, weight_element, weight, role, tmp_path):
    frame = pd.DataFrame({"text": "a" * text_width, "x": [1.0, 2, 4, 7], "y": [2.0, 1, 6, 8]})
    pyreadstat.write_sav(frame.assign(w=[1, weight, 3, 1], z=0.0), path := tmp_path / "t.sav")
    content = bytearray(path.read_bytes())
    struct.pack_into("<i", content, 76, weight_element)
    path.write_bytes(content)
    assert getattr(make_initial_request(read_file(path)), role) == "w"
    assert getattr(regstudio.fit(path, "y", cv=0).run.request, role) == "w"
    assert getattr(regstudio.fit(path, "y", features=["x"], cv=0, **{role: ""}).run.request, role) is None
    assert getattr(regstudio.fit(path, "w", features=["x"], cv=0).run.request, role) is None


def test_reference_files(shared_data):
    directory = shared_data / "faults" / "files"
    assert read_file(directory / "nominal.sav")["region"].kind == "categorical"
    scale_fit = regstudio.fit(directory / "likert.sav", "sat", cv=0)
    assert scale_fit.coefficients["estimate"].tolist() == pytest.approx([0.6774, 0.1602], abs=1e-4)
    frame, _ = pyreadstat.read_sav(directory / "weighted.sav", disable_datetime_conversion=True)
    expanded = frame.loc[frame.index.repeat(frame["wt"].astype(int))]
    weighted_fit = regstudio.fit(directory / "weighted.sav", "y", cv=0)
    expected = np.polyfit(expanded["stay"] / 3600, expanded["y"], 1)[::-1]
    np.testing.assert_allclose(weighted_fit.coefficients["estimate"], expected)
    assert weighted_fit.to_dict()["rows"]["used"] == len(expanded)
