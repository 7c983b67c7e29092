"""ROC, precision-recall, gains and calibration curves of held-out probabilities."""

from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.engine.run import Run, cache_per_run

TRAINING, CROSS_VALIDATED, TEST = "Training", "Cross-validated", "Test"

_BIN_COUNT = 10
_MAX_VERTICES = 2_000


@dataclass(frozen=True, eq=False)
class ProbabilitySplit:
    """The scored rows of one split. `observed` is 0 or 1, or a proportion."""

    observed: Floats
    predicted: Floats
    weights: Floats | None

    def count_positives(self) -> tuple[Floats, Floats, Floats]:
        """Return the distinct probabilities, descending, and the true and false positives at each."""
        from sklearn.metrics import confusion_matrix_at_thresholds

        labels, predicted, weights = self.observed, self.predicted, self.weights
        if ((labels > 0) & (labels < 1)).any():
            # A proportion is equivalent to one positive and one negative row with complementary weights.
            weights = np.append(labels, 1 - labels) * (1 if weights is None else np.tile(weights, 2))
            labels, predicted = np.repeat([1, 0], len(labels)), np.tile(predicted, 2)
        _, false_positives, _, true_positives, thresholds = confusion_matrix_at_thresholds(
            labels, predicted, pos_label=1, sample_weight=weights
        )
        return thresholds, true_positives, false_positives


@dataclass(frozen=True, eq=False)
class ProbabilityCurves:
    # Per threshold, descending, from the one that selects no row. At most `_MAX_VERTICES` values.
    false_positive_rate: Floats
    recall: Floats
    precision: Floats
    selected_fraction: Floats
    # Per calibration bin: up to `_BIN_COUNT` bins of equal weight, by ascending probability.
    mean_predicted: Floats
    mean_observed: Floats

    @property
    def prevalence(self) -> float:
        return float(self.precision[-1])


def get_probability_splits(run: Run) -> dict[str, ProbabilitySplit]:
    """Return the held-out splits that have both outcomes, or the training split if there is none."""
    train, test = run.rows.train, run.rows.test
    out_of_fold = np.full(len(train), np.nan) if run.cv_predicted is None else run.cv_predicted[0]
    splits: dict[str, ProbabilitySplit] = {}
    for name, rows, predicted in (
        (CROSS_VALIDATED, train, out_of_fold),
        (TEST, test, run.predicted[test]),
        (TRAINING, train, run.predicted[train]),
    ):
        is_scored = ~np.isnan(predicted)
        observed = run.observed[rows[is_scored]]
        if len(observed) and 0 < observed.mean() < 1 and not (name == TRAINING and splits):
            weights = run.context.get_weights(rows[is_scored])
            splits[name] = ProbabilitySplit(observed, predicted[is_scored], weights)
    return splits


@cache_per_run
def compute_probability_curves(run: Run, task: Task) -> dict[str, ProbabilityCurves]:
    """Return the curves by split name. The result is empty unless `run` predicts probabilities."""
    if run.target_type != "binary" and not run.inference.predicts_probability:
        return {}
    return {name: _compute_curves(split) for name, split in get_probability_splits(run).items()}


def _compute_curves(split: ProbabilitySplit) -> ProbabilityCurves:
    _, true_positives, false_positives = split.count_positives()
    indices = np.unique(np.linspace(0, len(true_positives) - 1, _MAX_VERTICES - 1).round().astype(int))
    true_positives, false_positives = true_positives[indices], false_positives[indices]
    selected = true_positives + false_positives
    precision = true_positives / selected
    return ProbabilityCurves(
        np.append(0, false_positives / false_positives[-1]),
        np.append(0, true_positives / true_positives[-1]),
        np.append(precision[0], precision),
        np.append(0, selected / selected[-1]),
        *_compute_calibration_bins(split),
    )


def _compute_calibration_bins(split: ProbabilitySplit) -> tuple[Floats, Floats]:
    """Return the mean predicted and the mean observed value of each quantile bin."""
    from sklearn.calibration import calibration_curve

    observed, predicted = split.observed, split.predicted
    if split.weights is None and np.isin(observed, (0, 1)).all():
        mean_observed, mean_predicted = calibration_curve(
            observed, predicted, n_bins=_BIN_COUNT, strategy="quantile"
        )
        return mean_predicted, mean_observed
    # `calibration_curve` accepts neither weights nor proportions. These are its bins for repeated rows.
    weights = np.ones(len(observed)) if split.weights is None else split.weights
    weights = weights / min(1.0, weights.mean())
    order = np.argsort(predicted)
    ranks = (weights.sum() - 1) * np.arange(1, _BIN_COUNT) // _BIN_COUNT
    edges = predicted[order[np.searchsorted(np.cumsum(weights[order]), ranks, side="right")]]
    bins = np.searchsorted(edges, predicted)
    totals, predicted_sums, observed_sums = (
        np.bincount(bins, weights * values) for values in (1.0, predicted, observed)
    )
    return predicted_sums[totals > 0] / totals[totals > 0], observed_sums[totals > 0] / totals[totals > 0]
