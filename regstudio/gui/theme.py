"""Spacing constants, the light and dark themes, and themed icons."""

from dataclasses import asdict, dataclass
from functools import cache, partial
from string import Template
from typing import Literal

from PySide6.QtCore import QByteArray, Qt, QTimer
from PySide6.QtGui import QAction, QColor, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QAbstractButton, QApplication, QWidget
from shiboken6 import isValid

from regstudio.canvas.backends.fonts import make_font
from regstudio.canvas.palette import blend_colors, get_palette
from regstudio.core.resources import get_resource_path
from regstudio.gui.widgets.text import refresh_style

XS, S, M, L, XL = 4, 8, 12, 16, 24

ThemeMode = Literal["system", "light", "dark"]

_ICON_SOURCE_COLOR = "#7b8595"
_ICON_PROPERTY = "themed_icon"
_RESTYLE_BATCH_SIZE = 200


@dataclass(frozen=True)
class ThemeColors:
    """The colors of a theme, as "#rrggbb" strings."""

    window: str
    surface: str
    stripe: str
    grid: str
    hover: str
    selected: str
    border: str
    strong_border: str
    text: str
    soft_text: str
    faint_text: str
    accent: str
    accent_hover: str
    on_accent: str
    good: str
    warning: str
    error: str


@cache
def is_dark() -> bool:
    """Cached because it is called for every painted cell. `apply_theme` clears the cache."""
    return QApplication.palette().window().color().lightness() < 128


def get_colors() -> ThemeColors:
    return _build_colors(is_dark())


@cache
def _build_colors(dark: bool) -> ThemeColors:
    plot_palette = get_palette(dark)
    surface, text = plot_palette.background, plot_palette.text
    return ThemeColors(
        window="#14171d" if dark else "#f4f6f9",
        surface=surface,
        stripe=blend_colors(surface, plot_palette.grid, 0.45),
        grid=plot_palette.grid,
        hover=blend_colors(surface, plot_palette.soft_text, 0.12),
        selected=blend_colors(surface, plot_palette.accent, 0.22 if dark else 0.12),
        border=blend_colors(surface, plot_palette.axis, 0.5),
        strong_border=plot_palette.axis,
        text=text,
        soft_text=plot_palette.soft_text,
        faint_text=blend_colors(surface, plot_palette.soft_text, 0.6),
        accent=plot_palette.accent,
        accent_hover=blend_colors(plot_palette.accent, text, 0.18),
        on_accent="#0d1522" if dark else "#ffffff",
        good="#4cc38a" if dark else "#177a4b",
        warning="#f0b232" if dark else "#a35f00",
        error="#ff8070" if dark else "#c0301f",
    )


def apply_theme(mode: ThemeMode) -> None:
    app = QApplication.instance()
    assert isinstance(app, QApplication)
    hints, scheme = app.styleHints(), Qt.ColorScheme
    hints.setColorScheme({"system": scheme.Unknown, "light": scheme.Light, "dark": scheme.Dark}[mode])
    colors = _build_colors(hints.colorScheme() == scheme.Dark if mode == "system" else mode == "dark")
    style_sheet = _build_style_sheet(colors)
    if style_sheet == app.styleSheet():
        return
    if not app.styleSheet():
        app.setStyle("Fusion")
    app.setPalette(_build_qt_palette(colors))
    is_dark.cache_clear()
    # setStyleSheet repolishes each widget in the style's cache once per ancestor, so clear the cache.
    app.style().unpolish(app)
    app.setStyleSheet(style_sheet)
    # A new style or style sheet restores the platform's fonts for lists, tables and menus.
    app.setFont(make_font(13))
    widgets = app.allWidgets()
    _restyle_widgets(
        [widget for widget in widgets if widget.isVisible()],
        [widget for widget in widgets if not widget.isVisible()],
    )


def _restyle_widgets(widgets: list[QWidget], deferred: list[QWidget]) -> None:
    """Restyle `widgets` now, and `deferred` (the hidden 90%) in batches between input events."""
    for widget in filter(isValid, widgets):
        refresh_style(widget)
        QWidget.update(widget)
        for target in (widget, *widget.actions()):
            if isinstance(target, QAbstractButton | QAction) and (
                icon_spec := target.property(_ICON_PROPERTY)
            ):
                set_icon(target, *icon_spec)
    if deferred:
        QTimer.singleShot(
            1, partial(_restyle_widgets, deferred[:_RESTYLE_BATCH_SIZE], deferred[_RESTYLE_BATCH_SIZE:])
        )


def get_icon(name: str, color: str = "soft_text") -> QIcon:
    """Return resources/icons/`name`.svg, drawn in the `ThemeColors` field named `color`."""
    return _render_icon(name, getattr(get_colors(), color), get_colors().faint_text)


def set_icon(target: QAbstractButton | QAction, name: str, color: str = "soft_text") -> None:
    """Set an icon on `target` that is recolored when the theme changes."""
    target.setProperty(_ICON_PROPERTY, [name, color])
    target.setIcon(get_icon(name, color))


def load_app_icon() -> QIcon:
    return QIcon(str(get_resource_path("icons", "app.svg")))


@cache
def _render_icon(name: str, color: str, disabled_color: str) -> QIcon:
    svg, icon = get_resource_path("icons", f"{name}.svg").read_text("utf-8"), QIcon()
    for mode, mode_color in (
        (QIcon.Mode.Normal, color),
        (QIcon.Mode.Selected, color),
        (QIcon.Mode.Disabled, disabled_color),
    ):
        renderer = QSvgRenderer(QByteArray(svg.replace(_ICON_SOURCE_COLOR, mode_color).encode()))
        for size in (16, 32, 96):
            pixmap = QPixmap(size, size)
            pixmap.fill(Qt.GlobalColor.transparent)
            with QPainter(pixmap) as painter:
                renderer.render(painter)
            icon.addPixmap(pixmap, mode)
    return icon


def _build_style_sheet(colors: ThemeColors) -> str:
    values = asdict(colors) | {"icons": get_resource_path("icons").as_posix()}
    tones = {"info": colors.accent, "good": colors.good, "warning": "#e69f00", "error": colors.error}
    for tone, color in tones.items():
        values[f"{tone}_wash"] = blend_colors(colors.surface, color, 0.08)
        values[f"{tone}_edge"] = blend_colors(colors.surface, color, 0.35)
    return Template(get_resource_path("window.qss").read_text("utf-8")).substitute(values)


def _build_qt_palette(colors: ThemeColors) -> QPalette:
    role, qt_palette = QPalette.ColorRole, QPalette(QColor(colors.surface), QColor(colors.window))
    text_roles = (role.WindowText, role.Text, role.ButtonText, role.ToolTipText, role.HighlightedText)
    for color, roles in (
        (colors.text, text_roles),
        (colors.surface, (role.Base, role.ToolTipBase)),
        (colors.stripe, (role.AlternateBase,)),
        (colors.selected, (role.Highlight,)),
        (colors.accent, (role.Accent, role.Link, role.LinkVisited)),
        (colors.faint_text, (role.PlaceholderText,)),
    ):
        for color_role in roles:
            qt_palette.setColor(color_role, QColor(color))
    for color_role in text_roles:
        qt_palette.setColor(QPalette.ColorGroup.Disabled, color_role, QColor(colors.faint_text))
    return qt_palette
