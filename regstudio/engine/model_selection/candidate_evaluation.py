"""Cross-validates the candidates of a hyperparameter search on shared folds."""

import math
import threading
import time
from collections.abc import Hashable
from contextlib import suppress

import numpy as np

from regstudio.core import limits
from regstudio.core.arrays import Floats, Ints, Mask
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.engine.fit_context import FitContext
from regstudio.engine.model_selection.cross_validation import (
    OutOfFold,
    predict_leave_one_out,
    validate_fold_count,
)
from regstudio.engine.model_selection.fold_jobs import FoldJob, FoldResult, run_fold_jobs
from regstudio.engine.model_selection.nested_cv import NestedSelection
from regstudio.engine.splits import Folds


class _SearchTimeoutError(Exception):
    pass


class CandidateEvaluator:
    """Accumulates the candidates' out-of-fold predictions and losses as fold jobs finish."""

    def __init__(
        self, context: FitContext, folds: Folds, candidates: list[Params], time_limit: float | None
    ) -> None:
        self.context, self.folds, self.candidates = context, folds, candidates
        self.deadline = time.monotonic() + (time_limit or math.inf)
        self.observed = context.get_scored_targets(context.rows.train)
        self.weights = context.get_weights(context.rows.train)
        limits.require_memory(
            12 * len(candidates) * folds.assignment.size, "This search", "Give the grid fewer values."
        )
        self.results: list[tuple[Ints, int, FoldResult]] = []
        self.is_done = np.zeros(len(candidates), bool)
        # Total loss per candidate, repeat and fold.
        self.fold_losses = np.zeros((len(candidates), *folds.assignment.shape[:1], folds.count))
        self.nested_selection = NestedSelection(context, folds, len(candidates))
        self.error_message = ""
        self._lock = threading.Lock()

    def evaluate_candidates(self, task: Task) -> None:
        groups = self._group_candidates()
        plan: list[tuple[int, FoldJob]] = []
        for index, candidate_indices in enumerate(groups):
            group_params = [self.candidates[candidate_index] for candidate_index in candidate_indices]
            if not self._try_closed_form(candidate_indices, task):
                validate_fold_count(self.folds)
                plan += [
                    (index, FoldJob(group_params, self.folds, repeat, (fold,)))
                    for repeat, fold in self.folds.list_splits()
                ]
            plan += [
                (index, FoldJob(group_params, folds, 0, test_folds))
                for folds, test_folds in self.nested_selection.iter_splits()
            ]
        pending_counts = np.bincount([index for index, _ in plan], minlength=len(groups))
        for index in np.flatnonzero(pending_counts == 0).tolist():
            self.is_done[groups[index]] = True
        label = f"Tuning {self.context.spec.name}"
        subtask = task.create_subtask(0, 1, f"{label}: {len(self.candidates):,} candidates")

        def on_result(job_index: int, result: FoldResult) -> None:
            index, job = plan[job_index]
            self._record_result(groups[index], job, result)
            with self._lock:
                pending_counts[index] -= 1
                self.is_done[groups[index]] = pending_counts[index] == 0
            if time.monotonic() > self.deadline and np.isfinite(self.compute_mean_losses()).any():
                raise _SearchTimeoutError

        with suppress(_SearchTimeoutError):
            run_fold_jobs(self.context, [job for _, job in plan], on_result, subtask)

    def compute_mean_losses(self) -> Floats:
        total = self._compute_fold_weights().sum()
        losses: Floats = self.fold_losses.sum(axis=(1, 2)) / total
        return np.where(self.is_done & np.isfinite(losses), losses, np.nan)

    def compute_standard_error(self, candidate: int) -> float:
        errors = self.fold_losses[candidate] / self._compute_fold_weights()
        if errors.size < 2 or not (scale := errors.max()):
            return 0.0
        # Scaled, since the square of an extrapolated row's squared error can overflow.
        return float(scale * (errors / scale).std(ddof=1) / math.sqrt(self.folds.count))

    def build_nested_predictions(self, eligible: Mask) -> OutOfFold:
        """Return each row's out-of-fold prediction by the candidate that was selected without that row."""
        selected = self.nested_selection.select_candidates(self.fold_losses[:, 0], eligible)
        out_of_fold = OutOfFold.create_empty(self.context, self.folds)
        for candidate_indices, repeat, result in self.results:
            row_by_candidate = np.full(len(self.candidates), -1)
            row_by_candidate[candidate_indices] = np.arange(len(candidate_indices))
            rows = row_by_candidate[selected[result.test_indices]]
            columns = np.flatnonzero(rows >= 0)
            out_of_fold.store_result(repeat, result, rows[columns], columns)
        return out_of_fold

    def _group_candidates(self) -> list[Ints]:
        """Group the candidates that can be fitted in one batch, cheapest first in case of an early stop."""
        spec = self.context.spec
        batch_predictor = None if self.context.request.offset else spec.batch_predictor
        groups: dict[Hashable, list[int]] = {}
        for index, params in enumerate(self.candidates):
            groups.setdefault(batch_predictor.get_key(params) if batch_predictor else index, []).append(index)
        ordered = sorted(
            groups.values(),
            key=lambda candidate_indices: spec.estimate_cost(
                self.context.data_summary, self.candidates[candidate_indices[-1]]
            ),
        )
        return [np.array(candidate_indices) for candidate_indices in ordered]

    def _try_closed_form(self, candidate_indices: Ints, task: Task) -> bool:
        candidates = [self.candidates[index] for index in candidate_indices]
        result = predict_leave_one_out(self.context, self.folds, candidates, task.without_progress())
        if not result:
            return False
        for repeat, folds in enumerate(self.folds.assignment):
            self.results.append((candidate_indices, repeat, result))
            self.fold_losses[candidate_indices[:, None], repeat, folds] = self._compute_losses(result)
        return True

    def _record_result(self, candidate_indices: Ints, job: FoldJob, result: FoldResult) -> None:
        self.error_message = result.error_message or self.error_message
        if job.folds is self.folds:
            self.results.append((candidate_indices, job.repeat, result))
            self.fold_losses[candidate_indices, job.repeat, job.test_folds[0]] = self._sum_losses(result)
        else:
            self.nested_selection.record_losses(
                candidate_indices,
                job.folds,
                job.test_folds,
                result.test_indices,
                self._compute_losses_by_fold(job, result),
            )

    def _compute_losses(self, result: FoldResult) -> Floats:
        weights = None if self.weights is None else self.weights[result.test_indices]
        losses = self.context.scorer.compute_losses(
            self.observed[result.test_indices], result.predictions, weights
        )
        return losses if weights is None else losses * weights

    def _compute_losses_by_fold(self, job: FoldJob, result: FoldResult) -> Floats:
        """Score each test fold separately, because a row's AUC loss depends on the other rows' targets."""
        losses, assignment = (
            np.empty(result.predictions.shape[:2]),
            job.folds.assignment[0, result.test_indices],
        )
        for fold in job.test_folds:
            mask = assignment == fold
            losses[:, mask] = self._compute_losses(
                FoldResult(result.test_indices[mask], result.predictions[:, mask])
            )
        return losses

    def _sum_losses(self, result: FoldResult) -> Floats:
        # Process the candidates in batches that fit in the CPU cache.
        batch_size = max(1, 50_000 // len(result.test_indices))
        starts = range(0, len(result.predictions), batch_size)
        batches = (
            FoldResult(result.test_indices, result.predictions[start : start + batch_size])
            for start in starts
        )
        return np.concatenate([self._compute_losses(batch).sum(axis=1) for batch in batches])

    def _compute_fold_weights(self) -> Floats:
        return np.array(
            [np.bincount(folds + 1, self.weights)[1:] for folds in self.folds.assignment], dtype=float
        )
