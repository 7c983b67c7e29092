"""The forecast's form: its request with defaults filled in, and what the window shows before it runs."""

from dataclasses import dataclass, replace

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.calendar import Calendar, detect_calendar
from regstudio.data.dataset import Column, Dataset
from regstudio.data.steps import apply_steps
from regstudio.engine.forecasting.history import build_histories, list_periods
from regstudio.engine.forecasting.predictors import (
    can_be_predictor,
    collect_features,
    describe_missing_values,
    list_future_periods,
)
from regstudio.engine.forecasting.request import ForecastRequest
from regstudio.engine.forecasting.time_columns import get_time_column, list_time_columns
from regstudio.engine.row_structure.names import classify_name
from regstudio.project.state import Project


@dataclass(frozen=True, eq=False)
class ForecastPreview:
    # The calendar of the time column, and the longer periods that its rows can be combined into.
    row_calendar: Calendar | None
    periods: tuple[str, ...]
    error_message: str = ""
    calendar: Calendar | None = None
    horizon: int = 0
    # The labels of the series and the period for each row of `future_columns`.
    future_periods: tuple[tuple[str, str], ...] = ()
    future_columns: tuple[Column, ...] = ()
    # Each predictor in the last period of each series.
    last_columns: tuple[Column, ...] = ()
    missing_message: str = ""


def list_time_choices(project: Project, table: Dataset) -> list[str]:
    names = (project.forecast_draft.time, project.draft.time)
    chosen_names = [name for name in names if name and name in table.names]
    return list(dict.fromkeys([*chosen_names, *list_time_columns(table)]))


def list_target_choices(table: Dataset, time: str) -> list[str]:
    return [column.name for column in table.columns if column.kind == "numeric" and column.name != time]


def list_group_choices(table: Dataset, target: str, time: str) -> list[str]:
    return [
        column.name
        for column in table.columns
        if column.name not in (target, time)
        and (column.is_coded or classify_name(column.name) not in ("time", "unknown"))
    ]


def list_feature_choices(table: Dataset, request: ForecastRequest) -> list[str]:
    used_names = (request.target, request.time, request.by)
    return [
        column.name for column in table.columns if column.name not in used_names and can_be_predictor(column)
    ]


def resolve_forecast_draft(project: Project, table: Dataset) -> ForecastRequest:
    """Replace the choices that are unset, or that `table` lacks, with defaults."""
    draft = project.forecast_draft
    time = next(iter(list_time_choices(project, table)), "")
    targets = list_target_choices(table, time)
    target = next(
        (name for name in (draft.target, project.draft.target, *targets[-1:]) if name in targets), ""
    )
    by = draft.by if draft.by in table.names and draft.by not in (target, time) else None
    request = replace(draft, target=target, time=time, by=by, steps=project.draft.steps)
    allowed_names = set(list_feature_choices(table, request)) if draft.features else set()
    return replace(request, features=tuple(name for name in draft.features if name in allowed_names))


def build_forecast_preview(dataset: Dataset, request: ForecastRequest, task: Task) -> ForecastPreview:
    try:
        table = build_histories(dataset, request, task)
    except InputError as error:
        row_calendar = detect_calendar(
            get_time_column(apply_steps(dataset, request.steps).table, request.time)
        )
        periods = tuple(list_periods(row_calendar)) if row_calendar else ()
        return ForecastPreview(row_calendar, periods, error.format_for_window())
    preview = ForecastPreview(
        table.row_calendar, tuple(list_periods(table.row_calendar)), "", table.calendar, table.horizon
    )
    try:
        features = collect_features(table)
    except InputError as error:
        return replace(preview, error_message=error.format_for_window())
    horizon = table.horizon
    return replace(
        preview,
        future_periods=tuple(list_future_periods(table)) if features else (),
        future_columns=tuple(feature.build_column(slice(-horizon, None)) for feature in features),
        last_columns=tuple(feature.build_column(slice(-horizon - 1, -horizon)) for feature in features),
        missing_message=describe_missing_values(table, features),
    )
