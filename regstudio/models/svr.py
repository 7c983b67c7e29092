"""Epsilon-insensitive support vector regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.batching import sample_rows
from regstudio.core.errors import InputError
from regstudio.core.limits import require_memory
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common.kernel_params import (
    COEF0,
    DEGREE,
    GAMMA,
    build_kernel,
    build_relative_grid,
    compute_mean_and_std,
    format_kernel_arguments,
    get_kernel_scaling,
    get_uncentered_warnings,
    resolve_gamma,
    scale_features,
    validate_kernel_magnitude,
)
from regstudio.models.common.scaling import SCALING_IMPORT, Scaler, build_scaling_script
from regstudio.models.outputs import LabeledValue, MarkedRows, Output, Tube
from regstudio.models.spec import (
    BatchPredictor,
    DataSummary,
    FittedModel,
    Grid,
    ModelInput,
    ModelSpec,
    ScriptTemplate,
    TrainingData,
)
from regstudio.models.tags import Tags
from regstudio.solvers.kernel.inducing_points import select_inducing_points
from regstudio.solvers.kernel.kernel_functions import Kernel, KernelExpansion
from regstudio.solvers.kernel.svr_interior_point import fit_linear_svr

MAX_EXACT_ROWS = 40_000
_MAX_FEATURE_CELLS = 4e7
_MAX_ITER = 30_000_000
# Up to this row count, if SMO stalls, the kernel is factorized and the interior-point solver is used.
_MAX_FACTORED_ROWS = 1_500
_AUTO_C = 3.0
_AUTO_EPSILON = 0.1


@dataclass(frozen=True, eq=False)
class _Solution:
    expansion: KernelExpansion
    intercept: float
    predictions: Floats
    converged: bool


def _has_few_monomials(kernel: Kernel, row_count: int, column_count: int) -> bool:
    monomial_count = kernel.count_monomials(column_count)
    if kernel.degree == 1 and monomial_count <= min(row_count, 1_000):
        return True
    return (
        monomial_count <= max(64, min(row_count / 8, 600))
        and monomial_count * row_count <= _MAX_FEATURE_CELLS
    )


def _get_sample_size(kernel: Kernel, row_count: int, column_count: int) -> int:
    return (
        row_count if _has_few_monomials(kernel, row_count, column_count) else min(row_count, MAX_EXACT_ROWS)
    )


def _solve_svr(
    kernel: Kernel, x: Floats, y: Floats, dual_bounds: Floats, epsilon: float, task: Task
) -> _Solution:
    """Solve for a standardized `y`: by the interior-point method if there are few monomials, else by SMO."""
    if _has_few_monomials(kernel, *x.shape):
        validate_kernel_magnitude(kernel, x, 1e100)
        require_memory(
            8 * len(x) * (2 * kernel.count_monomials(x.shape[1]) + 60),
            "Fitting this model",
            "Use fewer rows.",
        )
        primal = fit_linear_svr(kernel.compute_monomials(x), y, dual_bounds, epsilon, task)
        return _Solution(
            KernelExpansion(kernel, None, primal.coef), primal.intercept, primal.predictions, primal.converged
        )

    from regstudio.solvers.kernel.smo import DualProblem

    validate_kernel_magnitude(kernel, x, 1e30)
    is_small = len(x) <= _MAX_FACTORED_ROWS
    # Small `dual_bounds` limit the solution's magnitude, so the tolerance shrinks in proportion.
    tolerance = (1e-4 if is_small else 1e-3) * float(np.float32(np.clip(10 * dual_bounds.mean(), 1e-3, 1)))
    dual = DualProblem.from_data(kernel, x, y, dual_bounds, epsilon, task.without_progress())
    converged = dual.run_smo(tolerance, 200_000 + len(x) ** 2 if is_small else _MAX_ITER, task)
    # The kernel matrix is float32, and the dual coefficients amplify its rounding error.
    is_precise = 1e-7 * np.linalg.norm(dual.beta * kernel.compute_diagonal(x)) < 2e-3
    if is_small and not (converged and is_precise):
        basis = select_inducing_points(kernel, x, len(x), 0, task)
        primal = fit_linear_svr(basis.compute_features(x), y, dual_bounds, epsilon, task)
        expansion = KernelExpansion(kernel, basis.centers, primal.coef @ basis.whitening)
        return _Solution(expansion, primal.intercept, primal.predictions, primal.converged)
    support, intercept = np.flatnonzero(dual.beta), dual.compute_intercept()
    expansion = KernelExpansion(kernel, x[support], dual.beta[support])
    return _Solution(expansion, intercept, y - dual.residual + intercept, converged)


def _resolve_params(problem: TrainingData, params: Params, x: Floats) -> Params:
    params, y_std = resolve_gamma(params, x), compute_mean_and_std(problem.y)[1]
    if params["C"] == "auto":
        kernel = build_kernel(params)
        validate_kernel_magnitude(kernel, x, 1e100)
        # A linear fit with an intercept is translation-invariant, so C must not depend on the origin.
        x_centered = x - x.mean(axis=0) if kernel.degree == 1 else x
        kernel_scale = (
            float(np.quantile(kernel.compute_diagonal(x_centered), 0.75) * problem.row_weights.mean()) or 1.0
        )
        params = {**params, "C": _AUTO_C * y_std / kernel_scale * _get_sample_size(kernel, *x.shape) / len(x)}
    return {**params, "epsilon": _AUTO_EPSILON * y_std} if params["epsilon"] == "auto" else params


def _round_to_float32(values: Floats | float) -> Floats:
    """Round to float32 to remove last-digit differences between units, which the solver would amplify."""
    return np.asarray(values, np.float32).astype(float)


def _fit_svr(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    scaler, x = scale_features(problem, params, task)
    params = _resolve_params(problem, params, x)
    kernel, (y_mean, y_std) = build_kernel(params), compute_mean_and_std(problem.y)
    indices = sample_rows(len(x), _get_sample_size(kernel, *x.shape), problem.seed)
    dual_bounds = np.clip(
        params["C"] / y_std * len(x) / len(indices) * problem.row_weights[indices], 1e-30, 1e30
    )
    epsilon = float(_round_to_float32(min(params["epsilon"] / y_std, 1e6)))
    solution = _solve_svr(
        kernel,
        x[indices],
        _round_to_float32((problem.y[indices] - y_mean) / y_std),
        _round_to_float32(dual_bounds),
        epsilon,
        task,
    )
    if not np.isfinite(solution.predictions).all():
        raise InputError(
            "The fit overflowed. Scale the predictors, or lower C, gamma or the degree.",
            code="numerical_failure",
        )
    warnings = get_uncentered_warnings(problem, kernel, x) if kernel.degree > 1 else []
    if len(indices) < len(x):
        warnings.append(
            f"With more than {MAX_EXACT_ROWS:,} rows the fit is an approximation: {len(indices):,} rows "
            "drawn at random stand in for all of them."
        )
    if not solution.converged:
        warnings.append(
            "The fit did not converge, so it may be far from the best. Lower C, or scale the predictors."
        )
    expansion = replace(solution.expansion, coef=y_std * solution.expansion.coef)
    return FittedModel(
        scaler.to_state()
        | expansion.to_state()
        | {"intercept": np.array(y_mean + y_std * solution.intercept), "spread": np.array(y_std)},
        params,
        tuple(warnings),
        solution.converged,
        y_mean + y_std * solution.predictions if len(indices) == len(x) else None,
    )


def _predict_svr(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    expansion = KernelExpansion.from_state(build_kernel(fitted.params), fitted.state)
    x_scaled, intercept = Scaler.from_state(fitted.state)(inputs.x), float(fitted.state["intercept"])
    if (
        expansion.kernel.name == "rbf"
        and expansion.centers is not None
        and len(expansion.coef) > _MAX_FACTORED_ROWS
    ):
        from regstudio.solvers.kernel.smo import compute_rbf_sums

        return (
            compute_rbf_sums(expansion.kernel, x_scaled, expansion.centers, expansion.coef, task) + intercept
        )
    return expansion(x_scaled, task) + intercept


def _predict_candidates(
    problem: TrainingData, candidates: Sequence[Params], x_new: Floats, task: Task
) -> Floats:
    """Return one row of predictions per candidate, fitting once for each distinct resolved kernel."""
    x = scale_features(problem, candidates[0], task)[1]
    kernels = [build_kernel(resolve_gamma(params, x)) for params in candidates]
    params_by_kernel = dict(zip(kernels, candidates, strict=True))

    def predict_candidate(params: Params, task: Task) -> Floats:
        try:
            return _predict_svr(_fit_svr(problem, params, task), ModelInput(x_new), task.without_progress())
        except InputError:
            return np.full(len(x_new), np.nan)

    predictions_by_kernel = dict(
        zip(params_by_kernel, task.map(predict_candidate, params_by_kernel.values()), strict=True)
    )
    return np.array([predictions_by_kernel[kernel] for kernel in kernels])


def _get_search_space(problem: TrainingData, params: Params) -> Grid:
    x = scale_features(problem, params, Task(jobs=1))[1]
    defaults = _resolve_params(problem, {**params, "C": "auto", "epsilon": "auto"}, x)
    is_large, has_few_columns = len(x) > 5_000, x.shape[1] <= 3
    space: dict[str, Sequence[float]] = {
        "C": build_relative_grid(defaults["C"], (0.3, 1, 3) if is_large else (0.1, 0.3, 1, 3, 10)),
        "epsilon": build_relative_grid(defaults["epsilon"], (2,) if is_large else (0.3, 1, 3)),
    }
    if params["kernel"] == "rbf":
        factors = (1, 2, 4) if is_large else (0.1, 0.3, 1, 3)
        space["gamma"] = build_relative_grid(
            defaults["gamma"], (*factors, 30) if has_few_columns else factors
        )
    if params["kernel"] == "poly":
        space["degree"] = [2, 3, 4, 5] if has_few_columns else [2, 3]
    return space


def _compute_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    epsilon = fitted.params["epsilon"]
    abs_residuals = np.abs(problem.y - _predict_svr(fitted, problem, task))
    tolerance = (1e-4 if len(abs_residuals) <= _MAX_FACTORED_ROWS else 1e-3) * float(fitted.state["spread"])
    support_mask = abs_residuals >= epsilon - tolerance
    return [
        Tube("ε-tube", epsilon),
        MarkedRows(support_mask, "Support vectors", "Inside the tube"),
        LabeledValue(
            "Support vectors",
            int(support_mask.sum()),
            "The rows on or outside the tube, which alone shape the fit.",
        ),
    ]


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    params = fitted.params
    body = (
        f"model = SVR(C={params['C']!r}, epsilon={params['epsilon']!r}, {format_kernel_arguments(params)}, "
        f"tol={1e-4 * float(fitted.state['spread']):.3g})\n"
        "model.fit(scale(X), y, sample_weight=weights)\n"
        "return lambda X, offset: model.predict(scale(X))"
    )
    is_sampled = _get_sample_size(build_kernel(params), *problem.x.shape) < len(problem.y)
    return ScriptTemplate(
        (SCALING_IMPORT, "from sklearn.svm import SVR"),
        build_scaling_script(get_kernel_scaling(problem, params)) + body,
        "The script fits every row, where RegStudio fitted a sample."
        if is_sampled
        else "The two solvers stop about a thousandth of the target's spread apart.",
        is_randomized=is_sampled,
    )


def _estimate_cost(shape: DataSummary, params: Params) -> float:
    kernel = build_kernel({**params, "gamma": 1.0})
    if _has_few_monomials(kernel, shape.row_count, shape.column_count):
        return 0.003 + shape.row_count * (4e-6 + 6e-10 * kernel.count_monomials(shape.column_count) ** 2)
    return 0.005 + shape.row_count * min(shape.row_count, MAX_EXACT_ROWS) * (
        1.2e-9 + 1e-10 * shape.column_count
    )


SPEC = ModelSpec(
    id="svr",
    name="Support vector regression",
    family="Kernels",
    description="Fits smooth curves and interactions, and is little swayed by outliers in the target. It "
    "gains much from tuning, and is hard to explain.",
    objective="Half the function's squared norm, plus C times the sum of the errors beyond ±epsilon.",
    complexity=70,
    params=(
        Param(
            "kernel",
            "choice",
            "rbf",
            "Kernel",
            "The kind of curve: local bumps of any shape (rbf), a polynomial, or a straight line.",
            choices=("rbf", "poly", "linear"),
        ),
        Param(
            "C",
            "float",
            "auto",
            "Cost of errors (C)",
            "Higher values bend the curve harder towards the rows outside the tube; auto "
            "follows the target's spread.",
            choices=("auto",),
            min_value=0,
            exclusive="low",
            slider_range=(0.01, 1e5),
            log_scale=True,
            simpler_end="low",
        ),
        Param(
            "epsilon",
            "float",
            "auto",
            "Tube half-width (ε)",
            "Errors smaller than this, in the target's units, are ignored; auto "
            "is a tenth of its standard deviation.",
            choices=("auto",),
            min_value=0,
            slider_range=(1e-3, 1e4),
            log_scale=True,
            simpler_end="high",
        ),
        GAMMA,
        DEGREE,
        COEF0,
    ),
    fit=_fit_svr,
    predict=_predict_svr,
    estimate_cost=_estimate_cost,
    build_script=_build_script,
    tags=Tags(supports_weights=True),
    get_search_space=_get_search_space,
    batch_predictor=BatchPredictor(
        lambda params: (params["kernel"], params["C"], params["epsilon"]), _predict_candidates
    ),
    compute_outputs=_compute_outputs,
)
