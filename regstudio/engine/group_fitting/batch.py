"""The fast path for many groups: plain least squares on one shared design matrix."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.engine.fit_context import FitContext
from regstudio.engine.fold_plan import resolve_fold_plan
from regstudio.engine.metrics import Metrics, compute_scores
from regstudio.engine.request import Request, Validation, map_column_roles
from regstudio.engine.run import GroupFit
from regstudio.engine.splits import Folds, split_rows
from regstudio.models.registry import DEFAULT_MODEL_ID
from regstudio.solvers.linear.gram_cross_validation import solve_from_gram

_MIN_GROUP_COUNT = 20
_MIN_ROWS_PER_COEFFICIENT = 3
_MAX_COLUMN_COUNT = 50


@dataclass(frozen=True, eq=False)
class BatchResult:
    group: GroupFit
    # Per training row of the group.
    predicted: Floats
    cv_predicted: Floats | None
    folds: Folds | None


def supports_batch(context: FitContext, request: Request, group_count: int) -> bool:
    """Return whether a group's own design is the shared one wherever that has full rank in the group."""
    return (
        group_count >= _MIN_GROUP_COUNT
        and request.model == DEFAULT_MODEL_ID
        and context.params == context.spec.complete_params({})
        and set(map_column_roles(request).values()) <= {"by", "weights", "offset"}
        and request.validation.scheme in ("auto", "kfold", "repeated")
        and not (request.tuning or request.target_transform or request.validation.test_size)
        and not (context.has_stateful_preprocessing or context.rows.filled_counts)
        and context.data_summary.column_count <= _MAX_COLUMN_COUNT
    )


class BatchFitter:
    """Fits groups of the training rows of `context`, which has no test rows."""

    def __init__(self, context: FitContext, request: Request, task: Task) -> None:
        self._context, self._request = context, request
        data = context.build_fold(context.rows.train, context.rows.test, task).training_data
        self._columns, self._weights, self._observed = data.x.T, data.weights, data.y
        self._y = data.y if data.offset is None else data.y - data.offset
        self._positions = np.full(context.rows.total_count, -1)
        self._positions[context.rows.train] = np.arange(len(data.y))

    def fit_group(self, level: str, rows: Ints) -> BatchResult | None:
        """Fit the group with the dataset indices `rows`. Return None if it needs the general path."""
        positions = self._positions[rows]
        is_used = positions >= 0
        positions = positions[is_used]
        if len(positions) < _MIN_ROWS_PER_COEFFICIENT * (len(self._columns) + 1):
            return None
        request, folds = self._request, None
        if request.validation.folds:
            table = self._context.prepared_table.take(rows)
            scheme = resolve_fold_plan(request, table, np.flatnonzero(is_used)).scheme
            if scheme not in ("kfold", "repeated"):
                return None
            validation = Validation(scheme, request.validation.folds, request.validation.repeats)
            folds = _draw_folds(len(positions), validation, request.seed)
            if folds is None or folds.count < validation.folds:
                return None
        block = np.empty((len(self._columns) + 2, len(positions)))
        block[0], block[-1] = 1.0, self._y[positions]
        self._columns.take(positions, axis=1, out=block[1:-1], mode="clip")
        weights = None if self._weights is None else self._weights[positions]
        if (solution := solve_from_gram(block, weights, folds.assignment if folds else None)) is None:
            return None
        observed = self._observed[positions]
        predicted = observed - solution.residuals
        cv_predicted = None if solution.cv_residuals is None else observed - solution.cv_residuals
        metrics = Metrics(
            compute_scores(observed, predicted, weights),
            None if cv_predicted is None else compute_scores(observed, cv_predicted, weights),
        )
        group = GroupFit(
            level,
            len(positions),
            metrics=metrics,
            estimate=tuple(solution.coef.tolist()),
            se=tuple(solution.se.tolist()),
            rss=solution.rss,
        )
        return BatchResult(group, predicted, cv_predicted, folds)


@lru_cache(maxsize=8)
def _draw_folds(row_count: int, validation: Validation, seed: int) -> Folds | None:
    return split_rows(row_count, validation, seed, None, None)[2]
