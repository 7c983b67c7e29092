"""Colors and text measurement shared by the report formats."""

import unicodedata

from regstudio.canvas.palette import LIGHT

TEXT_COLOR, MUTED_COLOR, ACCENT_COLOR, BORDER_COLOR = LIGHT.text, LIGHT.soft_text, LIGHT.accent, LIGHT.axis
GRID_COLOR = "#e4e8ee"
SHADED_BACKGROUND = "#f2f5f9"
WARNING_COLOR = "#b45309"
WARNING_BACKGROUND = "#fff6e8"


def measure_text_width(text: str) -> int:
    """Return the width of the longest line in characters. East Asian wide characters count as two."""
    lines = text.splitlines() or [""]
    if text.isascii():
        return max(map(len, lines))
    return max(
        sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in line) for line in lines
    )
