"""The interface of a preparation step, and the base classes that its implementations share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from regstudio.core import formatting
from regstudio.core.arrays import Mask
from regstudio.core.errors import InputError
from regstudio.data.dataset import Column
from regstudio.data.formula.expressions import RowNote, evaluate_expression
from regstudio.data.formula.syntax import (
    collect_names_in_text,
    format_expression,
    map_names,
    parse_expression,
)
from regstudio.data.steps.table_builder import TableBuilder

MAX_LISTED_ROWS = 5


@dataclass(frozen=True)
class Operation(ABC):
    """The behavior of one kind of step. Each subclass documents what `value` and `rows` hold."""

    column: str
    value: str | float
    rows: tuple[int, ...]

    # The key under which the step is saved.
    kind: ClassVar[str]
    # It learns parameters from the training rows, so it is refitted in each fold.
    requires_fit: ClassVar[bool] = False
    # It selects rows and writes no column.
    removes_rows: ClassVar[bool] = False
    # `value` is the text of an expression.
    has_expression: ClassVar[bool] = False
    # It evaluates `output_column` from `input_columns`.
    computes_column: ClassVar[bool] = False
    # It moves `column` to `output_column` with its values unchanged.
    renames_column: ClassVar[bool] = False
    # It writes cells of the source table by row index, so it is not replayed on new rows.
    edits_cells: ClassVar[bool] = False
    # A later cell edit of `column` must not be moved before it, or the edit is overwritten or reinterpreted.
    blocks_edit_reordering: ClassVar[bool] = False
    # It makes `value` the first level of `column`.
    sets_reference_level: ClassVar[bool] = False
    # It changes only the order of the levels of `column`, and `value` quotes them.
    reorders_levels: ClassVar[bool] = False
    # It limits the values to a range, so its output does not show that a new row is an extrapolation.
    bounds_values: ClassVar[bool] = False

    @property
    def input_columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def current_value_inputs(self) -> tuple[str, ...]:
        """The input columns whose value in the same row enters the output."""
        return self.input_columns

    @property
    def required_inputs(self) -> tuple[str, ...]:
        """The input columns that new rows must have."""
        return self.input_columns

    @property
    def output_column(self) -> str:
        """The name of the column that it creates or modifies."""
        return self.column

    @property
    def creates_column(self) -> bool:
        """Whether `output_column` is defined by `input_columns`, and not modified in place."""
        return self.computes_column or self.renames_column

    @property
    def makes_categorical(self) -> bool:
        """Whether it converts `column` to a categorical column."""
        return False

    @property
    def removal_reason(self) -> str:
        """The reason that is reported for the rows that it removes. Empty unless `removes_rows`."""
        return ""

    def rename_inputs(self, rename: Callable[[str], str]) -> Self:
        return replace(self, column=rename(self.column))

    @abstractmethod
    def describe(self) -> str:
        """Return a one-line description in the imperative."""

    def describe_in_detail(self) -> str:
        """Return the description for a report, which has no length limit."""
        return self.describe()

    def fit(self, training_column: Column) -> Any:
        """Return the fitted parameters as a JSON value. It is called only if `requires_fit`."""
        raise NotImplementedError

    def transform(self, builder: TableBuilder, fitted_params: Any) -> list[RowNote]:
        """Write `output_column` to `builder`, and return notes on the affected rows.

        This replays the step on new rows. It is not called if `removes_rows`.
        """
        raise NotImplementedError

    def apply(self, builder: TableBuilder, fitted_params: Any, kept_mask: Mask) -> Mask:
        """Apply the step to the source table in `builder`, and return the updated `kept_mask`."""
        self.transform(builder, fitted_params)
        return kept_mask

    def _format_value(self) -> str:
        return self.value if isinstance(self.value, str) else f"{self.value:g}"

    def _format_rows(self) -> str:
        return formatting.format_list(row + 1 for row in self.rows[:MAX_LISTED_ROWS])


class InPlaceOperation(Operation):
    """Replaces `column` with a function of that column alone."""

    @abstractmethod
    def transform_column(self, column: Column, fitted_params: Any) -> tuple[Column, list[RowNote]]:
        """Return the new column, and notes on the affected rows."""

    def transform(self, builder: TableBuilder, fitted_params: Any) -> list[RowNote]:
        column, notes = self.transform_column(builder.get_column(self.column), fitted_params)
        builder.set_column(column)
        return notes


class ExpressionOperation(Operation):
    """Reads the columns that the expression in `value` names."""

    has_expression = True

    @property
    def input_columns(self) -> tuple[str, ...]:
        return collect_names_in_text(str(self.value))

    def rename_inputs(self, rename: Callable[[str], str]) -> Self:
        return replace(self, value=format_expression(map_names(parse_expression(str(self.value)), rename)))

    def _evaluate_expression(self, builder: TableBuilder) -> tuple[Column, list[RowNote]]:
        """Return the values, and notes on the rows for which the expression is undefined."""
        inputs = builder.select_columns(self.input_columns)
        for column in inputs.columns:
            if column.ambiguity:
                raise InputError(column.ambiguity, code="ambiguous_data")
        return evaluate_expression(parse_expression(str(self.value)), inputs)
