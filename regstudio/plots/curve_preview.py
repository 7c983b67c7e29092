"""A curve with trial parameter values, drawn over a sample of the data."""

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.models.curves.curve import Curve
from regstudio.plots.curve_axis import build_curve_grid, is_dilution_series
from regstudio.plots.figure import Axis, Figure, Line, Mark, Panel, Points, Rule
from regstudio.solvers.nonlinear.problem import Problem

_GRID_SIZE = 300


def plot_trial_curve(curve: Curve, problem: Problem, values: Floats, target: str) -> Figure:
    """Plot the curve over its predictor, or the target against the curve if there are several."""
    marks: tuple[Mark, ...]
    if len(curve.variable_names) == 1:
        x, x_title = problem.x[:, 0], curve.variable_terms[0].name
        is_log = is_dilution_series(x)
        grid = build_curve_grid(x, _GRID_SIZE, is_log)
        y = _mask_infinite(curve.compute_values(values, grid[:, None]))
        marks = (Points(x, problem.y), Line(grid, y, affects_limits=False))
    else:
        x_title, is_log = "The equation's value", False
        marks = (Points(_mask_infinite(curve.compute_values(values, problem.x)), problem.y), Rule(0, slope=1))
    # Constant limits with a margin keep the data still while the curve moves.
    margin = 0.25 * (float(np.ptp(problem.y)) or 1.0)
    y_axis = Axis(target, limits=(float(problem.y.min()) - margin, float(problem.y.max()) + margin))
    return Figure(
        "trial_curve", "The curve with these values", (Panel(Axis(x_title, log=is_log), y_axis, marks),)
    )


def _mask_infinite(values: Floats) -> Floats:
    return np.where(np.abs(values) < 1e150, values, np.nan)
