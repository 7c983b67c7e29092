"""A bounded nonlinear least-squares problem."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats, Ints, Mask

# (parameters, variables) -> (values, Jacobian). The shapes are (..., p), (n, columns), (..., n), (..., n, p).
type ModelFunction = Callable[[Floats, Floats], tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimize the sum of `(root_weights * (y - values))**2`. Equal bounds fix a parameter."""

    evaluate: ModelFunction
    x: Floats
    y: Floats
    # All positive.
    root_weights: Floats
    lower: Floats
    upper: Floats

    @property
    def free_mask(self) -> Mask:
        return self.lower < self.upper

    @property
    def rounding_error(self) -> float:
        """The sum of squares below which residuals are indistinguishable from rounding error."""
        return 1e-24 * float(np.sum((self.root_weights * self.y) ** 2))

    def take_rows(self, indices: Ints) -> Problem:
        return replace(self, x=self.x[indices], y=self.y[indices], root_weights=self.root_weights[indices])

    def sample_rows(self, max_count: int) -> Problem:
        if len(self.y) <= max_count:
            return self
        return self.take_rows(np.sort(np.random.default_rng(0).choice(len(self.y), max_count, replace=False)))

    def with_fixed(self, values: Floats) -> Problem:
        """Return the problem with each parameter fixed at its entry in `values`, unless that is NaN."""
        is_unset = np.isnan(values)
        return replace(
            self, lower=np.where(is_unset, self.lower, values), upper=np.where(is_unset, self.upper, values)
        )

    def linearize(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Return the weighted residuals, and the weighted Jacobian of the model's values."""
        values, jacobian = self.evaluate(parameters, self.x)
        with np.errstate(all="ignore"):
            jacobian *= self.root_weights[:, None]
            return (self.y - values) * self.root_weights, jacobian


def compute_sum_of_squares(residuals: Floats) -> Floats:
    """Return the sum of squares over the last axis, with infinity in place of NaN."""
    with np.errstate(all="ignore"):
        total = np.einsum("...i,...i->...", residuals, residuals)
    return np.where(np.isnan(total), np.inf, total)


def normalize_columns(jacobian: Floats) -> tuple[Floats, Floats]:
    """Return `jacobian` with columns of unit norm, and the norms. A zero or overflowing column becomes 0."""
    with np.errstate(all="ignore"):
        norms = np.sqrt(np.einsum("...ij,...ij->...j", jacobian, jacobian))
        is_valid = np.isfinite(norms) & (norms > 0)
        norms = np.where(is_valid, norms, 1.0)
        return np.where(is_valid[..., None, :], jacobian / norms[..., None, :], 0.0), norms
