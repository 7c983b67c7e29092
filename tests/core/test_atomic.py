import os
import subprocess
import sys
from pathlib import Path

import pytest

from regstudio.core.atomic import write_atomically
from regstudio.core.errors import InputError


def test_a_failed_write_keeps_the_old_file_and_removes_the_partial_file(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(InputError, match="No space left"), write_atomically(path) as partial_path:
        partial_path.write_text("half")
        raise OSError(28, "No space left on device")
    assert path.read_text(encoding="utf-8") == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_missing_directory_is_named_as_the_cause(tmp_path):
    with pytest.raises(InputError, match="folder does not exist"), write_atomically(tmp_path / "no" / "file"):
        pass


WRITE_UNTIL_KILLED = """
import sys
from pathlib import Path
from regstudio.core.atomic import write_atomically
with write_atomically(Path(sys.argv[1])) as partial_path:
    print(partial_path, flush=True)
    sys.stdin.read()
"""


def write_file(path):
    with write_atomically(path) as partial_path:
        partial_path.write_text("complete")


def test_a_partial_file_is_removed_only_after_its_process_has_exited(tmp_path):
    command = [sys.executable, "-c", WRITE_UNTIL_KILLED, str(tmp_path / "work")]
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[2], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as writer:
        partial_path = Path(writer.stdout.readline().strip())
        os.utime(partial_path, (0, 0))
        write_file(tmp_path / "work")
        assert partial_path.exists()
        partial_path.touch()
        writer.kill()
    write_file(tmp_path / "other")
    assert sorted(os.listdir(tmp_path)) == ["other", "work"]


@pytest.mark.parametrize(
    ("name", "is_removed_when_old"),
    [
        (".work.00000000-999999999-0123abcd.part", True),
        (".work.0123abcd.part", True),
        (".x.0123abcd.part", False),
    ],
)
def test_a_partial_file_of_an_unknown_process_is_kept_until_the_timeout(tmp_path, name, is_removed_when_old):
    (tmp_path / name).touch()
    write_file(tmp_path / "work")
    assert (tmp_path / name).exists()
    os.utime(tmp_path / name, (0, 0))
    write_file(tmp_path / "work")
    assert (tmp_path / name).exists() != is_removed_when_old
