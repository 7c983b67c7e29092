"""Scores a run on new rows, and decides whether it needs a refit."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.blas import limit_blas_threads
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.formula.random_terms import get_subject_names
from regstudio.engine import metrics
from regstudio.engine.evaluation import criteria
from regstudio.engine.evaluation.criteria import Bias, ErrorChange, IntervalCoverage
from regstudio.engine.evaluation.drift import PredictorDrift, measure_drift
from regstudio.engine.evaluation.new_rows import NewRows, RowCounts, select_new_rows
from regstudio.engine.evaluation.two_sample import ScoredSample
from regstudio.engine.fit import fit
from regstudio.engine.group_fitting.subsets import split_rows_by_level
from regstudio.engine.prediction.encoding import get_predictor_names
from regstudio.engine.request import Validation
from regstudio.engine.run import Run
from regstudio.engine.scorers import SCORERS
from regstudio.solvers.survival.risk_sets import CensoredTimes

Verdict = Literal["keep", "refit", "inconclusive"]
Reason = Literal["error", "bias", "coverage", "groups", "unpredictable_rows"]

_MIN_ROWS, _MIN_EVENTS = 20, 5
# An error this much higher is not called unchanged, even if it is within chance.
_MAX_UNCHANGED_RATIO = 1.25
_MAX_UNPREDICTABLE_FRACTION = 0.1
_MAX_NEW_SUBJECT_FRACTION = 0.1


@dataclass(frozen=True)
class GroupError:
    level: str
    row_count: int
    # Its p-value is adjusted for the number of groups.
    change: ErrorChange


@dataclass(frozen=True, eq=False)
class Evaluation:
    run: Run
    counts: RowCounts
    drift: tuple[PredictorDrift, ...]
    # The cross-validated scores.
    expected: metrics.Scores
    # These are None or empty if no row could be predicted.
    sample: ScoredSample | None = None
    scores: metrics.Scores | None = None
    errors: tuple[ErrorChange, ...] = ()
    bias: Bias | None = None
    # Only a continuous target has intervals that cover an observed value.
    coverage: IntervalCoverage | None = None
    groups: tuple[GroupError, ...] = ()

    @property
    def error(self) -> ErrorChange | None:
        """The first significant change of `errors`, or else the first."""
        return min(self.errors, key=lambda change: not change.is_significant, default=None)

    @property
    def reasons(self) -> list[Reason]:
        """The criteria for a refit that are met."""
        counts = self.counts
        is_met: dict[Reason, object] = {
            "error": self.error and self.error.is_significant,
            "bias": self.bias and self.bias.is_significant,
            "coverage": self.coverage and self.coverage.is_too_low,
            "groups": any(group.change.is_significant for group in self.groups),
            "unpredictable_rows": counts.unpredictable
            > _MAX_UNPREDICTABLE_FRACTION * (counts.scored + counts.unpredictable),
        }
        return [reason for reason, value in is_met.items() if value]

    @property
    def has_enough_rows(self) -> bool:
        if self.sample is None or len(targets := self.sample.targets) < _MIN_ROWS:
            return False
        if self.run.target_type == "survival":
            return bool(targets[:, 1].sum() >= _MIN_EVENTS)
        return (
            not self.run.classes or len(targets) - int(np.bincount(targets.astype(int)).max()) >= _MIN_EVENTS
        )

    @property
    def verdict(self) -> Verdict:
        if self.reasons:
            return "refit"
        is_unchanged = self.has_enough_rows and self.errors[0].ratio <= _MAX_UNCHANGED_RATIO
        return "keep" if is_unchanged else "inconclusive"


def evaluate_rows(run: Run, table: Dataset, level: float, task: Task) -> Evaluation:
    """Score `run` on the rows of `table` that are not in its own table. `level` is that of the intervals."""
    with limit_blas_threads():
        rows = select_new_rows(run, table, level, task.create_subtask(0, 0.6))
        _require_labeled_rows(run, rows.counts)
        validated = _get_validated_run(run, rows, task.create_subtask(0.6, 0.7))
        assert validated.metrics.cv
        drift = measure_drift(run, rows.prepared, rows.kept_rows, task)
        evaluation = Evaluation(run, rows.counts, drift, validated.metrics.cv)
        if not rows.counts.scored:
            return evaluation
        task.report_progress(0.8)
        reference, reference_rows = _build_reference_sample(validated)
        indices = rows.scored_rows
        new = _build_sample(
            run, rows.table, indices, rows.targets[indices], rows.predicted[indices], rows.weights
        )
        errors = tuple(
            criteria.compare_errors(metric, SCORERS[metric].get_score(evaluation.expected), reference, new)
            for metric in criteria.list_tested_metrics(run)
        )
        task.report_progress(0.9)
        return replace(
            evaluation,
            sample=new,
            scores=_score_sample(run, new, task),
            errors=errors,
            bias=criteria.measure_bias(run, reference, new, task),
            coverage=_measure_coverage(run, rows, new),
            groups=_compare_groups(run, reference, reference_rows, new, rows, task) if run.groups else (),
        )


def _require_labeled_rows(run: Run, counts: RowCounts) -> None:
    if counts.scored or counts.unpredictable:
        return
    causes = {
        "were in the training table": counts.in_training,
        "are outside the run's filter or have no weight": counts.filtered,
        f"have no value of '{run.request.target}'": counts.missing_target,
        "lack a predictor's value": counts.missing_predictor,
    }
    details = ", ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)
    raise InputError(f"None of the {counts.total:,} rows can be scored: {details}.", code="too_few_rows")


def _get_validated_run(run: Run, rows: NewRows, task: Task) -> Run:
    """Return `run`, or a copy with the folds that it lacks: any at all, or ones that hold out subjects."""
    subject_name = _find_new_subject_column(run, rows)
    if run.metrics.cv and run.cv_predicted is not None and not subject_name:
        return run
    if (key := f"validated run {subject_name}") not in run.cache:
        request = replace(
            run.request,
            params=run.refit_params,
            tuning=None,
            validation=Validation(test_size=run.request.validation.test_size),
            group=subject_name or run.request.group,
        )
        run.cache[key] = fit(run.dataset, request, task)
    validated: Run = run.cache[key]
    if validated.metrics.cv is None:
        raise InputError(
            f"{run.name} cannot be cross-validated, so there is no error to compare with.",
            code="too_few_rows",
        )
    return validated


def _find_new_subject_column(run: Run, rows: NewRows) -> str | None:
    """Return a subject column that the folds split, if many new rows belong to unseen subjects.

    The run's own folds then promise too small an error.
    """
    if run.request.group or run.request.time or run.fold_plan.time_column or not len(rows.scored_rows):
        return None
    detected_names = [run.subject_scores.column] if run.subject_scores else []
    for name in (*get_subject_names(run.request.random_terms), *detected_names):
        old, new = run.dataset.find_column(name), rows.table.find_column(name)
        if old and new and old.is_coded == new.is_coded and name not in get_predictor_names(run):
            values = new.get_codes_in(old.levels) if old.is_coded else new.values
            known_values = np.unique(old.values[run.rows.train])
            new_fraction = 1 - np.isin(values[rows.scored_rows], known_values).mean()
            if len(known_values) >= Validation().folds and new_fraction > _MAX_NEW_SUBJECT_FRACTION:
                return name
    return None


def _build_reference_sample(run: Run) -> tuple[ScoredSample, Ints]:
    """Return the out-of-fold predictions of the first repeat, and their rows in the dataset."""
    assert run.cv_predicted is not None
    predicted = run.cv_predicted[0]
    is_scored = np.isfinite(predicted[:, 0] if run.is_multiclass else predicted)
    rows = run.rows.train[is_scored]
    targets = run.context.get_scored_targets(rows) if run.request.event else run.observed[rows]
    weights = run.table[run.request.weights].values if run.request.weights else None
    return _build_sample(run, run.dataset, rows, targets, predicted[is_scored], weights), rows


def _build_sample(
    run: Run, table: Dataset, rows: Ints, targets: Floats, predicted: Floats, weights: Floats | None
) -> ScoredSample:
    """`targets` and `predicted` have an entry per index in `rows`, and `weights` one per row of `table`."""
    import pandas as pd

    request, time_name = run.request, run.request.time or run.fold_plan.time_column
    names = [request.group, time_name, *request.cluster, *get_subject_names(request.random_terms)]
    names.append(run.subject_scores.column if run.subject_scores else None)
    columns = filter(None, map(table.find_column, dict.fromkeys(filter(None, names))))
    clusters = tuple(pd.factorize(column.values[rows], use_na_sentinel=False)[0] for column in columns)
    row_weights = np.ones(len(rows)) if weights is None else weights[rows]
    return ScoredSample(targets, predicted, row_weights, clusters, is_series=bool(time_name))


def _score_sample(run: Run, sample: ScoredSample, task: Task) -> metrics.Scores:
    weights = sample.weights if run.request.weights else None
    if run.target_type == "survival":
        times, events, strata = sample.targets.T
        outcome = CensoredTimes(times, events == 1, strata.astype(np.intp), weights)
        return metrics.compute_survival_scores(outcome, sample.predicted, task)
    if run.is_multiclass:
        return metrics.compute_multiclass_scores(sample.targets, sample.predicted, weights)
    if run.classes:
        return metrics.compute_binary_scores(sample.targets, sample.predicted, weights, run.request.threshold)
    return metrics.compute_scores(sample.targets, sample.predicted, weights)


def _measure_coverage(run: Run, rows: NewRows, sample: ScoredSample) -> IntervalCoverage | None:
    lower, upper = rows.predictions.lower[rows.scored_rows], rows.predictions.upper[rows.scored_rows]
    if run.target_type != "continuous" or not len(indices := np.flatnonzero(~np.isnan(lower))):
        return None
    interval, sample = rows.predictions.interval, sample.take_rows(indices)
    tolerance = 1e-11 * np.abs(sample.targets).max()
    is_covered = (lower[indices] - tolerance <= sample.targets) & (
        sample.targets <= upper[indices] + tolerance
    )
    # Intervals that were already too narrow on held-out rows are no sign of a change.
    held_out_fraction = interval.coverage.fraction if interval.coverage else interval.level
    return criteria.measure_coverage(
        is_covered,
        interval.level,
        max(min(interval.level, held_out_fraction), interval.level / 2),
        len(run.rows.train),
        sample.estimate_design_effect(1.0 * is_covered),
    )


def _compare_groups(
    run: Run, reference: ScoredSample, reference_rows: Ints, new: ScoredSample, rows: NewRows, task: Task
) -> tuple[GroupError, ...]:
    """Return the error of each group with new rows, those that changed first."""
    by, metric = str(run.request.by), criteria.list_tested_metrics(run)[0]
    old_by_level = split_rows_by_level(run.table[by].take(reference_rows))
    new_by_level = split_rows_by_level(rows.prepared[by].take(rows.scored_rows))
    groups = []
    for group in run.groups:
        task.check_cancelled()
        scores = group.metrics.cv if group.metrics else None
        if scores and group.level in new_by_level and group.level in old_by_level:
            samples = reference.take_rows(old_by_level[group.level]), new.take_rows(new_by_level[group.level])
            change = criteria.compare_errors(metric, SCORERS[metric].get_score(scores), *samples)
            change = replace(change, p_value=min(1.0, change.p_value * len(new_by_level)))
            groups.append(GroupError(group.level, len(samples[1].targets), change))
    return tuple(
        sorted(
            groups, key=lambda group: (not group.change.is_significant, -np.nan_to_num(group.change.ratio))
        )
    )
