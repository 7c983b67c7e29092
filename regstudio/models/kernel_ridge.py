"""Kernel ridge and kernel logistic regression, solved in the primal, the dual or with inducing points."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.batching import sample_rows
from regstudio.core.errors import InputError
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common import kernel_logistic
from regstudio.models.common.inner_cv import compute_inner_errors, group_dependent_rows, order_by_random_group
from regstudio.models.common.kernel_logistic import KernelLogisticPath, select_logistic_alpha
from regstudio.models.common.kernel_params import (
    COEF0,
    DEGREE,
    GAMMA,
    INDUCING_POINT_COUNT,
    MAX_EXACT_ROWS,
    build_kernel,
    build_relative_grid,
    format_kernel_arguments,
    get_kernel_scaling,
    get_uncentered_warnings,
    has_primal_form,
    resolve_gamma,
    scale_features,
    validate_kernel_magnitude,
)
from regstudio.models.common.logistic_variant import (
    CONVERGENCE_WARNING,
    FIT_TOLERANCE,
    SEARCH_TOLERANCE,
    add_logistic_variant,
)
from regstudio.models.common.scaling import SCALING_IMPORT, Scaler, build_scaling_script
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
from regstudio.solvers.kernel.inducing_points import build_normal_equations, select_inducing_points
from regstudio.solvers.kernel.kernel_functions import Kernel, KernelExpansion
from regstudio.solvers.linalg.cholesky import compute_cholesky, invert_lower, solve_factored
from regstudio.solvers.tie_breaking import find_first_minimum

_TUNING_SAMPLE_SIZE = 400
_MIN_SAMPLED_GROUPS = 10
_RELATIVE_ALPHAS = np.logspace(2, -8, 41)
_NYSTROEM_IMPORT = "from sklearn.kernel_approximation import Nystroem"
_SAMPLING_CAVEAT = "The script builds the curve on inducing points that scikit-learn draws at random."


@dataclass(frozen=True, eq=False)
class _LinearSystem:
    """The system `(gram + alpha * I) @ solution = rhs`, in primal, dual or inducing-point form."""

    gram: Floats
    rhs: Floats
    centers: Floats | None = None
    # Maps the solution to the `KernelExpansion` coefficients: a scalar, a diagonal or a matrix.
    coef_transform: Floats | float = 1.0

    def solve_coef(self, alpha: float, task: Task) -> Floats | None:
        """Return the expansion coefficients for `alpha`, or None if the system is too ill-conditioned."""
        diagonal = np.diagonal(self.gram).copy()
        np.fill_diagonal(self.gram, diagonal + alpha)
        try:
            solution = solve_factored(compute_cholesky(self.gram, task), self.rhs)
            if not np.linalg.norm(self.gram @ solution - self.rhs) <= 1e-3 * np.linalg.norm(self.rhs):
                return None
        except np.linalg.LinAlgError:
            return None
        finally:
            np.fill_diagonal(self.gram, diagonal)
        return (
            solution @ self.coef_transform
            if np.ndim(self.coef_transform) == 2
            else solution * self.coef_transform
        )


def _get_max_exact_rows(problem: TrainingData) -> int:
    return kernel_logistic.MAX_EXACT_ROWS if problem.target_type == "binary" else MAX_EXACT_ROWS


def _is_exact(kernel: Kernel, problem: TrainingData) -> bool:
    return len(problem.y) <= _get_max_exact_rows(problem) or has_primal_form(kernel, *problem.x.shape)


def _build_linear_system(
    kernel: Kernel, x: Floats, y: Floats, problem: TrainingData, task: Task
) -> _LinearSystem:
    validate_kernel_magnitude(kernel, x, 1e100)
    weights, monomial_count = problem.row_weights, kernel.count_monomials(x.shape[1])
    if has_primal_form(kernel, *x.shape):
        return _LinearSystem(
            *build_normal_equations(kernel.compute_monomials, int(monomial_count), x, y, weights, task)
        )
    if len(x) <= MAX_EXACT_ROWS:
        sqrt_weights = np.sqrt(weights)
        return _LinearSystem(
            _compute_weighted_kernel(kernel, x, sqrt_weights), sqrt_weights * y, x, sqrt_weights
        )
    inducing = select_inducing_points(kernel, x, INDUCING_POINT_COUNT, problem.seed, task)
    gram, rhs = build_normal_equations(inducing.compute_features, len(inducing.centers), x, y, weights, task)
    return _LinearSystem(gram, rhs, inducing.centers, inducing.whitening)


def _compute_weighted_kernel(kernel: Kernel, x: Floats, sqrt_weights: Floats) -> Floats:
    matrix = kernel.compute_matrix(x, x)
    if (sqrt_weights != 1).any():
        matrix *= sqrt_weights
        matrix *= sqrt_weights[:, None]
    return matrix


def _select_alpha_by_loo(kernel: Kernel, x: Floats, y: Floats, problem: TrainingData) -> float:
    """Return the alpha with the lowest leave-one-out error on a sample of the rows.

    Alpha is a noise-to-signal ratio, so it needs no adjustment for the sample size.
    """
    monomial_count = kernel.count_monomials(x.shape[1])
    is_primal = monomial_count <= min(0.6 * len(x), _TUNING_SAMPLE_SIZE)
    indices = sample_rows(
        len(x), 10 * _TUNING_SAMPLE_SIZE if is_primal else _TUNING_SAMPLE_SIZE, problem.seed
    )
    x, sqrt_weights = x[indices], np.sqrt(problem.row_weights[indices])
    y = sqrt_weights * y[indices]
    alphas = _RELATIVE_ALPHAS * (float(np.mean(kernel.compute_diagonal(x) * sqrt_weights**2)) or 1.0)
    if is_primal:
        features = kernel.compute_monomials(x) * sqrt_weights[:, None]
        eigenvalues, rotation = np.linalg.eigh(features.T @ features)
        features = features @ rotation
        inverses = 1 / (np.maximum(eigenvalues, 0)[:, None] + alphas)
        residuals = (y[:, None] - features @ (inverses * (y @ features)[:, None])) / (
            1 - features**2 @ inverses
        )
    else:
        eigenvalues, vectors = np.linalg.eigh(_compute_weighted_kernel(kernel, x, sqrt_weights))
        inverses = 1 / (np.maximum(eigenvalues, 0)[:, None] + alphas)
        residuals = vectors @ (inverses * (y @ vectors)[:, None]) / (vectors**2 @ inverses)
    errors = np.einsum("ij,ij->j", residuals, residuals)
    return float(alphas[find_first_minimum(errors, 1e-6)])


def _select_alpha_by_groups(kernel: Kernel, problem: TrainingData) -> float:
    """Return the best alpha over grouped inner folds. `problem` holds the scaled rows."""
    assert problem.groups is not None
    indices = order_by_random_group(problem.groups, problem.seed)[:_TUNING_SAMPLE_SIZE]
    if len(np.unique(problem.groups[indices])) < _MIN_SAMPLED_GROUPS:
        indices = sample_rows(len(problem.y), _TUNING_SAMPLE_SIZE, problem.seed)
    sample = problem.take_rows(indices)
    if group_dependent_rows(sample) is None:
        return _select_alpha_by_loo(kernel, problem.x, problem.y, problem)
    alphas = _RELATIVE_ALPHAS * (
        float(np.mean(kernel.compute_diagonal(sample.x) * sample.row_weights)) or 1.0
    )

    def predict(train: TrainingData, x: Floats) -> Floats:
        sqrt_weights = np.sqrt(train.row_weights)
        eigenvalues, vectors = np.linalg.eigh(_compute_weighted_kernel(kernel, train.x, sqrt_weights))
        coefficients = ((sqrt_weights * train.y) @ vectors) / (np.maximum(eigenvalues, 0) + alphas[:, None])
        predictions: Floats = coefficients @ (vectors.T * sqrt_weights) @ kernel.compute_matrix(train.x, x)
        return predictions

    return float(alphas[find_first_minimum(compute_inner_errors(sample, predict, len(indices) * 2), 1e-6)])


def _is_centered(params: Params) -> bool:
    return bool(params["center"] == "yes" or params["center"] == params["alpha"] == "auto")


def _compute_intercept(problem: TrainingData, params: Params) -> float:
    return float(np.average(problem.y, weights=problem.weights)) if _is_centered(params) else 0.0


def _resolve_alpha(params: Params, kernel: Kernel, x: Floats, y: Floats, problem: TrainingData) -> float:
    if params["alpha"] != "auto":
        return float(params["alpha"])
    if grouped := group_dependent_rows(problem):
        return _select_alpha_by_groups(kernel, replace(grouped, x=x, y=y))
    return _select_alpha_by_loo(kernel, x, y, problem)


def _build_conditioning_error(alpha: float) -> InputError:
    return InputError(
        f"Kernel ridge cannot be solved accurately, because a penalty of {alpha:g} is too small relative to "
        "the kernel's values. Raise the penalty, or scale the predictors.",
        code="numerical_failure",
    )


def _get_warnings(problem: TrainingData, expansion: KernelExpansion, x: Floats) -> tuple[str, ...]:
    approximation_warning = (
        f"With more than {_get_max_exact_rows(problem):,} rows the fit is an approximation: every row "
        f"counts, but the curve is built on {len(expansion.coef):,} inducing points."
    )
    return (
        *get_uncentered_warnings(problem, expansion.kernel, x),
        *([] if _is_exact(expansion.kernel, problem) else [approximation_warning]),
    )


def _fit_kernel_ridge(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    scaler, x = scale_features(problem, params, task)
    params = resolve_gamma(params, x)
    kernel, intercept = build_kernel(params), _compute_intercept(problem, params)
    y = problem.y - intercept
    system = _build_linear_system(kernel, x, y, problem, task)
    alpha = _resolve_alpha(params, kernel, x, y, problem)
    if (coef := system.solve_coef(alpha, task)) is None:
        raise _build_conditioning_error(alpha)
    train_predictions = None
    if system.centers is x:
        # In the dual form, `gram` is the weighted kernel matrix of the training rows.
        train_predictions = intercept + (system.gram @ (coef / system.coef_transform)) / system.coef_transform
    expansion = KernelExpansion(kernel, system.centers, coef)
    return FittedModel(
        scaler.to_state() | expansion.to_state() | {"level": np.array(intercept)},
        {**params, "alpha": alpha, "center": "yes" if _is_centered(params) else "no"},
        _get_warnings(problem, expansion, x),
        train_predictions=train_predictions,
    )


def _predict_kernel_ridge(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    expansion = KernelExpansion.from_state(build_kernel(fitted.params), fitted.state)
    return expansion(Scaler.from_state(fitted.state)(inputs.x), task) + float(fitted.state["level"])


def _get_batch_key(params: Params) -> Hashable:
    return build_kernel(params), _is_centered(params), params["center"] == "no"


def _predict_candidates(
    problem: TrainingData, candidates: Sequence[Params], x_new: Floats, task: Task
) -> Floats:
    scaler, x = scale_features(problem, candidates[0], task)
    kernel = build_kernel(resolve_gamma(candidates[0], x))
    intercept = _compute_intercept(problem, candidates[0])
    y = problem.y - intercept
    try:
        system = _build_linear_system(kernel, x, y, problem, task)
    except InputError:
        return np.full((len(candidates), len(x_new)), np.nan)
    columns = []
    for params in candidates:
        task.check_cancelled()
        coef = system.solve_coef(_resolve_alpha(params, kernel, x, y, problem), task)
        columns.append(np.full(len(system.rhs), np.nan) if coef is None else coef)
    return (
        KernelExpansion(kernel, system.centers, np.column_stack(columns))(scaler(x_new), task).T + intercept
    )


def _resolve_logistic_alpha(params: Params, kernel: Kernel, scaled: TrainingData, task: Task) -> float:
    return (
        select_logistic_alpha(kernel, scaled, task) if params["alpha"] == "auto" else float(params["alpha"])
    )


def _fit_logistic(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    scaler, x = scale_features(problem, params, task)
    params, has_intercept = resolve_gamma(params, x), params["center"] != "no"
    kernel, scaled = build_kernel(params), replace(problem, x=x)
    path = KernelLogisticPath(kernel, scaled, has_intercept, task)
    alpha = _resolve_logistic_alpha(params, kernel, scaled, task.create_subtask(0, 0.5))
    try:
        intercept, expansion, converged = path.solve_alpha(alpha, FIT_TOLERANCE)
    except np.linalg.LinAlgError as error:
        raise _build_conditioning_error(alpha) from error
    return FittedModel(
        scaler.to_state() | expansion.to_state() | {"level": np.array(intercept)},
        {**params, "alpha": alpha, "center": "yes" if has_intercept else "no"},
        _get_warnings(problem, expansion, x) + (() if converged else (CONVERGENCE_WARNING,)),
        converged,
    )


def _predict_logistic_candidates(
    problem: TrainingData, candidates: Sequence[Params], x_new: Floats, task: Task
) -> Floats:
    scaler, x = scale_features(problem, candidates[0], task)
    kernel, scaled = build_kernel(resolve_gamma(candidates[0], x)), replace(problem, x=x)
    log_odds = np.full((len(candidates), len(x_new)), np.nan)
    try:
        path = KernelLogisticPath(kernel, scaled, candidates[0]["center"] != "no", task)
    except InputError:
        return log_odds
    alphas = [
        _resolve_logistic_alpha(params, kernel, scaled, task.without_progress()) for params in candidates
    ]
    solutions = {}
    with suppress(np.linalg.LinAlgError):
        for index in np.argsort(alphas)[::-1]:
            solutions[index] = path.solve_alpha(alphas[index], SEARCH_TOLERANCE)
    if solutions:
        intercepts, expansions, _ = zip(*solutions.values(), strict=True)
        stacked = replace(expansions[0], coef=np.column_stack([expansion.coef for expansion in expansions]))
        log_odds[list(solutions)] = (stacked(scaler(x_new), task) + intercepts).T
    return log_odds


def _predict_leave_one_out(problem: TrainingData, params: Params, task: Task) -> Floats | None:
    """Return exact leave-one-out predictions, or None if scaling, a parameter or the mean is estimated.

    Also return None above `MAX_EXACT_ROWS`, or if the system is ill-conditioned.
    """
    has_auto_params = params["alpha"] == "auto" or (
        params["gamma"] == "scale" and params["kernel"] != "linear"
    )
    if has_auto_params or problem.scale != "none" or _is_centered(params) or len(problem.y) > MAX_EXACT_ROWS:
        return None
    sqrt_weights = np.sqrt(problem.row_weights)
    gram = _compute_weighted_kernel(build_kernel(resolve_gamma(params, problem.x)), problem.x, sqrt_weights)
    if not np.trace(gram) < 1e11 * params["alpha"]:
        return None
    gram[np.diag_indices_from(gram)] += params["alpha"]
    whitening = invert_lower(compute_cholesky(gram, task), task)
    residuals: Floats = (
        (whitening @ (sqrt_weights * problem.y)) @ whitening / np.einsum("ij,ij->j", whitening, whitening)
    )
    return problem.y - residuals / sqrt_weights


def _get_search_space(problem: TrainingData, params: Params) -> Grid:
    x = scale_features(problem, params, Task(jobs=1))[1]
    resolved = resolve_gamma(params, x)
    kernel_scale = (
        float(np.mean(build_kernel({**resolved, "degree": 1}).compute_diagonal(x) * problem.row_weights))
        or 1.0
    )
    space: dict[str, Sequence[object]] = {
        "alpha": build_relative_grid(kernel_scale, (1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100))
    }
    if params["alpha"] == "auto":
        space["center"] = ["yes"]
    if params["kernel"] == "poly":
        space["degree"] = [1, 2, 3, 4, *([5, 6, 8] if x.shape[1] <= 3 else [])]
    if params["kernel"] == "rbf":
        space["gamma"] = build_relative_grid(
            resolved["gamma"], (0.1, 0.3, 1, 3, *([10, 30] if x.shape[1] <= 3 else []))
        )
    return space


def _count_script_components(fitted: FittedModel) -> int:
    return min(max(2 * len(fitted.state["coef"]), INDUCING_POINT_COUNT), 2_000)


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    params, is_exact = fitted.params, _is_exact(build_kernel(fitted.params), problem)
    imports: tuple[str, ...] = ("from sklearn.kernel_ridge import KernelRidge",)
    model = f"KernelRidge(alpha={params['alpha']!r}, {format_kernel_arguments(params)})"
    features_code, lines, caveat = "scale(X)", [], ""
    if len(problem.y) > MAX_EXACT_ROWS:
        imports = (_NYSTROEM_IMPORT, "from sklearn.linear_model import Ridge")
        component_count = _count_script_components(fitted)
        lines = [
            f"basis = Nystroem({format_kernel_arguments(params)}, n_components={component_count}, "
            "random_state=0).fit(scale(X))"
        ]
        model = f"Ridge(alpha={params['alpha']!r}, fit_intercept=False)"
        features_code = "basis.transform(scale(X))"
        caveat = _SAMPLING_CAVEAT
    lines += [
        f"level = {'np.average(y, weights=weights)' if params['center'] == 'yes' else 0}",
        f"model = {model}",
        f"model.fit({features_code}, y - level, sample_weight=weights)",
        f"return lambda X, offset: level + model.predict({features_code})",
    ]
    body = build_scaling_script(get_kernel_scaling(problem, params)) + "\n".join(lines)
    return ScriptTemplate((SCALING_IMPORT, *imports), body, caveat, is_randomized=not is_exact)


def _build_logistic_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    params, row_count = fitted.params, len(problem.y)
    is_sampled = row_count > kernel_logistic.MAX_EXACT_ROWS
    # With every row as a component, the features reproduce the kernel exactly.
    component_count = _count_script_components(fitted) if is_sampled else "len(X)"
    body = (
        f"basis = Nystroem({format_kernel_arguments(params)}, n_components={component_count}, "
        "random_state=0)\n"
        f"model = LogisticRegression(alpha={params['alpha']!r}, fit_intercept={params['center'] == 'yes'}, "
        'solver="newton-cholesky", tol=1e-10)\n'
        "model.fit(basis.fit_transform(scale(X)), y, sample_weight=weights)\n"
        "return lambda X, offset: model.predict_proba(basis.transform(scale(X)))[:, 1]"
    )
    return ScriptTemplate(
        (SCALING_IMPORT, _NYSTROEM_IMPORT, "from sklearn.linear_model import LogisticRegression"),
        build_scaling_script(get_kernel_scaling(problem, params)) + body,
        _SAMPLING_CAVEAT if is_sampled else "",
        is_randomized=not _is_exact(build_kernel(params), problem),
    )


def _estimate_cost(shape: DataSummary, params: Params) -> float:
    monomial_count = build_kernel({**params, "gamma": 1.0}).count_monomials(shape.column_count)
    basis_size = min(
        monomial_count, shape.row_count if shape.row_count <= MAX_EXACT_ROWS else 1.5 * INDUCING_POINT_COUNT
    )
    return 0.02 + shape.row_count * basis_size * (1e-8 + 1.5e-11 * basis_size)


_LEAST_SQUARES_SPEC = ModelSpec(
    id="kernel_ridge",
    name="Kernel ridge",
    family="Kernels",
    description="Fits smooth curves and interactions without your naming them. It is sensitive to outliers "
    "in the target, and has no coefficients to read.",
    objective="Squared error plus alpha times the function's squared norm in the kernel's space. For a "
    "yes/no target it is kernel logistic regression: the function is the log odds, the deviance replaces "
    "the squared error, and there is an unpenalised intercept unless center is no.",
    complexity=60,
    params=(
        Param(
            "kernel",
            "choice",
            "poly",
            "Kernel",
            "The kind of curve: a polynomial, local bumps of any shape (rbf), or a straight line.",
            choices=("poly", "rbf", "linear"),
        ),
        Param(
            "alpha",
            "float",
            "auto",
            "Penalty",
            "Higher values give a smoother curve; auto takes the one that best predicts rows "
            "from the others.",
            choices=("auto",),
            min_value=0,
            exclusive="low",
            slider_range=(1e-5, 1e3),
            log_scale=True,
            simpler_end="high",
        ),
        DEGREE,
        GAMMA,
        COEF0,
        Param(
            "center",
            "choice",
            "auto",
            "Shrink towards the mean",
            "Whether the penalty pulls predictions to the target's mean or, as in scikit-learn, to zero; "
            "auto means zero only if you set the penalty.",
            choices=("auto", "yes", "no"),
            is_advanced=True,
        ),
    ),
    fit=_fit_kernel_ridge,
    predict=_predict_kernel_ridge,
    estimate_cost=_estimate_cost,
    build_script=_build_script,
    tags=Tags(supports_weights=True),
    get_search_space=_get_search_space,
    predict_leave_one_out=_predict_leave_one_out,
    batch_predictor=BatchPredictor(_get_batch_key, _predict_candidates),
)
SPEC = add_logistic_variant(
    _LEAST_SQUARES_SPEC,
    replace(
        _LEAST_SQUARES_SPEC,
        fit=_fit_logistic,
        estimate_cost=lambda shape, params: 5 * _estimate_cost(shape, params),
        build_script=_build_logistic_script,
        batch_predictor=BatchPredictor(_get_batch_key, _predict_logistic_candidates),
    ),
    "Kernel logistic regression",
)
