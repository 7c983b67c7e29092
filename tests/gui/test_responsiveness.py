import threading

from PySide6.QtGui import QColor
from PySide6.QtWidgets import QLabel

from regstudio.gui import theme
from regstudio.gui.status import JobProgress
from regstudio.gui.widgets.text import make_label


def test_a_job_without_a_label_shows_that_the_window_is_busy_but_autosave_does_not(qtbot, signals):
    progress, release = JobProgress(signals), threading.Event()
    qtbot.addWidget(progress)
    signals.jobs.start_job("behind", lambda task: release.wait(30), lambda _: None, is_background=True)
    signals.jobs.start_job("awaited", lambda task: release.wait(30), lambda _: None)
    qtbot.waitUntil(progress.isVisible)
    assert progress.message.text() == "Working…" and not progress.cancel_button.isEnabled()
    progress.cancel_job()
    assert not signals.jobs.find_job("awaited").task.is_cancelled
    signals.jobs.cancel_jobs("awaited")
    assert not progress.isVisible() and signals.jobs.is_running("behind")
    release.set()


def test_queued_callbacks_keep_their_order_after_an_exception(qtbot, signals):
    calls = []
    with qtbot.captureExceptions() as exceptions:
        for callback in (lambda: calls.append(1), lambda: 1 / 0, lambda: calls.append(2)):
            signals.enqueue_callback(callback)
        qtbot.waitUntil(lambda: len(calls) == 2)
    assert calls == [1, 2] and [exception[0] for exception in exceptions] == [ZeroDivisionError]


def test_a_new_theme_applies_to_visible_and_hidden_widgets(qtbot, window, session):
    hidden = [make_label("x", "muted") for _ in range(500)]
    for widget in hidden:
        widget.ensurePolished()
    theme.apply_theme("dark")
    expected = QColor(theme.get_colors().soft_text)

    def has_expected_color(labels):
        return all(widget.palette().windowText().color() == expected for widget in labels)

    muted = [widget for widget in window.findChildren(QLabel) if widget.property("role") == "muted"]
    visible = [widget for widget in muted if widget.isVisible()]
    assert visible and has_expected_color(visible)
    qtbot.waitUntil(lambda: has_expected_color(hidden + muted))
