"""The saved form of a preparation step, and the registry of the classes that implement each kind."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from regstudio.data.steps.base import Operation
from regstudio.data.steps.column_operations import (
    LEVEL_SEPARATOR,
    ComputeColumn,
    ConvertType,
    EditCell,
    MaskCode,
    OrderLevels,
    RenameColumn,
    SetReferenceLevel,
)
from regstudio.data.steps.fitted_operations import ClipTails, ImputeMissing, PoolRareLevels
from regstudio.data.steps.row_operations import ExcludeRows, FilterRows
from regstudio.data.steps.series_operation import ComputeSeriesTerm

StepKind = Literal[
    "type",
    "rename",
    "compute",
    "edit",
    "filter",
    "exclude",
    "reference",
    "pool",
    "impute",
    "clip",
    "missing",
    "order",
    "series",
]

_OPERATION_CLASSES: tuple[type[Operation], ...] = (
    ConvertType,
    RenameColumn,
    ComputeColumn,
    EditCell,
    FilterRows,
    ExcludeRows,
    SetReferenceLevel,
    PoolRareLevels,
    ImputeMissing,
    ClipTails,
    MaskCode,
    OrderLevels,
    ComputeSeriesTerm,
)
OPERATION_CLASS_BY_KIND = {operation_class.kind: operation_class for operation_class in _OPERATION_CLASSES}


@dataclass(frozen=True)
class Step:
    """A preparation step as plain data. The `Operation` class of `kind` documents `value` and `rows`."""

    kind: StepKind
    column: str = ""
    value: str | float = ""
    rows: tuple[int, ...] = ()

    def __str__(self) -> str:
        return self.operation.describe()

    @property
    def operation(self) -> Operation:
        return OPERATION_CLASS_BY_KIND[self.kind](self.column, self.value, self.rows)

    @property
    def input_columns(self) -> tuple[str, ...]:
        return self.operation.input_columns

    @property
    def output_column(self) -> str:
        return self.operation.output_column

    def rename_inputs(self, rename: Callable[[str], str]) -> Step:
        """Return this step with `rename` applied to the names of its input columns."""
        operation = self.operation
        if not operation.input_columns:
            return self
        # Returning early preserves the user's spelling of an expression.
        if (renamed := operation.rename_inputs(rename)).input_columns == operation.input_columns:
            return self
        return replace(self, column=renamed.column, value=renamed.value)


def make_order_step(column: str, levels: Iterable[str]) -> Step:
    return Step("order", column, LEVEL_SEPARATOR.join(levels))
