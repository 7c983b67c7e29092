"""Steps that learn parameters from the training rows of one column."""

from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Array
from regstudio.core.errors import InputError
from regstudio.data.conversion import to_categorical
from regstudio.data.dataset import Column
from regstudio.data.formula.expressions import RowNote, get_numeric_values
from regstudio.data.steps.base import InPlaceOperation

POOLED = "(other)"
IMPUTED = "(missing)"


class FittedOperation(InPlaceOperation):
    requires_fit = True

    def _validate_value(self, minimum: float, exclusive_maximum: float) -> float:
        if isinstance(self.value, str) or not minimum <= self.value < exclusive_maximum:
            raise InputError(
                f"The {self.kind} step needs a number from {minimum:g} up to {exclusive_maximum:,.0f}, "
                f"not '{self.value}'.",
                code="invalid_option",
            )
        return self.value


class PoolRareLevels(FittedOperation):
    """Merges the levels with fewer than `value` training rows into `POOLED`."""

    kind = "pool"

    @property
    def makes_categorical(self) -> bool:
        return True

    def describe(self) -> str:
        return f"Pool the levels of '{self.column}' with fewer than {self._format_value()} rows"

    def fit(self, training_column: Column) -> list[str]:
        """Return the levels that are not pooled."""
        _require_observed_values(training_column)
        column = to_categorical(training_column)
        counts = np.bincount(column.values + 1, minlength=len(column.levels) + 1)[1:]
        return [column.levels[code] for code in np.flatnonzero(counts >= self._validate_value(1, 1e9))]

    def transform_column(self, column: Column, fitted_params: list[str]) -> tuple[Column, list[RowNote]]:
        column = to_categorical(column)
        levels = (*(level for level in fitted_params if level != POOLED), POOLED)
        codes = column.get_codes_in(levels)
        rare_mask = (codes < 0) & ~column.missing
        values = np.where(rare_mask, np.int32(len(levels) - 1), codes)
        note = RowNote(rare_mask, f"'{column.name}' was pooled with the rare levels")
        return replace(column, values=values, levels=levels, exclusion_reason=None), [note]


class ImputeMissing(FittedOperation):
    """Fills missing values by the strategy in `value`: median, mean, mode, zero, or level for `IMPUTED`."""

    kind = "impute"

    def describe(self) -> str:
        strategy = self._format_value()
        descriptions = {"mode": "the commonest value", "zero": "0", "level": f"the level {IMPUTED}"}
        return f"Fill missing '{self.column}' with {descriptions.get(strategy, f'the {strategy}')}"

    def fit(self, training_column: Column) -> float | str:
        """Return the fill value."""
        observed_values = _require_observed_values(training_column)
        strategies = ("mode", "level") if training_column.is_coded else ("median", "mean", "mode", "zero")
        if self.value not in strategies:
            raise InputError(
                f"Missing '{training_column.name}' can be filled by {' or '.join(strategies)}, "
                f"not '{self.value}'.",
                code="invalid_option",
            )
        match self.value:
            case "level":
                return IMPUTED
            case "zero":
                return 0.0
            case "mode":
                return _compute_mode(training_column, observed_values)
            case "median":
                return float(np.median(observed_values))
            case _:
                return float(observed_values.mean())

    def transform_column(self, column: Column, fitted_params: float | str) -> tuple[Column, list[RowNote]]:
        missing_mask, values = column.missing, column.values.copy()
        if isinstance(fitted_params, str):
            column = replace(column, levels=tuple(dict.fromkeys((*column.levels, fitted_params))))
            values[missing_mask] = column.levels.index(fitted_params)
        else:
            values[missing_mask] = fitted_params
        # A column with one observed value is no longer constant if the fill value differs from it.
        if column.exclusion_reason == "constant" and values.min() < values.max():
            column = replace(column, exclusion_reason=None)
        note = RowNote(missing_mask, f"'{column.name}' was missing and filled in")
        return replace(column, values=values), [note]


class ClipTails(FittedOperation):
    """Winsorizes both tails at the percentile in `value`, such as 1."""

    kind = "clip"
    bounds_values = True

    def describe(self) -> str:
        return f"Clip the lowest and highest {self._format_value()} % of '{self.column}'"

    def fit(self, training_column: Column) -> list[float]:
        """Return the lower and the upper bound."""
        observed_values = _require_observed_values(training_column)
        # Raises InputError unless the column holds numbers.
        get_numeric_values(training_column)
        percentile = self._validate_value(0, 50)
        bounds: list[float] = np.quantile(
            observed_values, [percentile / 100, (100 - percentile) / 100]
        ).tolist()
        return bounds

    def transform_column(self, column: Column, fitted_params: list[float]) -> tuple[Column, list[RowNote]]:
        lower_bound, upper_bound = fitted_params
        values = np.minimum(np.maximum(column.values, lower_bound), upper_bound)
        clipped_mask = (column.values < values) | (column.values > values)
        return replace(column, values=values), [RowNote(clipped_mask, f"'{column.name}' was clipped")]


def _require_observed_values(column: Column) -> Array:
    """Return the non-missing values of `column`. Raise InputError if there are none."""
    observed_values: Array = column.values[~column.missing]
    if not len(observed_values):
        raise InputError(
            f"'{column.name}' has no values to learn from in the training rows.", code="invalid_value"
        )
    return observed_values


def _compute_mode(column: Column, observed_values: Array) -> float | str:
    unique_values, counts = np.unique(observed_values, return_counts=True)
    modes = unique_values[counts == counts.max()]
    # Ties are broken by name, because the order of the codes depends on the reference level.
    return min(column.levels[code] for code in modes) if column.is_coded else float(modes[0])
