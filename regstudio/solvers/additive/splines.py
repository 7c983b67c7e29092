"""Cubic spline bases of one variable, parameterized so that the curvature penalty is diagonal."""

from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats

_MAX_KNOTS = 100
# Knots closer than this fraction of the range are merged, which bounds the penalty's condition number.
_KNOT_RESOLUTION = 1e-5


@dataclass(frozen=True, eq=False)
class SplineBasis:
    """Functions of u = (x - origin) / span that are orthonormal over the knots. The first is constant.

    They are linear beyond the outer knots, or have period 1 in u if `is_cyclic`.
    """

    origin: float
    span: float
    is_cyclic: bool
    knots: Floats
    # Four rows per piece, for the powers 0 to 3 of the distance from its knot, and one column per function.
    polynomials: Floats
    # Each function's integrated squared second derivative. The mixed integrals are 0.
    penalties: Floats

    def evaluate_functions(self, x: Floats, transform: Floats | None = None) -> Floats:
        """Return the functions at `x` (rows × functions), multiplied by the matrix `transform` if given."""
        from scipy.sparse import csr_array

        u = (x - self.origin) / self.span
        if self.is_cyclic:
            u %= 1.0
        pieces = np.searchsorted(self.knots, u, side="right")
        u -= np.append(self.knots[0], self.knots)[pieces]
        powers, indices = np.ones((len(u), 4)), np.empty((len(u), 4), np.int32)
        indices[:, 0] = first_indices = 4 * pieces
        for power in (1, 2, 3):
            np.multiply(powers[:, power - 1], u, out=powers[:, power])
            indices[:, power] = first_indices + power
        row_starts = np.arange(0, powers.size + 1, 4, dtype=np.int32)
        rows = csr_array((powers.ravel(), indices.ravel(), row_starts), (len(u), len(self.polynomials)))
        return np.asarray(rows @ (self.polynomials if transform is None else self.polynomials @ transform))


def build_thin_plate_basis(x: Floats, size: int) -> SplineBasis:
    """Return the thin plate regression spline of at most `size` functions. `x` must not be constant."""
    origin, span = float(x.min()), float(np.ptp(x))
    knots = _select_quantiles(_find_distinct_values((x - origin) / span), max(_MAX_KNOTS, 2 * size))
    null_space = np.column_stack([np.ones(len(knots)), knots])
    # The leading eigenvectors of the radial kernel are its best approximation of rank `size`.
    eigenvalues, eigenvectors = np.linalg.eigh(np.abs(knots[:, None] - knots) ** 3)
    leading = np.argsort(-np.abs(eigenvalues))[:size]
    natural = np.linalg.qr(eigenvectors[:, leading].T @ null_space, mode="complete")[0][:, 2:]
    values = np.column_stack([null_space, eigenvectors[:, leading] * eigenvalues[leading] @ natural])
    return _diagonalize_penalty(origin, span, knots, values, is_cyclic=False)


def build_cyclic_basis(x: Floats, size: int, period: float | None) -> SplineBasis:
    """Return a periodic spline with at most `size` knots. Without `period`, the range of `x` is one cycle."""
    origin, span = float(x.min()), period or float(np.ptp(x))
    knots = _select_quantiles(_find_distinct_values(np.append((x - origin) / span % 1.0, 1.0)), size)
    values = np.tril(np.ones((len(knots) - 1, len(knots) - 1)))
    return _diagonalize_penalty(origin, span, knots, values, is_cyclic=True)


def _find_distinct_values(u: Floats) -> Floats:
    distinct = np.unique(u)
    return distinct[np.diff(np.round(distinct / _KNOT_RESOLUTION), prepend=-1) > 0]


def _select_quantiles(distinct: Floats, count: int) -> Floats:
    positions = np.linspace(0, len(distinct) - 1, min(count, len(distinct)))
    return np.interp(positions, np.arange(len(distinct)), distinct)


def _diagonalize_penalty(
    origin: float, span: float, knots: Floats, values: Floats, is_cyclic: bool
) -> SplineBasis:
    """Interpolate `values` (knots × functions), whose leading columns span the unpenalized functions."""
    from scipy.interpolate import CubicSpline

    orthonormal, triangular = np.linalg.qr(values)
    values = orthonormal * np.copysign(np.sqrt(len(values)), triangular.diagonal())
    if is_cyclic:
        knots, values = np.append(knots[:-1], 1.0), np.vstack([values, values[0]])
    spline = CubicSpline(knots, values, bc_type="periodic" if is_cyclic else "natural")
    polynomials = np.zeros((len(knots) + 1, 4, values.shape[1]))
    polynomials[1:-1] = spline.c[::-1].transpose(1, 0, 2)
    polynomials[[0, -1], 0], polynomials[[0, -1], 1] = values[[0, -1]], spline(knots[[0, -1]], 1)
    null_count = 1 if is_cyclic else 2
    polynomials[:, null_count:, :null_count] = 0.0
    # The second derivative is linear in each piece, so its mean and its change give the integral exactly.
    widths, quadratic, cubic = np.diff(knots)[:, None], spline.c[1], spline.c[0]
    penalty_root = np.vstack(
        [(2 * quadratic + 3 * cubic * widths) * np.sqrt(widths), cubic * np.sqrt(3 * widths**3)]
    )
    _, singular_values, rotation = np.linalg.svd(penalty_root[:, null_count:], full_matrices=False)
    polynomials[..., null_count:] = polynomials[..., null_count:] @ rotation[::-1].T
    penalties = np.append(np.zeros(null_count), singular_values[::-1] ** 2)
    return SplineBasis(origin, span, is_cyclic, knots, polynomials.reshape(-1, values.shape[1]), penalties)
