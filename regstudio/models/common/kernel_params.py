"""Parameters and preprocessing shared by the kernel, nearest-neighbor and neural network models."""

from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.limits import require_memory
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common.scaling import Scaler, ScalingMethod, fit_scaler, resolve_scaling
from regstudio.models.spec import TrainingData
from regstudio.solvers.kernel.kernel_functions import Kernel
from regstudio.solvers.linalg.row_blocks import map_blocks

# Peak number of copies of the scaled design matrix that these models hold in memory.
_PEAK_COPY_COUNT = 4
# Kernel ridge uses inducing points if both limits are exceeded.
MAX_EXACT_ROWS = 3_000
MAX_EXACT_MONOMIALS = 1_400
INDUCING_POINT_COUNT = 600

GAMMA = Param(
    "gamma",
    "float",
    "scale",
    "Gamma",
    "How quickly a row's influence fades with distance, so higher is more wiggly; scale and auto "
    "set it from the number of columns.",
    choices=("scale", "auto"),
    min_value=0,
    max_value=1e30,
    exclusive="low",
    slider_range=(1e-3, 100),
    log_scale=True,
    depends_on={"kernel": ("rbf", "poly")},
    simpler_end="low",
)
DEGREE = Param(
    "degree",
    "int",
    3,
    "Degree",
    "The highest power of the predictors, and of their products, that the curve may use.",
    min_value=1,
    max_value=20,
    slider_range=(1, 8),
    depends_on={"kernel": ("poly",)},
    simpler_end="low",
)
COEF0 = Param(
    "coef0",
    "float",
    1.0,
    "Weight of lower powers",
    "At 0 only terms of the highest power are used, and higher values favour the lower powers.",
    min_value=0,
    max_value=1e6,
    slider_range=(0, 5),
    is_advanced=True,
    depends_on={"kernel": ("poly",)},
)


def get_kernel_scaling(problem: TrainingData, params: Params) -> ScalingMethod:
    """Return the scaling method. The default clips outliers, unless the kernel is meant to extrapolate."""
    return resolve_scaling(
        problem, "standard" if params.get("kernel") in ("linear", "periodic") else "fenced"
    )


def scale_features(problem: TrainingData, params: Params, task: Task) -> tuple[Scaler, Floats]:
    x = problem.x
    require_memory(_PEAK_COPY_COUNT * x.nbytes, "This model", "Use fewer rows or columns, or a linear model.")
    scaler = fit_scaler(x, get_kernel_scaling(problem, params), task)
    return scaler, map_blocks(lambda rows: scaler(x[rows]), x.shape, task.without_progress(), x.shape[1])


def permute_row_indices(problem: TrainingData) -> Ints:
    """Return a seeded permutation of the rows, so that distance ties do not depend on the file's order."""
    return np.random.default_rng(problem.seed).permutation(len(problem.y))


def normalize_weights(problem: TrainingData) -> Floats:
    weights = problem.row_weights
    normalized: Floats = weights / weights.mean()
    return normalized


def compute_mean_and_std(y: Floats) -> tuple[float, float]:
    """Return the mean and standard deviation of `y`, using 1 as the latter if `y` is constant."""
    return float(y.mean()), float(y.std()) if y.max() > y.min() else 1.0


def compute_rms_distance(x: Floats) -> float:
    """Return the root mean squared distance of the rows from their mean, or 1 if it is zero."""
    return float(np.sqrt(x.var(axis=0).sum())) or 1.0


def resolve_gamma(params: Params, x: Floats) -> Params:
    """Return `params` with a `gamma` of "scale" or "auto" resolved as in scikit-learn.

    The value is rounded so that both options are exactly equal on standardized columns.
    """
    if not isinstance(params["gamma"], str):
        return params
    variance = float(x.var()) if params["gamma"] == "scale" else 1.0
    return {**params, "gamma": float(f"{1 / (x.shape[1] * (variance or 1.0)):.11g}")}


def build_kernel(params: Params) -> Kernel:
    if params["kernel"] == "linear":
        return Kernel("poly")
    rbf = Kernel("rbf", params["gamma"])
    return (
        rbf
        if params["kernel"] == "rbf"
        else replace(rbf, name="poly", degree=params["degree"], coef0=params["coef0"])
    )


def has_primal_form(kernel: Kernel, row_count: int, column_count: int) -> bool:
    """Return whether `kernel` has few enough monomials to use them as explicit features."""
    return kernel.count_monomials(column_count) <= min(0.6 * row_count, MAX_EXACT_MONOMIALS)


def format_kernel_arguments(params: Params) -> str:
    """Return the kernel parameters as keyword-argument code for a scikit-learn estimator."""
    names = ["kernel", *(param.name for param in (GAMMA, DEGREE, COEF0) if param.is_applicable(params))]
    return ", ".join(f"{name}={params[name]!r}" for name in names)


def validate_kernel_magnitude(kernel: Kernel, x: Floats, max_value: float) -> None:
    with np.errstate(over="ignore"):
        if not kernel.compute_diagonal(x).max() < max_value:
            raise InputError(
                "The kernel's values are too large to compute with. Scale the predictors, or lower "
                "gamma or the degree.",
                code="numerical_failure",
            )


def get_uncentered_warnings(problem: TrainingData, kernel: Kernel, x: Floats) -> list[str]:
    """Return a warning if a polynomial kernel gets an unscaled column whose mean dominates its variation.

    A timestamp is the typical case.
    """
    if kernel.name != "poly" or problem.scale != "none":
        return []
    std = x.std(axis=0)
    return [
        f"'{problem.names[j]}' is so far from zero, for its spread, that this kernel can miss its effect. "
        "Scale the predictors."
        for j in np.flatnonzero((np.abs(x.mean(axis=0)) > 1e3 * std) & (np.ptp(x, axis=0) > 0))[:1]
    ]


def build_relative_grid(value: float, factors: tuple[float, ...]) -> list[float]:
    """Return `value` times each of `factors`, unrounded so that the search is independent of units."""
    return [value * factor for factor in factors]
