"""The user's work as one immutable value. It is plain data, and all of it is saved in a project file."""

from dataclasses import dataclass, field, replace

from regstudio.core.file_guard import ProtectedFile
from regstudio.data.dataset import Dataset
from regstudio.data.source_files import EVALUATED_ROWS, PREDICTED_ROWS, TRAINING_DATA, list_source_files
from regstudio.engine.comparison.compare import Skipped
from regstudio.engine.forecasting.request import ForecastRequest
from regstudio.engine.forecasting.result import Forecast
from regstudio.engine.prediction.prediction_inputs import PredictionInputs
from regstudio.engine.request import Request
from regstudio.engine.run import Run
from regstudio.report.options import ReportChoices


@dataclass(frozen=True, eq=False)
class StoredTable:
    dataset: Dataset
    draft: Request


@dataclass(frozen=True, eq=False)
class Project:
    dataset: Dataset | None = None
    # The request being edited in the window, which the Fit button submits.
    draft: Request = field(default_factory=Request)
    # Oldest first. Each keeps the dataset that it was fitted to, which is usually the one above.
    runs: tuple[Run, ...] = ()
    # The models that the last comparison could not fit.
    skipped: tuple[Skipped, ...] = ()
    # The run that the user starred, which overrides the ranking as the default.
    starred_run_id: str | None = None
    report: ReportChoices = field(default_factory=ReportChoices)
    prediction_inputs: PredictionInputs = field(default_factory=PredictionInputs)
    # The tables besides `dataset`, most recently used first.
    other_tables: tuple[StoredTable, ...] = ()
    # The Forecast page's settings, and its latest result, which keeps the dataset that it was made from.
    forecast_draft: ForecastRequest = field(default_factory=ForecastRequest)
    forecast: Forecast | None = None

    def find_run(self, run_id: str | None) -> Run | None:
        return next((run for run in self.runs if run.id == run_id), None)


def list_data_files(project: Project) -> list[ProtectedFile]:
    """Return the files that the tables of `project` were read from."""
    return [
        *list_source_files([project.dataset, *(run.dataset for run in project.runs)], TRAINING_DATA),
        *list_source_files((table.dataset for table in project.other_tables), "a table of this project"),
        *list_source_files([project.prediction_inputs.table], PREDICTED_ROWS),
        *list_source_files([project.prediction_inputs.evaluation_source], EVALUATED_ROWS),
        *list_source_files(list_forecast_tables(project), "a table of the forecast"),
    ]


def list_forecast_tables(project: Project) -> list[Dataset | None]:
    forecast = project.forecast
    return [project.forecast_draft.future, *([forecast.dataset, forecast.request.future] if forecast else [])]


def with_run(project: Project, run: Run) -> Project:
    """Return `project` with `run` appended. A duplicate name gets a numeric suffix."""
    used_names = {other.name for other in project.runs}
    names = (run.name, *(f"{run.name} {number}" for number in range(2, len(used_names) + 3)))
    name = next(name for name in names if name not in used_names)
    return replace(project, runs=(*project.runs, replace(run, name=name)))


def without_runs(project: Project, *run_ids: str) -> Project:
    runs = tuple(run for run in project.runs if run.id not in run_ids)
    return replace(
        project,
        runs=runs,
        starred_run_id=None if project.starred_run_id in run_ids else project.starred_run_id,
    )


def with_run_named(project: Project, run_id: str, name: str) -> Project:
    runs = tuple(replace(run, name=name) if run.id == run_id else run for run in project.runs)
    return replace(project, runs=runs)
