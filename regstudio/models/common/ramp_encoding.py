"""Piecewise linear encoding of a network's inputs (Gorishniy, Rubachev and Babenko, 2022)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.core.batching import make_batches
from regstudio.core.limits import require_memory
from regstudio.core.task import Task

# In standard deviations. A narrower bin would turn a rounding error into a step.
_MIN_BIN_WIDTH = 1e-6
_SCRIPT = """\
# Each numeric column gains a ramp from 0 to 1 per quantile bin. A two-valued column gets the range 1.
scaled = scale(X)
counts = np.array([len(np.unique(column)) for column in scaled.T])
divisors = np.where(counts == 2, np.ptp(scaled, axis=0), 1)
quantiles = np.linspace(0, 1, {edge_count})
edges = {{j: np.unique(np.quantile(scaled[:, j], quantiles)) for j in np.flatnonzero(counts > 2)}}
def expand(rows):
    ramps = [np.clip((rows[:, [j]] - cuts[:-1]) / np.diff(cuts), 0, 1) for j, cuts in edges.items()]
    return np.hstack([rows / divisors, *ramps])
means = expand(scaled).mean(axis=0)
def encode(X):
    return expand(scale(X)) - means
"""


@dataclass(frozen=True, eq=False)
class RampEncoder:
    """Appends a centered ramp from 0 to 1 for each quantile bin of each numeric column."""

    # The range of a two-valued column, else 1. A standardized rare dummy would dominate the other inputs.
    divisors: Floats
    # Per ramp: its column, the lower edge and width of its bin, and its training mean.
    columns: Ints
    starts: Floats
    widths: Floats
    means: Floats

    def encode_rows(self, x: Floats, task: Task) -> Floats:
        width = x.shape[1]
        require_memory(16 * len(x) * (width + len(self.columns)), "This network", "Set Bins per column to 0.")
        encoded = np.empty((len(x), width + len(self.columns)))
        for rows in make_batches(len(x), 10 * encoded.shape[1]):
            task.report_progress(rows.start / max(len(x), 1))
            ramps = np.clip((x[rows, self.columns] - self.starts) / self.widths, 0, 1)
            encoded[rows, :width], encoded[rows, width:] = x[rows] / self.divisors, ramps - self.means
        return encoded

    def to_state(self) -> dict[str, Array]:
        ramps = np.stack([self.starts, self.widths, self.means])
        return {"divisors": self.divisors, "ramp_columns": self.columns, "ramps": ramps}

    @staticmethod
    def from_state(state: Mapping[str, Array]) -> RampEncoder | None:
        if "ramps" not in state:
            return None
        return RampEncoder(state["divisors"], state["ramp_columns"], *state["ramps"])


def fit_ramp_encoder(x: Floats, bin_count: int, task: Task) -> RampEncoder:
    divisors, columns, ramps = np.ones(x.shape[1]), [], []
    for column, values in enumerate(x.T):
        task.report_progress(column / x.shape[1])
        low, high = values.min(), values.max()
        if ((values == low) | (values == high)).all():
            divisors[column] = (high - low) or 1.0
            continue
        edges = np.quantile(values, np.linspace(0, 1, bin_count + 1))
        for start, width in zip(edges[:-1], np.diff(edges), strict=True):
            if width > _MIN_BIN_WIDTH * values.std():
                columns.append(column)
                ramps.append((start, width, np.clip((values - start) / width, 0, 1).mean()))
    return RampEncoder(divisors, np.array(columns, np.int64), *np.reshape(ramps, (-1, 3)).T)


def build_ramp_script(bin_count: int) -> str:
    """Return lines for a `ScriptTemplate.body` that define `encode(X)` on top of `scale(X)`."""
    return _SCRIPT.format(edge_count=bin_count + 1) if bin_count else "encode = scale\n"
