"""Censored times, and their ordering into risk sets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regstudio.core.arrays import Floats, Ints, Mask

# Times closer than this fraction of the mean time are tied, as in R's `aeqSurv`: 0.1 + 0.2 equals 0.3.
_TIE_TOLERANCE = float(np.sqrt(np.finfo(float).eps))


@dataclass(frozen=True, eq=False)
class CensoredTimes:
    times: Floats
    # False where the time is censored.
    events: Mask
    # Non-negative codes. None means a single stratum.
    strata: Ints | None = None
    weights: Floats | None = None

    def take_rows(self, rows: Ints | Mask) -> CensoredTimes:
        strata = None if self.strata is None else self.strata[rows]
        weights = None if self.weights is None else self.weights[rows]
        return CensoredTimes(self.times[rows], self.events[rows], strata, weights)


class RiskSets:
    """Rows sorted by stratum, then by descending time, with censored rows before the events at a time.

    A tie group is the rows of one stratum and time. Its risk set is its stratum's rows up to its end.
    """

    def __init__(self, outcome: CensoredTimes) -> None:
        row_count = len(outcome.times)
        distinct_times, indices = np.unique(outcome.times, return_inverse=True)
        is_new_time = np.diff(distinct_times, prepend=-np.inf) > _TIE_TOLERANCE * distinct_times.mean()
        time_ranks = (np.cumsum(is_new_time) - 1)[indices]
        strata = np.zeros(row_count, np.intp) if outcome.strata is None else outcome.strata.astype(np.intp)
        keys = 2 * ((strata + 1) * row_count - time_ranks) + outcome.events
        # Indices into `outcome`. The other per-row attributes are in this order.
        self.order: Ints = np.argsort(keys)
        self.sort_keys: Ints = keys[self.order]
        self.events: Mask = outcome.events[self.order]
        self.strata: Ints = strata[self.order]
        self.weights: Floats = np.ones(row_count) if outcome.weights is None else outcome.weights[self.order]
        # The first row of each tie group, followed by the row count.
        self.starts: Ints = np.flatnonzero(np.diff(self.sort_keys >> 1, prepend=-1, append=-1))
        self.group_times: Floats = distinct_times[is_new_time][time_ranks[self.order[self.starts[:-1]]]]
        self.group_strata: Ints = self.strata[self.starts[:-1]]
        self.row_groups: Ints = np.repeat(np.arange(len(self.group_times)), np.diff(self.starts))
        self.event_rows: Ints = np.flatnonzero(self.events)
        self.event_groups: Ints = self.row_groups[self.event_rows]
        self.event_counts: Ints = np.bincount(self.event_groups, minlength=len(self.group_times))

    @cached_property
    def mean_event_weights(self) -> Floats:
        """Per event, the mean weight of the events in its tie group."""
        return self.average_tied_events(self.weights[self.event_rows])

    def sum_tied_events(self, values: Floats) -> Floats:
        """Return the sum per tie group of `values`, which has one entry per event."""
        return np.bincount(self.event_groups, values, len(self.group_times)).astype(float, copy=False)

    def average_tied_events(self, values: Floats) -> Floats:
        """Replace each event's entry in `values` by the mean over its tie group."""
        return self.sum_tied_events(values)[self.event_groups] / self.event_counts[self.event_groups]

    def restore_order(self, values: Floats) -> Floats:
        """Return the per-row `values` in the row order of the input."""
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored
