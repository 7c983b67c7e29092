"""Grambsch and Therneau's score test of proportional hazards, as R's `cox.zph` with the "km" transform."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Mask
from regstudio.core.task import Task
from regstudio.solvers.survival.cox import CoxProblem, find_independent_columns
from regstudio.solvers.survival.kaplan_meier import fit_kaplan_meier
from regstudio.solvers.survival.risk_sets import CensoredTimes


@dataclass(frozen=True, eq=False)
class HazardTrends:
    """Tests that coefficients change linearly in 1 - KM(t): one per term, followed by the global test."""

    statistics: Floats
    # 0 where the events do not allow the test.
    df: Floats
    # Per term, the SD over rows of the change in its log hazard ratio from the first event to the last.
    changes: Floats
    # Per event, ascending.
    event_times: Floats
    # Events × columns. Their local mean estimates the coefficient at that time.
    scaled_residuals: Floats


def compute_hazard_trends(
    problem: CoxProblem, coef: Floats, retained: Mask, terms: Sequence[Sequence[int]], task: Task
) -> HazardTrends:
    """`terms` lists each term's column indices. `coef` and `retained` are those of the `CoxFit`."""
    sets, x, column_count = problem.risk_sets, problem.x, len(coef)
    curve = fit_kaplan_meier(CensoredTimes(sets.group_times[sets.row_groups], sets.events))
    event_times = sets.group_times[sets.event_groups]
    indices = np.searchsorted(curve.times, event_times, side="right") - 1
    transformed = 1 - np.append(1.0, curve.survival)[indices]
    transformed -= transformed.mean()
    task.report_progress(0.4)
    likelihood = problem.evaluate_likelihood(coef * problem.scales)
    means = likelihood.compute_risk_set_means(x, task)
    (_, information), (score, cross_information), (_, trend_information) = (
        likelihood.compute_derivatives(x, means, task, transformed**power) for power in range(3)
    )
    inverse = np.zeros_like(information)
    inverse[np.ix_(retained, retained)] = np.linalg.pinv(
        information[np.ix_(retained, retained)], hermitian=True
    )
    variance = trend_information - cross_information @ inverse @ cross_information
    results = []
    for columns in (*map(list, terms), list(range(column_count))):
        block = variance[np.ix_(columns, columns)]
        is_tested = find_independent_columns(block / problem.event_weight, retained[columns], task)
        tested = np.array(columns)[is_tested]
        slopes = np.linalg.solve(variance[np.ix_(tested, tested)], score[tested])
        results.append(
            (score[tested] @ slopes, len(tested), np.ptp(transformed) * np.std(x[:, tested] @ slopes))
        )
    for column in range(column_count):
        task.report_progress(0.8 + 0.2 * column / column_count)
        means[:, column] = likelihood.compute_schoenfeld_residuals(x[:, column], means[:, column])
    order = np.argsort(event_times, kind="stable")
    residuals = means[order] @ (inverse * problem.event_weight / problem.scales) + coef
    statistics, df, changes = np.array(results).T
    return HazardTrends(statistics, df, changes[:-1], event_times[order], residuals)
