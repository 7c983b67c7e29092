"""The reference grid: other categories weighted equally, and other numbers held at their means."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.formula.syntax import Name
from regstudio.engine.effects.grid_prediction import Grid, average_predictions, prepare_grid
from regstudio.engine.effects.predictors import Predictor, PredictorSet
from regstudio.engine.prediction.feature_summary import estimate_row_budget
from regstudio.engine.prediction.lineage import get_step_stages
from regstudio.engine.prediction.replicates import EffectModel
from regstudio.engine.prediction.uncertainty import Quantities
from regstudio.engine.preprocessing.factors import evaluate_factors, get_factors
from regstudio.engine.run import Run

# Per predictor name, a value or several: level names, numbers or dates.
type Conditions = Mapping[str, object]

_MAX_CELLS = 20_000
_MIN_BACKGROUND_ROWS, _MAX_BACKGROUND_ROWS = 64, 4_096
# In seconds per cell and fit, for `estimate_row_budget`.
_CELL_TIME_BUDGET = 0.0005
# Difference quotients, in standard deviations: a derivative, and a secant across a step function's jumps.
_DERIVATIVE_STEP, _SECANT_STEP = 1e-5, 0.5
_PROBE_SIZE = 512


@dataclass(frozen=True, eq=False)
class ReferenceGrid:
    # The predictors that split the table into groups, and their values, with one row per group.
    by: tuple[Predictor, ...]
    groups: Floats
    # The other predictors: those held at one value, and the categories that are averaged over.
    held: Mapping[Predictor, float]
    averaged: tuple[Predictor, ...]
    background: Grid
    weights: Floats
    # Whether `background` is a balanced sample of the level combinations, because they are too many.
    is_sampled: bool

    def predict_cells(self, model: EffectModel, focal: Predictor, values: Floats, task: Task) -> Quantities:
        """Return the link-scale mean at each of the `values` of `focal`, group by group."""
        _require_cell_count(len(self.groups) * len(values))
        cells = {key: np.repeat(self.groups[:, index], len(values)) for index, key in enumerate(self.by)}
        cells[focal] = np.tile(values, len(self.groups))
        return average_predictions(model, self.background, self.weights, cells, "link", task)[0]


def resolve_level(run: Run, level: float | None) -> float:
    """Return the confidence level, which by default is the run's."""
    if level is not None and not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level}.", code="invalid_option")
    return run.request.level if level is None else level


def parse_conditions(predictors: PredictorSet, at: Conditions | None) -> dict[Predictor, Floats]:
    conditions = {}
    for name, given in (at or {}).items():
        predictor = predictors[name]
        items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if not items:
            raise InputError(f"at has no value for '{predictor.name}'.", code="invalid_option")
        conditions[predictor] = np.array(list(dict.fromkeys(map(predictor.parse_value, items))))
    return conditions


def build_reference_grid(
    model: EffectModel,
    predictors: PredictorSet,
    focal: Predictor,
    by: Sequence[Predictor],
    conditions: Mapping[Predictor, Floats],
) -> ReferenceGrid:
    """Return the grid for `focal`. A predictor with several values in `conditions` is added to `by`."""
    varied = [key for key, values in conditions.items() if len(values) > 1 and key is not focal]
    by = tuple(dict.fromkeys([*by, *varied]))
    groups = _build_combinations([conditions.get(key, key.default_values) for key in by])
    others = [
        key for key in dict.fromkeys([*predictors.sources, *conditions]) if key is not focal and key not in by
    ]
    averaged = tuple(key for key in others if key.is_categorical and key not in conditions)
    held = {
        key: float(conditions[key][0]) if key in conditions else key.mean
        for key in others
        if key not in averaged
    }
    combinations, weights, is_sampled = _balance_levels(model, predictors, averaged)
    background = {key: np.full(len(weights), value) for key, value in held.items()}
    background |= dict(zip(averaged, combinations.T, strict=True))
    return ReferenceGrid(by, groups, held, averaged, background, weights, is_sampled)


def _require_cell_count(cell_count: int) -> None:
    if cell_count > _MAX_CELLS:
        raise InputError(
            f"These effects need {cell_count:,} combinations of values, and the limit is {_MAX_CELLS:,}. "
            "Choose fewer levels or values.",
            code="limit_exceeded",
        )


def _build_combinations(value_lists: Sequence[Floats]) -> Floats:
    """Return the Cartesian product, with one row per combination and the first column varying slowest."""
    _require_cell_count(math.prod(map(len, value_lists)))
    rows = np.empty((1, 0))
    for values in value_lists:
        rows = np.column_stack([np.repeat(rows, len(values), axis=0), np.tile(values, len(rows))])
    return rows


def _balance_levels(
    model: EffectModel, predictors: PredictorSet, categories: Sequence[Predictor]
) -> tuple[Floats, Floats, bool]:
    """Return rows and weights that average over all level combinations, and whether they are a sample."""
    levels = [category.default_values for category in categories]
    if model.is_additive:
        components = _find_components(predictors, categories)
        if all(math.prod(len(levels[index]) for index in indices) <= _MAX_CELLS for indices in components):
            return *_balance_components(levels, components), False
    row_budget = estimate_row_budget(model.run, _CELL_TIME_BUDGET)
    max_rows = _MAX_BACKGROUND_ROWS if model.covariances else max(row_budget, _MIN_BACKGROUND_ROWS)
    if not (is_sampled := math.prod(map(len, levels)) > max_rows):
        rows = _build_combinations(levels)
    else:
        rng = np.random.default_rng(model.run.request.seed)
        rows = np.column_stack(
            [rng.permutation(np.resize(rng.permutation(values), max_rows)) for values in levels]
        )
    return rows, np.full(len(rows), 1 / len(rows)), is_sampled


def _find_components(predictors: PredictorSet, categories: Sequence[Predictor]) -> list[list[int]]:
    """Partition the indices of `categories` so that no term reads categories of two parts."""
    index_by_name = {category.name: index for index, category in enumerate(categories)}
    labels = np.arange(len(categories))
    for sources in predictors.term_sources:
        if len(indices := [index_by_name[name] for name in sources if name in index_by_name]) > 1:
            labels[np.isin(labels, labels[indices])] = labels[indices[0]]
    return [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]


def _balance_components(levels: Sequence[Floats], components: Sequence[list[int]]) -> tuple[Floats, Floats]:
    """Average an additive function exactly, as one base row plus each component's mean change from it."""
    base = np.array([[values[0] for values in levels]])
    blocks, weights = [base], [np.array([1.0 - len(components)])]
    for indices in components:
        combinations = _build_combinations([levels[index] for index in indices])
        blocks.append(np.repeat(base, len(combinations), axis=0))
        blocks[-1][:, indices] = combinations
        weights.append(np.full(len(combinations), 1 / len(combinations)))
    return np.concatenate(blocks), np.concatenate(weights)


def compute_difference_bounds(
    model: EffectModel, predictors: PredictorSet, focal: Predictor, values: Floats
) -> tuple[Floats, Floats]:
    """Return the ends of the difference quotient at `values`. They stay in the training range if it does."""
    step = max(focal.sd * _DERIVATIVE_STEP, 1e3 * float(np.spacing(abs(focal.mean))))
    if is_step_function(model, predictors, focal):
        # A fractional step would cross the jumps between whole numbers and overstate the slope.
        step = math.ceil(focal.sd * _SECANT_STEP) if focal.is_integer else focal.sd * _SECANT_STEP
    lower = np.where(values >= focal.min_value, np.maximum(values - step, focal.min_value), values - step)
    upper = np.where(values <= focal.max_value, np.minimum(values + step, focal.max_value), values + step)
    return lower, upper


def is_step_function(model: EffectModel, predictors: PredictorSet, focal: Predictor) -> bool:
    """Return whether the prediction can jump as `focal` changes, which a derivative would miss."""
    run, nodes = model.run, get_factors(model.run.pipeline.terms)
    if not (model.covariances or run.spec.tags.is_linear):
        return True
    if not get_step_stages(run) and all(isinstance(node, Name) for node in nodes.values()):
        return False
    grid = {
        key: np.full(_PROBE_SIZE, key.mean if key.levels is None else key.levels[-1])
        for key in predictors.sources
    }
    grid[focal] = np.linspace(focal.min_value, focal.max_value, _PROBE_SIZE)
    factors = evaluate_factors(nodes, prepare_grid(run, grid))[0]
    varying = (column.values for column in factors.values() if (column.values != column.values[0]).any())
    return any(1 < len(np.unique(values)) <= _PROBE_SIZE // 4 for values in varying)
