"""Checks for target leakage and for duplicate rows across validation splits."""

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Array, Floats, Ints
from regstudio.core.task import Task
from regstudio.data.dataset import Column
from regstudio.data.formula.terms import get_term_columns
from regstudio.engine.class_views import list_class_views
from regstudio.engine.diagnostics.checks.check import Check, SuggestedFix, build_drop_terms_fix
from regstudio.engine.diagnostics.checks.thresholds import (
    count_threshold_errors,
    encode_classes,
    is_threshold_rule,
)
from regstudio.engine.prediction.encoding import get_predictor_names
from regstudio.engine.request_edits import exclude_rows
from regstudio.engine.row_structure.sampling import compute_midranks
from regstudio.engine.run import Run
from regstudio.models.registry import BASELINE_MODEL_ID

_LEAKAGE_R2 = 0.98
_MAX_ROWS = 5_000
_MAX_DUPLICATE_FRACTION = 0.03
_MIN_RATIO_TO_CHANCE = 5
_SIGNIFICANCE_LEVEL = 0.005
# A record that was entered twice may have a new value in such a column.
_ROW_LABEL_REASONS = ("identifier", "free text", "side notes")


def run_checks(run: Run, task: Task) -> list[Check | None]:
    if run.request.model == BASELINE_MODEL_ID:
        return []
    columns = [run.table[name] for name in get_predictor_names(run)]
    return [_check_leakage(run, columns, task), _check_duplicates(run, columns, task)]


def _check_leakage(run: Run, columns: list[Column], task: Task) -> Check | None:
    rows = run.rows.train[:: 1 + len(run.rows.train) // _MAX_ROWS]
    # With a single predictor, as in a calibration line, a nearly perfect fit is the aim.
    near_copy = _check_near_copies(run, columns, rows, task) if len(columns) > 1 else None
    if near_copy and near_copy.level == "warn":
        return near_copy
    return _check_thresholds(run, columns, rows, task) or near_copy


def _check_near_copies(run: Run, columns: list[Column], rows: Ints, task: Task) -> Check:
    target = run.observed[rows]
    target_ranks = compute_midranks(target)
    r2_scores = []
    for column in columns:
        task.check_cancelled()
        r2_scores.append(_compute_column_r2(column.take(rows), target, target_ranks))
    max_index = int(np.argmax(r2_scores))
    if r2_scores[max_index] < _LEAKAGE_R2:
        return Check("leakage", "ok", "No predictor is a near copy of the target.")
    evidence = f"Alone it accounts for {formatting.format_percent(r2_scores[max_index], 1)} of the variation."
    return _build_leakage_warning(run, columns[max_index].name, "is nearly the target itself", evidence)


def _check_thresholds(run: Run, columns: list[Column], rows: Ints, task: Task) -> Check | None:
    class_indices = encode_classes(run.observed[rows])
    # The replicated standards of a calibration line also fall into separate ranges of its one predictor.
    if class_indices is None or (len(columns) == 1 and class_indices.max() > 1):
        return None
    for column in columns:
        task.check_cancelled()
        if column.is_coded:
            continue
        error_count = count_threshold_errors(column.values[rows], class_indices)
        if is_threshold_rule(error_count, class_indices, len(columns)):
            evidence = (
                f"Its range alone gives the target in {len(rows) - error_count:,} of {len(rows):,} rows."
            )
            finding = f"defines {run.request.target} by a threshold"
            return _build_leakage_warning(run, column.name, finding, evidence)
    return None


def _build_leakage_warning(run: Run, name: str, finding: str, evidence: str) -> Check:
    dependent_terms = {term for term in run.request.terms or () if name in get_term_columns([term])}
    return Check(
        "leakage",
        "warn",
        f"{name} {finding}. If it is not known in advance, leave it out.",
        evidence,
        "overview",
        "actual",
        suggested_fix=build_drop_terms_fix(run, f"Leave out {name}", dependent_terms),
    )


def _compute_r2(x: Floats, y: Floats) -> float:
    x, y = x - x.mean(), y - y.mean()
    norm_product = float(np.linalg.norm(x) * np.linalg.norm(y))
    return (float(x @ y) / norm_product) ** 2 if norm_product > 0 else 0.0


def _compute_column_r2(column: Column, target: Floats, target_ranks: Floats) -> float:
    if column.is_coded:
        counts = np.bincount(column.values + 1)
        means = np.bincount(column.values + 1, target) / np.maximum(counts, 1)
        return (
            _compute_r2(means[column.values + 1], target)
            if 3 * np.count_nonzero(counts) < len(target)
            else 0.0
        )
    if column.missing_count:
        return 0.0
    # Rank correlation is invariant to monotone transforms of the target, and robust to outliers.
    rank_r2 = _compute_r2(compute_midranks(column.values), target_ranks)
    return max(rank_r2, _compute_r2(column.values, target)) if rank_r2 > 0.5 else rank_r2


def _update_hashes(hashes: Array, values: Array) -> Array:
    mixed: Array = (hashes ^ (values + 0.0).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(29)
    return mixed


def _count_duplicates(hashes: Array) -> int:
    sorted_hashes = np.sort(hashes)
    return int(np.count_nonzero(sorted_hashes[1:] == sorted_hashes[:-1]))


def _has_excess_duplicates(hashes: Array, target: Floats, predicted: Floats, duplicate_count: int) -> bool:
    """Return whether `duplicate_count` exceeds what discrete data would give by chance.

    The chance rate is estimated from a shuffled `target`, and from distinct rows with similar predictions.
    """
    from scipy import special

    if not duplicate_count:
        return False
    order = np.lexsort((hashes, predicted))
    is_different = np.diff(hashes[order]) != 0
    match_rate = float(np.mean(np.diff(target[order])[is_different] == 0)) if is_different.any() else 0.0
    x_duplicates, shuffled_duplicates = (
        _count_duplicates(hashes),
        _count_duplicates(_update_hashes(hashes, np.random.default_rng(0).permutation(target))),
    )
    if duplicate_count > max(_MIN_RATIO_TO_CHANCE * shuffled_duplicates, 2 * match_rate * x_duplicates):
        return bool(
            special.pdtrc(duplicate_count - 1, max(shuffled_duplicates, match_rate * x_duplicates) + 0.5)
            < _SIGNIFICANCE_LEVEL
        )
    # A binary target often matches by chance, but not in nearly all rows with equal predictors.
    always_matches = x_duplicates < 0.75 * len(target) and duplicate_count >= 0.98 * x_duplicates
    return bool(
        always_matches
        and max(match_rate, shuffled_duplicates / x_duplicates) ** duplicate_count < _SIGNIFICANCE_LEVEL
    )


def _check_duplicates(run: Run, columns: list[Column], task: Task) -> Check | None:
    folds, test = run.rows.folds, run.rows.test
    # A frequency column declares that equal rows are separate cases.
    if run.request.frequency or (folds is None and not len(test)):
        return None
    rows = np.concatenate([run.rows.train, test])
    hashes = np.zeros(len(rows), np.uint64)
    for column in columns:
        task.check_cancelled()
        hashes = _update_hashes(hashes, column.values[rows])
    target = run.observed[rows]
    row_hashes = _update_hashes(hashes, target)
    passed_check = Check("duplicates", "ok", "Copies of a row do not flatter the scores.")
    if not _has_excess_duplicates(
        hashes, target, list_class_views(run)[0].predicted[rows], _count_duplicates(row_hashes)
    ):
        return passed_check
    # Rows that differ in a column outside the model, such as the subject, are separate observations.
    for column in run.table.columns:
        task.check_cancelled()
        if column.exclusion_reason not in _ROW_LABEL_REASONS:
            row_hashes = _update_hashes(row_hashes, column.values[rows])
    fold_ids: Ints = np.append(
        folds.assignment[0] if folds else np.zeros(len(run.rows.train), int), np.full(len(test), -2)
    )
    _, first_indices, inverse = np.unique(row_hashes, return_index=True, return_inverse=True)
    is_split = np.bincount(inverse, fold_ids != fold_ids[first_indices][inverse])[inverse] > 0
    if is_split.mean() < _MAX_DUPLICATE_FRACTION:
        return passed_check
    duplicate_rows = np.delete(rows, first_indices)
    return Check(
        "duplicates",
        "warn",
        "Copies of the same row fall on both sides of a split, which flatters the held-out scores.",
        f"{int(is_split.sum()):,} rows ({formatting.format_percent(float(is_split.mean()))}) "
        "have a copy on the other side.",
        rows=np.sort(rows[is_split]),
        suggested_fix=SuggestedFix(
            f"Exclude {formatting.format_count(len(duplicate_rows), 'copy', 'copies')}",
            exclude_rows(run.request, duplicate_rows),
        ),
    )
