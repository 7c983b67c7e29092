"""Handles rows that the training rows do not determine: unseen levels and aliased combinations."""

from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.data.formula.expressions import RowNote
from regstudio.engine.fit_context import FitContext, FoldData
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.aliasing import Aliasing
from regstudio.models.spec import FittedModel


@cache_per_run
def get_aliasing(run: Run, task: Task) -> Aliasing | None:
    """Return None if every row is estimable. Runs saved in formats 1 and 2 keep predicting every row."""
    if run.spec.find_aliasing is None or run.pipeline.design.scheme is None:
        return None
    return run.spec.find_aliasing(lambda: run.training_data, run.fitted, task.without_progress())


def get_reference_invariant_run(run: Run, task: Task) -> Run:
    """Return `run`, or an equivalent refit if its non-estimable predictions depend on the reference level.

    Explanations average over synthetic rows, which cannot all be estimable.
    """
    design = run.pipeline.design
    if design.scheme == "treatment" and design.has_levels and get_aliasing(run, task):
        return _refit_as_fold(run, task)
    return run


def get_predicting_run(run: Run, task: Task) -> Run:
    """Return the run that predicts new rows, which under `na_action="keep"` include non-estimable ones."""
    return get_reference_invariant_run(run, task) if run.pipeline.design.accepts_missing else run


@cache_per_run
def _refit_as_fold(run: Run, task: Task) -> Run:
    params, train = run.spec.complete_params(run.refit_params), run.rows.train
    fold_data = run.context.build_fold(
        train, train[:0], task.without_progress(), params=params, for_validation=True
    )
    pipeline = replace(run.pipeline, design=fold_data.pipeline.design)
    return replace(
        run,
        pipeline=pipeline,
        fitted=run.spec.fit(fold_data.training_data, params, task.without_progress()),
        cache={},
    )


def find_non_estimable_rows(run: Run, x: Floats, task: Task) -> list[RowNote]:
    """Return one note per aliased term, with a mask over the rows of the design matrix `x`."""
    if not len(x) or (aliasing := get_aliasing(run, task)) is None:
        return []
    violations = aliasing.find_violations(x, task.without_progress())
    indices_by_term: dict[str, list[int]] = {}
    for index in np.unique(violations[~np.isnan(violations)]).astype(int).tolist():
        indices_by_term.setdefault(aliasing.term_names[index], []).append(index)
    return [
        RowNote(
            np.isin(violations, indices),
            f"not estimable: the training rows do not determine the effect of '{term}' for these values",
        )
        for term, indices in indices_by_term.items()
    ]


def predict_test_rows(
    context: FitContext, fold_data: FoldData, fitted: FittedModel, params: Params, task: Task
) -> tuple[Floats, tuple[str, ...]]:
    """Return the test rows' predictions on the fitted scale, and warnings.

    Rows that the final model does not determine are scored as in a cross-validation fold.
    """
    spec, design = context.spec, fold_data.pipeline.design
    if not len(context.rows.test):
        return np.zeros((0, *context.prediction_shape)), ()
    predictions = spec.predict(fitted, fold_data.test_input, task)
    unseen_notes = context.find_unseen_test_levels(fold_data.pipeline)
    unseen = np.zeros(len(predictions), bool)
    for note in unseen_notes:
        unseen |= note.rows
    non_estimable = np.zeros_like(unseen)
    if aliasing := spec.find_aliasing and spec.find_aliasing(lambda: fold_data.training_data, fitted, task):
        non_estimable = ~np.isnan(aliasing.find_violations(fold_data.x, task)) & ~unseen
    if (undetermined := unseen | non_estimable).any() and design.has_levels and design.scheme == "treatment":
        refit_data = context.build_fold(
            context.rows.train, context.rows.test, task, params=params, for_validation=True
        )
        refitted = spec.fit(refit_data.training_data, params, task)
        refit_predictions = spec.predict(refitted, refit_data.test_input, task)
        predictions = np.where(undetermined, refit_predictions.T, predictions.T).T
    warnings = [
        f"{note.text} in {formatting.format_count(int(note.rows.sum()), 'test row')}, "
        "where it got the average effect."
        for note in unseen_notes
    ]
    if row_count := int(non_estimable.sum()):
        warnings.append(
            f"The prediction is not estimable for {formatting.format_count(row_count, 'test row')}, "
            "where the aliased effects were scored as zero."
        )
    return predictions, tuple(warnings)
