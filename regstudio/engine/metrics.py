"""Prediction scores in the target's original units."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats, Mask
from regstudio.core.task import Task
from regstudio.solvers.survival.concordance import compute_concordance
from regstudio.solvers.survival.risk_sets import CensoredTimes, RiskSets


@dataclass(frozen=True)
class Scores:
    # NaN if the observed values are all the same.
    r2: float
    mse: float
    rmse: float
    mae: float
    # The remaining scores are None for a continuous target.
    log_loss: float | None = None
    # NaN if only one class occurs.
    auc: float | None = None
    brier: float | None = None
    # At the request's threshold, or for the likeliest of more than two classes.
    accuracy: float | None = None
    # A survival target has only this score (NaN without comparable rows), and the first four are NaN.
    concordance: float | None = None


@dataclass(frozen=True)
class Metrics:
    train: Scores
    cv: Scores | None = None
    test: Scores | None = None


@dataclass(frozen=True)
class SubjectScores:
    column: str
    subject_count: int
    scored_row_count: int
    scores: Scores


def compute_scores(observed: Floats, predicted: Floats, weights: Floats | None = None) -> Scores:
    """Return R², MSE, RMSE and MAE.

    `predicted` may have one row per repeat, and the repeats are pooled. NaN marks rows that are never
    held out, which are skipped.
    """
    predicted = np.atleast_2d(predicted)
    is_scored = ~np.isnan(predicted[0])
    if not is_scored.all():
        observed, predicted = observed[is_scored], predicted[:, is_scored]
        weights = None if weights is None else weights[is_scored]

    def compute_mean(values: Floats) -> float:
        return float(values.mean() if weights is None else (values @ weights).mean() / weights.sum())

    errors = predicted - observed
    mae = compute_mean(np.abs(errors, out=errors))
    mse = compute_mean(np.square(errors, out=errors))
    variance = compute_mean(np.square(observed - compute_mean(observed)))
    return Scores(1 - mse / variance if np.ptp(observed) > 0 else math.nan, mse, math.sqrt(mse), mae)


def compute_binary_scores(
    observed: Floats, predicted: Floats, weights: Floats | None, threshold: float
) -> Scores:
    """Return `compute_scores` with the classification scores, which are averaged over the repeats."""
    from sklearn import metrics

    scores, predicted = compute_scores(observed, predicted, weights), np.atleast_2d(predicted)
    is_scored = ~np.isnan(predicted[0])
    is_positive, weights = observed[is_scored] == 1, None if weights is None else weights[is_scored]
    values = [
        (
            metrics.log_loss(is_positive, probabilities, sample_weight=weights, labels=[False, True]),
            _compute_auc(is_positive, probabilities, weights),
            metrics.accuracy_score(is_positive, probabilities >= threshold, sample_weight=weights),
        )
        for probabilities in np.clip(predicted[:, is_scored], 0, 1)
    ]
    log_loss, auc, accuracy = np.mean(values, axis=0).tolist()
    return replace(scores, log_loss=log_loss, auc=auc, brier=scores.mse, accuracy=accuracy)


def compute_multiclass_scores(observed: Floats, predicted: Floats, weights: Floats | None) -> Scores:
    """Score probabilities of shape ([repeats,] rows, classes), averaging over the repeats.

    The AUC is the mean of each class's against the rest, and the Brier score a sum over the classes. R²,
    MSE and MAE describe the class indicators, so R² is the Brier skill score.
    """
    predicted = predicted.reshape(-1, *predicted.shape[-2:])
    if not (is_scored := ~np.isnan(predicted[0, :, 0])).all():
        observed, predicted = observed[is_scored], predicted[:, is_scored]
        weights = None if weights is None else weights[is_scored]

    def compute_mean(values: Floats | Mask) -> float:
        return float(np.average(values.mean(axis=0), weights=weights))

    codes = observed.astype(np.intp)
    likelihoods = predicted[:, np.arange(len(codes)), codes]
    brier = max(compute_mean(np.einsum("ijk,ijk->ij", predicted, predicted) - 2 * likelihoods + 1), 0.0)
    totals = np.bincount(codes, weights)
    impurity = 1 - float(np.square(totals / totals.sum()).sum())
    aucs = [
        _compute_auc(codes == index, probabilities[:, index], weights)
        for probabilities in predicted
        for index in np.flatnonzero(totals)
    ]
    return Scores(
        1 - brier / impurity if impurity else math.nan,
        brier,
        math.sqrt(brier),
        2 * compute_mean(1 - likelihoods),
        -compute_mean(np.log(np.maximum(likelihoods, np.finfo(float).eps))),
        float(np.mean(aucs)),
        brier,
        compute_mean(predicted.argmax(axis=2) == codes),
    )


def compute_survival_scores(outcome: CensoredTimes, risks: Floats, task: Task) -> Scores:
    """Return the concordance of `risks`, averaged over its repeats. Rows with NaN are skipped."""
    risks = np.atleast_2d(risks)
    is_scored = ~np.isnan(risks[0])
    task.check_cancelled()
    risk_sets = RiskSets(outcome.take_rows(is_scored))
    concordance = np.mean(
        task.without_progress().map(
            lambda values, _: compute_concordance(risk_sets, values), risks[:, is_scored]
        )
    )
    return Scores(math.nan, math.nan, math.nan, math.nan, concordance=float(concordance))


def _compute_auc(is_positive: Mask, probabilities: Floats, weights: Floats | None) -> float:
    """Equal to `roc_auc_score`, which is slow enough at 1M rows to delay Cancel."""
    if is_positive.all() or not is_positive.any():
        return math.nan

    def sort_class(mask: Mask) -> tuple[Floats, Floats]:
        values = probabilities[mask]
        if weights is None:
            return np.sort(values), np.ones(len(values))
        order = np.argsort(values)
        return values[order], weights[mask][order]

    (negatives, negative_weights), (positives, positive_weights) = map(
        sort_class, (~is_positive, is_positive)
    )
    cumulative = np.append(0, np.cumsum(negative_weights))
    # A tie counts as half.
    doubled = (
        cumulative[np.searchsorted(negatives, positives)]
        + cumulative[np.searchsorted(negatives, positives, "right")]
    )
    return float(np.average(doubled / (2 * cumulative[-1]), weights=positive_weights))
