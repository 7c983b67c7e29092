"""The score for new subjects: a second cross-validation, with each subject's rows in one fold."""

from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Ints
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.data.dataset import Column
from regstudio.data.formula.random_terms import get_subject_names
from regstudio.engine.fit_context import FitContext
from regstudio.engine.metrics import SubjectScores
from regstudio.engine.model_selection.cluster import ClusterError
from regstudio.engine.model_selection.cross_validation import cross_validate
from regstudio.engine.request import Validation
from regstudio.engine.row_structure.subjects import SubjectColumn, detect_subject_column
from regstudio.engine.splits import Folds, split_rows

# From these sizes on, one fold estimates the score precisely enough, at the cost of a single fit.
_SINGLE_FOLD_ROW_COUNT = 50_000
_SINGLE_FOLD_SUBJECT_COUNT = 1_000


def find_subject_column(context: FitContext) -> SubjectColumn | None:
    """Detect the subject column. Return None under grouped folds, where the user has chosen the grouping."""
    if context.fold_plan.scheme == "grouped":
        return None
    if names := get_subject_names(context.request.random_terms):
        return SubjectColumn(names[0], 0.0)
    return detect_subject_column(context.prepared_table, context.request, context.rows.train)


def build_grouped_validation(validation: Validation) -> Validation:
    fold_count = validation.folds if validation.folds and validation.scheme != "loo" else Validation.folds
    return Validation("grouped", fold_count, validation.repeats, validation.test_size)


def score_new_subjects(
    context: FitContext, column_name: str, params: Params, task: Task
) -> SubjectScores | None:
    """Cross-validate the training rows by `column_name`. Return None if a fold cannot be fitted."""
    train_indices = context.rows.train
    codes = _encode_subjects(context.prepared_table[column_name].take(train_indices))
    subject_count = int(codes.max()) + 1
    validation = Validation("grouped", build_grouped_validation(context.request.validation).folds)
    try:
        folds = split_rows(len(codes), validation, context.request.seed, codes, None)[2]
        assert folds
        if len(codes) >= _SINGLE_FOLD_ROW_COUNT and subject_count >= _SINGLE_FOLD_SUBJECT_COUNT:
            folds = Folds(np.where(folds.assignment == 0, 0, -1), 1)
        # With the group column set, "auto" parameters are chosen for new subjects too.
        request = replace(context.request, group=context.request.group or column_name, validation=validation)
        predicted = cross_validate(FitContext(context.dataset, request, context.rows), folds, params, task)
    except ClusterError:
        raise
    except InputError:
        return None
    scores = context.score_rows(train_indices, predicted)
    return SubjectScores(column_name, subject_count, int(np.count_nonzero(folds.assignment >= 0)), scores)


def _encode_subjects(column: Column) -> Ints:
    """Return consecutive codes from 0. Each row with a missing value counts as a subject of its own."""
    is_missing = column.missing
    levels, present_codes = np.unique(column.values[~is_missing], return_inverse=True)
    codes = np.empty(len(is_missing), np.intp)
    codes[~is_missing] = present_codes
    codes[is_missing] = len(levels) + np.arange(np.count_nonzero(is_missing))
    return codes
