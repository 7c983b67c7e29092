"""Weighted polynomial fits around many points at once."""

from collections.abc import Sequence

import numpy as np

from regstudio.core.arrays import Floats

# Regularizes terms that the local rows do not determine; negligible for the others.
_RIDGE = 1e-12
_MIN_EXPONENT = -200.0


def count_local_terms(width: int, degree: int) -> int:
    return 1 + width + (width * (width + 1) // 2 if degree == 2 else 0)


def build_local_terms(offsets: Floats, degree: int) -> Floats:
    """(points, columns, rows) -> (points, terms, rows): 1, the offsets, then their squares and products."""
    parts = [np.ones((len(offsets), 1, offsets.shape[2])), offsets]
    if degree == 2:
        parts += [offsets[:, j : j + 1] * offsets[:, j:] for j in range(offsets.shape[1])]
    return np.concatenate(parts, axis=1)


def compute_gaussian_weights(squared: Floats, bandwidth: float) -> Floats:
    """Return Gaussian weights scaled to 1 at the nearest row, so that they cannot all underflow."""
    exponent = (squared.min(axis=-1, keepdims=True) - squared) / (2 * bandwidth**2)
    weights: Floats = np.exp(np.maximum(exponent, _MIN_EXPONENT))
    return weights


def fit_local_polynomials(
    offsets: Floats, y: Floats, weights: Floats, degree: int, settings: Sequence[tuple[float, float]]
) -> Floats:
    """Return coefficients of shape (points, settings, terms) for each (bandwidth, penalty) setting.

    `offsets` is (points, columns, rows), each row less the point. `y` and `weights` are (points, rows)
    or (rows,). The penalty is on each term's change over one bandwidth. Term 0 is the prediction.
    """
    squared = np.einsum("pjr,pjr->pr", offsets, offsets)
    terms = build_local_terms(offsets, degree)
    count, width = terms.shape[1], offsets.shape[1]
    powers = np.where(np.arange(1, count) <= width, 2, 4)
    coefficients = np.empty((len(offsets), len(settings), count))
    weighted = np.empty(terms.shape)
    for bandwidth in dict.fromkeys(bandwidth for bandwidth, _ in settings):
        np.multiply(terms, (compute_gaussian_weights(squared, bandwidth) * weights)[:, None], out=weighted)
        gram, moment = weighted @ terms.transpose(0, 2, 1), weighted @ y[..., None]
        diagonal = gram.reshape(len(gram), count * count)[:, count + 1 :: count + 1]
        base_diagonal = diagonal * (1 + _RIDGE) + 1e-30 * bandwidth**powers
        for index, (setting_bandwidth, penalty) in enumerate(settings):
            if setting_bandwidth == bandwidth:
                diagonal[:] = base_diagonal + penalty * bandwidth**powers
                coefficients[:, index] = np.linalg.solve(gram, moment)[..., 0]
    return coefficients
