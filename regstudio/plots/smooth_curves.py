"""The curves of an additive model, each with its band and partial residuals."""

import math
from dataclasses import replace
from itertools import batched

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.data.conversion import format_date
from regstudio.engine.run import Run
from regstudio.engine.sampling import sample_indices
from regstudio.models.common.estimate import compute_critical_value
from regstudio.models.outputs import SmoothCurve
from regstudio.plots.figure import Axis, Band, Cells, Color, Figure, Line, Mark, Panel, Points, Rule
from regstudio.plots.fitted import build_column_axis

_MAX_PANELS_PER_FIGURE = 6
_MAX_POINTS = 5_000
_GRID_SIZE, _SURFACE_GRID_SIZE = 200, 60
# A cell of a surface is blank if no row is within this fraction of the axes' ranges.
_MAX_CELL_DISTANCE = 0.1
_SLICE_QUANTILES = (0.1, 0.5, 0.9)


def plot_smooth_curves(run: Run, curves: list[SmoothCurve], scale_name: str, task: Task) -> list[Figure]:
    """Return figures with a panel per curve, and one per surface. `scale_name` names the linked target."""
    caption = (
        f"What each predictor adds to {scale_name}, with its {100 * run.request.level:g} % band. "
        "The points are partial residuals: the curve plus each row's error."
    )
    if len(run.rows.train) > _MAX_POINTS:
        caption += f" At most {_MAX_POINTS:,} random rows are shown."
    panels, surfaces = [], []
    for curve in curves:
        task.check_cancelled()
        if not len(indices := _find_rows(run, curve)):
            continue
        if len(curve.columns) == 1:
            marks = _build_line_marks(run, curve, [_build_grid(run, curve.columns[0], indices, _GRID_SIZE)])
            panels.append(_build_panel(run, curve, indices, [marks], _format_test(curve)))
        else:
            pair, title = _build_surface_panels(run, curve, indices), f"Surface {curve.name}"
            surfaces.append(Figure(f"smooths {curve.name}", title, pair, caption, 2, full_width=True))
    figures = [
        Figure(
            f"smooths {index + 1}" if index else "smooths",
            "Curves, continued" if index else "Curves",
            batch,
            caption,
            columns=math.ceil(len(batch) / math.ceil(len(batch) / 3)),
            full_width=len(batch) > 1,
        )
        for index, batch in enumerate(batched(panels, _MAX_PANELS_PER_FIGURE, strict=False))
    ]
    return figures + surfaces


def _find_rows(run: Run, curve: SmoothCurve) -> Ints:
    """Return the indices of the training rows to which `curve` applies."""
    mask = run.training_data.row_weights > 0
    if curve.by_column is not None:
        mask &= run.training_data.x[:, curve.by_column] != 0
    return np.flatnonzero(mask)


def _build_axis(run: Run, column_index: int) -> Axis:
    name = run.training_data.names[column_index]
    return build_column_axis(run.table[name]) if name in run.table.names else Axis(name)


def _build_grid(run: Run, column_index: int, indices: Ints, size: int) -> Floats:
    values = run.training_data.x[indices, column_index]
    return np.linspace(values.min(), values.max(), size)


def _build_line_marks(
    run: Run, curve: SmoothCurve, variables: list[Floats], color: Color = "fit", label: str = ""
) -> tuple[Band, Line]:
    values = curve.compute_values(variables)
    critical_value = compute_critical_value(run.request.level, curve.residual_df)
    half_widths = critical_value * curve.compute_standard_errors(variables)
    return Band(variables[0], values - half_widths, values + half_widths, color), Line(
        variables[0], values, color, label
    )


def _build_panel(
    run: Run, curve: SmoothCurve, indices: Ints, lines: list[tuple[Band, Line]], title: str
) -> Panel:
    indices, x = indices[sample_indices(len(indices), _MAX_POINTS, run.request.seed)], run.training_data.x
    residuals = curve.working_residuals[indices]
    if curve.is_varying_coefficient:
        residuals = residuals / x[indices, curve.by_column]
    partial_residuals = residuals + curve.compute_values([x[indices, column] for column in curve.columns])
    limits = None
    if curve.is_varying_coefficient or run.inference.link != "identity":
        # These residuals are ratios, whose extreme values would flatten the curve.
        extents = np.concatenate(
            [np.quantile(partial_residuals, (0.03, 0.97)), *(line.y for _, line in lines)]
        )
        margin = 0.25 * float(np.ptp(extents)) or 1.0
        limits = (float(extents.min()) - margin, float(extents.max()) + margin)
    points = Points(x[indices, curve.columns[0]], partial_residuals, run.rows.train[indices])
    marks: tuple[Mark, ...] = (Rule(0), points, *(band for band, _ in lines), *(line for _, line in lines))
    return Panel(_build_axis(run, curve.columns[0]), Axis(curve.name, limits=limits), marks, title)


def _format_test(curve: SmoothCurve) -> str:
    return f"edf {curve.edf:.1f}, {formatting.format_p_relation(curve.p_value)}"


def _build_surface_panels(run: Run, curve: SmoothCurve, indices: Ints) -> tuple[Panel, Panel]:
    """Return a heatmap, and sections along the first variable at several values of the second."""
    from scipy.spatial import KDTree

    first, second = (_build_grid(run, column, indices, _SURFACE_GRID_SIZE) for column in curve.columns)
    cells = np.column_stack([grid.ravel() for grid in np.meshgrid(first, second)])
    sample = indices[sample_indices(len(indices), _MAX_POINTS, run.request.seed)]
    points, spans = run.training_data.x[np.ix_(sample, curve.columns)], np.ptp(cells, axis=0)
    spans[spans == 0] = 1.0
    distances = KDTree(points / spans).query(cells / spans)[0]
    values = np.where(distances <= _MAX_CELL_DISTANCE, curve.compute_values(list(cells.T)), np.nan)
    limit = float(np.nanmax(np.abs(values))) or 1.0
    extent = (float(first[0]), float(first[-1]), float(second[0]), float(second[-1]))
    heatmap = Cells(
        values.reshape(len(second), -1), "diverging", (-limit, limit), extent=extent, label=curve.name
    )
    x_axis, y_axis = (_build_axis(run, column) for column in curve.columns)
    sections = []
    for index, quantile in enumerate(_SLICE_QUANTILES):
        # A section spans the rows near it, and no extrapolated part of the surface.
        height = np.quantile(points[:, 1], quantile, method="nearest")
        nearby = sample[np.abs(points[:, 1] - height) <= _MAX_CELL_DISTANCE * spans[1]]
        variables = [_build_grid(run, curve.columns[0], nearby, _GRID_SIZE), np.full(_GRID_SIZE, height)]
        label = format_date(height) if y_axis.dates else formatting.format_number(height, 3)
        sections.append(_build_line_marks(run, curve, variables, index + 1, f"{y_axis.title} = {label}"))
    section_panel = _build_panel(run, curve, indices, sections, f"Sections of {curve.name}")
    marks = tuple(
        replace(mark, color="muted") if isinstance(mark, Points) else mark for mark in section_panel.marks
    )
    return Panel(x_axis, y_axis, (heatmap,), _format_test(curve)), replace(section_panel, marks=marks)
