"""Tests whether a run predicts better than the mean. The leaderboard and the checks both use it."""

import math

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.blas import limit_blas_threads
from regstudio.core.task import Task
from regstudio.data.conversion import to_categorical
from regstudio.engine import inference
from regstudio.engine.class_views import list_class_views
from regstudio.engine.comparison.fold_errors import FoldErrors
from regstudio.engine.run import Run
from regstudio.engine.scorers import Scorer, encode_like_predictions, sum_over_classes
from regstudio.models.common.null_model import INVERSE_LINK_CODE, solve_intercept
from regstudio.models.registry import BASELINE_MODEL_ID
from regstudio.solvers.linear.families import LINKS

MIN_DEVIANCE_FRACTION = 0.1
# Without folds there are no paired errors to test, so the test or training R² must reach this value.
SMALL_R2 = 0.03
_SMALL_CONCORDANCE = 0.55
# "Strong" evidence for twice a log likelihood ratio (Kass and Raftery, 1995).
_STRONG_EVIDENCE = 6.0
_MAX_SMALL_TABLE_ROWS = 500


def is_better_than_mean(run: Run, task: Task, scorer: Scorer | None = None) -> bool:
    """Return whether `run` beats the baseline under `scorer`, by default the run's own."""
    scorer = scorer or run.scorer
    key = f"better than the mean by {scorer.metric}"
    if key not in run.cache:
        with limit_blas_threads():
            run.cache[key] = _test_against_mean(run, scorer, task)
    return bool(run.cache[key])


def _test_against_mean(run: Run, scorer: Scorer, task: Task) -> bool:
    if run.request.model == BASELINE_MODEL_ID:
        return False
    if run.target_type == "survival":
        return _test_against_chance(run)
    if compute_explained_deviance(run, task) >= MIN_DEVIANCE_FRACTION:
        return True
    if run.metrics.cv is None:
        return not (run.metrics.test or run.metrics.train).r2 < SMALL_R2
    fold_errors = FoldErrors(run, scorer)
    baseline_predicted = _predict_fold_means(run, fold_errors)
    if scorer.metric == "auc" and not run.request.offset:
        # Pooled fold means rank the rows in reverse, which would give the baseline an AUC below 0.5.
        baseline_predicted = np.zeros_like(baseline_predicted)
    baseline_losses = fold_errors.compute_losses(scorer, baseline_predicted)
    baseline_loss, loss = map(fold_errors.compute_mean, (baseline_losses, fold_errors.losses))
    if not loss < baseline_loss:
        return False
    if scorer.metric in ("mae", "auc"):
        gain = (baseline_losses - fold_errors.losses) / baseline_loss
        return fold_errors.compute_mean(gain) > fold_errors.compute_margin(gain)
    # Under time-ordered folds, a model can beat the mean of the earlier rows and still have a negative R².
    assert run.rows.folds
    is_log_loss = scorer.metric == "log_loss"
    if not (is_log_loss or run.metrics.cv.r2 > 0 or run.rows.folds.is_time_ordered):
        return False
    # A t test has no power with very few rows, or when a few extreme rows hold most of the variance.
    min_gain = _STRONG_EVIDENCE / fold_errors.compute_effective_size()
    if loss < (baseline_loss - min_gain / 2 if is_log_loss else baseline_loss * math.exp(-min_gain)):
        return True
    baseline_errors = baseline_predicted - encode_like_predictions(fold_errors.observed, baseline_predicted)
    # The mean is nested in the model, so a plain paired test is far too conservative. Clark and West (2007)
    # add the squared difference of the two predictions to the loss difference, which gives twice this value.
    adjusted_gain = (
        sum_over_classes(baseline_errors * (baseline_errors - fold_errors.errors)).mean(axis=0)
        / baseline_loss
    )
    return fold_errors.compute_mean(adjusted_gain) > fold_errors.compute_margin(adjusted_gain)


def _test_against_chance(run: Run) -> bool:
    if run.metrics.cv is None:
        return ((run.metrics.test or run.metrics.train).concordance or 0) >= _SMALL_CONCORDANCE
    errors = FoldErrors(run)
    return errors.compute_mean(errors.losses) + errors.compute_margin(errors.losses) < 0.5


def compute_explained_deviance(run: Run, task: Task, max_row_count: float = _MAX_SMALL_TABLE_ROWS) -> float:
    """Return the share of the null deviance that a count or Gamma GLM explains, after the AIC penalty.

    In a small table, one or two rows dominate the squared error of such a model. For every other run the
    held-out scores are more reliable, and the result is 0.
    """
    column_count, row_count = len(run.pipeline.design.names), len(run.rows.train)
    is_skewed = run.inference.family not in (None, "gaussian", "binomial", "quasi_binomial")
    is_small = 10 * column_count <= row_count <= max_row_count
    if not is_skewed or not is_small or run.request.selection != "none":
        return 0.0
    statistics = inference.compute_statistics(run, task) or {}
    deviance, null_deviance, pearson = (
        statistics.get(name) or 0.0 for name in ("deviance", "null_deviance", "pearson_chi2")
    )
    penalty = 2 * column_count * pearson / (row_count - column_count)
    return 1 - (deviance + penalty) / null_deviance if null_deviance else 0.0


def _predict_fold_means(run: Run, fold_errors: FoldErrors) -> Floats:
    """Return, per repeat and scored row, the weighted mean target of the training rows of its fold.

    With an offset, it is the null model's prediction instead, adjusted to that mean. That equals a refit per
    fold under the identity and log links, and approximates it otherwise.
    """
    if run.is_multiclass:
        return np.stack([_predict_fold_means(view, fold_errors) for view in list_class_views(run)], axis=2)
    folds, observed = run.rows.folds, run.rows.take_train(run.observed)
    assert folds
    weights = np.ones(len(observed)) if fold_errors.training_weights is None else fold_errors.training_weights

    # With one model per group, the baseline is each group's own mean.
    by = run.request.by
    codes = to_categorical(run.context.prepared_table[by]).values[run.rows.train] if by else np.zeros(1, int)
    shape = (int(codes.max()) + 1, folds.count + 1)

    def sum_training_rows(bins: Ints, values: Floats) -> Floats:
        """Return, per row, the sum of `values` over the training rows of its fold and group."""
        sums = np.bincount(codes * shape[1] + bins, values, shape[0] * shape[1]).reshape(shape)
        totals = (
            sums.cumsum(axis=1)[:, :-1] if folds.is_time_ordered else sums.sum(axis=1)[:, None] - sums[:, 1:]
        )
        # A row that is never held out has no fold.
        return np.where(bins > 0, totals[codes, bins - 1], np.nan)

    null_predicted, is_additive = _predict_null_model(run, observed, weights)
    predictions = []
    for assignment in folds.assignment:
        # Bin 0 holds the rows that are never held out.
        bins = assignment + 1
        if is_additive:
            residual_sums = sum_training_rows(bins, weights * (observed - null_predicted))
            shifts = residual_sums / sum_training_rows(bins, weights)
            predicted = null_predicted + shifts
        else:
            observed_sums = sum_training_rows(bins, weights * observed)
            ratios = observed_sums / sum_training_rows(bins, weights * null_predicted)
            predicted = null_predicted * ratios
        predictions.append(predicted[fold_errors.is_scored])
    return np.array(predictions)


def _predict_null_model(run: Run, observed: Floats, weights: Floats) -> tuple[Floats, bool]:
    """Return the offset's contribution per training row, and whether it is a summand rather than a factor."""
    link, transform = run.inference.link, run.pipeline.target_transform
    if not run.request.offset or link not in INVERSE_LINK_CODE or run.groups:
        return np.zeros(len(observed)), True
    y, offset = run.training_data.y, run.training_data.offset
    assert offset is not None
    predicted = run.pipeline.to_original_units(
        LINKS[link].mean(offset + solve_intercept(link, y, offset, weights))
    )
    return predicted, (link == "identity" and not transform) or bool(predicted.min() <= 0)
