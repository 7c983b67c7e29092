"""Cox's partial likelihood with Efron's approximation for ties, its derivatives and its residuals."""

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.solvers.survival.risk_sets import RiskSets

_BLOCK_CELLS = 100_000
_MIN_BLOCK_ROWS = 256


class PartialLikelihood:
    """The likelihood at one linear predictor `eta`. Rows are in the order of `risk_sets`.

    Each tie group's risks are relative to the largest in its risk set, so that no `eta` overflows.
    """

    def __init__(self, risk_sets: RiskSets, eta: Floats) -> None:
        from regstudio.solvers.survival.kernels import compute_running_maxima

        self.risk_sets, strata, event_rows = risk_sets, risk_sets.group_strata, risk_sets.event_rows
        self._shifts = compute_running_maxima(eta, risk_sets.starts, strata)
        is_same_stratum = np.diff(strata, prepend=-1) == 0
        self._decays = np.exp(-np.abs(np.diff(self._shifts, prepend=0.0))) * is_same_stratum
        shifted_eta = eta - self._shifts[risk_sets.row_groups]
        self._risks = risk_sets.weights * np.exp(shifted_eta)
        self._denominators = self._sum_risk_sets(np.ones(len(eta)), np.empty(len(event_rows)))
        self._increments = risk_sets.mean_event_weights / self._denominators
        self.loglik = float(
            risk_sets.weights[event_rows] @ shifted_eta[event_rows]
            - risk_sets.mean_event_weights @ np.log(self._denominators)
        )

    def compute_log_hazards(self) -> Floats:
        """Return the log of the baseline hazard at `eta = 0` per tie group; -inf if it has no events."""
        with np.errstate(divide="ignore"):
            return np.log(self.risk_sets.sum_tied_events(self._increments)) - self._shifts

    def compute_expected_events(self, factors: Floats | float = 1.0) -> Floats:
        """Return each row's weighted cumulative hazard, with each event's increment scaled by `factors`."""
        from regstudio.solvers.survival.kernels import accumulate_increments

        sets = self.risk_sets
        hazards = accumulate_increments(
            self._increments * factors, sets.starts, sets.event_counts, self._decays
        )
        return self._risks * hazards

    def compute_risk_set_means(self, x: Floats, task: Task) -> Floats:
        """Return, per event, the risk-weighted mean of each column over its risk set."""
        means = np.empty((len(self._denominators), x.shape[1]), order="F")
        for column in range(x.shape[1]):
            task.check_cancelled()
            self._sum_risk_sets(x[:, column], means[:, column])
            means[:, column] /= self._denominators
        return means

    def compute_derivatives(
        self, x: Floats, means: Floats, task: Task, factors: Floats | float = 1.0
    ) -> tuple[Floats, Floats]:
        """Return the score and the information matrix, with each event's term scaled by `factors`."""
        sets, expected = self.risk_sets, self.compute_expected_events(factors)
        residuals = -expected
        residuals[sets.event_rows] += sets.weights[sets.event_rows] * factors
        between = _compute_weighted_gram(means, sets.mean_event_weights * factors, task)
        return residuals @ x, _compute_weighted_gram(x, expected, task) - between

    def compute_schoenfeld_residuals(self, values: Floats, means: Floats) -> Floats:
        """Return, per event, a column's value minus its `means` from `compute_risk_set_means`."""
        return values[self.risk_sets.event_rows] - self.risk_sets.average_tied_events(means)

    def compute_score_residuals(self, x: Floats, task: Task) -> Floats:
        """Return each row's weighted contribution to the score."""
        sets, means = self.risk_sets, self.compute_risk_set_means(x, task)
        residuals, expected = np.empty_like(x), self.compute_expected_events()
        for column in range(x.shape[1]):
            task.check_cancelled()
            residuals[:, column] = self.compute_expected_events(means[:, column]) - x[:, column] * expected
            schoenfeld = self.compute_schoenfeld_residuals(x[:, column], means[:, column])
            residuals[sets.event_rows, column] += sets.weights[sets.event_rows] * schoenfeld
        return residuals

    def _sum_risk_sets(self, values: Floats, output: Floats) -> Floats:
        from regstudio.solvers.survival.kernels import sum_risk_sets

        sets = self.risk_sets
        sum_risk_sets(values, self._risks, sets.starts, sets.event_counts, self._decays, output)
        return output


def _compute_weighted_gram(x: Floats, weights: Floats, task: Task) -> Floats:
    """Return x' diag(weights) x. The weights may be negative."""
    gram = np.zeros((x.shape[1], x.shape[1]))
    block_size = max(_BLOCK_CELLS // max(x.shape[1], 1), _MIN_BLOCK_ROWS)
    for start in range(0, len(x), block_size):
        task.check_cancelled()
        block = x[start : start + block_size].T
        gram += (block * weights[start : start + block_size]) @ block.T
    return gram
