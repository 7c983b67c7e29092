"""K-nearest-neighbors regression."""

from collections.abc import Sequence

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common.inner_cv import compute_inner_errors, group_dependent_rows
from regstudio.models.common.kernel_params import get_kernel_scaling, permute_row_indices, scale_features
from regstudio.models.common.row_losses import compute_row_losses
from regstudio.models.common.scaling import SCALING_IMPORT, Scaler, build_scaling_script
from regstudio.models.common.smoothing import make_smoothing_param, resolve_smoothing
from regstudio.models.outputs import Curve, Output
from regstudio.models.spec import (
    BatchPredictor,
    FittedModel,
    Grid,
    ModelInput,
    ModelSpec,
    ScriptTemplate,
    TrainingData,
)
from regstudio.models.tags import Tags, TargetType
from regstudio.solvers.neighbors.search import NeighborIndex

# A 0/1 target is noisier than most numeric ones, so a probability needs more neighbors.
_MAX_AUTO_NEIGHBORS = {"continuous": 40, "binary": 120}
_TUNING_SAMPLE_SIZE = 1_000
_CURVE_SAMPLE_SIZE = 4_000
_GAUSSIAN_SCRIPT = "lambda d: np.exp(-2 * (d / np.maximum(d[:, -1:], 1e-300)) ** 2)"


def _index_training_rows(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    scaler, x = scale_features(problem, params, task)
    order = permute_row_indices(problem)
    targets = {"y": problem.y[order], "weights": problem.row_weights[order]}
    return FittedModel(
        scaler.to_state() | NeighborIndex.from_points(x[order], params["p"], task).to_state() | targets,
        params,
    )


def _average_neighbors(
    fitted: FittedModel, neighbor_indices: Ints, distances: Floats, counts: Ints, weighting: str
) -> Floats:
    """Return predictions with one row per query and one column per neighbor count in `counts`."""
    y, weights = fitted.state["y"][neighbor_indices], fitted.state["weights"][neighbor_indices]
    if weighting == "gaussian":
        columns = []
        for count in counts:
            radius = np.maximum(distances[:, count - 1 : count], 1e-300)
            kernel_weights = weights[:, :count] * np.exp(-2 * (distances[:, :count] / radius) ** 2)
            columns.append(np.einsum("ij,ij->i", kernel_weights, y[:, :count]) / kernel_weights.sum(axis=1))
        return np.column_stack(columns)
    if weighting == "distance":
        # If any neighbor is at distance 0, the neighbors at a positive distance get weight 0.
        weights *= np.divide(distances[:, :1], distances, out=np.ones(distances.shape), where=distances > 0)
    averages: Floats = (
        np.cumsum(weights * y, axis=1)[:, counts - 1] / np.cumsum(weights, axis=1)[:, counts - 1]
    )
    return averages


def _smooth_averages(
    fitted: FittedModel, averages: Floats, counts: Ints, smoothing: float | Floats
) -> Floats:
    """Return `averages`, which has a column per entry of `counts`, smoothed toward the target's mean."""
    if not np.any(smoothing):
        return averages
    target_mean = np.average(fitted.state["y"], weights=fitted.state["weights"])
    smoothed: Floats = averages + (target_mean - averages) * (smoothing / (counts + smoothing))
    return smoothed


def _get_smoothing(fitted: FittedModel) -> float:
    # Runs saved in project formats 1 and 2 have no `smoothing`.
    return float(fitted.params.get("smoothing", 0))


def _resolve_smoothing_param(problem: TrainingData, params: Params) -> Params:
    return {**params, "smoothing": resolve_smoothing(problem, params, "n_neighbors")}


def _predict_loo_by_count(fitted: FittedModel, row_count: int, counts: Ints, task: Task) -> Floats:
    """Return leave-one-out predictions for the first `row_count` shuffled rows, one column per count."""
    neighbor_indices, distances = NeighborIndex.from_state(fitted.state).query_excluding_self(
        row_count, int(counts.max()), fitted.params["p"], task
    )
    averages = _average_neighbors(fitted, neighbor_indices, distances, counts, fitted.params["weights"])
    return _smooth_averages(fitted, averages, counts, _get_smoothing(fitted))


def _compute_loo_errors(
    fitted: FittedModel, target_type: TargetType, max_neighbors: int, row_count: int, task: Task
) -> Floats:
    predictions = _predict_loo_by_count(fitted, row_count, np.arange(1, max_neighbors + 1), task)
    row_losses = compute_row_losses(fitted.state["y"][:row_count, None], predictions, target_type)
    errors: Floats = np.average(row_losses, axis=0, weights=fitted.state["weights"][:row_count])
    return errors


def _predict_leave_one_out(problem: TrainingData, params: Params, task: Task) -> Floats | None:
    """Return exact leave-one-out predictions, or None if the scaling, k or the target's mean is estimated."""
    params = _resolve_smoothing_param(problem, params)
    row_count, neighbor_count = len(problem.y), params["n_neighbors"]
    if (
        problem.scale != "none"
        or neighbor_count == "auto"
        or neighbor_count >= row_count
        or params["smoothing"]
    ):
        return None
    predictions = np.empty(row_count)
    predictions[permute_row_indices(problem)] = _predict_loo_by_count(
        _index_training_rows(problem, params, task), row_count, np.array([neighbor_count]), task
    )[:, 0]
    return predictions


def _resolve_neighbor_count(problem: TrainingData, fitted: FittedModel, task: Task) -> int:
    if fitted.params["n_neighbors"] != "auto":
        return int(fitted.params["n_neighbors"])
    max_neighbors = min(_MAX_AUTO_NEIGHBORS[problem.target_type], len(fitted.state["y"]) - 1)
    if max_neighbors < 1:
        return 1
    if grouped := group_dependent_rows(problem):
        candidates = [{**fitted.params, "n_neighbors": count} for count in range(1, max_neighbors + 1)]
        errors = compute_inner_errors(
            grouped,
            lambda train, x: _predict_candidates(train, candidates, x, task.without_progress()),
            _TUNING_SAMPLE_SIZE,
        )
    else:
        errors = _compute_loo_errors(fitted, problem.target_type, max_neighbors, _TUNING_SAMPLE_SIZE, task)
    return 1 + int(np.flatnonzero(errors <= errors.min() * (1 + 1e-9))[-1])


def _get_incompatibility(row_count: int, params: Params) -> str | None:
    if params["n_neighbors"] != "auto" and params["n_neighbors"] > row_count:
        return (
            f"{params['n_neighbors']:,} neighbours were asked for, and there are only {row_count:,} rows "
            "to fit on. Use fewer neighbours."
        )
    return None


def _fit_knn(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    if reason := _get_incompatibility(len(problem.y), params):
        raise InputError(reason, code="incompatible_model")
    params = _resolve_smoothing_param(problem, params)
    fitted = _index_training_rows(problem, params, task)
    return FittedModel(
        fitted.state, {**params, "n_neighbors": _resolve_neighbor_count(problem, fitted, task)}
    )


def _predict_settings(
    fitted: FittedModel, x: Floats, settings: Sequence[tuple[str, int]], task: Task
) -> Floats:
    """Return one column of predictions per (weighting, neighbor count) in `settings`, from one search."""
    weightings, counts = (np.array(values) for values in zip(*settings, strict=True))

    def average_batch(_: Floats, neighbor_indices: Ints, distances: Floats) -> Floats:
        predictions = np.empty((len(neighbor_indices), len(settings)))
        for weighting in set(weightings):
            mask = weightings == weighting
            predictions[:, mask] = _average_neighbors(
                fitted, neighbor_indices, distances, counts[mask], weighting
            )
        return predictions

    x_scaled = Scaler.from_state(fitted.state)(x)
    return NeighborIndex.from_state(fitted.state).map_neighbors(
        average_batch, x_scaled, int(counts.max()), fitted.params["p"], task
    )


def _predict_knn(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    neighbor_count = fitted.params["n_neighbors"]
    averages = _predict_settings(fitted, inputs.x, [(fitted.params["weights"], neighbor_count)], task)
    return _smooth_averages(fitted, averages, np.array([neighbor_count]), _get_smoothing(fitted))[:, 0]


def _predict_candidates(problem: TrainingData, candidates: Sequence[Params], x: Floats, task: Task) -> Floats:
    candidates = [_resolve_smoothing_param(problem, params) for params in candidates]
    fitted = _index_training_rows(problem, candidates[0], task)
    counts = np.array(
        [
            _resolve_neighbor_count(problem, FittedModel(fitted.state, params), task.without_progress())
            for params in candidates
        ]
    )
    valid_mask = counts <= len(problem.y)
    predictions = np.full((len(candidates), len(x)), np.nan)
    if settings := [
        (candidates[index]["weights"], counts[index]) for index in np.flatnonzero(valid_mask).tolist()
    ]:
        predictions[valid_mask] = _predict_settings(fitted, x, settings, task).T
    smoothing = np.array([params["smoothing"] for params in candidates])
    return _smooth_averages(fitted, predictions.T, counts, smoothing).T


def _get_search_space(problem: TrainingData, params: Params) -> Grid:
    is_binary = problem.target_type == "binary"
    counts = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, *((70, 100, 150) if is_binary else ()))
    return {
        "n_neighbors": [count for count in counts if count <= max(1, len(problem.y) // 2)],
        "weights": ["uniform", "distance", "gaussian"],
        "p": [1.0, 2.0] if problem.x.shape[1] > 1 else [2.0],
        **({"smoothing": [1.0]} if is_binary else {}),
    }


def _compute_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    neighbor_count, is_binary = fitted.params["n_neighbors"], problem.target_type == "binary"
    max_neighbors = min(
        max(_MAX_AUTO_NEIGHBORS[problem.target_type], 2 * neighbor_count), 1_000, len(problem.y) - 1
    )
    if max_neighbors < 1:
        return ()
    errors = _compute_loo_errors(fitted, problem.target_type, max_neighbors, _CURVE_SAMPLE_SIZE, task)
    caption_subject = (
        "Each row" if len(problem.y) <= _CURVE_SAMPLE_SIZE else f"Each of {_CURVE_SAMPLE_SIZE:,} random rows"
    )
    return [
        Curve(
            "Error against the number of neighbours",
            "Neighbours (k)",
            "Log loss" if is_binary else "RMSE",
            np.arange(1.0, max_neighbors + 1),
            {"Leave-one-out": errors if is_binary else np.sqrt(errors)},
            f"{caption_subject} is predicted from the others. Too few neighbours follow the noise, and too "
            "many blur the pattern.",
            selected_x=neighbor_count,
        )
    ]


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    params = fitted.params
    weights = _GAUSSIAN_SCRIPT if params["weights"] == "gaussian" else repr(params["weights"])
    estimator, target, prediction = "KNeighborsRegressor", "y", "model.predict(scale(X))"
    if problem.weights is not None:
        target, prediction = "np.column_stack([weights * y, weights])", f"np.divide(*{prediction}.T)"
    elif problem.target_type == "binary":
        estimator, prediction = "KNeighborsClassifier", "model.predict_proba(scale(X))[:, 1]"
    lines = [
        f"model = {estimator}({params['n_neighbors']}, p={params['p']!r}, weights={weights})",
        f"model.fit(scale(X), {target})",
    ]
    if smoothing := _get_smoothing(fitted):
        lines += [
            "# Smooth each average toward the target's mean.",
            "mean = np.average(y, weights=weights)",
            f"shrinkage = {smoothing!r} / (model.n_neighbors + {smoothing!r})",
        ]
        prediction = f"shrinkage * mean + (1 - shrinkage) * {prediction}"
    lines.append(f"return lambda X, offset: {prediction}")
    return ScriptTemplate(
        (SCALING_IMPORT, f"from sklearn.neighbors import {estimator}"),
        build_scaling_script(get_kernel_scaling(problem, params)) + "\n".join(lines),
        "Where several rows are equally near, scikit-learn may pick different ones.",
    )


SPEC = ModelSpec(
    id="knn",
    name="Nearest neighbours",
    family="Neighbours",
    description="Averages the most similar rows, so it suits many rows and a few relevant columns. "
    "Irrelevant columns mislead it, and it never predicts beyond the targets it has seen.",
    objective="The weighted mean of the target over the k rows that are nearest in Minkowski distance. "
    "For a yes/no target it is their share of the positive class.",
    complexity=50,
    params=(
        Param(
            "n_neighbors",
            "int",
            "auto",
            "Neighbours",
            "How many of the most similar rows are averaged; auto takes the number that best predicts "
            "rows from the others.",
            choices=("auto",),
            min_value=1,
            slider_range=(1, 50),
            simpler_end="high",
        ),
        Param(
            "weights",
            "choice",
            "uniform",
            "Weighting",
            "Whether neighbours count equally, in inverse proportion to their distance, or "
            "along a bell curve.",
            choices=("uniform", "distance", "gaussian"),
        ),
        Param(
            "p",
            "float",
            2.0,
            "Distance power",
            "2 measures in a straight line (Euclidean), 1 adds up the columns' differences (Manhattan), "
            "and any other value is a Minkowski distance.",
            min_value=1,
            max_value=10,
            slider_range=(1, 5),
        ),
        make_smoothing_param("n_neighbors"),
    ),
    fit=_fit_knn,
    predict=_predict_knn,
    estimate_cost=lambda shape, params: (
        0.003
        + shape.row_count * 1e-6 * (2 + shape.column_count / 2)
        + shape.row_count * min(shape.row_count * 2e-9, 4e-7 * 1.35 ** min(shape.column_count, 40))
    ),
    build_script=_build_script,
    tags=Tags(target_types=("continuous", "binary"), supports_weights=True),
    get_incompatibility=lambda shape, params: _get_incompatibility(shape.row_count, params),
    get_search_space=_get_search_space,
    batch_predictor=BatchPredictor(lambda params: params["p"], _predict_candidates),
    compute_outputs=_compute_outputs,
    predict_leave_one_out=_predict_leave_one_out,
)
