"""Preparation steps. They are applied in order, never modify the source, and are replayed on new rows.

`Step` is the saved value. `Step.operation` is an instance of the `Operation` subclass that implements it.
"""

from regstudio.data.steps.lineage import (
    find_required_columns,
    find_source_columns,
    find_upstream_indices,
    find_upstream_steps,
    iter_series_steps,
    list_lagged_columns,
    map_derived_sources,
    without_series_steps,
)
from regstudio.data.steps.pipeline import FittedParams, PreparedTable, apply_steps, replay_steps
from regstudio.data.steps.step import Step

__all__ = [
    "FittedParams",
    "PreparedTable",
    "Step",
    "apply_steps",
    "find_required_columns",
    "find_source_columns",
    "find_upstream_indices",
    "find_upstream_steps",
    "iter_series_steps",
    "list_lagged_columns",
    "map_derived_sources",
    "replay_steps",
    "without_series_steps",
]
