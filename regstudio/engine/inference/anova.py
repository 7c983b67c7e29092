"""Type II tests: each term is adjusted for all others, except the interactions that contain it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from regstudio.core.task import Task
from regstudio.engine.inference.class_tests import compute_class_term_tests
from regstudio.engine.inference.hypotheses import HypothesisTest, compute_joint_test, compute_wald_statistic
from regstudio.engine.inference.linearization import get_unaliased_indices, linearize_run
from regstudio.engine.inference.multiple_imputation import compute_pooled_fit, is_pooled
from regstudio.engine.inference.random_effects import compute_mixed_term_tests
from regstudio.engine.inference.smooths import compute_additive_term_tests
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.linearized import Likelihood, Linearization

# Above this cost (rows * columns², summed over refits), Wald tests replace the refits.
_MAX_REFIT_COST = 2e10


@dataclass(frozen=True)
class TermTests:
    # A test's effect is its sum of squares under "anova", and its fall in deviance under "deviance".
    method: Literal["anova", "deviance", "wald"]
    tests: Mapping[str, HypothesisTest]


@dataclass(frozen=True)
class _Hypothesis:
    term_indices: list[int]
    containing_indices: list[int]


@cache_per_run
def compute_term_tests(run: Run, task: Task) -> TermTests | None:
    return evaluate_term_tests(run, task)


def evaluate_term_tests(run: Run, task: Task, is_type_three: bool = False) -> TermTests | None:
    """Return type II tests or, if `is_type_three`, tests that also adjust for the containing interactions."""
    run.require_single_model()
    if run.spec.predict_class:
        has_interactions = any(len(term.factors) > 1 for term in run.pipeline.design.terms)
        class_tests = None if is_type_three and has_interactions else compute_class_term_tests(run, task)
        return TermTests("deviance", class_tests) if class_tests else None
    if is_pooled(run):
        pooled_tests = compute_pooled_fit(run, task).term_tests
        return TermTests("wald", pooled_tests) if pooled_tests else None
    if run.spec.tags.has_random_effects:
        mixed_tests = compute_mixed_term_tests(run, task, is_type_three)
        return TermTests("wald", mixed_tests) if mixed_tests else None
    if run.spec.tags.is_additive:
        additive_tests = compute_additive_term_tests(run, task, is_type_three)
        return TermTests("wald", additive_tests) if additive_tests else None
    linearized = linearize_run(run, task)
    if linearized is None or not linearized.estimate.has_covariance:
        return None
    if not (hypotheses := _build_hypotheses(linearized, is_type_three)):
        return None
    estimate, has_model_covariance = linearized.estimate, linearized.has_model_covariance
    row_count, column_count = linearized.x.shape
    if (
        has_model_covariance
        and linearized.likelihood
        and len(hypotheses) * row_count * column_count**2 <= _MAX_REFIT_COST
    ):
        return TermTests(
            "deviance", _compute_deviance_tests(linearized, linearized.likelihood, hypotheses, task)
        )
    is_anova = has_model_covariance and not linearized.likelihood
    root, tests = estimate.compute_covariance_root(), {}
    for name, hypothesis in hypotheses.items():
        task.check_cancelled()
        indices = hypothesis.containing_indices + hypothesis.term_indices
        statistic = compute_wald_statistic(
            estimate.coef[indices], root[indices], task, len(hypothesis.containing_indices)
        )
        effect = statistic * linearized.dispersion if is_anova else None
        tests[name] = compute_joint_test(statistic, len(hypothesis.term_indices), estimate.df, effect)
    return TermTests("anova" if is_anova else "wald", tests)


def _build_hypotheses(linearized: Linearization, is_type_three: bool) -> dict[str, _Hypothesis]:
    interactions = [term for term in linearized.terms if len(term.factors) > 1 and not is_type_three]
    hypotheses = {}
    for term in linearized.terms:
        if term_indices := get_unaliased_indices(term, linearized):
            containing = (other for other in interactions if set(term.factors) < set(other.factors))
            indices = [index for other in containing for index in get_unaliased_indices(other, linearized)]
            hypotheses[term.name] = _Hypothesis(term_indices, indices)
    return hypotheses


def _compute_deviance_tests(
    linearized: Linearization, likelihood: Likelihood, hypotheses: Mapping[str, _Hypothesis], task: Task
) -> dict[str, HypothesisTest]:
    def compute_reduced_deviance(indices: list[int], task: Task) -> float:
        if not indices:
            return float(likelihood.deviance_residuals @ likelihood.deviance_residuals)
        column_mask = linearized.estimate.factor.retained.copy()
        column_mask[indices] = False
        return likelihood.compute_subset_deviance(column_mask, task)

    def test_hypothesis(hypothesis: _Hypothesis, task: Task) -> HypothesisTest:
        reduction = compute_reduced_deviance(
            hypothesis.containing_indices + hypothesis.term_indices, task.without_progress()
        )
        reduction = max(
            reduction - compute_reduced_deviance(hypothesis.containing_indices, task.without_progress()), 0.0
        )
        return compute_joint_test(
            reduction / (linearized.dispersion or math.nan),
            len(hypothesis.term_indices),
            linearized.estimate.df,
            reduction,
        )

    return dict(zip(hypotheses, task.map(test_hypothesis, hypotheses.values()), strict=True))
