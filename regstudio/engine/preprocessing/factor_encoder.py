"""Encodes one factor as columns of the design matrix."""

from dataclasses import dataclass, replace

import numpy as np

from regstudio.core import limits
from regstudio.core.arrays import Array, Floats, Ints
from regstudio.core.errors import InputError
from regstudio.data.dataset import Column
from regstudio.data.formula.syntax import Call, Name, Node
from regstudio.data.formula.terms import format_factor_name, get_integer_argument
from regstudio.engine.preprocessing.encoding_plan import build_seasonal_columns
from regstudio.engine.preprocessing.factors import get_wrapper_name
from regstudio.engine.preprocessing.level_coding import order_level_codes
from regstudio.engine.preprocessing.missing_values import MISSING_LEVEL, MissingHandling
from regstudio.engine.preprocessing.transforms import Transform, fit_transform_params
from regstudio.models.common.mean_imputation import compute_fill_value
from regstudio.models.spec import CodingScheme


@dataclass(frozen=True, slots=True)
class FactorEncoder:
    """The encoding of one factor as design matrix columns, fitted to the training rows."""

    name: str
    # The levels of a categorical factor. The first is the reference level.
    levels: tuple[str, ...] = ()
    # The knots of a natural cubic spline, including the boundary knots.
    knots: tuple[float, ...] = ()
    transform: Transform | None = None
    # Each level's proportion of the training rows. Empty in runs saved in formats 1 and 2.
    proportions: tuple[float, ...] = ()
    # Replaces a missing numeric value, before `knots` or `transform` apply. None leaves it NaN.
    fill_value: float | None = None
    # Whether a last column is 1 where the numeric value is missing.
    has_indicator: bool = False
    # The levels of a target-encoded category, which has one numeric column and empty `levels`.
    encoded_levels: tuple[str, ...] = ()
    # The value of each of `encoded_levels`. An unseen level gets 0, the average effect.
    level_effects: tuple[float, ...] = ()
    # Keys of `PERIOD_DAYS`. Each adds a sine and a cosine column after the column of a date.
    periods: tuple[str, ...] = ()
    # Whether the one column holds each row's index in `encoded_levels`, or -1, for the model to absorb.
    is_absorbed: bool = False

    @property
    def is_identity(self) -> bool:
        return not (self.known_levels or self.knots or self.transform or self.has_indicator or self.periods)

    @property
    def known_levels(self) -> tuple[str, ...]:
        return self.levels or self.encoded_levels

    def get_column_names(self, full_rank: bool) -> list[str]:
        if self.levels:
            return [f"{self.name}[{level}]" for level in self.levels[0 if full_rank else 1 :]]
        if self.is_absorbed:
            return [f"{self.name}[level index]"]
        if self.encoded_levels:
            return [f"{self.name}[level effect]"]
        names = [f"{self.name}[{n}]" for n in range(1, len(self.knots))] if self.knots else [self.name]
        names += [f"{self.name}[{period} {wave}]" for period in self.periods for wave in ("sin", "cos")]
        return [*names, f"{self.name}[{MISSING_LEVEL}]"] if self.has_indicator else names

    def impute_values(self, column: Column, rows: Ints | slice) -> Array:
        values = column.values[rows]
        if self.fill_value is None or not column.missing_count:
            return values
        return np.where(np.isnan(values), self.fill_value, values)

    def encode_column(self, column: Column, rows: Ints | slice, full_rank: bool) -> list[Array]:
        if self.levels:
            codes = column.take(rows).get_codes_in(self.levels)
            coded_range = range(0 if full_rank else 1, len(self.levels))
            if self.proportions and (is_unseen := codes < 0).any():
                return [np.where(is_unseen, self.proportions[code], codes == code) for code in coded_range]
            return [codes == code for code in coded_range]
        if self.is_absorbed:
            is_recoded = column.levels is self.encoded_levels
            return [
                column.values[rows] if is_recoded else column.take(rows).get_codes_in(self.encoded_levels)
            ]
        if self.encoded_levels:
            return [np.array([*self.level_effects, 0.0])[column.take(rows).get_codes_in(self.encoded_levels)]]
        values = self.impute_values(column, rows)
        if self.knots:
            columns = build_natural_spline_basis(values, self.knots)
        else:
            columns = [self.transform.transform(values) if self.transform else values]
        columns += build_seasonal_columns(values, self.periods)
        return [*columns, np.isnan(column.values[rows])] if self.has_indicator else columns


def create_absorbed_encoder(factor: Node, column: Column, rows: Ints) -> FactorEncoder:
    codes = np.flatnonzero(np.bincount(column.values[rows])).tolist()
    levels = column.levels if len(codes) == len(column.levels) else tuple(column.levels[i] for i in codes)
    return FactorEncoder(format_factor_name(factor), encoded_levels=levels, is_absorbed=True)


def create_target_encoder(factor: Node, column: Column, rows: Ints) -> FactorEncoder:
    name, codes = format_factor_name(factor), np.flatnonzero(np.bincount(column.values[rows])).tolist()
    hint = f"Pool the rare levels of '{name}', or leave it out."
    limits.require_within_limit(len(codes), limits.MAX_ENCODED_LEVELS, "levels in one category", hint)
    levels = tuple(column.levels[code] for code in codes)
    return FactorEncoder(name, encoded_levels=levels, level_effects=(0.0,) * len(levels))


def fit_incomplete_encoder(
    factor: Node, column: Column, rows: Ints, missing_handling: MissingHandling
) -> FactorEncoder:
    """Fit the encoder of a numeric `column` to those of `rows` in which it is not missing."""
    observed_rows = rows[~np.isnan(column.values[rows])]
    if len(observed_rows):
        encoder = fit_encoder(factor, column, observed_rows, "treatment")
    else:
        encoder = FactorEncoder(format_factor_name(factor))
    if missing_handling == "native":
        return encoder
    fill_value = compute_fill_value(column.values[observed_rows])
    return replace(encoder, fill_value=fill_value, has_indicator=len(observed_rows) < len(rows))


def fit_encoder(factor: Node, column: Column, rows: Ints, scheme: CodingScheme) -> FactorEncoder:
    if isinstance(factor, Name) and not column.is_coded:
        return FactorEncoder(factor.name)
    name, wrapper = format_factor_name(factor), get_wrapper_name(factor)
    if column.is_coded:
        codes = column.values[rows]
        counts = np.bincount(codes)
        hint = f"Pool the rare levels of '{name}', or leave it out."
        level_count = int(np.count_nonzero(counts))
        limits.require_within_limit(level_count, limits.MAX_CATEGORY_LEVELS, "levels in one category", hint)
        ordered_codes = order_level_codes(codes, counts, column.levels, scheme)
        levels = tuple(column.levels[code] for code in ordered_codes)
        return FactorEncoder(name, levels, proportions=tuple((counts[ordered_codes] / len(codes)).tolist()))
    if wrapper == "spline" and isinstance(factor, Call):
        knots = np.unique(
            np.quantile(column.values[rows], np.linspace(0, 1, get_integer_argument(factor, 4) + 1))
        )
        if len(knots) < 2:
            raise InputError(f"{name} needs a column that varies.", code="constant_column")
        return FactorEncoder(name, knots=tuple(knots.tolist()))
    return FactorEncoder(
        name, transform=fit_transform_params(wrapper, column.values[rows]) if wrapper else None
    )


def build_natural_spline_basis(values: Floats, knots: tuple[float, ...]) -> list[Array]:
    """Return the natural cubic spline's truncated power basis, with the boundary knots scaled to 0 and 1."""
    span = knots[-1] - knots[0]
    x, scaled_knots = (values - knots[0]) / span, [(knot - knots[0]) / span for knot in knots[:-1]]

    def compute_truncated_cube(start: float) -> Array:
        excess: Array = np.maximum(x - start, 0)
        cubed: Array = excess * excess * excess
        return cubed

    boundary_cube = compute_truncated_cube(1)
    *inner, last = [(compute_truncated_cube(knot) - boundary_cube) / (1 - knot) for knot in scaled_knots]
    return [x, *(column - last for column in inner)]
