"""Analyses of a survival run: Kaplan-Meier curves, baseline hazards and the proportional hazards test."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.data.conversion import format_cell, format_date
from regstudio.data.dataset import Column
from regstudio.engine.inference.hypotheses import HypothesisTest, compute_chi_square_test
from regstudio.engine.inference.linearization import linearize_run
from regstudio.engine.preprocessing.survival import resolve_event_levels
from regstudio.engine.run import Run, cache_per_run
from regstudio.solvers.survival.cox import CoxProblem
from regstudio.solvers.survival.kaplan_meier import KaplanMeier, compute_log_rank_statistic, fit_kaplan_meier
from regstudio.solvers.survival.partial_likelihood import PartialLikelihood
from regstudio.solvers.survival.proportional_hazards import compute_hazard_trends
from regstudio.solvers.survival.risk_sets import CensoredTimes, RiskSets

MAX_GROUPS = 8
_TIME_BIN_COUNT = 10
_MIN_EVENTS_PER_BIN = 15


@dataclass(frozen=True, eq=False)
class GroupCurves:
    column: str
    # By the group's label.
    curves: dict[str, KaplanMeier]
    row_counts: tuple[int, ...]
    # None with weights.
    log_rank: HypothesisTest | None


@dataclass(frozen=True, eq=False)
class BaselineHazard:
    """One stratum's cumulative hazard at a relative risk of 1, at each of its distinct times, ascending."""

    times: Floats
    log_cumulative: Floats
    # The dataset index of a training row of the stratum.
    example_row: int
    row_count: int


@dataclass(frozen=True, eq=False)
class ProportionalHazards:
    # By term name. `effect` is `HazardTrends.changes`.
    tests: dict[str, HypothesisTest]
    global_test: HypothesisTest
    # The median time of each bin of events.
    bin_times: Floats
    # Bins × columns: the mean scaled Schoenfeld residual, which estimates the coefficient, and its error.
    bin_estimates: Floats
    bin_errors: Floats


@cache_per_run
def get_training_outcome(run: Run, task: Task) -> CensoredTimes:
    assert run.context.outcome
    return run.context.outcome.take_rows(run.rows.train)


def get_event_levels(run: Run) -> tuple[str, ...]:
    assert run.request.event
    return resolve_event_levels(run.context.prepared_table[run.request.event], run.request.event_value)


@cache_per_run
def compute_overall_curve(run: Run, task: Task) -> KaplanMeier:
    return fit_kaplan_meier(get_training_outcome(run, task))


def compute_group_curves(run: Run, column: Column, task: Task) -> GroupCurves | None:
    """Return a curve per value of `column`, or per third of a number with many values.

    `column` has one entry per training row. Return None unless it has 2 to `MAX_GROUPS` groups.
    """
    outcome = get_training_outcome(run, task).take_rows(~column.missing)
    codes, labels = _split_into_groups(column.take(np.flatnonzero(~column.missing)))
    if not 1 < len(labels) <= MAX_GROUPS:
        return None
    curves = {}
    for code, label in enumerate(labels):
        task.report_progress(0.5 * code / len(labels))
        curves[label] = fit_kaplan_meier(outcome.take_rows(codes == code))
    statistic, df = compute_log_rank_statistic(outcome, codes) if outcome.weights is None else (0.0, 0)
    log_rank = compute_chi_square_test(statistic, df) if df else None
    return GroupCurves(column.name, curves, tuple(np.bincount(codes).tolist()), log_rank)


def _split_into_groups(column: Column) -> tuple[Ints, list[str]]:
    """Return each row's group index and the groups' labels. `column` has no missing values."""
    distinct, first_rows, codes = np.unique(column.values, return_index=True, return_inverse=True)
    if column.is_coded or len(distinct) <= MAX_GROUPS:
        return codes, [format_cell(column, row) for row in first_rows[: MAX_GROUPS + 1].tolist()]
    cuts = np.unique(np.quantile(column.values, [1 / 3, 2 / 3], method="lower"))
    if not len(cuts := cuts[cuts < distinct[-1]]):
        cuts = distinct[-2:-1]
    texts = list(map(format_date if column.kind == "datetime" else formatting.format_number, cuts))
    middle = [f"over {texts[0]} to {texts[1]}"] if len(cuts) > 1 else []
    return np.searchsorted(cuts, column.values), [f"up to {texts[0]}", *middle, f"over {texts[-1]}"]


@cache_per_run
def compute_baseline_hazards(run: Run, task: Task) -> tuple[BaselineHazard, ...]:
    """Return Efron's estimate for each stratum, as R's `survfit` gives it for a Cox model."""
    sets = RiskSets(get_training_outcome(run, task))
    rows = run.rows.train[sets.order]
    log_hazards = PartialLikelihood(sets, np.log(run.predicted[rows])).compute_log_hazards()
    bounds = np.flatnonzero(np.diff(sets.group_strata, prepend=-1, append=-1)).tolist()
    return tuple(
        BaselineHazard(
            sets.group_times[start:stop][::-1],
            np.logaddexp.accumulate(log_hazards[start:stop][::-1]),
            int(rows[sets.starts[start]]),
            int(sets.starts[stop] - sets.starts[start]),
        )
        for start, stop in pairwise(bounds)
    )


@cache_per_run
def compute_deviance_residuals(run: Run, task: Task) -> Floats:
    """Return the residual per training row: positive if its event came earlier than the model expects."""
    from scipy import special

    sets = RiskSets(get_training_outcome(run, task))
    likelihood = PartialLikelihood(sets, np.log(run.predicted[run.rows.train[sets.order]]))
    expected = np.maximum(likelihood.compute_expected_events() / sets.weights, 1e-300)
    martingale: Floats = sets.events - expected
    deviances = np.maximum(-2 * (martingale + special.xlogy(sets.events, expected)), 0)
    return sets.restore_order(np.copysign(np.sqrt(deviances), martingale))


@cache_per_run
def compute_proportional_hazards(run: Run, task: Task) -> ProportionalHazards | None:
    """Return the tests, or None for the baseline, a monotone likelihood, or events at only one time."""
    if run.inference.is_separated or (linearized := linearize_run(run, task)) is None:
        return None
    data, estimate = run.training_data, linearized.estimate
    trends = compute_hazard_trends(
        CoxProblem(data.x, get_training_outcome(run, task), data.offset, task),
        estimate.coef[1:],
        estimate.factor.retained[1:],
        [term.columns for term in data.terms],
        task,
    )
    if not trends.df[-1]:
        return None
    tests = {
        term.name: compute_chi_square_test(float(statistic), int(df), float(change))
        for term, statistic, df, change in zip(
            data.terms, trends.statistics[:-1], trends.df[:-1], trends.changes, strict=True
        )
        if df
    }
    bin_count = int(np.clip(len(trends.event_times) // _MIN_EVENTS_PER_BIN, 1, _TIME_BIN_COUNT))
    bins = np.array_split(trends.scaled_residuals, bin_count)
    return ProportionalHazards(
        tests,
        compute_chi_square_test(float(trends.statistics[-1]), int(trends.df[-1])),
        np.array([np.median(times) for times in np.array_split(trends.event_times, bin_count)]),
        np.array([values.mean(axis=0) for values in bins]),
        np.array([values.std(axis=0) / np.sqrt(max(len(values) - 1, 1)) for values in bins]),
    )
