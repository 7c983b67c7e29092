"""Coefficients with their intervals, on one scale."""

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats
from regstudio.models.outputs import Coefficients
from regstudio.plots.figure import Axis, Bars, Figure, Intervals, Mark, Panel, Rule

_MAX_TERMS = 30


def plot_coefficients(table: Coefficients, standardized: Floats, level: float) -> Figure | None:
    """Plot the standardized coefficients, which are comparable across terms with different units."""
    nonzero = np.flatnonzero(np.isfinite(standardized) & (standardized != 0))
    if not len(nonzero):
        return None
    largest = nonzero[np.argsort(-np.abs(standardized[nonzero]), kind="stable")[:_MAX_TERMS]]
    center, position = standardized[largest], np.arange(len(largest), dtype=float)
    caption = "Each term's coefficient per standard deviation, so that terms in different units compare."
    marks: list[Mark] = [Rule(0.0, vertical=True)]
    if table.ci_low is None or table.ci_high is None or not np.isfinite(table.ci_low[largest]).all():
        marks.append(Bars(position, center, horizontal=True))
    else:
        factor = center / table.estimate[largest]
        marks.append(
            Intervals(position, center, table.ci_low[largest] * factor, table.ci_high[largest] * factor)
        )
        caption += f" Where the {100 * level:g} % interval crosses zero, even the direction is uncertain."
    if len(largest) < len(nonzero):
        caption += (
            f" These are the {len(largest)} largest of {formatting.format_count(len(nonzero), 'term')}."
        )
    axis_title = (
        "Standardised coefficient" if table.link == "identity" else f"Change on the {table.link} scale per SD"
    )
    terms = Axis(categories=tuple(table.terms[index] for index in largest))
    return Figure(
        "coefficients", "Coefficients on one scale", (Panel(Axis(axis_title), terms, tuple(marks)),), caption
    )
