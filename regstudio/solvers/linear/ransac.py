"""RANSAC (random sample consensus) linear regression."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Ints, Mask
from regstudio.core.limits import require_memory
from regstudio.core.task import Task
from regstudio.solvers.linalg.blocked import compute_gram, make_spd_solver
from regstudio.solvers.linear.least_squares import compute_qr_factor
from regstudio.solvers.tie_breaking import find_first_minimum

# Trials are judged on this many rows, which tells their shares of inliers apart to about half a percent.
_MAX_SCORED_ROWS = 8192
_BATCH_CELLS = 2**17
_MAX_REFITS = 20
_THRESHOLD_SIGMAS = 2.5
_NORMAL_MAD = 1.4826
_FAILURE_PROBABILITY = 1e-6
_RIDGE = 1e-11


@dataclass(frozen=True, eq=False)
class RansacFit:
    # The intercept, then the slopes.
    coef: Floats
    threshold: float


@dataclass(frozen=True, eq=False)
class _RansacData:
    """Standardised, so that the solution of a singular sample does not depend on units."""

    x: Floats
    y: Floats
    weights: Floats
    intercept: bool

    def compute_abs_residuals(self, coef: Floats) -> Floats:
        """Absolute residuals, a row of them for each row of `coef`."""
        residuals: Floats = coef @ self.x.T
        residuals -= self.y
        return np.abs(residuals, out=residuals)

    def fit_samples(self, samples: Ints, task: Task) -> Floats:
        x = self.x[samples]
        if len(x) == 1:
            gram = _regularize_gram(compute_gram(x[0], task))
            return make_spd_solver(gram, task)(self.y[samples[0]] @ x[0])[None]
        x_transposed = x.transpose(0, 2, 1)
        gram = _regularize_gram(x_transposed @ x)
        return np.asarray(
            np.linalg.solve(gram, x_transposed @ self.y[samples][..., None])[..., 0], dtype=float
        )

    def fit_subset(self, mask: Mask, task: Task) -> Floats:
        weights = self.weights * mask
        return (
            compute_qr_factor(self.x[:, 1:], self.y, weights, task, self.intercept)
            .solve_coefficients(task)
            .coef
        )

    def compute_median(self, residuals: Floats) -> Floats:
        """Return the median residual, with its rank raised to discount rows that are fitted exactly."""
        count, width = self.x.shape
        half = min(count, (count + width + 1) // 2) - 1
        return np.partition(residuals, half)[..., half]

    def run_concentration_steps(self, coef: Floats, task: Task) -> Floats:
        """Apply least-trimmed-squares C-steps while the median residual falls by over 10 %."""
        previous = np.inf
        for _ in range(_MAX_REFITS):
            residuals = self.compute_abs_residuals(coef)
            if (median := float(self.compute_median(residuals))) >= 0.9 * previous:
                break
            previous, coef = median, self.fit_subset(residuals <= median * (1 + 1e-7) + self.tolerance, task)
        return coef

    @property
    def tolerance(self) -> float:
        """The magnitude below which a residual counts as zero."""
        return 1e-9 * float(np.abs(self.y).mean()) or 1e-9


def _regularize_gram(gram: Floats) -> Floats:
    """Make Gram matrices positive definite, in place.

    The ridge is relative to each diagonal entry: a rare dummy's entry is so large after standardization
    that a fixed ridge would be lost to rounding.
    """
    diagonal = np.arange(gram.shape[-1])
    gram[..., diagonal, diagonal] += _RIDGE * np.maximum(gram[..., diagonal, diagonal], 1.0)
    return gram


def fit_ransac(
    x: Floats,
    y: Floats,
    weights: Floats | None,
    *,
    intercept: bool,
    sample_size: int,
    threshold: float | None,
    trials: int,
    seed: int,
    task: Task,
) -> RansacFit:
    """Fit by RANSAC. If `threshold` is None, estimate it from a robust residual scale."""
    rng = np.random.default_rng(seed)
    sample = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    if len(sample) > (max_rows := max(_MAX_SCORED_ROWS, 10 * sample_size)):
        sample = np.sort(rng.choice(sample, max_rows, replace=False))
    require_memory(40 * len(sample) * x.shape[1], "RANSAC", "Use fewer columns or levels.")
    x, y = x[sample], y[sample]
    center = np.median(x[:: 1 + len(x) // 500], axis=0) * intercept
    y_center = float(np.median(y)) * intercept
    design = np.asfortranarray(np.column_stack([np.full(len(y), float(intercept)), x - center]))
    scale = np.abs(design).mean(axis=0)
    scale[scale == 0] = 1.0
    data = _RansacData(
        design / scale, y - y_center, np.ones(len(y)) if weights is None else weights[sample], intercept
    )

    candidates = _CandidateFits(data, sample_size, trials, rng, task.without_progress())
    if threshold is None:
        threshold = _estimate_threshold(candidates, task.create_subtask(0, 0.5))
    best = _find_best_candidate(candidates, threshold, task.create_subtask(0.5, 1))
    coef = _refine_on_inliers(data, best, threshold, task.without_progress()) / scale
    coef[0] += y_center - center @ coef[1:]
    return RansacFit(coef, threshold)


class _CandidateFits:
    """The fits through random samples, solved when first asked for.

    With many columns hardly any sample is free of outliers, so trimmed least squares competes as well.
    """

    def __init__(
        self, data: _RansacData, sample_size: int, trials: int, rng: np.random.Generator, task: Task
    ) -> None:
        self.data, self.sample_size, self._trials, self._rng = data, sample_size, trials, rng
        self.trimmed = data.run_concentration_steps(
            data.fit_subset(np.ones(len(data.y), dtype=bool), task), task
        )
        self._solved: list[Floats] = []

    def iter_batches(self, task: Task) -> Iterator[Floats]:
        yield self.trimmed[None]
        count, width = self.data.x.shape
        size = max(1, min(25, _BATCH_CELLS // max(count, self.sample_size * width)))
        for index, first in enumerate(range(0, self._trials, size)):
            task.report_progress(first / self._trials)
            if index == len(self._solved):
                samples = [
                    self._rng.choice(count, self.sample_size, replace=False)
                    for _ in range(min(size, self._trials - first))
                ]
                self._solved.append(self.data.fit_samples(np.array(samples), task))
            yield self._solved[index]


def _estimate_threshold(candidates: _CandidateFits, task: Task) -> float:
    """Estimate the inlier threshold by least median of squares, C-steps and a small-sample correction."""
    data = candidates.data
    count, width = data.x.shape
    best, coef = np.inf, candidates.trimmed
    for batch in candidates.iter_batches(task):
        medians = data.compute_median(data.compute_abs_residuals(batch))
        if medians.min() < best * (1 - 1e-7):
            best, coef = medians.min(), batch[find_first_minimum(medians)]
    median = data.compute_median(
        data.compute_abs_residuals(data.run_concentration_steps(coef, task.without_progress()))
    )
    sigma = _NORMAL_MAD * (1 + 5 / max(1, count - width)) * median
    # Most rows may lie exactly on the plane.
    return max(_THRESHOLD_SIGMAS * float(sigma), 1000 * data.tolerance)


def _find_best_candidate(candidates: _CandidateFits, threshold: float, task: Task) -> Floats:
    """Return the candidate with the most inliers, breaking ties by mean clipped residual."""
    best, coef, trial_count = -1.0, candidates.trimmed, -1
    for batch in candidates.iter_batches(task):
        trial_count += len(batch)
        residuals = candidates.data.compute_abs_residuals(batch)
        inliers = np.count_nonzero(residuals <= threshold, axis=1)
        np.minimum(residuals, threshold, out=residuals)
        scores = np.round(inliers + 1 - residuals.mean(axis=1) / threshold, 7)
        if scores.max() > best:
            best, coef = scores.max(), batch[scores.argmax()]
        clean_probability = (int(best) / residuals.shape[1]) ** candidates.sample_size
        if max(0.0, 1 - clean_probability) ** trial_count < _FAILURE_PROBABILITY:
            break
    return coef


def _refine_on_inliers(data: _RansacData, coef: Floats, threshold: float, task: Task) -> Floats:
    """Refit on the inliers while their count grows, since a fit to a minimal sample is noisy."""
    inliers = data.compute_abs_residuals(coef) <= threshold
    for _ in range(_MAX_REFITS if inliers.any() else 0):
        refitted = data.fit_subset(inliers, task)
        new_inliers = data.compute_abs_residuals(refitted) <= threshold
        gained = int(new_inliers.sum()) - int(inliers.sum())
        if gained >= 0:
            coef, inliers = refitted, new_inliers
        if gained <= len(new_inliers) // 2000:
            break
    return coef
