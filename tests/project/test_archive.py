import errno
import io
import json
import os
import zipfile
from dataclasses import fields, is_dataclass, replace
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regstudio.core import limits
from regstudio.core.errors import Cancelled, InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.data.steps import Step
from regstudio.engine.prediction.predict import predict
from regstudio.plots.figure import Axis, Figure, Panel, Tree
from regstudio.project.state import Project
from regstudio.project.storage import migrations, schema
from regstudio.project.storage.archive import ConcurrentModificationError, load_project, save_project
from regstudio.report.explain import build_explanation_blocks
from regstudio.report.options import ReportChoices
from regstudio.report.result import RUN_SECTIONS
from tests.tables import fit_run, make_dataset, make_linear_columns


@pytest.fixture(scope="module")
def project():
    table = make_dataset(**make_linear_columns(30, 2), kind=["a", "b", "<c>"] * 10)
    runs = (fit_run(table, steps=(Step("clip", "x0", 5),)), fit_run(table, model="tree", test_size=0.2))
    report = ReportChoices(title="Größe 面积", pinned=(build_explanation_blocks(runs[0], Task())[1],))
    return Project(table, runs[0].request, runs, starred_run_id=runs[1].id, report=report)


@pytest.fixture(scope="module")
def saved_path(project, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "work.regstudio"
    save_project(project, path, Task())
    return path


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_modified_archive(saved_path, **changes):
    path = saved_path.with_name("changed.regstudio")
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (read_members(saved_path) | changes).items():
            archive.writestr(name, content)
    return path


def write_modified_document(saved_path, mutate):
    document = json.loads(read_members(saved_path)["project.json"])
    mutate(document)
    return write_modified_archive(saved_path, **{"project.json": json.dumps(document)})


def test_project_round_trips(project, saved_path):
    loaded = load_project(saved_path, Task())
    assert (loaded.draft, loaded.starred_run_id, loaded.report.title) == (
        project.draft,
        project.starred_run_id,
        "Größe 面积",
    )
    assert loaded.runs[0].dataset is loaded.runs[1].dataset is loaded.dataset
    for before, after in zip(project.runs, loaded.runs, strict=True):
        assert (after.metrics, after.name, after.id) == (before.metrics, before.name, before.id)
        expected, actual = (predict(run, project.dataset, 0.9, Task()) for run in (before, after))
        assert np.array_equal([expected.prediction, expected.upper], [actual.prediction, actual.upper])


def test_file_is_strict_json_and_deduplicated_arrays(saved_path):
    members = read_members(saved_path)
    document = json.loads(text := members.pop("project.json"), parse_constant=pytest.fail)
    assert (document["format"], document["version"]) == ("regstudio", 3)
    assert b"regstudio." not in text
    assert all(
        np.load(io.BytesIO(member), allow_pickle=False).dtype.kind in "biuf" for member in members.values()
    )
    assert len(set(members.values())) == len(members)


def test_every_type_that_a_project_can_hold_is_listed():
    def find_dataclasses(hint):
        return {hint} if is_dataclass(hint) else set().union(*map(find_dataclasses, get_args(hint)))

    hints = (hint for record in schema.RECORD_TYPES for hint in record.hint_by_field.values())
    assert {Project}.union(*map(find_dataclasses, hints)) == set(schema.RECORD_BY_CLASS)


def test_every_field_has_one_key():
    for record in schema.RECORD_TYPES:
        saved_fields = {field.name for field in fields(record.cls)} - {"cache", "kept_mask"}
        assert set(record.key_by_field) == set(record.field_by_key.values()) == saved_fields, record.tag


def test_any_plot_of_a_run_can_be_pinned_and_saved(project, tmp_path):
    section_blocks = (
        section.build(run, Task())
        for run in project.runs
        for section in RUN_SECTIONS
        if section.is_applicable(run)
    )
    figures = tuple(block for blocks in section_blocks for block in blocks if isinstance(block, Figure))
    save_project(replace(project, report=ReportChoices(pinned=figures)), tmp_path / "p", Task())
    loaded = load_project(tmp_path / "p", Task()).report.pinned
    assert len(loaded) > 10 and [figure.id for figure in loaded] == [figure.id for figure in figures]


def test_long_lists_and_large_arrays_round_trip(tmp_path):
    rows = np.arange(150_000, dtype=np.int32)
    names = tuple(f"row\n{n}" for n in range(len(rows)))
    table = Dataset((Column("id", "text", rows, names), Column("x", "numeric", rows / 7)))
    project = Project(table)
    project = replace(
        project, draft=replace(project.draft, steps=(Step("exclude", rows=tuple(range(5000))),))
    )
    save_project(project, tmp_path / "p", Task())
    loaded = load_project(tmp_path / "p", Task())
    assert (loaded.draft, loaded.dataset["id"].levels) == (project.draft, table["id"].levels)
    assert np.array_equal(loaded.dataset["x"].values, table["x"].values)


def test_a_newer_file_is_rejected(saved_path):
    with pytest.raises(InputError, match="newer RegStudio"):
        load_project(
            write_modified_document(
                saved_path, lambda document: document.update(version=migrations.FORMAT_VERSION + 1)
            ),
            Task(),
        )


def test_an_older_file_goes_through_the_migrations(saved_path, monkeypatch):
    def set_author(document):
        document["project"]["report"]["author"] = "migrated"

    monkeypatch.setitem(migrations.MIGRATIONS, 2, set_author)
    older = write_modified_document(saved_path, lambda document: document.update(version=2))
    assert load_project(older, Task()).report.author == "migrated"


def test_an_oversized_file_is_rejected(saved_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_PROJECT_BYTES", 1000)
    with pytest.raises(InputError, match="the limit is 1,000"):
        load_project(saved_path, Task())


def test_other_files_are_rejected(tmp_path):
    (tmp_path / "text").write_text("a,b\n1,2\n")
    with zipfile.ZipFile(tmp_path / "zip", "w") as archive:
        archive.writestr("project.json.bak", "{}")
    zipfile.ZipFile(tmp_path / "empty", "w").close()
    for name, message in (
        ("text", "not a RegStudio"),
        ("zip", "not a RegStudio"),
        ("empty", "not a RegStudio"),
        ("absent", "no file"),
    ):
        with pytest.raises(InputError, match=message):
            load_project(tmp_path / name, Task())


def test_arrays_of_objects_or_of_the_wrong_size_are_rejected(saved_path):
    name, member = list(read_members(saved_path).items())[1]
    objects = io.BytesIO()
    np.save(objects, np.array([{}], dtype=object))
    for content, message in (
        (objects.getvalue(), rf"array '{name}' has dtype \|O"),
        (member[:-8], f"array '{name}' has 232 bytes, expected 240"),
    ):
        with pytest.raises(InputError, match=message):
            load_project(write_modified_archive(saved_path, **{name: content}), Task())


def test_inconsistent_projects_are_rejected(project, tmp_path):
    table, run = project.dataset, project.runs[0]
    cyclic_tree = Tree(np.array([1, 0]), np.array([-1, -1]), ("a", "b"), ("", ""), np.zeros(2))
    changes = {
        "column 'kind'": {"dataset": table.with_column(replace(table["kind"], levels=("a",)))},
        "column 'x1'": {"dataset": table.with_column(table["x1"].take(slice(3)))},
        "the run": {
            "runs": (replace(run, rows=replace(run.rows, train=run.rows.train + 1)), project.runs[1])
        },
        "settings": {"draft": replace(project.draft, model="os")},
        "pinned": {
            "report": ReportChoices(pinned=(Figure("", "", (Panel(Axis(), Axis(), (cyclic_tree,)),)),))
        },
    }
    for message, change in changes.items():
        save_project(replace(project, **change), tmp_path / "p", Task())
        with pytest.raises(InputError, match=message):
            load_project(tmp_path / "p", Task())


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("observed", "(10,), expected (30,)"),
        ("predicted", "(10,), expected (30,)"),
        ("cv_predicted", "(1, 10), expected (1, 30)"),
    ],
)
def test_a_shape_error_names_the_run_the_array_and_both_shapes(project, tmp_path, name, shapes):
    run = project.runs[0]
    truncated_run = replace(run, name="First", **{name: getattr(run, name)[..., :10]})
    save_project(Project(run.dataset, runs=(truncated_run,)), tmp_path / "p", Task())
    with pytest.raises(InputError) as raised:
        load_project(tmp_path / "p", Task())
    assert f"the run 'First' is not valid (array '{name}' has shape {shapes})" in str(raised.value)


def assert_loads_or_is_rejected(path):
    try:
        for run in load_project(path, Task()).runs:
            assert len(predict(run, run.dataset, 0.9, Task()).prediction) == 30
    except InputError as error:
        assert len(str(error)) < 400


@given(st.floats(0, 1), st.binary(max_size=8), st.booleans())
def test_corrupt_bytes_load_or_raise_input_error(saved_path, fraction, junk, truncate):
    content, path = saved_path.read_bytes(), saved_path.with_name("damaged.regstudio")
    offset = int(fraction * len(content))
    path.write_bytes(content[:offset] + junk + (b"" if truncate else content[offset + len(junk) :]))
    assert_loads_or_is_rejected(path)


def iter_entries(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from iter_entries(value[key])


@settings(max_examples=300)
@given(st.randoms(use_true_random=True))
def test_mutated_document_loads_or_raises_input_error(saved_path, random):
    def mutate_document(document):
        (container, key), (other, other_key) = random.choices(list(iter_entries(document)), k=2)
        invalid_values = [
            None,
            -1,
            0,
            10**30,
            0.5,
            "",
            "x",
            [],
            {},
            {"$type": "os.system"},
            {"$float": "nan"},
        ]
        container[key] = json.loads(
            json.dumps(random.choice([other[other_key], random.choice(invalid_values)]))
        )

    assert_loads_or_is_rejected(write_modified_document(saved_path, mutate_document))


def test_a_full_disk_or_cancelling_leaves_the_old_file(project, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = tmp_path / "work.regstudio"
    save_project(Project(), path, Task())
    before, cancelling_task = (
        path.read_bytes(),
        Task(lambda fraction, _: fraction > 0.1 and cancelling_task.cancel()),
    )
    with pytest.raises(Cancelled):
        save_project(project, path, cancelling_task)
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(InputError, match="No space left"):
        save_project(project, path, Task())
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_a_file_that_another_window_saved_is_not_overwritten(project, tmp_path):
    path = tmp_path / "work.regstudio"
    signature = save_project(Project(), path, Task())
    save_project(project, path, Task(), expected_signature=signature)
    with pytest.raises(ConcurrentModificationError):
        save_project(Project(), path, Task(), expected_signature=signature)
    assert len(load_project(path, Task()).runs) == 2
