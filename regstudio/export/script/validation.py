"""Generation of the script's train/test split and cross-validation folds."""

from dataclasses import dataclass

import numpy as np

from regstudio.engine.run import Run
from regstudio.export.script.expressions import format_column_access

# Above this row count, leave-one-out is too slow and the script uses 10 folds.
_MAX_LOO_FITS = 1_000
_APPROXIMATE_SUFFIX = "so the cross-validated scores agree only roughly."


@dataclass(frozen=True)
class ValidationCode:
    # Lines that define `train` and `test` from the usable `rows`.
    split_lines: list[str]
    # An expression for the (fit, held-out) index pairs into `train`; empty without cross-validation.
    folds_expression: str = ""
    difference_note: str = ""


def get_score_function(run: Run) -> str:
    if run.is_multiclass:
        return "show_class_scores"
    return {"binary": "show_binary_scores", "survival": "show_survival_scores"}.get(
        run.target_type, "show_scores"
    )


def build_validation_code(run: Run) -> ValidationCode:
    request, folds = run.request, run.rows.folds
    scheme, test_size = run.fold_plan.scheme, request.validation.test_size
    split_lines = _build_split_lines(run)
    if run.fold_plan.is_detected_series and (folds or test_size):
        split_lines = ["# The rows form a series, so RegStudio validated them in time order.", *split_lines]
    if folds is None:
        return ValidationCode(split_lines)
    fold_count = folds.count
    if scheme == "grouped":
        groups = "keys[np.searchsorted(rows, train)]"
        code = f"model_selection.GroupKFold({fold_count}).split(train, groups={groups})"
        return ValidationCode(split_lines, code, f"Groups are dealt into other folds, {_APPROXIMATE_SUFFIX}")
    if scheme == "time":
        has_ties = run.context.times is not None and len(np.unique(run.context.times[run.rows.train])) < len(
            run.rows.train
        )
        difference_note = (
            f"Its folds can part rows of the same moment, {_APPROXIMATE_SUFFIX}"
            if has_ties or fold_count < 2
            else ""
        )
        # Seasonal terms can shorten the folds.
        size = int(np.count_nonzero(folds.assignment[0] == fold_count - 1))
        is_shortened = size < len(run.rows.train) // (max(fold_count, 2) + 1)
        size_argument = f", test_size={size}" * is_shortened
        return ValidationCode(
            split_lines,
            f"model_selection.TimeSeriesSplit({max(fold_count, 2)}{size_argument}).split(train)",
            difference_note,
        )
    if run.fold_plan.is_stratified:
        splitter = (
            f"RepeatedStratifiedKFold(n_splits={fold_count}, n_repeats={len(folds.assignment)}, "
            "random_state=SEED)"
            if scheme == "repeated"
            else f"StratifiedKFold({fold_count}, shuffle=True, random_state=SEED)"
        )
        return ValidationCode(split_lines, f"model_selection.{splitter}.split(train, observed[train])")
    if scheme == "loo" and fold_count <= _MAX_LOO_FITS:
        return ValidationCode(split_lines, "model_selection.LeaveOneOut().split(train)")
    if scheme == "repeated":
        splitter = (
            f"RepeatedKFold(n_splits={fold_count}, n_repeats={len(folds.assignment)}, random_state=SEED)"
        )
        return ValidationCode(
            split_lines,
            f"model_selection.{splitter}.split(train)",
            f"It draws other folds, {_APPROXIMATE_SUFFIX}" * bool(test_size),
        )
    difference_note = f"It uses 10 folds instead of leaving out each row, {_APPROXIMATE_SUFFIX}" * (
        scheme == "loo"
    )
    shuffle = "" if test_size else ", shuffle=True, random_state=SEED"
    return ValidationCode(
        split_lines,
        f"model_selection.KFold({10 if difference_note else fold_count}{shuffle}).split(train)",
        difference_note,
    )


def _build_split_lines(run: Run) -> list[str]:
    request, test_size = run.request, float(run.request.validation.test_size)
    time_column = run.fold_plan.time_column
    scheme = run.fold_plan.scheme if test_size or run.rows.folds else "kfold"
    if scheme == "grouped" and request.group:
        lines = [
            f"groups = pd.factorize({format_column_access(request.group)}, sort=True)[0][rows]",
            "keys = np.random.RandomState(SEED).permutation(groups.max() + 1)[groups]",
        ]
    elif scheme == "time" and time_column:
        times = f"to_floats({format_column_access(time_column)})"
        if run.table[time_column].missing_count:
            # Rows without a time sort last.
            times = f"np.nan_to_num({times}, nan=np.inf)"
        lines = [
            f'rows = rows[np.argsort({times}[rows], kind="stable")]',
            *[f"keys = {times}[rows]"] * bool(test_size),
        ]
    else:
        lines = ["keys = np.arange(len(rows))"] * (scheme == "time" and bool(test_size))
    if not test_size:
        return [*lines, "train, test = rows, rows[:0]"]
    if run.fold_plan.is_stratified:
        # The split depends on the order of the classes, and RegStudio uses their sorted order.
        values = run.table[request.target].values[run.rows.train]
        is_sorted = run.observed[run.rows.train[values.argmax()]] == 1
        ranks = np.argsort(run.observed[run.rows.train[np.unique(values, return_index=True)[1]]]).tolist()
        return [
            f"strata = np.array({ranks})[observed[rows].astype(int)]"
            if run.is_multiclass
            else f"strata = observed[rows] == {int(is_sorted)}",
            f"split = model_selection.train_test_split(rows, test_size={test_size}, "
            "random_state=SEED, stratify=strata)",
            "train, test = map(np.sort, split)",
        ]
    if scheme in ("grouped", "time"):
        return [*lines, f"train, test = split_by_time(rows, keys, {test_size})"]
    return [f"train, test = model_selection.train_test_split(rows, test_size={test_size}, random_state=SEED)"]
