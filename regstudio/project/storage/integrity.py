"""Validates the shapes, indices and settings of a loaded project, so that later code can rely on them."""

from dataclasses import fields

import numpy as np

from regstudio.core import limits
from regstudio.core.arrays import Array
from regstudio.core.batching import make_batches
from regstudio.core.blas import limit_blas_threads
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset, Recipe
from regstudio.data.formula.terms import get_term_columns
from regstudio.data.source_files import list_ancestry
from regstudio.data.tables.recipes import load_operation
from regstudio.engine.groups.group_runs import get_rows_by_level, get_subset_run
from regstudio.engine.prediction.encoding import (
    encode_rows,
    get_input_columns,
    get_predictor_names,
    predict_encoded,
)
from regstudio.engine.prediction.new_rows import prepare_rows
from regstudio.engine.request import Request, get_role_columns
from regstudio.engine.run import Run
from regstudio.models.registry import get_model
from regstudio.models.tags import MULTICLASS_TYPES
from regstudio.plots.figure import Bars, Boxes, Cells, Figure, Mark, Surface, Tree
from regstudio.project.state import Project, list_forecast_tables
from regstudio.project.storage.encode import CorruptProjectError
from regstudio.project.storage.forecast_integrity import validate_forecast
from regstudio.project.storage.load_errors import classify_errors

_TEST_ROW_COUNT = 16
# The years 1 to 9999, in days since 1970.
_DATE_RANGE_DAYS = (-719_162, 2_932_897)


def validate_project(project: Project, task: Task, is_modified: bool) -> None:
    """`is_modified` says that the file changed after RegStudio wrote it: see `classify_errors`."""
    roots = {project.dataset, project.prediction_inputs.table}
    roots.update([project.prediction_inputs.evaluation_source, project.prediction_inputs.evaluation_table])
    roots.update(list_forecast_tables(project))
    roots.update(run.dataset for run in project.runs)
    roots.update(table.dataset for table in project.other_tables)
    for dataset in dict.fromkeys(table for root in filter(None, roots) for table in list_ancestry(root)):
        _check_dataset(dataset, task)
        if dataset.source.recipe:
            _check_recipe(dataset.source.recipe)
    try:
        for draft in (project.draft, *(table.draft for table in project.other_tables)):
            _check_request(draft)
        for skipped in project.skipped:
            get_model(skipped.model)
    except InputError as error:
        raise CorruptProjectError(f"its settings are not valid ({_summarize_error(error)})") from error
    validate_forecast(project)
    inputs = project.prediction_inputs
    _require_valid(
        0 < inputs.level < 1, f"its prediction interval level is {inputs.level}, expected between 0 and 1"
    )
    _require_valid(inputs.table is None or inputs.table.row_count, "its table of rows to predict is empty")
    costs = inputs.false_positive_cost, inputs.false_negative_cost
    _require_valid(all(cost > 0 for cost in costs), f"its threshold costs are {costs}, expected above 0")
    ids = [run.id for run in project.runs]
    _require_valid(len(set(ids)) == len(ids), "two of its runs have the same id")
    _require_valid(project.starred_run_id in (None, *ids), "the starred run is not among its runs")
    for index, run in enumerate(project.runs):
        task.report_progress(index / len(ids))
        _check_run(run, task.without_progress(), is_modified)
    for figure in project.report.pinned:
        _require_valid(_is_drawable(figure), f"the pinned plot '{figure.title[:60]}' is not valid")


def _check_recipe(recipe: Recipe) -> None:
    try:
        load_operation(recipe).describe(recipe.inputs)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise CorruptProjectError(f"a table operation is not valid ({_summarize_error(error)})") from error


def _check_run(run: Run, task: Task, is_modified: bool) -> None:
    subject = f"the run '{run.name[:60]}'"
    with classify_errors(subject, is_modified):
        try:
            _check_request(run.request)
            _check_rows(run)
            _check_cross_validation(run)
            _check_groups(run, task)
        except (CorruptProjectError, InputError) as error:
            raise CorruptProjectError(f"{subject} is not valid ({_summarize_error(error)})") from error
        try:
            models = [get_subset_run(run, group, task) for group in run.groups if group.run]
            for model in models or [run]:
                _check_prediction(model, task)
        except (CorruptProjectError, InputError) as error:
            # Predicting also fails if memory is short or a library is missing.
            if isinstance(error, InputError) and not is_modified:
                raise
            raise ValueError(str(error)) from error


def _require_valid(condition: object, message: str) -> None:
    if not condition:
        raise CorruptProjectError(message)


def _require_shape(name: str, array: Array, expected: tuple[int, ...]) -> None:
    _require_valid(array.shape == expected, f"array '{name}' has shape {array.shape}, expected {expected}")


def _summarize_error(error: Exception) -> str:
    """Return the message of `error`, truncated because it may quote text of any length from the file."""
    return str(error)[:150].rstrip(".")


def _is_in_range(values: Array, start: float, stop: float) -> bool:
    return not ((values < start) | (values >= stop)).any()


def _check_dataset(dataset: Dataset, task: Task) -> None:
    column_count = len(dataset.columns)
    _require_valid(len(dataset.names) == column_count, "a table has duplicate column names")
    _require_valid(
        column_count <= limits.MAX_COLUMNS,
        f"a table has {column_count:,} columns, expected at most {limits.MAX_COLUMNS:,}",
    )
    numeric_columns, shape = [], (dataset.row_count,)
    for column in dataset.columns:
        if column.kind == "numeric" and column.values.shape == shape and column.values.dtype == np.float64:
            numeric_columns.append(column)
        else:
            task.check_cancelled()
            _check_column(column, shape)
    # Check short columns in batches, to reduce the per-call overhead.
    for batch in make_batches(len(numeric_columns), dataset.row_count) if numeric_columns else ():
        task.check_cancelled()
        arrays = [column.values for column in numeric_columns[batch]]
        if np.isinf(np.concatenate(arrays) if len(arrays) > 1 else arrays[0]).any():
            for column in numeric_columns[batch]:
                _check_column(column, shape)


def _check_column(column: Column, shape: tuple[int]) -> None:
    subject = f"the column '{column.name[:60]}'"
    _require_valid(
        column.values.shape == shape, f"{subject} has shape {column.values.shape}, expected {shape}"
    )
    _require_valid(
        _has_valid_values(column), f"{subject} has values that are not valid for a {column.kind} column"
    )


def _has_valid_values(column: Column) -> bool:
    values = column.values
    if column.is_coded:
        return values.dtype.kind == "i" and _is_in_range(values, -1, len(column.levels))
    if column.kind == "datetime" and not _is_in_range(values, *_DATE_RANGE_DAYS):
        return False
    return values.dtype == np.float64 and not np.isinf(values).any()


def _check_request(request: Request) -> None:
    get_model(request.model).complete_params(request.params)
    get_term_columns(request.terms or ())
    get_role_columns(request)


def _check_rows(run: Run) -> None:
    rows, row_count = run.rows, run.dataset.row_count
    _require_valid(
        rows.total_count == row_count, f"it counts {rows.total_count:,} rows, but its table has {row_count:,}"
    )
    _require_shape("observed", run.observed, (row_count,))
    shape = (row_count, len(run.classes)) if run.is_multiclass else (row_count,)
    _require_shape("predicted", run.predicted, shape)
    _require_shape("uncorrected_predicted", run.get_uncorrected_predictions(), shape)
    min_increment = 0 if run.request.frequency else 1
    for name, indices in (("train", rows.train), ("test", rows.test)):
        _require_shape(name, indices, (indices.size,))
        _require_valid(
            _is_in_range(indices, 0, row_count) and (indices[1:] >= indices[:-1] + min_increment).all(),
            f"array '{name}' must hold increasing row indices from 0 to {row_count - 1:,}",
        )
        _require_valid(
            np.isfinite(run.observed[indices]).all(), f"array 'observed' is not finite in a {name} row"
        )
        _require_valid(
            not np.isnan(run.predicted[indices]).any(), f"array 'predicted' is NaN in a {name} row"
        )
    _require_valid(len(rows.train), "array 'train' is empty")
    if run.request.target_type in MULTICLASS_TYPES:
        codes = run.observed[np.append(rows.train, rows.test)]
        _require_valid(
            run.is_multiclass and np.isin(codes, np.arange(len(run.classes))).all(),
            "array 'observed' must hold indices into 3 or more classes",
        )
    else:
        _require_valid(len(run.classes) in (0, 2), f"its class count is {len(run.classes)}, expected 0 or 2")
    _require_valid(
        bool(len(rows.test)) == bool(run.metrics.test),
        "it must have both test rows and test scores, or neither",
    )
    _require_valid(0 <= run.request.seed < 2**32, f"its seed is {run.request.seed}, expected 0 to 2^32 - 1")


def _check_groups(run: Run, task: Task) -> None:
    has_models = any(group.run for group in run.groups)
    _require_valid(
        has_models == bool(run.request.by) == bool(run.groups), "it must have both 'by' and groups"
    )
    coefficient_count = len(run.pipeline.design.names) + 1
    for group in run.groups:
        task.check_cancelled()
        _require_valid(group.level in get_rows_by_level(run, task), "a group has no rows in its table")
        _require_valid(bool(group.reason) != bool(group.metrics), "a group must have a reason or scores")
        if group.run:
            subset_run = get_subset_run(run, group, task)
            _check_request(subset_run.request)
            _check_rows(subset_run)
            _check_cross_validation(subset_run)
            _require_valid(not subset_run.groups, "a group has groups of its own")
        elif not group.reason:
            _require_valid(
                len(group.estimate) == len(group.se) == coefficient_count < group.row_count,
                f"a group must have {coefficient_count} coefficients, and more rows than that",
            )


def _check_cross_validation(run: Run) -> None:
    folds, train_count = run.rows.folds, len(run.rows.train)
    if folds:
        repeat_count = max(len(np.atleast_2d(folds.assignment)), 1)
        _require_shape("assignment", folds.assignment, (repeat_count, train_count))
        _require_valid(
            0 < folds.count <= train_count, f"it has {folds.count:,} folds, expected 1 to {train_count:,}"
        )
        _require_valid(
            _is_in_range(folds.assignment, -1, folds.count),
            f"array 'assignment' must hold fold indices from -1 to {folds.count - 1:,}",
        )
    _require_valid(
        (run.cv_predicted is None) == (run.metrics.cv is None),
        "it must have both array 'cv_predicted' and cross-validation scores, or neither",
    )
    if run.cv_predicted is not None:
        if not folds:
            raise CorruptProjectError("it has array 'cv_predicted', but no folds")
        _require_shape("cv_predicted", run.cv_predicted, folds.assignment.shape + run.predicted.shape[1:])
    if (uncorrected := run.uncorrected_cv_predicted) is not None:
        if run.cv_predicted is None:
            raise CorruptProjectError("it has array 'uncorrected_cv_predicted', but not 'cv_predicted'")
        _require_shape("uncorrected_cv_predicted", uncorrected, run.cv_predicted.shape)


def _check_prediction(run: Run, task: Task) -> None:
    """Predict a few training rows. Kernels check bounds, so a corrupt state raises and cannot crash."""
    run.spec.complete_params(run.refit_params)
    for param in run.spec.params:
        value = run.fitted.params.get(param.name)
        _require_valid(
            not isinstance(value, int | float) or not value > param.max_value,
            f"parameter '{param.name}' is {value}, expected at most {param.max_value}",
        )
    rows = run.rows.train[:: 1 + len(run.rows.train) // _TEST_ROW_COUNT]
    sampled_columns = {column: column.take(rows) for column in get_input_columns(run)}
    prepare_rows(run, Dataset(tuple(sampled_columns.values())))
    prepared = map(run.table.__getitem__, get_predictor_names(run))
    table = Dataset(tuple([sampled_columns.get(column) or column.take(rows) for column in prepared]))
    with limit_blas_threads():
        encoded = encode_rows(run, table, is_prepared=True)
        _require_valid(encoded.usable_mask.all(), "a training row cannot be encoded")
        _require_valid(
            not np.isnan(predict_encoded(run, encoded, task)).any(), "a training row is predicted as NaN"
        )
        if run.spec.compute_interval:
            run.spec.compute_interval(
                run.fitted,
                run.pipeline.build_input(encoded.x, encoded.offset, encoded.random),
                run.request.level,
                "mean",
            )


def _is_drawable(figure: Figure) -> bool:
    marks = [mark for panel in figure.panels for mark in panel.marks]
    return 0 < figure.columns <= 1_000 and all(map(_has_matching_arrays, marks))


def _has_matching_arrays(mark: Mark) -> bool:
    arrays = {f.name: array for f in fields(mark) if isinstance(array := getattr(mark, f.name), np.ndarray)}
    if isinstance(mark, Surface):
        has_valid_points = mark.point_z.shape == mark.points.x.shape and _has_matching_arrays(mark.points)
        return has_valid_points and mark.z.shape == mark.y.shape + mark.x.shape
    if isinstance(mark, Boxes):
        return mark.summary.shape == (*mark.position.shape, 5)
    if isinstance(mark, Bars):
        arrays = {name: array for name, array in arrays.items() if name not in ("values", "rows")}
    shapes = {array.shape for array in arrays.values()}
    if len(shapes) > 1 or any(len(shape) != (2 if isinstance(mark, Cells) else 1) for shape in shapes):
        return False
    if isinstance(mark, Tree):
        # No node has two parents and the root has none, so a walk from the root ends.
        children = np.concatenate(
            [mark.true_children[mark.true_children != -1], mark.false_children[mark.false_children != -1]]
        )
        is_complete = 0 < len(mark.titles) == len(mark.details) == len(mark.true_children)
        return (
            is_complete
            and _is_in_range(children, 1, len(mark.true_children))
            and len(np.unique(children)) == len(children)
        )
    return True
