"""The named styles of a Word report. Changing one in Word changes the whole document."""

from typing import Any

from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn

from regstudio.export import style
from regstudio.export.layout import CELL_PADDING

TWIPS_PER_PIXEL = 15
TABLE_STYLE = "ReportTable"
_KEEP_TOGETHER_XML = "<w:keepNext/><w:keepLines/>"


def _build_border_xml(side: str, color: str, eighth_points: int = 4, space: int = 0) -> str:
    return f'<w:{side} w:val="single" w:sz="{eighth_points}" w:space="{space}" w:color="{color[1:]}"/>'


def _build_shading_xml(color: str) -> str:
    return f'<w:shd w:val="clear" w:color="auto" w:fill="{color[1:]}"/>'


def _build_paragraph_style(
    name: str,
    font_size: float,
    spacing: tuple[int, int],
    color: str = style.TEXT_COLOR,
    bold: bool = False,
    font: str = "Arial",
    leading_xml: str = "",
    trailing_xml: str = "",
) -> str:
    """Return a style's XML. The schema orders `leading_xml` before the spacing and `trailing_xml` after."""
    before, after = spacing
    line_spacing = 276 if name in ("Normal", "List Bullet", "Warning") else 240
    default = ' w:default="1"' * (name == "Normal")
    stored_name = name.lower() if name.startswith(("Heading", "Caption")) else name
    return (
        f'<w:style {nsdecls("w")} w:type="paragraph"{default} w:styleId="{name.replace(" ", "")}">'
        f'<w:name w:val="{stored_name}"/><w:qFormat/>'
        f'<w:pPr>{leading_xml}<w:spacing w:before="{20 * before}" w:after="{20 * after}" '
        f'w:line="{line_spacing}" w:lineRule="auto"/>{trailing_xml}</w:pPr>'
        f'<w:rPr><w:rFonts w:ascii="{font}" w:hAnsi="{font}" w:eastAsia="Microsoft YaHei"/>{"<w:b/>" * bold}'
        f'<w:color w:val="{color[1:]}"/><w:sz w:val="{round(2 * font_size)}"/></w:rPr></w:style>'
    )


def _build_table_style() -> str:
    margins = "".join(
        f'<w:{side} w:w="{pixels * TWIPS_PER_PIXEL}" w:type="dxa"/>'
        for side, pixels in (("top", 3), ("left", CELL_PADDING), ("bottom", 3), ("right", CELL_PADDING))
    )
    return (
        f'<w:style {nsdecls("w")} w:type="table" w:styleId="{TABLE_STYLE}"><w:name w:val="Report Table"/>'
        f"<w:tblPr><w:tblBorders>{_build_border_xml('bottom', style.GRID_COLOR)}"
        f"{_build_border_xml('insideH', style.GRID_COLOR)}"
        f"</w:tblBorders><w:tblCellMar>{margins}</w:tblCellMar></w:tblPr>"
        f'<w:tblStylePr w:type="firstRow"><w:tcPr>'
        f"<w:tcBorders>{_build_border_xml('bottom', style.BORDER_COLOR)}</w:tcBorders>"
        f'{_build_shading_xml(style.SHADED_BACKGROUND)}<w:vAlign w:val="bottom"/>'
        "</w:tcPr></w:tblStylePr></w:style>"
    )


def set_styles(file: Any) -> None:
    styles = file.styles.element
    bullet = styles.get_by_id("ListBullet").pPr.numPr.numId.val
    border = _build_border_xml("left", style.WARNING_COLOR, 18, 6)
    warning = f"<w:keepLines/><w:pBdr>{border}</w:pBdr>{_build_shading_xml(style.WARNING_BACKGROUND)}"
    for xml in (
        _build_paragraph_style("Normal", 10, (0, 6)),
        _build_paragraph_style("Title", 21, (0, 6), bold=True),
        _build_paragraph_style("Subtitle", 10, (0, 2), style.MUTED_COLOR),
        _build_paragraph_style(
            "Heading 1",
            14,
            (20, 6),
            style.ACCENT_COLOR,
            True,
            leading_xml=_KEEP_TOGETHER_XML,
            trailing_xml='<w:outlineLvl w:val="0"/>',
        ),
        _build_paragraph_style(
            "Heading 2",
            11,
            (12, 4),
            bold=True,
            leading_xml=_KEEP_TOGETHER_XML,
            trailing_xml='<w:outlineLvl w:val="1"/>',
        ),
        _build_paragraph_style(
            "List Bullet", 10, (0, 3), leading_xml=f'<w:numPr><w:numId w:val="{bullet}"/></w:numPr>'
        ),
        _build_paragraph_style("Caption", 9, (8, 3), bold=True, leading_xml=_KEEP_TOGETHER_XML),
        _build_paragraph_style("Note", 8.5, (3, 8), style.MUTED_COLOR),
        _build_paragraph_style(
            "Warning", 10, (4, 6), leading_xml=warning, trailing_xml='<w:ind w:left="160"/>'
        ),
        _build_paragraph_style(
            "Verbatim",
            8.5,
            (4, 8),
            font="Courier New",
            leading_xml=_build_shading_xml(style.SHADED_BACKGROUND),
        ),
        _build_paragraph_style("Figure", 10, (0, 0)),
        _build_paragraph_style("Gap", 5, (0, 0)),
        _build_paragraph_style("Table Text", 8, (0, 0)),
        _build_paragraph_style("Table Header", 8, (0, 0), bold=True),
        _build_paragraph_style("Footer", 9, (0, 0), style.MUTED_COLOR),
        _build_table_style(),
    ):
        new = parse_xml(xml)
        if (old := styles.get_by_id(new.get(qn("w:styleId")))) is not None:
            styles.remove(old)
        styles.append(new)
    # The template is marked as Word 2010's, which would open in compatibility mode.
    for setting in file.settings.element.iter(qn("w:compatSetting")):
        if setting.get(qn("w:name")) == "compatibilityMode":
            setting.set(qn("w:val"), "15")
