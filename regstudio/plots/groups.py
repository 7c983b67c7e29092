"""The forest plot of a run with one model per group."""

import numpy as np

from regstudio.engine.groups.coefficients import GroupCoefficients
from regstudio.plots.figure import Axis, Figure, Intervals, Mark, Panel, Points, Rule

_MAX_PANELS = 9
# Above this, a panel sorts the groups by their estimate and does not name them.
_MAX_LABELED_GROUPS = 30
_MAX_DRAWN_GROUPS = 40


def plot_forest(coefficients: GroupCoefficients, columns: list[int], level: float) -> Figure | None:
    """Plot the terms with the indices `columns`, one panel each, as far as they fit."""
    estimates = np.where(coefficients.is_comparable, coefficients.values["estimate"], np.nan)
    columns = [column for column in columns if np.isfinite(estimates[:, column]).any()]
    if not columns:
        return None
    panels = tuple(_build_panel(coefficients, column) for column in columns[:_MAX_PANELS])
    caption = "Each group's coefficient"
    if np.isfinite(coefficients.values["ci_low"]).any():
        caption += f", with its {100 * level:g} % interval"
    caption += "."
    if coefficients.is_separated.any():
        caption += " Groups with infinite coefficients (separation) are left out."
    if len(coefficients.levels) > _MAX_LABELED_GROUPS:
        caption += " The groups are sorted by their estimate."
    if len(coefficients.levels) > _MAX_DRAWN_GROUPS:
        caption += f" {_MAX_DRAWN_GROUPS} evenly spaced ranks are drawn."
    if len(columns) > len(panels):
        caption += f" These are {len(panels)} of {len(columns):,} terms."
    return Figure("forest", "Coefficients by group", panels, caption, min(3, len(panels)), full_width=True)


def _build_panel(coefficients: GroupCoefficients, column: int) -> Panel:
    center, lower, upper = (
        coefficients.values[name][:, column] for name in ("estimate", "ci_low", "ci_high")
    )
    rows = np.flatnonzero(np.isfinite(center) & coefficients.is_comparable[:, column])
    axis, position = Axis(categories=coefficients.levels), rows.astype(float)
    if len(coefficients.levels) > _MAX_LABELED_GROUPS:
        ranks = np.linspace(0, len(rows) - 1, min(len(rows), _MAX_DRAWN_GROUPS)).round().astype(int)
        rows, position = rows[np.argsort(center[rows])][ranks], ranks + 1.0
        axis = Axis("Rank of the group", is_integer=True)
    has_interval = np.isfinite(lower[rows]) & np.isfinite(upper[rows])
    marks: list[Mark] = [Rule(0.0, vertical=True)]
    if len(bounded := rows[has_interval]):
        marks.append(Intervals(position[has_interval], center[bounded], lower[bounded], upper[bounded]))
    if len(unbounded := rows[~has_interval]):
        marks.append(Points(center[unbounded], position[~has_interval]))
    return Panel(Axis(coefficients.terms[column]), axis, tuple(marks))
