"""Gaussian process hyperparameters, and the initial points for optimizing those set to "auto"."""

from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.params import Param, Params
from regstudio.models.common.kernel_params import compute_rms_distance
from regstudio.models.common.scaling import Scaler
from regstudio.solvers.kernel.gaussian_process import GaussianProcess, estimate_periods
from regstudio.solvers.kernel.kernel_functions import Kernel

_MAX_LENGTH_SCALES = 100


def _make_auto_param(
    name: str, label: str, help_text: str, slider_range: tuple[float, float], *kernels: str
) -> Param:
    depends_on = {"kernel": kernels} if kernels else {}
    return Param(
        name,
        "float",
        "auto",
        label,
        f"{help_text}; auto takes the likeliest.",
        ("auto",),
        1e-100,
        1e100,
        slider_range=slider_range,
        log_scale=True,
        is_advanced=not kernels,
        depends_on=depends_on,
    )


_NONLINEAR_KERNELS = ("rbf", "matern", "periodic")
PROCESS_PARAMS = (
    Param(
        "kernel",
        "choice",
        "rbf",
        "Kernel",
        "The kind of curve: very smooth (rbf), rougher (matern), straight, or repeating along the column "
        "with the strongest cycle.",
        choices=("rbf", "matern", "linear", "periodic"),
    ),
    replace(
        _make_auto_param(
            "length_scale",
            "Length scale",
            "How far apart, in scaled units, two rows can be and still be alike",
            (0.02, 50),
            *_NONLINEAR_KERNELS,
        ),
        simpler_end="high",
    ),
    _make_auto_param(
        "period",
        "Period",
        "The distance after which the pattern repeats, in the column's own units",
        (0.1, 1e3),
        "periodic",
    ),
    Param(
        "per_column",
        "bool",
        False,
        "Length scale per column",
        "Learns how much each column matters, which helps when some are irrelevant and takes longer.",
        depends_on={"kernel": _NONLINEAR_KERNELS, "length_scale": ("auto",)},
        simpler_end="low",
    ),
    Param(
        "nu",
        "choice",
        "1.5",
        "Smoothness",
        "2.5 gives a smoother curve than 1.5.",
        choices=("1.5", "2.5"),
        is_advanced=True,
        depends_on={"kernel": ("matern",)},
    ),
    _make_auto_param(
        "signal_variance",
        "Signal variance",
        "How far the curve strays from the mean, in the target's units squared",
        (1e-3, 1e6),
    ),
    _make_auto_param(
        "noise_variance",
        "Noise variance",
        "How far rows scatter around the curve, in the target's units squared",
        (1e-4, 1e6),
    ),
)


def build_process_kernel(params: Params) -> Kernel:
    if params["kernel"] == "linear":
        return Kernel("poly", coef0=1.0)
    return Kernel("matern" if params["kernel"] == "matern" else "rbf", 0.5, nu=float(params["nu"]))


def _has_per_column_length_scales(params: Params) -> bool:
    return bool(params["per_column"] and params["length_scale"] == "auto" and params["kernel"] != "linear")


def get_process_incompatibility(column_count: int, params: Params) -> str | None:
    if _has_per_column_length_scales(params) and column_count > _MAX_LENGTH_SCALES:
        return (
            f"A length scale per column is limited to {_MAX_LENGTH_SCALES} columns, and there are "
            f"{column_count:,}. Turn Length scale per column off, or use fewer columns."
        )
    return None


def build_initial_points(
    params: Params, x: Floats, y: Floats, y_std: float, scaler: Scaler
) -> list[GaussianProcess]:
    """Return initial points with short and long length scales, since the likelihood can be multimodal."""
    kernel, rms_distance = build_process_kernel(params), compute_rms_distance(x)
    signal = 1 / (1 + rms_distance**2) if params["kernel"] == "linear" else 1.0
    start = GaussianProcess(
        kernel,
        signal if params["signal_variance"] == "auto" else params["signal_variance"] / y_std**2,
        0.1 if params["noise_variance"] == "auto" else params["noise_variance"] / y_std**2,
        np.ones(1),
    )
    if params["kernel"] == "linear":
        return [start]
    starts = [start]
    length_scales = rms_distance * np.array([1.5, 0.5, 0.15, 0.04, 0.01][: 5 if x.shape[1] <= 2 else 3])
    if params["kernel"] == "periodic":
        cycles = [estimate_periods(column, y) for column in x.T]
        periodic_column = int(np.argmax([strength for strength, _ in cycles]))
        periods = (
            cycles[periodic_column][1]
            if params["period"] == "auto"
            else [params["period"] / scaler.scale[periodic_column]]
        )
        starts = [replace(start, periodic_column=periodic_column, period=period) for period in periods]
        length_scales = np.array([1.0, 2.5]) * np.sqrt(x.shape[1])
    if params["length_scale"] != "auto":
        length_scales = np.array([params["length_scale"]])
    scale_count = x.shape[1] if _has_per_column_length_scales(params) else 1
    return [
        replace(start, lengths=np.full(scale_count, length_scale))
        for start in starts
        for length_scale in length_scales
    ]


def list_free_fields(params: Params) -> list[str]:
    """Return the names of the `GaussianProcess` fields to optimize: those whose parameter is "auto"."""
    field_by_param = {
        "signal_variance": "signal",
        "noise_variance": "noise",
        "period": "period",
        "length_scale": "lengths",
    }
    return [
        field_by_param[param.name]
        for param in PROCESS_PARAMS
        if param.name in field_by_param and param.is_applicable(params) and params[param.name] == "auto"
    ]
