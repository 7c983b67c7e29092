"""Loads the bundled fonts, which render identically on every machine, and measures and wraps text."""

import atexit
import re
import sys
import threading
from functools import cache, lru_cache, partial

from PySide6 import QtCore, QtGui
from PySide6.QtCore import QCoreApplication
from PySide6.QtGui import QFont, QFontDatabase, QFontMetricsF
from PySide6.QtWidgets import QApplication

from regstudio.core.resources import get_resource_path

FONT_FAMILY = "RegStudio Sans"
_CJK_FAMILY = "RegStudio Han"
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_PARTIAL_NUMBER = re.compile(r"^[\d.,-]+(?= )")
_MAX_TEXT_LENGTH = 600
# On Windows the offscreen plugin finds no system fonts, which other scripts need, and the native plugin
# needs no display.
_HEADLESS_PLATFORM = "windows" if sys.platform == "win32" else "offscreen"
_registration_lock = threading.Lock()


def register_fonts() -> str:
    """Register the bundled fonts and return their family. Start Qt if it is not running."""
    with _registration_lock:
        _load_fonts()
    return FONT_FAMILY


@cache
def _load_fonts() -> None:
    if QCoreApplication.instance() is None:
        _start_qt()
    _create_qt_classes()
    for path in sorted(get_resource_path("fonts").glob("*.otf")):
        QFontDatabase.addApplicationFont(str(path))
    QFont.insertSubstitution(FONT_FAMILY, _CJK_FAMILY)


def _create_qt_classes() -> None:
    """Load all Qt classes. PySide creates them lazily, and crashes if two threads do so concurrently."""
    for module in (QtCore, QtGui):
        for name in dir(module):
            getattr(module, name)


def _start_qt() -> None:
    """Create a QApplication that shows no window.

    Qt crashes unless the thread that created it also shuts it down. A calling thread other than the main
    thread may exit first, so a dedicated thread is used in that case.
    """
    create_application = partial(QApplication, ["regstudio", "-platform", _HEADLESS_PLATFORM])
    if threading.current_thread() is threading.main_thread():
        create_application()
        return
    started, exiting = threading.Event(), threading.Event()

    def run_application() -> None:
        application = create_application()
        started.set()
        exiting.wait()
        application.shutdown()

    def stop_application() -> None:
        exiting.set()
        qt_thread.join()

    qt_thread = threading.Thread(target=run_application, name="Qt", daemon=True)
    qt_thread.start()
    started.wait()
    atexit.register(stop_application)


def make_font(pixel_size: int, bold: bool = False) -> QFont:
    font = QFont([register_fonts(), _CJK_FAMILY])
    font.setPixelSize(pixel_size)
    font.setBold(bold)
    # Unhinted text has the same width on the screen, in a picture and on paper.
    font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    return font


def to_single_line(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(" ", text)


@lru_cache(maxsize=8192)
def measure_text_width(text: str, size: int, bold: bool = False) -> float:
    return QFontMetricsF(make_font(size, bold)).horizontalAdvance(to_single_line(text))


@lru_cache(maxsize=4096)
def wrap_text(text: str, width: float, size: int, max_lines: int = 1, bold: bool = False) -> tuple[str, ...]:
    """Wrap `text` into at most `max_lines` lines of `width` pixels, eliding the middle of the last line."""
    remaining = to_single_line(
        text if len(text) <= _MAX_TEXT_LENGTH else text[: _MAX_TEXT_LENGTH - 100] + text[-100:]
    )
    lines: list[str] = []
    while measure_text_width(remaining, size, bold) > width and len(remaining) > 1:
        fraction = max(width, 0) / measure_text_width(remaining, size, bold)
        char_count = max(1, int(len(remaining) * fraction))
        if len(lines) == max_lines - 1:
            while (
                char_count > 1
                and measure_text_width(_elide_middle(remaining, char_count), size, bold) > width
            ):
                char_count -= 1
            return (*lines, _elide_middle(remaining, char_count))
        while char_count > 1 and measure_text_width(remaining[:char_count], size, bold) > width:
            char_count -= 1
        separator_indices = (remaining.rfind(separator, 0, char_count) for separator in "_-/:[")
        break_index = max(remaining.rfind(" ", 0, char_count + 1), *separator_indices) + 1
        end = break_index if break_index > char_count // 3 else char_count
        lines.append(remaining[:end].rstrip())
        remaining = remaining[end:]
    return (*lines, remaining) if remaining else tuple(lines)


def _elide_middle(text: str, char_count: int) -> str:
    # Keep the tail, because names with a common prefix usually differ at the end.
    tail_length = char_count // 3
    head, tail = text[: char_count - tail_length], text[len(text) - tail_length :]
    # Drop a truncated number from the tail, because it would be misread as another value.
    return f"{head}…{_PARTIAL_NUMBER.sub('', tail)}"
