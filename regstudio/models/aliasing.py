"""The exact linear relations among the columns of a rank-deficient design."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Mask
from regstudio.core.task import Task
from regstudio.solvers.linalg.row_blocks import Matrix, map_blocks


@dataclass(frozen=True, eq=False)
class Aliasing:
    """The linear relations that hold on every training row. A row is estimable if it satisfies all.

    With `centered = expand(x) - shift`, they are
    `centered[:, ~independent] == intercepts + centered[:, independent] @ slopes`.
    """

    # Maps the design matrix to the columns that have coefficients.
    expand: Callable[[Floats], Matrix]
    independent_mask: Mask
    shift: Floats
    intercepts: Floats
    slopes: Floats
    # One entry per aliased column.
    tolerances: Floats
    term_names: tuple[str, ...]

    @property
    def absorbed_term_names(self) -> set[str]:
        """The terms that fixed effects include. Their tolerance is infinite, as predictions ignore them."""
        return {name for name, limit in zip(self.term_names, self.tolerances, strict=True) if np.isinf(limit)}

    def compute_residuals(self, columns: Floats) -> Floats:
        centered = columns - self.shift
        residuals: Floats = (
            centered[:, ~self.independent_mask] - centered[:, self.independent_mask] @ self.slopes
        )
        return residuals - self.intercepts

    def find_violations(self, x: Floats, task: Task) -> Floats:
        """Return the index of the first relation that each row violates, or NaN for an estimable row."""
        columns = self.expand(x)

        def check_block(rows: slice) -> Floats:
            violation_mask = np.abs(self.compute_residuals(columns[rows])) > self.tolerances
            return np.where(violation_mask.any(axis=1), violation_mask.argmax(axis=1), np.nan)

        return map_blocks(check_block, columns.shape, task)
