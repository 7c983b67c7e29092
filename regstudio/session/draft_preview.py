"""The draft's state before fitting: its prepared table, selected rows and validation error."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from regstudio.core.errors import ErrorCode, InputError
from regstudio.data.dataset import Dataset
from regstudio.data.steps import PreparedTable, apply_steps
from regstudio.engine.fit_context import FitContext
from regstudio.engine.fold_plan import FoldPlan
from regstudio.engine.preprocessing.request_validation import resolve_request
from regstudio.engine.preprocessing.row_selection import RowSelection, select_rows
from regstudio.engine.preprocessing.target import infer_request_target_type
from regstudio.engine.request import DEFAULT_THRESHOLD, NaAction, Request, resolve_na_action
from regstudio.engine.row_structure.series_summary import SeriesSummary, summarize_series
from regstudio.models.registry import BASELINE_MODEL_ID
from regstudio.models.spec import DataSummary
from regstudio.models.tags import MULTICLASS_TYPES, TargetType
from regstudio.session.survival import SurvivalOptions, find_survival_options


@dataclass(frozen=True, eq=False)
class DraftPreview:
    dataset: Dataset
    # The result of `without_model(draft)`.
    request: Request
    # Reused by identity while the dataset and the steps are unchanged.
    prepared: PreparedTable
    row_selection: RowSelection | None = None
    data_summary: DataSummary | None = None
    # The request with explicit terms, for each `na_action` that a fit or a comparison of the draft can have.
    resolved_requests: tuple[Request, ...] = ()
    # The reason that no model can be fitted, or None.
    error_message: str | None = None
    # The index of the first step that fails. `prepared` is then the result of the preceding steps.
    failed_step_index: int | None = None
    # The validation scheme that a fit would use.
    fold_plan: FoldPlan | None = None
    error_code: ErrorCode | None = None
    # The draft's `na_action` under its model, with "auto" resolved.
    na_action: NaAction = "drop"
    survival_options: SurvivalOptions = field(default_factory=SurvivalOptions)
    # Set if the time column, chosen or detected, has a calendar.
    series_summary: SeriesSummary | None = None

    @property
    def table(self) -> Dataset:
        return self.prepared.table

    @property
    def is_categorical_target(self) -> bool:
        """Whether the target is categorical, which only some models support."""
        column = self.table.find_column(self.request.target)
        return column is not None and column.is_coded

    @cached_property
    def target_type(self) -> TargetType:
        return infer_request_target_type(self.request, self.table)

    @property
    def is_binary_target(self) -> bool:
        return self.target_type == "binary"

    @property
    def has_classes(self) -> bool:
        return self.is_binary_target or self.target_type in MULTICLASS_TYPES

    def is_current_for(self, dataset: Dataset | None, request: Request) -> bool:
        if dataset is not self.dataset or without_model(request) != self.request:
            return False
        is_complete = not any(column.missing_count for column in self.table.columns)
        return is_complete or resolve_na_action(request) == self.na_action

    def require_steps_applied(self, previous: DraftPreview | None) -> None:
        """Raise InputError if a step fails, unless one already failed in `previous`.

        This lets the user keep editing, and so repair, a draft that is already invalid.
        """
        if self.failed_step_index is not None and not (previous and previous.failed_step_index is not None):
            raise InputError(self.error_message, code="missing_selection")


def without_model(request: Request) -> Request:
    return replace(request, model=BASELINE_MODEL_ID, params={}, tuning=None, threshold=DEFAULT_THRESHOLD)


def build_preview(dataset: Dataset, request: Request, previous: DraftPreview | None) -> DraftPreview:
    na_action = resolve_na_action(request)
    request, steps = without_model(request), request.steps
    if previous and previous.dataset is dataset and previous.request.steps == steps:
        prepared = previous.prepared
        failed_step_index = previous.failed_step_index
        error_message, error_code = previous.error_message, previous.error_code
    else:
        prepared, failed_step_index, step_error = _apply_valid_steps(dataset, request)
        error_message = step_error.format_for_window() if step_error else None
        error_code = step_error.code if step_error else None
    preview = DraftPreview(
        dataset,
        request,
        prepared,
        survival_options=find_survival_options(request, prepared.table),
        na_action=na_action,
    )
    if failed_step_index is not None:
        return replace(
            preview, error_message=error_message, error_code=error_code, failed_step_index=failed_step_index
        )
    na_actions: tuple[NaAction, ...] = ("drop", "keep") if request.na_action == "auto" else (na_action,)
    if na_action == "multiple":
        na_actions = ("keep", "multiple")
    for candidate in na_actions:
        with suppress(InputError):
            resolved = resolve_request(replace(request, na_action=candidate), prepared)
            preview = replace(preview, resolved_requests=(*preview.resolved_requests, resolved))
    request = replace(request, na_action=na_action)
    try:
        preview = replace(preview, row_selection=select_rows(prepared, request))
        context = FitContext(dataset, request)
        return replace(
            preview,
            data_summary=context.data_summary,
            fold_plan=context.fold_plan,
            series_summary=summarize_series(request, prepared.table, context.fold_plan.time_column),
        )
    except InputError as error:
        summary = summarize_series(request, prepared.table, request.time)
        return replace(
            preview, error_message=error.format_for_window(), error_code=error.code, series_summary=summary
        )


def _apply_valid_steps(
    dataset: Dataset, request: Request
) -> tuple[PreparedTable, int | None, InputError | None]:
    """Apply the longest valid prefix of the steps. Also return the first invalid step's index and error."""
    step_count, step_error = len(request.steps), None
    while True:
        try:
            prepared = apply_steps(dataset, request.steps[:step_count])
            return prepared, step_count if step_error else None, step_error
        except InputError as error:
            step_count, step_error = step_count - 1, error
