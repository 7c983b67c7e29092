"""The views particular to generalised linear models."""

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.engine.run import Run
from regstudio.plots.figure import Axis, Figure, Line, Mark, Panel, Points, Rule
from regstudio.plots.predictions import build_row_labels, format_target_title
from regstudio.plots.smooth import fit_loess


def plot_deviance_residuals(run: Run, residuals: Floats) -> Figure:
    train = run.rows.train
    fitted = run.predicted[train]
    trend = Line(*fit_loess(fitted, residuals), affects_limits=False)
    marks: tuple[Mark, ...] = (
        Points(fitted, residuals, train),
        Rule(0),
        trend,
        *build_row_labels(fitted, residuals, train, np.abs(residuals)),
    )
    panel = Panel(Axis(f"Fitted {format_target_title(run)}"), Axis("Deviance residual"), marks)
    return Figure(
        "deviance", "Deviance residuals", (panel,), "They allow for the spread that the family expects."
    )
