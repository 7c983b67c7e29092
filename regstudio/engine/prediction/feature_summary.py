"""Summarizes and samples a run's predictors, and predicts synthetic rows.

A feature matrix has one column per predictor. A category is its level code, and a missing value is NaN.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core import formatting, limits
from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.data.conversion import format_date, format_exact_number
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.syntax import quote_name
from regstudio.data.years import select_number_type
from regstudio.engine.class_views import list_class_views
from regstudio.engine.estimability import get_reference_invariant_run
from regstudio.engine.prediction.encoding import (
    EncodedRows,
    drop_non_estimable_rows,
    encode_rows,
    get_predictor_names,
    predict_encoded,
)
from regstudio.engine.prediction.lineage import (
    apply_derived_steps,
    build_source_table,
    get_source_names,
    get_step_stages,
)
from regstudio.engine.preprocessing.factors import find_wrapped_categories
from regstudio.engine.run import Run, cache_per_run

_MAX_SAMPLE_SIZE = 25_000
_MIN_SAMPLE_SIZE = 300
_MAX_BATCH_CELLS = 2_000_000
_MAX_DISCRETE_VALUES = 12
_MAX_GRID_LEVELS = 20


@dataclass(frozen=True, eq=False)
class FeatureSummary:
    # Its name, kind and levels, with no rows.
    column: Column
    min_value: float
    max_value: float
    # The median, or the commonest level.
    typical_value: float
    is_integer: bool
    # For a category, the only values that it can take, commonest first.
    level_codes: Floats | None

    @property
    def name(self) -> str:
        return self.column.name

    def format_value(self, value: float) -> str:
        if np.isnan(value):
            return formatting.MISSING
        if self.column.is_coded:
            return self.column.levels[int(value)]
        if self.column.kind == "datetime":
            return format_date(value)
        number_type = select_number_type(self.name, [self.min_value, self.max_value], self.is_integer)
        text = formatting.format_number(number_type(value))
        # A number that is a level, such as a postal code, takes no thousands separator.
        return text if self.level_codes is None else text.replace(",", "")

    def format_input(self, value: float) -> str:
        """Format `value` for a text field, with enough digits to resolve the training range."""
        if np.isnan(value) or self.column.kind != "numeric":
            return "" if np.isnan(value) else self.format_value(value)
        digits = (
            7 + max(0, int(math.log10(abs(value) / (self.max_value - self.min_value) + 1)))
            if self.max_value > self.min_value
            else 15
        )
        return format_exact_number(value if value.is_integer() else float(f"{value:.{digits}g}"))

    def clip_values(self, values: Floats) -> Floats:
        """Clip `values` to the training range, and round them if the feature is integer-valued."""
        return np.clip(np.round(values) if self.is_integer else values, self.min_value, self.max_value)


@dataclass(frozen=True, eq=False)
class FeatureSample:
    predictors: tuple[FeatureSummary, ...]
    # Training rows in random order: all of them, unless the table is large.
    rows: Ints
    values: Floats
    # Indices into `predictors`, by descending association with the prediction.
    ranked_indices: Ints

    @property
    def columns(self) -> list[Column]:
        return [predictor.column for predictor in self.predictors]

    @property
    def typical_values(self) -> Floats:
        return np.array([predictor.typical_value for predictor in self.predictors])

    def get_index(self, name: str) -> int:
        table = Dataset(tuple(self.columns))
        return table.names.index(table[name].name)

    def build_grid(self, index: int, grid_size: int, tail: float = 0.01) -> Floats:
        """Return an ascending grid for predictor `index`: levels, or even steps between `tail` quantiles."""
        predictor, values = self.predictors[index], self.values[:, index]
        if predictor.level_codes is not None:
            return np.sort(predictor.level_codes[:_MAX_GRID_LEVELS])
        values = values[~np.isnan(values)]
        distinct = np.unique(values)
        if len(distinct) <= _MAX_DISCRETE_VALUES:
            return distinct if len(distinct) else np.array([predictor.typical_value])
        lower, upper = np.quantile(values, [tail, 1 - tail])
        if lower == upper:
            lower, upper = predictor.min_value, predictor.max_value
        if predictor.is_integer and upper - lower < 1e15:
            return np.arange(
                np.floor(lower), np.ceil(upper) + 0.5, np.ceil((upper - lower) / (grid_size - 1))
            )
        return np.unique(np.linspace(lower, upper, grid_size))


@cache_per_run
def get_feature_sample(run: Run, task: Task) -> FeatureSample:
    """Return a training sample of the source columns, which explanations perturb."""
    if not (stages := get_step_stages(run)):
        return get_prepared_sample(run, task)
    table = build_source_table(run, run.table, run.rows.train)
    recoded = {step.column for step in stages.late if step.operation.makes_categorical}
    return _build_feature_sample(run, table, get_source_names(run), recoded, task)


@cache_per_run
def get_prepared_sample(run: Run, task: Task) -> FeatureSample:
    """Return a training sample of the prepared columns that the terms read, including computed ones."""
    return _build_feature_sample(run, run.table, get_predictor_names(run), set(), task)


def _build_feature_sample(
    run: Run, table: Dataset, names: Sequence[str], recoded: set[str], task: Task
) -> FeatureSample:
    train = run.rows.train
    categorical_names = recoded | find_wrapped_categories(run.pipeline.terms)
    columns = [table[name] for name in names]

    def describe_training_rows(column: Column, _: Task) -> FeatureSummary:
        describe = _summarize_levels if column.name in categorical_names else summarize_feature
        return describe(column.take(train))

    predictors = task.without_progress().map(describe_training_rows, columns)
    rows = sample_rows(train, min(_MAX_SAMPLE_SIZE, max(_MIN_SAMPLE_SIZE, compute_batch_size(run))), run)
    values = to_feature_matrix([predictor.column for predictor in predictors], table, rows)
    views = list_class_views(run)
    scores: Floats = np.maximum.reduce(
        [_compute_association_scores(predictors, values, view.predicted[rows]) for view in views], 0
    )
    return FeatureSample(tuple(predictors), rows, values, np.argsort(-scores, kind="stable"))


def sample_rows(rows: Ints, max_rows: int, run: Run) -> Ints:
    """Return up to `max_rows` of `rows`, shuffled with the run's seed."""
    return np.random.default_rng(run.request.seed).choice(rows, min(max_rows, len(rows)), replace=False)


def compute_batch_size(run: Run) -> int:
    return max(1, _MAX_BATCH_CELLS // max(len(run.pipeline.design.names), 1))


def take_column_rows(column: Column, rows: Ints | slice) -> Column:
    """Return `rows` of `column`. A high-cardinality column drops unused levels, to speed up lookups."""
    subset = column.take(rows)
    if len(subset.levels) <= max(len(subset.values), limits.MAX_CATEGORY_LEVELS):
        return subset
    used_codes, inverse = np.unique(np.append(subset.values, -1), return_inverse=True)
    levels = tuple(map(subset.levels.__getitem__, used_codes[1:].tolist()))
    return replace(subset, values=inverse[:-1].astype(np.int32) - 1, levels=levels)


def to_feature_matrix(columns: Sequence[Column], table: Dataset, rows: Ints | slice = slice(None)) -> Floats:
    """Return `rows` of `table` as a feature matrix, with the level codes of `columns`."""
    arrays = []
    for reference in columns:
        column = table[reference.name]
        if reference.is_coded:
            codes = take_column_rows(column, rows).get_codes_in(reference.levels)
            arrays.append(np.where(codes < 0, np.nan, codes))
        else:
            arrays.append(column.values[rows])
    return np.array(arrays).T


def from_feature_matrix(columns: Sequence[Column], values: Floats) -> Dataset:
    return Dataset(
        tuple(
            replace(
                reference,
                values=np.nan_to_num(cells, nan=-1).astype(np.int32) if reference.is_coded else cells,
            )
            for reference, cells in zip(columns, values.T, strict=True)
        )
    )


def predict_values(
    run: Run, columns: Sequence[Column], values: Floats, task: Task, estimable_only: bool = False
) -> Floats:
    """Predict the feature matrix `values` of source columns. A row with an undefined term gets NaN.

    With `estimable_only`, a non-estimable row gets NaN too.
    """
    if not estimable_only:
        run = get_reference_invariant_run(run, task)
    batch_size = compute_batch_size(run)

    def encode_block(start: int) -> EncodedRows:
        encoded = _encode_values(run, columns, values[start : start + batch_size])
        return drop_non_estimable_rows(run, encoded, task) if estimable_only else encoded

    blocks = [
        predict_encoded(
            run,
            encode_block(start),
            task.create_subtask(start / len(values), (start + batch_size) / len(values)),
        )
        for start in range(0, len(values), batch_size)
    ]
    return np.concatenate(blocks) if blocks else np.zeros(0)


def _encode_values(run: Run, columns: Sequence[Column], values: Floats) -> EncodedRows:
    is_identity = [
        "" if column.is_coded else quote_name(column.name) for column in columns
    ] == run.pipeline.terms
    # An indicator of missing values adds a column.
    is_identity &= len(run.pipeline.design.names) == len(columns)
    if is_identity and not (run.request.offset or get_step_stages(run) or np.isnan(values).any()):
        return EncodedRows(np.ones(len(values), bool), np.asfortranarray(values), None, [])
    return encode_rows(
        run, apply_derived_steps(run, from_feature_matrix(columns, values))[0], is_prepared=True
    )


def estimate_row_budget(run: Run, time_budget: float) -> int:
    """Estimate the rows that one core predicts in `time_budget` seconds, by a deterministic cost model."""
    column_count, family = len(run.pipeline.design.names), run.spec.family
    row_cost, state_size = 5e-8 + 2e-8 * column_count, run.inference.state_size
    if family in ("Trees", "Ensembles"):
        row_cost += 1e-5 if family == "Ensembles" else 0
        tree_count = run.inference.estimator_count
        row_cost += 2e-10 * tree_count * math.log2(2 + state_size / (3 * tree_count)) ** 2
    elif family in ("Neighbours", "Kernels"):
        per_training_row = 3e-9 if family == "Neighbours" else 6e-10
        row_cost += 2e-6 + per_training_row * min(len(run.rows.train), 15_000) * (1 + column_count / 30)
    else:
        row_cost += 2e-10 * min(state_size, 200_000)
    return int(time_budget / row_cost)


def summarize_feature(column: Column) -> FeatureSummary:
    if column.is_coded or column.missing_count == column.row_count:
        return _summarize_levels(column)
    present = np.sort(column.values[~column.missing])
    min_value, max_value, median = present[[0, -1, (len(present) - 1) // 2]].tolist()
    is_integer = bool((np.floor(present) == present).all())
    return FeatureSummary(column.take(np.arange(0)), min_value, max_value, median, is_integer, None)


def _summarize_levels(column: Column) -> FeatureSummary:
    empty = column.take(np.arange(0))
    distinct, counts = np.unique(column.values[~column.missing], return_counts=True)
    if not len(distinct):
        return FeatureSummary(empty, np.nan, np.nan, np.nan, False, np.array([np.nan]))
    level_codes = distinct[np.argsort(-counts, kind="stable")].astype(float)
    return FeatureSummary(
        empty, float(distinct[0]), float(distinct[-1]), float(level_codes[0]), True, level_codes
    )


def _compute_association_scores(
    predictors: Sequence[FeatureSummary], values: Floats, predicted: Floats
) -> Floats:
    """Return, per predictor, the sum of squares of `predicted` explained by a line or by level means."""
    present = ~np.isnan(values)
    centered = np.where(present, values, 0.0)
    centered -= centered.sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    centered *= present
    squares = np.einsum("ij,ij->j", centered, centered)
    scores: Floats = ((predicted - predicted.mean()) @ centered) ** 2 / np.where(squares, squares, 1.0)
    for index, predictor in enumerate(predictors):
        if predictor.level_codes is not None and (mask := present[:, index]).any():
            levels = np.unique(values[mask, index], return_inverse=True)[1]
            sums = np.bincount(levels, predicted[mask] - predicted[mask].mean())
            scores[index] = (sums**2 / np.bincount(levels)).sum()
    return scores
