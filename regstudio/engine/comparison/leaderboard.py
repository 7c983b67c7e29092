"""Ranks runs by cross-validated loss and marks statistical ties. Test rows are not used."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.task import Task
from regstudio.engine.comparison.baseline import is_better_than_mean
from regstudio.engine.comparison.current_runs import filter_current_runs
from regstudio.engine.comparison.fold_errors import FoldErrors, Interval
from regstudio.engine.run import Run, cache_per_run
from regstudio.engine.scorers import SCORERS, Scorer, encode_like_predictions, sum_over_classes
from regstudio.models.registry import BASELINE_MODEL_ID


@dataclass(frozen=True)
class Intervals:
    r2: Interval
    rmse: Interval
    mae: Interval
    # None for a continuous target.
    log_loss: Interval | None = None
    auc: Interval | None = None
    brier: Interval | None = None
    # A survival target has only this interval, and the first three are NaN.
    concordance: Interval | None = None


@dataclass(frozen=True, eq=False)
class LeaderboardEntry:
    run: Run
    intervals: Intervals
    is_tied_with_best: bool
    # Both are false for a superseded run, which is listed but excluded from the verdict.
    is_better_than_mean: bool
    is_current: bool


@dataclass(frozen=True, eq=False)
class Leaderboard:
    """Runs on the same rows and folds: the current ones, best first, then the superseded ones."""

    entries: tuple[LeaderboardEntry, ...]
    # The latest run's scorer, which ranks all the entries.
    scorer: Scorer

    @property
    def best(self) -> Run:
        return self.entries[0].run

    @property
    def has_useful_model(self) -> bool:
        """Whether any current run predicts better than the mean."""
        return any(entry.is_better_than_mean for entry in self.entries)

    @property
    def recommended(self) -> Run:
        """The simplest run tied with the best. It is the baseline only if no run is better than the mean."""
        if self.has_useful_model:
            return _select_simplest([entry for entry in self.entries if entry.is_better_than_mean])
        return _select_simplest(self.entries)

    @property
    def recommended_model(self) -> Run:
        """The `recommended` run, or the next choice if that is the baseline, which ignores the predictors."""
        if self.recommended.request.model != BASELINE_MODEL_ID:
            return self.recommended
        models = [
            entry
            for entry in self.entries
            if entry.is_current and entry.run.request.model != BASELINE_MODEL_ID
        ]
        return _select_simplest(models or self.entries)


def _select_simplest(entries: Sequence[LeaderboardEntry]) -> Run:
    """Return the simplest run that is tied with the best, or the first of `entries` if none is."""
    tied = [entry.run for entry in entries if entry.is_tied_with_best] or [entries[0].run]
    return min(tied, key=lambda run: (run.spec.complexity, len(run.pipeline.design.names)))


def build_leaderboards(runs: Sequence[Run], task: Task) -> list[Leaderboard]:
    """Return one leaderboard per split, the latest run's first. Runs without cross-validation are omitted."""
    groups: dict[str, list[Run]] = {}
    for run in reversed(runs):
        if run.metrics.cv:
            groups.setdefault(_hash_split(run, task), []).insert(0, run)
    return [_rank_runs(group, task) for group in groups.values()]


def get_cv_loss(run: Run, scorer: Scorer) -> float:
    loss = scorer.get_mean_loss(run.metrics.cv) if run.metrics.cv else math.nan
    return math.inf if math.isnan(loss) else loss


def _rank_runs(runs: list[Run], task: Task) -> Leaderboard:
    current, scorer = set(filter_current_runs(runs)), runs[-1].scorer
    runs = sorted(runs, key=lambda run: (run not in current, get_cv_loss(run, scorer)))
    best, useful_runs = runs[0], {run for run in current if is_better_than_mean(run, task, scorer)}

    def is_tied(run: Run) -> bool:
        if run.request.model == BASELINE_MODEL_ID:
            return run is best or not useful_runs
        return (run in useful_runs or best not in useful_runs) and _is_tied_with_best(run, best, scorer, task)

    return Leaderboard(
        tuple(
            LeaderboardEntry(
                run,
                _compute_score_intervals(run, task),
                run in current and is_tied(run),
                run in useful_runs,
                run in current,
            )
            for run in runs
        ),
        scorer,
    )


@cache_per_run
def _hash_split(run: Run, task: Task) -> str:
    assert run.rows.folds
    train, digest = run.rows.train, hashlib.sha256(f"{run.target_type} {run.request.target}".encode())
    weights = run.context.get_weights(train) if run.request.weights else np.ones(0)
    # Normalize offset and sign, so that the hash does not depend on which of two classes is coded as 1.
    observed = run.observed[train] - run.observed[train[0]]
    observed = observed * np.sign(observed[np.abs(observed).argmax()]) + 0.0
    if run.target_type == "survival":
        # Concordance depends on the events, and compares rows only within a stratum.
        observed = run.context.get_scored_targets(train)
    for values in (train, run.rows.folds.assignment, observed, weights):
        digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()


@cache_per_run
def _compute_score_intervals(run: Run, task: Task) -> Intervals:
    errors = FoldErrors(run)
    if run.target_type == "survival":
        score, margin = 1 - errors.compute_mean(errors.losses), errors.compute_margin(errors.losses)
        undefined = (math.nan, math.nan)
        concordance = (max(score - margin, 0.0), min(score + margin, 1.0))
        return Intervals(undefined, undefined, undefined, concordance=concordance)
    mse = errors.compute_mean(errors.squared_errors)
    observed = encode_like_predictions(errors.observed, errors.predicted)
    squared_deviations = sum_over_classes(np.square(observed - errors.normalized_weights @ observed)[None])[0]
    variance = errors.compute_mean(squared_deviations) or math.nan
    factor = (
        math.exp(errors.compute_margin(errors.squared_errors / mse - squared_deviations / variance))
        if mse > 0
        else 1.0
    )
    lower, upper = errors.compute_loss_interval(errors.squared_errors)
    intervals = Intervals(
        (1 - mse / variance * factor, 1 - mse / variance / factor),
        (math.sqrt(lower), math.sqrt(upper)),
        errors.compute_loss_interval(sum_over_classes(np.abs(errors.errors)).mean(axis=0)),
    )
    if not run.classes:
        return intervals
    auc_losses = errors.compute_losses(SCORERS["auc"], errors.predicted)
    auc, auc_margin = 1 - errors.compute_mean(auc_losses), errors.compute_margin(auc_losses)
    return replace(
        intervals,
        log_loss=errors.compute_loss_interval(errors.compute_losses(SCORERS["log_loss"], errors.predicted)),
        auc=(max(auc - auc_margin, 0.0), min(auc + auc_margin, 1.0)),
        brier=(lower, min(upper, 2.0 if run.is_multiclass else 1.0)),
    )


def _is_tied_with_best(run: Run, best: Run, scorer: Scorer, task: Task) -> bool:
    key = f"tied with {best.id} by {scorer.metric}"
    if key not in run.cache:
        task.check_cancelled()
        errors, best_errors = FoldErrors(run, scorer), FoldErrors(best, scorer)
        difference = (errors.losses - best_errors.losses) / (errors.compute_mean(errors.losses) or 1.0)
        # Folds share training rows, so the plain standard error is too small (Nadeau and Bengio, 2003).
        correction = math.sqrt(1 + errors.fold_count / max(errors.fold_count - 1, 1))
        is_within_margin = (
            errors.compute_mean(difference) <= correction * errors.compute_margin(difference) + 1e-12
        )
        # An extreme prediction inflates the standard error, so the loss must also be in the best's interval.
        _, best_upper_bound = best_errors.compute_loss_interval(best_errors.losses)
        is_close = errors.compute_mean(errors.losses) <= best_upper_bound * (1 + 1e-12)
        run.cache[key] = is_within_margin and is_close
    return bool(run.cache[key])
