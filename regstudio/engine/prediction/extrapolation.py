"""Detects extrapolation: rows outside a column's training range, or far from every training row."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints, Mask
from regstudio.core.batching import make_batches
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.expressions import RowNote
from regstudio.engine.prediction.encoding import get_input_columns
from regstudio.engine.prediction.feature_summary import (
    FeatureSummary,
    from_feature_matrix,
    get_prepared_sample,
    to_feature_matrix,
)
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.common.scaling import Scaler, fit_scaler

_NOVELTY_NOTE = "an unusual combination of values"

_MAX_PREDICTORS = 100
_MAX_LEVELS = 30
_LANDMARK_COUNT = 1_500
_INITIAL_LANDMARK_COUNT = 16
_BATCH_SIZE = 32_768
_MAX_BATCH_DISTANCES = 100_000
_RADIUS_QUANTILE = 0.99
_RADIUS_MARGIN = 1.1
# In standard deviations. A row this close to a training row is never flagged as novel.
_MIN_RADIUS = 0.5


@dataclass(frozen=True, eq=False)
class _Embedding:
    """Whitens numeric features and one-hot encodes categories, so that distances reflect correlation."""

    numeric_features: list[FeatureSummary]
    categorical_features: list[FeatureSummary]
    scaler: Scaler
    # Maps centered, unscaled numeric features to whitened coordinates.
    whitening: Floats

    def __call__(self, table: Dataset, rows: slice) -> Array:
        """Return a matrix with one column per row in `rows`, and a final row of ones."""
        numeric_count, scaler = len(self.numeric_features), self.scaler
        row_count = len(range(table.row_count)[rows])
        centered = np.empty((numeric_count, row_count))
        for index, feature in enumerate(self.numeric_features):
            np.subtract(table[feature.name].values[rows], scaler.center[index], out=centered[index])
        centered.clip(
            (scaler.clip_min - scaler.center)[:, None], (scaler.clip_max - scaler.center)[:, None], centered
        )
        centered[np.isnan(centered)] = 0
        levels = [
            feature.level_codes[:_MAX_LEVELS]
            for feature in self.categorical_features
            if feature.level_codes is not None
        ]
        points = np.empty((numeric_count + sum(map(len, levels)) + 1, row_count), np.float32)
        index = numeric_count
        np.clip(self.whitening @ centered, -1e6, 1e6, out=points[:numeric_count], casting="same_kind")
        for category, level_codes in zip(self.categorical_features, levels, strict=True):
            codes = to_feature_matrix([category.column], table, rows)[:, 0]
            points[index : index + len(level_codes)] = codes == level_codes[:, None]
            index += len(level_codes)
        points[-1] = 1
        return points


@dataclass(frozen=True, eq=False)
class _SupportRegion:
    embedding: _Embedding
    # Embedded training rows, in greedy set-cover order.
    landmarks: Array
    squared_radius: float


def find_extrapolations(
    run: Run, prepared: Dataset, predicted: Floats, task: Task, source: Dataset | None = None
) -> list[RowNote]:
    """Return a note per cause of extrapolation. `source` is `prepared` before steps that may clip it."""
    numeric_features = [
        feature for feature in get_prepared_sample(run, task).predictors if feature.level_codes is None
    ]

    def check_batch(batch: slice, _: Task) -> list[tuple[str, Mask]]:
        return [
            (feature.name, _is_out_of_range(prepared[feature.name], feature.min_value, feature.max_value))
            for feature in numeric_features[batch]
        ]

    masks = dict(
        chain.from_iterable(
            task.without_progress().map(check_batch, make_batches(len(numeric_features), prepared.row_count))
        )
    )
    for name, (lower, upper) in _compute_source_ranges(run, task).items() if source else ():
        assert source
        masks[name] = masks.get(name, False) | _is_out_of_range(source[name], lower, upper)
    notes = [RowNote(rows, _describe_out_of_range(run, name)) for name, rows in masks.items() if rows.any()]
    is_novel = _detect_novel_rows(run, prepared, task)
    for note in notes:
        is_novel &= ~note.rows
    notes.append(RowNote(is_novel, _NOVELTY_NOTE))
    if (bounds := run.inference.prediction_bounds) is not None:
        lower, upper = run.pipeline.retransform(bounds)
        is_clipped = (predicted <= lower) | (predicted >= upper)
        notes.append(RowNote(is_clipped, "the prediction was held back at the model's limit"))
    has_prediction = ~np.isnan(predicted)
    return [RowNote(note.rows & has_prediction, note.text) for note in notes]


def _describe_out_of_range(run: Run, name: str) -> str:
    text, time = f"'{name}' is outside the training range", run.fold_plan.time_column
    is_trend = time is not None and name in (time, f"trend({time})")
    return f"{text} (for later periods, see Forecast)" if is_trend else text


def _is_out_of_range(column: Column, lower: float, upper: float) -> Mask:
    mask: Mask = (column.values < lower) | (column.values > upper)
    return mask


@cache_per_run
def _compute_source_ranges(run: Run, task: Task) -> dict[str, tuple[float, float]]:
    if not any(step.operation.bounds_values for step in run.request.steps):
        return {}
    edited = {step.column for step in run.request.steps if step.operation.edits_cells}
    ranges = {}
    for column in get_input_columns(run):
        if not column.is_coded and column.name not in edited:
            values = column.values[run.rows.train]
            ranges[column.name] = (float(np.fmin.reduce(values)), float(np.fmax.reduce(values)))
    return ranges


def _detect_novel_rows(run: Run, prepared: Dataset, task: Task) -> Mask:
    is_novel, region = np.zeros(prepared.row_count, bool), _fit_support_region(run, task)
    if region is None:
        return is_novel

    def flag_batch(start: int, _: Task) -> None:
        points = region.embedding(prepared, slice(start, start + _BATCH_SIZE))
        rows, begin, end = np.arange(points.shape[1]), 0, _INITIAL_LANDMARK_COUNT
        # Most rows are near one of the first landmarks, so test growing batches and exit early.
        while len(rows) and begin < region.landmarks.shape[1]:
            far_indices = np.flatnonzero(
                _compute_nearest_distances(points, region.landmarks[:, begin:end]) > region.squared_radius
            )
            rows, points, begin, end = rows[far_indices], points.take(far_indices, axis=1), end, 4 * end
        is_novel[start + rows] = True

    task.map(flag_batch, range(0, len(is_novel), _BATCH_SIZE))
    return is_novel


@cache_per_run
def _fit_support_region(run: Run, task: Task) -> _SupportRegion | None:
    sample = get_prepared_sample(run, task)
    indices = sorted(
        sample.ranked_indices[:_MAX_PREDICTORS], key=lambda j: sample.predictors[j].level_codes is not None
    )
    if len(indices) < 2:
        return None
    features, values = [sample.predictors[index] for index in indices], sample.values[:, indices]
    numeric_features = [feature for feature in features if feature.level_codes is None]
    filled = np.where(np.isnan(values), sample.typical_values[indices], values)[:, : len(numeric_features)]
    scaler = fit_scaler(filled, "fenced" if numeric_features else "none", task)
    scaled = scaler(filled)
    variances, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    # With few rows per column, small eigenvalues are underestimated and would flag every new row.
    regularization = 1e-3 + (2 * len(numeric_features) / len(scaled)) ** 2
    whitening = (axes / np.sqrt(np.maximum(variances, 0) + regularization)).T / scaler.scale
    embedding = _Embedding(numeric_features, features[len(numeric_features) :], scaler, whitening)
    points = embedding(from_feature_matrix([feature.column for feature in features], values), slice(None))
    landmarks, others = points[:, :_LANDMARK_COUNT], points[:, _LANDMARK_COUNT:]
    task.check_cancelled()
    distances = _build_distance_matrix(landmarks) @ landmarks + _compute_squared_norms(landmarks)
    np.fill_diagonal(distances, np.inf)
    other_distances = _compute_nearest_distances(others, landmarks)
    distance_quantile = float(
        np.quantile(np.append(distances.min(axis=1), other_distances), _RADIUS_QUANTILE)
    )
    squared_radius = max(_RADIUS_MARGIN**2 * distance_quantile, _MIN_RADIUS**2)
    ordered = landmarks[:, _order_by_greedy_cover(distances <= squared_radius)]
    return _SupportRegion(
        embedding, np.hstack([ordered, others[:, other_distances > 0.99 * squared_radius]]), squared_radius
    )


def _order_by_greedy_cover(covers: Mask) -> Ints:
    """Return landmark indices in greedy set-cover order, given the adjacency matrix `covers`."""
    gains, uncovered = covers.sum(axis=0), np.ones(len(covers), bool)
    ranks = np.full(len(covers), len(covers))
    for rank in range(4 * _INITIAL_LANDMARK_COUNT):
        if not gains[best := gains.argmax()]:
            break
        ranks[best], newly_covered = rank, uncovered & covers[:, best]
        gains -= covers[newly_covered].sum(axis=0)
        uncovered &= ~newly_covered
    return np.argsort(ranks, kind="stable")


def _compute_squared_norms(points: Array) -> Array:
    norms: Array = np.einsum("ij,ij->j", points[:-1], points[:-1])
    return norms


def _build_distance_matrix(landmarks: Array) -> Array:
    """Return M such that `M @ point` is the squared distance to each landmark, minus its squared norm."""
    return np.vstack([-2 * landmarks[:-1], _compute_squared_norms(landmarks)]).T


def _compute_nearest_distances(points: Array, landmarks: Array) -> Array:
    """Return each point's squared distance to its nearest landmark."""
    matrix, distances = _build_distance_matrix(landmarks), _compute_squared_norms(points)
    batch_size = max(256, _MAX_BATCH_DISTANCES // len(matrix))
    for start in range(0, len(distances), batch_size):
        distances[start : start + batch_size] += (matrix @ points[:, start : start + batch_size]).min(axis=0)
    return distances
