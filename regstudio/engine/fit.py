"""Fits a `Request` to a dataset: hyperparameter search, final fit, cross-validation and scoring."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats
from regstudio.core.blas import limit_blas_threads
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.formula.terms import format_factor_name
from regstudio.engine.estimability import predict_test_rows
from regstudio.engine.fit_context import FitContext
from regstudio.engine.fold_fitting import fit_fold
from regstudio.engine.group_fitting.fitting import fit_groups
from regstudio.engine.metrics import Metrics
from regstudio.engine.model_selection.blending import blend_members, needs_blending, with_blend_time_limit
from regstudio.engine.model_selection.cluster import ClusterError, connect_cluster
from regstudio.engine.model_selection.cross_validation import predict_out_of_fold, validate_fold_count
from regstudio.engine.model_selection.racing import Race, race_first_folds
from regstudio.engine.model_selection.search import run_search
from regstudio.engine.model_selection.subject_validation import find_subject_column, score_new_subjects
from regstudio.engine.offset_validation import validate_offset
from regstudio.engine.preprocessing.classes import describe_empty_classes, list_present_levels
from regstudio.engine.preprocessing.factors import get_factors
from regstudio.engine.preprocessing.pipeline import Pipeline
from regstudio.engine.request import Request
from regstudio.engine.run import Run, SearchResult
from regstudio.models.spec import FittedModel


@dataclass(frozen=True, eq=False)
class _FinalFit:
    pipeline: Pipeline
    fitted: FittedModel
    predicted: Floats
    uncorrected: Floats | None
    test_warnings: tuple[str, ...]
    # Per case. Cross-fitted target encoding gives the cases of one row different training predictions.
    train_predicted: Floats
    test_predicted: Floats


def fit(
    dataset: Dataset,
    request: Request,
    task: Task,
    *,
    require_validation: bool = False,
    other_runs: Sequence[Run] = (),
    race: Race | None = None,
) -> Run:
    """Fit `request`. A failed cross-validation is a warning, or an InputError if `require_validation`.

    `other_runs` and `race` come from the same comparison. An ensemble reuses the fits of the former, and
    a model whose first folds are clearly behind `race.leader` raises InputError.
    """
    if request.by:
        with limit_blas_threads(), connect_cluster(task):
            run = fit_groups(dataset, request, task, _fit_table, require_validation, other_runs)
    else:
        run = _fit_table(
            dataset, request, task, require_validation=require_validation, other_runs=other_runs, race=race
        )
    # A comparison requests tuning for every model, including those without a search space.
    if require_validation or not _is_tuning_unused(request, run):
        return run
    warning = f"{run.name} has nothing left to tune, so it was fitted as it is."
    return replace(run, warnings=(*run.warnings, warning))


def _is_tuning_unused(request: Request, run: Run) -> bool:
    """Return whether `request.tuning` is set and had no effect on `run`."""
    # An ensemble applies `time_limit` to its members.
    if not request.tuning or (run.spec.tags.is_blend and request.tuning.time_limit is not None):
        return False
    return not run.search and not any(group.run and group.run.search for group in run.groups)


def _fit_table(
    dataset: Dataset,
    request: Request,
    task: Task,
    *,
    require_validation: bool,
    other_runs: Sequence[Run] = (),
    race: Race | None = None,
) -> Run:
    """Fit a `request` without `by`. `fit` documents the keyword arguments."""
    start_time = time.perf_counter()
    with limit_blas_threads(), connect_cluster(task):
        context = FitContext(dataset, with_blend_time_limit(request))
        spec, rows = context.spec, context.rows
        context.validate_model()
        if rows.folds and not spec.predict_leave_one_out:
            validate_fold_count(rows.folds)
        warnings = validate_offset(context, task.without_progress())
        subject = find_subject_column(context) if rows.folds else None
        outer_task, task = task, task.create_subtask(0, 0.6 if subject else 1)
        tuned = (
            run_search(context, task.create_subtask(0, 0.9, f"Tuning {spec.name}"))
            if context.request.tuning
            else None
        )
        search_result, out_of_fold, params = None, None, dict(context.params)
        if tuned:
            search_result, out_of_fold = tuned
            params |= search_result.best.params
            final = _fit_final_model(context, params, task.create_subtask(0.9, 1, f"Fitting {spec.name}"))
        elif needs_blending(context):
            blend_task = task.create_subtask(0, 0.8, "Cross-validating the ensemble's members")
            blend = blend_members(context, other_runs, blend_task)
            params, out_of_fold = dict(blend.params), blend.out_of_fold
            start_time -= blend.reused_seconds
            final = _fit_final_model(
                blend.context, params, task.create_subtask(0.8, 1, f"Fitting {spec.name}")
            )
        else:
            completed = None
            if race and rows.folds:
                completed = race_first_folds(
                    context, race, task.create_subtask(0, 0.3, f"Trying {spec.name}")
                )
                task = task.create_subtask(0.3, 1)
            fit_fraction = 1 / (1 + min(len(rows.folds.list_splits()), 20)) if rows.folds else 1
            final = _fit_final_model(
                context, context.params, task.create_subtask(0, fit_fraction, f"Fitting {spec.name}")
            )
            try:
                if rows.folds:
                    cv_task = task.create_subtask(fit_fraction, 1, f"Cross-validating {spec.name}")
                    out_of_fold = predict_out_of_fold(context, rows.folds, params, cv_task, completed)
            except ClusterError:
                raise
            except InputError as error:
                if rows.folds:
                    validate_fold_count(rows.folds)
                message = f"It could not be cross-validated. {error}"
                if require_validation:
                    raise InputError(message, code="validation_failed") from error
                warnings.append(message)
        subject_scores = None
        if subject and out_of_fold:
            subject_task = outer_task.create_subtask(0.6, 1, f"Scoring {spec.name} on new subjects")
            subject_scores = score_new_subjects(context, subject.name, params, subject_task)
        cv_predicted = out_of_fold.predicted if out_of_fold else None
        metrics = Metrics(
            context.score_rows(rows.train, final.train_predicted, task),
            None if cv_predicted is None else context.score_rows(rows.train, cv_predicted, task),
            context.score_rows(rows.test, final.test_predicted, task) if len(rows.test) else None,
        )
        warnings += [*final.fitted.warnings, *final.test_warnings, *_collect_warnings(context, search_result)]
    name = spec.get_display_name(context.target_type, final.fitted.params)
    return Run(
        request=context.request,
        dataset=dataset,
        rows=rows,
        pipeline=final.pipeline,
        fitted=final.fitted,
        observed=context.observed,
        classes=context.classes,
        predicted=final.predicted,
        cv_predicted=cv_predicted,
        uncorrected_predicted=final.uncorrected,
        uncorrected_cv_predicted=out_of_fold.uncorrected if out_of_fold else None,
        metrics=metrics,
        search=search_result,
        subject_scores=subject_scores,
        warnings=tuple(warnings),
        fit_time=time.perf_counter() - start_time,
        name=f"{name}, tuned" if search_result else name,
    )


def _fit_final_model(context: FitContext, params: Params, task: Task) -> _FinalFit:
    spec, rows = context.spec, context.rows
    fold_data = context.build_fold(rows.train, rows.test, task, params=params)
    pipeline, fitted = fit_fold(context, fold_data, params, task.create_subtask(0, 0.9))
    train_predictions = fitted.train_predictions
    if train_predictions is None:
        train_predictions = spec.predict(fitted, fold_data.training_data, task.create_subtask(0.9, 1))
    test_predictions, test_warnings = predict_test_rows(
        context, fold_data, fitted, params, task.without_progress()
    )
    if not (np.isfinite(train_predictions).all() and np.isfinite(test_predictions).all()):
        raise InputError(
            f"{spec.name} gave predictions that are not finite. Look for extreme values in the data.",
            code="non_finite_prediction",
        )
    transform = pipeline.target_transform
    if transform and (
        count := transform.count_noninvertible(train_predictions)
        + transform.count_noninvertible(test_predictions)
    ):
        raise InputError(
            f"{transform.name}({context.request.target}) takes the power {transform.power:.2g}, under which "
            f"the prediction for {formatting.format_count(count, 'row')} is infinite in the original units. "
            "Use log(), log1p() or sqrt() instead.",
            code="non_finite_prediction",
        )
    predicted = np.full((rows.total_count, *context.prediction_shape), np.nan)
    train_predicted, test_predicted = map(pipeline.retransform, (train_predictions, test_predictions))
    predicted[rows.train], predicted[rows.test] = train_predicted, test_predicted
    uncorrected = None
    if pipeline.retransformation:
        uncorrected = predicted.copy()
        uncorrected[rows.train], uncorrected[rows.test] = map(
            pipeline.to_original_units, (train_predictions, test_predictions)
        )
    return _FinalFit(
        pipeline,
        fitted.to_saved_form(),
        predicted,
        uncorrected,
        test_warnings,
        train_predicted,
        test_predicted,
    )


def _collect_warnings(context: FitContext, search_result: SearchResult | None) -> list[str]:
    warnings = [
        f"'{name}' is no predictor by default, because it would give the target away."
        for name in context.target_equivalents
    ]
    if context.is_multiclass and (table := context.prepared_table)[context.request.target].is_coded:
        levels = list_present_levels(table[context.request.target], table.kept_mask)
        if empty := [level for level in levels if level not in context.classes]:
            warnings.append(f"{describe_empty_classes(empty)} An empty class is not modelled.")
    has_p_values = context.spec.get_coding_scheme(context.params) == "treatment"
    warnings += [
        f"'{format_factor_name(get_factors(context.terms)[text])}' has many levels, so it is target-encoded: "
        "one column holds each level's effect, learnt from other training rows."
        + " Standard errors and p-values treat that column as known, so they are approximate."
        * has_p_values
        for text in context.encoding_plan.target_encoded
    ]
    validation, folds = context.request.validation, context.rows.folds
    if folds and validation.scheme != "loo" and folds.count < validation.folds:
        warnings.append(
            f"The data allow only {formatting.format_count(folds.count, 'fold')}, not {validation.folds}."
        )
    if search_result and len(search_result.candidates) < search_result.planned_count:
        evaluated_count, planned_count = len(search_result.candidates), search_result.planned_count
        warnings.append(f"The search stopped after {evaluated_count} of {planned_count} candidates.")
    for name in search_result.boundary_params if search_result else ():
        warnings.append(
            f"The best {name} lies on the edge of the range searched; a wider range may do better."
        )
    return warnings
