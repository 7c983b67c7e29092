"""The columns that effects can vary, with their levels, reference values and a sample of training rows."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints, selects_all_rows
from regstudio.core.errors import InputError, suggest_name
from regstudio.core.task import Task
from regstudio.data.column_types import parse_cell
from regstudio.data.conversion import format_date, format_exact_number
from regstudio.data.dataset import Column, normalize_name
from regstudio.data.formula.terms import get_term_columns
from regstudio.data.steps import find_source_columns
from regstudio.data.years import select_number_type
from regstudio.engine.class_views import ClassView
from regstudio.engine.effects.series_labels import SeriesLabel, build_series_labels
from regstudio.engine.estimability import get_aliasing
from regstudio.engine.prediction.encoding import get_predictor_names
from regstudio.engine.prediction.feature_summary import sample_rows
from regstudio.engine.prediction.lineage import build_source_table, get_source_names, get_step_stages
from regstudio.engine.preprocessing.factors import find_wrapped_categories
from regstudio.engine.run import Run, cache_per_run

_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 1_000, 50_000
_MAX_SAMPLE_CELLS = 4_000_000
# A numeric column that a step turns into a category keeps its values as levels up to this count.
_MAX_RECODED_LEVELS = 30
_MAX_ROUND_VALUES = 8


@dataclass(frozen=True, eq=False)
class Predictor:
    """A column of the training rows. Its values are floats: a level's code, a number, or days for a date."""

    # Its name, kind and levels, with no rows.
    column: Column
    # The values that occur, ascending, if it is a category, is used as one, or has at most two values.
    levels: Floats | None
    mean: float
    sd: float
    min_value: float
    max_value: float
    # Its values in `PredictorSet.rows`, NaN where missing.
    sample: Floats
    # Whether a step computes it. Varying it leaves its source columns unchanged.
    is_computed: bool = False
    series_label: SeriesLabel | None = None

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def label(self) -> str:
        """Its name inside a sentence."""
        return self.series_label.text if self.series_label else self.name

    @property
    def is_categorical(self) -> bool:
        return self.levels is not None

    @cached_property
    def is_integer(self) -> bool:
        return not (self.sample % 1 > 0).any()

    def compute_quantiles(self, probabilities: list[float]) -> Floats:
        """Return observed values at `probabilities`."""
        present = self.sample[~np.isnan(self.sample)]
        return np.quantile(present if len(present) else [self.mean], probabilities, method="inverted_cdf")

    @cached_property
    def round_values(self) -> Floats:
        """Up to about nine round values across the training range, for a user to choose from."""
        if self.levels is not None:
            return self.levels
        lower, upper = self.compute_quantiles([0.01, 0.99]).tolist()
        if lower == upper:
            return np.unique([self.min_value, lower, self.max_value])
        if self.column.kind == "datetime":
            return np.unique(self.compute_quantiles([0.15, 0.5, 0.85]))
        exponent = math.floor(math.log10((upper - lower) / _MAX_ROUND_VALUES))
        step = next(
            factor * 10.0**exponent
            for factor in (1, 2, 5, 10)
            if factor * 10.0**exponent * _MAX_ROUND_VALUES >= upper - lower
        )
        step = max(step, 1) if self.is_integer else step
        multiples = np.arange(math.ceil(lower / step), math.floor(upper / step) + 1)
        return np.union1d(np.round(multiples * step, max(-exponent, 0)), self.default_values)

    @cached_property
    def default_values(self) -> Floats:
        """The levels, or else the 15th, 50th and 85th percentiles, rounded within the training range."""
        if self.levels is not None:
            return self.levels
        values = np.unique(self.compute_quantiles([0.15, 0.5, 0.85]))
        if len(values) == 1:
            return np.unique([self.min_value, values[0], self.max_value])
        exponent = math.floor(math.log10(values[-1] - values[0]))
        for step in (10.0**exponent, 10.0**exponent / 2, 10.0**exponent / 10):
            rounded = np.unique(np.round(np.round(values / step) * step, max(1 - exponent, 0))) + 0.0
            is_close = len(rounded) == len(values) and np.abs(rounded - values).max() <= 0.2 * np.ptp(values)
            is_valid = self.min_value <= rounded[0] and rounded[-1] <= self.max_value
            if is_close and is_valid and not (self.is_integer and (rounded % 1).any()):
                return rounded
        return values

    def format_value(self, value: float) -> str:
        if math.isnan(value):
            return formatting.MISSING
        if self.column.is_coded:
            return self.column.levels[int(value)]
        if self.column.kind == "datetime":
            return format_date(value)
        text = format_exact_number(float(value))
        if len(text) <= 10 or self.is_categorical:
            return text
        number_type = select_number_type(self.name, [self.min_value, self.max_value], self.is_integer)
        return formatting.format_number(number_type(value))

    def parse_value(self, value: object) -> float:
        """Convert a level's name, a number or a date. Raise InputError if the predictor cannot take it."""
        text = str(value).strip()
        if self.column.is_coded:
            assert self.levels is not None
            names = {self.format_value(code): float(code) for code in self.levels}
            folded = [name for name in names if normalize_name(name) == normalize_name(text)]
            if str(value) in names or len(folded) == 1:
                return names[str(value) if str(value) in names else folded[0]]
            raise InputError(
                f"'{self.name}' has no level '{text}' in the training rows. {suggest_name(text, names)}",
                code="unknown_name",
            )
        is_number = isinstance(value, int | float | np.number)
        number = float(value) if is_number else float(parse_cell(self.column, text).values[0])  # type: ignore[arg-type]
        if not math.isfinite(number):
            raise InputError(f"'{text}' is not a valid value of '{self.name}'.", code="invalid_value")
        return number

    def build_column(self, values: Floats) -> Column:
        codes = np.nan_to_num(values, nan=-1).astype(np.int32) if self.column.is_coded else values
        return replace(self.column, values=codes)


@dataclass(frozen=True, eq=False)
class PredictorSet:
    # Source columns, including those of the offset, and then the computed columns that terms read.
    by_name: Mapping[str, Predictor]
    # Per model term, the names of its source columns. An absorbed term has no effect to report, so none.
    term_sources: tuple[frozenset[str], ...]
    # Training rows in random order: all of them, unless the table is large.
    rows: Ints
    # The predictors that are constant within absorbed levels.
    absorbed_names: Collection[str] = ()

    @cached_property
    def sources(self) -> list[Predictor]:
        """The columns that define a row of the reference grid."""
        return [predictor for predictor in self.by_name.values() if not predictor.is_computed]

    @cached_property
    def main(self) -> list[Predictor]:
        """The source columns that a term reads and that vary: those that have an effect to report."""
        used = set[str]().union(*self.term_sources)
        return [item for item in self.sources if item.name in used and item.min_value < item.max_value]

    def find_interacting(self, name: str) -> list[Predictor]:
        """Return the other predictors that share a term with `name`."""
        names = set[str]().union(*(sources for sources in self.term_sources if name in sources)) - {name}
        return [predictor for predictor in self.main if predictor.name in names]

    def __getitem__(self, name: str) -> Predictor:
        if name in self.absorbed_names:
            raise InputError(
                f"'{name}' is constant within the absorbed levels, so it has no effect of its own.",
                code="constant_column",
            )
        if name in self.by_name:
            return self.by_name[name]
        matches = [key for key in self.by_name if normalize_name(key) == normalize_name(str(name))]
        if len(matches) != 1:
            hint = suggest_name(str(name), self.by_name)
            raise InputError(f"'{name}' is not a predictor of this run. {hint}", code="unknown_name")
        return self.by_name[matches[0]]


@cache_per_run
def get_predictors(run: Run, task: Task) -> PredictorSet:
    run.require_single_model()
    if isinstance(run, ClassView):
        return get_predictors(run.parent, task)
    stages, train, prepared = get_step_stages(run), run.rows.train, run.table
    late_steps = stages.late if stages else ()
    source_table, source_names = build_source_table(run, prepared, train), get_source_names(run)
    computed_names = [name for name in get_predictor_names(run) if name not in source_names]
    columns = [*(source_table[name] for name in source_names), *(prepared[name] for name in computed_names)]
    factor_names = find_wrapped_categories(run.pipeline.terms)
    recoded_names = {step.column for step in late_steps if step.operation.makes_categorical}
    sample_size = int(np.clip(_MAX_SAMPLE_CELLS // max(len(columns), 1), _MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE))
    rows = sample_rows(train, sample_size, run)
    selection = slice(None) if selects_all_rows(train, run.rows.total_count) else train
    labels = build_series_labels(run)

    def describe_column(column: Column, _: Task) -> Predictor:
        max_level_count = 2.0 if column.name not in recoded_names else _MAX_RECODED_LEVELS
        max_level_count = math.inf if column.name in factor_names else max_level_count
        predictor = _build_predictor(column, selection, rows, max_level_count)
        return replace(
            predictor, is_computed=column.name in computed_names, series_label=labels.get(column.name)
        )

    predictors = task.without_progress().map(describe_column, columns)
    aliasing = get_aliasing(run, task) if run.request.absorb else None
    absorbed_names = aliasing.absorbed_term_names if aliasing else set()
    term_sources = tuple(
        frozenset(
            ()
            if layout.is_absorbed or layout.name in absorbed_names
            else find_source_columns(late_steps, get_term_columns([term]))
        )
        for term, layout in zip(run.pipeline.terms, run.pipeline.design.terms, strict=True)
    )
    return PredictorSet(
        {predictor.name: predictor for predictor in predictors}, term_sources, rows, absorbed_names
    )


def _build_predictor(column: Column, train: Ints | slice, rows: Ints, max_level_count: float) -> Predictor:
    values, sample, empty = column.values[train], column.values[rows].astype(float), column.take(slice(0))
    if column.missing_count:
        values = values[values >= 0 if column.is_coded else ~np.isnan(values)]
        sample[column.take(rows).missing] = np.nan
    if not len(values):
        return Predictor(empty, np.array([np.nan]), math.nan, math.nan, math.nan, math.nan, sample)
    levels: Floats | None = None
    if column.is_coded:
        levels = np.flatnonzero(np.bincount(values)).astype(float)
    elif len(np.unique(values[:100])) <= max_level_count >= len(distinct := np.unique(values)):
        levels = distinct
    mean, sd = float(values.mean()), float(values.std())
    return Predictor(empty, levels, mean, sd, float(values.min()), float(values.max()), sample)
