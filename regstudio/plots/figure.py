"""Declarative figures: panels of marks, rendered by both the window and the reports.

All text is plain text. Marks that stand for rows carry the rows' indices, which is what links plots.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats, Ints

# A semantic role with a fixed colour, or an index into the categorical palette.
Color = Literal["train", "test", "outlier", "selection", "fit", "reference", "muted"] | int


@dataclass(frozen=True, eq=False)
class Points:
    """Drawn as markers, or as density when there are many. Points with a NaN are skipped."""

    x: Floats
    y: Floats
    rows: Ints | None = None
    color: Color = "train"
    label: str = ""
    # From 0 to 1 per point, shown as the marker's strength.
    intensity: Floats | None = None


@dataclass(frozen=True, eq=False)
class Line:
    """Joined points; a NaN breaks the line."""

    x: Floats
    y: Floats
    color: Color = "fit"
    label: str = ""
    dashed: bool = False
    translucent: bool = False
    markers: bool = False
    # False for guides, such as contours, that should not widen the view.
    affects_limits: bool = True


@dataclass(frozen=True, eq=False)
class Band:
    x: Floats
    lower: Floats
    upper: Floats
    color: Color = "fit"
    label: str = ""


@dataclass(frozen=True, eq=False)
class Bars:
    """Bars centred on `position`, from `start` (zero if None) to `end`."""

    position: Floats
    end: Floats
    width: float | Floats = 0.7
    start: Floats | None = None
    horizontal: bool = False
    color: Color = "train"
    label: str = ""
    # For an upright histogram: the values that were counted and their rows, which link it to other plots.
    values: Floats | None = None
    rows: Ints | None = None

    def count_values(self, values: Floats) -> Floats:
        """Return the number of `values` in each histogram bin."""
        edges = np.append(self.position - self.width / 2, (self.position + self.width / 2)[-1])
        # Rounding must not push a value that lies on an edge into the bar before, or off either end.
        tolerance = 1e-9 * (edges[1] - edges[0]) + 4 * np.spacing(np.abs(edges).max())
        edges[:-1] -= tolerance
        edges[-1] += tolerance
        return np.histogram(values, np.maximum.accumulate(edges))[0].astype(float)


@dataclass(frozen=True, eq=False)
class Boxes:
    """Upright box plots. `summary` has a row per position: whisker, the three quartiles, whisker."""

    position: Floats
    summary: Floats
    width: float = 0.6
    color: Color = "train"
    label: str = ""


@dataclass(frozen=True, eq=False)
class Intervals:
    """A dot with a whisker at each position."""

    position: Floats
    center: Floats
    lower: Floats
    upper: Floats
    horizontal: bool = True
    color: Color = "train"
    label: str = ""


@dataclass(frozen=True, eq=False)
class Cells:
    """A heatmap. `values[i, j]` is drawn at y = i, x = j, or evenly over `extent` (x0, x1, y0, y1)."""

    values: Floats
    palette: Literal["diverging", "sequential"] = "sequential"
    limits: tuple[float, float] | None = None
    annotated: bool = False
    extent: tuple[float, float, float, float] | None = None
    # The color bar's title. An empty label hides the color bar.
    label: str = ""
    # The row count of each cell, shown in its tooltip.
    counts: Ints | None = None


@dataclass(frozen=True)
class Rule:
    """A reference line: y = value + slope * x, or x = value if `vertical`."""

    value: float
    vertical: bool = False
    slope: float = 0.0
    color: Color = "reference"
    label: str = ""


@dataclass(frozen=True)
class Text:
    x: float
    y: float
    text: str
    color: Color = "reference"


@dataclass(frozen=True, eq=False)
class Surface:
    """A rotatable surface, alone in its panel: `z[i, j]` stands over `x[j]`, `y[i]`, both ascending.

    About 25 steps a side look smooth. `points` hold the data's x and y, and `point_z` their z.
    """

    x: Floats
    y: Floats
    z: Floats
    z_title: str
    points: Points
    point_z: Floats
    # (azimuth from the default view, elevation) in degrees, or None for the default view.
    rotation: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class Tree:
    """A tree diagram, alone in its panel. Node 0 is the root, and a leaf's children are -1.

    `titles` are questions such as "age ≤ 40", or a leaf's answer; `details` are a smaller second line.
    `values` shade the nodes. Up to 32 leaves read without zooming.
    """

    true_children: Ints
    false_children: Ints
    titles: tuple[str, ...]
    details: tuple[str, ...]
    values: Floats


Mark = Points | Line | Band | Bars | Boxes | Intervals | Cells | Rule | Text | Surface | Tree


@dataclass(frozen=True)
class Axis:
    """Marks always hold the data's own values, on a log axis too."""

    title: str = ""
    log: bool = False
    # Names for the positions 0, 1, 2…; on a y axis the first is at the top.
    categories: tuple[str, ...] = ()
    # The values are days since 1970-01-01.
    dates: bool = False
    limits: tuple[float, float] | None = None
    # Only whole numbers make sense, as for a degree or a count.
    is_integer: bool = False
    ticks: bool = True


@dataclass(frozen=True, eq=False)
class Panel:
    x: Axis
    y: Axis
    marks: tuple[Mark, ...]
    title: str = ""
    # The columns, x then y, that a click on the panel opens.
    column_pair: tuple[str, str] | None = None


@dataclass(frozen=True, eq=False)
class Figure:
    # Stable across refits, so that zoom is preserved and checks can link to the figure.
    id: str
    title: str
    panels: tuple[Panel, ...]
    # One sentence on how to read it.
    caption: str = ""
    columns: int = 1
    # Whether the figure spans the full width of the page or window.
    full_width: bool = False
    # The panels sit close together, and only the left column and the bottom row show their axes.
    is_matrix: bool = False
