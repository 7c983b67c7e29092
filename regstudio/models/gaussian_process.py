"""Gaussian process regression, with hyperparameters that maximize the marginal likelihood."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import NormalDist
from typing import Literal

import numpy as np

from regstudio.core.arrays import Array, Floats
from regstudio.core.batching import map_rows, sample_rows
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.common.gaussian_process_params import (
    PROCESS_PARAMS,
    build_initial_points,
    build_process_kernel,
    get_process_incompatibility,
    list_free_fields,
)
from regstudio.models.common.kernel_params import (
    compute_mean_and_std,
    get_kernel_scaling,
    get_uncentered_warnings,
    normalize_weights,
    scale_features,
)
from regstudio.models.common.scaling import SCALING_IMPORT, Scaler, build_scaling_script
from regstudio.models.outputs import Curve, Importance, LabeledValue, Output
from regstudio.models.spec import (
    DataSummary,
    FittedModel,
    Grid,
    ModelInput,
    ModelSpec,
    ScriptTemplate,
    TrainingData,
)
from regstudio.models.tags import Tags
from regstudio.solvers.kernel.gaussian_process import (
    GaussianProcess,
    compute_marginal_likelihood,
    maximize_marginal_likelihood,
)
from regstudio.solvers.kernel.inducing_points import (
    InducingPoints,
    build_normal_equations,
    select_inducing_points,
)
from regstudio.solvers.kernel.kernel_functions import KernelExpansion
from regstudio.solvers.linalg.cholesky import (
    compute_cholesky,
    invert_lower,
    multiply_by_transpose,
    solve_factored,
)

MAX_EXACT_ROWS = 2_000
_TUNING_SAMPLE_SIZE = 1_000
_INDUCING_POINT_COUNT = 640


def _compute_inducing_posterior(
    process: GaussianProcess, x: Floats, y: Floats, weights: Floats, seed: int, task: Task
) -> dict[str, Array]:
    kernel, embedded = process.kernel, process.embed_rows(x)
    if kernel.name == "poly":
        # The origin and the unit vectors span the feature space of a linear kernel exactly.
        centers = np.eye(x.shape[1] + 1, x.shape[1])
        inducing = InducingPoints(
            kernel, centers, invert_lower(compute_cholesky(kernel.compute_matrix(centers, centers)))
        )
    else:
        inducing = select_inducing_points(kernel, embedded, _INDUCING_POINT_COUNT, seed, task)
    gram, rhs = build_normal_equations(
        inducing.compute_features, len(inducing.centers), embedded, y, weights, task
    )
    noise_ratio = process.compute_noise_ratio(kernel.compute_diagonal(embedded))
    gram[np.diag_indices_from(gram)] += noise_ratio + 1e-14 * np.diagonal(gram)
    lower = compute_cholesky(gram)
    coef = solve_factored(lower, rhs) @ inducing.whitening
    # Both factors are triangular, so one square matrix stores them, with one diagonal kept separately.
    factors = np.tril(inducing.whitening, -1) + lower.T
    return {
        "centres": inducing.centers,
        "coef": coef,
        "factors": factors,
        "whitening": np.diagonal(inducing.whitening).copy(),
    }


def _fit_gaussian_process(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    if reason := get_process_incompatibility(problem.x.shape[1], params):
        raise InputError(reason, code="incompatible_model")
    scaler, x = scale_features(problem, params, task)
    y_mean, y_std = compute_mean_and_std(problem.y)
    y, weights = (problem.y - y_mean) / y_std, normalize_weights(problem)
    is_exact = len(x) <= MAX_EXACT_ROWS
    indices = sample_rows(len(x), MAX_EXACT_ROWS if is_exact else _TUNING_SAMPLE_SIZE, problem.seed)
    try:
        initial_points = build_initial_points(params, x[indices], y[indices], y_std, scaler)
        evidence, history, converged = maximize_marginal_likelihood(
            initial_points,
            list_free_fields(params),
            x[indices],
            y[indices],
            weights[indices],
            task.create_subtask(0, 1 if is_exact else 0.5),
        )
        process = evidence.process
        if is_exact:
            posterior = {
                "centres": process.embed_rows(x),
                "coef": solve_factored(evidence.lower, y),
                "weights": weights,
            }
        else:
            posterior = _compute_inducing_posterior(
                process, x, y, weights, problem.seed, task.create_subtask(0.5, 1)
            )
    except np.linalg.LinAlgError:
        raise InputError(
            "The Gaussian process cannot be solved accurately with "
            f"a noise variance of {params['noise_variance']}. Raise it, or scale the predictors.",
            code="numerical_failure",
        ) from None
    warnings = get_uncentered_warnings(problem, process.kernel, x)
    if not is_exact:
        warnings.append(
            f"With more than {MAX_EXACT_ROWS:,} rows the fit is an approximation: its settings were learnt "
            f"from {len(indices):,} random rows, and every row was then fitted through "
            f"{len(posterior['coef']):,} inducing points."
        )
    if not converged:
        warnings.append(
            "The search for the likeliest settings did not converge. Set the length scale or the noise."
        )
    fitted_params = {"signal_variance": process.signal * y_std**2, "noise_variance": process.noise * y_std**2}
    if len(process.lengths) == 1 and params["kernel"] != "linear":
        fitted_params["length_scale"] = process.lengths[0]
    if process.periodic_column is not None:
        fitted_params["period"] = process.period * scaler.scale[process.periodic_column]
    state = {
        "target": np.array([y_mean, y_std]),
        "settings": np.array([process.signal, process.noise, process.period]),
        "lengths": process.lengths,
        "cyclic": np.array(-1 if process.periodic_column is None else process.periodic_column),
        "log_likelihoods": np.array(history) - len(indices) * np.log(y_std),
    }
    return FittedModel(
        scaler.to_state() | posterior | state,
        {**params, **{name: float(value) for name, value in fitted_params.items() if params[name] == "auto"}},
        tuple(warnings),
        converged,
        y_mean + y_std * (evidence.kernel_matrix @ posterior["coef"]) if is_exact else None,
    )


def _load_process(fitted: FittedModel) -> GaussianProcess:
    signal, noise, period = fitted.state["settings"].tolist()
    periodic_column = int(fitted.state["cyclic"])
    return GaussianProcess(
        build_process_kernel(fitted.params),
        signal,
        noise,
        fitted.state["lengths"],
        None if periodic_column < 0 else periodic_column,
        period,
    )


def _embed_rows(fitted: FittedModel, x: Floats) -> Floats:
    return _load_process(fitted).embed_rows(Scaler.from_state(fitted.state)(x))


def _predict_gaussian_process(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    y_mean, y_std = fitted.state["target"].tolist()
    expansion = KernelExpansion.from_state(build_process_kernel(fitted.params), fitted.state)
    predictions: Floats = y_mean + y_std * expansion(_embed_rows(fitted, inputs.x), task)
    return predictions


@lru_cache(maxsize=1)
def _compute_variance_factors(fitted: FittedModel) -> tuple[Floats, Floats | None]:
    """Return the whitening matrix and the posterior factor that determine the predictive variance.

    The first gives the reduction of the prior variance. The second adds the posterior variance at the
    inducing points, and is None for an exact fit.
    """
    state, process = fitted.state, _load_process(fitted)
    if "factors" in state:
        whitening = np.tril(state["factors"], -1) + np.diag(state["whitening"])
        return whitening, np.sqrt(process.noise / process.signal) * invert_lower(np.triu(state["factors"]).T)
    unit_process = replace(process, lengths=np.ones(1), periodic_column=None)
    evidence = compute_marginal_likelihood(
        unit_process, state["centres"], state["coef"], state["weights"], Task(jobs=1)
    )
    return invert_lower(evidence.lower), None


def _compute_interval(
    fitted: FittedModel, inputs: ModelInput, level: float, kind: Literal["mean", "prediction"]
) -> tuple[Floats, Floats]:
    process, centers = _load_process(fitted), fitted.state["centres"]
    whitening, posterior_factor = _compute_variance_factors(fitted)

    def compute_relative_variance(rows: Floats) -> Floats:
        whitened = multiply_by_transpose(process.kernel.compute_matrix(rows, centers), whitening)
        relative_variance: Floats = np.maximum(
            process.kernel.compute_diagonal(rows) - (whitened**2).sum(axis=1), 0
        )
        if posterior_factor is not None:
            relative_variance += (multiply_by_transpose(whitened, posterior_factor) ** 2).sum(axis=1)
        return relative_variance

    task = Task(jobs=1)
    variance = process.signal * map_rows(
        compute_relative_variance, _embed_rows(fitted, inputs.x), len(centers), task
    )
    std = np.sqrt(variance + (process.noise if kind == "prediction" else 0)) * fitted.state["target"][1]
    mean = _predict_gaussian_process(fitted, inputs, task)
    half_width = NormalDist().inv_cdf((1 + level) / 2) * std
    return mean - half_width, mean + half_width


def _get_search_space(problem: TrainingData, params: Params) -> Grid:
    space: dict[str, Sequence[object]] = {}
    if params["kernel"] in ("rbf", "matern"):
        space["kernel"] = ["rbf", "matern"]
    if params["kernel"] != "linear" and params["length_scale"] == "auto" and 1 < problem.x.shape[1] <= 30:
        space["per_column"] = [False, True]
    return space


def _compute_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    process, history = _load_process(fitted), fitted.state["log_likelihoods"]
    sample_note = (
        "" if len(problem.y) <= MAX_EXACT_ROWS else f" It is that of {_TUNING_SAMPLE_SIZE:,} random rows."
    )
    outputs: list[Output] = [
        LabeledValue(
            "Log marginal likelihood",
            float(history[-1]),
            "How probable these settings make the data; higher is better." + sample_note,
        ),
        LabeledValue(
            "Noise",
            fitted.params["noise_variance"] ** 0.5,
            "The standard deviation of the scatter that the curve cannot explain.",
        ),
    ]
    if len(history) > 1:
        caption = "The settings are adjusted until the loss stops falling." + sample_note
        steps = np.arange(len(history), dtype=float)
        outputs.append(
            Curve(
                "Loss while choosing the settings",
                "Step",
                "Negative log marginal likelihood",
                steps,
                {"Loss": -history},
                caption,
            )
        )
    if process.periodic_column is not None:
        outputs.append(
            LabeledValue(
                f"Period of {problem.names[process.periodic_column]}",
                fitted.params["period"],
                "The distance after which the pattern repeats, in that column's units.",
            )
        )
    if len(process.lengths) > 1:
        nonconstant_mask = np.ptp(problem.x, axis=0) > 0
        outputs.append(Importance(nonconstant_mask / process.lengths, "Inverse length scale"))
    return outputs


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    process, kernel_name = _load_process(fitted), fitted.params["kernel"]
    length_scales = process.lengths.tolist() if len(process.lengths) > 1 else float(process.lengths[0])
    kernel_code = {"linear": "DotProduct(1.0)", "matern": f"Matern(1.0, nu={fitted.params['nu']})"}.get(
        kernel_name, "RBF(1.0)"
    )
    lines = ["def embed(X):", f"    return scale(X) / {length_scales}"]
    if process.periodic_column is not None:
        lines[1:] = [
            "    rows = scale(X).astype(complex)",
            f"    turns = rows[:, {process.periodic_column}] / {float(process.period)!r}",
            f"    rows[:, {process.periodic_column}] = np.exp(2j * np.pi * turns)",
            f"    rows /= {length_scales}",
            "    return np.hstack([rows.real, rows.imag])",
        ]
    is_exact = len(problem.y) <= MAX_EXACT_ROWS
    lines += [
        f"noise = np.full(len(y), {process.noise!r})",
        "if weights is not None:",
        "    noise *= weights.mean() / weights",
        "rows = slice(None)" if is_exact else "rows = np.random.default_rng(0).permutation(len(y))[:5000]",
        f"kernel = {process.signal!r} * kernels.{kernel_code}",
        "model = GaussianProcessRegressor(kernel, alpha=noise[rows], optimizer=None, normalize_y=True)",
        "model.fit(embed(X)[rows], y[rows])",
        "return lambda X, offset: model.predict(embed(X))",
    ]
    return ScriptTemplate(
        (SCALING_IMPORT, "from sklearn.gaussian_process import GaussianProcessRegressor, kernels"),
        build_scaling_script(get_kernel_scaling(problem, fitted.params)) + "\n".join(lines),
        "" if is_exact else "The script fits up to 5,000 rows exactly, and RegStudio all rows approximately.",
        is_randomized=not is_exact,
    )


def _estimate_cost(shape: DataSummary, params: Params) -> float:
    row_count = shape.row_count if shape.row_count <= MAX_EXACT_ROWS else _TUNING_SAMPLE_SIZE
    return (
        0.005
        + row_count**2 * (1.5e-7 + 1.5e-10 * row_count)
        + (0 if row_count == shape.row_count else 3e-5 * shape.row_count)
    )


SPEC = ModelSpec(
    id="gaussian_process",
    name="Gaussian process",
    family="Kernels",
    description="A smooth curve that sets its own flexibility and says how unsure it is, at its best on up "
    "to a few thousand rows. It handles jumps and outliers poorly.",
    objective="The posterior mean under a Gaussian process around the target's mean, plus noise, with the "
    "settings that maximise the marginal likelihood.",
    complexity=72,
    params=PROCESS_PARAMS,
    fit=_fit_gaussian_process,
    predict=_predict_gaussian_process,
    estimate_cost=_estimate_cost,
    build_script=_build_script,
    tags=Tags(supports_weights=True),
    get_incompatibility=lambda shape, params: get_process_incompatibility(shape.column_count, params),
    get_search_space=_get_search_space,
    compute_outputs=_compute_outputs,
    compute_interval=_compute_interval,
)
