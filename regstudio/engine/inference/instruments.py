"""The first stages of two-stage least squares, and the weak-instrument, Wu-Hausman and Sargan tests."""

import math
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.engine.inference.hypotheses import (
    HypothesisTest,
    compute_chi_square_test,
    compute_joint_test,
    compute_wald_statistic,
)
from regstudio.engine.run import Run, cache_per_run
from regstudio.engine.sampling import sample_indices
from regstudio.models.common.estimate import Estimate, count_used_rows
from regstudio.models.outputs import Coefficients
from regstudio.models.panel.regression import Regression
from regstudio.models.panel.results import rebuild_regression
from regstudio.models.panel.variants import supports_instruments

_MAX_POINTS = 20_000


@dataclass(frozen=True, eq=False)
class FirstStage:
    term: str
    coefficients: Coefficients
    # That the excluded instruments have no effect. Its `effect` is their partial R².
    test: HypothesisTest
    # Sanderson and Windmeijer's F, which adjusts for the other endogenous terms.
    conditional_f: float
    # For a sample of `rows`: the first stage's prediction and the term, net of the exogenous predictors.
    rows: Ints
    predicted: Floats
    observed: Floats


@dataclass(frozen=True, eq=False)
class InstrumentTests:
    first_stages: tuple[FirstStage, ...]
    # None if the instruments determine the endogenous terms exactly.
    wu_hausman: HypothesisTest | None
    # None without more instruments than endogenous terms.
    sargan: HypothesisTest | None

    def to_statistics(self) -> dict[str, float]:
        """Return each statistic and p-value, NaN if undefined. The first stage is the weakest one."""
        tests = {
            "first_stage_f": min((stage.test for stage in self.first_stages), key=lambda t: t.statistic),
            "wu_hausman": self.wu_hausman,
            "sargan": self.sargan,
        }
        statistics = {name: test.statistic if test else math.nan for name, test in tests.items()}
        return statistics | {f"{name}_p": test.p_value if test else math.nan for name, test in tests.items()}


@cache_per_run
def compute_instrument_tests(run: Run, task: Task) -> InstrumentTests | None:
    """Return None without instruments or a single model. All but Sargan's test use the run's covariance."""
    # The baseline of a comparison keeps the roles, and ignores them.
    is_instrumented = run.request.instruments and supports_instruments(run.spec)
    if run.groups or not (is_instrumented and run.training_data.endogenous_columns):
        return None
    regression = rebuild_regression(run.training_data, run.fitted, task)
    columns = regression.problem.endogenous_columns
    return InstrumentTests(
        tuple(_build_first_stage(run, regression, column) for column in columns),
        _compute_wu_hausman(run, regression),
        _compute_sargan(regression),
    )


def _regress_columns(run: Run, regression: Regression, x: Floats, y: Floats) -> Estimate:
    solution = regression.solve_columns(x, y)
    residuals = regression.compute_residuals(x, y, solution)
    return regression.build_estimate(x, solution, residuals, run.fitted.params)


def _test_coefficients(
    estimate: Estimate, indices: Ints, task: Task, effect: float | None = None
) -> HypothesisTest:
    statistic = math.nan
    if estimate.has_covariance:
        root = estimate.compute_covariance_root()[indices]
        statistic = compute_wald_statistic(estimate.coef[indices], root, task)
    return compute_joint_test(statistic, len(indices), estimate.df, effect)


def _build_first_stage(run: Run, regression: Regression, column: int) -> FirstStage:
    data, task, indices = regression.problem, regression.task, regression.instrument_indices
    z, values, endogenous = regression.first_stage_x, regression.x[:, column], data.endogenous_columns
    estimate = _regress_columns(run, regression, z, values)
    exogenous = z[:, : z.shape[1] - len(data.instrument_names)]
    observed = _compute_structural_residuals(regression, exogenous, exogenous, values)
    predicted = observed - (values - regression.projected_x[:, column])
    partial_r2 = regression.sum_squares(predicted) / (regression.sum_squares(observed) or math.nan)
    test = conditional_test = _test_coefficients(estimate, indices, task, partial_r2)
    if len(endogenous) > 1:
        projected, others = (np.delete(x, column, axis=1) for x in (regression.projected_x, regression.x))
        remainder = _compute_structural_residuals(regression, projected, others, values)
        conditional_test = _test_coefficients(_regress_columns(run, regression, z, remainder), indices, task)
    names = [
        name for index, name in enumerate(data.names[: regression.x.shape[1]]) if index not in endogenous
    ]
    table = estimate.build_table([*names, *data.instrument_names], run.request.level)
    conditional_f = conditional_test.statistic * len(indices) / (len(indices) - len(endogenous) + 1)
    sample = sample_indices(len(values), _MAX_POINTS, run.request.seed)
    return FirstStage(
        data.names[column],
        table,
        test,
        conditional_f,
        run.rows.train[sample],
        predicted[sample],
        observed[sample],
    )


def _compute_structural_residuals(regression: Regression, projected: Floats, x: Floats, y: Floats) -> Floats:
    """Return the residuals of `y` on `x`, with the coefficients of its regression on `projected`."""
    if not (x.shape[1] or regression.has_intercept):
        return y
    return regression.compute_residuals(x, y, regression.solve_columns(projected, y))


def _compute_wu_hausman(run: Run, regression: Regression) -> HypothesisTest | None:
    """Test the first stages' fitted values as additional predictors in least squares."""
    columns, width = list(regression.problem.endogenous_columns), regression.x.shape[1]
    augmented = np.asfortranarray(np.hstack([regression.x, regression.projected_x[:, columns]]))
    estimate = _regress_columns(run, regression, augmented, regression.y)
    indices = width + 1 + np.flatnonzero(estimate.factor.retained[width + 1 :])
    return _test_coefficients(estimate, indices, regression.task) if len(indices) else None


def _compute_sargan(regression: Regression) -> HypothesisTest | None:
    """Return n R² of the residuals on all exogenous columns."""
    data, z = regression.problem, regression.first_stage_x
    if (df := len(regression.instrument_indices) - len(data.endogenous_columns)) < 1:
        return None
    residuals = _compute_structural_residuals(regression, regression.projected_x, regression.x, regression.y)
    unexplained = regression.sum_squares(_compute_structural_residuals(regression, z, z, residuals))
    r2 = 1 - unexplained / (regression.sum_squares(residuals) or math.nan)
    return compute_chi_square_test(count_used_rows(data.y, data.weights) * r2, df)
