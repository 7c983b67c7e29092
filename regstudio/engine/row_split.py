"""The rows that a request uses, split into training rows, test rows and folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats, Ints, selects_all_rows
from regstudio.data.dataset import Dataset
from regstudio.data.formula.expressions import RowNote, get_numeric_values
from regstudio.data.steps import PreparedTable
from regstudio.engine.fold_plan import FoldPlan, count_warmup_rows, resolve_fold_plan
from regstudio.engine.preprocessing.frequencies import repeat_indices
from regstudio.engine.preprocessing.request_validation import validate_values
from regstudio.engine.preprocessing.row_selection import select_rows
from regstudio.engine.preprocessing.target import read_target
from regstudio.engine.request import Request
from regstudio.engine.splits import Folds, can_stratify, split_rows


@dataclass(frozen=True, eq=False)
class RowSplit:
    total_count: int
    # Ascending indices into the dataset. Under frequency weights there is one entry per case, so an index
    # repeats, and can be in both.
    train: Ints
    test: Ints
    folds: Folds | None
    dropped_counts: tuple[tuple[str, int], ...]
    missing_counts: tuple[tuple[str, int], ...]
    # None in runs from project formats 1 and 2, whose requests name the scheme.
    fold_plan: FoldPlan | None = None
    # Per predictor, the used rows in which it is missing.
    filled_counts: tuple[tuple[str, int], ...] = ()

    @property
    def used_count(self) -> int:
        """The number of cases, which under frequency weights can exceed `total_count`."""
        return len(self.train) + len(self.test)

    @property
    def used_row_count(self) -> int:
        """The number of distinct rows of the dataset that are used."""
        return self.total_count - sum(count for _, count in self.dropped_counts)

    def take_train(self, values: Floats) -> Floats:
        """Return `values[self.train]` as a read-only array, without a copy if all rows are training rows."""
        train_values = values[slice(None) if selects_all_rows(self.train, self.total_count) else self.train]
        train_values.flags.writeable = False
        return train_values


def read_times(table: Dataset, fold_plan: FoldPlan) -> Floats | None:
    return get_numeric_values(table[fold_plan.time_column]) if fold_plan.time_column else None


def build_row_split(
    prepared: PreparedTable, request: Request, invalid_notes: Sequence[RowNote], group_codes: Ints | None
) -> RowSplit:
    """Select, validate and split the rows. A used row in one of `invalid_notes` raises InputError."""
    table, selection = prepared.table, select_rows(prepared, request)
    selection.require_min_rows()
    for note in invalid_notes:
        note.raise_if_used(selection.mask)
    validate_values(request, table, selection.mask)
    used = repeat_indices(np.flatnonzero(selection.mask), selection.frequencies)
    fold_plan = resolve_fold_plan(request, table, used)
    validation, times = replace(request.validation, scheme=fold_plan.scheme), read_times(table, fold_plan)
    groups = None if group_codes is None else group_codes[used]
    target, strata = table[request.target], None
    if classes := read_target(target, used, request)[1]:
        # Strata follow the sorted classes, so that `positive_class` does not change the split.
        values = target.values[used]
        codes = np.searchsorted(np.unique(values), values) if len(classes) > 2 else values == values.max()
        strata = codes if can_stratify(codes, validation) else None
        fold_plan = replace(fold_plan, is_stratified=strata is not None)
    train, test, folds = split_rows(
        len(used),
        validation,
        request.seed,
        groups,
        None if times is None else times[used],
        strata,
        count_warmup_rows(request, table, fold_plan, used),
    )
    return RowSplit(
        len(selection.mask),
        used[train],
        used[test],
        folds,
        selection.dropped_counts,
        selection.missing_counts,
        fold_plan,
        selection.filled_counts,
    )
