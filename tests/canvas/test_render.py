import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtGui import QFontMetrics, QImage

from regstudio.canvas import render
from regstudio.canvas.backends.fonts import make_font, measure_text_width, wrap_text
from regstudio.canvas.backends.qpainter import Box
from regstudio.canvas.figure_renderer import render_figure
from regstudio.canvas.layout.coordinates import AxisScale, Transform2D
from regstudio.canvas.layout.ticks import compute_ticks
from regstudio.canvas.marks.scatter_raster import PointLayer, count_points_per_cell
from regstudio.canvas.palette import LIGHT, parse_rgb
from regstudio.canvas.scene import Scene
from regstudio.plots import figure as marks
from regstudio.plots.figure import Axis, Figure, Panel, Points

pytestmark = pytest.mark.usefixtures("qapp")
NAMES = ("a<b", "R&D", "<b>x</b>", "Größe", "价格")
UNIT_AXIS = Axis(limits=(0, 1))


def make_figure(*panel_marks, x=UNIT_AXIS, y=UNIT_AXIS):
    return Figure("id", "Title", (Panel(x, y, panel_marks),))


def get_pixels_near(rendered, x, y, radius=3):
    image, frame = rendered.image, rendered.panels[0].frame
    pixels = np.frombuffer(image.constBits(), np.uint8).reshape(image.height(), -1, 4)[:, :, 2::-1]
    row, column = int(frame.y.to_pixel(y)), int(frame.x.to_pixel(x))
    return (
        pixels[row - radius : row + radius + 1, column - radius : column + radius + 1]
        .reshape(-1, 3)
        .astype(int)
    )


def compute_hue_fraction(pixels, color):
    """Return the fraction of pixels that have the given color's hue."""
    chroma, expected = (rgb - np.mean(rgb, axis=-1, keepdims=True) for rgb in (pixels, parse_rgb(color)))
    return np.mean(
        chroma @ expected > 0.95 * np.maximum(np.linalg.norm(chroma, axis=1), 20) * np.linalg.norm(expected)
    )


def make_all_marks(values):
    positions, square = np.arange(len(values), dtype=float), np.add.outer(values, values * 0)
    points = Points(values, values[::-1], np.arange(len(values)), intensity=values)
    return [
        points,
        marks.Line(positions, values, markers=True),
        marks.Band(positions, values, values[::-1]),
        marks.Bars(positions, values),
        marks.Bars(positions, values, horizontal=True),
        marks.Boxes(positions, values.repeat(5).reshape(-1, 5)),
        marks.Intervals(positions, values, values, values[::-1]),
        marks.Cells(square, annotated=True, label="z"),
        *(marks.Rule(value, slope=value) for value in values[:1].tolist()),
        *(marks.Text(value, value, "t") for value in values[:1].tolist()),
        *([marks.Surface(positions, positions, square, "z", points, values)] if len(values) else []),
    ]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        [],
        [0],
        [5, 5],
        [np.nan] * 3,
        [np.inf, 1, -np.inf],
        [-1e308, 1e308],
        [1e-320, 0],
        [1.7e12, 1.7e12 + 1e-3],
    ],
)
def test_edge_case_values_render_valid_svg_and_png(values, log):
    for mark in make_all_marks(np.array(values, float)):
        figure = make_figure(mark, x=Axis("x", log=log), y=Axis("y", dates=not log))
        svg = render.to_svg(figure, 300, 200)
        assert ElementTree.fromstring(svg).get("viewBox") == "0 0 300 200"
        assert '"nan"' not in svg
        assert QImage.fromData(render.to_png(figure, 60, 40, 1)).width() == 60


def test_labels_are_escaped_and_the_font_has_their_glyphs():
    figure = make_figure(marks.Bars(np.arange(5.0), np.ones(5), label="\x00"), y=Axis(categories=NAMES))
    texts = ElementTree.fromstring(render.to_svg(figure, 400, 300)).iterfind(".//{*}text")
    assert set(NAMES) <= {text.text for text in texts}
    assert all(QFontMetrics(make_font(12)).inFontUcs4(ord(letter)) for letter in "".join(NAMES))


@given(st.text("ab _价W", min_size=1, max_size=120), st.integers(40, 300))
def test_wrapping_fits_and_loses_nothing_while_there_are_lines(text, width):
    lines = wrap_text(text, width, 11, 200)
    assert all(measure_text_width(line, 11) <= width for line in (*lines, *wrap_text(text, width, 11, 2)))
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")


@given(st.floats(-1e9, 1e9), st.floats(1e-3, 1e9), st.booleans(), st.integers(2, 12))
def test_ticks_are_in_range_ascending_and_distinct(low, width, dates, max_ticks):
    ticks = compute_ticks(Axis(dates=dates), (low, low + width), max_ticks)
    assert all(low - 1e-6 * width <= tick.value <= low + 1.000001 * width for tick in ticks)
    assert all(a.value < b.value and a.label != b.label for a, b in pairwise(ticks))
    assert dates or len(ticks) >= 2


@pytest.mark.parametrize("height", [30, 60, 200])
def test_a_trees_thresholds_are_never_shortened(height):
    titles = ("a_rather_long_column_name ≤ 14.80", "1", "2")
    tree = marks.Tree(np.array([1, -1, -1]), np.array([2, -1, -1]), titles, ("9 rows",) * 3, np.ones(3))
    assert "≤ 14.80<" in render.to_svg(make_figure(tree, x=Axis(), y=Axis()), 260, height + 12)


def test_date_ticks_align_to_calendar_years():
    assert [tuple(tick) for tick in compute_ticks(Axis(dates=True), (-10, 740), 3)] == [
        (0, "1970"),
        (365, "1971"),
        (730, "1972"),
    ]


def test_density_counts_every_point_in_view_and_no_other():
    x, y = np.random.default_rng(0).normal(size=(2, 200_000))
    x[:4] = np.nan, np.inf, -1e300, 1e300
    frame = Transform2D(Box(10, 20, 80, 60), AxisScale(-1, 1, 10, 90), AxisScale(-1, 2, 80, 20))
    expected = np.histogram2d(y[4:], x[4:], (30, 40), [(-1, 2), (-1, 1)])[0][::-1]
    np.testing.assert_array_equal(count_points_per_cell([PointLayer(x, y, "")], frame, 2), expected)


@pytest.mark.parametrize("count", [300, 20_000, 400_000])
def test_lone_outliers_and_overlapping_groups_stay_visible(count):
    x, y = np.random.default_rng(0).normal(0.3, 0.05, (2, count))
    x[-1] = y[-1] = 0.9
    split, rare = count // 5, np.array([0.33])
    point_marks = Points(x[split:], y[split:]), Points(x[:split], y[:split], color="test")
    rendered = render_figure(
        Scene(make_figure(*point_marks, Points(rare, rare, color="selection"))), 500, 400, 1
    )
    assert compute_hue_fraction(get_pixels_near(rendered, 0.9, 0.9), LIGHT.train) > 0.1
    assert compute_hue_fraction(get_pixels_near(rendered, 0.33, 0.33), LIGHT.selection) > 0
    assert all(
        compute_hue_fraction(get_pixels_near(rendered, 0.3, 0.3, 15), color) > 0.03
        for color in (LIGHT.train, LIGHT.test)
    )


def test_a_drawing_of_a_million_rows_is_small_and_the_same_on_any_thread():
    x, y = np.random.default_rng(0).random((2, 1_000_000))
    figure = make_figure(Points(x, y), marks.Line(np.sort(x), y))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: render.to_svg(figure, 700, 420), range(2))
    assert first == second
    assert len(first) < 200_000


@pytest.mark.parametrize("call", ["draw()", "threading.Thread(target=draw).start()"])
def test_rendering_needs_no_display_and_no_pyqtgraph_and_exits_cleanly(call):
    code = (
        "import os, sys, threading; [os.environ.pop(name, 0) for name in ('DISPLAY', 'QT_QPA_PLATFORM')]\n"
        "from regstudio.canvas.render import Figure, to_png\n"
        "figure = Figure('a', 'b', ())\n"
        "draw = lambda: print(to_png(figure, 90, 60, show_title=True)[1:4], 'pyqtgraph' in sys.modules)\n"
    )
    output = subprocess.check_output([sys.executable, "-c", code + call], text=True)
    assert output.split() == ["b'PNG'", "False"]


def test_a_narrow_date_axis_has_two_ticks():
    assert len(compute_ticks(Axis(dates=True), (19_720, 20_080), 2)) > 1


@pytest.mark.parametrize("width", range(90, 200, 10))
def test_a_shortened_label_never_shows_part_of_a_value(qapp, width):
    (line,) = wrap_text("Average weekly household spending on fruit = 21.56 (+3)", width, 11)
    assert "56" not in line or "21.56" in line
