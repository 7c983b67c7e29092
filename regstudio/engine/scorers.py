"""The metrics that rank candidates and runs, each expressed as a mean loss over rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.engine.metrics import Scores
from regstudio.engine.request import Metric
from regstudio.models.tags import MULTICLASS_TYPES, TargetType
from regstudio.solvers.survival.concordance import compute_concordance_losses
from regstudio.solvers.survival.risk_sets import CensoredTimes, RiskSets

# scikit-learn's `log_loss` clips probabilities at the same value.
_MIN_PROBABILITY = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Scorer:
    # Also the name of its field in `Scores`.
    metric: Metric
    label: str
    # (observed, predicted, weights) -> the loss per row, whose weighted mean is the mean loss.
    # `predicted` has one row per candidate or repeat, and a third axis for more than two classes.
    compute_losses: Callable[[Floats, Floats, Floats | None], Floats]
    # Convert a mean loss to the metric's value, and back.
    to_score: Callable[[float], float] = float
    to_loss: Callable[[float], float] = float

    def get_score(self, scores: Scores) -> float:
        value: float | None = getattr(scores, self.metric)
        return math.nan if value is None else value

    def get_mean_loss(self, scores: Scores) -> float:
        return self.to_loss(self.get_score(scores))


def encode_like_predictions(observed: Floats, predicted: Floats) -> Floats:
    """Return `observed`, as one indicator per class if `predicted` has an axis of classes."""
    return np.eye(predicted.shape[2])[observed.astype(np.intp)] if predicted.ndim == 3 else observed


def sum_over_classes(values: Floats) -> Floats:
    """Reduce repeats × rows × classes to repeats × rows. Values without classes are unchanged."""
    return values.sum(axis=2) if values.ndim == 3 else values


def _compute_squared_errors(observed: Floats, predicted: Floats, weights: Floats | None) -> Floats:
    with np.errstate(over="ignore"):
        losses: Floats = np.square(predicted - encode_like_predictions(observed, predicted))
    return sum_over_classes(losses)


def _compute_absolute_errors(observed: Floats, predicted: Floats, weights: Floats | None) -> Floats:
    losses: Floats = np.abs(predicted - observed)
    return losses


def _compute_log_losses(observed: Floats, predicted: Floats, weights: Floats | None) -> Floats:
    if predicted.ndim == 3:
        likelihoods = predicted[:, np.arange(len(observed)), observed.astype(np.intp)]
    else:
        likelihoods = np.where(observed == 1, predicted, 1 - predicted)
    losses: Floats = -np.log(np.clip(likelihoods, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
    return losses


def _compute_auc_losses(observed: Floats, predicted: Floats, weights: Floats | None) -> Floats:
    """Return 1 - AUC plus each row's influence on it, so the losses' variance is DeLong's (1988).

    With only one class in `observed`, every loss is 0.5.
    """
    if predicted.ndim == 3:
        indices = np.unique(observed).astype(int)
        by_class = [
            _compute_auc_losses(1.0 * (observed == index), predicted[:, :, index], weights)
            for index in indices
        ]
        mean_losses: Floats = np.mean(by_class, axis=0)
        return mean_losses
    weights = np.ones(len(observed)) if weights is None else weights
    is_positive = observed == 1
    losses = np.full(predicted.shape, 0.5)
    if is_positive.any() and not is_positive.all():
        class_weights = [weights * mask / (weights @ mask) for mask in (~is_positive, is_positive)]
        class_fractions = np.where(is_positive, weights @ is_positive, weights @ ~is_positive) / weights.sum()
        for index, probabilities in enumerate(predicted):
            ranks = np.unique(probabilities, return_inverse=True)[1]
            negative_mass, positive_mass = (np.bincount(ranks, values) for values in class_weights)
            # The fraction of the other class that each row is misordered with. A tie counts as half.
            misordered = np.where(
                is_positive,
                (1 - negative_mass.cumsum() + negative_mass / 2)[ranks],
                (positive_mass.cumsum() - positive_mass / 2)[ranks],
            )
            mean_loss = misordered @ class_weights[0]
            losses[index] = mean_loss + (misordered - mean_loss) / class_fractions
    losses[np.isnan(predicted).any(axis=1)] = np.nan
    return losses


def _compute_concordance_losses(observed: Floats, predicted: Floats, weights: Floats | None) -> Floats:
    """`observed` has the columns time, event and stratum, from `FitContext.get_scored_targets`."""
    times, events, strata = observed.T
    risk_sets = RiskSets(CensoredTimes(times, events == 1, strata.astype(np.intp), weights))
    return np.array([compute_concordance_losses(risk_sets, risks) for risks in predicted])


SCORERS: dict[Metric, Scorer] = {
    scorer.metric: scorer
    for scorer in (
        Scorer("rmse", "RMSE", _compute_squared_errors, math.sqrt, lambda rmse: rmse * rmse),
        Scorer("mae", "MAE", _compute_absolute_errors),
        Scorer("log_loss", "Log loss", _compute_log_losses),
        Scorer("auc", "AUC", _compute_auc_losses, lambda loss: 1 - loss, lambda auc: 1 - auc),
        Scorer(
            "concordance",
            "Concordance",
            _compute_concordance_losses,
            lambda loss: 1 - loss,
            lambda concordance: 1 - concordance,
        ),
        Scorer("brier", "Brier score", _compute_squared_errors),
    )
}
# The first metric of each target type is its default.
METRICS_BY_TARGET_TYPE: dict[TargetType, tuple[Metric, ...]] = {
    "continuous": ("rmse", "mae"),
    "survival": ("concordance",),
    "binary": ("log_loss", "auc", "brier", "rmse", "mae"),
    **dict.fromkeys(MULTICLASS_TYPES, ("log_loss", "auc", "brier")),
}


def get_scorer(target_type: TargetType, metric: Metric | None = None) -> Scorer:
    """Return the scorer of `metric`, or the default scorer of `target_type` if `metric` is None."""
    metrics = METRICS_BY_TARGET_TYPE[target_type]
    if metric is not None and metric not in metrics:
        is_multiclass = target_type in MULTICLASS_TYPES
        requirement = "an amount" if is_multiclass else "a binary target and a probability model"
        if "concordance" in (metric, *metrics):
            requirement = "an event column" if metric == "concordance" else "an uncensored target"
        raise InputError(
            f"The metric '{metric}' needs {requirement}. "
            f"For this {target_type} target, use one of {', '.join(metrics)}.",
            code="invalid_option",
        )
    return SCORERS[metric or metrics[0]]
