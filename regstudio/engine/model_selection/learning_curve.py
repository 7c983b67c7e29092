"""Analyses that refit a run: the learning curve, untuned scores and out-of-fold predictions."""

from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.fit_context import FitContext
from regstudio.engine.fold_fitting import predict_fold
from regstudio.engine.metrics import Scores
from regstudio.engine.model_selection.cross_validation import cross_validate, predict_out_of_fold
from regstudio.engine.request import Metric, Validation
from regstudio.engine.run import Run, cache_per_run
from regstudio.engine.scorers import METRICS_BY_TARGET_TYPE, SCORERS
from regstudio.engine.splits import Folds, split_rows

_TRAIN_FRACTIONS = (0.1, 0.2, 0.4, 0.7, 1.0)
_MAX_FOLDS = 5
_MAX_SCORED_ROWS = 5_000


@dataclass(frozen=True, eq=False)
class LearningCurve:
    """Scores by training set size, NaN where the model could not be fitted."""

    train_sizes: Floats
    # By the name of each metric of the run's target type.
    train_scores: dict[Metric, Floats]
    test_scores: dict[Metric, Floats]


@cache_per_run
def compute_untuned_scores(run: Run, task: Task) -> Scores | None:
    """Cross-validate the untuned parameters on the same folds. Return None if a fit fails."""
    context = run.context
    try:
        predicted = cross_validate(context, get_folds(context), context.params, task)
    except InputError:
        return None
    return context.score_rows(run.rows.train, predicted)


@cache_per_run
def get_out_of_fold_predictions(run: Run, task: Task) -> Floats:
    """Return an uncorrected prediction per training row from a fit without it; runs folds if needed."""
    if (predictions := run.get_uncorrected_cv_predictions()) is None:
        result = predict_out_of_fold(run.context, get_folds(run.context), run.analysis_params, task)
        predictions = result.predicted if result.uncorrected is None else result.uncorrected
    predicted: Floats = predictions[0]
    return predicted


def get_folds(context: FitContext, max_folds: int | None = None) -> Folds:
    """Return `context`'s folds, or five new ones if it has none or more than `max_folds`."""
    folds, train, scheme = context.rows.folds, context.rows.train, context.fold_plan.scheme
    if folds is None or folds.count > (max_folds or folds.count):
        validation = Validation(scheme if scheme in ("grouped", "time") else "kfold", _MAX_FOLDS)
        folds = split_rows(len(train), validation, context.request.seed, *context.get_split_keys(train))[2]
    assert folds
    return folds


@cache_per_run
def compute_learning_curve(run: Run, task: Task) -> LearningCurve:
    context, params = run.context, run.analysis_params
    folds = get_folds(context, _MAX_FOLDS)

    scorers = [SCORERS[metric] for metric in METRICS_BY_TARGET_TYPE[run.target_type]]

    def compute_mean_losses(rows: Ints, predicted: Floats) -> list[float]:
        observed, weights = context.get_scored_targets(rows), context.get_weights(rows)
        losses = (scorer.compute_losses(observed, predicted[None], weights)[0] for scorer in scorers)
        return [float(np.average(values, weights=weights)) for values in losses]

    def compute_point(job: tuple[float, int], subtask: Task) -> tuple[float, ...]:
        fraction, fold = job
        # Indices into `train` identify cases, whereas row indices repeat under frequency weights.
        train, (available, test_indices) = run.rows.train, folds.get_split(0, fold)
        train_indices = np.random.default_rng([run.request.seed, fold]).permutation(available)
        train_indices = train_indices[: max(2, round(fraction * len(available)))]
        scored_indices = np.union1d(train_indices[:_MAX_SCORED_ROWS], test_indices)
        try:
            fold_data = context.build_fold(
                train[np.sort(train_indices)], train[scored_indices], subtask, params=params
            )
            predicted = predict_fold(context, fold_data, [params], subtask)[0][0]
        except InputError:
            return len(train_indices), *[np.nan] * (2 * len(scorers))
        is_train = ~np.isin(scored_indices, test_indices)
        return (
            len(train_indices),
            *compute_mean_losses(train[scored_indices[is_train]], predicted[is_train]),
            *compute_mean_losses(train[test_indices], predicted[~is_train]),
        )

    points = task.map(
        compute_point, [(fraction, fold) for fraction in _TRAIN_FRACTIONS for fold in range(folds.count)]
    )
    sizes, *losses = np.reshape(points, (len(_TRAIN_FRACTIONS), folds.count, -1)).mean(axis=1).T
    train_scores, test_scores = (
        {
            scorer.metric: np.array(list(map(scorer.to_score, values)))
            for scorer, values in zip(scorers, split_losses, strict=True)
        }
        for split_losses in (losses[: len(scorers)], losses[len(scorers) :])
    )
    return LearningCurve(sizes, train_scores, test_scores)
