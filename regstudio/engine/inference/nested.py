"""F, likelihood-ratio and Wald tests between two nested runs."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.blas import limit_blas_threads
from regstudio.core.task import Task
from regstudio.engine.inference.class_tests import compare_class_models
from regstudio.engine.inference.estimates import compute_statistics
from regstudio.engine.inference.hypotheses import (
    HypothesisTest,
    compute_chi_square_test,
    compute_joint_test,
    compute_wald_statistic,
)
from regstudio.engine.inference.linearization import linearize_run
from regstudio.engine.inference.multiple_imputation import is_pooled
from regstudio.engine.inference.random_effects import compute_likelihood_ratio_test, is_nested_mixed_model
from regstudio.engine.run import Run
from regstudio.models.curves.comparison import compute_f_statistic, is_restriction
from regstudio.models.curves.inference import restore_fit
from regstudio.models.linearized import Linearization
from regstudio.solvers.linalg.row_blocks import sum_blocks


@dataclass(frozen=True, eq=False)
class NestedTest:
    smaller: Run
    larger: Run
    method: Literal["anova", "deviance", "wald"]
    test: HypothesisTest


def compute_nested_test(run_a: Run, run_b: Run, task: Task) -> NestedTest | None:
    """Test two runs, in either order. Return None unless they are nested and share rows and criterion."""
    if run_a.spec.tags.has_equation and run_b.spec.tags.has_equation:
        return _compute_curve_test(run_a, run_b)
    if run_a.spec.tags.has_random_effects and run_b.spec.tags.has_random_effects:
        return _compute_mixed_test(run_a, run_b, task)
    if run_a.spec.predict_class and run_b.spec.predict_class:
        smaller, larger = sorted((run_a, run_b), key=lambda run: len(run.pipeline.terms))
        class_test = compare_class_models(smaller, larger, task)
        return NestedTest(smaller, larger, "deviance", class_test) if class_test else None
    if not (run_a.spec.linearize and run_b.spec.linearize) or is_pooled(run_a) or is_pooled(run_b):
        return None
    if not np.array_equal(run_a.rows.train, run_b.rows.train):
        return None
    with limit_blas_threads():
        data_a, linearized_a = run_a.training_data, linearize_run(run_a, task)
        data_b, linearized_b = run_b.training_data, linearize_run(run_b, task)
        if not (linearized_a and linearized_b and linearized_a.criterion == linearized_b.criterion):
            return None
        if not data_a.has_same_target(data_b):
            return None
        (smaller, reduced), (larger, full) = sorted(
            [(run_a, linearized_a), (run_b, linearized_b)], key=lambda pair: pair[1].estimate.factor.rank
        )
        if not full.estimate.has_covariance or (added := _find_added_directions(reduced, full, task)) is None:
            return None
        is_partial_likelihood = larger.target_type == "survival" and not full.estimate.cov_factor.ndim
        if is_partial_likelihood or (full.likelihood and full.has_model_covariance):
            return NestedTest(
                smaller,
                larger,
                "deviance",
                _compute_likelihood_ratio_test(smaller, larger, full, len(added), task),
            )
        estimate, factor = full.estimate, full.estimate.factor
        whitened = np.linalg.solve(
            factor.unshift_coefficients(factor.root)[factor.retained], estimate.coef[factor.retained]
        )
        test = compute_joint_test(
            compute_wald_statistic(added @ whitened, np.dot(added, estimate.cov_factor), task),
            len(added),
            estimate.df,
        )
        return NestedTest(smaller, larger, "anova" if full.has_model_covariance else "wald", test)


def _compute_mixed_test(run_a: Run, run_b: Run, task: Task) -> NestedTest | None:
    smaller, larger = (run_a, run_b) if is_nested_mixed_model(run_a, run_b) else (run_b, run_a)
    if not is_nested_mixed_model(smaller, larger):
        return None
    with limit_blas_threads():
        test = compute_likelihood_ratio_test(smaller, larger, task.without_progress())
    return NestedTest(smaller, larger, "deviance", test) if test else None


def _compute_curve_test(run_a: Run, run_b: Run) -> NestedTest | None:
    """Test the parameters that one run fixes or shares, and that the other estimates."""
    fits = {run: restore_fit(run.training_data, run.fitted) for run in (run_a, run_b)}
    larger, smaller = sorted((run_a, run_b), key=lambda run: fits[run].assessment.df)
    restricted, full = fits[smaller], fits[larger]
    if not is_restriction(restricted, full) or not (result := compute_f_statistic(restricted, full)):
        return None
    statistic, (df, df_residual) = result
    return NestedTest(smaller, larger, "anova", compute_joint_test(statistic * df, df, df_residual))


def _find_added_directions(reduced: Linearization, full: Linearization, task: Task) -> Floats | None:
    """Return the whitened directions that `full` adds to `reduced` as rows, or None if not nested."""
    reduced_factor, full_factor = reduced.estimate.factor, full.estimate.factor
    if not 0 < reduced_factor.rank < full_factor.rank:
        return None

    def compute_products(rows: slice) -> Floats:
        stacked = np.column_stack(
            [reduced_factor.whiten_rows(reduced.x[rows]), full_factor.whiten_rows(full.x[rows])]
        )
        return (stacked if full.weights is None else stacked * full.weights[rows, None]).T @ stacked

    sums = sum_blocks(compute_products, full.x.shape, task.without_progress())
    reduced_gram, cross_gram, full_gram = (
        sums[: reduced_factor.rank, : reduced_factor.rank],
        sums[reduced_factor.rank :, : reduced_factor.rank],
        sums[reduced_factor.rank :, reduced_factor.rank :],
    )
    coordinates = np.linalg.solve(full_gram, cross_gram)
    if np.any(np.diag(reduced_gram - cross_gram.T @ coordinates) > 1e-11 * reduced_gram.diagonal()):
        return None
    added: Floats = np.linalg.svd(coordinates)[0][:, reduced_factor.rank :].T
    return added


def _compute_likelihood_ratio_test(
    smaller: Run, larger: Run, full: Linearization, df: int, task: Task
) -> HypothesisTest:
    def compute_difference(name: str) -> float:
        before, after = ((compute_statistics(run, task) or {}).get(name) for run in (smaller, larger))
        return math.nan if before is None or after is None else after - before

    if math.isinf(full.estimate.df):
        return compute_chi_square_test(2 * compute_difference("loglik"), df)
    return compute_joint_test(
        -compute_difference("deviance") / (full.dispersion or math.nan), df, full.estimate.df
    )
