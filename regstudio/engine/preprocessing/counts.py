"""Count targets: their detection, their validation and the family that suits them."""

from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.data.dataset import Dataset
from regstudio.engine.request import Request
from regstudio.models.registry import get_model

COUNT_FAMILIES = ("poisson", "negative_binomial", "quasi_poisson")
# Integers that all exceed this value, such as prices, are amounts rather than counts.
_MAX_SMALLEST_COUNT = 5
_MAX_TYPICAL_COUNT = 20
_MIN_SKEWNESS = 0.25
_MAX_POISSON_DISPERSION = 1.5


def has_only_counts(values: Floats) -> bool:
    """Return whether every element of `values` is a nonnegative integer or NaN."""
    return not ((values < 0) | (np.floor(values) < values)).any()


def is_likely_count(y: Floats) -> bool:
    """Return whether `y` holds right-skewed nonnegative integers that start near 0."""
    if y.min() > _MAX_SMALLEST_COUNT or not has_only_counts(y) or not (std := y.std()) > 0:
        return False
    standardized = (y - y.mean()) / std
    return bool(np.mean(standardized * standardized * standardized) > _MIN_SKEWNESS)


def is_evident_count(y: Floats) -> bool:
    """Return whether `y` is a likely count with zeros and mostly small values, unlike a rounded amount."""
    return bool(y.min() == 0 and is_likely_count(y) and np.median(y[y > 0]) <= _MAX_TYPICAL_COUNT)


def select_count_family(y: Floats) -> str:
    return "negative_binomial" if y.size and y.var() > _MAX_POISSON_DISPERSION * y.mean() else "poisson"


def with_count_family(request: Request, table: Dataset) -> Request:
    """Return `request` with a count family, if its target type is "count" and its model's family is unset."""
    spec, column = get_model(request.model), table.find_column(request.target)
    if (
        request.target_type != "count"
        or "family" in request.params
        or not spec.tags.is_generalized
        or not column
    ):
        return request
    family = select_count_family(column.values[~column.missing])
    # Absorbed effects support only the Poisson family.
    is_supported = family in spec.get_param("family").choices and not request.absorb
    return replace(request, params={**request.params, "family": family if is_supported else "poisson"})
