"""The variance components, group effects and hypothesis tests of a mixed model."""

import math
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.engine.inference.estimates import compute_coefficients, compute_statistics
from regstudio.engine.inference.hypotheses import HypothesisTest, compute_chi_square_test, compute_joint_test
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.common.linear_link import predict_link
from regstudio.models.link_prediction import LinkPrediction
from regstudio.models.outputs import GroupEffects

RESIDUAL_GROUP = "Residual"


@dataclass(frozen=True)
class VarianceComponent:
    """A standard deviation or, if `term2` is set, a correlation, which is NaN if either variance is 0."""

    group: str
    term: str | None
    term2: str | None
    sd_or_correlation: float


@cache_per_run
def get_group_effects(run: Run, task: Task) -> list[GroupEffects]:
    """Return one entry per grouping, in the order of `run.pipeline.groupings`."""
    if not run.spec.tags.has_random_effects:
        return []
    outputs = run.spec.compute_outputs(run.training_data, run.fitted, task)
    return [output for output in outputs if isinstance(output, GroupEffects)]


def list_variance_components(run: Run, task: Task) -> list[VarianceComponent]:
    """Return the components in lme4's order: groupings with more groups first, and the residual last."""
    components = []
    for grouping in sorted(get_group_effects(run, task), key=lambda grouping: -len(grouping.values)):
        names, sds = grouping.effect_names, np.sqrt(grouping.covariance.diagonal()).tolist()
        for start, stop in pairwise(np.cumsum([0, *grouping.term_widths]).tolist()):
            components += [
                VarianceComponent(grouping.name, names[i], None, sds[i]) for i in range(start, stop)
            ]
            for i, j in combinations(range(start, stop), 2):
                correlation = float(np.clip(grouping.covariance[i, j] / (sds[i] * sds[j] or math.nan), -1, 1))
                components.append(VarianceComponent(grouping.name, names[i], names[j], correlation))
    if components and (sigma := (compute_statistics(run, task) or {}).get("sigma")):
        components.append(VarianceComponent(RESIDUAL_GROUP, None, None, sigma))
    return components


def compute_mixed_term_tests(run: Run, task: Task, is_type_three: bool) -> dict[str, HypothesisTest]:
    """Return Wald tests of the fixed terms: F with Satterthwaite's df for a linear model, else χ²."""
    design, table = run.pipeline.design, compute_coefficients(run, task)
    prediction = predict_link(
        run.spec, run.fitted, run.pipeline.build_input(np.zeros((1, len(design.names))), None)
    )
    if table is None or prediction is None or not design.names:
        return {}
    slopes = table.estimate[-len(design.names) :]
    # The parameters of `predict_link` are a constant and then the slopes.
    coef, identity = np.append(0, np.nan_to_num(slopes)), np.eye(len(slopes) + 1)
    rows = {term: identity[[c + 1 for c in term.columns if not np.isnan(slopes[c])]] for term in design.terms}
    root, tests = prediction.covariance_root, {}
    for term, contrasts in rows.items():
        task.check_cancelled()
        containing = [rows[other] for other in rows if set(term.factors) < set(other.factors)]
        if containing and not is_type_three:
            others = np.vstack(containing)
            contrasts = contrasts - np.linalg.lstsq((others @ root).T, (contrasts @ root).T)[0].T @ others
        if len(contrasts):
            tests[term.name] = _test_contrasts(prediction, contrasts, coef)
    return tests


def _test_contrasts(prediction: LinkPrediction, contrasts: Floats, coef: Floats) -> HypothesisTest:
    """Test `contrasts @ coef = 0`, pooling uncorrelated contrasts' df as in Fai and Cornelius (1996)."""
    rotation, sds, _ = np.linalg.svd(contrasts @ prediction.covariance_root, full_matrices=False)
    contrasts, df = rotation.T @ contrasts, math.inf
    if prediction.compute_df:
        dfs = prediction.compute_df(contrasts)
        expectation = float(np.sum(dfs / (dfs - 2))) if dfs.min() > 2 else math.nan
        df = 2 * expectation / (expectation - len(dfs)) if dfs.min() > 2 else float(dfs.min())
    return compute_joint_test(float(np.sum((contrasts @ coef / sds) ** 2)), len(contrasts), df)


def is_nested_mixed_model(smaller: Run, larger: Run) -> bool:
    """Return whether `larger` has every term and correlation of `smaller`, on the same rows and target."""
    first, second = smaller.training_data, larger.training_data
    return (
        np.array_equal(smaller.rows.train, larger.rows.train)
        and first.has_same_target(second)
        and (smaller.inference.family, smaller.request.steps)
        == (larger.inference.family, larger.request.steps)
        and smaller.inference.has_intercept <= larger.inference.has_intercept
        and set(smaller.pipeline.terms) <= set(larger.pipeline.terms)
        and all(
            any(
                set(term.columns) == set(other.columns)
                and set(term.slopes) <= set(other.slopes)
                and term.has_intercept <= other.has_intercept
                for other in larger.request.random_terms
            )
            for term in smaller.request.random_terms
        )
    )


def compute_likelihood_ratio_test(smaller: Run, larger: Run, task: Task) -> HypothesisTest | None:
    """Refit both by maximum likelihood, since REML likelihoods of different fixed terms do not compare."""

    def compute_ml_statistics(run: Run) -> tuple[float, float]:
        data, params = run.training_data, run.spec.complete_params({**run.refit_params, "reml": False})
        assert run.spec.compute_statistics
        statistics = run.spec.compute_statistics(data, run.spec.fit(data, params, task), task) or {}
        return statistics["loglik"], statistics["aic_k"]

    gain, df = np.subtract(compute_ml_statistics(larger), compute_ml_statistics(smaller)).tolist()
    return compute_chi_square_test(2 * gain, int(df)) if df > 0 else None
