from dataclasses import replace

import pytest
from PySide6.QtWidgets import QFileDialog, QMessageBox

from regstudio.core.task import Task
from regstudio.data.readers import read_file
from regstudio.engine.request import Request
from regstudio.project.state import Project
from regstudio.project.storage.archive import load_project, save_project
from regstudio.session import recovery


@pytest.fixture
def answer_dialog(window, wait_until_idle):
    """Return a function that clicks a message box button or enters a path in the file dialog."""

    def send_reply(reply):
        dialog_type = QMessageBox if isinstance(reply, str) else QFileDialog
        (dialog,) = (child for child in window.findChildren(dialog_type) if child.isVisible())
        if isinstance(reply, str):
            next(button for button in dialog.buttons() if button.text() == reply).click()
        else:
            dialog.fileSelected.emit(str(reply))
            dialog.close()
        wait_until_idle()

    return send_reply


@pytest.fixture
def saved_path(window, add_run, answer_dialog, tmp_path):
    add_run()
    assert window.isWindowModified()
    window.commands["save"].trigger()
    answer_dialog(tmp_path / "homes v1.2")
    return tmp_path / "homes v1.2.regstudio"


def set_seed(session, seed):
    session.edit_draft("Change the seed", replace(session.draft, seed=seed))


def test_saved_work_is_recent_and_reopens_with_its_run(window, saved_path, wait_until_idle):
    run = window.session.run
    assert not window.isWindowModified() and window.files.list_recent_paths() == [saved_path]
    window.session.open_project(Project())
    window.open_actions.open_path(saved_path)
    wait_until_idle()
    assert (window.session.run.id, window.session.run.metrics) == (run.id, run.metrics)
    assert window.session.path == saved_path and not window.isWindowModified()


def test_a_damaged_file_leaves_the_open_work_alone(window, saved_path, wait_until_idle):
    project, broken = window.session.project, saved_path.with_name("broken.regstudio")
    broken.write_bytes(saved_path.read_bytes()[:-100])
    window.open_actions.open_path(broken)
    wait_until_idle()
    assert "damaged" in window.banner.text
    assert (window.session.project, window.session.path) == (project, saved_path)


@pytest.mark.parametrize(
    ("reply", "closes", "seed"), [("Save", True, 7), ("Don't save", True, 42), ("Cancel", False, 42)]
)
def test_closing_asks_about_unsaved_changes(window, saved_path, answer_dialog, reply, closes, seed):
    set_seed(window.session, 7)
    window.close()
    assert window.isVisible()
    answer_dialog(reply)
    assert (window.isHidden(), load_project(saved_path, Task()).draft.seed) == (closes, seed)


def test_a_failed_save_keeps_the_window_open_and_modified(window, add_run, answer_dialog, tmp_path):
    add_run()
    window.close()
    answer_dialog("Save")
    answer_dialog(tmp_path / "no such folder" / "work.regstudio")
    assert window.isVisible() and window.isWindowModified() and "not saved" in window.banner.text


def test_saving_twice_in_a_row_ends_with_the_later_work(window, saved_path, wait_until_idle):
    for seed in (1, 2):
        set_seed(window.session, seed)
        window.commands["save"].trigger()
    wait_until_idle()
    assert load_project(saved_path, Task()).draft.seed == 2 and not window.isWindowModified()


@pytest.mark.parametrize(("reply", "seed"), [("Cancel", 1), ("Save as…", 1), ("Overwrite", 2)])
def test_a_concurrent_save_is_not_overwritten_without_confirmation(
    window, saved_path, answer_dialog, wait_until_idle, reply, seed
):
    other_project = window.session.project
    save_project(
        replace(other_project, draft=replace(other_project.draft, seed=1), runs=()), saved_path, Task()
    )
    set_seed(window.session, 2)
    window.commands["save"].trigger()
    wait_until_idle()
    answer_dialog(reply)
    if reply == "Save as…":
        answer_dialog(saved_path.with_name("mine.regstudio"))
    assert load_project(saved_path, Task()).draft.seed == seed
    assert window.isWindowModified() == (reply == "Cancel")


@pytest.mark.parametrize("reply", ["Recover", "Discard", "Later"])
def test_work_left_by_a_crash_is_offered(
    qtbot, window, saved_path, answer_dialog, wait_until_idle, monkeypatch, reply
):
    session, root = window.session, recovery.get_recovery_directory()
    monkeypatch.setattr(window.files.autosave, "_clock", lambda: float("inf"))
    set_seed(session, 7)
    qtbot.waitUntil(lambda: window.files.autosave.saved_project is session.project)
    # Rename the directory as if it belonged to a process that started long before this one.
    (directory,) = root.iterdir()
    directory.rename(root / "1-100-dead")
    session.open_project(Project())
    window.files.check_recovery()
    wait_until_idle()
    answer_dialog(reply)
    assert len(recovery.find_recoverable_sessions()) == (reply == "Later")
    if reply == "Recover":
        assert (session.draft.seed, len(session.project.runs), session.path) == (7, 1, saved_path)
        assert window.isWindowModified() and list(root.rglob("project.json"))
        window.commands["save"].trigger()
        wait_until_idle()
        assert load_project(saved_path, Task()).draft.seed == 7 and not list(root.iterdir())


def test_reload_and_rerun_can_be_undone(window, add_run, answer_dialog, wait_until_idle, tmp_path):
    def write_csv(row_count):
        (tmp_path / "sales.csv").write_text("x,y" + "".join(f"\n{x},{x + x % 3}" for x in range(row_count)))
        return tmp_path / "sales.csv"

    window.session.open_project(Project(read_file(write_csv(20)), Request("y")))
    add_run()
    write_csv(30)
    window.commands["reload"].trigger()
    answer_dialog("Reload")
    assert window.session.run.rows.used_count == 30
    window.commands["undo"].trigger()
    assert window.session.run.rows.used_count == 20
