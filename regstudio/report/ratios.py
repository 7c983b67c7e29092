"""Coefficients on a log or logit scale as ratios."""

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.models.outputs import INTERCEPT, Coefficients


def compute_ratio_columns(table: Coefficients) -> tuple[Floats, list[Floats]]:
    """Return each slope's number of units, and its ratio for that many with the interval's ends, if any."""
    slopes = slice(int(table.terms[0] == INTERCEPT), None)
    log_ratios = [
        values[slopes] for values in (table.estimate, table.ci_low, table.ci_high) if values is not None
    ]
    # A per-unit ratio near 1 would display as 1.000, so report it per 10, 100 or more units.
    largest = np.fmax.reduce(np.abs(log_ratios), axis=0)
    unit_counts = 10.0 ** np.ceil(np.log10(0.01 / np.where(largest > 0, np.minimum(largest, 0.01), 0.01)))
    with np.errstate(over="ignore"):
        return unit_counts, [np.exp(unit_counts * values) for values in log_ratios]
