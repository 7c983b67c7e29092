"""Rebuild resources/fonts from Debian's fonts-inter and fonts-noto-cjk. Needs fontTools.

Usage: python scripts/subset_fonts.py Inter-Regular.otf Inter-SemiBold.otf NotoSansCJK-Regular.ttc
"""

import sys
from pathlib import Path

from fontTools import subset
from fontTools.ttLib import TTFont

OUTPUT_DIRECTORY = Path(__file__).resolve().parents[1] / "resources" / "fonts"
SIMPLIFIED_CHINESE_FONT_INDEX = 2


def list_common_chinese_code_points() -> set[int]:
    """Return the code points of GB 2312 and of Big5's frequent characters.

    Radicals are excluded: they share glyphs with ideographs, so text copied from a PDF would contain them.
    """
    text = ""
    for codec, lead_bytes in (("gb2312", range(0xA1, 0xF8)), ("big5", range(0xA4, 0xC7))):
        for lead in lead_bytes:
            text += "".join(bytes([lead, trail]).decode(codec, "ignore") for trail in range(0x40, 0xFF))
    return {code for code in map(ord, text) if 0x3000 <= code < 0xA000 or code > 0xFF00}


def enable_tabular_digits(font: TTFont) -> TTFont:
    """Map the digits to their fixed-width (tnum) glyphs, so that columns of numbers align."""
    lookups = font["GSUB"].table.LookupList.Lookup
    features = font["GSUB"].table.FeatureList.FeatureRecord
    tabular = next(record.Feature for record in features if record.FeatureTag == "tnum")
    table = lookups[tabular.LookupListIndex[0]].SubTable[0]
    tabular_glyphs = getattr(table, "ExtSubTable", table).mapping
    digits = {code: tabular_glyphs[font.getBestCmap()[code]] for code in map(ord, "0123456789")}
    for cmap_table in font["cmap"].tables:
        cmap_table.cmap.update(digits)
    return font


def save_subset(font: TTFont, code_points: set[int], family: str, style: str) -> None:
    options = subset.Options(layout_features=["kern", "mark"], hinting=False, name_IDs=[0, 13, 14])
    subsetter = subset.Subsetter(options)
    subsetter.populate(unicodes=code_points)
    subsetter.subset(font)
    name = f"{family.replace(' ', '')}-{style}"
    for name_id, text in {1: family, 2: style, 3: name, 4: f"{family} {style}", 6: name}.items():
        font["name"].setName(text, name_id, 3, 1, 0x409)
    font["CFF "].cff.fontNames = [name]
    if style == "Bold":
        font["OS/2"].usWeightClass = 700
        font["OS/2"].fsSelection = font["OS/2"].fsSelection & ~0x40 | 0x20
        font["head"].macStyle |= 1
    font.save(OUTPUT_DIRECTORY / f"{name}.otf")


if __name__ == "__main__":
    regular, bold, chinese = sys.argv[1:]
    alphabetic_code_points = {*range(0x20, 0x530), *range(0x1D00, 0x2800)}
    save_subset(enable_tabular_digits(TTFont(regular)), alphabetic_code_points, "RegStudio Sans", "Regular")
    save_subset(enable_tabular_digits(TTFont(bold)), alphabetic_code_points, "RegStudio Sans", "Bold")
    save_subset(
        TTFont(chinese, fontNumber=SIMPLIFIED_CHINESE_FONT_INDEX),
        list_common_chinese_code_points(),
        "RegStudio Han",
        "Regular",
    )
