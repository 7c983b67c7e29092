"""A run as weighted least squares. It holds the design matrix, so it is rebuilt rather than cached."""

import numpy as np

from regstudio.core.task import Task
from regstudio.engine.run import Run
from regstudio.models.common.estimate import apply_weights
from regstudio.models.linearized import Linearization
from regstudio.models.term import Term


def linearize_run(run: Run, task: Task) -> Linearization | None:
    return (
        run.spec.linearize(run.training_data, run.fitted, task.without_progress())
        if run.spec.linearize
        else None
    )


def linearize_inexact_fit(run: Run, task: Task) -> Linearization | None:
    """Return the linearization of a least-squares or likelihood fit, or None if the fit is exact."""
    linearized = linearize_run(run, task) if not run.spec.tags.is_robust else None
    if linearized is None or not linearized.is_least_squares or not linearized.dispersion > 0:
        return None
    coef, shift = linearized.estimate.coef, linearized.estimate.factor.shift
    scale = abs(coef[0]) + np.abs(coef[1:]) @ np.abs(shift) + np.abs(linearized.residuals).max()
    if linearized.likelihood is None:
        scale += np.abs(run.training_data.y).max()
    total_weight = len(linearized.residuals) if linearized.weights is None else linearized.weights.sum()
    residual_variance = (
        apply_weights(linearized.residuals, linearized.weights) @ linearized.residuals / total_weight
    )
    return linearized if residual_variance > (1e-15 * scale) ** 2 else None


def get_unaliased_indices(term: Term, linearized: Linearization) -> list[int]:
    """Return the indices of the unaliased coefficients of `term`. Index 0 is the intercept."""
    return [column + 1 for column in term.columns if linearized.estimate.factor.retained[column + 1]]
