"""The calibration curve, with the samples that were read back from it."""

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Ints
from regstudio.engine.prediction.inversion import Inversion
from regstudio.engine.run import Run
from regstudio.plots.curve_axis import is_dilution_series
from regstudio.plots.figure import Axis, Band, Figure, Line, Mark, Panel, Points
from regstudio.plots.predictions import format_target_title

_MAX_INTERVAL_LINES = 100


def plot_inversion(run: Run, inversion: Inversion) -> Figure:
    grid, (curve, lower, upper), rows = inversion.grid, inversion.band, run.rows.train
    marks: list[Mark] = []
    if np.isfinite(lower).all():
        marks.append(Band(grid, lower, upper, "muted", f"{formatting.format_percent(inversion.level)} band"))
    if len(curve_rows := _select_curve_rows(run, inversion)):
        x = run.dataset[inversion.predictor].values[curve_rows]
        marks.append(Points(x, run.observed[curve_rows], curve_rows, label="Data"))
    marks.append(Line(grid, curve, label="Curve"))
    if 0 < len(inversion.values) <= _MAX_INTERVAL_LINES:
        limits = np.clip([inversion.lower, inversion.upper], grid[0] - np.ptp(grid), grid[-1] + np.ptp(grid))
        ends = np.vstack([limits, np.full(len(inversion.values), np.nan)]).T.ravel()
        marks.append(Line(ends, np.repeat(inversion.values, 3), "test", affects_limits=False))
    if np.isfinite(inversion.estimate).any():
        marks.append(Points(inversion.estimate, inversion.values, color="test", label="Samples"))
    is_log = run.spec.tags.has_equation and is_dilution_series(run.dataset[inversion.predictor].values[rows])
    panel = Panel(Axis(inversion.predictor, log=is_log), Axis(format_target_title(run)), tuple(marks))
    caption = "A sample's interval is the stretch in which the band contains its value."
    return Figure(
        "inversion", f"Reading {inversion.predictor} from the curve", (panel,), caption, full_width=True
    )


def _select_curve_rows(run: Run, inversion: Inversion) -> Ints:
    """Return the training rows that have the held levels, or none if a numeric predictor is held."""
    rows = run.rows.train
    for name, text in inversion.held_values.items():
        column = run.dataset[name]
        rows = rows[column.get_codes_in((text,))[rows] == 0] if column.is_coded else rows[:0]
    return rows
