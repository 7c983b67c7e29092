"""Findings: each predictor's effect, reduced to the few comparisons that a sentence can state."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.engine.class_views import list_class_views
from regstudio.engine.effects.average_effects import measure_spread
from regstudio.engine.effects.grid import Conditions
from regstudio.engine.effects.increments import (
    RELATIVE_INCREMENT,
    Increment,
    choose_increment,
    count_levels,
    select_common_values,
)
from regstudio.engine.effects.marginal import compute_contrasts, compute_marginal_means
from regstudio.engine.effects.predictors import Predictor, get_predictors
from regstudio.engine.prediction.feature_summary import estimate_row_budget, get_feature_sample
from regstudio.engine.prediction.replicates import get_effect_model
from regstudio.engine.run import Run, cache_per_run

_MAX_RANKED_PREDICTORS = 30
# In seconds for all predictors, for `estimate_row_budget`.
_RANKING_TIME_BUDGET = 0.1
_MIN_RANKING_ROWS, _MAX_RANKING_ROWS = 100, 2_000
_MAX_MODERATORS = 4
# The least variation of an effect between groups, relative to the largest, that is stated. The effects of
# a model that is free to interact always vary somewhat, so it must vary more, also relative to the target.
_MIN_TERM_VARIATION, _MIN_FREE_VARIATION, _MIN_FREE_VARIATION_SD = 0.15, 0.5, 0.3
# The least change on each side of a turning point, relative to the curve's range.
_MIN_TURN_FRACTION = 0.3
# A category is balanced if no level has more than this multiple of the mean row count.
_MAX_BALANCED_RATIO = 1.25
_PROBE_SIZE, _TOLERANCE = 7, 1e-6
# Dates that are multiples of 52 weeks apart share their weekday and, nearly, their season.
_CYCLE_DAYS = (364.0, 7.0, 1.0)


@dataclass(frozen=True)
class Change:
    """The adjusted mean at the predictor's value `end`, compared with that at `start`."""

    start: float
    end: float
    start_mean: float
    end_mean: float
    # The interval of `difference`, or NaN.
    ci_low: float
    ci_high: float
    # The moderator's value, or None for its reference.
    group: float | None = None

    @property
    def difference(self) -> float:
        return self.end_mean - self.start_mean

    @property
    def could_be_zero(self) -> bool:
        return self.ci_low < 0 < self.ci_high


@dataclass(frozen=True, eq=False)
class Finding:
    predictor: Predictor
    # One change, or two that meet at a turning point. Empty if the effect is not estimable, or if it is
    # stated only for the levels of a categorical moderator.
    changes: tuple[Change, ...] = ()
    # Set if the change is the same for every such increment, across the training range.
    increment: Increment | None = None
    # Whether the ratio of the means is constant, instead of their difference.
    is_ratio: bool = False
    # The predictor on which the effect depends most, and the change at two of its values.
    moderator: Predictor | None = None
    group_changes: tuple[Change, ...] = ()

    @property
    def all_changes(self) -> tuple[Change, ...]:
        return self.changes + self.group_changes

    def get_size(self, change: Change) -> float:
        """Return the signed size of `change` as it is stated: a relative change or a difference."""
        return self.to_stated_scale(change, change.difference)

    def to_stated_scale(self, change: Change, difference: float) -> float:
        return difference / change.start_mean if self.is_ratio else difference


@cache_per_run
def rank_predictors(run: Run, task: Task) -> dict[Predictor, float]:
    """Return the standard deviation of the prediction that each leading predictor causes, largest first."""
    if run.is_multiclass:
        by_class = [rank_predictors(view, task) for view in list_class_views(run)]
        largest = {key: max(sizes.get(key, 0) for sizes in by_class) for sizes in by_class for key in sizes}
        return dict(sorted(largest.items(), key=lambda pair: -pair[1]))
    predictors = get_predictors(run, task)
    if len(candidates := predictors.main) > _MAX_RANKED_PREDICTORS:
        sample = get_feature_sample(run, task)
        ranks = {sample.predictors[index].name: rank for rank, index in enumerate(sample.ranked_indices)}
        candidates = sorted(candidates, key=lambda item: ranks[item.name])[:_MAX_RANKED_PREDICTORS]
    row_budget = estimate_row_budget(run, _RANKING_TIME_BUDGET) // max(2 * len(candidates), 1)
    row_count = int(np.clip(row_budget, _MIN_RANKING_ROWS, _MAX_RANKING_ROWS))
    # Drawing with replacement gives a small table enough pairs of rows.
    indices = np.random.default_rng(run.request.seed).integers(len(predictors.rows), size=row_count)
    sizes = task.map(lambda focal, task: measure_spread(run, predictors, focal, indices, task), candidates)
    return dict(sorted(zip(candidates, sizes, strict=True), key=lambda pair: -pair[1]))


@cache_per_run
def get_typical_values(run: Run, task: Task) -> dict[Predictor, Floats]:
    """Return the values that findings hold fixed in place of the reference grid's.

    An unbalanced category is at its commonest level, because equal weights would be atypical.
    """
    predictors, typical_values = get_predictors(run, task), {}
    for predictor in predictors.main:
        task.check_cancelled()
        if (levels := predictor.levels) is not None:
            counts = count_levels(predictor)
            if counts.max() > _MAX_BALANCED_RATIO * counts.mean():
                typical_values[predictor] = levels[[counts.argmax()]]
    if not predictors.main or not get_effect_model(run, task, resample=False).aliasings:
        return typical_values
    first = predictors.main[0]
    at = build_conditions(
        {first: first.levels if first.levels is not None else np.array([first.mean]), **typical_values}
    )
    if np.isfinite(
        compute_marginal_means(run, first.name, task, at=at, resample=False).estimates.estimate
    ).all():
        return typical_values
    # With nested or aliased predictors, those values can be a combination that the rows do not determine.
    return _select_central_row(predictors.main)


def _select_central_row(predictors: Sequence[Predictor]) -> dict[Predictor, Floats]:
    """Return the values of the sampled row that is nearest to the means and the commonest levels."""
    distances = sum(
        np.nan_to_num(
            np.abs(key.sample - key.mean) / key.sd
            if key.levels is None
            else np.abs(np.sign(key.sample - key.levels[count_levels(key).argmax()])),
            nan=len(predictors),
        )
        for key in predictors
    )
    index = int(np.argmin(distances))
    return {key: key.sample[[index]] for key in predictors if not np.isnan(key.sample[index])}


def has_free_interactions(run: Run) -> bool:
    """Return whether any predictors can interact, and not only those that share a term."""
    has_terms = run.spec.tags.is_linear or run.spec.tags.is_additive or run.spec.predict_class
    return not has_terms or run.inference.degree is not None


def build_conditions(values_by_predictor: Mapping[Predictor, Floats]) -> Conditions:
    """Return the `at` option that selects these values."""
    return {
        key.name: list(map(key.format_value, values)) if key.column.is_coded else values.tolist()
        for key, values in values_by_predictor.items()
    }


def compute_finding(
    run: Run, focal: Predictor, task: Task, *, excluded_names: Collection[str] = (), resample: bool = True
) -> Finding:
    """Return the finding on `focal`. No column in `excluded_names` becomes its moderator."""
    query = _Query(run, focal, resample, task.without_progress())
    values = query.select_values()
    if not (is_finite := np.isfinite(means := query.predict_means(values)[0])).all():
        values, means = values[is_finite], means[is_finite]
    if not focal.is_categorical and (turn := _find_turning_point(means)) is not None:
        pairs = (values[[0, turn]], values[[turn, -1]])
        changes = tuple(change for pair in pairs for change in query.compare_means(pair))
        return Finding(focal, changes, is_ratio=run.target_type == "survival")
    ends = query.select_ends(values, means)
    moderator, groups = _select_moderator(query, ends, excluded_names)
    by = {moderator: groups} if moderator else {}
    finding = Finding(focal, moderator=moderator)
    if not focal.is_categorical:
        finding = _detect_constant_change(query, finding, by)
    if run.target_type == "survival":
        finding = replace(finding, is_ratio=True)
    if finding.increment:
        ends = _compute_increment_bounds(focal, finding.increment)
    family = values if focal.is_categorical and len(values) > 2 else ends
    is_split = moderator is not None and moderator.is_categorical
    return replace(
        finding,
        changes=() if is_split else query.compare_means(ends, family),
        group_changes=query.compare_means(ends, family, by) if by else (),
    )


@dataclass(frozen=True, eq=False)
class _Query:
    run: Run
    focal: Predictor
    resample: bool
    task: Task

    @property
    def is_seasonal(self) -> bool:
        encoders = self.run.pipeline.design.encoders.values()
        return any(encoder.periods and encoder.name == self.focal.name for encoder in encoders)

    def select_values(self) -> Floats:
        """Return the common levels, or round values across the central 90 % of the rows."""
        focal = self.focal
        if focal.is_categorical:
            return select_common_values(focal)
        lower, upper = focal.compute_quantiles([0.05, 0.95])
        if self.is_seasonal and (cycle := next((days for days in _CYCLE_DAYS if days <= upper - lower), 0)):
            return np.array([lower, lower + (upper - lower) // cycle * cycle])
        values = focal.round_values
        return np.union1d(values[(lower <= values) & (values <= upper)], focal.default_values)

    def select_ends(self, values: Floats, means: Floats) -> Floats:
        """Return the two values to compare: typical numbers, or the levels whose means differ most."""
        if len(values) < 2 or not (self.focal.is_categorical or self.is_seasonal):
            return select_common_values(self.focal)[[0, -1]]
        if len(values) == 2 or not np.ptp(means):
            return values[[0, -1]]
        return values[[means.argmin(), means.argmax()]]

    def _build_conditions(self, values: Floats, by: Mapping[Predictor, Floats] | None) -> Conditions:
        return build_conditions({**get_typical_values(self.run, self.task), self.focal: values, **(by or {})})

    def predict_means(self, values: Floats, by: Mapping[Predictor, Floats] | None = None) -> Floats:
        """Return the adjusted means as groups × `values`."""
        distinct, inverse = np.unique(values, return_inverse=True)
        at = self._build_conditions(distinct, by)
        table = compute_marginal_means(self.run, self.focal.name, self.task, at=at, resample=False)
        return table.estimates.estimate.reshape(-1, len(distinct))[:, inverse]

    def compare_means(
        self, ends: Floats, family: Floats | None = None, by: Mapping[Predictor, Floats] | None = None
    ) -> tuple[Change, ...]:
        """Return the estimable changes between `ends`, with intervals adjusted for the pairs of `family`."""
        # The first contrast of each group is the second value minus the first.
        values = ends if family is None else np.append(ends, np.setdiff1d(family, ends))
        at = self._build_conditions(values, by)
        table = compute_contrasts(
            self.run,
            self.focal.name,
            self.task,
            at=at,
            adjust="tukey" if len(values) > 2 else "none",
            resample=self.resample,
        )
        estimates, rows = table.estimates, slice(None, None, table.group_size)
        groups: Sequence[float | None] = table.grid.groups[:, 0].tolist() if by else [None]
        end_means, limits = self.predict_means(ends, by), [estimates.ci_low[rows], estimates.ci_high[rows]]
        if estimates.is_ratio:
            limits = [end_means[:, 0] * (ratios - 1) for ratios in limits]
        columns = end_means.tolist(), *limits
        changes = (
            Change(float(ends[0]), float(ends[1]), means[0], means[1], float(low), float(high), group)
            for group, means, low, high in zip(groups, *columns, strict=True)
        )
        return tuple(change for change in changes if np.isfinite(change.difference))


def _find_turning_point(means: Floats) -> int | None:
    """Return the index of a maximum or minimum that is well clear of both ends of `means`."""
    if len(means) < 3 or np.ptp(means) <= _TOLERANCE * np.abs(means).max():
        return None
    for index in (int(means.argmax()), int(means.argmin())):
        if np.abs(means[[0, -1]] - means[index]).min() >= _MIN_TURN_FRACTION * np.ptp(means):
            return index
    return None


def _select_groups(moderator: Predictor) -> Floats:
    """Return the common levels, or a low and a high value. The minimum is used only if it is frequent."""
    values = select_common_values(moderator)
    if moderator.is_categorical:
        return values
    is_extreme = len(values) > 2 and values[0] == moderator.min_value < moderator.compute_quantiles([0.15])[0]
    return values[[int(is_extreme), -1]]


def _select_moderator(
    query: _Query, ends: Floats, excluded_names: Collection[str]
) -> tuple[Predictor | None, Floats]:
    """Return the predictor that changes the effect most, if any does, and its two extreme values."""
    run, is_free = query.run, has_free_interactions(query.run)
    ranked = list(rank_predictors(run, query.task))
    partners = ranked if is_free else get_predictors(run, query.task).find_interacting(query.focal.name)
    candidates = [
        key
        for key in dict.fromkeys([*ranked, *partners])
        if key in partners and key is not query.focal and key.name not in excluded_names
    ]
    min_fraction = _MIN_FREE_VARIATION if is_free else _MIN_TERM_VARIATION
    # On a log scale, differences vary between groups even without an interaction, so ratios are compared.
    is_multiplicative = not is_free and (
        run.inference.link == "log" or run.request.target_transform in ("log", "log10")
    )
    rows = get_predictors(run, query.task).rows
    best_variation = _MIN_FREE_VARIATION_SD * float(run.observed[rows].std()) if is_free else 0.0
    best: tuple[Predictor | None, Floats] = None, np.empty(0)
    for candidate in candidates[:_MAX_MODERATORS]:
        groups = _select_groups(candidate)
        means = query.predict_means(ends, {candidate: groups})
        means = np.log(means) if is_multiplicative and not (means <= 0).any() else means
        is_finite = np.isfinite(means).all(axis=1)
        groups, means = groups[is_finite], means[is_finite]
        if len(differences := means[:, 1] - means[:, 0]) < 2:
            continue
        variation = float(np.ptp(differences))
        threshold = max(min_fraction * np.abs(differences).max(), _TOLERANCE * np.abs(means).max())
        # With an empty cell, the effect can be estimable only within groups.
        if variation > max(best_variation, threshold) or (not best[0] and not is_finite.all()):
            order = np.argsort(differences, kind="stable")
            best_variation, best = variation, (candidate, np.sort(groups[order[[0, -1]]]))
    return best


def _detect_constant_change(query: _Query, finding: Finding, by: Mapping[Predictor, Floats]) -> Finding:
    """Set the increment of `finding`, if one has the same effect across the training range."""
    focal, increments = query.focal, [choose_increment(query.focal)]
    if focal.min_value > 0 and focal.column.kind != "datetime":
        increments.append(RELATIVE_INCREMENT)
    starts = np.linspace(focal.min_value, float(focal.default_values[-1]), _PROBE_SIZE)
    for increment in increments:
        last = focal.max_value / float(increment.add_to(np.ones(1))[0])
        last = last if increment is RELATIVE_INCREMENT else focal.max_value - increment.size
        if last <= focal.min_value:
            continue
        probes = np.append(starts[starts < last], np.linspace(focal.min_value, last, _PROBE_SIZE))
        values = np.append(probes, increment.add_to(probes))
        means = query.predict_means(values, by)
        if finding.moderator and not finding.moderator.is_categorical:
            means = np.vstack([means, query.predict_means(values)])
        before, after = np.split(means, 2, axis=1)
        if _is_constant(after - before, float(np.abs(means).max())):
            return replace(finding, increment=increment)
        if (means > 0).all() and _is_constant(after / before - 1, 1.0):
            return replace(finding, increment=increment, is_ratio=True)
    return finding


def _is_constant(changes: Floats, scale: float) -> bool:
    """Return whether each row of `changes` is constant, allowing for rounding errors at `scale`."""
    return bool((np.ptp(changes, axis=1) <= _TOLERANCE * np.abs(changes).max() + 1e-12 * scale).all())


def _compute_increment_bounds(focal: Predictor, increment: Increment) -> Floats:
    """Return the highest typical start, up to the median, whose increment ends in the training range."""
    starts = np.append(focal.min_value, focal.default_values[:2])
    start = starts[increment.add_to(starts) <= focal.max_value][-1:]
    return np.append(start, increment.add_to(start))
