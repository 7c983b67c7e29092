"""Steps that remove rows from the fit. The rows stay in the table."""

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Mask
from regstudio.data.formula.expressions import get_numeric_values
from regstudio.data.steps.base import MAX_LISTED_ROWS, ExpressionOperation, Operation
from regstudio.data.steps.table_builder import TableBuilder


class FilterRows(ExpressionOperation):
    """Keeps the rows that satisfy the expression in `value`."""

    kind = "filter"
    removes_rows = True

    @property
    def removal_reason(self) -> str:
        return f"outside the filter {self.value}"

    def describe(self) -> str:
        return f"Keep rows where {self._format_value()}"

    def apply(self, builder: TableBuilder, fitted_params: None, kept_mask: Mask) -> Mask:
        condition, domain_errors = self._evaluate_expression(builder)
        for error in domain_errors:
            error.raise_if_used(kept_mask)
        condition_mask: Mask = np.nan_to_num(get_numeric_values(condition)).astype(bool)
        return kept_mask & condition_mask


class ExcludeRows(Operation):
    """Removes the rows with the indices `rows`."""

    kind = "exclude"
    removes_rows = True

    @property
    def input_columns(self) -> tuple[str, ...]:
        return ()

    @property
    def removal_reason(self) -> str:
        return "excluded by hand"

    def describe(self) -> str:
        if len(self.rows) > MAX_LISTED_ROWS:
            return f"Exclude {len(self.rows):,} rows"
        return f"Exclude {'row' if len(self.rows) == 1 else 'rows'} {self._format_rows()}"

    def describe_in_detail(self) -> str:
        if len(self.rows) > MAX_LISTED_ROWS:
            return f"{self.describe()}: {formatting.format_list((row + 1 for row in self.rows), 50)}"
        return self.describe()

    def apply(self, builder: TableBuilder, fitted_params: None, kept_mask: Mask) -> Mask:
        updated_mask = kept_mask.copy()
        updated_mask[np.fromiter(self.rows, np.intp, len(self.rows))] = False
        return updated_mask
