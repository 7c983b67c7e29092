"""Inference under `na_action="multiple"`: refits a run to imputations of its training rows and pools them.

The imputations use the target, so they serve inference only. The run itself predicts as under "keep".
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.formula.syntax import Name, collect_names
from regstudio.data.formula.terms import get_term_columns
from regstudio.engine.inference.hypotheses import HypothesisTest
from regstudio.engine.inference.linearization import get_unaliased_indices
from regstudio.engine.inference.rubin import pool_coefficients, pool_wald_test
from regstudio.engine.preprocessing.chained_equations import ChainedImputer
from regstudio.engine.preprocessing.design import Design
from regstudio.engine.preprocessing.factors import evaluate_factors, get_factors
from regstudio.engine.preprocessing.missing_values import MISSING_LEVEL, add_missing_levels
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.aliasing import Aliasing
from regstudio.models.inference import Inference
from regstudio.models.linearized import Linearization
from regstudio.models.outputs import Coefficients
from regstudio.models.spec import FittedModel, TrainingData

IMPUTATION_COUNT = 20
# Descriptive statistics are averaged. Likelihoods and tests cannot be, so they are omitted.
_AVERAGED_STATISTICS = (
    *("r2", "adj_r2", "pseudo_r2", "sigma", "deviance", "null_deviance", "dispersion", "pearson_chi2"),
    *("theta", "rank", "df_residual", "df_null"),
)


@dataclass(frozen=True, eq=False)
class PooledFit:
    coefficients: Coefficients
    statistics: Mapping[str, float]
    # Only for terms that no interaction contains.
    term_tests: Mapping[str, HypothesisTest]
    # The weighted standard deviation of each design matrix column.
    column_stds: Floats
    # Whether the coefficients diverge in any imputation.
    is_separated: bool
    # One per imputation, on the columns of `get_coefficient_design`.
    fits: tuple[FittedModel, ...]
    aliasings: tuple[Aliasing | None, ...]


@dataclass(frozen=True, eq=False)
class _ImputedFit:
    coefficients: Coefficients
    statistics: Mapping[str, float]
    df: float
    # Per testable term, its coefficients and their covariance.
    term_estimates: Mapping[str, tuple[Floats, Floats]]
    column_stds: Floats
    fitted: FittedModel
    aliasing: Aliasing | None


def is_pooled(run: Run) -> bool:
    """Return whether the inference of `run` is pooled over imputations."""
    return run.request.na_action == "multiple" and bool(run.rows.filled_counts)


def get_coefficient_design(run: Run) -> Design:
    """Return the design whose columns the reported coefficients multiply."""
    design = run.pipeline.design
    if not is_pooled(run):
        return design
    imputed_names, encoders = dict(run.rows.filled_counts).keys(), dict(design.encoders)
    for text, node in get_factors(run.pipeline.terms).items():
        encoder = replace(encoders[text], has_indicator=False)
        if len(encoder.levels) > 1 and imputed_names & set(collect_names(node)):
            indices = [index for index, level in enumerate(encoder.levels) if level != MISSING_LEVEL]
            encoder = replace(
                encoder,
                levels=tuple(encoder.levels[index] for index in indices),
                proportions=tuple(encoder.proportions[index] for index in indices),
            )
        encoders[text] = encoder
    return replace(design, encoders=encoders)


@cache_per_run
def compute_pooled_fit(run: Run, task: Task) -> PooledFit:
    data, design, factors = run.training_data, get_coefficient_design(run), get_factors(run.pipeline.terms)
    names = get_term_columns(run.request.terms or ())
    table = Dataset(tuple(run.table[name].take(run.rows.train) for name in names))
    imputer, params = _build_imputer(run, table, data), run.spec.complete_params(run.refit_params)
    imputed_names = dict(run.rows.filled_counts)

    def fit_imputation(index: int, task: Task) -> _ImputedFit:
        completed, task = table, task.without_progress()
        for column in imputer.draw_columns(np.random.default_rng([run.request.seed, index]), task):
            if column.name in imputed_names:
                completed = completed.with_column(column)
        inputs, invalid_notes = evaluate_factors(factors, completed)
        for note in invalid_notes:
            note.raise_if_used(np.ones(completed.row_count, bool))
        x = design.build_matrix(add_missing_levels(inputs), task=task)
        return _fit_completed_data(
            run, replace(data, x=x, names=design.names, terms=design.terms), params, task
        )

    return _pool_fits(task.map(fit_imputation, range(IMPUTATION_COUNT)), run.request.level)


def _build_imputer(run: Run, table: Dataset, data: TrainingData) -> ChainedImputer:
    interactions: dict[str, set[str]] = defaultdict(set)
    for term in run.pipeline.terms:
        names = get_term_columns([term])
        for name in names:
            interactions[name].update(names)
    expressions = (node for node in get_factors(run.pipeline.terms).values() if not isinstance(node, Name))
    restricted_names = {name for node in expressions for name in collect_names(node)}
    outcomes = [data.y]
    if run.inference.link == "log" and run.target_type != "binary" and data.y.min() >= 0:
        outcomes.append(np.log(data.y) if data.y.min() > 0 else np.log1p(data.y))
    auxiliaries = [values for values in (data.offset, data.weights) if values is not None]
    return ChainedImputer(table.columns, outcomes, auxiliaries, interactions, restricted_names)


def _fit_completed_data(
    run: Run, data: TrainingData, params: Mapping[str, object], task: Task
) -> _ImputedFit:
    spec = run.spec
    assert spec.compute_coefficients and spec.compute_statistics
    fitted = spec.fit(data, params, task)
    linearized = spec.linearize(data, fitted, task) if spec.linearize else None
    deviations = data.x - np.average(data.x, axis=0, weights=data.weights)
    variances = np.average(deviations**2, axis=0, weights=data.weights) * len(data.y) / (len(data.y) - 1)
    return _ImputedFit(
        spec.compute_coefficients(data, fitted, run.request.level, task),
        spec.compute_statistics(data, fitted, task) or {},
        linearized.estimate.df if linearized else math.inf,
        _get_term_estimates(linearized) if linearized else {},
        np.sqrt(variances),
        fitted.to_saved_form(),
        spec.find_aliasing(lambda: data, fitted, task) if spec.find_aliasing else None,
    )


def _get_term_estimates(linearized: Linearization) -> dict[str, tuple[Floats, Floats]]:
    # A rescaled basis differs between imputations, so its coefficients cannot be pooled.
    if linearized.reported_x is not None or not linearized.estimate.has_covariance:
        return {}
    root, estimates = linearized.estimate.compute_covariance_root(), {}
    interactions = [set(term.factors) for term in linearized.terms if len(term.factors) > 1]
    for term in linearized.terms:
        indices = get_unaliased_indices(term, linearized)
        if indices and not any(set(term.factors) < factors for factors in interactions):
            estimates[term.name] = (linearized.estimate.coef[indices], root[indices] @ root[indices].T)
    return estimates


def _pool_fits(fits: Sequence[_ImputedFit], level: float) -> PooledFit:
    complete_df, term_tests = min(fit.df for fit in fits), {}
    for name in fits[0].term_estimates:
        pairs = [fit.term_estimates[name] for fit in fits if name in fit.term_estimates]
        if len(pairs) == len(fits) and len({len(coef) for coef, _ in pairs}) == 1:
            estimates, covariances = map(np.array, zip(*pairs, strict=True))
            term_tests[name] = pool_wald_test(estimates, covariances.mean(axis=0), complete_df)
    statistics = {
        name: float(np.mean([fit.statistics[name] for fit in fits]))
        for name in _AVERAGED_STATISTICS
        if name in fits[0].statistics
    }
    return PooledFit(
        pool_coefficients([fit.coefficients for fit in fits], complete_df, level),
        statistics | {"imputations": len(fits)},
        term_tests,
        np.mean([fit.column_stds for fit in fits], axis=0),
        any(Inference(fit.fitted).is_separated for fit in fits),
        tuple(fit.fitted for fit in fits),
        tuple(fit.aliasing for fit in fits),
    )
