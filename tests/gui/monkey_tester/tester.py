"""The loop that interleaves random actions with scenarios, and checks the window between them."""

import random
import threading
import time
from collections import deque
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QFileDialog

from regstudio.project.tables import list_tables
from tests.gui.monkey_tester.consistency_checks import check_window
from tests.gui.monkey_tester.edge_case_files import write_tables
from tests.gui.monkey_tester.error_recorder import ErrorRecorder
from tests.gui.monkey_tester.feature_coverage import FeatureCoverage
from tests.gui.monkey_tester.random_actions import RandomActions
from tests.gui.monkey_tester.scenario_steps import ControlUnavailableError
from tests.gui.monkey_tester.widget_input import run_event_loop
from tests.gui.monkey_tester.window_driver import FIT_CPU_SECONDS, WindowDriver

# Per action: the probability of starting a scenario, and of a random action between a scenario's steps.
_START_PROBABILITY, _INTERRUPT_PROBABILITY = 0.16, 0.1
# The probability that the scenario of a feature that was reached runs on the open table instead of its own.
_KEEP_TABLE_PROBABILITY = 0.4


class MonkeyTester:
    """Performs random actions, writing only inside `directory`.

    `scenarios` maps features to the steps that reach them. `errors` describes each distinct error.
    """

    def __init__(
        self, window, seed, directory, scenarios, models=None, coverage=None, on_error=lambda text: None
    ):
        self.window, self.session, self.rng = window, window.session, random.Random(seed)
        self.driver = WindowDriver(window, self.rng, directory)
        self.coverage = coverage or FeatureCoverage(scenarios)
        self._random_actions = RandomActions(self.driver, models, self.check_consistency)
        self._recorder = ErrorRecorder(self.driver, on_error)
        self.errors = self._recorder.errors
        self._scenarios, self._pending_steps, self._datasets = scenarios, deque(), set()
        # With an even seed the tester seldom waits and results are delayed, as with large datasets.
        self._simulate_latency = seed % 2 == 0
        write_tables(directory)

    def run_actions(self, action_count):
        with self._recorder.capture_errors(), self._instrument_window():
            for _ in range(action_count):
                self._recorder.run_guarded(self._run_action)
                run_event_loop(self.rng.choice([0, 1, 1, 5, 20]))
                self.coverage.record_window(self.window)
                if self.rng.random() < (0.04 if self._simulate_latency else 0.2):
                    self._recorder.run_guarded(self.check_consistency)
            while popup := self.driver.find_active_popup():
                popup.close()
                run_event_loop(1)
            self._recorder.run_guarded(self.check_consistency)

    def check_consistency(self):
        self.driver.wait_until_idle()
        self.coverage.record_window(self.window)
        self.driver.action_counts["check"] += 1
        self.driver.action_counts["check with a run"] += self.session.run is not None
        assert {run.dataset for run in self.session.project.runs} <= self._datasets, "a run of other work"
        check_window(self.window)

    def _run_action(self):
        popup = self.driver.find_active_popup()
        (popup or self.window).activateWindow()
        if self._scenarios and not (self._pending_steps or popup) and self.rng.random() < _START_PROBABILITY:
            self._start_scenario()
        if self._pending_steps and self.rng.random() > _INTERRUPT_PROBABILITY:
            self._run_scenario_step()
        else:
            self._random_actions.run_random_action()

    def _start_scenario(self):
        feature = self.coverage.choose_rarest_feature(self.rng)
        self.driver.log_action("scenario", feature)
        self._pending_steps = deque(self._scenarios[feature])
        can_keep_table = self.coverage.counts[feature] and self.session.dataset is not None
        if can_keep_table and len(self._pending_steps) > 1 and self.rng.random() < _KEEP_TABLE_PROBABILITY:
            self._pending_steps.popleft()

    def _run_scenario_step(self):
        self.driver.wait_until_idle(FIT_CPU_SECONDS)
        try:
            self._pending_steps.popleft()(self.driver)
        except ControlUnavailableError as error:
            self.driver.log_action("scenario abandoned", error)
            self._pending_steps.clear()
            return self._random_actions.run_random_action()
        if not self._pending_steps:
            self.driver.wait_until_idle(FIT_CPU_SECONDS)
            self.check_consistency()

    def _post_with_delay(self, post, callback):
        if self._simulate_latency and threading.current_thread() is not threading.main_thread():
            time.sleep(random.choice([0, 0.02, 0.1, 0.3]))
        post(callback)

    def _track_datasets(self, is_new_project=False):
        if is_new_project:
            self._datasets = {run.dataset for run in self.session.project.runs}
        # A rerun also rebuilds the tables that are not displayed, and refits their runs.
        self._datasets.update(table.dataset for table in list_tables(self.session.project))
        self.coverage.record_session(self.session)

    @contextmanager
    def _instrument_window(self):
        signals, save_result = self.window.signals, (str(self.driver.directory / "plot.svg"), "")
        connections = {
            signals.opened: partial(self._track_datasets, is_new_project=True),
            signals.project_changed: self._track_datasets,
            signals.forecast_requested: self.coverage.record_forecast_suggestion,
        }
        self._track_datasets(is_new_project=True)
        for signal, slot in connections.items():
            signal.connect(slot)
        with (
            patch.object(signals.jobs, "post", partial(self._post_with_delay, signals.jobs.post)),
            patch.object(QDesktopServices, "openUrl"),
            patch.object(QFileDialog, "getSaveFileName", return_value=save_result),
        ):
            yield
        for signal, slot in connections.items():
            signal.disconnect(slot)
