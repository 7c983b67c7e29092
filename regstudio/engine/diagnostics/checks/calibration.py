"""Checks that held-out probabilities match the observed frequencies."""

import math

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks.check import Check, build_model_fix, build_tuning_fix
from regstudio.engine.diagnostics.classification_metrics import TRAINING, get_probability_splits
from regstudio.engine.run import Run
from regstudio.models.registry import BASELINE_MODEL_ID

_SIGNIFICANCE_LEVEL = 0.01
_MIN_CLASS_ROWS = 10
_MAX_ROWS = 50_000
# The tolerated mean error of a probability: absolute, and relative to the rarer class's frequency.
_MAX_ERROR, _MAX_RELATIVE_ERROR = 0.04, 0.2
# Bounds the log odds, so that probabilities of 0 and 1 do not determine the slope.
_MIN_PROBABILITY = 1e-4


def run_checks(run: Run, task: Task) -> list[Check | None]:
    name, split = next(iter(get_probability_splits(run).items()), (TRAINING, None))
    if run.request.model == BASELINE_MODEL_ID or name == TRAINING or split is None:
        return []
    rows = np.random.default_rng(run.request.seed).permutation(len(split.observed))[:_MAX_ROWS]
    observed, predicted = split.observed[rows], split.predicted[rows]
    weights = np.ones(len(rows)) if split.weights is None else split.weights[rows]
    # Scale the weights to sum to Kish's effective sample size.
    weights = weights * weights.sum() / (weights @ weights)
    minority_count = min(float(weights @ observed), float(weights @ (1 - observed)))
    if minority_count < _MIN_CLASS_ROWS or not np.ptp(predicted):
        return []
    slope, error, p_value = _test_recalibration(observed, predicted, weights)
    if slope <= 0:
        # Without signal, out-of-fold predictions correlate negatively with the target by construction.
        # The check `no_better_than_mean` reports such a model.
        return []
    evidence = (
        f"On unseen rows the calibration slope is {slope:.2f}, where 1 is ideal. Recalibration would move "
        f"a probability by {100 * error:.1f} percentage points on average "
        f"({formatting.format_p_relation(p_value)})."
    )
    max_error = min(_MAX_ERROR, _MAX_RELATIVE_ERROR * minority_count / float(weights.sum()))
    if error < max_error or p_value > _SIGNIFICANCE_LEVEL:
        return [Check("calibration", "ok", "The probabilities show no clear miscalibration.", evidence)]
    fault = "too extreme" if slope < 0.8 else "too cautious" if slope > 1.25 else "biased"
    message = f"The probabilities are {fault}, so they do not match how often the outcome occurs."
    fix = build_tuning_fix(run) or build_model_fix(run, "ridge")
    return [Check("calibration", "warn", message, evidence, "overview", "calibration", suggested_fix=fix)]


def _test_recalibration(observed: Floats, predicted: Floats, weights: Floats) -> tuple[float, float, float]:
    """Regress `observed` on the predicted log odds (Cox, 1958).

    Return the slope, the mean absolute change in probability, and the likelihood-ratio p-value of
    intercept 0 and slope 1.
    """
    from scipy import special
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss

    predicted = np.clip(predicted, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    log_odds = special.logit(predicted)[:, None]
    model = LogisticRegression(alpha=0).fit(log_odds, observed, sample_weight=weights)
    recalibrated = model.predict_proba(log_odds)[:, 1]
    loss, recalibrated_loss = (
        log_loss(observed, values, sample_weight=weights, normalize=False)
        for values in (predicted, recalibrated)
    )
    error = float(np.average(np.abs(recalibrated - predicted), weights=weights))
    # The survival function of chi-square with 2 degrees of freedom at x is exp(-x / 2).
    return float(model.coef_[0, 0]), error, math.exp(min(recalibrated_loss - loss, 0))
