"""The runs and prediction inputs that a report describes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from regstudio.engine.comparison.compare import Skipped
from regstudio.engine.prediction.prediction_inputs import PredictionInputs
from regstudio.engine.run import Run


@dataclass(frozen=True, eq=False)
class ReportContext:
    # With more than one run, the report includes a leaderboard.
    runs: tuple[Run, ...]
    # The run that is described in full.
    primary_run: Run
    skipped: tuple[Skipped, ...] = ()
    # New rows for `primary_run` to predict.
    prediction_inputs: PredictionInputs = field(default_factory=PredictionInputs)
    # The run that `primary_run` repeats on newer data.
    previous_run: Run | None = None

    @property
    def is_comparison(self) -> bool:
        return len(self.runs) > 1


def build_report_context(
    runs: Sequence[Run], primary_run: Run, skipped: Sequence[Skipped], prediction_inputs: PredictionInputs
) -> ReportContext:
    """Runs that were since refitted to newer data are not ranked, unless `primary_run` is one of them."""
    superseded_ids = {run.previous_run_id for run in runs}
    is_superseded = primary_run.id in superseded_ids
    return ReportContext(
        tuple(run for run in runs if is_superseded or run.id not in superseded_ids),
        primary_run,
        tuple(skipped),
        prediction_inputs,
        next((run for run in runs if run.id == primary_run.previous_run_id), None),
    )
