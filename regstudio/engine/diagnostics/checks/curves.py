"""Checks a fitted equation for parameters that the data do not determine, and for lack of fit."""

import math

import numpy as np

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks.check import Check, SuggestedFix, build_fix
from regstudio.engine.inference import compute_coefficients
from regstudio.engine.inference.curves import can_rank_curves, get_curve, rank_curves
from regstudio.engine.preprocessing.factor_encoder import build_natural_spline_basis
from regstudio.engine.run import Run
from regstudio.models.curves.fitting import CurveFit, describe_defects
from regstudio.models.curves.inference import restore_fit
from regstudio.models.curves.settings import CONSTRAINT_NAMES, EQUATION
from regstudio.solvers.nonlinear.local_fit import compute_robust_weights
from regstudio.solvers.nonlinear.problem import normalize_columns

_SIGNIFICANCE_LEVEL = 0.01
_MIN_EXPLAINED_FRACTION = 0.04
_MAX_ROWS = 30_000
_MAX_KNOTS = 12


def run_checks(run: Run, task: Task) -> list[Check | None]:
    if not run.spec.tags.has_equation:
        return []
    fit = restore_fit(run.training_data, run.fitted)
    return [_check_parameters(run, fit, task), _check_lack_of_fit(run, fit, task)]


def _build_gallery_fix(run: Run, task: Task, max_sigma: float = math.inf) -> SuggestedFix | None:
    """Return a fix that fits the gallery curve with the lowest AICc, unless the run already does.

    Return None if that curve's residual standard deviation exceeds `max_sigma`.
    """
    if not can_rank_curves(run):
        return None
    best = rank_curves(run, task.without_progress())[0]
    if best.note or best.curve is get_curve(run).gallery_curve or best.sigma > max_sigma:
        return None
    params = {name: value for name, value in run.refit_params.items() if name not in CONSTRAINT_NAMES}
    return build_fix(run, f"Try {best.curve.name}", params={**params, EQUATION.name: best.curve.id})


def _check_parameters(run: Run, fit: CurveFit, task: Task) -> Check:
    check_id = "unidentified_parameters"
    if not fit.is_reliable:
        check_id = check_id if fit.assessment.unidentified.any() else "not_converged"
        message = describe_defects(fit)[0]
    else:
        table = compute_coefficients(run, task.without_progress())
        assert table and table.ci_low is not None and table.ci_high is not None
        is_unbounded = np.isinf(table.ci_low) | np.isinf(table.ci_high)
        if not is_unbounded.any():
            return Check(check_id, "ok", "The fit converged, and the data determine its parameters.")
        message = (
            f"The data hardly determine {formatting.format_list(np.array(table.terms)[is_unbounded], 12)}: "
            "the confidence interval is open on one side or both. Fix a parameter, or measure a wider range."
        )
    fix = _build_gallery_fix(run, task)
    return Check(check_id, "warn", message, "", "coefficients", "coefficients", suggested_fix=fix)


def _check_lack_of_fit(run: Run, fit: CurveFit, task: Task) -> Check | None:
    """Test whether a spline in each predictor, added to the linearized curve, explains the residuals."""
    from scipy import special

    problem = fit.problem.sample_rows(_MAX_ROWS)
    residuals, jacobian = problem.linearize(fit.solution.parameters)
    if residuals @ residuals <= 1e6 * problem.rounding_error:
        return None
    residuals = residuals * compute_robust_weights(residuals, "huber", fit.solution.cutoff)
    jacobian = normalize_columns(jacobian[:, problem.free_mask])[0]
    knot_count = min(_MAX_KNOTS, len(residuals) // 3 + 2)
    findings = []
    for x, term in zip(problem.x.T, fit.curve.variable_terms, strict=False):
        task.check_cancelled()
        knots = np.unique(np.quantile(x, np.linspace(0, 1, knot_count), method="nearest"))
        if len(knots) < 3:
            continue
        spline = np.column_stack([np.ones(len(x)), *build_natural_spline_basis(x, tuple(knots.tolist()))])
        basis = np.hstack([jacobian, normalize_columns(spline * problem.root_weights[:, None])[0]])
        sums, ranks = [], []
        for columns in (jacobian, basis):
            coefficients, _, rank, _ = np.linalg.lstsq(columns, residuals, rcond=1e-10)
            sums.append(float(np.sum((residuals - columns @ coefficients) ** 2)))
            ranks.append(int(rank))
        df, df_residual = ranks[1] - ranks[0], len(x) - ranks[1]
        if min(df, df_residual) > 0 and sums[0] > 0:
            fraction = min(max(1 - sums[1] / sums[0], 0), 1)
            findings.append(
                (float(special.betainc(df_residual / 2, df / 2, 1 - fraction)), fraction, term.name)
            )
    if not findings:
        return None
    p_value, fraction, name = min(findings)
    if p_value > _SIGNIFICANCE_LEVEL / len(findings) or fraction < _MIN_EXPLAINED_FRACTION:
        return Check("curvature", "ok", "The residuals show no pattern that the curve misses.")
    # A simpler curve can have a lower AICc although it fits no better.
    max_sigma = fit.assessment.sigma * math.sqrt(1 - _MIN_EXPLAINED_FRACTION)
    return Check(
        "curvature",
        "warn",
        f"The curve does not follow the data along {name}, so its parameters may mislead.",
        f"A flexible curve explains {formatting.format_percent(fraction)} of the residuals "
        f"({formatting.format_p_relation(p_value)}).",
        "overview",
        "residuals",
        suggested_fix=_build_gallery_fix(run, task, max_sigma),
    )
