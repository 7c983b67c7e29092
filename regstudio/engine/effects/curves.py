"""Adjusted means across a predictor's range, and the partial residuals around them."""

from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.engine.effects.grid import Conditions
from regstudio.engine.effects.marginal import EffectTable, Names, compute_marginal_means
from regstudio.engine.effects.predictors import Predictor, get_predictors
from regstudio.engine.run import Run

_CURVE_SIZE = 41
_MAX_RESIDUALS = 2_000


@dataclass(frozen=True, eq=False)
class EffectCurve:
    means: EffectTable
    # The conditions that produced `means`, including the predictor's values.
    at: Conditions


@dataclass(frozen=True, eq=False)
class PartialResiduals:
    # Dataset row indices, with each row's predictor value and its index into `ReferenceGrid.groups`.
    rows: Ints
    values: Floats
    group_indices: Ints
    # In the target's units: the row's target if its other predictors were at their reference values.
    adjusted: Floats

    def take_first(self, row_count: int) -> PartialResiduals:
        """Return a random subset, since the rows are in random order."""
        arrays = self.rows, self.values, self.group_indices, self.adjusted
        return PartialResiduals(*(array[:row_count] for array in arrays))  # type: ignore[arg-type]


def compute_effect_curve(
    run: Run, term: str, task: Task, *, by: Names = None, at: Conditions | None = None, resample: bool = True
) -> EffectCurve:
    """Return the adjusted means at every level of `term`, or across its training range."""
    predictors = get_predictors(run, task)
    focal = predictors[term]
    conditions = {name: values for name, values in (at or {}).items() if predictors[name] is not focal}
    if not focal.is_categorical:
        conditions[focal.name] = _build_curve_values(focal)
    return EffectCurve(
        compute_marginal_means(run, term, task, by=by, at=conditions, resample=resample), conditions
    )


def _build_curve_values(focal: Predictor) -> Floats:
    """Return even steps together with quantiles, which resolve a skewed predictor where its rows are."""
    distinct = np.unique(np.append(focal.sample[~np.isnan(focal.sample)], [focal.min_value, focal.max_value]))
    # A count has no values in between, but a few doses lie on a continuous scale.
    if len(distinct) <= 2 or (len(distinct) <= _CURVE_SIZE // 3 and (distinct == distinct.round()).all()):
        return distinct
    quantiles = focal.compute_quantiles(np.linspace(0.02, 0.98, _CURVE_SIZE // 3).tolist())
    return np.union1d(np.linspace(focal.min_value, focal.max_value, _CURVE_SIZE - len(quantiles)), quantiles)


def compute_partial_residuals(run: Run, curve: EffectCurve, task: Task) -> PartialResiduals | None:
    """Return the partial residuals of a sample of rows, or None for a binary target.

    A row belongs to the group with its levels and the nearest numeric values.
    """
    if run.target_type != "continuous":
        return None
    means, rows = curve.means, get_predictors(run, task).rows[:_MAX_RESIDUALS]
    values, groups = means.predictor.sample[: len(rows)], means.grid.groups
    distances = np.zeros((len(rows), len(groups)))
    for key, group_values in zip(means.grid.by, groups.T, strict=True):
        differences = np.abs(key.sample[: len(rows), None] - group_values)
        distances += np.where(differences == 0, 0, np.inf) if key.is_categorical else differences / key.sd
    mask = np.isfinite(distances).any(axis=1) & ~np.isnan(values)
    rows, values, group_indices = rows[mask], values[mask], distances[mask].argmin(axis=1)
    observed, predicted = run.observed[rows], run.get_uncorrected_predictions()[rows]
    if transform := run.pipeline.target_transform:
        observed, predicted = transform.transform(observed), transform.transform(predicted)
    links = compute_marginal_means(
        run,
        means.predictor.name,
        task,
        by=[key.name for key in means.grid.by],
        at=curve.at,
        scale="link",
        resample=False,
    )
    knots, adjusted = links.values[: links.group_size], np.empty(len(rows))
    for index, group_links in enumerate(links.estimates.estimate.reshape(len(groups), -1)):
        is_member = group_indices == index
        adjusted[is_member] = links.model.invert_link(np.interp(values[is_member], knots, group_links))[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        is_multiplicative = run.inference.link == "log"
        adjusted = adjusted * observed / predicted if is_multiplicative else adjusted + observed - predicted
    return PartialResiduals(rows, values, group_indices, run.pipeline.to_original_units(adjusted))
