"""Represents missing predictor values under `na_action="keep"`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from regstudio.data.dataset import Column
from regstudio.data.steps.fitted_operations import IMPUTED

# What a design does with a missing numeric value.
#   reject: nothing, so the caller must omit the row.
#   impute: substitutes the training mean, and adds an indicator column if any training value is missing.
#   native: passes NaN to a model with the tag `allow_nan`.
MissingHandling = Literal["reject", "impute", "native"]
# The label of the level that stands for a missing category, and of a numeric factor's indicator column.
MISSING_LEVEL = IMPUTED


def add_missing_levels(inputs: Mapping[str, Column]) -> dict[str, Column]:
    """Return `inputs` with each missing category recoded as `MISSING_LEVEL`."""
    return {
        text: _add_missing_level(column) if column.is_coded and column.missing_count else column
        for text, column in inputs.items()
    }


def _add_missing_level(column: Column) -> Column:
    levels = column.levels if MISSING_LEVEL in column.levels else (*column.levels, MISSING_LEVEL)
    codes = np.where(column.missing, np.int32(levels.index(MISSING_LEVEL)), column.values)
    return replace(column, values=codes, levels=levels)
