"""Marginal means, contrasts and slopes on the reference grid, defined as in R's emmeans."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats, Mask
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.effects.grid import (
    Conditions,
    ReferenceGrid,
    build_reference_grid,
    compute_difference_bounds,
    parse_conditions,
    resolve_level,
)
from regstudio.engine.effects.multiplicity import ADJUSTMENTS, Adjustment, adjust_families, assign_letters
from regstudio.engine.effects.predictors import Predictor, get_predictors
from regstudio.engine.prediction.replicates import EffectModel, get_effect_model
from regstudio.engine.prediction.uncertainty import (
    Estimates,
    Quantities,
    Scale,
    summarize_means,
    summarize_quantities,
)
from regstudio.engine.run import Run

type Names = str | Sequence[str] | None

MAX_CONTRASTS = 5_000
# Above this, levels get no letters, and are compared with the first unless all pairs are requested.
MAX_PAIRWISE_LEVELS = 30


@dataclass(frozen=True, eq=False)
class EffectTable:
    """Rows are in blocks of equal length, one block for each of `grid.groups`."""

    kind: Literal["means", "contrasts", "slopes"]
    model: EffectModel
    predictor: Predictor
    grid: ReferenceGrid
    # The predictor's value in each row. A contrast is the mean at `values` minus that at `baselines`.
    values: Floats
    estimates: Estimates
    level: float
    scale: Scale
    baselines: Floats | None = None
    adjustment: Adjustment = "none"

    @property
    def group_size(self) -> int:
        return len(self.values) // len(self.grid.groups)

    @property
    def labels(self) -> list[str]:
        """Each row's level, or its contrast as "south - north"."""
        names = [self.predictor.format_value(value) for value in self.values]
        if self.baselines is None:
            return names
        pairs = zip(names, self.baselines, strict=True)
        operator = "/" if self.estimates.is_ratio else "-"
        return [f"{name} {operator} {self.predictor.format_value(baseline)}" for name, baseline in pairs]

    @property
    def by_values(self) -> dict[Predictor, Floats]:
        """Each row's value of each predictor that splits the table."""
        groups = np.repeat(self.grid.groups, self.group_size, axis=0)
        return dict(zip(self.grid.by, groups.T, strict=True))

    @property
    def significant_mask(self) -> Mask:
        """True where the adjusted test rejects zero or, without p-values, the interval excludes it."""
        p_value = self.estimates.p_value
        return self.estimates.excludes_zero if p_value is None else p_value < 1 - self.level


@dataclass(frozen=True, eq=False)
class _Query:
    model: EffectModel
    focal: Predictor
    # The values that `at` gives for `focal`.
    given_values: Floats | None
    grid: ReferenceGrid
    level: float

    @property
    def values(self) -> Floats:
        return self.focal.default_values if self.given_values is None else self.given_values


def _build_query(
    run: Run,
    term: str,
    by: Names,
    at: Conditions | None,
    scale: Scale,
    level: float | None,
    resample: bool,
    task: Task,
) -> _Query:
    if scale not in ("response", "link"):
        raise InputError(f"scale must be 'response' or 'link', not {scale!r}.", code="invalid_option")
    level, predictors = resolve_level(run, level), get_predictors(run, task)
    focal, conditions = predictors[term], parse_conditions(predictors, at)
    by_predictors = [predictors[name] for name in ([by] if isinstance(by, str) else by or ())]
    if focal in by_predictors:
        raise InputError(f"by must name another predictor than '{focal.name}'.", code="invalid_option")
    model = get_effect_model(run, task.create_subtask(0, 0.8), resample)
    grid = build_reference_grid(model, predictors, focal, by_predictors, conditions)
    return _Query(model, focal, conditions.get(focal), grid, level)


def _predict_means(query: _Query, values: Floats, scale: Scale, task: Task) -> Quantities:
    means = query.grid.predict_cells(query.model, query.focal, values, task.create_subtask(0.8, 1))
    return means.to_response(query.model) if query.model.get_change_scale(scale) == "response" else means


def _convert_to_scale(query: _Query, estimates: Estimates, scale: Scale) -> Estimates:
    return estimates.to_ratios() if query.model.predicts_hazard and scale == "response" else estimates


def compute_marginal_means(
    run: Run,
    term: str,
    task: Task,
    *,
    by: Names = None,
    at: Conditions | None = None,
    scale: Scale = "response",
    level: float | None = None,
    resample: bool = True,
) -> EffectTable:
    """Return the adjusted mean at each level of `term`, or at the values that `at` gives for it.

    Means are averaged on the link scale, where the interval is symmetric, and then transformed.
    """
    query = _build_query(run, term, by, at, scale, level, resample, task)
    model, means = query.model, _predict_means(query, query.values, "link", task)
    estimates = summarize_means(model, means, query.level, scale)
    values = np.tile(query.values, len(query.grid.groups))
    return EffectTable("means", model, query.focal, query.grid, values, estimates, query.level, scale)


def compute_contrasts(
    run: Run,
    term: str,
    task: Task,
    *,
    by: Names = None,
    at: Conditions | None = None,
    control: object = None,
    adjust: Adjustment = "tukey",
    scale: Scale = "response",
    level: float | None = None,
    resample: bool = True,
) -> EffectTable:
    """Return differences of adjusted means: all pairs, later minus earlier, or each minus `control`.

    `adjust` applies within each group of `by`.
    """
    if adjust not in ADJUSTMENTS:
        raise InputError(
            f"adjust must be one of {', '.join(ADJUSTMENTS)}, not {adjust!r}.", code="invalid_option"
        )
    query = _build_query(run, term, by, at, scale, level, resample, task)
    values, group_count = query.values, len(query.grid.groups)
    if control is None:
        pairs = np.column_stack(np.triu_indices(len(values), 1))
    else:
        control_value = query.focal.parse_value(control)
        values = np.append(control_value, values[values != control_value])
        pairs = np.column_stack([np.zeros(len(values) - 1, int), np.arange(1, len(values))])
    if not len(pairs):
        raise InputError(
            f"A contrast needs at least two values of '{query.focal.name}'.", code="invalid_option"
        )
    if len(pairs) * group_count > MAX_CONTRASTS:
        raise InputError(
            f"'{query.focal.name}' gives {len(pairs) * group_count:,} contrasts, and the limit is "
            f"{MAX_CONTRASTS:,}. Compare each level with a control, or choose fewer levels.",
            code="limit_exceeded",
        )
    indices = (np.arange(group_count)[:, None, None] * len(values) + pairs).reshape(-1, 2)
    differences = _predict_means(query, values, scale, task).subtract_pairs(indices[:, 1], indices[:, 0])
    estimates = adjust_families(
        summarize_quantities(query.model, differences, query.level), pairs, adjust, query.level
    )
    estimates = _convert_to_scale(query, estimates, scale)
    baselines, compared = np.tile(values[pairs], (group_count, 1)).T
    return EffectTable(
        "contrasts",
        query.model,
        query.focal,
        query.grid,
        compared,
        estimates,
        query.level,
        scale,
        baselines,
        adjust,
    )


def compute_slopes(
    run: Run,
    term: str,
    task: Task,
    *,
    by: Names = None,
    at: Conditions | None = None,
    scale: Scale = "response",
    level: float | None = None,
    resample: bool = True,
) -> EffectTable:
    """Return the change in the adjusted mean per unit of `term`, at its mean or at its values in `at`."""
    query = _build_query(run, term, by, at, scale, level, resample, task)
    focal, group_count = query.focal, len(query.grid.groups)
    if focal.column.is_coded or not focal.sd > 0:
        raise InputError(
            f"'{focal.name}' is categorical or constant, so it has no slope. Compute contrasts instead.",
            code="wrong_column_type",
        )
    values = np.array([focal.mean]) if query.given_values is None else query.given_values
    lower, upper = compute_difference_bounds(query.model, get_predictors(run, task), focal, values)
    if focal.is_categorical:
        lower, upper = np.full_like(values, focal.min_value), np.full_like(values, focal.max_value)
    means = _predict_means(query, np.column_stack([lower, upper]).ravel(), scale, task)
    indices = 2 * np.arange(group_count * len(values))
    slopes = means.subtract_pairs(indices + 1, indices).to_slopes(
        np.tile(upper - lower, group_count), focal.sd
    )
    estimates = _convert_to_scale(query, summarize_quantities(query.model, slopes, query.level), scale)
    return EffectTable(
        "slopes", query.model, focal, query.grid, np.tile(values, group_count), estimates, query.level, scale
    )


def can_assign_letters(means: EffectTable) -> bool:
    """Return whether `means` has at least two levels per group, and few enough to compare all pairs."""
    contrast_count = len(means.values) * (means.group_size - 1) // 2
    return 1 < means.group_size <= MAX_PAIRWISE_LEVELS and contrast_count <= MAX_CONTRASTS


def compute_letters(means: EffectTable, contrasts: EffectTable) -> list[str]:
    """Return the letters of each row of `means`, given all its pairwise `contrasts`.

    Within a group, levels that share a letter do not differ significantly. Without intervals, there are none.
    """
    size, letters = means.group_size, []
    if means.model.method == "none":
        return [""] * len(means.values)
    for estimates, significant in zip(
        means.estimates.estimate.reshape(-1, size),
        contrasts.significant_mask.reshape(-1, contrasts.group_size),
        strict=True,
    ):
        differs = np.zeros((size, size), bool)
        differs[np.triu_indices(size, 1)] = significant
        letters += assign_letters(estimates, differs | differs.T)
    return letters
