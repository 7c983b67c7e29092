"""Checks residuals for curvature, heteroscedasticity, non-normality and autocorrelation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.data.formula.syntax import Call, Name, format_expression
from regstudio.data.formula.terms import get_term_columns, parse_factors
from regstudio.engine import inference
from regstudio.engine.diagnostics.checks.check import (
    Check,
    SuggestedFix,
    build_fix,
    build_model_fix,
    build_params_fix,
)
from regstudio.engine.diagnostics.checks.curvature_fixes import build_additive_fix, get_basis_sizes
from regstudio.engine.diagnostics.checks.variance_fixes import (
    build_curve_weights_fix,
    build_log_target_fix,
    build_sqrt_target_fix,
)
from regstudio.engine.diagnostics.residuals import Residuals, compute_residuals, is_generalized
from regstudio.engine.preprocessing.factor_encoder import build_natural_spline_basis
from regstudio.engine.preprocessing.factors import is_stateful_factor
from regstudio.engine.run import Run
from regstudio.models.curves.settings import has_robust_loss
from regstudio.models.registry import BASELINE_MODEL_ID

_SIGNIFICANCE_LEVEL = 0.01
_VARIANCE_SIGNIFICANCE_LEVEL = 0.012
_MIN_ROWS = 10
# An evenly spaced sample of this size detects any pattern that is large enough to matter.
_MAX_ROWS = 30_000
_MAX_CELLS = 1_000_000
_MAX_CURVATURE_R2 = 0.04
_MAX_SCALE_RATIO = 1.5
_MAX_SKEW, _MAX_KURTOSIS = 0.9, 1.5
_MAX_AUTOCORRELATION = 0.25
_MAX_LABEL_NAMES_LENGTH = 20


@dataclass(frozen=True, eq=False)
class _Covariate:
    """A variable to test the residuals against: the fitted values or a model term."""

    name: str
    values: Floats
    # The request's term, if it is a predictor.
    term: str | None = None
    # The values are a category's codes.
    is_categorical: bool = False
    # The basis size, if the model fits a curve of these values.
    basis_size: int = 0


def run_checks(run: Run, task: Task) -> list[Check | None]:
    if run.request.model == BASELINE_MODEL_ID or len(run.rows.train) < _MIN_ROWS:
        return []
    residuals = compute_residuals(run, task)
    if residuals.is_negligible or run.inference.is_separated:
        return []
    checks = [_check_autocorrelation(run, residuals)]
    if run.spec.tags.is_linear or run.spec.tags.is_additive:
        basis_sizes = get_basis_sizes(run, task)
        max_rows = min(_MAX_ROWS, max(2_000, _MAX_CELLS // max(len(run.training_data.names), 1)))
        indices = np.flatnonzero(np.isfinite(residuals.values))[:: 1 + len(residuals.values) // max_rows]
        values, covariates = (
            residuals.values[indices],
            [_Covariate("the prediction", _predict_without_groups(run, residuals, task)[indices])],
        )
        for term, text in zip(run.training_data.terms, run.pipeline.terms, strict=True):
            encoder = run.pipeline.design.encoders.get(text)
            if encoder and encoder.encoded_levels:
                continue
            indicator_count = int(bool(encoder and encoder.has_indicator))
            if text in basis_sizes or (not term.is_categorical and len(term.columns) == 1 + indicator_count):
                name, x = (
                    term.factors[0] if term.smooth else term.name,
                    run.training_data.x[indices, term.columns[0]],
                )
                covariates.append(_Covariate(name, x, text, basis_size=basis_sizes.get(text, 0)))
        is_skewed = run.inference.family in ("gamma", "inverse_gaussian")
        # These families' Pearson residuals are skewed, which masks curvature, so use deviance ones.
        influence = inference.compute_influence(run, task) if is_skewed else None
        checks.append(
            _check_curvature(run, influence.deviance[indices] if influence else values, covariates, task)
        )
        # The variance and normality checks assume a continuous target.
        is_gaussian = run.target_type == "continuous" and (
            run.spec.tags.is_least_squares or run.inference.family == "gaussian"
        )
        if is_gaussian or is_skewed:
            checks.append(
                _check_unequal_variance(
                    run, values, [*covariates, *_iter_categorical_covariates(run, indices)], task
                )
            )
        if is_gaussian:
            checks.append(_check_normality(run, residuals.values, task))
    elif run.spec.tags.has_equation:
        indices = np.flatnonzero(np.isfinite(residuals.values))[:: 1 + len(residuals.values) // _MAX_ROWS]
        covariates = [_Covariate("the prediction", residuals.fitted[indices])]
        checks.append(_check_unequal_variance(run, residuals.values[indices], covariates, task))
        if not has_robust_loss(run.fitted.params):
            checks.append(_check_normality(run, residuals.values, task))
    return checks


def _predict_without_groups(run: Run, residuals: Residuals, task: Task) -> Floats:
    """Return the fitted values without any random effects, whose estimates correlate with the residuals."""
    if not run.pipeline.groupings:
        return residuals.fitted
    inputs = run.pipeline.build_input(run.training_data.x, run.training_data.offset)
    return run.spec.predict(run.fitted, inputs, task.without_progress())


def _iter_categorical_covariates(run: Run, indices: Ints) -> Iterator[_Covariate]:
    for term, text in zip(run.training_data.terms, run.pipeline.terms, strict=True):
        if term.is_categorical and len(term.factors) == 1:
            codes = np.zeros(len(indices))
            for code, column in enumerate(term.columns, 1):
                codes[run.training_data.x[indices, column] > 0] = code
            yield _Covariate(term.name, codes, text, is_categorical=True)


def _compute_f_p_value(r2: float, df: int, row_count: int) -> float:
    """Return the F-test p-value of `df` columns explaining the fraction `r2` of the variance."""
    from scipy import special

    return float(special.betainc(max(row_count - df - 2, 1) / 2, df / 2, 1 - min(r2, 1)))


def _clip_outliers(values: Floats) -> Floats:
    """Clip `values` at 5 robust standard deviations, so that one outlier is not detected as a pattern."""
    limit = 5 * float(np.percentile(np.abs(values), 90)) / 1.645
    return np.clip(values, -limit, limit)


def _test_curvature(residuals: Floats, x: Floats) -> tuple[float, float]:
    """Return the bias-corrected partial R² of a spline in `x` beyond a line, and its p-value."""
    sorted_x = np.sort(x)
    knots = tuple(np.unique(sorted_x[(np.array([0.02, 0.35, 0.65, 0.98]) * len(x)).astype(int)]).tolist())
    if len(knots) < 3:
        return 0.0, 1.0
    basis = np.linalg.qr(np.column_stack([np.ones(len(x)), *build_natural_spline_basis(x, knots)]))[0]
    squared_effects, df = np.square(residuals @ basis), len(knots) - 2
    r2 = float(squared_effects[2:].sum() / max(residuals @ residuals - squared_effects[:2].sum(), 1e-300))
    return r2 - df / len(x), _compute_f_p_value(r2, df, len(x))


def _test_basis_size(residuals: Floats, x: Floats, basis_size: int) -> tuple[float, float]:
    """Return the bias-corrected R² and the p-value of a step function in `x` finer than the basis."""
    edges = np.quantile(x, np.linspace(0, 1, min(4 * basis_size, len(x) // 4) + 1)[1:-1])
    bins, centered = (
        np.unique(np.searchsorted(edges, x), return_inverse=True)[1],
        residuals - residuals.mean(),
    )
    if not (df := int(bins.max())):
        return 0.0, 1.0
    r2 = float(
        (np.bincount(bins, centered) ** 2 / np.bincount(bins)).sum() / max(float(centered @ centered), 1e-300)
    )
    return r2 - df / len(x), _compute_f_p_value(r2, df, len(x))


def _check_curvature(run: Run, residuals: Floats, covariates: list[_Covariate], task: Task) -> Check:
    residuals = residuals if is_generalized(run) or run.target_type == "binary" else _clip_outliers(residuals)
    findings = []
    for covariate in covariates:
        task.check_cancelled()
        r2, p_value = (
            _test_basis_size(residuals, covariate.values, covariate.basis_size)
            if covariate.basis_size
            else _test_curvature(residuals, covariate.values)
        )
        if r2 > _MAX_CURVATURE_R2 and p_value < _SIGNIFICANCE_LEVEL / len(covariates):
            findings.append((r2, p_value, covariate))
    if not findings:
        return Check("curvature", "ok", "The residuals show no curve that the model misses.")
    findings.sort(key=lambda finding: (finding[2].term is None, -finding[0]))
    r2, p_value, worst = findings[0]
    curved = [covariate for _, _, covariate in findings[:3] if covariate.term]
    names = formatting.format_list(covariate.name for covariate in curved)
    message = (
        f"The model misses {'curves' if len(curved) > 1 else 'a curve'} in {names}."
        if curved
        else "The residuals curve: the model misses a bend or an interaction."
    )
    significance = formatting.format_p_relation(p_value)
    evidence = (
        f"A curve in {worst.name} explains {formatting.format_percent(r2)} of the residuals ({significance})."
    )
    figure = ("diagnostics", "residuals_by_predictor") if curved else ("overview", "residuals")
    # A longer list would be elided on the button.
    subject = names if len(names) <= _MAX_LABEL_NAMES_LENGTH or len(curved) == 1 else "them"
    label = f"Let {subject} curve{' more' * bool(worst.basis_size)}" if curved else "Try Additive model"
    additive_fix = build_additive_fix(run, label, [str(covariate.term) for covariate in curved], task)
    fixes = [additive_fix, None if run.spec.tags.is_additive else _build_curvature_fix(run, curved, subject)]
    # A curve along the prediction alone suggests an interaction, which an additive model lacks.
    ordered_fixes = [fix for fix in (fixes if curved else fixes[::-1]) if fix]
    return Check(
        "curvature",
        "warn",
        message,
        evidence,
        *figure,
        suggested_fix=ordered_fixes[0] if ordered_fixes else build_model_fix(run, "boosting"),
        alternative_fixes=tuple(fix for fix in ordered_fixes[1:] if fix.label != ordered_fixes[0].label),
        p_value=p_value * len(covariates),
    )


def _build_curvature_fix(run: Run, curved: list[_Covariate], names: str) -> SuggestedFix | None:
    if (degree := run.inference.degree) is not None:
        return build_params_fix(run, f"Raise the degree to {degree + 1}", degree=degree + 1)
    terms = list(run.request.terms or ())
    for covariate in curved:
        factors = parse_factors(str(covariate.term))
        if len(factors) == 1:
            # spline() cannot be nested with a stateful factor such as scale(), so it replaces it.
            factor, text = factors[0], str(covariate.term)
            argument = (
                factor.arguments[0] if isinstance(factor, Call) and is_stateful_factor(factor) else factor
            )
            spline = f"spline({format_expression(argument)}, 4)"
            has_interaction = any(factors[0] in parse_factors(term) for term in terms if term != text)
            if not has_interaction:
                terms[terms.index(text)] = spline
            elif isinstance(factors[0], Name):
                terms += [power for power in (f"{text}^2", f"{text}^3") if power not in terms]
    if tuple(terms) != run.request.terms:
        return build_fix(run, f"Let {names} curve", terms=tuple(terms))
    return (
        build_model_fix(run, "polynomial", degree=2) if len(terms) <= 8 else build_model_fix(run, "boosting")
    )


def _test_variance(abs_residuals: Floats, covariate: _Covariate) -> tuple[float, float, int]:
    """Compare the mean of `abs_residuals` across the levels or terciles of `covariate`.

    Return the ratio of the largest mean to the smallest, the p-value, and the bin of the largest.
    """
    x, sorted_x, row_count = covariate.values, np.sort(covariate.values), len(abs_residuals)
    lower, upper = sorted_x[[row_count // 3, 2 * row_count // 3]]
    terciles = (x > lower if lower < upper else x >= lower).astype(int) + (
        x >= upper if lower < upper else x > upper
    )
    bins = x.astype(int) if covariate.is_categorical else terciles
    counts = np.bincount(bins)
    means = np.where(
        counts >= max(5, row_count / 50), np.bincount(bins, abs_residuals) / np.maximum(counts, 1), np.nan
    )
    if (df := int(np.isfinite(means).sum()) - 1) < 1 or not np.nanmin(means) > 0 or not abs_residuals.var():
        return 1.0, 1.0, 1
    p_value = _compute_f_p_value(
        float(np.nansum(counts * (means - abs_residuals.mean()) ** 2) / (row_count * abs_residuals.var())),
        df,
        row_count,
    )
    if not covariate.is_categorical:
        # A monotone trend is the usual case, and a correlation test has more power for it.
        clipped = np.clip(x, *sorted_x[[row_count // 50, -1 - row_count // 50]])
        p_value = min(
            p_value, _compute_f_p_value(float(np.corrcoef(clipped, abs_residuals)[0, 1] ** 2), 1, row_count)
        )
    return float(np.nanmax(means) / np.nanmin(means)), p_value, int(np.nanargmax(means))


def _check_unequal_variance(run: Run, residuals: Floats, covariates: list[_Covariate], task: Task) -> Check:
    if run.inference.covariance_type != "classical":
        return Check("unequal_variance", "ok", "The standard errors allow for errors of unequal size.")
    if endogenous := set(run.request.endogenous):
        # The errors correlate with an endogenous predictor, and so with the prediction, by assumption.
        covariates = [
            covariate
            for covariate in covariates
            if covariate.term and endogenous.isdisjoint(get_term_columns([covariate.term]))
        ]
    abs_residuals, findings = np.abs(_clip_outliers(residuals)), []
    for covariate in covariates:
        task.check_cancelled()
        ratio, p_value, max_bin = _test_variance(abs_residuals, covariate)
        if ratio > _MAX_SCALE_RATIO and p_value < _VARIANCE_SIGNIFICANCE_LEVEL / len(covariates):
            findings.append((covariate.term is None, ratio, p_value, max_bin, covariate))
    if not findings:
        return Check("unequal_variance", "ok", "The errors are of similar size throughout.")
    is_prediction, ratio, p_value, max_bin, covariate = max(findings, key=lambda finding: finding[:2])
    fix = _build_variance_fix(run, is_prediction and max_bin == 2, task)
    advice = "" if fix else " If a column tells each row's precision, use it as the weights."
    change = "vary" if covariate.is_categorical else ("shrink", "vary", "grow")[max_bin]
    return Check(
        "unequal_variance",
        "warn",
        f"Errors {change} with {covariate.name}, so standard errors and p-values are unreliable.",
        f"At their widest they are {formatting.format_number(ratio, 2)} times their narrowest "
        f"({formatting.format_p_relation(p_value)}).{advice}",
        "diagnostics",
        "scale_location" if is_prediction else "residuals_by_predictor",
        suggested_fix=fix,
        p_value=p_value * len(covariates),
    )


def _build_variance_fix(run: Run, grows_with_prediction: bool, task: Task) -> SuggestedFix | None:
    if grows_with_prediction and (log_fix := build_log_target_fix(run, task)):
        return log_fix
    if run.spec.supports_robust_covariance:
        return build_params_fix(run, "Use robust standard errors", covariance="hc3")
    if not grows_with_prediction:
        return None
    return build_curve_weights_fix(run) if run.spec.tags.has_equation else build_sqrt_target_fix(run, task)


def _compute_moments(values: Floats) -> tuple[int, float, float]:
    """Return the count, skewness and excess kurtosis of the finite `values`."""
    values = values[np.isfinite(values)]
    standardized = (values - values.mean()) / values.std()
    squares = standardized * standardized
    return len(values), float(np.mean(squares * standardized)), float(np.mean(squares * squares)) - 3


def _check_normality(run: Run, residuals: Floats, task: Task) -> Check:
    row_count, skew, kurtosis = _compute_moments(residuals)
    evidence = f"Their skewness is {skew:.1f} and excess kurtosis {kurtosis:.1f}; normal ones have 0."
    # The Jarque-Bera statistic, or its skewness term, at a significance level of about 0.01.
    skew_statistic = row_count * skew**2 / 6
    statistic = skew_statistic + row_count * kurtosis**2 / 24
    is_significant = statistic > 13 or skew_statistic > 7.5
    if not (is_significant and (abs(skew) > _MAX_SKEW or kurtosis > _MAX_KURTOSIS)):
        return Check("non_normal", "ok", "The residuals are close enough to normal.", evidence)
    shape = "are skewed" if abs(skew) > _MAX_SKEW else "have heavy tails"
    fix = (build_log_target_fix(run, task) if skew > _MAX_SKEW else None) or build_model_fix(run, "huber")
    if run.spec.tags.has_equation:
        fix = build_params_fix(run, "Use the Huber loss", loss="huber")
    message = f"The residuals {shape}, so intervals for single predictions are unreliable."
    p_value = 2 * min(math.exp(-statistic / 2), math.erfc(math.sqrt(skew_statistic / 2)))
    return Check(
        "non_normal", "warn", message, evidence, "diagnostics", "qq", suggested_fix=fix, p_value=p_value
    )


def _check_autocorrelation(run: Run, residuals: Residuals) -> Check | None:
    request = run.request
    has_standard_errors = run.spec.supports_robust_covariance and run.spec.linearize is not None
    is_robust = run.inference.covariance_type in ("hac", "cluster")
    if is_robust or (
        not has_standard_errors and (run.fold_plan.scheme in ("time", "grouped") or not run.rows.folds)
    ):
        return None
    series = residuals.values[residuals.order]
    if request.frequency:
        # The cases of one row are adjacent and have equal residuals, which is no serial correlation.
        series = series[np.diff(run.rows.train[residuals.order], prepend=-1) != 0]
    series = series[np.isfinite(series)]
    series = series - series.mean()
    correlation = float(series[1:] @ series[:-1] / (series @ series))
    # Subtracting a level's mean gives its residuals a negative correlation.
    if (request.absorb or run.pipeline.groupings) and correlation < 0:
        return None
    time_column = run.fold_plan.time_column
    order = f"in the order of {time_column}" if time_column else "in the file's order"
    evidence = f"Neighbouring residuals {order} correlate at {correlation:.2f}."
    p_value = math.erfc(abs(correlation) * math.sqrt(len(series) / 2))
    if abs(correlation) < _MAX_AUTOCORRELATION or p_value > _SIGNIFICANCE_LEVEL:
        return Check("autocorrelation", "ok", "Neighbouring rows have unrelated errors.", evidence)
    consequence = "the standard errors are off" if has_standard_errors else "shuffled folds flatter the score"
    fix = (
        build_params_fix(run, "Use HAC standard errors", covariance="hac")
        if has_standard_errors
        else build_fix(run, "Validate in order", validation=replace(request.validation, scheme="time"))
    )
    message = f"Neighbouring rows have related errors, so {consequence}."
    if not (time_column or run.fold_plan.is_detected_series):
        message += " That does no harm if the file is merely sorted by the target."
    return Check(
        "autocorrelation",
        "warn",
        message,
        evidence,
        "diagnostics",
        "residuals_by_order",
        suggested_fix=fix,
        p_value=p_value,
    )
