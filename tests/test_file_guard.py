"""No writer replaces an input file, and file names that are not UTF-8 work throughout."""

import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import regstudio
from regstudio.cli.app import main
from regstudio.core.errors import InputError
from regstudio.core.file_guard import require_unprotected
from regstudio.data.source_files import list_source_files
from tests.symlinks import create_symlink
from tests.tables import make_linear_columns

OVERWRITE_ERROR = "is also the input"


@pytest.fixture(autouse=True)
def result(tmp_path, monkeypatch):
    """A run on study/data.xlsx, saved as work.regstudio. Reports and rows can both have that suffix."""
    monkeypatch.chdir(tmp_path)
    Path("study").mkdir()
    pd.DataFrame(make_linear_columns(30, 2)).to_excel("study/data.xlsx", index=False)
    pd.DataFrame(make_linear_columns(20, 2)).to_excel("new.xlsx", index=False)
    result = regstudio.fit("study/data.xlsx", "y", cv=0)
    result.save("work.regstudio")
    return result


def create_alias(kind):
    """Return a path that leads to the training data."""
    path, alias = Path("study/data.xlsx"), Path("alias.xlsx")
    match kind:
        case "relative path":
            return Path("study/../study/data.xlsx")
        case "hard link":
            alias.hardlink_to(path)
        case "symlink":
            create_symlink(alias, path)
        case "renamed file":
            path.rename(alias)
        case "moved to another device":
            shutil.copy(path, alias)
            path.unlink()
        case _:
            alias = Path("study").rename("renamed") / path.name
            if kind == "renamed directory, edited file":
                alias.write_bytes(alias.read_bytes() + b"\0")
            elif kind == "renamed directory, old path reused":
                Path("study").mkdir()
                path.write_text("other")
    return alias


@pytest.mark.parametrize(
    "kind",
    [
        "relative path",
        "hard link",
        "symlink",
        "renamed file",
        "moved to another device",
        "renamed directory",
        "renamed directory, edited file",
        "renamed directory, old path reused",
    ],
)
def test_no_writer_replaces_the_training_data(result, kind, capsys):
    alias = create_alias(kind)
    expected, reopened = alias.read_bytes(), regstudio.open_project("work.regstudio")
    for write in (result.save, result.report, reopened.save, reopened.report, reopened.best.save):
        with pytest.raises(InputError, match=OVERWRITE_ERROR):
            write(alias)
    for command in ("predict work.regstudio new.xlsx --output", "report work.regstudio --output"):
        assert main([*command.split(), str(alias)]) == 2
        assert OVERWRITE_ERROR in capsys.readouterr().err
    assert alias.read_bytes() == expected


@pytest.mark.parametrize(
    ("command", "input_name"),
    [
        ("fit new.xlsx --target y --report", "new.xlsx"),
        ("compare new.xlsx --target y --save", "new.xlsx"),
        ("predict work.regstudio new.xlsx --output", "new.xlsx"),
        ("predict work.regstudio new.xlsx --output", "work.regstudio"),
        ("report work.regstudio --output", "work.regstudio"),
    ],
)
def test_no_command_replaces_its_own_input(command, input_name, capsys):
    create_symlink(Path("link.xlsx"), input_name)
    expected = Path(input_name).read_bytes()
    assert main([*command.split(), "link.xlsx"]) == 2
    assert OVERWRITE_ERROR in capsys.readouterr().err
    assert Path(input_name).read_bytes() == expected


def test_the_api_protects_predicted_files_and_the_other_runs_of_a_project():
    project = regstudio.open_project("work.regstudio")
    project.predict("new.xlsx")
    for write, path in ((project.report, "new.xlsx"), (project.best.save, "work.regstudio")):
        with pytest.raises(InputError, match=OVERWRITE_ERROR):
            write(path)
    project.save("work.regstudio")


def test_a_copy_and_a_file_that_reuses_the_inode_can_be_replaced(result):
    shutil.copy("study/data.xlsx", "copy.xlsx")
    result.report("copy.xlsx")
    Path("study/data.xlsx").rename("reused.xlsx").write_text("other content")
    result.report("reused.xlsx")
    assert Path("reused.xlsx").read_bytes().startswith(b"PK")


def test_a_source_from_format_2_is_identified_by_its_hash(result):
    dataset = result.run.dataset
    dataset = replace(dataset, source=replace(dataset.source, file_id=None, size_bytes=None))
    with pytest.raises(InputError, match=OVERWRITE_ERROR):
        require_unprotected(create_alias("renamed directory"), list_source_files([dataset], "the data"))


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems require Unicode names")
def test_file_names_that_are_not_utf8(capsys):
    stem = os.fsdecode(b"caf\xe9")
    Path(stem).mkdir()
    source, project_path = f"{stem}/{stem}.csv", f"{stem}/{stem}.regstudio"
    pd.DataFrame(make_linear_columns(30, 2)).to_csv(source, index=False)
    for command in (f"inspect {source}", f"fit {source} --target y --save {project_path}"):
        assert main([*command.split(), "--json"]) == 0
        json.dumps(json.loads(capsys.readouterr().out), ensure_ascii=False).encode()
    assert main(f"predict {project_path} {source} --output {stem}.xlsx".split()) == 0
    project = regstudio.open_project(project_path)
    assert Path(project.data.dataset.source.path).samefile(source)
    for suffix in ("html", "pdf", "docx", "xlsx"):
        project.report(f"{stem}.{suffix}", local_paths=True)
    assert "caf\ufffd.csv" in Path(f"{stem}.html").read_text("utf-8")
    project.report(f"{stem}.py")
    assert r'DATA_FILE = "caf\udce9.csv"' in Path(f"{stem}.py").read_text("utf-8")


@pytest.mark.skipif(sys.platform == "win32", reason="needs mkfifo")
def test_a_named_pipe_is_not_replaced(result):
    os.mkfifo("pipe.py")
    with pytest.raises(InputError, match="not a regular file"):
        result.report("pipe.py")
    assert Path("pipe.py").is_fifo()
