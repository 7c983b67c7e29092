"""Tests of the least-squares assumptions. Residuals are multiplied by the square root of their weight."""

import math

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.engine.inference.hypotheses import HypothesisTest, compute_chi_square_test, compute_joint_test
from regstudio.engine.inference.linearization import linearize_inexact_fit
from regstudio.engine.inference.multiple_imputation import is_pooled
from regstudio.engine.inference.normality import compute_normality_test
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.common.estimate import count_used_rows
from regstudio.models.linearized import Linearization
from regstudio.solvers.linalg.blocked import accumulate_gram, compute_cross_product
from regstudio.solvers.linalg.row_blocks import compute_linear_predictor, map_blocks, sum_blocks
from regstudio.solvers.linear.least_squares import compute_qr_factor

# Beyond this many rows per coefficient, the design hardly moves the Durbin-Watson statistic's moments.
_MAX_EXACT_ROWS_PER_COEFFICIENT = 5000
_TEST_NAMES = {"breusch_pagan": "Breusch–Pagan", "durbin_watson": "Durbin–Watson", "reset": "RESET"}


def get_residual_test_name(key: str, test: HypothesisTest) -> str:
    """Return the display name of the `test` that `compute_residual_tests` gives under `key`."""
    if key == "normality":
        return "Jarque–Bera" if test.df else "Shapiro–Wilk"
    return _TEST_NAMES[key]


@cache_per_run
def compute_residual_tests(run: Run, task: Task) -> dict[str, HypothesisTest] | None:
    """Return the computable tests, keyed by "breusch_pagan", "durbin_watson", "normality" and "reset"."""
    # Absorbing makes residuals dependent, which these tests' distributions do not allow for.
    if run.request.absorb:
        return None
    linearized = linearize_inexact_fit(run, task) if run.spec.tags.is_least_squares else None
    if linearized is None or is_pooled(run):
        return None
    row_count, times = count_used_rows(linearized.residuals, linearized.weights), run.training_data.times
    if row_count - linearized.estimate.factor.rank < 3:
        return None
    sqrt_weights = (
        np.ones(len(linearized.residuals)) if linearized.weights is None else np.sqrt(linearized.weights)
    )
    residuals = linearized.residuals * sqrt_weights
    tests = {
        "breusch_pagan": _compute_breusch_pagan(
            linearized, residuals, sqrt_weights, task.create_subtask(0, 0.4)
        ),
        "durbin_watson": _compute_durbin_watson(
            linearized, residuals, sqrt_weights, times, task.create_subtask(0.4, 0.5)
        ),
        "normality": compute_normality_test(residuals[sqrt_weights > 0]),
        "reset": _compute_ramsey_reset(
            linearized, residuals, sqrt_weights, row_count, task.create_subtask(0.5, 1)
        ),
    }
    return {name: test for name, test in tests.items() if test}


def _compute_breusch_pagan(
    linearized: Linearization, residuals: Floats, sqrt_weights: Floats, task: Task
) -> HypothesisTest | None:
    """Return Koenker's studentized test. The effect is the R² of squared residuals on the predictors."""
    mask = sqrt_weights > 0
    centered = (residuals**2 - np.mean(residuals[mask] ** 2)) * mask
    solution = compute_qr_factor(
        linearized.x, centered, None if mask.all() else mask.astype(float), task
    ).solve_coefficients(task)
    total = float(centered @ centered)
    if solution.factor.rank < 2 or total <= 1e-20 * float(np.sum(residuals**4)):
        return None
    r2 = float(np.sum(solution.effects[1:] ** 2)) / total
    return compute_chi_square_test(int(mask.sum()) * r2, solution.factor.rank - 1, r2)


def _compute_durbin_watson(
    linearized: Linearization, residuals: Floats, sqrt_weights: Floats, times: Floats | None, task: Task
) -> HypothesisTest:
    """Test for positive autocorrelation by normal approximation. The effect is the lag-1 correlation."""
    from scipy.special import ndtr

    order = np.arange(len(residuals)) if times is None else np.argsort(times, kind="stable")
    order = order[sqrt_weights[order] > 0]
    residuals, factor = residuals[order], linearized.estimate.factor
    row_count, total = len(residuals), float(residuals @ residuals)
    statistic = float(np.sum(np.diff(residuals) ** 2)) / total
    trace, trace_squared = 2.0 * (row_count - 1), 2.0 * (3 * row_count - 4)
    df = row_count - 1
    if row_count <= _MAX_EXACT_ROWS_PER_COEFFICIENT * factor.rank:
        basis = map_blocks(
            lambda batch: factor.whiten_rows(linearized.x[batch]) * sqrt_weights[batch, None],
            linearized.x.shape,
            task.create_subtask(0, 0.6),
            factor.rank,
        )
        differences = np.diff(basis[order], axis=0)
        gram = accumulate_gram(differences.__getitem__, differences.shape, task.create_subtask(0.6, 1))
        second_difference_sum = np.sum(np.diff(differences, axis=0) ** 2) + np.sum(differences[[0, -1]] ** 2)
        trace -= float(np.trace(gram))
        trace_squared += float(np.sum(gram**2) - 2 * second_difference_sum)
        df = row_count - factor.rank
    mean = trace / df
    std = math.sqrt(max(2 * (trace_squared - trace * mean) / (df * (df + 2)), 1e-300))
    correlation = float(residuals[1:] @ residuals[:-1]) / total
    return HypothesisTest("DW", statistic, (), float(ndtr((statistic - mean) / std)), correlation)


def _compute_ramsey_reset(
    linearized: Linearization, residuals: Floats, sqrt_weights: Floats, row_count: int, task: Task
) -> HypothesisTest | None:
    """Return the RESET test on squared and cubed fitted values. The effect is their partial R²."""
    factor, subtask = linearized.estimate.factor, task.without_progress()
    fitted = compute_linear_predictor(linearized.x, linearized.estimate.coef, subtask)
    if factor.retained[0]:
        fitted -= fitted.mean()
    if not (scale := float(np.abs(fitted).max())):
        return None
    fitted /= scale

    def compute_products(batch: slice) -> Floats:
        square = fitted[batch] * fitted[batch] * sqrt_weights[batch]
        powers = np.column_stack([square, square * fitted[batch]])
        return (
            np.column_stack(
                [
                    powers,
                    residuals[batch],
                    factor.whiten_rows(linearized.x[batch]) * sqrt_weights[batch, None],
                ]
            ).T
            @ powers
        )

    sums = sum_blocks(compute_products, linearized.x.shape, task)
    eigenvalues, eigenvectors = np.linalg.eigh(sums[:2] - compute_cross_product(sums[3:]))
    is_nonzero = eigenvalues > 1e-11 * np.trace(sums[:2])
    if not is_nonzero.any():
        return None
    partial_r2 = min(
        float(
            np.sum((sums[2] @ eigenvectors[:, is_nonzero]) ** 2 / eigenvalues[is_nonzero])
            / (residuals @ residuals)
        ),
        1 - 1e-16,
    )
    df = row_count - factor.rank - int(is_nonzero.sum())
    return compute_joint_test(df * partial_r2 / (1 - partial_r2), int(is_nonzero.sum()), df, partial_r2)
