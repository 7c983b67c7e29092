"""Fit, Tune, Compare all and live refits: the commands that add runs to a session."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from regstudio.core import formatting, limits
from regstudio.core.arrays import Ints
from regstudio.core.errors import Cancelled, InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.engine.comparison.compare import Skipped, compare
from regstudio.engine.fit import fit
from regstudio.engine.request import Request, Tuning
from regstudio.engine.request_edits import exclude_rows
from regstudio.engine.run import Run
from regstudio.models.curves.settings import CONSTRAINT_NAMES, EQUATION
from regstudio.models.registry import BASELINE_MODEL_ID, get_model
from regstudio.project.default_run import select_top_run
from regstudio.project.state import Project, with_run, without_runs
from regstudio.session.draft import (
    build_search_grid,
    format_run_name,
    has_same_data,
    has_same_params,
    is_duplicate_run,
    is_renamed,
    make_refit_request,
    with_param,
)
from regstudio.session.run_names import format_distinct_name
from regstudio.session.session import Session

FIT, TUNE, COMPARE, PREVIEW = "fit", "tune", "compare", "preview"

# A parameter change triggers a refit only if the estimated fit time is below this.
_MAX_LIVE_FIT_SECONDS = 0.3
# Within these limits, a live preview includes cross-validation and still completes in one frame.
_MAX_LIVE_CV_SECONDS, _MAX_LIVE_CV_ROWS = 0.003, 3_000


@dataclass(frozen=True)
class RunPair:
    """The ids of an original run and of the alternative that was fitted to improve on it."""

    label: str
    before_id: str
    after_id: str


def _find_best_run(runs: list[Run]) -> Run:
    return min(runs, key=lambda run: run.scorer.get_mean_loss(run.metrics.cv or run.metrics.train))


def _select_run_to_evict(project: Project) -> Run | None:
    """Return the oldest run that is neither starred nor renamed. The top-ranked run is the last choice."""
    top_run = select_top_run(project.runs, Task())
    candidates = (run for run in project.runs if run.id != project.starred_run_id and not is_renamed(run))
    return min(candidates, key=lambda run: run is top_run, default=None)


# The GLM parameters in the form that Compare all applies.
_FAMILY_PARAM_NAMES = ("family", "link", "power", "theta")


class FitController:
    """Starts fits of the draft and holds their `preview`, `error_message` and `run_pair`."""

    def __init__(
        self, session: Session, notify: Callable[[], None], show_message: Callable[[str], None]
    ) -> None:
        self._session = session
        self._jobs = session.jobs
        self._notify = notify
        self._show_message = show_message
        # The temporary run shown during a slider drag. It is never added to the project.
        self.preview: Run | None = None
        self._last_error: tuple[Request, str | None] = (session.draft, None)
        self.run_pair: RunPair | None = None
        self._merge_keys: dict[str, object] = {}
        self._draft_at_selection = session.draft

    @property
    def error_message(self) -> str | None:
        """The error message of the last command, or None if the draft has changed since."""
        draft, message = self._last_error
        return message if draft is self._session.draft else None

    @property
    def is_live(self) -> bool:
        return self._estimate_fit_seconds() < _MAX_LIVE_FIT_SECONDS

    def reset_state(self) -> None:
        self._jobs.cancel_jobs(FIT, TUNE, COMPARE, PREVIEW)
        self.run_pair, self._draft_at_selection = None, self._session.draft
        self._clear_preview()

    def undo_edit(self) -> None:
        """Undo the last edit, and cancel the jobs whose results would be merged into it."""
        undone_key = self._session.history.merge_key
        self._jobs.cancel_jobs(
            PREVIEW, *(key for key, merge_key in self._merge_keys.items() if merge_key == undone_key)
        )
        self._clear_preview()
        self._session.undo()

    def select_run(self, run_id: str) -> None:
        self._draft_at_selection = self._session.draft
        self._session.select_run(run_id)
        self._clear_preview()

    def get_stale_reason(self, run: Run) -> str | None:
        draft_preview = self._session.draft_preview
        draft = self._session.draft
        previous = self._draft_at_selection
        if draft_preview and not has_same_data(run, draft_preview):
            return "The data, predictors or validation have changed since this fit."
        if draft.model == previous.model and has_same_params(draft.model, draft.params, previous.params):
            return None
        if draft.model != run.request.model:
            return f"The chosen model is now {get_model(draft.model).name}."
        fitted_params = (run.refit_params, run.request.params)
        has_match = any(has_same_params(draft.model, draft.params, params) for params in fitted_params)
        return None if has_match else "The settings have changed since this fit."

    def fit(self, merge_key: object = None) -> None:
        request = replace(self._session.draft, tuning=None)
        self._start_fit(FIT, "Fit", lambda dataset, task: fit(dataset, request, task), merge_key)

    def tune_model(self) -> None:
        draft = self._session.draft
        tuning = draft.tuning or Tuning()

        def run_search(dataset: Dataset, task: Task) -> Run:
            if not (grid := tuning.grid or build_search_grid(dataset, draft, task)):
                name = get_model(draft.model).name
                raise InputError(
                    f"{name} has nothing to tune. Press Fit, or choose another model.",
                    code="incompatible_model",
                )
            return fit(dataset, replace(draft, tuning=replace(tuning, grid=grid)), task)

        self._start_fit(TUNE, "Tune", run_search)

    def adjust_param(self, name: str, value: object, merge_key: object, is_dragging: bool) -> None:
        """Set parameter `name`, and refit if `is_live`. The calls of one drag share `merge_key`."""
        session = self._session
        title = get_model(session.draft.model).get_param(name).label
        was_dragged = self._jobs.is_running(PREVIEW) or self.preview is not None
        session.edit_draft(f"Change {title}", with_param(session.draft, name, value), merge_key)
        if not self.is_live or session.dataset is None:
            self._jobs.cancel_jobs(PREVIEW)
            self._clear_preview()
        elif is_dragging:
            # A fit that finished during the drag would split it into two undo steps.
            self._jobs.cancel_jobs(FIT)
            work = partial(fit, session.dataset, self._build_preview_request())
            self._jobs.start_job(PREVIEW, work, self._show_preview, self._clear_preview, coalesce=True)
        elif session.run or was_dragged:
            self._jobs.cancel_jobs(PREVIEW)
            self.fit(merge_key)

    def fit_alternative(self, label: str, request: Request, previous_run: Run) -> None:
        """Make `request` the draft, fit it, and pair the new run with `previous_run` for comparison."""
        merge_key = object()
        self._session.edit_draft(label, request, merge_key)
        self._start_fit(
            FIT, label, lambda dataset, task: fit(dataset, request, task), merge_key, previous_run
        )

    def exclude_rows(self, rows: Ints) -> None:
        session = self._session
        label, run = f"Exclude {formatting.format_count(len(rows), 'row')}", session.run
        request = exclude_rows(session.draft, rows.tolist())
        session.select_rows(None)
        if run is None:
            session.edit_draft(label, request)
        else:
            self.fit_alternative(
                label, replace(request, model=run.request.model, params=run.refit_params, tuning=None), run
            )

    def load_run(self, run: Run) -> None:
        self._session.edit_draft(f"Load {run.name}", make_refit_request(run))
        self.select_run(run.id)

    def compare_models(self, should_tune: bool) -> None:
        dataset, draft = self._session.dataset, self._session.draft
        if dataset is None:
            return
        tuning = replace(draft.tuning or Tuning(), grid=None) if should_tune else None
        shared_names = ("positive_class", *(_FAMILY_PARAM_NAMES if draft.model == "glm" else ()))
        if get_model(draft.model).tags.has_equation and EQUATION.name in draft.params:
            shared_names += (EQUATION.name, *CONSTRAINT_NAMES)
        params = {name: value for name, value in draft.params.items() if name in shared_names}
        request, merge_key = replace(draft, model=BASELINE_MODEL_ID, params=params, tuning=tuning), object()
        self._merge_keys[COMPARE] = merge_key
        skipped: list[Skipped] = []
        finished_runs: list[Run] = []
        comparison_id = uuid.uuid4().hex

        def on_result(result: Run | Skipped) -> None:
            if self._jobs.find_job(COMPARE) and self._merge_keys[COMPARE] is merge_key:
                project, selected_run = self._session.project, self._session.run
                if isinstance(result, Skipped):
                    skipped.append(result)
                else:
                    result = replace(result, comparison_id=comparison_id)
                    project, self._draft_at_selection = self._add_run(project, result), draft
                    # Keep the best run selected, unless the user has selected another run.
                    follows_best = (
                        not finished_runs
                        or selected_run is None
                        or selected_run.id == _find_best_run(finished_runs).id
                    )
                    finished_runs.append(result)
                    selected_run = _find_best_run(finished_runs) if follows_best else selected_run
                project = replace(project, skipped=tuple(skipped))
                self._session.edit_project(
                    "Compare all",
                    project,
                    merge_key,
                    selected_run_id=selected_run.id if selected_run else None,
                )

        def post_result(result: Run | Skipped) -> None:
            self._jobs.post(partial(on_result, result))
            # After an early stop, keep the search's best result and skip the remaining models.
            if (job := self._jobs.find_job(COMPARE)) and job.is_stopping_early:
                raise Cancelled

        def run_comparison(task: Task) -> None:
            results = compare(dataset, request, None, task, post_result)
            # This caches the ranking statistics, so that `on_done` does not block the GUI thread.
            select_top_run([result for result in results if isinstance(result, Run)], task)

        def on_done(_: None) -> None:
            if finished_runs and (top_run := select_top_run(self._session.project.runs, Task())):
                self._session.select_run(top_run.id)

        self._clear_preview()
        self._jobs.start_job(COMPARE, run_comparison, on_done, self._clear_preview, label="Comparing models")

    def _start_fit(
        self,
        key: str,
        label: str,
        work: Callable[[Dataset, Task], Run],
        merge_key: object = None,
        previous_run: Run | None = None,
    ) -> None:
        dataset, draft = self._session.dataset, self._session.draft
        if dataset is None:
            return
        self._merge_keys[key] = merge_key = merge_key or object()
        name = get_model(draft.model).name

        def on_done(run: Run) -> None:
            title = format_run_name(run, label if previous_run else "")
            if previous_run:
                self.run_pair = RunPair(label, previous_run.id, run.id)
            self._draft_at_selection, self.preview = draft, None
            project = self._add_run(self._session.project, replace(run, name=title))
            self._session.edit_project(
                label if previous_run else f"{label} {name}", project, merge_key, selected_run_id=run.id
            )
            self._clear_preview()

        self._jobs.start_job(
            key,
            partial(work, dataset),
            on_done,
            self._clear_preview,
            label=f"Fitting {name}",
            on_cancel=self._clear_preview,
        )
        self._last_error = draft, None
        self._notify()

    def _add_run(self, project: Project, run: Run) -> Project:
        """Return `project` with `run`. It replaces any duplicate and inherits its name and star."""
        if duplicate := next((other for other in project.runs if is_duplicate_run(run, other)), None):
            starred_run_id = run.id if project.starred_run_id == duplicate.id else project.starred_run_id
            project = replace(without_runs(project, duplicate.id), starred_run_id=starred_run_id)
            run = replace(run, name=duplicate.name)
        else:
            run = replace(run, name=format_distinct_name(run, project.runs))
        if len(project.runs) >= limits.MAX_RUNS and (oldest := _select_run_to_evict(project)):
            project = without_runs(project, oldest.id)
            self._show_message(
                f"A project holds {limits.MAX_RUNS} runs, so '{oldest.name}' made way. "
                "Star or rename a run to keep it."
            )
        return with_run(project, run)

    def _estimate_fit_seconds(self) -> float:
        draft, draft_preview = self._session.draft, self._session.draft_preview
        if draft_preview is None or draft_preview.data_summary is None:
            return float("inf")
        spec = get_model(draft.model)
        # The cost of building the design matrix and scoring, which is independent of the solver.
        overhead = 2e-8 * draft_preview.data_summary.row_count * draft_preview.data_summary.column_count
        return spec.estimate_cost(draft_preview.data_summary, spec.complete_params(draft.params)) + overhead

    def _build_preview_request(self) -> Request:
        draft, draft_preview = self._session.draft, self._session.draft_preview
        keeps_folds = (
            draft.validation.scheme in ("auto", "kfold")
            and self._estimate_fit_seconds() * draft.validation.folds < 5 * _MAX_LIVE_CV_SECONDS
            and bool(
                draft_preview
                and draft_preview.data_summary
                and draft_preview.data_summary.row_count <= _MAX_LIVE_CV_ROWS
            )
        )
        validation = draft.validation if keeps_folds else replace(draft.validation, folds=0)
        return replace(draft, tuning=None, validation=validation)

    def _show_preview(self, run: Run) -> None:
        self.preview = replace(run, name=format_run_name(run))
        self._notify()

    def _clear_preview(self, error_message: str | None = None) -> None:
        self.preview, self._last_error = None, (self._session.draft, error_message)
        self._notify()
