"""Least squares by batch gradient descent."""

from collections.abc import Sequence

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common import shrinkage
from regstudio.models.common.aliasing import find_design_aliasing
from regstudio.models.common.linear import get_point_estimates, predict_linear
from regstudio.models.outputs import Curve, Output
from regstudio.models.spec import FittedModel, ModelSpec, ScriptTemplate, TrainingData
from regstudio.models.tags import Tags
from regstudio.solvers.linear.spectral_shrinkage import Spectrum, compute_spectrum
from regstudio.solvers.linear.standardized_problem import StandardizedProblem

# Descent has converged once its MSE exceeds the optimum by at most this fraction of the target's variance.
_CONVERGENCE_TOLERANCE = 1e-6
_CURVE_POINT_COUNT = 400


def _resolve_learning_rate(spectrum: Spectrum, params: Params) -> float:
    return 1 / spectrum.max_variance if params["learning_rate"] == "auto" else float(params["learning_rate"])


def _is_divergent(spectrum: Spectrum, learning_rate: float) -> bool:
    return learning_rate * spectrum.max_variance >= 2 * (1 - 1e-12)


def _compute_shrinkage_factors(spectrum: Spectrum, params: Params) -> Floats:
    return spectrum.compute_descent_shrinkage(
        np.array([_resolve_learning_rate(spectrum, params)]), np.array([float(params["epochs"])])
    )


def _fit_gradient_descent(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    reduced = shrinkage.reduce_problem(problem, params, task)
    spectrum = compute_spectrum(reduced, task)
    learning_rate = _resolve_learning_rate(spectrum, params)
    if _is_divergent(spectrum, learning_rate):
        raise InputError(
            "Gradient descent diverges with a learning rate of "
            f"{formatting.format_param_value(learning_rate)}: each step overshoots "
            f"the minimum by more than it gains. On these data the learning rate must be below "
            f"{formatting.format_param_value(2 / spectrum.max_variance)}; lower it, or use auto.",
            code="numerical_failure",
        )
    shrinkage_factors = _compute_shrinkage_factors(spectrum, params)
    error = float(spectrum.compute_errors(shrinkage_factors)[0])
    convergence_warning = ""
    if (excess := error - spectrum.min_error) > _CONVERGENCE_TOLERANCE * reduced.variance:
        convergence_warning = (
            f"Descent had not converged after {formatting.format_count(params['epochs'], 'epoch')}: its mean "
            f"squared error, {formatting.format_number(error)}, is {formatting.format_number(excess, 2)} "
            "above the optimum. Allow more epochs, or use least squares."
        )
    return shrinkage.build_linear_fit(
        reduced,
        spectrum.compute_coefficients(shrinkage_factors)[0],
        {**params, "learning_rate": learning_rate},
        convergence_warning,
    )


def _solve_candidates(
    problem: TrainingData, reduced: StandardizedProblem, candidates: Sequence[Params], task: Task
) -> Floats:
    spectrum = compute_spectrum(reduced, task)
    path = np.full((len(candidates), problem.x.shape[1]), np.nan)
    for row, params in zip(path, candidates, strict=True):
        if not _is_divergent(spectrum, _resolve_learning_rate(spectrum, params)):
            row[:] = spectrum.compute_coefficients(_compute_shrinkage_factors(spectrum, params))[0]
    return path


def _compute_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    spectrum = compute_spectrum(shrinkage.reduce_problem(problem, fitted.params, task), task)
    epochs = np.unique(np.geomspace(1, fitted.params["epochs"], _CURVE_POINT_COUNT).round())
    errors = spectrum.compute_errors(
        spectrum.compute_descent_shrinkage(np.full(len(epochs), fitted.params["learning_rate"]), epochs)
    )
    return (
        Curve(
            "Squared error per epoch",
            "Epoch",
            "Mean squared error",
            epochs,
            {"Gradient descent": errors},
            "Descent has converged once its error reaches that of the closed-form least-squares fit.",
            log_x=True,
            reference=("Closed-form optimum", spectrum.min_error),
        ),
    )


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    imports, scaling = shrinkage.build_reduction_script(problem, fitted.params)
    return ScriptTemplate(
        imports,
        f"{scaling}shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()\n"
        "center, mean = shares @ scale(X), shares @ y\n"
        "Z, coef = scale(X) - center, np.zeros(X.shape[1])\n"
        f"for _ in range({fitted.params['epochs']}):\n"
        f"    coef += {fitted.params['learning_rate']!r} * (shares * (y - mean - Z @ coef)) @ Z\n"
        "return lambda X, offset: mean + (scale(X) - center) @ coef",
    )


SPEC = ModelSpec(
    id="gradient_descent",
    name="Gradient descent",
    family="Linear",
    description="Reaches the least-squares line step by step, to show how learning works. For real analysis "
    "use least squares, which is exact and gives p-values.",
    objective="Half the weighted mean squared error on standardised columns, descended from zero in steps "
    "of the learning rate times the gradient over all rows.",
    complexity=20,
    params=(
        Param(
            "learning_rate",
            "float",
            "auto",
            "Learning rate",
            "The size of each step: too small crawls, too large diverges, and auto is half the "
            "largest that is safe.",
            choices=("auto",),
            min_value=0,
            exclusive="low",
            slider_range=(1e-4, 2),
            log_scale=True,
        ),
        Param(
            "epochs",
            "int",
            2000,
            "Epochs",
            "The number of steps, each of which uses every row.",
            min_value=1,
            max_value=10**9,
            slider_range=(1, 100_000),
            log_scale=True,
            simpler_end="low",
        ),
    ),
    fit=_fit_gradient_descent,
    predict=predict_linear,
    estimate_cost=lambda shape, params: shrinkage.estimate_reduction_cost(shape),
    build_script=_build_script,
    tags=Tags(supports_weights=True, is_linear=True),
    get_search_space=lambda problem, params: {"epochs": [1, 3, 10, 30, 100, 300, 1000, 3000, 10_000]},
    batch_predictor=shrinkage.make_path_predictor(_solve_candidates),
    compute_outputs=_compute_outputs,
    compute_coefficients=get_point_estimates,
    get_coding_scheme=lambda params: "sorted",
    find_aliasing=find_design_aliasing,
)
