"""Binned loess and kernel density estimates, which scale to any row count."""

import numpy as np

from regstudio.core.arrays import Floats, Ints

_KNOT_COUNT = 400
_SAMPLE_SIZE = 20_000
_TAIL_DIVISOR = 500
# A local line through fewer rows follows their noise.
_MIN_NEIGHBOR_COUNT = 15


def filter_finite_pairs(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    is_finite = np.isfinite(x) & np.isfinite(y)
    return (x, y) if is_finite.all() else (x[is_finite], y[is_finite])


def estimate_quartiles(values: Floats) -> list[float]:
    """Return the first and third quartiles, estimated from a subsample of a large array."""
    return list(np.percentile(values[:: max(1, len(values) // (5 * _SAMPLE_SIZE))], [25, 75]).tolist())


def fit_loess(x: Floats, y: Floats, span: float = 0.5, grid_size: int = 80) -> tuple[Floats, Floats]:
    """Fit a local linear regression (loess) with tricube weights over the nearest `span` of the rows.

    Each local fit uses at least `_MIN_NEIGHBOR_COUNT` rows, so a small table gives a nearly straight line.
    It stops short of the outermost 0.2 % at each end, where a few far rows would steer it.
    The curve is empty if x has fewer than two values.
    """
    x, y = filter_finite_pairs(x, y)
    if len(x) < 3 or x.min() == x.max():
        return np.empty(0), np.empty(0)
    span = max(span, _MIN_NEIGHBOR_COUNT / len(x))
    low, width, y_mean = x.min(), np.ptp(x), y.mean()
    knots, counts, sums = _bin_points((x - low) / width, y - y_mean)
    tail = len(x) // _TAIL_DIVISOR
    by_rank = np.interp(np.linspace(tail, len(x) - tail, grid_size // 2), np.cumsum(counts), knots)
    grid = np.unique(np.concatenate([by_rank, np.linspace(by_rank[0], by_rank[-1], grid_size // 2)]))
    offsets = knots - grid[:, None]
    distances = np.abs(offsets)
    order = np.argsort(distances, axis=1)
    neighbor_counts = (np.cumsum(counts[order], axis=1) < span * len(x)).sum(axis=1)
    # Tied values can fill the span by themselves, and a line needs two knots that carry weight.
    neighbor_counts = np.minimum(np.maximum(neighbor_counts, 3), len(knots) - 1)
    grid_indices = np.arange(len(grid))
    radius = distances[grid_indices, order[grid_indices, neighbor_counts]] * (
        1 + 1e-9 if len(knots) > 3 else 2
    )
    # As in loess, a span above 1 widens the radius beyond the farthest row.
    radius *= max(span, 1)
    weights = np.clip(1 - (distances / radius[:, None]) ** 3, 0, None) ** 3
    total = weights @ counts
    center = (weights * offsets) @ counts / total
    centered = offsets - center[:, None]
    sum_squares = (weights * centered**2) @ counts
    slope = np.divide(
        (weights * centered) @ sums, sum_squares, out=np.zeros(len(grid)), where=sum_squares > 0
    )
    return low + grid * width, y_mean + weights @ sums / total - slope * center


def _bin_points(x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each bin's mean x, count and sum of y. Bins are narrowest where `x` is dense."""
    counts: Floats | None = None
    if len(x) <= _KNOT_COUNT:
        return _aggregate_bins(np.unique(x, return_inverse=True)[1], x, y, counts)
    ordered = np.sort(x[:: max(1, len(x) // _SAMPLE_SIZE)])
    low, high = ordered[len(ordered) // 1_000], ordered[-1 - len(ordered) // 1_000]
    if len(x) > 5 * _SAMPLE_SIZE and high > low:
        # Pooling on a very fine even grid first saves a search for every row.
        positions = (x - low) * (_SAMPLE_SIZE / (high - low))
        positions += 2
        x, counts, y = _aggregate_bins(
            positions.clip(0, _SAMPLE_SIZE + 4, out=positions).astype(np.intp), x, y, counts
        )
    by_rank = ordered[np.linspace(0, len(ordered) - 1, _KNOT_COUNT // 2).astype(int)]
    return _aggregate_bins(
        np.searchsorted(np.union1d(by_rank, np.linspace(0, 1, _KNOT_COUNT // 2)), x), x, y, counts
    )


def _aggregate_bins(
    bins: Ints, x: Floats, sums: Floats, counts: Floats | None
) -> tuple[Floats, Floats, Floats]:
    totals = np.bincount(bins, counts).astype(float)
    is_occupied = totals > 0
    centers = np.bincount(bins, x if counts is None else x * counts)[is_occupied] / totals[is_occupied]
    return centers, totals[is_occupied], np.bincount(bins, sums)[is_occupied].astype(float)


def estimate_density(values: Floats, limits: tuple[float, float] | None = None) -> tuple[Floats, Floats]:
    """Return a Gaussian kernel density (Silverman's bandwidth) over `limits` or the data range.

    The curve is empty if the values are all the same.
    """
    values = values[np.isfinite(values)]
    if len(values) < 2 or values.min() == values.max():
        return np.empty(0), np.empty(0)
    low, high = limits or (values.min(), values.max())
    scaled = (values - low) / (high - low)
    q1, q3 = estimate_quartiles(scaled)
    std = scaled.std(ddof=1)
    scale = min(std, (q3 - q1) / 1.34) or std
    step = 1 / _KNOT_COUNT
    bandwidth = min(max(0.9 * scale * len(values) ** -0.2, step / 2), 2.0)
    half_width = int(np.ceil(4 * bandwidth / step))
    margin = (half_width + 0.5) * step
    counts = np.histogram(scaled, _KNOT_COUNT + 1 + 2 * half_width, (-margin, 1 + margin))[0]
    kernel = np.exp(-0.5 * (np.arange(-half_width, half_width + 1) * step / bandwidth) ** 2)
    heights = np.convolve(counts, kernel / kernel.sum(), "valid") / (len(values) * step * (high - low))
    return np.linspace(low, high, _KNOT_COUNT + 1), heights
