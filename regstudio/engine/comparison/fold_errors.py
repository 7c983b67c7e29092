"""A run's out-of-fold errors, and margins of error of means over its held-out rows."""

import math
from functools import cached_property

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.engine.run import Run
from regstudio.engine.scorers import Scorer, encode_like_predictions, sum_over_classes

CONFIDENCE_LEVEL = 0.95

Interval = tuple[float, float]


class FoldErrors:
    def __init__(self, run: Run, scorer: Scorer | None = None) -> None:
        assert run.cv_predicted is not None and run.rows.folds
        # Per training row. Time-ordered folds never hold out the earliest rows.
        self.is_scored = ~np.isnan(run.cv_predicted[0].reshape(len(run.rows.train), -1)[:, 0])
        rows = run.rows.train[self.is_scored]
        self.observed = run.observed[rows]
        self._scored_targets = run.context.get_scored_targets(rows) if run.request.event else self.observed
        self.predicted = run.cv_predicted[:, self.is_scored]
        self.errors = self.predicted - encode_like_predictions(self.observed, self.predicted)
        self.training_weights = run.context.get_weights(run.rows.train) if run.request.weights else None
        weights = None if self.training_weights is None else self.training_weights[self.is_scored]
        self.normalized_weights = (
            np.full(len(rows), 1 / len(rows)) if weights is None else weights / weights.sum()
        )
        is_grouped = run.fold_plan.scheme == "grouped"
        self.groups = run.context.groups[rows] if is_grouped and run.context.groups is not None else None
        self.losses = self.compute_losses(scorer or run.scorer, self.predicted)
        self.fold_count = run.rows.folds.count
        cluster_count = len(rows) if self.groups is None else np.count_nonzero(np.bincount(self.groups))
        self._df = max(cluster_count - 1, 1)

    @cached_property
    def squared_errors(self) -> Floats:
        """The squared error per row, averaged over the repeats, for R² and RMSE under any scorer."""
        squared: Floats = sum_over_classes(np.square(self.errors)).mean(axis=0)
        return squared

    def compute_losses(self, scorer: Scorer, predicted: Floats) -> Floats:
        """Return the loss per scored row, averaged over the repeats of `predicted`."""
        losses: Floats = scorer.compute_losses(self._scored_targets, predicted, self.normalized_weights).mean(
            axis=0
        )
        return losses

    def compute_mean(self, values: Floats) -> float:
        return float(values @ self.normalized_weights)

    def compute_margin(self, values: Floats) -> float:
        """Return the half-width of the t interval at `CONFIDENCE_LEVEL` for the mean of `values`."""
        from scipy import special

        deviations = self._sum_by_group((values - self.compute_mean(values)) * self.normalized_weights)
        return float(special.stdtrit(self._df, (1 + CONFIDENCE_LEVEL) / 2) * np.linalg.norm(deviations))

    def compute_loss_interval(self, losses: Floats) -> Interval:
        """Return the confidence interval of the mean loss, computed on the log scale because of its skew."""
        mean = self.compute_mean(losses)
        factor = math.exp(self.compute_margin(losses / mean)) if mean > 0 else 1.0
        return mean / factor, mean * factor

    def compute_effective_size(self) -> float:
        """Return Kish's effective number of independent rows, or of groups under grouped folds."""
        return 1 / float(np.square(self._sum_by_group(self.normalized_weights)).sum())

    def _sum_by_group(self, values: Floats) -> Floats:
        return values if self.groups is None else np.bincount(self.groups, values).astype(float)
