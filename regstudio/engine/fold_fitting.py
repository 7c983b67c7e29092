"""Fits a model to one set of training rows, together with the retransformation of its target."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.engine.fit_context import FitContext, FoldData
from regstudio.engine.preprocessing.pipeline import Pipeline
from regstudio.engine.preprocessing.retransformation import fit_retransformation
from regstudio.engine.sampling import sample_indices
from regstudio.models.spec import FittedModel, ModelInput, ModelSpec, TrainingData

_MAX_CALIBRATION_ROWS = 100_000
_INNER_FOLD_COUNT = 3
# No further inner fold is fitted once this many rows have a held-out prediction.
_SUFFICIENT_HELD_OUT_ROWS = 5_000
_MIN_ROWS_PER_COLUMN = 5
# Fewer groups give inner folds of very unequal size, so rows are split instead.
_MIN_GROUPS = 10


def needs_retransformation(context: FitContext) -> bool:
    """Whether predictions need a mean correction. Quantiles commute with the transform and need none."""
    request = context.request
    is_mean = request.retransform == "mean" and not context.spec.tags.is_quantile
    return bool(request.target_transform) and is_mean


def needs_inner_folds(spec: ModelSpec, data: TrainingData) -> bool:
    """Whether the model's predictions for its training rows are unlike those for new rows."""
    if spec.family == "Baseline" or spec.tags.is_least_squares:
        return False
    return not spec.tags.is_linear or len(data.y) < _MIN_ROWS_PER_COLUMN * data.x.shape[1]


def fit_fold(
    context: FitContext, fold_data: FoldData, params: Params, task: Task
) -> tuple[Pipeline, FittedModel]:
    """Return `fold_data.pipeline` with the fitted retransformation, if any, and the fitted model."""
    spec = context.spec
    if not needs_retransformation(context):
        return fold_data.pipeline, spec.fit(fold_data.training_data, params, task)
    fit_fraction = 0.4 if needs_inner_folds(spec, fold_data.training_data) else 0.9
    fitted = spec.fit(fold_data.training_data, params, task.create_subtask(0, fit_fraction))

    def predict_rows(rows: TrainingData) -> Floats:
        return spec.predict(fitted, rows, task.without_progress())[None]

    subtask = task.create_subtask(fit_fraction, 1)
    return _fit_pipelines(context, fold_data, [params], predict_rows, subtask)[0], fitted


def predict_fold(
    context: FitContext, fold_data: FoldData, candidates: Sequence[Params], task: Task
) -> tuple[Floats, Floats | None]:
    """Predict `fold_data.x` in original units, with one row per candidate.

    The second array holds the predictions without the retransformation, or is None if there is none.
    """
    spec = context.spec
    if len(candidates) == 1:
        pipeline, fitted = fit_fold(context, fold_data, candidates[0], task.create_subtask(0, 0.9))
        pipelines = [pipeline]
        values = spec.predict(fitted, fold_data.test_input, task.create_subtask(0.9, 1))[None]
    elif needs_retransformation(context):
        values = _predict_candidates(
            spec, fold_data.training_data, candidates, fold_data.test_input, task.create_subtask(0, 0.4)
        )

        def predict_rows(rows: TrainingData) -> Floats:
            return _predict_candidates(
                spec, fold_data.training_data, candidates, rows, task.without_progress()
            )

        pipelines = _fit_pipelines(context, fold_data, candidates, predict_rows, task.create_subtask(0.4, 1))
    else:
        pipelines = []
        values = _predict_candidates(spec, fold_data.training_data, candidates, fold_data.test_input, task)
    uncorrected = fold_data.pipeline.to_original_units(values)
    if not needs_retransformation(context):
        return uncorrected, None
    means = [pipeline.retransform(row) for pipeline, row in zip(pipelines, values, strict=True)]
    return np.array(means), uncorrected


def _predict_candidates(
    spec: ModelSpec,
    data: TrainingData,
    candidates: Sequence[Params],
    inputs: ModelInput,
    task: Task,
) -> Floats:
    if len(candidates) > 1 and spec.batch_predictor:
        return spec.batch_predictor.predict(data, candidates, inputs.x, task)
    return spec.predict(spec.fit(data, candidates[0], task), inputs, task.without_progress())[None]


def _fit_pipelines(
    context: FitContext,
    fold_data: FoldData,
    candidates: Sequence[Params],
    predict_rows: Callable[[TrainingData], Floats],
    task: Task,
) -> list[Pipeline]:
    """Return one pipeline per candidate, with that candidate's retransformation.

    `predict_rows` predicts with the candidates fitted to all of `fold_data.training_data`.
    """
    data, transform = fold_data.training_data, fold_data.pipeline.target_transform
    assert transform
    pipelines: dict[int, Pipeline] = {}

    def fit_remaining(indices: Ints, predictions: Floats) -> None:
        observed, weights = transform.inverse_transform(data.y[indices]), data.row_weights[indices]
        for index, predicted in enumerate(predictions):
            task.check_cancelled()
            if index not in pipelines and np.isfinite(predicted).all():
                retransformation = fit_retransformation(
                    transform, observed, predicted, weights, drop_outliers=context.spec.tags.is_robust
                )
                pipelines[index] = replace(fold_data.pipeline, retransformation=retransformation)

    if needs_inner_folds(context.spec, data):
        fit_remaining(*_predict_inner_folds(context, data, candidates, task))
    # A candidate that cannot be fitted to the smaller inner folds also uses its training predictions.
    if len(pipelines) < len(candidates):
        indices = sample_indices(len(data.y), _MAX_CALIBRATION_ROWS, data.seed)
        rows = data if len(indices) == len(data.y) else data.take_rows(indices)
        fit_remaining(indices, predict_rows(rows))
    return [pipelines.get(index, fold_data.pipeline) for index in range(len(candidates))]


def _predict_inner_folds(
    context: FitContext, data: TrainingData, candidates: Sequence[Params], task: Task
) -> tuple[Ints, Floats]:
    """Return row indices and their held-out predictions per candidate, NaN where a fit failed."""
    row_count = len(data.y)
    groups = data.groups if context.request.validation.scheme == "grouped" else None
    keys = groups if groups is not None and len(np.unique(groups)) >= _MIN_GROUPS else np.arange(row_count)
    codes = np.unique(keys, return_inverse=True)[1]
    assignment = np.random.RandomState(data.seed).permutation(codes.max() + 1)[codes] % _INNER_FOLD_COUNT
    fold_count = int(assignment.max()) + 1
    indices: list[Ints] = []
    predictions: list[Floats] = []
    for fold in range(fold_count):
        indices.append(np.flatnonzero(assignment == fold))
        train, test = data.take_rows(np.flatnonzero(assignment != fold)), data.take_rows(indices[-1])
        fold_task = task.create_subtask(fold / fold_count, (fold + 1) / fold_count)
        try:
            if len(train.y) < 2:
                raise InputError("An inner fold needs at least 2 training rows.", code="too_few_rows")
            predicted = _predict_candidates(context.spec, train, candidates, test, fold_task)
        except InputError:
            predicted = np.full((len(candidates), len(test.y)), np.nan)
        predictions.append(predicted)
        if sum(map(len, indices)) >= _SUFFICIENT_HELD_OUT_ROWS:
            break
    return np.concatenate(indices), np.hstack(predictions)
