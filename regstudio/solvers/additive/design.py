"""The design matrix of an additive model, which is built one block of rows at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.solvers.additive.splines import SplineBasis
from regstudio.solvers.linalg.row_blocks import reduce_blocks

_BLOCK_CELLS = 400_000
_MIN_BLOCK_ROWS = 2_048
_VECTOR_BLOCK_ROWS = 16_384


@dataclass(frozen=True, eq=False)
class Smooth:
    """A spline of one column, or the tensor product of two, with one curve per `by_columns` entry if any."""

    columns: tuple[int, ...]
    bases: tuple[SplineBasis, ...]
    # Maps the products of the bases' functions to the centered columns of one curve.
    transform: Floats
    # Per penalized basis, the diagonal of its penalty on those columns.
    penalties: Floats
    # Each multiplies a curve of its own.
    by_columns: tuple[int, ...] = ()

    @property
    def curve_count(self) -> int:
        return max(1, len(self.by_columns))

    def find_first_functions(self) -> list[int]:
        """Per basis of a tensor product, return 1 if its constant is in none of the columns, else 0."""
        if len(self.bases) == 1:
            return [0]
        is_used = self.transform.any(axis=1).reshape(len(self.bases[0].penalties), -1)
        return [int(not is_used[0, 1:].any()), int(not is_used[1:, 0].any())]

    def evaluate_curve(self, variables: list[Floats], coef: Floats | None = None) -> Floats:
        """Return one curve's columns at `variables`, multiplied by the matrix `coef` if given."""
        transform = self.transform if coef is None else self.transform @ coef
        if len(self.bases) == 1:
            return self.bases[0].evaluate_functions(variables[0], transform)
        first, second = map(SplineBasis.evaluate_functions, self.bases, variables, strict=True)
        return (first[:, :, None] * second[:, None, :]).reshape(len(first), len(transform)) @ transform


@dataclass(frozen=True, eq=False)
class AdditiveDesign:
    """The columns are the intercept, the standardized `linear_columns`, and each curve of each smooth."""

    linear_columns: Ints
    centers: Floats
    scales: Floats
    smooths: tuple[Smooth, ...]

    @property
    def linear_count(self) -> int:
        """The number of columns before the first curve, including the intercept."""
        return 1 + len(self.linear_columns)

    @cached_property
    def curve_slices(self) -> list[list[slice]]:
        """Per smooth and curve, its columns."""
        slices, start = [], self.linear_count
        for smooth in self.smooths:
            width = smooth.transform.shape[1]
            slices.append(
                [slice(start + i * width, start + (i + 1) * width) for i in range(smooth.curve_count)]
            )
            start = slices[-1][-1].stop
        return slices

    @property
    def column_count(self) -> int:
        return self.curve_slices[-1][-1].stop if self.smooths else self.linear_count

    @property
    def block_row_count(self) -> int:
        return max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // self.column_count)

    def build_penalties(self) -> Floats:
        """Return the diagonal of each penalty (smoothing parameters × columns)."""
        rows = []
        for smooth, slices in zip(self.smooths, self.curve_slices, strict=True):
            for columns in slices:
                rows.append(np.zeros((len(smooth.penalties), self.column_count)))
                rows[-1][:, columns] = smooth.penalties
        return np.vstack([np.zeros((0, self.column_count)), *rows])

    def build_rows(self, x: Floats) -> Floats:
        rows = np.empty((len(x), self.column_count))
        rows[:, 0] = 1.0
        rows[:, 1 : self.linear_count] = (x[:, self.linear_columns] - self.centers) / self.scales
        for smooth, slices in zip(self.smooths, self.curve_slices, strict=True):
            values = smooth.evaluate_curve([x[:, column] for column in smooth.columns])
            if not smooth.by_columns:
                rows[:, slices[0]] = values
            for columns, by_column in zip(slices, smooth.by_columns, strict=False):
                np.multiply(values, x[:, by_column, None], out=rows[:, columns])
        return rows

    def compute_linear_predictor(self, x: Floats, coef: Floats, task: Task) -> Floats:
        """Return `build_rows(x) @ coef`, without building the rows."""
        result, slopes = np.empty(len(x)), coef[1 : self.linear_count] / self.scales

        def fill_block(rows: slice) -> None:
            total = (x[rows, self.linear_columns] - self.centers) @ slopes + coef[0]
            for smooth, slices in zip(self.smooths, self.curve_slices, strict=True):
                curves = smooth.evaluate_curve(
                    [x[rows, column] for column in smooth.columns],
                    np.column_stack([coef[columns] for columns in slices]),
                )
                total += (
                    (curves * x[rows, smooth.by_columns]).sum(axis=1) if smooth.by_columns else curves[:, 0]
                )
            result[rows] = total

        reduce_blocks(fill_block, lambda first, second: None, x.shape, task, _VECTOR_BLOCK_ROWS)
        return result

    def compute_cross_products(
        self, x: Floats, residuals: Floats, weights: Floats, task: Task
    ) -> tuple[Floats, Floats]:
        """Return X'WX and X'Wr, for the design matrix X of `x`."""
        sqrt_weights = np.sqrt(weights)
        is_weighted = bool((sqrt_weights != 1).any())

        def compute_block(rows: slice) -> Floats:
            block = self.build_rows(x[rows])
            if is_weighted:
                block *= sqrt_weights[rows, None]
            return np.vstack([block.T @ block, (sqrt_weights[rows] * residuals[rows]) @ block])

        shape = (len(x), self.column_count)
        sums = reduce_blocks(compute_block, lambda a, b: a + b, shape, task, self.block_row_count)
        return sums[:-1], sums[-1]

    def compute_variances(self, x: Floats, covariance_root: Floats, task: Task) -> Floats:
        """Return the variance of each row's linear predictor."""
        result = np.empty(len(x))

        def fill_block(rows: slice) -> None:
            whitened = self.build_rows(x[rows]) @ covariance_root
            result[rows] = np.einsum("ij,ij->i", whitened, whitened)

        reduce_blocks(fill_block, lambda first, second: None, x.shape, task, self.block_row_count)
        return result
