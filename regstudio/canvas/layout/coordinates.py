"""Transforms between data values and pixel coordinates."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from regstudio.canvas.backends.qpainter import Box
from regstudio.core.arrays import Array, Floats, Mask

# An axis range (low, high), in data values or, on a log axis, in their base-10 logarithms.
Span = tuple[float, float]
_MAX_PIXEL = 1e7
_BLOCK_SIZE = 1 << 17


@dataclass(frozen=True)
class AxisScale:
    """`low` is drawn at the pixel `start`, and `high` at `end`."""

    low: float
    high: float
    start: float
    end: float
    log: bool = False

    @property
    def pixels_per_unit(self) -> float:
        """The signed number of pixels per axis unit, which is a decade on a log axis."""
        return (self.end - self.start) / (self.high - self.low)

    def to_axis_units(self, values: Any) -> Floats:
        if not self.log:
            return np.asarray(values, dtype=float)
        with np.errstate(all="ignore"):
            return np.asarray(np.log10(values), dtype=float)

    def to_pixels(self, values: Any) -> Floats:
        with np.errstate(all="ignore"):
            pixels = (self.to_axis_units(values) - self.low) * self.pixels_per_unit + self.start
        return np.asarray(np.minimum(np.maximum(pixels, -_MAX_PIXEL), _MAX_PIXEL))

    def to_pixel(self, value: float) -> float:
        return float(self.to_pixels(value))

    def to_position(self, pixel: float) -> float:
        return self.low + (pixel - self.start) / self.pixels_per_unit

    def to_value(self, pixel: float) -> float:
        return 10 ** min(self.to_position(pixel), 308) if self.log else self.to_position(pixel)

    def mask_between(self, values: Array, first_pixel: float, second_pixel: float) -> Array:
        """Return a mask of the `values` that map to between `first_pixel` and `second_pixel`."""
        low, high = sorted((self.to_value(first_pixel), self.to_value(second_pixel)))
        inside = values >= low
        inside &= values <= high
        return inside

    def compute_bin_indices(self, values: Array, edge: float, bin_width: float, count: int) -> Array:
        """Return each value's bin index, clipped to `count` bins. Bin 1 starts at the pixel `edge`."""
        positions = self.to_axis_units(values) - self.to_position(edge - bin_width)
        positions *= self.pixels_per_unit / bin_width
        # Viewed as unsigned, a negative index is also clipped to the last bin.
        indices = positions.astype(np.int32).view(np.uint32)
        return indices.clip(np.uint32(0), np.uint32(count - 1), out=indices)


@dataclass(frozen=True)
class Transform2D:
    box: Box
    x: AxisScale
    y: AxisScale

    def mask_inside(self, x: Array, y: Array, box: Box) -> Mask:
        """Return a mask of the points that map into the pixel rectangle `box`."""
        mask = np.empty(len(x), bool)
        for block in iter_blocks(len(x)):
            x_mask = self.x.mask_between(x[block], box.left, box.right)
            np.logical_and(x_mask, self.y.mask_between(y[block], box.top, box.bottom), out=mask[block])
        return mask

    def compute_cell_indices(self, x: Array, y: Array, box: Box, cell_size: float) -> Array:
        """Return each point's row-major index in the grid of `compute_padded_shape(box, cell_size)`."""
        rows, columns = compute_padded_shape(box, cell_size)
        with np.errstate(all="ignore"):
            indices = self.y.compute_bin_indices(y, box.top, cell_size, rows)
            indices *= columns
            indices += self.x.compute_bin_indices(x, box.left, cell_size, columns)
        return indices.astype(np.intp)


def compute_padded_shape(box: Box, cell_size: float) -> tuple[int, int]:
    """Return the shape of a grid over `box`, with a one-cell border for outside and missing points."""
    return math.ceil(box.height / cell_size) + 2, math.ceil(box.width / cell_size) + 2


def iter_blocks(length: int) -> Iterator[slice]:
    """Return slices that fit the CPU cache, which is several times faster than processing whole arrays."""
    return (slice(start, start + _BLOCK_SIZE) for start in range(0, length, _BLOCK_SIZE))
