"""Bayesian ridge regression: prior and noise variances by evidence maximization."""

import math
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Evidence:
    """A centred regression along its principal directions."""

    # The squared singular values, and the target's squared component along each.
    eigenvalues: Floats
    components: Floats
    # The target's sum of squares outside those directions, and the dimensions in all.
    remainder: float
    dimensions: int

    def compute_log_evidence(self, prior: Floats, noise: Floats) -> Floats:
        """Return the log evidence, up to a constant, for each pair of `prior` and `noise` variances."""
        variances = noise[:, None] + prior[:, None] * self.eigenvalues
        inside = (np.log(variances) + self.components / variances).sum(axis=1)
        outside = (self.dimensions - len(self.eigenvalues)) * np.log(noise) + self.remainder / noise
        evidence: Floats = -(inside + outside) / 2
        return evidence


def optimize_variances(evidence: Evidence, prior: float | None, noise: float | None) -> tuple[float, float]:
    """Return the prior and noise variances that maximize the evidence, keeping any that is given.

    Only their ratio is free, so it is found on ever finer grids, which a second peak cannot mislead.
    """
    if prior is not None and noise is not None:
        return prior, noise

    def compute_variances(ratios: Floats) -> tuple[Floats, Floats]:
        if prior is not None:
            return np.full(len(ratios), prior), prior * ratios
        if noise is not None:
            return noise / ratios, np.full(len(ratios), noise)
        unexplained = (evidence.components / (1 + evidence.eigenvalues / ratios[:, None])).sum(axis=1)
        noises = np.maximum((unexplained + evidence.remainder) / max(evidence.dimensions, 1), 1e-200)
        return noises / ratios, noises

    mean_eigenvalue = float(evidence.eigenvalues.mean()) if len(evidence.eigenvalues) else 1.0
    # With a column for every row, the evidence can favour no noise at all.
    min_ratio = 1e-3 if len(evidence.eigenvalues) >= evidence.dimensions else 1e-24
    low, high = math.log(mean_eigenvalue * min_ratio), math.log(mean_eigenvalue * 1e8)
    for _ in range(6):
        grid = np.linspace(low, high, 65)
        priors, noises = compute_variances(np.exp(grid))
        best = int(np.argmax(evidence.compute_log_evidence(priors, noises)))
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return float(priors[best]), float(noises[best])
