"""Model-agnostic permutation importance, partial dependence and response surfaces.

`time_budget` is an approximate single-core time in seconds, which determines how many rows are used.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from regstudio.core.arrays import Floats, Mask
from regstudio.core.blas import limit_blas_threads
from regstudio.core.errors import InputError
from regstudio.core.metric_labels import get_display_metric
from regstudio.core.task import Task
from regstudio.engine.model_selection.holdout_models import Holdout, build_holdouts
from regstudio.engine.prediction.feature_summary import (
    FeatureSummary,
    compute_batch_size,
    estimate_row_budget,
    get_feature_sample,
    predict_values,
    sample_rows,
    to_feature_matrix,
)
from regstudio.engine.prediction.lineage import build_source_table, get_source_names
from regstudio.engine.run import Run, cache_per_run
from regstudio.engine.scorers import Scorer, encode_like_predictions, sum_over_classes
from regstudio.solvers.linear.families import GAMMA, POISSON

PERMUTATION_COUNT = 5
_MIN_SCORED_ROWS = 100
_MAX_SCORED_ROWS = 10_000
_MIN_PERMUTED_FEATURES = 12
_COLUMNS_PER_BATCHED_FEATURE = 10
_MAX_PERMUTED_FEATURES = 200
# Relative to the loss of a constant prediction. Shuffling every predictor at once raises a calibrated model's
# squared error by at most 2, so a larger increase comes from rows unlike any in the data.
_MAX_PLAUSIBLE_INCREASE = 3
_MIN_JOINT_CORRELATION = 0.8
_COUNT_FAMILIES = ("poisson", "quasi_poisson", "negative_binomial", "tweedie")
_GAMMA_FAMILIES = ("gamma", "inverse_gaussian")
_MIN_AVERAGED_ROWS = 10
_MAX_AVERAGED_ROWS = 2_000
_CURVE_GRID_SIZE = 30
_SURFACE_GRID_SIZE = 20


@dataclass(frozen=True, eq=False)
class Importances:
    """Permutation importances, in descending order."""

    names: tuple[str, ...]
    # "r2", "poisson_d2", "gamma_d2", or the run's ranking metric. See `_select_loss`.
    metric: str
    # Per predictor and repeat: how much `metric` worsens when the predictor is shuffled in held-out rows.
    values: Floats
    # The loss of a constant prediction, in the units of `values`.
    baseline_loss: float
    used_row_count: int
    # The number of test rows, or of training rows if cross-validation folds were used.
    available_row_count: int
    uses_test_rows: bool
    # Predictors of a wide table that were not tried, as those least correlated with the prediction.
    skipped_count: int
    # Groups of collinear predictors that were shuffled together. Each member has its group's values.
    joint_groups: tuple[tuple[str, ...], ...] = ()

    @property
    def mean(self) -> Floats:
        mean: Floats = self.values.mean(axis=1)
        return mean

    @property
    def std(self) -> Floats:
        # `hypot` does not overflow on the importances of a model that extrapolates wildly.
        deviations = self.values - self.mean[:, None]
        std: Floats = np.hypot.reduce(deviations, axis=1) / np.sqrt(self.values.shape[1] - 1)
        return std


@dataclass(frozen=True, eq=False)
class PartialDependence:
    """Predictions for some training rows with one predictor, or two, set to each value of a grid."""

    predictors: tuple[FeatureSummary, ...]
    grids: tuple[Floats, ...]
    # An axis for the rows, then one per predictor. NaN where a term is undefined.
    individual: Floats

    @property
    def average(self) -> Floats:
        with np.errstate(invalid="ignore"):
            mean: Floats = np.nansum(self.individual, axis=0) / (~np.isnan(self.individual)).sum(axis=0)
        return mean


@cache_per_run
def get_permutation_importance(run: Run, task: Task) -> Importances:
    return compute_permutation_importance(run, 0.5, task)


def compute_permutation_importance(run: Run, time_budget: float, task: Task) -> Importances:
    refit_fraction = 0.0 if len(run.rows.test) else 0.6
    holdouts = build_holdouts(run, task.create_subtask(0, refit_fraction, "Fitting without some rows"))
    row_budget = estimate_row_budget(run, time_budget) // PERMUTATION_COUNT
    max_features = min(
        _MAX_PERMUTED_FEATURES, max(_MIN_PERMUTED_FEATURES, row_budget // (2 * _MIN_SCORED_ROWS))
    )
    names = candidates = get_source_names(run)
    if len(candidates) > max_features:
        names = [
            candidates[index]
            for index in sorted(
                get_feature_sample(run, task.without_progress()).ranked_indices[:max_features]
            )
        ]
    rows_per_holdout = min(_MAX_SCORED_ROWS, max(_MIN_SCORED_ROWS, row_budget // len(names))) // len(holdouts)
    permutation_task = task.create_subtask(refit_fraction, 1, "Shuffling each predictor")
    metric, scorer = _select_loss(run)

    def score_groups(
        groups: Sequence[tuple[str, ...]], parent_task: Task
    ) -> list[tuple[Floats, Floats, Floats]]:
        with limit_blas_threads():
            return parent_task.map(
                lambda holdout, subtask: _score_permutations(
                    holdout, scorer, groups, rows_per_holdout, not len(run.rows.test), subtask
                ),
                holdouts,
            )

    results = score_groups([(name,) for name in names], permutation_task)
    loss_increases = np.sum([increases for increases, _, _ in results], axis=0)
    observed, weights = (
        np.concatenate(arrays) for arrays in zip(*(result[1:] for result in results), strict=True)
    )
    if len(observed) < 2 or np.ptp(observed) == 0:
        raise InputError("There are too few held-out rows to measure importance on.", code="too_few_rows")
    targets = encode_like_predictions(observed, run.predicted[None])
    mean = np.full((1, *targets.shape), np.average(targets, axis=0, weights=weights))
    baseline_loss = float(scorer.compute_losses(observed, mean, weights)[0] @ weights)
    is_extrapolated = loss_increases.mean(axis=1) > _MAX_PLAUSIBLE_INCREASE * baseline_loss
    joint_groups = _find_collinear_groups(run, names, is_extrapolated, task.without_progress())
    if joint_groups:
        joint_increases = np.sum(
            [result[0] for result in score_groups(joint_groups, task.without_progress())], axis=0
        )
        for group, increases in zip(joint_groups, joint_increases, strict=True):
            loss_increases[list(map(names.index, group))] = increases
    # The increase in loss relative to that of the mean is the decrease in R², or in deviance explained.
    divisor = baseline_loss if metric in ("r2", "poisson_d2", "gamma_d2") else float(weights.sum())
    order = np.argsort(-loss_increases.mean(axis=1), kind="stable")
    return Importances(
        tuple(names[index] for index in order),
        # The mean squared error of a probability is its Brier score.
        "brier" if metric == "rmse" else metric,
        loss_increases[order] / divisor,
        baseline_loss / divisor,
        len(observed),
        len(run.rows.test) or len(run.rows.train),
        bool(len(run.rows.test)),
        len(candidates) - len(names),
        joint_groups,
    )


def _select_loss(run: Run) -> tuple[str, Scorer]:
    """Return the importance metric and its scorer.

    Deviance replaces the squared error of a count or Gamma model, which one large prediction can dominate.
    """
    metric, family = get_display_metric(run.target_type, run.scorer.metric), run.inference.family
    if metric != "r2" or family not in (*_COUNT_FAMILIES, *_GAMMA_FAMILIES) or run.pipeline.target_transform:
        return metric, run.scorer
    metric, distribution = ("poisson_d2", POISSON) if family in _COUNT_FAMILIES else ("gamma_d2", GAMMA)
    # Under an identity link, a shuffled row's mean can be negative, where the deviance is undefined.
    min_mean = 1e-3 * run.observed[run.observed > 0].min()

    def compute_deviances(observed: Floats, predicted: Floats, weights: Floats | None) -> Floats:
        return distribution.deviance(observed, np.maximum(predicted, min_mean))

    return metric, replace(run.scorer, compute_losses=compute_deviances)


def _find_collinear_groups(
    run: Run, names: Sequence[str], is_extrapolated: Mask, task: Task
) -> tuple[tuple[str, ...], ...]:
    """Return the groups of strongly correlated numeric `names` that have a member in `is_extrapolated`."""
    if not is_extrapolated.any():
        return ()
    from scipy.sparse.csgraph import connected_components

    sample = get_feature_sample(run, task)
    indices = list(map(sample.get_index, names))
    values = np.where(np.isnan(sample.values), sample.typical_values, sample.values)[:, indices]
    is_numeric = np.array([not sample.predictors[index].column.is_coded for index in indices])
    with np.errstate(invalid="ignore", divide="ignore"):
        is_correlated = np.abs(np.corrcoef(values, rowvar=False)) >= _MIN_JOINT_CORRELATION
    labels = connected_components(is_correlated & np.outer(is_numeric, is_numeric))[1]
    groups = (np.flatnonzero(labels == label).tolist() for label in np.unique(labels[is_extrapolated]))
    return tuple(tuple(names[index] for index in group) for group in groups if len(group) > 1)


def _score_permutations(
    holdout: Holdout,
    scorer: Scorer,
    groups: Sequence[tuple[str, ...]],
    max_rows: int,
    is_fold: bool,
    task: Task,
) -> tuple[Floats, Floats, Floats]:
    """Return the total loss increase per group and repeat, and the scored rows' targets and weights.

    The predictors of a group take their values from the same row.
    """
    model, used_names = holdout.model, get_source_names(holdout.model)
    table = build_source_table(model, holdout.table, holdout.train_indices)
    rows, columns = sample_rows(holdout.test_indices, max_rows, model), [table[name] for name in used_names]
    values = to_feature_matrix(columns, table, rows)
    baseline = predict_values(model, columns, values, task.without_progress())
    is_usable = np.isfinite(sum_over_classes(baseline[None])[0])
    rows, values, baseline = rows[is_usable], values[is_usable], baseline[is_usable]
    observed, name = model.observed[rows], model.request.weights
    weights = holdout.table[name].values[rows] if name else np.ones(len(rows))
    if is_fold:
        # A fold can be a few rows, one group or a short period, within which a predictor hardly varies.
        rng = np.random.default_rng([model.request.seed, 1, *holdout.test_indices[:1]])
        candidates = np.concatenate([holdout.train_indices, holdout.test_indices])
    else:
        rng, candidates = np.random.default_rng([model.request.seed, 1]), rows
    source_rows = np.concatenate(
        [
            rng.choice(candidates, len(rows), replace=False) if is_fold else rng.permutation(candidates)
            for _ in range(PERMUTATION_COUNT)
        ]
    )
    replacements = to_feature_matrix(columns, table, source_rows)

    def compute_loss_increases(batch: Sequence[tuple[str, ...]], subtask: Task) -> Floats:
        shuffled = np.tile(values.T, PERMUTATION_COUNT * len(batch)).T
        for position, group in enumerate(batch):
            indices = [used_names.index(name) for name in group if name in used_names]
            start = position * len(replacements)
            shuffled[start : start + len(replacements), indices] = replacements[:, indices]
        predicted = predict_values(model, columns, shuffled, subtask).reshape(
            len(batch), PERMUTATION_COUNT, *baseline.shape
        )
        predicted = np.where(np.isfinite(predicted), predicted, baseline)
        losses = scorer.compute_losses(observed, np.vstack([baseline[None], *predicted]), weights)
        increases: Floats = ((losses[1:] - losses[0]) @ weights).reshape(len(batch), PERMUTATION_COUNT)
        return increases

    # Each prediction call encodes every column, so a wide table permutes several predictors per call.
    batch_size = max(
        1,
        min(
            len(used_names) // _COLUMNS_PER_BATCHED_FEATURE,
            compute_batch_size(model) // max(len(replacements), 1),
        ),
    )
    scored_groups = [group for group in groups if len(rows) and any(name in used_names for name in group)]
    batches = [
        scored_groups[start : start + batch_size] for start in range(0, len(scored_groups), batch_size)
    ]
    increases_by_group = dict(
        zip(scored_groups, chain.from_iterable(task.map(compute_loss_increases, batches)), strict=True)
    )
    return (
        np.array([increases_by_group.get(group, np.zeros(PERMUTATION_COUNT)) for group in groups]),
        observed,
        weights,
    )


def compute_partial_dependence(
    run: Run, name: str, task: Task, time_budget: float = 0.025
) -> PartialDependence:
    return _compute_dependence(run, [name], _CURVE_GRID_SIZE, time_budget, task)


def compute_response_surface(
    run: Run, first_name: str, second_name: str, task: Task, time_budget: float = 0.1
) -> PartialDependence:
    return _compute_dependence(run, [first_name, second_name], _SURFACE_GRID_SIZE, time_budget, task)


def _compute_dependence(
    run: Run, names: Sequence[str], grid_size: int, time_budget: float, task: Task
) -> PartialDependence:
    sample = get_feature_sample(run, task)
    indices = [sample.get_index(name) for name in names]
    if len(set(indices)) < len(indices):
        raise InputError("A surface needs two different predictors.", code="invalid_option")
    grids = [sample.build_grid(index, grid_size) for index in indices]
    points = np.array(np.meshgrid(*grids, indexing="ij")).reshape(len(indices), -1)
    row_count = estimate_row_budget(run, time_budget) // grid_size ** len(indices)
    rows = sample.values[: min(_MAX_AVERAGED_ROWS, max(_MIN_AVERAGED_ROWS, row_count))]

    def predict_grid(batch: Floats, subtask: Task) -> Floats:
        values = np.repeat(batch.T, points.shape[1], axis=1)
        values[indices] = np.tile(points, len(batch))
        return predict_values(run, sample.columns, values.T, subtask)

    batch_size = max(1, compute_batch_size(run) // points.shape[1])
    with limit_blas_threads():
        predicted = np.concatenate(
            task.map(predict_grid, np.split(rows, range(batch_size, len(rows), batch_size)))
        )
    predictors = tuple(sample.predictors[index] for index in indices)
    return PartialDependence(predictors, tuple(grids), predicted.reshape(len(rows), *map(len, grids)))
