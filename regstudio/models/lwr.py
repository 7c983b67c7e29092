"""Locally weighted regression, which fits a low-degree polynomial around each query point."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.batching import make_batches, map_rows
from regstudio.core.errors import InputError
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common.inner_cv import compute_inner_errors, group_dependent_rows
from regstudio.models.common.kernel_params import (
    build_relative_grid,
    compute_rms_distance,
    get_kernel_scaling,
    normalize_weights,
    permute_row_indices,
    scale_features,
)
from regstudio.models.common.scaling import SCALING_IMPORT, Scaler, build_scaling_script
from regstudio.models.outputs import LocalFit, Output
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
from regstudio.solvers.neighbors.local_regression import (
    build_local_terms,
    compute_gaussian_weights,
    count_local_terms,
    fit_local_polynomials,
)
from regstudio.solvers.neighbors.search import NeighborIndex
from regstudio.solvers.tie_breaking import find_first_minimum

MAX_EXACT_ROWS = 3_000
_MAX_TERMS = 250
_TUNING_SAMPLE_SIZE = 300
_AUTO_ALPHAS = (0.01, 0.1, 1.0)

# (bandwidth, alpha)
Setting = tuple[float, float]


def _get_neighbor_count(row_count: int, column_count: int, degree: int) -> int:
    """Return the number of nearest rows that each local fit uses."""
    return (
        row_count
        if row_count <= MAX_EXACT_ROWS
        else max(1_000 if column_count == 1 else 250, 5 * count_local_terms(column_count, degree))
    )


def _build_bandwidth_grid(x: Floats) -> list[float]:
    """Return bandwidths from narrow to nearly global. The minimum allows for sparsity in many columns."""
    min_factor = min(0.15, len(x) ** (-1 / x.shape[1]) * (2 if x.shape[1] == 1 else 0.5))
    return build_relative_grid(
        compute_rms_distance(x), tuple(np.geomspace(min_factor, 1.5, 10 if x.shape[1] <= 2 else 7).tolist())
    )


def _get_incompatibility(column_count: int, params: Params) -> str | None:
    if (term_count := count_local_terms(column_count, params["degree"])) > _MAX_TERMS:
        return (
            f"Each local fit would have {term_count:,} terms, and the limit is {_MAX_TERMS}. "
            "Use fewer columns"
            + (", or degree 1." if params["degree"] == 2 else ", or a model such as ridge.")
        )
    return None


def _index_training_rows(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    if reason := _get_incompatibility(problem.x.shape[1], params):
        raise InputError(reason, code="incompatible_model")
    scaler, x = scale_features(problem, params, task)
    order = permute_row_indices(problem)
    y_mean = problem.y.mean()
    targets = {
        "y": problem.y[order] - y_mean,
        "level": np.array(y_mean),
        "weights": normalize_weights(problem)[order],
    }
    return FittedModel(
        scaler.to_state() | NeighborIndex.from_points(x[order], 2, task).to_state() | targets, params
    )


def _predict_settings(
    fitted: FittedModel, x: Floats, settings: Sequence[Setting], task: Task, leave_one_out: bool = False
) -> Floats:
    """Return one column of centered predictions per entry of `settings`, for the scaled rows `x`.

    With `leave_one_out`, `x` must be the leading rows of `fitted.state["points"]`.
    """
    state, degree = fitted.state, fitted.params["degree"]
    row_count, column_count = state["points"].shape
    neighbor_count = _get_neighbor_count(row_count, column_count, degree)
    columns = np.ascontiguousarray(state["points"].T)
    term_count = count_local_terms(column_count, degree)
    cells_per_row = 5 * term_count * max(neighbor_count, term_count)

    def predict_points(points: Floats, neighbor_indices: Ints | None) -> Floats:
        if neighbor_indices is None:
            offsets, y, weights = columns - points[:, :, None], state["y"], state["weights"]
        else:
            offsets = columns.take(neighbor_indices, axis=1).transpose(1, 0, 2) - points[:, :, None]
            y, weights = state["y"][neighbor_indices], state["weights"][neighbor_indices]
        return fit_local_polynomials(offsets, y, weights, degree, settings)[:, :, 0]

    def predict_from_neighbors(points: Floats, neighbor_indices: Ints, _: Floats) -> Floats:
        chunks = []
        for batch in make_batches(len(points), cells_per_row):
            task.check_cancelled()
            chunks.append(predict_points(points[batch], neighbor_indices[batch]))
        return np.concatenate(chunks)

    if leave_one_out and neighbor_count == row_count:
        indices = np.arange(row_count - 1)
        return predict_from_neighbors(x, indices + (indices >= np.arange(len(x))[:, None]), x)
    if leave_one_out:
        return predict_from_neighbors(
            x, *NeighborIndex.from_state(state).query_excluding_self(len(x), neighbor_count, 2, task)
        )
    if neighbor_count == row_count:
        return map_rows(lambda points: predict_points(points, None), x, cells_per_row, task)
    return NeighborIndex.from_state(state).map_neighbors(predict_from_neighbors, x, neighbor_count, 2, task)


def _resolve_setting(problem: TrainingData, fitted: FittedModel, params: Params, task: Task) -> Setting:
    bandwidth, alpha = params["bandwidth"], params["alpha"]
    if bandwidth != "auto":
        return bandwidth, 0.0 if alpha == "auto" else alpha
    state = fitted.state
    # Ordered from smoothest to roughest, so that ties resolve to the smoother setting.
    settings = list(
        product(_build_bandwidth_grid(state["points"]), _AUTO_ALPHAS if alpha == "auto" else [alpha])
    )[::-1]
    if len(state["y"]) < 3:
        return settings[0]
    if grouped := group_dependent_rows(problem):

        def predict(train: TrainingData, x: Floats) -> Floats:
            inner_fit = _index_training_rows(train, params, task.without_progress())
            predictions = _predict_settings(
                inner_fit, Scaler.from_state(inner_fit.state)(x), settings, task.without_progress()
            )
            return predictions.T + float(inner_fit.state["level"])

        return settings[find_first_minimum(compute_inner_errors(grouped, predict, _TUNING_SAMPLE_SIZE))]
    sample = slice(_TUNING_SAMPLE_SIZE)
    predictions = _predict_settings(fitted, state["points"][sample], settings, task, leave_one_out=True)
    errors = state["weights"][sample] @ (predictions - state["y"][sample, None]) ** 2
    return settings[find_first_minimum(errors)]


def _get_fit_warnings(fitted: FittedModel, setting: Setting) -> tuple[str, ...]:
    points, degree = fitted.state["points"], fitted.params["degree"]
    row_count, column_count = points.shape
    warnings = []
    if (neighbor_count := _get_neighbor_count(row_count, column_count, degree)) < row_count:
        warnings.append(
            f"With more than {MAX_EXACT_ROWS:,} rows the fit is an approximation: each prediction uses only "
            f"its {neighbor_count:,} nearest neighbours."
        )
    if setting[1] == 0:
        squared_distances = (((points - point) ** 2).sum(axis=1) for point in points[:15])
        if np.median([compute_gaussian_weights(row, setting[0]).sum() for row in squared_distances]) < 2:
            warnings.append(
                "The bandwidth is so narrow that most rows have hardly any neighbours, so predictions "
                "between them can be wild. Widen it, or raise alpha."
            )
    return tuple(warnings)


def _fit_lwr(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    fitted = _index_training_rows(problem, params, task)
    bandwidth, alpha = setting = _resolve_setting(problem, fitted, params, task)
    return FittedModel(
        fitted.state, {**params, "bandwidth": bandwidth, "alpha": alpha}, _get_fit_warnings(fitted, setting)
    )


def _predict_lwr(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    setting = fitted.params["bandwidth"], fitted.params["alpha"]
    centered = _predict_settings(fitted, Scaler.from_state(fitted.state)(inputs.x), [setting], task)
    predictions: Floats = centered[:, 0] + fitted.state["level"]
    return predictions


def _predict_candidates(problem: TrainingData, candidates: Sequence[Params], x: Floats, task: Task) -> Floats:
    if _get_incompatibility(problem.x.shape[1], candidates[0]):
        return np.full((len(candidates), len(x)), np.nan)
    fitted = _index_training_rows(problem, candidates[0], task)
    settings = [_resolve_setting(problem, fitted, params, task.without_progress()) for params in candidates]
    centered = _predict_settings(fitted, Scaler.from_state(fitted.state)(x), settings, task)
    predictions: Floats = centered.T + fitted.state["level"]
    return predictions


def _get_search_space(problem: TrainingData, params: Params) -> Grid:
    return {
        "bandwidth": _build_bandwidth_grid(scale_features(problem, params, Task(jobs=1))[1]),
        "alpha": [0.001, *_AUTO_ALPHAS],
        "degree": [1, 2] if problem.x.shape[1] <= 4 else [1],
    }


def _compute_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    scaler, params = Scaler.from_state(fitted.state), fitted.params
    x, weights, y_mean = scaler(problem.x), normalize_weights(problem), fitted.state["level"]
    neighbor_count = _get_neighbor_count(len(x), x.shape[1], params["degree"])

    def fit_local(row: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        point = scaler(np.reshape(row, (1, -1)))
        squared_distances = ((x - point) ** 2).sum(axis=1)
        indices = np.argpartition(squared_distances, neighbor_count - 1)[:neighbor_count]
        setting = params["bandwidth"], params["alpha"]
        offsets = (x[indices] - point).T[None]
        coef = fit_local_polynomials(
            offsets, problem.y[indices] - y_mean, weights[indices], params["degree"], [setting]
        )[0, 0]
        local_weights = np.zeros(len(x))
        local_weights[indices] = weights[indices] * compute_gaussian_weights(
            squared_distances[indices], params["bandwidth"]
        )
        return (
            local_weights,
            lambda x_new: (
                y_mean + coef @ build_local_terms((scaler(x_new) - point).T[None], params["degree"])[0]
            ),
        )

    return [LocalFit(fit_local)]


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    params = fitted.params
    neighbor_count = _get_neighbor_count(len(problem.y), problem.x.shape[1], params["degree"])
    body = f"""\
rows = scale(X)
weights = np.ones(len(y)) if weights is None else weights / weights.mean()
terms = preprocessing.PolynomialFeatures({params["degree"]}).fit(rows)
def at(point):
    offsets = (rows - point) / {params["bandwidth"]!r}
    squared = (offsets**2).sum(axis=1)
    near = np.argsort(squared)[:{neighbor_count if neighbor_count < len(problem.y) else ""}]
    design = terms.transform(offsets[near])
    weighted = design.T * weights[near] * np.exp((squared.min() - squared[near]) / 2)
    gram = weighted @ design
    penalty = {params["alpha"]!r} + 1e-12 * np.diag(gram) + 1e-30
    penalty[0] = 0
    return y.mean() + np.linalg.solve(gram + np.diag(penalty), weighted @ (y[near] - y.mean()))[0]
return lambda X, offset: np.array([at(point) for point in scale(X)])"""
    caveat = "Where several rows are equally near, the script may pick different ones."
    return ScriptTemplate(
        (SCALING_IMPORT,),
        build_scaling_script(get_kernel_scaling(problem, params)) + body,
        caveat if neighbor_count < len(problem.y) else "",
    )


def _estimate_cost(shape: DataSummary, params: Params) -> float:
    term_count = count_local_terms(shape.column_count, params["degree"])
    neighbor_count = _get_neighbor_count(shape.row_count, shape.column_count, params["degree"])
    search_seconds = (
        neighbor_count * (5e-8 + min(shape.row_count * 5e-12, 1e-8 * 1.5 ** min(shape.column_count, 20)))
        if neighbor_count < shape.row_count
        else 0
    )
    return (shape.row_count + 1_500) * (
        search_seconds + neighbor_count * term_count * (2e-9 + 4e-11 * term_count)
    )


SPEC = ModelSpec(
    id="lwr",
    name="Locally weighted regression",
    family="Neighbours",
    description="Follows a smooth curve of any shape by fitting a line around each point, and is at its best "
    "with a few columns. It gives no equation, and is slow to predict many rows.",
    objective="At each point, the intercept of a least-squares polynomial centred there, with weights "
    "exp(−distance² / (2 × bandwidth²)).",
    complexity=55,
    params=(
        Param(
            "bandwidth",
            "float",
            "auto",
            "Bandwidth",
            "How far a row's influence reaches, in scaled units, so wider is smoother; auto takes the width "
            "that best predicts rows from the others.",
            choices=("auto",),
            min_value=1e-30,
            max_value=1e30,
            slider_range=(0.02, 10),
            log_scale=True,
            simpler_end="high",
        ),
        Param(
            "degree",
            "int",
            1,
            "Local degree",
            "1 fits a line around each point, and 2 a parabola, which follows peaks better and "
            "needs more rows.",
            min_value=1,
            max_value=2,
            slider_range=(1, 2),
            simpler_end="low",
        ),
        Param(
            "alpha",
            "float",
            "auto",
            "Steadying penalty",
            "Flattens the local fit where neighbours are few; auto is chosen along with an automatic "
            "bandwidth, and is 0 if you set the bandwidth.",
            choices=("auto",),
            min_value=0,
            max_value=1e30,
            slider_range=(1e-4, 10),
            log_scale=True,
            is_advanced=True,
            simpler_end="high",
        ),
    ),
    fit=_fit_lwr,
    predict=_predict_lwr,
    estimate_cost=_estimate_cost,
    build_script=_build_script,
    tags=Tags(supports_weights=True),
    get_incompatibility=lambda shape, params: _get_incompatibility(shape.column_count, params),
    get_search_space=_get_search_space,
    batch_predictor=BatchPredictor(lambda params: params["degree"], _predict_candidates),
    compute_outputs=_compute_outputs,
)
