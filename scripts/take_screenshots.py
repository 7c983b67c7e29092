"""Write docs/images/*.png by following the steps of docs/tour.md and docs/jobs/ in the real window.

Arguments select the pages, such as `tour churn`. The default is all of them.
It needs no display, but it does need Pillow, which the `bundle` extra installs.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication, QDoubleSpinBox, QPlainTextEdit, QPushButton, QWidget

from regstudio.data.dataset import Dataset
from regstudio.data.pandas_conversion import to_frame
from regstudio.data.simulated_samples import SIMULATORS
from regstudio.gui.app import start_app
from regstudio.gui.dialogs.report_dialog import ReportDialog
from regstudio.gui.preferences import Preferences
from regstudio.gui.window import MainWindow
from regstudio.project.state import Project

IMAGE_DIRECTORY = Path(__file__).resolve().parents[1] / "docs" / "images"
# Plots and dialogs update shortly after the last job ends, so the window must stay idle this long.
_IDLE_SECONDS = 0.8


def wait_until_idle(window: MainWindow) -> None:
    last_busy_time = time.monotonic()
    while time.monotonic() - last_busy_time < _IDLE_SECONDS:
        QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        time.sleep(0.005)
        if not window.signals.jobs.is_idle:
            last_busy_time = time.monotonic()


def trigger_command(window: MainWindow, name: str) -> None:
    window.commands[name].trigger()
    wait_until_idle(window)


def click_button(window: MainWindow, text_prefix: str) -> None:
    buttons = (button for button in window.findChildren(QPushButton) if button.isVisible())
    next(button for button in buttons if button.text().startswith(text_prefix)).click()
    wait_until_idle(window)


def open_sample(window: MainWindow, sample_id: str) -> None:
    window.session.open_project(Project())
    window.open_actions.open_sample(sample_id)
    wait_until_idle(window)


def save_screenshot(window: MainWindow, name: str, widget: QWidget | None = None) -> None:
    window.toast.hide()
    wait_until_idle(window)
    path = IMAGE_DIRECTORY / f"{name}.png"
    (widget or window).grab().save(str(path))
    bordered_image = ImageOps.expand(Image.open(path).convert("RGB"), border=2, fill="#c5cbd6")
    # A palette cuts the file size to a third. MAXCOVERAGE preserves rare colors, such as that of a warning.
    bordered_image.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1).save(path, optimize=True)


def capture_tour(window: MainWindow) -> None:
    window.resize(1280, 760)
    open_sample(window, "boston")
    trigger_command(window, "tab_explore")
    save_screenshot(window, "explore")
    trigger_command(window, "fit")
    click_button(window, "Coefficients")
    save_screenshot(window, "coefficients", window.workspace.tabs)
    click_button(window, "Overview")
    save_screenshot(window, "checks")
    trigger_command(window, "compare")
    save_screenshot(window, "compare")
    chooser = window.workspace.model_panel.chooser
    chooser.list_widget.setCurrentItem(chooser.items["forest"])
    window.resize(1500, 1070)
    trigger_command(window, "fit")
    save_screenshot(window, "result")
    window.resize(1280, 760)
    trigger_command(window, "tab_predict")
    click_button(window, "What if")
    save_screenshot(window, "predict")
    trigger_command(window, "report")
    dialog = window.findChildren(ReportDialog)[0]
    dialog.resize(1160, 700)
    save_screenshot(window, "report", dialog)
    dialog.close()

    window.set_preferences(Preferences(theme="dark"))
    open_sample(window, "outliers")
    trigger_command(window, "fit")
    save_screenshot(window, "outliers")


def fit_sample(window: MainWindow, sample_id: str) -> None:
    open_sample(window, sample_id)
    trigger_command(window, "fit")
    click_button(window, "Overview")


def find_visible[T: QWidget](window: MainWindow, widget_type: type[T], accessible_name: str = "") -> T:
    widgets = (widget for widget in window.findChildren(widget_type) if widget.isVisible())
    return next(widget for widget in widgets if accessible_name in ("", widget.accessibleName()))


def show_pricing(window: MainWindow) -> None:
    fit_sample(window, "promotions")
    click_button(window, "Effects")


def show_churn(window: MainWindow) -> None:
    fit_sample(window, "churn")
    trigger_command(window, "tab_predict")
    click_button(window, "Threshold")
    find_visible(window, QDoubleSpinBox, "Cost of a false negative").setValue(5)
    click_button(window, "Use the lowest-cost threshold")


def show_forecast(window: MainWindow) -> None:
    open_sample(window, "monthly_sales")
    trigger_command(window, "tab_predict")
    click_button(window, "Forecast")
    click_button(window, "Make forecast")


def show_calibration(window: MainWindow) -> None:
    fit_sample(window, "assay")
    trigger_command(window, "tab_predict")
    click_button(window, "Calibrate")
    find_visible(window, QPlainTextEdit).setPlainText("A 0.6\nB 1.5")


def show_next_month(window: MainWindow) -> None:
    fit_sample(window, "promotions")
    frame = to_frame(Dataset(tuple(SIMULATORS["promotions"](np.random.default_rng(1)))))
    frame["units"] -= (8 * frame["price"]).round()
    with tempfile.TemporaryDirectory() as directory:
        frame.to_csv(path := Path(directory, "february.csv"), index=False)
        window.open_actions.open_path(path)
        wait_until_idle(window)
        click_button(window, "Check the model")


# By the name of the page in docs/jobs/, and of its image. Each leaves the page's answer on screen.
JOB_STEPS: dict[str, Callable[[MainWindow], None]] = {
    "pricing": show_pricing,
    "churn": show_churn,
    "forecast": show_forecast,
    "regions": partial(fit_sample, sample_id="rents"),
    "repeated-measurements": partial(fit_sample, sample_id="recovery"),
    "calibration": show_calibration,
    "next-month": show_next_month,
}


def capture_job(window: MainWindow, name: str) -> None:
    window.resize(1280, 760)
    JOB_STEPS[name](window)
    save_screenshot(window, name, window.workspace.tabs)


def main() -> None:
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ.update({f"XDG_{kind}_HOME": temporary_directory for kind in ("CONFIG", "DATA", "STATE")})
        os.environ.update(QT_QPA_PLATFORM="offscreen", QT_SCALE_FACTOR="2")
        window = start_app(QApplication([]))
        for name in sys.argv[1:] or [*JOB_STEPS, "tour"]:
            window.set_preferences(Preferences(theme="light"))
            if name == "tour":
                capture_tour(window)
            else:
                capture_job(window, name)
        window.signals.jobs.shutdown(10)
        window.files.stop_autosave()


if __name__ == "__main__":
    main()
