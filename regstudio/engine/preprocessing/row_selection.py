"""Selects the rows that a request can use, and counts the dropped rows by reason."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Ints, Mask
from regstudio.core.errors import InputError
from regstudio.core.limits import MIN_ROWS
from regstudio.data.dataset import Dataset
from regstudio.data.formula.expressions import get_numeric_values
from regstudio.data.formula.syntax import collect_names
from regstudio.data.formula.terms import get_term_columns
from regstudio.data.steps import PreparedTable, list_lagged_columns
from regstudio.engine.default_predictors import get_terms
from regstudio.engine.preprocessing.factors import evaluate_factors, get_factors
from regstudio.engine.preprocessing.frequencies import read_frequencies
from regstudio.engine.request import Request, get_role_columns, resolve_na_action


@dataclass(frozen=True, eq=False)
class RowSelection:
    mask: Mask
    # Pairs such as ("missing values", 42). Each row counts under its first reason only.
    dropped_counts: tuple[tuple[str, int], ...]
    # Per column whose missing values drop a row, among the rows that filters and exclusions keep.
    missing_counts: tuple[tuple[str, int], ...]
    # Per predictor, the selected rows in which it is missing. Empty under `na_action="drop"`.
    filled_counts: tuple[tuple[str, int], ...] = ()
    # The number of selected rows with a missing predictor.
    incomplete_count: int = 0
    # Per row of the table. None without a frequency column.
    frequencies: Ints | None = None

    @property
    def case_count(self) -> int:
        return int(
            np.count_nonzero(self.mask) if self.frequencies is None else self.frequencies[self.mask].sum()
        )

    def require_min_rows(self) -> None:
        if (count := self.case_count) >= MIN_ROWS:
            return
        message = f"Too few rows: {count} can be used, and a fit needs at least {MIN_ROWS}."
        if self.dropped_counts:
            reasons = (f"{row_count:,} ({reason})" for reason, row_count in self.dropped_counts)
            message += f" Left out: {formatting.format_list(reasons)}."
        if self.missing_counts:
            name, row_count = max(self.missing_counts, key=lambda pair: pair[1])
            message += f" '{name}' alone is missing in {row_count:,}; leave it out or fill it in."
        raise InputError(message, code="too_few_rows")


def select_rows(prepared: PreparedTable, request: Request) -> RowSelection:
    """Return the usable rows. `request` may lack a target, so that the GUI can show the count early."""
    table, kept_mask = prepared.table, prepared.kept_mask
    # A lag is not imputed under any `na_action`: a series starts where its lags exist.
    for name in list_lagged_columns(prepared.steps, get_term_columns(get_terms(request, table))):
        kept_mask = kept_mask & ~table[name].missing
    used = kept_mask.copy()
    missing_masks: dict[str, Mask] = {}
    filled_masks: dict[str, Mask] = {}
    required_names = {table[name].name for name in (request.target, *get_role_columns(request)) if name}
    keeps_rows = resolve_na_action(request) != "drop"
    for name, mask in _iter_missing_masks(request, table):
        if keeps_rows and name not in required_names:
            filled_masks[name] = mask | filled_masks.get(name, False)
            continue
        missing_masks[name] = (mask & kept_mask) | missing_masks.get(name, False)
        used &= ~mask
    missing_counts = [
        (name, int(np.count_nonzero(mask))) for name, mask in missing_masks.items() if mask.any()
    ]
    dropped_counts = [(step.operation.removal_reason, count) for step, count in prepared.removed_counts]
    dropped_counts.append(
        ("no earlier period to lag", int(np.count_nonzero(prepared.kept_mask & ~kept_mask)))
    )
    dropped_counts.append(("missing values", int(np.count_nonzero(kept_mask & ~used))))
    if request.weights:
        zero_weight_mask = used & (get_numeric_values(table[request.weights]) == 0)
        dropped_counts.append(("zero weight", int(np.count_nonzero(zero_weight_mask))))
        used &= ~zero_weight_mask
    if (frequencies := read_frequencies(table, request.frequency)) is not None:
        dropped_counts.append(("zero frequency", int(np.count_nonzero(used & (frequencies == 0)))))
        used &= frequencies > 0
    totals = {
        reason: sum(count for other_reason, count in dropped_counts if other_reason == reason)
        for reason, _ in dropped_counts
    }
    filled_counts = ((name, int(np.count_nonzero(mask & used))) for name, mask in filled_masks.items())
    return RowSelection(
        used,
        tuple((reason, count) for reason, count in totals.items() if count),
        tuple(missing_counts),
        tuple((name, count) for name, count in filled_counts if count),
        int(np.count_nonzero(reduce(np.logical_or, filled_masks.values()) & used)) if filled_masks else 0,
        frequencies,
    )


def _iter_missing_masks(request: Request, table: Dataset) -> Iterator[tuple[str, Mask]]:
    """Yield (column name, mask) for the missing values that make a row incomplete.

    A missing value is allowed where its term is still defined, as in ifelse(missing(x), 0, x).
    """
    terms = get_terms(request, table)
    tolerant_terms = [term for term in terms if "missing(" in term]
    required_names = get_term_columns(term for term in terms if "missing(" not in term)
    for name in (*filter(None, [request.target]), *required_names, *get_role_columns(request)):
        if (column := table[name]).missing_count:
            yield column.name, column.missing
    factors = get_factors(tolerant_terms)
    for text, values in evaluate_factors(factors, table)[0].items():
        for name in collect_names(factors[text]):
            yield table[name].name, table[name].missing & values.missing
