"""Generation of the script's `read` function, from the settings that RegStudio's reader detected."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from regstudio.core.formatting import format_file_name
from regstudio.core.notes import ColumnNames
from regstudio.data.dataset import Column, Dataset
from regstudio.data.parsing import na_values
from regstudio.data.readers.text.fixed_width import COLUMN_GAP
from regstudio.export.script.column_conversion import format_number_conversion, format_stored_time
from regstudio.export.script.expressions import format_literal
from regstudio.export.script.table_layout import build_row_filter_lines, build_worksheet_lines

_STATISTICAL_READERS = {".por": "por", ".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
_UNPACK_CALLS = {
    "zip": "zipfile.ZipFile(path).read({})",
    **{module: f"{module}.decompress(read_bytes(path))" for module in ("gzip", "bz2", "lzma")},
}
_WHITESPACE = r"\s+"


def get_data_file_name(dataset: Dataset) -> str:
    """Return the script's default data file name. A dataset without a source file gets a CSV name."""
    source = dataset.source
    if not source.path:
        return f"{source.name}.csv"
    # `source.name` has lost any bytes that are not UTF-8, and the script needs them to open the file.
    exact_name = PurePath(source.path).name
    return exact_name if format_file_name(exact_name) == source.name else source.name


def _get_parse_settings(dataset: Dataset) -> Mapping[str, Any]:
    return dataset.source.reader_metadata if dataset.source.path else {}


def build_read_lines(dataset: Dataset, columns: Sequence[Column]) -> list[str]:
    """Return the body of `read(path)`."""
    settings = _get_parse_settings(dataset)
    # If the header is not simply the first row, columns are selected by position.
    has_irregular_header = (
        settings.get("rows_before_data", 1) != 1
        or bool(dataset.notes or settings.get("has_rows_below") or settings.get("table_count"))
        or any(re.fullmatch(r"column_\d+", name) for name in dataset.names)
    )
    by_position = "column_indices" in settings and has_irregular_header
    keys = dict(zip(dataset.names, settings["column_indices"] if by_position else dataset.names, strict=True))
    lines = _build_loading_lines(settings, dataset.source.name, by_position)
    lines += build_row_filter_lines(dataset, settings, by_position)
    simple_columns = [
        column
        for column in columns
        if not by_position and _format_conversion(column, "", dataset) == "parse_numbers(cells[])"
    ]
    names = format_literal([column.name for column in simple_columns])
    lines.append(f"data = cells[{names}].apply(parse_numbers)" if simple_columns else "data = pd.DataFrame()")
    for column in columns:
        if column not in simple_columns:
            conversion = _format_conversion(column, format_literal(keys[column.name]), dataset)
            lines.append(f"data[{format_literal(column.name)}] = {conversion}")
    return [*lines, "return data.reset_index(drop=True)"]


def _build_loading_lines(settings: Mapping[str, Any], file_name: str, by_position: bool) -> list[str]:
    """Return the lines that unpack `path` and read it into `cells`."""
    lines = []
    for compression, member in settings.get("archives", ()):
        lines.append(f"path = io.BytesIO({_UNPACK_CALLS[compression].format(format_literal(member))})")
        file_name = member
    settings = {**settings, "sheet": settings.get("member_sheet", settings.get("sheet"))}
    reader, encoding = settings.get("format"), format_literal(settings.get("encoding", "utf-8"))
    if reader == "json":
        node = f"load_json(path, {format_literal(settings['json_keys'])}, {encoding})"
        if settings["json_orient"] != "values":
            orient = format_literal(settings["json_orient"])
            return [*lines, f"cells = normalize_names(flatten_json({node}, {orient}))"]
    elif reader == "html":
        node = f"read_html_rows(path, {int(settings['html_index'])}, {encoding})"
    if reader in ("json", "html"):
        lines.append(f"path = format_delimited({node})")
        settings |= {"format": "text", "separator": "\t", "encoding": None}
    return lines + _build_reader_call(settings, PurePath(file_name).suffix.lower(), by_position)


def _build_reader_call(settings: Mapping[str, Any], suffix: str, by_position: bool) -> list[str]:
    reader = settings.get("format", "text")
    if reader == "parquet":
        return ["cells = normalize_names(pd.read_parquet(path).reset_index())"]
    if reader == "feather":
        return ["cells = normalize_names(pd.read_feather(path).reset_index())"]
    if reader == "sqlite":
        return [f"cells = normalize_names(read_sqlite_table(path, {format_literal(settings['sheet'])}))"]
    if reader == "r":
        return [f"cells = normalize_names(read_r_table(path, {format_literal(settings['r_keys'])}))"]
    if reader == "statistical":
        function = _STATISTICAL_READERS.get(suffix, "sav")
        arguments = ", disable_datetime_conversion=True" * bool(settings.get("time_formats"))
        return [f"cells, meta = pyreadstat.read_{function}(path{arguments})"]
    options = ["path"]
    if reader == "workbook":
        sheet_name = format_literal(settings.get("worksheet", settings["sheet"]))
        options += [f"sheet_name={sheet_name}", 'engine="calamine"', "dtype=object"]
        # Projects in formats 1 and 2 do not record the first column.
        if by_position and "first_column" in settings:
            call = f"pd.read_excel({', '.join(options)}, header=None, keep_default_na=False)"
            return build_worksheet_lines(settings, call)
    elif settings.get("column_boundaries"):
        spans = list(pairwise([0, *map(int, settings["column_boundaries"]), None]))
        options += [f"colspecs={spans}", f"encoding={format_literal(settings['encoding'])}", "dtype=str"]
    else:
        csv_options = {
            "sep": ("separator", ","),
            "quotechar": ("quote", '"'),
            "encoding": ("encoding", "utf-8"),
        }
        space_pattern = COLUMN_GAP.pattern if "column_boundaries" in settings else _WHITESPACE
        for option, (key, default) in csv_options.items():
            if (value := settings.get(key) or default) != default:
                options.append(f"{option}={format_literal(space_pattern if value == ' ' else value)}")
        options += [
            "dtype=str",
            "skipinitialspace=True",
            *['engine="python"'] * ("column_boundaries" in settings),
        ]
    if by_position:
        options += ["header=None", f"skiprows={int(settings['rows_before_data'])}"]
        positions = f"range({int(max(settings['column_indices'])) + 1})"
        options += [f"names={positions}", "index_col=False"] * (reader == "text")
        # With usecols, pandas accepts the longer rows of notes, remarks and further tables.
        options += [f"usecols={positions}"] * (reader == "text" and not settings.get("column_boundaries"))
    function = "excel" if reader == "workbook" else "fwf" if settings.get("column_boundaries") else "csv"
    call = f"pd.read_{function}({', '.join(options)}, keep_default_na=False)"
    if by_position and reader == "workbook":
        return [f"cells = without_blank_rows(from_first_column({call}))"]
    return [
        f"cells = {call}",
        f"cells = without_blank_rows({'cells' if by_position else 'normalize_names(cells)'})",
    ]


def _format_converter_arguments(column: Column, dataset: Dataset) -> str:
    """Return the extra arguments, each with a leading comma, for the converter of `column`."""
    file_settings, markers = _get_parse_settings(dataset), list(dataset.source.options.get("missing", ()))
    settings, arguments = file_settings.get("columns", {}).get(column.name, file_settings), []
    if column.kind == "numeric" and settings.get("decimal") == ",":
        arguments.append('decimal=","')
    if column.kind == "datetime" and settings.get("date_order") in ("dmy", "ymd"):
        arguments.append("dayfirst=True" if settings["date_order"] == "dmy" else "yearfirst=True")
    if column.cell_format.is_utc:
        arguments.append("utc=True")
    markers += column.cell_format.missing_codes
    if column.is_coded and (column.missing_count or column.cell_format.checked_text):
        default_markers = {marker for marker in na_values.UNAMBIGUOUS if marker[:1] != "#"} | {"NA", "#N/A"}
        markers = sorted({*map(str, markers), *default_markers}.difference(column.levels))
    if markers and (column.missing_count or column.cell_format.checked_text) and column.kind != "datetime":
        arguments.append(f"missing={format_literal(markers)}")
    return "".join(f", {argument}" for argument in arguments)


def _format_conversion(column: Column, key: str, dataset: Dataset) -> str:
    cells, reader = f"cells[{key}]", _get_parse_settings(dataset).get("format")
    arguments = _format_converter_arguments(column, dataset)
    time_format = _get_parse_settings(dataset).get("time_formats", {}).get(column.name)
    if time_format and not column.is_coded:
        return format_stored_time(cells, PurePath(dataset.source.name).suffix.lower(), str(time_format))
    if column.kind == "numeric":
        return format_number_conversion(cells, column, arguments)
    if column.kind == "datetime":
        is_swapped = any(
            note.code == "swapped_dates" and column.name in part.names
            for note in dataset.notes
            for part in note.parts
            if isinstance(part, ColumnNames)
        )
        return f"{'repair_swapped_dates' if is_swapped else 'parse_dates'}({cells}{arguments})"
    if checked_text := column.cell_format.checked_text:
        return f"parse_checkboxes(parse_labels({cells}{arguments}), {format_literal(checked_text)})"
    if reader == "statistical":
        cells += f".replace(meta.variable_value_labels.get({key}, {{}}))"
    is_uppercase_boolean = reader == "workbook" and set(column.levels) <= {"TRUE", "FALSE"}
    return f"parse_labels({cells}{arguments})" + ".str.upper()" * is_uppercase_boolean
