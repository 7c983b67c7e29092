"""Confusion matrices of held-out predictions at any threshold, and the threshold of minimum cost."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.engine.diagnostics.classification_metrics import get_probability_splits
from regstudio.engine.metrics import Metrics, Scores
from regstudio.engine.run import Run, cache_per_run

THRESHOLD_STEP_COUNT = 1_000
# The thresholds that the window offers and that the cost search tries: 0.001 to 0.999.
THRESHOLD_GRID: Floats = np.arange(1, THRESHOLD_STEP_COUNT) / THRESHOLD_STEP_COUNT


@dataclass(frozen=True)
class ConfusionMatrix:
    """Row counts, or sums of weights. A rate whose denominator is 0 is NaN."""

    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float

    @property
    def total(self) -> float:
        return self.true_positives + self.false_positives + self.false_negatives + self.true_negatives

    @property
    def sensitivity(self) -> float:
        return _compute_fraction(self.true_positives, self.false_negatives)

    @property
    def specificity(self) -> float:
        return _compute_fraction(self.true_negatives, self.false_positives)

    @property
    def precision(self) -> float:
        return _compute_fraction(self.true_positives, self.false_positives)

    @property
    def accuracy(self) -> float:
        return (self.true_positives + self.true_negatives) / self.total


@dataclass(frozen=True, eq=False)
class ConfusionCurve:
    """A row is predicted positive if its probability is at least the threshold."""

    # The distinct probabilities, ascending, and the positives at each, followed by 0 for higher thresholds.
    probabilities: Floats
    true_positives: Floats
    false_positives: Floats

    def get_matrix(self, threshold: float) -> ConfusionMatrix:
        index = np.searchsorted(self.probabilities, threshold)
        true_positives, false_positives = self.true_positives[index], self.false_positives[index]
        return ConfusionMatrix(
            float(true_positives),
            float(false_positives),
            float(self.true_positives[0] - true_positives),
            float(self.false_positives[0] - false_positives),
        )

    def compute_rates(self, thresholds: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the sensitivity, specificity and precision at each of `thresholds`."""
        matrices = list(map(self.get_matrix, thresholds.tolist()))
        return (
            np.array([matrix.sensitivity for matrix in matrices]),
            np.array([matrix.specificity for matrix in matrices]),
            np.array([matrix.precision for matrix in matrices]),
        )

    def find_min_cost_threshold(self, false_positive_cost: float, false_negative_cost: float) -> float:
        """Return the value of `THRESHOLD_GRID` with the lowest total cost. Both costs must be positive."""
        indices = np.searchsorted(self.probabilities, THRESHOLD_GRID)
        false_negatives = self.true_positives[0] - self.true_positives[indices]
        costs = false_positive_cost * self.false_positives[indices] + false_negative_cost * false_negatives
        candidates = THRESHOLD_GRID[costs <= costs.min() * (1 + 1e-12)]
        # Break ties toward the Bayes threshold, which is optimal for calibrated probabilities.
        bayes_threshold = false_positive_cost / (false_positive_cost + false_negative_cost)
        return float(candidates[np.abs(candidates - bayes_threshold).argmin()])


@cache_per_run
def compute_confusion_curves(run: Run, task: Task) -> dict[str, ConfusionCurve]:
    """Return the curves by split name. Choose a threshold on the first, so that test rows stay unseen."""
    curves = {}
    for name, split in get_probability_splits(run).items():
        probabilities, true_positives, false_positives = split.count_positives()
        curves[name] = ConfusionCurve(
            probabilities[::-1].copy(),
            np.append(true_positives[::-1], 0),
            np.append(false_positives[::-1], 0),
        )
    return curves


def with_threshold(run: Run, threshold: float) -> Run:
    """Return the binary `run` with another threshold and the accuracy there. It shares the cache of `run`."""

    def update_accuracy(scores: Scores, rows: Ints, predicted: Floats) -> Scores:
        predicted = np.atleast_2d(predicted)
        is_scored = ~np.isnan(predicted[0])
        is_correct = (predicted[:, is_scored] >= threshold) == run.observed[rows[is_scored]]
        weights = run.context.get_weights(rows[is_scored])
        return replace(scores, accuracy=float(np.average(is_correct.mean(axis=0), weights=weights)))

    train, test, cv_scores, test_scores = run.rows.train, run.rows.test, run.metrics.cv, run.metrics.test
    metrics = Metrics(
        update_accuracy(run.metrics.train, train, run.predicted[train]),
        None
        if run.cv_predicted is None
        else cv_scores and update_accuracy(cv_scores, train, run.cv_predicted),
        test_scores and update_accuracy(test_scores, test, run.predicted[test]),
    )
    subject_scores = run.subject_scores
    if subject_scores:
        # The predictions for new subjects are not stored, so their accuracy cannot be recomputed.
        subject_scores = replace(subject_scores, scores=replace(subject_scores.scores, accuracy=None))
    request = replace(run.request, threshold=threshold)
    return replace(run, request=request, metrics=metrics, subject_scores=subject_scores)


def _compute_fraction(count: float, other_count: float) -> float:
    return count / (count + other_count) if count + other_count else math.nan
