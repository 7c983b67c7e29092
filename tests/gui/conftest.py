import gc
from dataclasses import replace

import numpy as np
import pytest

from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset, Source
from regstudio.engine.fit import fit
from regstudio.engine.request import Request
from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.project.state import Project, with_run


@pytest.fixture(autouse=True)
def _app_environment(qapp, tmp_path, monkeypatch):
    """Redirect settings, logs and autosaves to a temporary directory; collect garbage on this thread only."""
    for kind in ("CONFIG", "DATA", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / kind.lower()))
    theme.apply_theme("light")
    gc.disable()
    yield
    gc.collect(1)
    gc.enable()


@pytest.fixture
def signals(qtbot):
    """Provide the signals of an empty session. An unexpected error in any job fails the test."""
    signals, failures = SessionSignals(), []
    signals.exception_raised.connect(failures.append)
    yield signals
    assert signals.jobs.shutdown(10), "a job ignored being cancelled"
    if failures:
        raise failures[0]


@pytest.fixture
def wait_until_idle(qtbot, signals):
    """Return a function that waits until no job is running and the panels have refreshed."""

    def wait_for_jobs():
        idle_count = 0
        while idle_count < 3:
            idle_count = idle_count + 1 if signals.jobs.is_idle else 0
            qtbot.waitUntil(lambda: signals.jobs.is_idle, timeout=120_000)
            qtbot.wait(1)

    return wait_for_jobs


@pytest.fixture
def homes():
    """120 rows of price = 50 + 2 area - age + 30 if north + noise."""
    rng = np.random.default_rng(0)
    area, age, region = rng.uniform(30, 200, 120), rng.uniform(0, 60, 120), rng.integers(0, 3, 120)
    price = 50 + 2 * area - age + 30 * (region == 1) + rng.normal(0, 10, 120)
    columns = (
        Column("area", "numeric", area),
        Column("age", "numeric", age),
        Column("region", "categorical", region.astype(np.int32), ("east", "north", "south")),
        Column("price", "numeric", price),
    )
    return Dataset(columns, Source("homes"))


@pytest.fixture
def session(signals, wait_until_idle, homes):
    """The session with `homes` open and price as its target."""
    signals.session.open_project(Project(homes, Request(target="price")))
    wait_until_idle()
    return signals.session


@pytest.fixture
def add_run(session, wait_until_idle):
    """Return a function that fits the draft with changes, such as model="forest", and shows the run."""

    def fit_and_add(**changes):
        run = fit(session.dataset, replace(session.draft, **changes), Task())
        session.edit_project("Fit", with_run(session.project, run), selected_run_id=run.id)
        wait_until_idle()
        return session.run

    return fit_and_add


@pytest.fixture
def window(qtbot, signals):
    """Provide the real main window. Request `session` after this fixture to load data into it."""
    from regstudio.gui.preferences import Preferences
    from regstudio.gui.window import MainWindow

    main_window = MainWindow(signals, Preferences(theme="light"))
    main_window.resize(1280, 720)
    main_window.show()
    qtbot.waitExposed(main_window)
    yield main_window
    signals.session.open_project(Project())
    main_window.close()
    main_window.deleteLater()
