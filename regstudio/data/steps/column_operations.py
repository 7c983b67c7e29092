"""Steps that create or modify a column, and learn nothing from the training rows."""

from dataclasses import replace
from typing import cast, get_args

from regstudio.core.arrays import Mask
from regstudio.core.errors import InputError, suggest_name
from regstudio.data.column_types import convert_column, describe_kind, parse_cell
from regstudio.data.conversion import format_exact_number, to_categorical
from regstudio.data.dataset import Column, Kind
from regstudio.data.formula.expressions import RowNote
from regstudio.data.missing_codes import mask_codes
from regstudio.data.steps.base import ExpressionOperation, InPlaceOperation, Operation
from regstudio.data.steps.table_builder import TableBuilder

# ASCII's unit separator.
LEVEL_SEPARATOR = "\x1f"


class ComputeColumn(ExpressionOperation):
    """Fills `column` with the expression in `value`."""

    kind = "compute"
    computes_column = True
    blocks_edit_reordering = True

    def describe(self) -> str:
        return f"Compute '{self.column}' = {self._format_value()}"

    def transform(self, builder: TableBuilder, fitted_params: None) -> list[RowNote]:
        column, domain_errors = self._evaluate_expression(builder)
        builder.set_column(replace(column, name=_validate_name(self.column), exclusion_reason=None))
        return domain_errors

    def apply(self, builder: TableBuilder, fitted_params: None, kept_mask: Mask) -> Mask:
        for error in self.transform(builder, fitted_params):
            error.raise_if_used(kept_mask)
        return kept_mask


class RenameColumn(Operation):
    """Renames `column` to `value`."""

    kind = "rename"
    renames_column = True

    @property
    def output_column(self) -> str:
        return str(self.value)

    def describe(self) -> str:
        return f"Rename '{self.column}' to '{self._format_value()}'"

    def transform(self, builder: TableBuilder, fitted_params: None) -> list[RowNote]:
        column, new_name = builder.get_column(self.column), _validate_name(self.output_column)
        if new_name != column.name and builder.has_column(new_name):
            raise InputError(f"There is a column named '{new_name}' already.", code="invalid_step")
        builder.set_column(replace(column, name=new_name), replaced_name=column.name)
        return []


class ConvertType(InPlaceOperation):
    """Converts `column` to the `Kind` in `value`."""

    kind = "type"
    blocks_edit_reordering = True

    @property
    def makes_categorical(self) -> bool:
        return self.value == "categorical"

    def describe(self) -> str:
        return f"Treat '{self.column}' as {self._format_value()}"

    def transform_column(self, column: Column, fitted_params: None) -> tuple[Column, list[RowNote]]:
        if self.value not in get_args(Kind):
            raise InputError(
                f"There is no column type '{self.value}'. {suggest_name(str(self.value), get_args(Kind))}",
                code="unknown_name",
            )
        converted = convert_column(column, cast(Kind, self.value))
        if converted.missing_count == column.missing_count:
            return converted, []
        message = f"'{column.name}' is not {describe_kind(converted.kind)}"
        return converted, [RowNote(converted.missing & ~column.missing, message)]


class MaskCode(InPlaceOperation):
    """Makes the number in `value` missing in `column`."""

    kind = "missing"
    blocks_edit_reordering = True

    def describe(self) -> str:
        return f"Treat {format_exact_number(float(self.value))} in '{self.column}' as missing"

    def transform_column(self, column: Column, fitted_params: None) -> tuple[Column, list[RowNote]]:
        if column.kind != "numeric":
            raise InputError(f"'{column.name}' must be numeric to have a missing code.", code="invalid_step")
        return mask_codes(column, [float(self.value)]), []


class EditCell(InPlaceOperation):
    """Parses the text in `value`, and writes it to `column` at `rows`."""

    kind = "edit"
    edits_cells = True
    blocks_edit_reordering = True

    def describe(self) -> str:
        return f"Set '{self.column}' in row {self._format_rows()} to '{self._format_value()}'"

    def transform_column(self, column: Column, fitted_params: None) -> tuple[Column, list[RowNote]]:
        cell = parse_cell(column, str(self.value))
        levels = tuple(dict.fromkeys(column.levels + cell.levels))
        values = column.values.copy()
        values[list(self.rows)] = (cell.get_codes_in(levels) if column.is_coded else cell.values)[0]
        return replace(column, values=values, levels=levels), []


class SetReferenceLevel(InPlaceOperation):
    """Makes `value` the level of `column` that the other levels are compared with."""

    kind = "reference"
    sets_reference_level = True
    reorders_levels = True

    @property
    def makes_categorical(self) -> bool:
        return True

    def describe(self) -> str:
        return f"Compare the levels of '{self.column}' with '{self._format_value()}'"

    def transform_column(self, column: Column, fitted_params: None) -> tuple[Column, list[RowNote]]:
        column = to_categorical(column)
        levels = tuple(dict.fromkeys((str(self.value), *column.levels)))
        return _reorder_levels(column, levels, is_ordered=False), []


class OrderLevels(InPlaceOperation):
    """Puts the levels of `column` in ascending order. `value` lists them, joined by `LEVEL_SEPARATOR`."""

    kind = "order"
    reorders_levels = True

    @property
    def makes_categorical(self) -> bool:
        return True

    @property
    def levels(self) -> list[str]:
        return str(self.value).split(LEVEL_SEPARATOR)

    def describe(self) -> str:
        return f"Order the levels of '{self.column}': {' < '.join(self.levels)}"

    def transform_column(self, column: Column, fitted_params: None) -> tuple[Column, list[RowNote]]:
        if len(set(self.levels)) < len(self.levels):
            raise InputError(f"The order of '{self.column}' lists a level twice.", code="invalid_step")
        column = to_categorical(column)
        levels = tuple(dict.fromkeys((*self.levels, *column.levels)))
        return _reorder_levels(column, levels, is_ordered=True), []


def _reorder_levels(column: Column, levels: tuple[str, ...], is_ordered: bool) -> Column:
    cell_format = replace(column.cell_format, is_ordered=is_ordered)
    return replace(column, values=column.get_codes_in(levels), levels=levels, cell_format=cell_format)


def _validate_name(name: str) -> str:
    if not name.strip():
        raise InputError("A column needs a name.", code="invalid_step")
    return name
