"""Only a defect of the file is reported as damage, in project files and in autosaves."""

import errno
import io
import json
import os
import zipfile
from importlib._bootstrap import _DeadlockError
from pathlib import Path

import numpy as np
import pytest

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.project.state import Project
from regstudio.project.storage import integrity, members
from regstudio.project.storage.archive import load_project, save_project
from regstudio.session import recovery
from tests.tables import fit_run, make_dataset, make_linear_columns

OS_ERRORS = [OSError(code, os.strerror(code)) for code in (errno.EIO, errno.EACCES, errno.EMFILE)]
BUGS = [kind("injected") for kind in (TypeError, KeyError, IndexError, ValueError, AttributeError, NameError)]
INJECTED_ERRORS = [*OS_ERRORS, *BUGS, ImportError("injected"), _DeadlockError("injected"), MemoryError()]


@pytest.fixture(scope="module")
def project():
    run = fit_run(make_dataset(**make_linear_columns(30, 2)))
    return Project(run.dataset, run.request, (run,))


@pytest.fixture
def project_path(project, tmp_path):
    save_project(project, tmp_path / "work.regstudio", Task())
    return tmp_path / "work.regstudio"


@pytest.fixture
def autosave(project, tmp_path, monkeypatch):
    monkeypatch.setattr(recovery, "get_recovery_directory", lambda: tmp_path / "recovery")
    metadata = json.dumps(["work", None, None]).encode()
    recovery._write_snapshot(
        tmp_path / "recovery" / "1-9-a", members.SerializedProject(project), metadata, {}, Task()
    )
    return recovery.find_recoverable_sessions()[0]


@pytest.fixture(params=["project file", "autosave"])
def load(request, project_path, autosave):
    return lambda: (
        autosave.load_project(Task()) if request.param == "autosave" else load_project(project_path, Task())
    )


def make_raiser(error):
    def raise_error(*arguments, **options):
        raise error

    return raise_error


@pytest.mark.parametrize("error", INJECTED_ERRORS, ids=repr)
def test_a_fault_of_the_program_or_machine_is_not_damage(load, error, monkeypatch):
    expected = "memory" if isinstance(error, MemoryError) else getattr(error, "strerror", "injected")
    for module, name in (
        (integrity, "predict_encoded"),
        (members, "decode_project"),
        (members, "_read_array"),
    ):
        with (
            monkeypatch.context() as patch,
            pytest.raises((InputError, type(error)), match=expected) as raised,
        ):
            patch.setattr(module, name, make_raiser(error))
            load()
        assert "damaged" not in str(raised.value)


def test_an_io_error_at_any_read_is_not_damage(load, monkeypatch):
    class FailingFile(io.FileIO):
        def read(self, size=-1):
            nonlocal remaining_reads
            remaining_reads -= 1
            if remaining_reads < 0:
                raise OSError(errno.EIO, "injected")
            return super().read(size)

    monkeypatch.setattr(Path, "open", lambda path, mode: FailingFile(path))
    for successful_reads in range(20):
        remaining_reads = successful_reads
        with pytest.raises(InputError, match="operating system reported: injected"):
            load()


def test_an_unreadable_autosave_directory_is_neither_damaged_nor_deleted(autosave, monkeypatch):
    with monkeypatch.context() as patch:
        for name in ("scandir", "listdir", "stat"):
            original = getattr(os, name)

            def fail_in_autosave(path, *, original=original, **options):
                if str(path).startswith(str(autosave.directory)):
                    raise OSError(errno.EIO, "injected")
                return original(path, **options)

            patch.setattr(os, name, fail_in_autosave)
        assert recovery.find_recoverable_sessions() == []
        with pytest.raises(InputError, match="injected"):
            autosave.load_project(Task())
    assert len(autosave.load_project(Task()).runs) == 1


def flip_byte(content, offset):
    return content[:offset] + bytes([content[offset] ^ 0xFF]) + content[offset + 1 :]


def test_a_flipped_byte_is_damage_or_has_no_effect(project, project_path):
    content = project_path.read_bytes()
    for offset in [*range(0, len(content), 41), *range(len(content) - 160, len(content))]:
        project_path.write_bytes(flip_byte(content, offset))
        try:
            loaded = load_project(project_path, Task())
        except InputError as error:
            assert any(cause in str(error) for cause in ("damaged", "too large", "memory")), offset
        else:
            assert np.array_equal(loaded.runs[0].predicted, project.runs[0].predicted)


def test_a_corrupt_document_name_in_the_zip_directory_is_damage(project_path):
    content = project_path.read_bytes()
    name_offset = content.rindex(b"project.json")
    # The high byte of the name's length precedes the name by 17 bytes.
    for offset in [name_offset - 17, *range(name_offset, name_offset + len("project.json"))]:
        project_path.write_bytes(flip_byte(content, offset))
        with pytest.raises(InputError, match="It is damaged"):
            load_project(project_path, Task())


def test_a_fitted_state_edited_by_another_program_is_damage(project_path):
    with zipfile.ZipFile(project_path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(contents["project.json"])
    document["project"]["runs"][0]["fitted"]["state"] = {"$map": {}}
    with zipfile.ZipFile(project_path, "w") as archive:
        for name, content in (contents | {"project.json": json.dumps(document)}).items():
            archive.writestr(name, content)
    with pytest.raises(InputError, match="It is damaged: the run"):
        load_project(project_path, Task())


@pytest.mark.parametrize("pattern", ["*.zip", "project.json"])
def test_a_truncated_autosave_is_damage(autosave, pattern):
    (path,) = autosave.directory.glob(pattern)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="It is damaged"):
        autosave.load_project(Task())
