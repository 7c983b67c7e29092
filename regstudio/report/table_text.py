"""Conversion of a table to TSV, Markdown or LaTeX."""

import csv
import io
import math
import re
from collections.abc import Sequence

from regstudio.data.conversion import format_exact_number
from regstudio.report.document import Cell, Table

_FORMULA_PREFIX = re.compile(r"\s*[=+\-@]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_LINE_BREAK = re.compile(r"\s*[\r\n]\s*")
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$]")
_POWER_OF_TEN = re.compile("×10([⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+)")
_SUPERSCRIPT_TO_ASCII = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_LATEX_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    # In braces, since a row that starts with one would be read as an option of the line break before it.
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "–": "--",
        "−": "$-$",
        "²": "$^2$",
        "≤": r"$\le$",
        "≥": r"$\ge$",
        "≈": r"$\approx$",
        "∞": r"$\infty$",
        "χ": r"$\chi$",
        "ε": r"$\varepsilon$",
        "σ": r"$\sigma$",
        "★": r"$\star$",
    }
)


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{text}" if _FORMULA_PREFIX.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text


def to_tsv(table: Table) -> str:
    """Return `table` as tab-separated text, with numbers at full precision."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, dialect="excel-tab")
    writer.writerow(escape_formula(field.title) for field in table.fields)
    writer.writerows(map(_format_exact, row) for row in table.rows)
    return buffer.getvalue()


def to_markdown(table: Table) -> str:
    header, *body = (
        [_MARKDOWN_SPECIAL.sub(r"\\\g<0>", cell) for cell in row] for row in _format_single_line_rows(table)
    )
    separator = [":---" if field.style == "text" else "---:" for field in table.fields]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, separator, *body))


def to_latex(table: Table) -> str:
    """Return `table` as a LaTeX tabular, which requires the booktabs package."""
    header, *body = (" & ".join(map(_escape_latex, row)) + r" \\" for row in _format_single_line_rows(table))
    alignment = "".join("l" if field.style == "text" else "r" for field in table.fields)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def format_rows(table: Table) -> list[list[str]]:
    """Return the cells of `table`, formatted for display."""
    return [format_row(table, row) for row in table.rows]


def format_row(table: Table, row: Sequence[Cell]) -> list[str]:
    return [field.format_cell(cell) for field, cell in zip(table.fields, row, strict=True)]


def _format_single_line_rows(table: Table) -> list[list[str]]:
    rows = [[field.title for field in table.fields], *format_rows(table)]
    return [[_LINE_BREAK.sub(" ", cell) for cell in row] for row in rows]


def _format_exact(cell: Cell) -> str:
    if isinstance(cell, str):
        return escape_formula(cell)
    return "" if cell is None or math.isnan(cell) else format_exact_number(cell)


def _escape_latex(text: str) -> str:
    return "".join(
        rf"$\times 10^{{{part.translate(_SUPERSCRIPT_TO_ASCII)}}}$"
        if index % 2
        else part.translate(_LATEX_ESCAPES)
        for index, part in enumerate(_POWER_OF_TEN.split(text))
    )
