"""The fits from which a run's effects and their uncertainty are computed."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.engine.class_views import ClassView, list_class_views
from regstudio.engine.inference.multiple_imputation import (
    compute_pooled_fit,
    get_coefficient_design,
    is_pooled,
)
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.aliasing import Aliasing
from regstudio.models.common.linear_link import predict_link
from regstudio.models.link_prediction import LinkPrediction
from regstudio.models.spec import FittedModel, TrainingData
from regstudio.solvers.linear.families import LINKS

# covariance, posterior: the delta method. pooled: the same per imputation, combined by Rubin's rules.
# resampling: the spread of refits to subsamples. none: no intervals.
type UncertaintyMethod = Literal["covariance", "posterior", "pooled", "resampling", "none"]

_MIN_REFITS, _MAX_REFITS = 10, 30
# In seconds of `ModelSpec.estimate_cost`, so that the result does not depend on the machine.
_REFIT_TIME_BUDGET = 2.0
_MAX_STATE_SIZE = 20_000_000
_MIN_ROWS, _MIN_SUBSAMPLE_SIZE = 10, 1_000
_MIN_GROUPS, _TIME_BLOCK_COUNT = 6, 20


@dataclass(frozen=True, eq=False)
class EffectModel:
    # The run, with the design that `fits` were fitted to.
    run: Run
    method: UncertaintyMethod
    # One fit per imputation if pooled. Otherwise the run's own, followed by any refits.
    fits: tuple[FittedModel, ...]
    aliasings: tuple[Aliasing, ...] = ()
    # Per fit, a prediction that supplies the covariance and degrees of freedom. Empty without a covariance.
    covariances: tuple[LinkPrediction, ...] = ()
    # The rows in each refit, and the factor that converts the refits' spread to a standard error.
    subsample_size: int = 0
    spread_factor: float = 1.0
    # Whether the refits used `ModelSpec.approximate_params`, which widens the intervals.
    has_approximate_refits: bool = False

    @property
    def link(self) -> str:
        """The scale on which predictions are averaged. Without a covariance it is the model's output."""
        return self.covariances[0].link if self.covariances else "identity"

    @property
    def has_p_values(self) -> bool:
        return self.method in ("covariance", "pooled")

    @property
    def predicts_probability(self) -> bool:
        return self.run.target_type == "binary" or self.run.inference.predicts_probability

    @property
    def predicts_hazard(self) -> bool:
        """Whether predictions are relative hazards, of which only ratios are meaningful."""
        return self.run.target_type == "survival"

    def get_change_scale(self, scale: Literal["response", "link"]) -> Literal["response", "link"]:
        """Return the scale on which to subtract predictions, for changes that are reported on `scale`."""
        return "link" if self.predicts_hazard else scale

    @property
    def is_response_linear(self) -> bool:
        """Whether the link scale and the response scale are the same."""
        is_bounded = bool(self.covariances) and self.run.inference.prediction_bounds is not None
        return self.link == "identity" and self.run.pipeline.target_transform is None and not is_bounded

    @property
    def is_additive(self) -> bool:
        """Whether the link-scale prediction is a sum of one function per term."""
        inference = self.run.inference
        is_on_link_scale = bool(self.covariances) or inference.link == "identity"
        return self.run.spec.tags.is_linear and inference.degree is None and is_on_link_scale

    def invert_link(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the model's output for link-scale `values`, and its derivative."""
        link, inference = LINKS[self.link], self.run.inference
        values = np.maximum(values, inference.min_linear_predictor) if self.covariances else values
        means = link.mean(values)
        derivatives = np.broadcast_to(link.derivatives(values, means)[0], values.shape)
        if self.covariances and (bounds := inference.prediction_bounds) is not None:
            clipped = np.clip(means, *bounds)
            return clipped, np.where(clipped == means, derivatives, 0.0)
        return means, derivatives

    def to_response(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the prediction in the target's units for link-scale `values`, and its derivative."""
        (means, derivatives), pipeline = self.invert_link(values), self.run.pipeline
        if pipeline.target_transform is None:
            return means, derivatives
        step = 1e-6 * np.maximum(np.abs(means), 0.01)
        slopes = (pipeline.retransform(means + step) - pipeline.retransform(means - step)) / (2 * step)
        return pipeline.retransform(means), derivatives * slopes


def get_effect_model(run: Run, task: Task, resample: bool = True) -> EffectModel:
    """Return the run's fits. If `resample` is False, a model without a covariance gets no intervals."""
    assert not run.is_multiclass, "Effects need one of `list_class_views(run)`."
    model = _get_direct_model(run, task)
    can_resample = model.method == "none" and not run.spec.has_standard_errors(run.fitted.params)
    return _get_resampled_model(run, task) if resample and can_resample else model


@cache_per_run
def _get_direct_model(run: Run, task: Task) -> EffectModel:
    aliasings: tuple[Aliasing | None, ...] = ()
    if pooled := is_pooled(run) and compute_pooled_fit(run, task):
        fits, aliasings = pooled.fits, pooled.aliasings
        run = replace(run, pipeline=replace(run.pipeline, design=get_coefficient_design(run)), cache={})
    else:
        fits = (run.fitted,)
        if run.spec.find_aliasing:
            data_run = run
            aliasings = (
                run.spec.find_aliasing(lambda: data_run.training_data, run.fitted, task.without_progress()),
            )
    offset = np.zeros(1) if run.request.offset else None
    inputs = run.pipeline.build_input(np.ones((1, len(run.pipeline.design.names))), offset)
    with np.errstate(all="ignore"):
        covariances = tuple(filter(None, (predict_link(run.spec, fitted, inputs) for fitted in fits)))
    relations = tuple(filter(None, aliasings))
    if len(covariances) < len(fits):
        return EffectModel(run, "none", fits[:1], relations)
    method: UncertaintyMethod = "pooled" if pooled else "covariance"
    return EffectModel(
        run,
        "posterior" if covariances[0].is_posterior and not pooled else method,
        fits,
        relations,
        covariances,
    )


@cache_per_run
def _get_resampled_model(run: Run, task: Task) -> EffectModel:
    """Refit to random halves of the rows, whose estimates vary as much as the full fit's would.

    Unlike the bootstrap, this repeats no row, which would mislead neighbors, kernels and early stopping.
    """
    if isinstance(run, ClassView) and run.class_index:
        # Each refit predicts every class.
        return replace(_get_resampled_model(list_class_views(run.parent)[0], task), run=run)
    model, data = _get_direct_model(run, task), run.training_data
    row_count = len(data.y)
    if row_count < _MIN_ROWS:
        return model
    params, subsample_size, refit_count = _plan_refits(run, data)
    units = _get_sampling_units(data)
    unit_count = int(units.max()) + 1
    chosen_count = max(unit_count * subsample_size // row_count, 1)

    def refit_subsample(index: int, task: Task) -> FittedModel | None:
        rng = np.random.default_rng([run.request.seed, index])
        rows = np.flatnonzero(rng.permutation(unit_count)[units] < chosen_count)
        subsample = replace(data.take_rows(rows), seed=int(rng.integers(2**31)))
        if np.ptp(subsample.y) == 0 or not subsample.row_weights.any():
            return None
        try:
            return run.spec.fit(subsample, params, task).to_saved_form()
        except InputError:
            return None

    refits = tuple(filter(None, task.map(refit_subsample, range(refit_count))))
    if len(refits) < _MIN_REFITS // 2:
        return model
    # Only a linear model's error is known to fall as 1 / sqrt(n). For others, 1 errs on the wide side.
    factor = math.sqrt(chosen_count / (unit_count - chosen_count)) if run.spec.tags.is_linear else 1.0
    return replace(
        model,
        method="resampling",
        fits=(run.fitted, *refits),
        subsample_size=subsample_size,
        spread_factor=factor,
        has_approximate_refits=params != _get_resolved_params(run),
    )


def _get_resolved_params(run: Run) -> Params:
    """Return the fit's parameters, with defaults for those that were added after an older run was saved."""
    return {**run.spec.complete_params({}), **run.fitted.params}


def _plan_refits(run: Run, data: TrainingData) -> tuple[Params, int, int]:
    """Return the parameters, the rows per refit and the number of refits that fit the budgets."""
    summary = replace(data.summary, row_count=len(data.y) // 2)
    params, max_count = _get_resolved_params(run), _MAX_REFITS
    if (
        run.spec.approximate_params
        and run.spec.estimate_cost(summary, params) * _MIN_REFITS > _REFIT_TIME_BUDGET
    ):
        # This widens the intervals less than a smaller subsample would.
        params, max_count = run.spec.approximate_params(params), _MIN_REFITS
    while (
        cost := run.spec.estimate_cost(summary, params)
    ) * _MIN_REFITS > _REFIT_TIME_BUDGET and summary.row_count >= 2 * _MIN_SUBSAMPLE_SIZE:
        summary = replace(summary, row_count=summary.row_count // 2)
    refit_count = min(
        _REFIT_TIME_BUDGET / max(cost, 1e-9), _MAX_STATE_SIZE / max(run.inference.state_size, 1)
    )
    return params, summary.row_count, int(np.clip(refit_count, _MIN_REFITS, max_count))


def _get_sampling_units(data: TrainingData) -> Ints:
    """Return each row's unit index. Rows of one group or period are dependent, so they are drawn together."""
    row_count = len(data.y)
    if data.groups is not None:
        distinct, codes = np.unique(data.groups, return_inverse=True)
        if len(distinct) >= _MIN_GROUPS:
            return codes
    if data.times is not None and row_count >= 2 * _TIME_BLOCK_COUNT:
        return np.argsort(np.argsort(data.times, kind="stable")) * _TIME_BLOCK_COUNT // row_count
    return np.arange(row_count)
