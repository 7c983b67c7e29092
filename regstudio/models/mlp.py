"""Multilayer perceptron regression."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common.inner_cv import group_dependent_rows
from regstudio.models.common.kernel_params import (
    build_relative_grid,
    compute_mean_and_std,
    get_kernel_scaling,
    normalize_weights,
    scale_features,
)
from regstudio.models.common.ramp_encoding import RampEncoder, build_ramp_script, fit_ramp_encoder
from regstudio.models.common.row_losses import compute_row_losses
from regstudio.models.common.scaling import SCALING_IMPORT, Scaler, build_scaling_script
from regstudio.models.outputs import Curve, Output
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
from regstudio.solvers.neural.mlp import (
    TrainedNetwork,
    TrainingConfig,
    compute_n_iter_no_change,
    predict_network,
    train_network,
)

_MAX_LAYERS = 8
_MAX_UNITS = 1_024
_VALIDATION_FRACTION = 0.1
_MIN_ROWS_FOR_VALIDATION = 50
_INVALID_LAYERS_MESSAGE = (
    f"Layers must be up to {_MAX_LAYERS} whole numbers from 1 to {_MAX_UNITS:,}, such as 100 or 64x32."
)
_AUTO_BIN_COUNT = 8
# Bins multiply the width of the input, so wider and larger tables get none.
_MAX_BINNED_COLUMNS = 64
_MAX_BINNED_CELLS = 4_000_000
_MAX_AVERAGED_ROWS = 100_000
_MIN_WIDE_NETWORK_ROWS = 15_000
_REGRESSOR_SCRIPT = """\
center, spread = y.mean(), y.std() or 1
for model in models:
    model.fit(encode(X), (y - center) / spread, sample_weight=weights)
return lambda X, offset: center + spread * np.mean([model.predict(encode(X)) for model in models], axis=0)"""
_CLASSIFIER_SCRIPT = """\
for model in models:
    model.fit(encode(X), y, sample_weight=weights)
return lambda X, offset: np.mean([model.predict_proba(encode(X))[:, 1] for model in models], axis=0)"""


def _parse_layer_sizes(params: Params) -> list[int]:
    """Return the hidden layer sizes, or an empty list if `hidden_layer_sizes` is invalid."""
    tokens = re.split(r"[\s,;x×]+", str(params["hidden_layer_sizes"]).strip("()[], "))
    is_valid = all(re.fullmatch(r"[0-9]{1,4}", token) and 1 <= int(token) <= _MAX_UNITS for token in tokens)
    return [int(token) for token in tokens] if is_valid and len(tokens) <= _MAX_LAYERS else []


def _compute_alpha_scale(y_std: float, params: Params) -> float:
    """Return the alpha on the original target that is equivalent to alpha=1 on the standardized target.

    A ReLU network's output scales with each layer's weights, and the L2 penalty is lowest when all layers
    are scaled equally.
    """
    return float(y_std ** (2 - 2 / (len(_parse_layer_sizes(params)) + 1)))


def _compute_target_scaling(problem: TrainingData) -> tuple[float, float]:
    """Return the center and scale that standardize the target. A binary target stays 0 and 1."""
    return (0.0, 1.0) if problem.target_type == "binary" else compute_mean_and_std(problem.y)


def _resolve_architecture(row_count: int, numeric_count: int, params: Params) -> Params:
    """Return `params` with "auto" resolved for the layers, the bins and the number of networks."""
    settings: dict[str, object] = {"n_bins": 0, "n_networks": 1}
    if params["hidden_layer_sizes"] == "auto":
        has_bins = numeric_count <= _MAX_BINNED_COLUMNS and row_count * numeric_count <= _MAX_BINNED_CELLS
        is_averaged = row_count <= _MAX_AVERAGED_ROWS
        settings = {
            "hidden_layer_sizes": "128x64"
            if is_averaged and row_count >= _MIN_WIDE_NETWORK_ROWS
            else "64x32",
            "n_bins": _AUTO_BIN_COUNT if has_bins else 0,
            "n_networks": 2 if is_averaged else 1,
        }
    return {**params, **{name: value for name, value in settings.items() if params[name] == "auto"}}


def _resolve_params(problem: TrainingData, params: Params) -> Params:
    params = _resolve_architecture(len(problem.y), int(np.count_nonzero(~problem.categorical_mask)), params)
    if not _parse_layer_sizes(params):
        raise InputError(_INVALID_LAYERS_MESSAGE, code="invalid_option")
    row_count, y_std = len(problem.y), _compute_target_scaling(problem)[1]
    batch_size = (
        int(np.clip(row_count // 10, 32, 128)) if params["batch_size"] == "auto" else params["batch_size"]
    )
    auto_alpha = min(batch_size, row_count) / row_count * _compute_alpha_scale(y_std, params)
    if problem.target_type == "binary":
        # The log loss punishes overconfidence, so held-out rows favor a stronger penalty.
        auto_alpha *= 2
    return {
        **params,
        "batch_size": batch_size,
        "alpha": auto_alpha if params["alpha"] == "auto" else params["alpha"],
    }


def _has_validation_split(problem: TrainingData, params: Params) -> bool:
    return bool(params["early_stopping"]) and len(problem.y) >= _MIN_ROWS_FOR_VALIDATION


def _has_failed(network: TrainedNetwork, x: Floats, null_loss: float) -> bool:
    """Return whether training diverged, or failed to learn from very large unscaled values in `x`.

    Predicting the mean has the loss `null_loss`. That is valid for a pure-noise target, so a loss near it
    counts as a failure only if `x` has very large values.
    """
    if not np.isfinite(np.append(network.training_loss, network.validation_loss)).all():
        return True
    max_loss_ratio = 0.8 if np.abs(x).max() > 1e4 else 100
    return bool(network.training_loss[network.best_epoch - 1] > max_loss_ratio * null_loss)


def _compute_null_deviance(problem: TrainingData) -> float:
    """Return the mean deviance of the positive class's rate, which is smoothed to lie within (0, 1)."""
    rate = (problem.y.sum() + 0.5) / (len(problem.y) + 1)
    return float(2 * compute_row_losses(problem.y, np.array(rate), "binary").mean())


def _fit_mlp(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    params = _resolve_params(problem, params)
    scaler, x = scale_features(problem, params, task.create_subtask(0, 0.01))
    encoder = (
        fit_ramp_encoder(x, params["n_bins"], task.create_subtask(0.01, 0.03)) if params["n_bins"] else None
    )
    x = encoder.encode_rows(x, task.create_subtask(0.03, 0.05)) if encoder else x
    y_mean, y_std = _compute_target_scaling(problem)
    is_binary = problem.target_type == "binary"
    layer_sizes = np.array([x.shape[1], *_parse_layer_sizes(params), 1], np.int64)
    config = TrainingConfig(
        float(np.float32(params["alpha"] / _compute_alpha_scale(y_std, params))),
        params["learning_rate_init"],
        params["batch_size"],
        params["max_iter"],
        _VALIDATION_FRACTION if _has_validation_split(problem, params) else 0.0,
        is_binary,
    )
    grouped = group_dependent_rows(problem)
    groups = grouped.groups if grouped else None
    y, weights = (problem.y - y_mean) / y_std, normalize_weights(problem)
    networks = task.create_subtask(0.05, 1).map(
        lambda seed, subtask: train_network(x, y, weights, layer_sizes, config, seed, subtask, groups),
        range(problem.seed, problem.seed + params["n_networks"]),
    )
    null_loss = _compute_null_deviance(problem) if is_binary else 1.0
    if any(_has_failed(network, x, null_loss) for network in networks):
        raise InputError(
            f"The network could not learn with a learning rate of {params['learning_rate_init']:g}. "
            "Scale the predictors, or lower the learning rate.",
            code="numerical_failure",
        )
    convergence_warning = (
        f"The network did not converge: it was still improving after {params['max_iter']:,} epochs. "
        "Raise Most epochs."
    )
    # The log loss is half the deviance.
    loss_scale = 0.5 if is_binary else y_std**2
    network, converged = networks[0], all(network.converged for network in networks)
    state = {
        "weights": np.stack([network.weights for network in networks]),
        "sizes": layer_sizes,
        "target": np.array([y_mean, y_std]),
        "training_loss": network.training_loss * loss_scale,
        "validation_loss": network.validation_loss * loss_scale,
        "best_epoch": np.array(network.best_epoch),
        **({"is_logistic": np.array(True)} if is_binary else {}),
    }
    return FittedModel(
        scaler.to_state() | (encoder.to_state() if encoder else {}) | state,
        params,
        () if converged else (convergence_warning,),
        converged,
    )


def _predict_mlp(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    state = fitted.state
    x = Scaler.from_state(state)(inputs.x)
    if encoder := RampEncoder.from_state(state):
        x = encoder.encode_rows(x, task.create_subtask(0, 0.3))
    # Runs saved in project formats 1 and 2 hold one network's weights as a vector.
    networks = np.atleast_2d(state["weights"])
    outputs = np.array(
        task.create_subtask(0.3, 1).map(
            lambda weights, subtask: predict_network(weights, state["sizes"], x, subtask), networks
        )
    )
    outputs = state["target"][0] + state["target"][1] * outputs
    if "is_logistic" in state:
        from scipy.special import expit

        outputs = expit(outputs)
    predictions: Floats = outputs.sum(axis=0) / len(networks) if len(networks) else np.full(len(x), np.nan)
    return predictions


def _get_search_space(problem: TrainingData, params: Params) -> Grid:
    alpha = _resolve_params(problem, {**params, "alpha": "auto"})["alpha"]
    if len(problem.y) > 5_000:
        return {"alpha": build_relative_grid(alpha, (0.1, 0.3, 1, 3, 10))}
    return {"n_bins": [0, _AUTO_BIN_COUNT], "alpha": build_relative_grid(alpha, (0.1, 0.3, 1, 3, 10, 30))}


def _compute_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    state = fitted.state
    series = {"Training": state["training_loss"], "Validation": state["validation_loss"]}
    caption = "The network is kept as it was at the marked epoch."
    if len(state["validation_loss"]):
        caption = "The network is kept as it was when it best predicted the rows set aside for validation."
    if len(np.atleast_2d(state["weights"])) > 1:
        caption += " This is the first of the networks that are averaged."
    return [
        Curve(
            "Loss per epoch",
            "Epoch",
            "Log loss" if "is_logistic" in state else "Mean squared error",
            np.arange(1.0, len(state["training_loss"]) + 1),
            {name: loss for name, loss in series.items() if len(loss)},
            caption,
            selected_x=float(state["best_epoch"]),
        )
    ]


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    params = fitted.params
    estimator, fit_lines = (
        ("MLPClassifier", _CLASSIFIER_SCRIPT)
        if "is_logistic" in fitted.state
        else ("MLPRegressor", _REGRESSOR_SCRIPT)
    )
    # scikit-learn does not average the weights over steps, so a few validation rows give it a noisier score.
    validation_fraction = _VALIDATION_FRACTION * (2 if len(problem.y) < 500 else 1)
    body = f"""\
settings = dict(
    hidden_layer_sizes={tuple(_parse_layer_sizes(params))},
    alpha={params["alpha"] / _compute_alpha_scale(fitted.state["target"][1], params):.6g},
    batch_size=min({params["batch_size"]}, len(y) // 2 + 1),
    learning_rate_init={params["learning_rate_init"]!r},
    max_iter={params["max_iter"]},
    early_stopping={_has_validation_split(problem, params)},
    validation_fraction={validation_fraction},
    n_iter_no_change={compute_n_iter_no_change(1 + len(problem.y) // params["batch_size"])},
)
models = [
    {estimator}(**settings, random_state=({problem.seed} + index) % 2**32)
    for index in range({len(np.atleast_2d(fitted.state["weights"]))})
]
{fit_lines}"""
    return ScriptTemplate(
        (SCALING_IMPORT, f"from sklearn.neural_network import {estimator}"),
        build_scaling_script(get_kernel_scaling(problem, params))
        + build_ramp_script(params.get("n_bins", 0))
        + body,
        "scikit-learn starts from other random weights, so its network is only similar in accuracy.",
        is_randomized=True,
    )


def _estimate_cost(shape: DataSummary, params: Params) -> float:
    # Most columns of a wide table are dummies.
    numeric_count = min(shape.column_count, 10 + shape.column_count // 10)
    params = _resolve_architecture(shape.row_count, numeric_count, params)
    sizes = [shape.column_count + numeric_count * params["n_bins"], *_parse_layer_sizes(params)]
    weight_count = sum(fan_in * fan_out for fan_in, fan_out in pairwise(sizes))
    row_passes = min(shape.row_count * 40, 1e6 + 10 * shape.row_count)
    return float(params["n_networks"] * (0.02 + row_passes * (2e-7 + 7e-11 * weight_count)))


def _get_incompatibility(shape: DataSummary, params: Params) -> str | None:
    is_valid = params["hidden_layer_sizes"] == "auto" or _parse_layer_sizes(params)
    return None if is_valid else _INVALID_LAYERS_MESSAGE


SPEC = ModelSpec(
    id="mlp",
    name="Neural network",
    family="Neural",
    description="Learns curves and interactions of almost any shape, given thousands of rows. On small "
    "tables simpler models do as well, and it is the hardest to explain.",
    objective="Squared error plus alpha times the squared weights, for layers of rectified linear units "
    "trained by Adam. A yes/no target has a logistic output and the log loss.",
    complexity=95,
    params=(
        Param(
            "hidden_layer_sizes",
            "text",
            "auto",
            "Layers",
            "The units in each hidden layer, such as 100 for one layer or 64x32 for two; "
            "more can learn more intricate shapes. Auto follows the number of rows.",
        ),
        Param(
            "n_bins",
            "int",
            "auto",
            "Bins per column",
            "Adds this many piecewise linear inputs per numeric column, which lets the network follow sharp "
            "bends; auto is 8, or 0 for a very large table or once you set the layers.",
            choices=("auto",),
            min_value=0,
            max_value=64,
            slider_range=(0, 32),
            is_advanced=True,
            simpler_end="low",
        ),
        Param(
            "n_networks",
            "int",
            "auto",
            "Networks",
            "The number of networks, from different random starts, that are averaged; auto is 2, or 1 for a "
            "very large table or once you set the layers.",
            choices=("auto",),
            min_value=1,
            max_value=100,
            slider_range=(1, 10),
            is_advanced=True,
        ),
        Param(
            "alpha",
            "float",
            "auto",
            "Penalty",
            "Higher values keep the weights small and the fit smooth; auto "
            "follows the target's spread and the number of rows.",
            choices=("auto",),
            min_value=0,
            max_value=1e30,
            slider_range=(1e-5, 1e3),
            log_scale=True,
            simpler_end="high",
        ),
        Param(
            "early_stopping",
            "bool",
            True,
            "Stop early",
            "Sets a tenth of the rows aside, if there are at least 50, and stops when "
            "their error no longer falls.",
        ),
        Param(
            "learning_rate_init",
            "float",
            0.005,
            "Learning rate",
            "The size of each training step: larger is quicker and less steady.",
            min_value=0,
            max_value=10,
            exclusive="low",
            slider_range=(1e-4, 0.1),
            log_scale=True,
            is_advanced=True,
        ),
        Param(
            "max_iter",
            "int",
            2_000,
            "Most epochs",
            "Training ends after this many passes over the rows, even if it is still improving.",
            min_value=1,
            max_value=1e6,
            slider_range=(10, 5000),
            is_advanced=True,
        ),
        Param(
            "batch_size",
            "int",
            "auto",
            "Rows per step",
            "How many rows each training step looks at: fewer gives more and noisier steps.",
            choices=("auto",),
            min_value=1,
            max_value=10_000,
            slider_range=(8, 1024),
            log_scale=True,
            is_advanced=True,
        ),
    ),
    fit=_fit_mlp,
    predict=_predict_mlp,
    estimate_cost=_estimate_cost,
    build_script=_build_script,
    tags=Tags(target_types=("continuous", "binary"), supports_weights=True),
    get_incompatibility=_get_incompatibility,
    get_search_space=_get_search_space,
    compute_outputs=_compute_outputs,
)
