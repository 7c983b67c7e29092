"""`Run`, the result of fitting a request, and the cache of values derived from it."""

import threading
import uuid
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any

from regstudio.core.arrays import Floats
from regstudio.core.blas import limit_blas_threads
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.engine.fit_context import FitContext
from regstudio.engine.fold_plan import FoldPlan, build_explicit_plan
from regstudio.engine.metrics import Metrics, SubjectScores
from regstudio.engine.preprocessing.pipeline import Pipeline
from regstudio.engine.preprocessing.target import get_target_type
from regstudio.engine.request import Metric, Request, get_request_model
from regstudio.engine.row_split import RowSplit
from regstudio.engine.scorers import Scorer, get_scorer
from regstudio.models.inference import Inference
from regstudio.models.spec import FittedModel, ModelSpec, TrainingData
from regstudio.models.tags import TargetType

_LARGE_ROW_COUNT = 2_000_000


@dataclass(frozen=True)
class Candidate:
    params: Params
    # The cross-validated mean loss under `SearchResult.metric`, uncorrected; NaN if the fit failed.
    loss: float


@dataclass(frozen=True)
class SearchResult:
    candidates: tuple[Candidate, ...]
    best: Candidate
    # The simplest candidate within one standard error of the best; it may be the best itself.
    simplest: Candidate
    standard_error: float
    # The parameters whose best value is at an end of the searched range, if that range can be extended.
    boundary_params: tuple[str, ...]
    # The grid size. It exceeds len(candidates) if the search timed out or was stopped early.
    planned_count: int
    # `SCORERS[metric].to_score` converts a candidate's loss to this metric.
    metric: Metric = "rmse"


@dataclass(frozen=True, eq=False)
class GroupFit:
    """The outcome for one level of `Request.by`. `engine.groups.group_runs` returns it as a `Run`."""

    level: str
    row_count: int
    # Why the group could not be fitted. Empty if it was.
    reason: str = ""
    metrics: Metrics | None = None
    # Fitted to a table of the group's rows, which is not kept: its `dataset` is empty.
    run: Run | None = None
    # A batch fit keeps only these, for the columns of the parent's design. Its run is refitted on demand.
    estimate: tuple[float, ...] = ()
    se: tuple[float, ...] = ()
    rss: float = 0.0


@dataclass(frozen=True, eq=False)
class Run:
    """A fitted model with its request, data and scores. All fields except `cache` are saved in projects."""

    # The resolved request, with explicit terms and exact column names.
    request: Request
    dataset: Dataset
    rows: RowSplit
    pipeline: Pipeline
    fitted: FittedModel
    # Per row of the dataset, in original units. A target with `classes` holds indices into them.
    observed: Floats
    classes: tuple[str, ...]
    # Per row of the dataset: the final model's predictions for training and test rows, else NaN.
    predicted: Floats
    # Per repeat and training row: out-of-fold predictions, NaN where a row is never held out.
    cv_predicted: Floats | None
    metrics: Metrics
    search: SearchResult | None
    warnings: tuple[str, ...]
    fit_time: float
    name: str
    # `predicted` and `cv_predicted` without the pipeline's retransformation, if it has one.
    uncorrected_predicted: Floats | None = None
    uncorrected_cv_predicted: Floats | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    # Saved in format 1 or 2: its intervals ignore unequal variance and the family, as they did then.
    has_legacy_intervals: bool = False
    # Set if the run is cross-validated and a column identifies subjects that the folds split.
    subject_scores: SubjectScores | None = None
    # With `request.by`, the groups hold the models: `fitted` then has no state, `pipeline` has the design
    # of all rows, and the predictions and scores are those of each row's own group.
    groups: tuple[GroupFit, ...] = ()
    # The run that this one repeats on newer data. It may have been removed from the project.
    previous_run_id: str | None = None
    # Shared by the runs of one comparison.
    comparison_id: str | None = None
    cache: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def spec(self) -> ModelSpec:
        return get_request_model(self.request)

    @property
    def inference(self) -> Inference:
        return Inference(self.fitted)

    @property
    def target_type(self) -> TargetType:
        return get_target_type(self.classes, self.request)

    @property
    def is_multiclass(self) -> bool:
        """Whether predictions have a last axis with one probability per class. See `class_views.py`."""
        return len(self.classes) > 2

    @property
    def is_instrumented(self) -> bool:
        """Whether the model is two-stage least squares, which does not minimize the prediction error."""
        return bool(self.request.instruments) and self.spec.family != "Baseline"

    @property
    def scorer(self) -> Scorer:
        """The metric that ranks this run."""
        return get_scorer(self.target_type, self.request.metric)

    @property
    def fold_plan(self) -> FoldPlan:
        """The validation scheme that was used, with "auto" resolved."""
        return self.rows.fold_plan or build_explicit_plan(self.request)

    @property
    def refit_params(self) -> Params:
        """The parameters that reproduce this fit without repeating the search."""
        return {**self.request.params, **(self.search.best.params if self.search else {})}

    @property
    def analysis_params(self) -> Params:
        """The complete parameters of refits that analyze this run. They keep an ensemble's weights."""
        return self.fitted.params if self.spec.tags.is_blend else self.spec.complete_params(self.refit_params)

    @property
    def context(self) -> FitContext:
        """The prepared table, rows and folds, for analyses that refit the model."""
        return _get_or_build(self, "study", self._build_context)

    def _build_context(self) -> FitContext:
        # "auto" can resolve differently from the version that fitted a saved run.
        return FitContext(self.dataset, replace(self.request, target_type=self.target_type), self.rows)

    @property
    def table(self) -> Dataset:
        """The dataset after the preparation steps, as fitted for the final model."""
        return self.context.training_table

    @property
    def training_data(self) -> TrainingData:
        """The data that the final model was fitted to, with one row per entry of `rows.train`."""
        self.require_single_model()
        return _get_or_build(self, "problem", lambda: self.context.build_training_data(self.pipeline))

    @property
    def is_large(self) -> bool:
        """Whether analyses of this run should minimize memory use rather than time."""
        return len(self.rows.train) > _LARGE_ROW_COUNT

    def require_single_model(self) -> None:
        if self.groups:
            raise InputError(
                f"This run has one model per {self.request.by}. Choose one of its groups first.",
                code="missing_selection",
            )

    def get_uncorrected_predictions(self) -> Floats:
        """Return `predicted` such that the target's transform maps it to the model's output."""
        return self.predicted if self.uncorrected_predicted is None else self.uncorrected_predicted

    def get_uncorrected_cv_predictions(self) -> Floats | None:
        """Return `cv_predicted` such that the target's transform maps it to the models' output."""
        return self.cv_predicted if self.uncorrected_cv_predicted is None else self.uncorrected_cv_predicted

    def release_cache(self) -> None:
        """Evict a large run's cached `training_data` to free memory. It is rebuilt on next access."""
        if self.is_large:
            self.cache.pop("problem", None)


def cache_per_run[Derived](compute: Callable[[Run, Task], Derived]) -> Callable[[Run, Task], Derived]:
    """Decorate `compute` so that its result is computed on first use and stored in `run.cache`."""
    key = f"{compute.__module__}.{compute.__qualname__}"

    @wraps(compute)
    def get_cached(run: Run, task: Task) -> Derived:
        if key not in run.cache:
            with limit_blas_threads():
                run.cache[key] = compute(run, task)
        result: Derived = run.cache[key]
        return result

    return get_cached


_cache_owners: dict[str, weakref.ref[Run]] = {}
_cache_owners_lock = threading.Lock()


def _get_or_build[Derived](run: Run, key: str, build: Callable[[], Derived]) -> Derived:
    """Return `run.cache[key]`, building it if absent.

    Each value is as large as the table, so building one evicts the same key from the previous run.
    """
    value: Derived | None = run.cache.get(key)
    if value is None:
        value = build()
        with _cache_owners_lock:
            if key in _cache_owners and (previous := _cache_owners[key]()) is not None:
                previous.cache.pop(key, None)
            run.cache[key], _cache_owners[key] = value, weakref.ref(run)
    return value
