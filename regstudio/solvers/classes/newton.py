"""Newton's method with step halving, for a concave log-likelihood that is a sum over blocks of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task

_MAX_ITERATIONS, _MAX_HALVINGS = 100, 30
# For the squared length of a step, measured in standard errors.
_TOLERANCE = 1e-9
# At a finite maximum the last step is tiny. Under separation it stays near 1 on the scale of the link.
_MIN_DIVERGING_STEP = 1e-3


@dataclass(frozen=True, eq=False)
class Derivatives:
    loglik: float
    gradient: Floats
    # The negated Hessian.
    information: Floats

    def add(self, other: Derivatives) -> Derivatives:
        return Derivatives(
            self.loglik + other.loglik, self.gradient + other.gradient, self.information + other.information
        )


@dataclass(frozen=True, eq=False)
class Maximum:
    parameters: Floats
    # The covariance of `parameters` is `covariance_root @ covariance_root.T`.
    covariance_root: Floats
    loglik: float
    converged: bool
    # The direction in which the parameters diverge under separation, or None.
    diverging_step: Floats | None


def maximize_likelihood(
    evaluate: Callable[[Floats, Task], Derivatives], start: Floats, task: Task
) -> Maximum:
    """Maximize over parameters of columns with unit variance. `evaluate` gives NaN outside the domain."""
    # The number of evaluations is unknown, so each takes a fixed fraction of the remaining progress.
    subtasks = (task.create_subtask(1 - 0.7**index, 1 - 0.7 ** (index + 1)) for index in count())
    parameters, current = start, evaluate(start, next(subtasks))
    for _ in range(_MAX_ITERATIONS):
        values, vectors = np.linalg.eigh(current.information)
        root = vectors / np.sqrt(np.maximum(values, max(values[-1] * 1e-15, 1e-300)))
        step = root @ (current.gradient @ root)
        if step @ current.gradient < _TOLERANCE:
            if np.abs(step).max() > _MIN_DIVERGING_STEP:
                return Maximum(parameters, root, current.loglik, True, step)
            return Maximum(parameters + step, root, current.loglik, True, None)
        for halving in range(_MAX_HALVINGS):
            candidate = parameters + step / 2**halving
            trial = evaluate(candidate, next(subtasks))
            # The margin admits the rounding error of a sum over many rows.
            if trial.loglik >= current.loglik - 1e-12 * abs(current.loglik):
                parameters, current = candidate, trial
                break
        else:
            break
    return Maximum(parameters, root, current.loglik, False, None)
