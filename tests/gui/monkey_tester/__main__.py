"""Seeded monkey testing of the real window: `python -m tests.gui.monkey_tester ACTIONS SEED...`.

The seed fixes the choices, but not job timing, so two runs with the same seed can diverge.
"""

import faulthandler
import logging
import os
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QApplication

from regstudio.gui.app import start_app
from regstudio.project.state import Project
from tests.gui.monkey_tester.edge_case_files import write_other_formats
from tests.gui.monkey_tester.feature_coverage import FeatureCoverage
from tests.gui.monkey_tester.scenarios import SCENARIOS
from tests.gui.monkey_tester.tester import MonkeyTester


def main(action_count, *seeds):
    faulthandler.enable()
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    print_now = partial(print, flush=True)
    with tempfile.TemporaryDirectory() as temp_directory:
        os.environ.update({f"XDG_{kind}_HOME": temp_directory for kind in ("CONFIG", "DATA", "STATE")})
        # The tester prints each error itself.
        logging.disable()
        window, error_count = start_app(QApplication([])), 0
        coverage, action_counts = FeatureCoverage(SCENARIOS), Counter()
        for seed in seeds:
            (directory := Path(temp_directory, str(seed))).mkdir()
            # Clear the undo history, which refers to datasets that the next seed's tester does not know.
            window.session.open_project(Project())
            tester = MonkeyTester(window, seed, directory, SCENARIOS, None, coverage, print_now)
            write_other_formats(directory)
            tester.run_actions(action_count)
            error_count += len(tester.errors)
            action_counts += tester.driver.action_counts
            print_now(f"Seed {seed}: {len(tester.errors)} errors in {action_count} actions.")
        print_now("Inputs:", ", ".join(f"{kind} {count}" for kind, count in action_counts.most_common()))
        print_now(coverage.format_counts())
        print_now(f"{error_count} errors, {time.process_time():.0f} s of CPU time.")
        window.signals.jobs.shutdown(10)
        window.files.stop_autosave()
    os._exit(bool(error_count))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
