"""Banners that suggest follow-up actions for a tuned or robust run."""

from dataclasses import replace
from functools import partial

from PySide6.QtWidgets import QWidget

from regstudio.core import formatting
from regstudio.core.arrays import Ints
from regstudio.engine.inspection.model_outputs import find_outlier_rows
from regstudio.engine.run import Run
from regstudio.gui.row_export import export_rows
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import Banner, BannerAction
from regstudio.gui.widgets.layout import make_vbox
from regstudio.report.tuning import format_params
from regstudio.session.draft import make_refit_request


class SuggestedActions(QWidget):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__()
        self._signals = signals
        self._run_id: str | None = None
        self.outliers_banner, self.tuning_banner = Banner(), Banner()
        make_vbox(self.outliers_banner, self.tuning_banner, parent=self)

    def show_run(self, run: Run | None) -> None:
        if self._run_id == (run and run.id):
            return
        self._run_id = run.id if run else None
        self._show_tuning_actions(run)
        if run and run.spec.tags.is_robust:
            self.outliers_banner.setEnabled(False)
            self._signals.jobs.start_job(
                self, partial(find_outlier_rows, run), partial(self._show_outlier_actions, run)
            )
        else:
            self._signals.jobs.cancel_jobs(self)
            self.outliers_banner.clear_message()

    def _show_tuning_actions(self, run: Run | None) -> None:
        if run is None or run.search is None:
            return self.tuning_banner.clear_message()
        fit_controller, search = self._signals.fit_controller, run.search
        actions: list[BannerAction] = [("Keep these settings", partial(fit_controller.load_run, run))]
        if search.simplest.params != search.best.params:
            request = replace(make_refit_request(run), params={**run.refit_params, **search.simplest.params})
            actions.insert(
                0, ("Try a simpler one", partial(fit_controller.fit_alternative, "Simpler", request, run))
            )
        self.tuning_banner.show_message(
            f"Tuning chose {format_params(run, search.best.params)}.", "info", *actions
        )

    def _show_outlier_actions(self, run: Run, rows: Ints) -> None:
        signals = self._signals
        self.outliers_banner.setEnabled(True)
        outliers_text = formatting.format_count(len(rows), "outlier")
        self.outliers_banner.show_message(
            f"The fit sets aside {outliers_text}, which the scores still count." if len(rows) else None,
            "info",
            ("Select", partial(signals.session.select_rows, rows)),
            ("Exclude and refit", partial(signals.fit_controller.exclude_rows, rows)),
            ("Export…", lambda: export_rows(signals, self, run.dataset, rows, "outliers")),
        )
