"""Generation of the expressions that parse a column's cells as RegStudio's reader did."""

from regstudio.data.column_types import get_numeric_codes
from regstudio.data.dataset import Column
from regstudio.data.readers.statistical_dates import get_stata_unit, get_time_encoding
from regstudio.export.script.expressions import format_literal


def format_number_conversion(cells: str, column: Column, arguments: str = "") -> str:
    """Return code that parses `cells` as the numeric `column`. `arguments` are passed to `parse_numbers`."""
    cell_format = column.cell_format
    if cell_format.time_unit:
        cells = f"parse_durations({cells}, {format_literal(cell_format.time_unit)})"
    elif cell_format.suffix_type == "flag":
        cells = f"strip_flags({cells})"
    elif cell_format.suffix_type == "magnitude":
        return f"parse_magnitudes({cells}{arguments})"
    return f"parse_numbers({cells}{arguments})"


def format_label_replacement(cells: str, column: Column) -> str:
    """Return code that replaces the levels of the coded `column` that represent numbers by those numbers."""
    code_by_label = get_numeric_codes(column)
    pairs = [f"{format_literal(label)}: {format_literal(code)}" for label, code in code_by_label.items()]
    return f"{cells}.replace({{{', '.join(pairs)}}})" if pairs else cells


def format_stored_time(cells: str, suffix: str, display_format: str) -> str:
    """Return code that converts an SPSS, SAS or Stata column with `display_format` to days or hours."""
    if suffix == ".dta":
        unit = format_literal(get_stata_unit(display_format) or "")
        return f"convert_stata_dates(parse_numbers({cells}), {unit})"
    encoding = get_time_encoding(suffix, display_format)
    if not isinstance(encoding, tuple):
        return f"parse_numbers({cells}) / 3600"
    units_per_day, epoch_days = encoding
    return f"(parse_numbers({cells}) - {-epoch_days * units_per_day}) / {units_per_day}"
