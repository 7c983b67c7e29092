"""Helpers that simulate mouse and keyboard input."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication

LEFT = Qt.MouseButton.LeftButton


def click_widget(widget):
    assert widget.isVisible() and widget.isEnabled()
    QTest.mouseClick(widget, LEFT, pos=QPoint(min(8, widget.width() // 2), widget.height() // 2))


def click_button(parent, text):
    """Click the visible button that has this text."""
    click_widget(
        next(
            button
            for button in parent.findChildren(QAbstractButton)
            if button.isVisible() and button.text() == text
        )
    )


def type_into(line_edit, text, press_enter=True):
    line_edit.setFocus()
    line_edit.selectAll()
    QTest.keyClicks(line_edit, text) if text else QTest.keyClick(line_edit, Qt.Key.Key_Delete)
    if press_enter:
        QTest.keyClick(line_edit, Qt.Key.Key_Return)


def click_option(combo_box, text):
    """Open the combo box and click an option, with two mouse clicks."""
    click_widget(combo_box)
    view = combo_box.view()
    # The popup ignores a release that follows its opening within the double-click interval.
    QTest.qWait(QApplication.doubleClickInterval() + 50)
    position = view.visualRect(view.model().index(combo_box.findText(text), 0)).center()
    QTest.mouseMove(view.viewport(), position)
    QTest.mouseClick(view.viewport(), LEFT, pos=position)


def select_option(combo_box, text):
    combo_box.setCurrentIndex(combo_box.findText(text))
    combo_box.activated.emit(combo_box.currentIndex())


def choose_model(window, model):
    chooser = window.workspace.model_panel.chooser
    if chooser.items[model].isHidden():
        chooser.incompatible_button.click()
    chooser.list_widget.scrollToItem(chooser.items[model])
    QTest.mouseClick(
        chooser.list_widget.viewport(),
        LEFT,
        pos=chooser.list_widget.visualItemRect(chooser.items[model]).center(),
    )
    wait_for_refresh(window.signals)


def wait_for_refresh(signals):
    """Wait for the queued panel refreshes, which take several time slices on a busy machine."""
    is_done = []
    signals.enqueue_callback(lambda: is_done.append(True))
    while not is_done:
        QTest.qWait(1)


def click_row(table, row, modifier=Qt.KeyboardModifier.NoModifier):
    table.scrollTo(table.model().index(row, 0))
    QTest.mouseClick(table.viewport(), LEFT, modifier, table.visualRect(table.model().index(row, 0)).center())


def drag_slider(slider, fractions, on_move=lambda: None):
    """Drag the handle to each fraction of the slider's length in turn, then release it."""

    def to_position(fraction):
        return QPoint(7 + round(fraction * (slider.width() - 14)), slider.height() // 2)

    QTest.mousePress(slider, LEFT, pos=to_position(slider.value() / slider.maximum()))
    for fraction in fractions:
        QTest.mouseMove(slider, to_position(fraction))
        on_move()
    QTest.mouseRelease(slider, LEFT, pos=to_position(fractions[-1]))


def get_panel(window, name):
    return window.workspace.pages[name].panel


def choose_menu_item(*titles):
    """Pick an item of the menu that is open, through its submenus."""
    root_menu = menu = QApplication.activePopupWidget()
    for title in titles:
        action = next(action for action in menu.actions() if action.text() == title)
        menu = action.menu()
    root_menu.close()
    action.trigger()
