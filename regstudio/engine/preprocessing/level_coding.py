"""Selects a coding of categorical levels under which no result depends on the reference level."""

import re
from collections.abc import Sequence

import numpy as np

from regstudio.core.arrays import Ints
from regstudio.models.spec import CodingScheme

_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")


def get_validation_scheme(scheme: CodingScheme) -> CodingScheme:
    """Return the scheme for a fit that scores held-out rows.

    Treatment coding predicts a non-estimable row relative to the first levels, so these fits take
    the level order from the data.
    """
    return "frequency" if scheme == "treatment" else scheme


def order_level_codes(codes: Ints, counts: Ints, levels: Sequence[str], scheme: CodingScheme) -> list[int]:
    """Return the codes that occur in `codes`, in the order of `scheme`. `counts` is their bincount."""
    present = np.flatnonzero(counts)
    if scheme == "frequency":
        first_indices = np.full(len(counts), len(codes))
        if len(np.unique(counts[present])) < len(present):
            np.minimum.at(first_indices, codes, np.arange(len(codes)))
        present = present[np.lexsort((first_indices[present], -counts[present]))]
    elif scheme != "treatment":
        return sorted(present.tolist(), key=lambda code: _get_sort_key(levels[code]))
    return list(present.tolist())


def _get_sort_key(level: str) -> tuple[float, str]:
    """Numbers sort by value, before all other labels."""
    return float(level) if _NUMBER.fullmatch(level) else np.inf, level
