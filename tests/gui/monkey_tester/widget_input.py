"""Random input for each type of widget."""

from collections import Counter
from contextlib import suppress

from PySide6.QtCore import QEventLoop, QPoint, QPointF, Qt, QTimer
from PySide6.QtGui import QContextMenuEvent, QMouseEvent, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QGraphicsView,
    QHeaderView,
    QLineEdit,
    QPlainTextEdit,
    QSlider,
    QTabBar,
)
from shiboken6 import isValid

from tests.gui.input_events import LEFT, click_widget, drag_slider, select_option

Key, Modifier = Qt.Key, Qt.KeyboardModifier
VALUES = (
    "0",
    "1",
    "2",
    "3",
    "7",
    "0.5",
    "-1",
    "1e300",
    "1e-300",
    "nan",
    "inf",
    "auto",
    "none",
    "<b>",
    "",
    "a",
)
VALUES += ("x0", "y", "x0 > 0", "1 to 4", "2024-02-30", "2024-03-01", "R&D `")
EXPRESSIONS = (
    "{a} > 0",
    "{a} / {b}",
    "log({a})",
    "missing({a})",
    "{a} == {b}",
    "1",
    "{a} +",
    '{a} == "a"',
    "{a}",
    "lag({a}, 1)",
    "rolling_mean({a}, 3)",
    "a * {a} / (b + {a})",
)
TERMS = (".", "1", "{a}", "{a} * {b}", "{a}:{b} - 1", "poly({a}, 3)", "spline({a}, 4) + {b}", "log({a})", "(")
TERMS += ("s({a})", "s({a}, by={b})", "s({a}, {b})", "{a}/{b}")
TERMS += ("{a} + (1 | {b})", "{a} + (1 + {a} | {b})", "(1 | {a}/{b})")
TERMS += ("lag({y}, 1) + {a}", "diff({a}, 1)", "rolling_mean({a}, 3) + {b}")


class _WidgetDeletedError(Exception):
    pass


def run_event_loop(milliseconds):
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def get_control_name(control):
    text = getattr(control, "text", "")
    return control.accessibleName() or (text() if callable(text) else text) or type(control).__name__


class WidgetInput:
    """Sends random input to widgets. Its callbacks supply column names, quoted for formulas."""

    def __init__(self, rng, get_column_names, get_target_name):
        self.rng, self.get_column_names, self.get_target_name = rng, get_column_names, get_target_name
        self._choice_counts = Counter()
        self.handlers = {
            QAbstractButton: (10, self.click_button),
            QComboBox: (4, self.select_option),
            QSlider: (3, self.drag_slider),
            QLineEdit: (3, self.type_text),
            QPlainTextEdit: (2, self.type_expression),
            QAbstractSpinBox: (1, self.adjust_spin_box),
            QTabBar: (2, self.click_tab),
            QHeaderView: (1, self.click_header),
            QAbstractItemView: (6, self.click_item),
            QGraphicsView: (4, self.simulate_plot_input),
        }

    def choose_least_used(self, items, get_name=str):
        """Choose from `items`, with weights that fall with the number of earlier choices of each name."""
        names = [get_name(item) for item in items]
        weights = [1 / (1 + self._choice_counts[name]) for name in names]
        index = self.rng.choices(range(len(items)), weights)[0]
        self._choice_counts[names[index]] += 1
        return items[index]

    def choose_menu_action(self, menu):
        """Descend through the submenus of `menu` to an enabled action. Return None at an empty one."""
        actions = [
            action
            for action in menu.actions()
            if action.isEnabled() and action.isVisible() and not action.isSeparator()
        ]
        if not actions:
            return None
        # A submenu is a candidate twice, because it holds several actions.
        candidates = actions + [action for action in actions if action.menu()]
        action = self.choose_least_used(candidates, lambda action: action.text())
        return self.choose_menu_action(action.menu()) if action.menu() else action

    def click_button(self, button):
        # A click would block inside Qt until the menu closes.
        if menu := getattr(button, "menu", lambda: None)():
            return menu.popup(button.mapToGlobal(QPoint()))
        click_widget(button)

    def select_option(self, combo_box):
        if combo_box.count():
            texts = [combo_box.itemText(index) for index in range(combo_box.count())]
            select_option(combo_box, self.choose_least_used(texts))

    def drag_slider(self, slider):
        fractions = [self.rng.choice([0, 1, *[self.rng.random()] * 6]) for _ in range(3)]

        def process_events():
            run_event_loop(self.rng.choice([0, 10]))
            # A pending edit can change the model, which replaces its sliders.
            if not isValid(slider):
                raise _WidgetDeletedError

        with suppress(_WidgetDeletedError):
            drag_slider(slider, fractions, process_events)

    def type_text(self, line_edit, text=None):
        line_edit.setFocus()
        line_edit.selectAll()
        QTest.keyClick(line_edit, Key.Key_Delete)
        for character in self.rng.choice(VALUES) if text is None else text:
            QTest.sendKeyEvent(QTest.KeyAction.Click, line_edit, Key.Key_A, character, Modifier.NoModifier)
        if self.rng.random() < 0.7:
            QTest.keyClick(line_edit, Key.Key_Return)

    def type_expression(self, box):
        template = self.rng.choice(EXPRESSIONS)
        if box.accessibleName() == "Formula":
            template = (
                f"{self.rng.choice([*['{y}'] * 4, 'log({y})', '{b}'])} ~ {self.choose_least_used(TERMS)}"
            )
        self.type_text(
            box,
            template.format(
                a=self.rng.choice(self.get_column_names()),
                b=self.rng.choice(self.get_column_names()),
                y=self.get_target_name(),
            ),
        )

    def adjust_spin_box(self, box):
        box.setFocus()
        QTest.keyClick(box, self.rng.choice([Key.Key_Up, Key.Key_Down, Key.Key_PageUp, Key.Key_PageDown]))

    def click_tab(self, tab_bar):
        QTest.mouseClick(
            tab_bar, LEFT, pos=tab_bar.tabRect(self.rng.randrange(tab_bar.count() or 1)).center()
        )

    def click_header(self, header):
        position = self.sample_point(header.viewport())
        self.request_context_menu(header, position) if self.rng.random() < 0.6 else self.click_view(
            header, position
        )

    def click_item(self, view):
        model, draw = view.model(), self.rng.random()
        if not (row_count := model.rowCount(view.rootIndex())):
            return
        index = model.index(self.rng.randrange(row_count), 0)
        index = next(
            filter(
                lambda candidate: candidate.isValid(), [index.siblingAtColumn(self.rng.randrange(7)), index]
            )
        )
        view.scrollTo(index)
        rect = view.visualRect(index)
        position = self.rng.choice([rect.center(), QPoint(rect.left() + 12, rect.center().y())])
        self.click_view(view, position)
        if draw < 0.25:
            self.request_context_menu(view, position)
        elif draw < 0.5:
            QTest.mouseDClick(view.viewport(), LEFT, pos=position)
            if editors := [editor for editor in view.findChildren(QLineEdit) if editor.isVisible()]:
                self.type_text(editors[-1])
        elif draw < 0.6:
            QTest.keyClick(view, self.rng.choice([Key.Key_A, Key.Key_C]), Modifier.ControlModifier)

    def simulate_plot_input(self, view):
        viewport, draw, no_button = view.viewport(), self.rng.random(), Qt.MouseButton.NoButton
        position = self.sample_point(viewport)
        if draw < 0.15:
            return self.request_context_menu(view, position)
        if draw < 0.3:
            angle_delta = QPoint(0, self.rng.choice([-600, 120, 2400]))
            input_state = Modifier.ControlModifier
            event = QWheelEvent(
                position,
                position,
                QPoint(),
                angle_delta,
                no_button,
                input_state,
                Qt.ScrollPhase.NoScrollPhase,
                False,
            )
            return QApplication.sendEvent(viewport, event)
        is_dragging = draw < 0.85
        if is_dragging:
            QTest.mousePress(viewport, LEFT, pos=position)
        for _ in range(self.rng.choice([0, 3, 3, 3])):
            run_event_loop(11)
            if not (isValid(viewport) and viewport.isVisible()):
                return
            position, input_state = self.sample_point(viewport), LEFT if is_dragging else no_button
            positions = QPointF(position), QPointF(viewport.mapToGlobal(position))
            event = QMouseEvent(
                QMouseEvent.Type.MouseMove, *positions, no_button, input_state, Modifier.NoModifier
            )
            QApplication.sendEvent(viewport, event)
        if is_dragging:
            QTest.mouseRelease(viewport, LEFT, pos=position)

    def sample_point(self, widget):
        return QPoint(*(round(self.rng.random() * length) for length in widget.size().toTuple()))

    def click_view(self, view, position):
        modifiers = self.rng.choice(
            [*[Modifier.NoModifier] * 4, Modifier.ShiftModifier, Modifier.ControlModifier]
        )
        view.setFocus()
        QTest.mouseClick(view.viewport(), LEFT, modifiers, position)

    def request_context_menu(self, view, position):
        # That type of menu would block in Qt, and a button offers the same actions.
        if view.contextMenuPolicy() != Qt.ContextMenuPolicy.ActionsContextMenu:
            event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, position, view.mapToGlobal(position))
            QApplication.sendEvent(view.viewport(), event)
