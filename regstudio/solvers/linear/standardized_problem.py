"""A centered and scaled least-squares problem, reduced by QR where that is cheaper."""

from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Mask
from regstudio.core.limits import require_memory
from regstudio.core.task import Task
from regstudio.solvers.linalg.blocked import compute_squared_norms
from regstudio.solvers.linear.least_squares import compute_qr_factor

# With more columns than this, reducing the rows costs more than a sparse or shallow fit does in all.
MAX_REDUCED_COLUMNS = 256


@dataclass(frozen=True, eq=False)
class StandardizedProblem:
    """For scaled coefficients b, the weighted mean squared error is `|y - x @ b|² + variance - |y|²`."""

    x: Floats
    y: Floats
    variance: float
    total_weight: float
    # Rows that have weight, less one for an intercept.
    df: int
    center: Floats
    scale: Floats
    y_center: float

    def unscale_coefficients(self, scaled: Floats) -> tuple[Floats, Floats]:
        """Convert rows of `scaled` coefficients to intercepts and slopes in the original units."""
        slopes = scaled / self.scale
        return self.y_center - slopes @ self.center, slopes


def standardize_problem(
    x: Floats,
    y: Floats,
    weights: Floats | None,
    intercept: bool,
    scale: Floats | None,
    task: Task,
    dummy_mask: Mask | None = None,
) -> StandardizedProblem:
    """Columns are divided by `scale`, or by their weighted standard deviation. Constant ones become zero.

    `dummy_mask` is as in `compute_qr_factor`.
    """
    row_count, width = x.shape
    used_count = row_count if weights is None else int(np.count_nonzero(weights))
    total_weight = float(row_count if weights is None else weights.sum())
    anchor = 0 if weights is None else int(weights.argmax())
    # Averaging differences from a value that occurs leaves a constant exactly zero.
    y_center = float(y[anchor] + np.average(y - y[anchor], weights=weights)) if intercept else 0.0
    y = y - y_center
    variance = float(np.average(y * y, weights=weights))
    center = np.zeros(width)
    if width <= MAX_REDUCED_COLUMNS and used_count > 2 * width:
        qr = compute_qr_factor(x, y, weights, task.without_progress(), intercept, dummy_mask=dummy_mask)
        first, present = int(intercept), qr.present[1:]
        if intercept:
            center += qr.shift
            center[present] += qr.upper[0, 1:] / qr.upper[0, 0]
        matrix = np.zeros((len(qr.upper) - first, width), order="F")
        matrix[:, present] = qr.upper[first:, first:] / np.sqrt(total_weight)
        y = qr.target[first:] / np.sqrt(total_weight)
        norms = np.sqrt(compute_squared_norms(matrix.T))
    else:
        require_memory(8 * x.size, "This fit", "Use fewer columns or levels.")
        normalized_weights = (
            np.full(row_count, 1 / total_weight) if weights is None else weights / total_weight
        )
        matrix, norms = np.empty((row_count, width), order="F"), np.empty(width)
        sqrt_weights = np.sqrt(normalized_weights)
        step = 1 + 2**16 // row_count
        for first in range(0, width, step):
            task.check_cancelled()
            columns = slice(first, first + step)
            block = np.subtract(x[:, columns], x[anchor, columns] * intercept, out=matrix[:, columns])
            if intercept:
                means = normalized_weights @ block
                block -= means
                center[columns] = x[anchor, columns] + means
            block *= sqrt_weights[:, None]
            norms[columns] = np.sqrt(compute_squared_norms(block.T))
        y *= sqrt_weights
    is_varying = norms > 16 * np.finfo(float).eps * np.abs(center)
    scale = np.where(is_varying, norms, 1.0) if scale is None else scale
    matrix *= is_varying / scale
    return StandardizedProblem(
        matrix, y, variance, total_weight, used_count - intercept, center, scale, y_center
    )
