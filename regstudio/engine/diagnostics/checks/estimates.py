"""Checks for separation, overdispersion, influential rows and collinearity."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Mask
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine import inference
from regstudio.engine.diagnostics.checks.check import (
    Check,
    SuggestedFix,
    build_drop_terms_fix,
    build_model_fix,
    build_params_fix,
)
from regstudio.engine.diagnostics.checks.separation import (
    build_separation_warning,
    find_steepest_column,
    find_term_index,
)
from regstudio.engine.diagnostics.residuals import compute_residuals, is_generalized
from regstudio.engine.inference.collinearity import HIGH_VIF
from regstudio.engine.inference.multiple_imputation import compute_pooled_fit
from regstudio.engine.request_edits import exclude_rows
from regstudio.engine.run import Run

_SIGNIFICANCE_LEVEL = 0.005
_EXTREME_COOKS = 2.0
_LARGE_COOKS = 0.7
_LARGE_RESIDUAL = 2.8
_NORMAL_MAD = 0.6745
_MAX_JOINT_SHIFT = 0.3
_MAX_OUTLIER_FRACTION = 0.05
_NOTABLE_COOKS = 0.1
# With fewer training rows, every row is influential.
_MIN_ROWS = 8
_MAX_DISPERSION = 1.5


def run_checks(run: Run, task: Task) -> list[Check | None]:
    separation = _check_separation(run, task)
    if separation and separation.level == "warn":
        return [separation]
    return [
        separation,
        _check_overdispersion(run, task),
        _check_influence(run, task),
        check_collinearity(run, task),
    ]


def _check_separation(run: Run, task: Task) -> Check | None:
    # Missing-value indicators can separate the fit that predicts, and the pooled fits have none.
    is_pooled = inference.is_pooled(run) and is_generalized(run)
    if is_pooled and compute_pooled_fit(run, task).is_separated:
        message = "The predictors determine some outcomes exactly, so some pooled p-values mean nothing."
        return Check("separation", "warn", message, section="coefficients", figure="coefficients")
    if is_pooled or not run.inference.is_separated:
        return (
            Check("separation", "ok", "No predictor splits the two classes perfectly.")
            if run.target_type == "binary" and is_generalized(run)
            else None
        )
    column = find_steepest_column(run)
    coefficient = formatting.format_number(float(run.inference.slopes[column]))
    return build_separation_warning(
        run,
        find_term_index(run, column),
        "predicts some outcomes perfectly, so its coefficient and p-value mean nothing.",
        f"The coefficient of {run.pipeline.design.names[column]} reached {coefficient}.",
    )


def _check_overdispersion(run: Run, task: Task) -> Check | None:
    from scipy import special

    family = run.inference.family
    if not (family == "poisson" or (family == "binomial" and run.target_type != "binary")):
        return None
    statistics = inference.compute_statistics(run, task) or {}
    pearson, df = statistics.get("pearson_chi2"), statistics.get("df_residual")
    if pearson is None or not df:
        return None
    evidence = (
        f"The variance is {formatting.format_number(pearson / df, 2)} times what the {family} family allows."
    )
    if pearson / df < _MAX_DISPERSION or special.chdtrc(df, pearson) > _SIGNIFICANCE_LEVEL:
        return Check("overdispersion", "ok", "The spread is as the family expects.", evidence)
    y = run.training_data.y
    if run.spec.tags.has_random_effects:
        fix = None
        evidence += " A column that numbers the rows, added as a further subject, allows for that."
    elif family == "binomial":
        fix = build_params_fix(run, "Use the quasi-binomial", family="quasi_binomial")
    elif (y % 1).any() or run.request.absorb:
        # The negative binomial's likelihood is defined for integers only, and it cannot absorb effects.
        fix = build_params_fix(run, "Use the quasi-Poisson", family="quasi_poisson")
    else:
        fix = build_params_fix(run, "Use the negative binomial", family="negative_binomial")
        evidence += " The quasi-Poisson family would keep the estimates and widen their intervals."
    message = "The target varies more than the model assumes, so its p-values are too small."
    return Check(
        "overdispersion", "warn", message, evidence, "diagnostics", "scale_location", suggested_fix=fix
    )


def _check_influence(run: Run, task: Task) -> Check | None:
    from scipy import special

    influence = inference.compute_influence(run, task)
    if influence is None or len(run.rows.train) < _MIN_ROWS or compute_residuals(run, task).is_negligible:
        return None
    cooks, row_count = np.nan_to_num(influence.cooks_distance), len(run.rows.train)
    # Outliers mask each other's Cook's distance, so a smaller one counts if the residual is extreme.
    outlier_threshold = -special.stdtrit(
        max(row_count - influence.rank - 1, 1), _SIGNIFICANCE_LEVEL / (2 * row_count)
    )
    abs_residuals = np.abs(influence.studentized)
    flagged = (cooks > _NOTABLE_COOKS) & (abs_residuals > outlier_threshold)
    # In a small table, a row of high leverage reaches a large distance with an ordinary residual.
    flagged |= (cooks > _EXTREME_COOKS) | ((cooks > _LARGE_COOKS) & (abs_residuals > _LARGE_RESIDUAL))
    if (
        not flagged.any()
        and (shift := _compute_joint_shift(run, abs_residuals > outlier_threshold, task)) > _MAX_JOINT_SHIFT
    ):
        evidence = (
            f"Without them, predictions move by {formatting.format_number(shift, 2)} times the typical error."
        )
        return _build_influence_warning(run, abs_residuals > outlier_threshold, evidence)
    evidence = f"The largest Cook's distance is {formatting.format_number(float(cooks.max()), 2)}"
    if not flagged.any():
        return Check("influential_rows", "ok", "No single row steers the fit.", f"{evidence}.")
    # The largest outlier inflates the residual scale, so retest the others against a MAD-based one.
    flagged |= (cooks > _NOTABLE_COOKS / 2) & (
        abs_residuals > outlier_threshold * np.nanmedian(abs_residuals) / _NORMAL_MAD
    )
    return _build_influence_warning(run, flagged, f"{evidence}, in row {run.rows.train[cooks.argmax()] + 1}.")


def _compute_joint_shift(run: Run, outlier_mask: Mask, task: Task) -> float:
    """Return the RMS change in inlier predictions when outliers are dropped, relative to the RMSE."""
    if is_generalized(run) or not 1 < outlier_mask.sum() <= _MAX_OUTLIER_FRACTION * len(outlier_mask):
        return 0.0
    inlier_data, subtask = (
        replace(run.training_data, weights=run.training_data.row_weights * ~outlier_mask),
        task.without_progress(),
    )
    try:
        refitted = run.spec.fit(inlier_data, run.spec.complete_params(run.refit_params), subtask)
    except InputError:
        return 0.0
    before, after = (run.spec.predict(fitted, inlier_data, subtask) for fitted in (run.fitted, refitted))
    mean_squared_shift, mse = (
        float(np.average((values - after) ** 2, weights=inlier_data.weights))
        for values in (before, inlier_data.y)
    )
    return math.sqrt(mean_squared_shift / mse) if mse else math.inf


def _build_influence_warning(run: Run, flagged: Mask, evidence: str) -> Check:
    rows = np.unique(run.rows.train[flagged])
    is_single = len(rows) == 1
    return Check(
        "influential_rows",
        "warn",
        f"{'Row' if is_single else 'Rows'} {formatting.format_list(rows + 1)} "
        f"{'pulls' if is_single else 'pull'} the fit. "
        f"Check {'it' if is_single else 'them'} for mistakes.",
        evidence,
        "diagnostics",
        "leverage",
        rows,
        SuggestedFix(f"Refit without {'it' if is_single else 'them'}", exclude_rows(run.request, rows)),
    )


def check_collinearity(run: Run, task: Task) -> Check | None:
    vifs = inference.compute_vif(run, task)
    if vifs is None or len(run.pipeline.terms) < 2:
        return None
    design = run.pipeline.design
    texts = {term.name: text for term, text in zip(design.terms, run.pipeline.terms, strict=True)}
    candidates = [entry for entry in vifs if not entry.is_structural and not math.isnan(entry.adjusted)]
    if not candidates or any(entry.term not in texts for entry in vifs):
        return None
    worst = max(candidates, key=lambda entry: (entry.adjusted, entry.term))
    evidence = _describe_vifs(vifs, worst)
    collinear_terms = [entry.term for entry in candidates if entry.is_collinear]
    if not collinear_terms:
        has_overlap = any(entry.adjusted**2 >= HIGH_VIF for entry in vifs)
        message = (
            "Only terms that share a predictor overlap, as interactions and powers do. Read those together."
            if has_overlap
            else "The predictors' effects can be told apart."
        )
        return Check("collinearity", "ok", message, evidence)
    message = (
        f"Other predictors nearly determine {formatting.format_list(collinear_terms, max_items=4)}, "
        "so single coefficients are unstable. Predictions are not harmed."
    )
    fix = build_drop_terms_fix(run, f"Leave out {worst.term}", {texts[worst.term]}) or build_model_fix(
        run, "ridge"
    )
    return Check("collinearity", "warn", message, evidence, "coefficients", "vif", suggested_fix=fix)


def _describe_vifs(vifs: Sequence[inference.VarianceInflation], worst: inference.VarianceInflation) -> str:
    """State the largest VIF in the table, and that of `worst`, the term that decides the check."""
    largest = max(vifs, key=lambda entry: (np.nan_to_num(entry.gvif), entry is worst))
    text = f"The largest variance inflation factor is {_format_vif(largest)}."
    if largest is worst:
        return text
    scope = "Among terms that share no predictor" if largest.is_structural else "Per column"
    return f"{text} {scope}, the worst is {_format_vif(worst)}."


def _format_vif(vif: inference.VarianceInflation) -> str:
    text = f"{formatting.format_number(vif.gvif)}, for {vif.term}"
    if vif.df == 1:
        return text
    return f"{text} ({vif.df} columns, which widens intervals {formatting.format_number(vif.adjusted)} times)"
