"""Projects with so many columns, terms or candidates that their records are stored field by field."""

import json
import zipfile
from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regstudio.core.errors import InputError
from regstudio.core.notes import Note
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.engine.fit import fit
from regstudio.engine.prediction.predict import predict
from regstudio.engine.request import Request, Tuning
from regstudio.plots import figure
from regstudio.project.state import Project
from regstudio.project.storage import encode
from regstudio.project.storage.archive import load_project, save_project
from regstudio.project.storage.members import SerializedProject
from regstudio.report.options import ReportChoices
from tests.project.test_archive import (
    assert_loads_or_is_rejected,
    iter_entries,
    read_members,
    write_modified_document,
)

ROW_COUNT = 30


def make_wide_table(seed, row_count=ROW_COUNT):
    rng, columns = np.random.default_rng(seed), []
    for index in range(230):
        name, kind = (
            f"größe {index}",
            rng.choice(["numeric", "categorical", "datetime"], p=[0.8, 0.1, 0.1]),
        )
        if kind == "categorical":
            codes = (np.arange(row_count, dtype=np.int32) + index) % 3
            columns.append(Column(name, "categorical", codes, ("a", f"b{index}", "<c>")))
        else:
            columns.append(
                Column(name, str(kind), rng.normal(size=row_count), label=f"band {index}" * (index % 2))
            )
    unused = Column(
        "id",
        "numeric",
        np.full(row_count, np.nan),
        exclusion_reason="constant",
        ambiguity=Note("question", ("Which?",)),
    )
    return Dataset((*columns, unused, Column("y", "numeric", rng.normal(size=row_count))))


@pytest.fixture(scope="module")
def project():
    table = make_wide_table(0)
    terms = (*(f"`{name}`" for name in table.names[:-2]), "spline(`größe 1`, 2):`größe 2`")
    request = Request("y", terms=terms, model="ridge", tuning=Tuning({"alpha": list(range(1, 251))}))
    return Project(table, request, (fit(table, request, Task()),))


@pytest.fixture(scope="module")
def saved_path(project, tmp_path_factory):
    save_project(project, path := tmp_path_factory.mktemp("wide") / "work.regstudio", Task())
    return path


def describe_columns(table):
    return [
        (
            column.name,
            column.kind,
            column.values.tobytes(),
            column.levels,
            column.exclusion_reason,
            str(column.ambiguity),
            column.label,
        )
        for column in table.columns
    ]


def test_wide_project_round_trips_in_few_members(project, saved_path):
    (before,), (after,) = project.runs, load_project(saved_path, Task()).runs
    assert len(read_members(saved_path)) < 20
    assert describe_columns(after.dataset) == describe_columns(before.dataset)
    assert (after.request, after.search) == (before.request, before.search)
    assert after.pipeline.design.encoded_terms == before.pipeline.design.encoded_terms
    assert list(after.pipeline.design.encoders.items()) == list(before.pipeline.design.encoders.items())
    expected, actual = (predict(run, run.dataset, 0.9, Task()) for run in (before, after))
    assert np.array_equal([expected.prediction, expected.upper], [actual.prediction, actual.upper])


@pytest.mark.parametrize(("seed", "rows"), [(1, 0), (2, 1), (3, 2_500), (4, 8_193)])
def test_wide_tables_of_any_length_round_trip(seed, rows, tmp_path):
    table = make_wide_table(seed, rows)
    save_project(Project(table), tmp_path / "p", Task())
    loaded = load_project(tmp_path / "p", Task()).dataset
    assert describe_columns(loaded) == describe_columns(table)
    assert not any(column.values.flags.writeable for column in loaded.columns)


def test_a_wide_project_in_version_1_opens(project, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(encode, "_MAX_ROW_WISE_RECORDS", 10**6)
        save_project(project, tmp_path / "p", Task())

    def downgrade_document(document):
        document["version"] = 1
        document["datasets"][0]["columns"][-2]["ambiguity"] = "Which?"

    old = write_modified_document(tmp_path / "p", downgrade_document)
    assert b"$records" not in read_members(old)["project.json"]
    assert describe_columns(load_project(old, Task()).dataset) == describe_columns(project.dataset)


def test_the_columns_are_the_rows_of_plain_arrays(project, saved_path):
    with zipfile.ZipFile(saved_path) as archive:
        columns = json.loads(archive.read("project.json"))["datasets"][0]["columns"]
        last = np.load(archive.open(columns["values"]["$rows"][-1]))[-1]
    assert columns["name"][-1] == "y" and np.array_equal(last, project.dataset["y"].values)


def test_reserialization_reuses_member_names(project):
    first = SerializedProject(project)
    second = SerializedProject(replace(project, starred_run_id=project.runs[0].id), first)
    assert second.blobs.keys() == first.blobs.keys()


def test_an_infinity_among_many_columns_is_refused_by_name(project, tmp_path):
    table = project.dataset.with_column(Column("y", "numeric", np.full(ROW_COUNT, np.inf)))
    save_project(Project(table), tmp_path / "p", Task())
    with pytest.raises(InputError, match="the column 'y'"):
        load_project(tmp_path / "p", Task())


@settings(max_examples=100)
@given(st.randoms(use_true_random=True))
def test_mutated_entries_load_or_raise_input_error(saved_path, rng):
    def mutate_document(document):
        containers = [
            container for container, key in iter_entries(document) if key in ("$records", "$rows", "$keys")
        ]
        container, other = rng.choices(containers, k=2)
        key = rng.choice(list(container))
        if isinstance(container[key], list) and rng.random() < 0.6:
            container, key = container[key], rng.randrange(len(container[key]))
        invalid_values = [None, 1, True, "x", [], [[]], [None], {}, rng.choice(list(other.values()))]
        if rng.random() < 0.2:
            del container[key]
        else:
            container[key] = json.loads(json.dumps(rng.choice(invalid_values)))

    assert_loads_or_is_rejected(write_modified_document(saved_path, mutate_document))


_VALUES = np.arange(3.0)


@pytest.mark.parametrize(
    "mark",
    [
        figure.Line(_VALUES, -_VALUES, translucent=True),
        figure.Points(_VALUES, -_VALUES, np.arange(3), color=2),
        figure.Bars(_VALUES, -_VALUES, _VALUES / 4),
        figure.Text(1.5, 2, "a"),
    ],
)
def test_pinned_plot_with_hundreds_of_marks_round_trips(mark, tmp_path):
    panel = figure.Panel(figure.Axis(), figure.Axis(), (mark,) * 250)
    choices = ReportChoices(pinned=(figure.Figure("many", "Many", (panel,)),))
    save_project(Project(make_wide_table(0), report=choices), tmp_path / "p", Task())
    marks = load_project(tmp_path / "p", Task()).report.pinned[0].panels[0].marks
    np.testing.assert_equal(list(map(astuple, marks)), [astuple(mark)] * 250)
