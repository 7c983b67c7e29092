import numpy as np

from regstudio.export.html import _render_svgs
from regstudio.plots.figure import Axis, Bars, Figure, Panel

PANEL = Panel(
    Axis("effect"),
    Axis(categories=("construction", "manufacturing")),
    (Bars(np.arange(2.0), np.ones(2), horizontal=True),),
)


def test_row_labels_stay_whole_on_a_phone(qapp):
    phone_svg = _render_svgs(Figure("groups", "Groups", (PANEL,) * 3, columns=3), 820, 200)[1]
    assert phone_svg.count(">manufacturing<") == 3


def test_a_figure_wider_than_a_phone_is_redrawn_instead_of_scaled(qapp):
    figure = Figure("single", "Single", (PANEL,))
    assert _render_svgs(figure, 508, 200)[1] and not _render_svgs(figure, 400, 200)[1]
