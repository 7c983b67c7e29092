"""The exported script and "Reload the data" read a file with any layout as the app did."""

from random import Random

import numpy as np
import pytest

from regstudio.core.task import Task
from regstudio.data.readers import ReadOptions, read_file
from regstudio.engine.request import Request
from regstudio.project.rerun import reload_and_rerun
from regstudio.project.state import Project
from regstudio.project.storage.migrations import migrate_to_version_3
from tests.data.cells import get_contents
from tests.data.readers import layouts
from tests.data.readers.test_other_formats import assert_script_reads_same_values


def assert_read_alike(path, **options):
    dataset = read_file(path, ReadOptions(**options))
    assert_script_reads_same_values(dataset)
    reloaded = reload_and_rerun(Project(dataset, Request()), path, Task())
    assert get_contents(reloaded.project.dataset) == get_contents(dataset)
    return dataset


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("row_names.csv", {}),
        ("two_tables.csv", {}),
        ("two_tables.csv", {"sheet": "Table 1"}),
        ("two_tables.csv", {"sheet": "Table 2"}),
        ("merged_groups.xlsx", {}),
        ("merged_groups.xlsx", {"ignore_merged_cells": True}),
        ("uncomputed_formulas.xlsx", {}),
        ("qualtrics.csv", {}),
        ("surveymonkey.csv", {}),
        ("hash_comments.txt", {}),
        ("prose_preamble.txt", {}),
    ],
)
def test_sample_files(shared_data, name, options):
    assert_read_alike(shared_data / "faults" / "files" / name, **options)


@pytest.mark.parametrize("seed", range(12))
def test_stacked_tables_in_a_random_layout(tmp_path, seed):
    rng = Random(seed)
    rows = [*layouts.make_preamble(rng), *layouts.to_rows(layouts.make_table(rng)), [], ["Second wave"]]
    rows += layouts.to_rows(layouts.make_table(rng)) + layouts.make_scattered_notes(rng, 7)
    path = layouts.write_random_format(tmp_path, rows, rng)
    for sheet in assert_read_alike(path).source.reader_metadata["sheets"]:
        assert_read_alike(path, sheet=sheet)


def test_worksheet_markup_in_an_indented_table(tmp_path):
    def customize(sheet):
        sheet.merge_range("C4:C6", "a")
        sheet.set_row(3, options={"hidden": True})
        sheet.write_formula("E7", "=D7*2")

    rows = [["", "Title"], [], ["", "", "g", "x", "y"], *(["", "", "b", x, x % 3] for x in range(6))]
    path = layouts.write_workbook(tmp_path / "table.xlsx", rows, customize)
    dataset = assert_read_alike(path, skip_hidden_rows=True)
    assert get_contents(dataset) == {"g": list("aabbb"), "x": [1, 2, 3, 4, 5], "y": [1, 2, None, 1, 2]}


def test_comments_among_the_rows(tmp_path):
    (path := tmp_path / "table.csv").write_text("x,y,z\n1,2,3\n4,6,5\n# restarted\n7,8,1\n2,2,9\n")
    np.testing.assert_equal(assert_read_alike(path)["x"].values, [1, 4, 7, 2])


def test_the_migration_renames_the_metadata_keys():
    source = {"$type": "source", "reading": {"$map": {"places": [0, 2], "cuts": [4]}}}
    migrate_to_version_3({"datasets": [{"columns": [], "source": source}]})
    assert source["reading"]["$map"] == {"column_indices": [0, 2], "column_boundaries": [4]}
