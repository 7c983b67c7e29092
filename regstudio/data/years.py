"""Detects numeric columns of calendar years, which are displayed without a thousands separator."""

import re

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.formatting import Year

_YEAR_NAME = re.compile(
    r"(?:^|[\W_\d]|(?<=[a-z])(?=[A-Z]))(?<![Pp]er[\W_])(?<!Per)"
    r"(?i:year|yr|built|born|founded|cohort|vintage|jahr|jaar|ann[ée]e|año|anno|ano)(?![a-z])"
)
_NAMED_YEAR_RANGE = (1000, 2999)
_UNNAMED_YEAR_RANGE = (1800, 2100)


def select_number_type(name: str, values: Floats | list[float], is_integer: bool = True) -> type[float]:
    """Return `Year` if the column `name` holds years, or else `float`.

    Without a year in `name`, `values` must be integers in a narrower range. If `values` are only the
    column's extremes, `is_integer` says whether its other values are integers too.
    """
    present = np.asarray(values)[~np.isnan(values)]
    is_named = bool(_YEAR_NAME.search(name))
    low, high = _NAMED_YEAR_RANGE if is_named else _UNNAMED_YEAR_RANGE
    if not (len(present) and low <= present.min() and present.max() <= high):
        return float
    return Year if is_named or (is_integer and not (present % 1).any()) else float
