"""The fixes for unequal variance that change the fit: a transformed target, or weights."""

from dataclasses import replace
from itertools import count

import numpy as np

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.formula.syntax import format_expression, quote_name
from regstudio.data.steps import Step
from regstudio.engine.diagnostics.checks.check import SuggestedFix, build_fix
from regstudio.engine.diagnostics.residuals import compute_residuals, is_generalized
from regstudio.engine.fit import fit
from regstudio.engine.inference.curves import get_curve
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.curves.inference import restore_fit

# The candidates for c in the variance model `prediction² + c²`, relative to the RMS prediction.
_RELATIVE_NOISE_FLOORS = np.geomspace(0.01, 3, 12)


@cache_per_run
def build_log_target_fix(run: Run, task: Task) -> SuggestedFix | None:
    """Return a fix that models log(target), if that raises the likelihood in original units."""
    observed = run.rows.take_train(run.observed)
    if not (observed > 0).all():
        return None
    return _build_transform_fix(run, "log", float(np.exp(np.log(observed).mean())), task)


def build_sqrt_target_fix(run: Run, task: Task) -> SuggestedFix | None:
    """Return a fix that models sqrt(target), if that raises the likelihood in original units."""
    observed = run.rows.take_train(run.observed)
    if observed.min() < 0:
        return None
    # The derivative is infinite at 0, so zeros are omitted from the Jacobian.
    return _build_transform_fix(
        run, "sqrt", 2 * float(np.exp(np.log(observed[observed > 0]).mean() / 2)), task
    )


def _build_transform_fix(run: Run, transform: str, residual_scale: float, task: Task) -> SuggestedFix | None:
    """`residual_scale` is the geometric mean of the reciprocal of the derivative of `transform`."""
    request = run.request
    is_gaussian = (run.inference.family, run.inference.link) == ("gaussian", "identity")
    if request.target_transform or request.offset or (is_generalized(run) and not is_gaussian):
        return None
    # A transform changes the meaning of an equation, and two-stage least squares has no likelihood.
    if run.spec.tags.has_equation or run.is_instrumented:
        return None
    fix = build_fix(run, f"Model {transform}({request.target})", target_transform=transform)
    trial_request = replace(fix.request, validation=replace(request.validation, folds=0))
    run.release_cache()
    try:
        residuals = compute_residuals(fit(run.dataset, trial_request, task.without_progress()), task).values
    except InputError:
        return None
    return fix if np.std(residuals) * residual_scale < np.std(compute_residuals(run, task).values) else None


def build_curve_weights_fix(run: Run) -> SuggestedFix | None:
    """Return a fix that weights the rows of a nonlinear curve by `1 / (prediction² + c²)`.

    The weights are a computed column of the predictors, so new rows and calibration get them too. c maximizes
    the normal likelihood, and keeps a weight finite where the curve is 0.
    """
    curve, request, table = get_curve(run), run.request, run.context.prepared_table
    column_names = [term.name for term in curve.variable_terms]
    has_numeric_columns = all(name in table.names and table[name].kind == "numeric" for name in column_names)
    if request.weights or request.target_transform or len(curve.levels) > 1 or not has_numeric_columns:
        return None
    fitted = run.rows.take_train(run.predicted)
    squared_errors = np.square(run.rows.take_train(run.observed) - fitted)
    mean_square = np.mean(np.square(fitted))

    def compute_deviance(floor: float) -> float:
        variances = np.square(fitted) + floor
        return float(np.log(np.mean(squared_errors / variances)) + np.mean(np.log(variances)))

    floor = min((mean_square * np.square(_RELATIVE_NOISE_FLOORS)).tolist(), key=compute_deviance)
    parameters = restore_fit(run.training_data, run.fitted).solution.parameters
    texts = {
        name: f"{value:.8g}" if value >= 0 else f"({value:.8g})"
        for name, value in zip(curve.parameter_names, parameters, strict=True)
    }
    texts |= dict(zip(curve.variable_names, map(quote_name, column_names), strict=True))
    prediction = format_expression(curve.node, lambda name: texts.get(name, name))
    name = next(name for index in count() if not table.find_column(name := f"weight{index or ''}"))
    step = Step("compute", name, f"{mean_square + floor:.4g} / (({prediction})^2 + {floor:.4g})")
    return build_fix(run, "Weight by precision", steps=(*request.steps, step), weights=name)
