"""Layout helpers, cards and collapsible sections that use the theme's spacing."""

from PySide6.QtCore import QEvent, QObject, QSize, Qt
from PySide6.QtWidgets import (
    QBoxLayout,
    QFormLayout,
    QFrame,
    QLayout,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QWidget,
)

from regstudio.gui import theme
from regstudio.gui.widgets.text import escape_mnemonics, format_tooltip, make_label, set_role

# None adds a stretch. A tuple is (item, stretch factor).
LayoutItem = QWidget | QLayout | tuple[QWidget | QLayout, int] | None


def make_hbox(
    *items: LayoutItem, spacing: int = theme.S, margin: int = 0, parent: QWidget | None = None
) -> QBoxLayout:
    return _make_box_layout(QBoxLayout.Direction.LeftToRight, items, spacing, margin, parent)


def make_vbox(
    *items: LayoutItem, spacing: int = theme.S, margin: int = 0, parent: QWidget | None = None
) -> QBoxLayout:
    return _make_box_layout(QBoxLayout.Direction.TopToBottom, items, spacing, margin, parent)


def _make_box_layout(
    direction: QBoxLayout.Direction,
    items: tuple[LayoutItem, ...],
    spacing: int,
    margin: int,
    parent: QWidget | None,
) -> QBoxLayout:
    box = QBoxLayout(direction, parent)
    box.setSpacing(spacing)
    box.setContentsMargins(margin, margin, margin, margin)
    for item in items:
        content, stretch = item if isinstance(item, tuple) else (item, 0)
        if content is None:
            box.addStretch(1)
        elif isinstance(content, QLayout):
            box.addLayout(content, stretch)
        else:
            box.addWidget(content, stretch)
    return box


def make_form_layout(parent: QWidget | None = None) -> QFormLayout:
    """Return an empty form layout for use with `add_field`."""
    layout = QFormLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(theme.S)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    layout.setLabelAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
    return layout


def add_field(form_layout: QFormLayout, title: str, control: QWidget, tooltip: str = "") -> None:
    title_label = make_label(title)
    control.setAccessibleName(title)
    for widget in (title_label, control):
        widget.setToolTip(format_tooltip(tooltip))
    form_layout.addRow(title_label, control)


def clear_layout(layout: QLayout) -> None:
    """Remove all items from `layout` recursively, and delete their widgets."""
    while layout.count() and (item := layout.takeAt(0)):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
        elif child_layout := item.layout():
            clear_layout(child_layout)


def show_contents(layout: QLayout) -> None:
    """Show all widgets in `layout` with one layout pass, instead of Qt's one pass per widget."""
    parent = layout.parentWidget()
    root_layout = (parent.layout() if parent else None) or layout
    root_layout.setEnabled(False)
    for widget in _list_widgets(layout, parent) if parent else ():
        widget.show()
    root_layout.setEnabled(True)
    root_layout.activate()


def _list_widgets(layout: QLayout, parent: QWidget) -> list[QWidget]:
    """Return the children of `parent` that are in `layout` or in its nested layouts.

    `QLayout.itemAt` must not be used. Its wrapper outlives the item that Qt deletes when a widget leaves the
    layout, and PySide then returns that wrapper for any object that is allocated at the same address.
    """
    layouts = [layout, *layout.findChildren(QLayout)]
    children = parent.findChildren(QWidget, options=Qt.FindChildOption.FindDirectChildrenOnly)
    return [child for child in children if any(candidate.indexOf(child) >= 0 for candidate in layouts)]


class _ContentSizedScrollArea(QScrollArea):
    def sizeHint(self) -> QSize:
        content = self.widget()
        assert content
        hint = content.sizeHint()
        height = content.heightForWidth(self.viewport().width()) if content.hasHeightForWidth() else 0
        return QSize(hint.width(), height or hint.height())

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Resize):
            self.updateGeometry()
        return super().eventFilter(watched, event)


def make_scroll_area(content: QWidget, fits_content: bool = False) -> QScrollArea:
    """Return a vertical scroll area that resizes `content` to its width.

    With `fits_content`, it is as tall as `content`, and scrolls only if its layout cannot give it that.
    """
    area = _ContentSizedScrollArea() if fits_content else QScrollArea()
    if fits_content:
        area.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Maximum)
    area.setWidgetResizable(True)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(content)
    content.setAutoFillBackground(False)
    return area


def make_separator() -> QFrame:
    line = QFrame()
    set_role(line, "rule")
    return line


class Card(QFrame):
    def __init__(self, *items: LayoutItem, margin: int = theme.M) -> None:
        super().__init__()
        set_role(self, "card")
        self.body = make_vbox(*items, margin=margin, parent=self)


class CollapsibleSection(QWidget):
    """A heading that shows or hides its content."""

    def __init__(self, title: str, content: QWidget, is_expanded: bool = False) -> None:
        super().__init__()
        self.content = content
        self.header = QPushButton(escape_mnemonics(title))
        self.header.setCheckable(True)
        self.header.setAutoDefault(False)
        self.header.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        set_role(self.header, "fold")
        make_vbox(self.header, content, spacing=theme.XS, parent=self)
        self.header.toggled.connect(self.set_expanded)
        self.set_expanded(is_expanded)

    def set_title(self, title: str) -> None:
        self.header.setText(escape_mnemonics(title))

    def set_expanded(self, is_expanded: bool) -> None:
        self.header.setChecked(is_expanded)
        self.content.setVisible(is_expanded)
        theme.set_icon(self.header, "down" if is_expanded else "right")
