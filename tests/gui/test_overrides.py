import pytest
from PySide6.QtWidgets import QWidget


def test_an_error_from_c_leaves_an_override_as_an_exception():
    class FailingWidget(QWidget):
        def showEvent(self, event):
            return event.spontaneous() / 0

    with pytest.raises(ZeroDivisionError):
        FailingWidget().show()
