"""The fitted model drawn over the data, where it has one or two predictors."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.engine.prediction.encoding import (
    EncodedRows,
    encode_rows,
    get_predictor_names,
    predict_encoded,
)
from regstudio.engine.prediction.intervals import predict_with_intervals, resolve_interval_kind
from regstudio.engine.run import Run
from regstudio.models.outputs import (
    LocalFit,
    MarkedRows,
    Output,
    ReferenceFits,
    RowWeights,
    Tube,
    find_output,
)
from regstudio.plots.curve_axis import build_curve_grid, is_dilution_series
from regstudio.plots.figure import Axis, Band, Figure, Line, Mark, Panel, Points, Rule, Surface
from regstudio.plots.predictions import format_target_title, iter_row_sets

_GRID_SIZE = 240
_SURFACE_GRID_SIZE = 25
_MAX_RESIDUAL_LINES = 120
_MAX_LINES = 8
# A conformal band is omitted because it may need a cross-validation.
_BAND_KINDS = ("exact", "scaled", "family")


def get_single_predictor(run: Run) -> Column | None:
    names = get_predictor_names(run) if not run.spec.tags.has_random_effects else []
    return run.table[names[0]] if len(names) == 1 and not run.table[names[0]].is_coded else None


def build_column_axis(column: Column) -> Axis:
    return Axis(column.name, dates=column.kind == "datetime")


def _build_curve_axis(run: Run, column: Column) -> tuple[Axis, str]:
    """Return the axis, and a caption if it is logarithmic and so omits rows."""
    values = run.rows.take_train(column.values) if run.spec.tags.has_equation else None
    if values is None or not is_dilution_series(values):
        return build_column_axis(column), ""
    caption = "" if values.all() else f"The logarithmic axis omits the rows where {column.name} is 0."
    return Axis(column.name, log=True), caption


def plot_fitted_curve(run: Run, column: Column, outputs: Sequence[Output], task: Task) -> Figure:
    axis, caption = _build_curve_axis(run, column)
    grid = _build_grid(run, column, _GRID_SIZE, axis.log)
    encoded = _encode_columns(run, replace(column, values=grid))
    predictions = predict_encoded(run, encoded, task)
    marks: list[Mark] = [*_build_bands(run, grid, encoded, find_output(outputs, Tube), task)]
    train, reference_fits = run.rows.train, find_output(outputs, ReferenceFits)
    if len(train) <= _MAX_RESIDUAL_LINES and run.spec.tags.is_least_squares and not reference_fits:
        ends = np.column_stack([run.observed[train], run.predicted[train], np.full(len(train), np.nan)])
        marks.append(Line(np.repeat(column.values[train], 3), ends.ravel(), "muted", translucent=True))
        caption = f"The thin lines are the residuals. {caption}".rstrip()
    weights = find_output(outputs, RowWeights)
    for row_set in iter_row_sets(run, find_output(outputs, MarkedRows), out_of_fold=False):
        intensity = weights.values / weights.values.max() if weights and row_set.rows is train else None
        marks.append(
            Points(
                column.values[row_set.rows],
                row_set.observed,
                row_set.rows,
                row_set.color,
                row_set.label,
                intensity,
            )
        )
    for index, (label, predictor) in enumerate(reference_fits.predictors.items() if reference_fits else ()):
        reference = _predict_on_grid(run, encoded, predictor)
        marks.append(Line(grid, reference, index + 2, label, dashed=True, affects_limits=False))
    marks.append(Line(grid, predictions, label=run.spec.name))
    panel = Panel(axis, Axis(format_target_title(run)), tuple(marks))
    return Figure("fitted", f"The fit over {column.name}", (panel,), caption)


def with_local_fit(figure: Figure, run: Run, local: LocalFit, x: float) -> Figure:
    """Add the local weights and local model at `x` to a figure from `plot_fitted_curve`."""
    column = get_single_predictor(run)
    if column is None or not len((query := _encode_columns(run, replace(column, values=np.array([x])))).x):
        return figure
    weights, predictor = local.fit_at(query.x[0])
    weights = weights / (weights.max() or 1)
    train, panel = run.rows.train, figure.panels[0]
    neighborhood = np.append(column.values[train][weights > 0.02], x)
    grid = np.linspace(neighborhood.min(), neighborhood.max(), 40)
    curve = _predict_on_grid(run, _encode_columns(run, replace(column, values=grid)), predictor)
    marks = [
        replace(mark, intensity=weights) if isinstance(mark, Points) and mark.color == "train" else mark
        for mark in panel.marks
    ]
    marks += [Rule(x, vertical=True), Line(grid, curve, "selection", "Local fit", affects_limits=False)]
    return replace(figure, panels=(replace(panel, marks=tuple(marks)),))


def plot_two_predictor_fit(run: Run, task: Task) -> Figure | None:
    """Plot a surface (two numeric predictors) or a line per level (numeric and categorical)."""
    names = get_predictor_names(run)
    if len(names) != 2 or run.spec.tags.has_random_effects:
        return None
    first, second = sorted((run.table[name] for name in names), key=lambda column: column.is_coded)
    if first.is_coded or len(second.levels) > _MAX_LINES:
        return None
    return (_plot_lines_by_level if second.is_coded else _plot_surface)(run, first, second, task)


def _plot_surface(run: Run, first: Column, second: Column, task: Task) -> Figure:
    x, y = (_build_grid(run, column, _SURFACE_GRID_SIZE) for column in (first, second))
    grid_columns = (
        replace(column, values=mesh.ravel())
        for column, mesh in zip((first, second), np.meshgrid(x, y), strict=True)
    )
    z = predict_encoded(run, _encode_columns(run, *grid_columns), task).reshape(len(y), len(x))
    train = run.rows.train
    points = Points(first.values[train], second.values[train], train)
    panel = Panel(
        build_column_axis(first),
        build_column_axis(second),
        (Surface(x, y, z, format_target_title(run), points, run.observed[train]),),
    )
    return Figure("fitted_surface", f"The fit over {first.name} and {second.name}", (panel,))


def _plot_lines_by_level(run: Run, numeric: Column, category: Column, task: Task) -> Figure:
    points: list[Mark] = []
    lines: list[Mark] = []
    bands: list[Mark] = []
    axis, caption = _build_curve_axis(run, numeric)
    for code, level in enumerate(category.levels):
        rows = run.rows.train[category.values[run.rows.train] == code]
        if len(rows):
            grid = build_curve_grid(numeric.values[rows], _GRID_SIZE, axis.log)
            encoded = _encode_columns(
                run,
                replace(numeric, values=grid),
                replace(category, values=np.full(_GRID_SIZE, code, np.int32)),
            )
            points.append(Points(numeric.values[rows], run.observed[rows], rows, code, level))
            lines.append(Line(grid, predict_encoded(run, encoded, task), code))
            if run.spec.tags.has_equation and (bounds := _compute_mean_bounds(run, encoded)):
                bands.append(Band(grid, *bounds, code))
    if bands:
        level_text = formatting.format_percent(run.request.level)
        caption = f"Each band is the {level_text} interval of its curve. {caption}".rstrip()
    panel = Panel(axis, Axis(format_target_title(run)), (*bands, *points, *lines))
    return Figure("fitted_levels", f"The fit over {numeric.name}, by {category.name}", (panel,), caption)


def _build_grid(run: Run, column: Column, size: int, is_log: bool = False) -> Floats:
    values = column.values[np.concatenate([run.rows.train, run.rows.test])]
    return build_curve_grid(values, size, is_log)


def _encode_columns(run: Run, *columns: Column) -> EncodedRows:
    return encode_rows(run, Dataset(columns), is_prepared=True)


def _expand_predictions(encoded: EncodedRows, usable_values: Floats) -> Floats:
    values = np.full(len(encoded.usable_mask), np.nan)
    values[encoded.usable_mask] = usable_values
    return values


def _predict_on_grid(run: Run, encoded: EncodedRows, predictor: Callable[[Floats], Floats]) -> Floats:
    return _expand_predictions(encoded, run.pipeline.retransform(predictor(encoded.x)))


def _build_bands(run: Run, grid: Floats, encoded: EncodedRows, tube: Tube | None, task: Task) -> list[Band]:
    pipeline = run.pipeline
    if tube:
        center = run.spec.predict(run.fitted, run.pipeline.build_input(encoded.x, encoded.offset), task)
        tube_bounds = (pipeline.to_original_units(center + side * tube.half_width) for side in (-1, 1))
        low, high = (_expand_predictions(encoded, bound) for bound in tube_bounds)
        return [Band(grid, low, high, label=tube.label)]
    bands, level = [], run.request.level
    if run.spec.compute_interval is None:
        return []
    # With weights, a new row's interval depends on a weight that the grid does not have.
    if not run.request.weights and (kind := resolve_interval_kind(run, level, "auto", task)) in _BAND_KINDS:
        _, low, high = predict_with_intervals(run, Dataset(()), encoded, kind, level, task.without_progress())
        bands.append(Band(grid, low, high, "muted", f"{formatting.format_percent(level)} for a new row"))
    if bounds := _compute_mean_bounds(run, encoded):
        bands.append(Band(grid, *bounds, "fit", f"{formatting.format_percent(level)} for the line"))
    return bands


def _compute_mean_bounds(run: Run, encoded: EncodedRows) -> tuple[Floats, Floats] | None:
    inputs, compute_interval = run.pipeline.build_input(encoded.x, encoded.offset), run.spec.compute_interval
    if not compute_interval or not (
        bounds := compute_interval(run.fitted, inputs, run.request.level, "mean")
    ):
        return None
    low, high = (_expand_predictions(encoded, run.pipeline.retransform(bound)) for bound in bounds)
    return low, high
