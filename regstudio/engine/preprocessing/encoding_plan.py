"""Selects the categories to target-encode and the seasonal periods of dates, once for all folds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from regstudio.core import limits
from regstudio.core.arrays import Floats, Ints
from regstudio.data.dataset import Column
from regstudio.models.spec import CodingScheme, ModelSpec

# The length of each seasonal period, in days.
PERIOD_DAYS = {"year": 365.2425, "week": 7.0, "day": 1.0}

_MAX_SMALL_LEVELS = 100
_FLEXIBLE_FAMILIES = ("Neighbours", "Kernels", "Trees", "Neural", "Ensembles")
# Limits on rows × levels. They are fixed, so that a result does not depend on the machine's free memory.
_MAX_DUMMY_CELLS = 50_000_000
_MAX_INFERENCE_DUMMY_CELLS = 1_000_000_000
_MIN_CYCLES = 2


@dataclass(frozen=True)
class EncodingPlan:
    """Each field identifies a factor by its expression text."""

    target_encoded: tuple[str, ...] = ()
    periods: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    absorbed: tuple[str, ...] = ()


def build_encoding_plan(
    spec: ModelSpec,
    scheme: CodingScheme,
    columns: Mapping[str, Column],
    rows: Ints,
    absorbed: tuple[str, ...] = (),
) -> EncodingPlan:
    """Return the plan for the training `rows` of `columns`, the factors that are in no interaction."""
    is_flexible = spec.family in _FLEXIBLE_FAMILIES
    max_cells = _MAX_INFERENCE_DUMMY_CELLS if scheme == "treatment" else _MAX_DUMMY_CELLS
    max_levels = 0 if is_flexible else min(limits.MAX_CATEGORY_LEVELS, max_cells // len(rows))
    max_levels = max(max_levels, _MAX_SMALL_LEVELS)
    return EncodingPlan(
        tuple(
            text
            for text, column in columns.items()
            if text not in absorbed
            and len(column.levels) > max_levels
            and np.count_nonzero(np.bincount(column.values[rows])) > max_levels
        ),
        {
            text: periods
            for text, column in columns.items()
            if is_flexible and column.kind == "datetime" and (periods := _find_periods(column.values[rows]))
        },
        absorbed,
    )


def _find_periods(days: Floats) -> tuple[str, ...]:
    """Return the periods that `days` span `_MIN_CYCLES` times and sample more than twice per cycle."""
    distinct = np.unique(days[~np.isnan(days)])
    if len(distinct) < 2:
        return ()
    span, step = distinct[-1] - distinct[0], np.median(np.diff(distinct))
    return tuple(
        name for name, length in PERIOD_DAYS.items() if 2 * step < length <= (span + 2 * step) / _MIN_CYCLES
    )


def build_seasonal_columns(days: Floats, periods: tuple[str, ...]) -> list[Floats]:
    """Return the sine and the cosine of the phase of `days` in each of `periods`."""
    angles = (2 * np.pi * (days % PERIOD_DAYS[name]) / PERIOD_DAYS[name] for name in periods)
    return [wave(angle) for angle in angles for wave in (np.sin, np.cos)]
