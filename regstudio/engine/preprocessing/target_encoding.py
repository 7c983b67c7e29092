"""Target encoding: each level of a large category becomes its shrunken mean deviation of the target.

scikit-learn's TargetEncoder takes no weights, and its automatic smoothing does not shrink a level whose
rows agree, as those of a one-row level always do.
"""

import numpy as np

from regstudio.core.arrays import Array, Floats

_FOLD_COUNT = 5
# The lower bound of the variance between levels, relative to that within. It keeps the column nonconstant.
_MIN_VARIANCE_RATIO = 1e-3


class LevelStatistics:
    """The weighted deviations of `y` from its mean, grouped by the nonnegative `codes`."""

    def __init__(self, codes: Array, y: Floats, weights: Floats | None, level_count: int) -> None:
        self._codes, self._level_count = codes, level_count
        self._weights = None if weights is None else weights / weights[weights > 0].mean()
        deviations = y - np.average(y, weights=self._weights)
        self._weighted_deviations = deviations if self._weights is None else self._weights * deviations
        self._totals = np.bincount(codes, self._weighted_deviations, level_count)
        self._sizes = np.bincount(codes, self._weights, level_count)
        row_count = len(y) if weights is None else int(np.count_nonzero(weights))
        self._smoothing = self._estimate_smoothing(float(self._weighted_deviations @ deviations), row_count)

    def compute_effects(self) -> Floats:
        """Return each level's best linear unbiased prediction under a random-intercept model."""
        effects: Floats = self._totals / (self._sizes + self._smoothing)
        return effects

    def cross_fit(self, seed: int) -> Floats:
        """Return each row's level effect, computed without the rows of its own random inner fold."""
        folds = np.random.default_rng(seed).integers(_FOLD_COUNT, size=len(self._codes))
        cells, shape = folds * self._level_count + self._codes, (_FOLD_COUNT, self._level_count)
        totals, sizes = (
            np.bincount(cells, values, _FOLD_COUNT * self._level_count).reshape(shape)
            for values in (self._weighted_deviations, self._weights)
        )
        effects: Floats = (totals.sum(axis=0) - totals) / (sizes.sum(axis=0) - sizes + self._smoothing)
        return effects.ravel()[cells]

    def _estimate_smoothing(self, total_squares: float, row_count: int) -> float:
        """Return the ratio of the variance within levels to that between them, from a one-way ANOVA."""
        totals, sizes = self._totals[self._sizes > 0], self._sizes[self._sizes > 0]
        if not 1 < len(sizes) < row_count:
            return 1 / _MIN_VARIANCE_RATIO
        between_squares = float(totals @ (totals / sizes))
        within = max(total_squares - between_squares, 1e-9 * total_squares) / (row_count - len(sizes))
        between = (between_squares - (len(sizes) - 1) * within) / (row_count - sizes @ sizes / row_count)
        return float(within / max(between, _MIN_VARIANCE_RATIO * within)) if within else 1.0
