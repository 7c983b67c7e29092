"""Fits each group as a table of its own, and combines the groups' predictions into one run."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.formula.terms import get_term_columns
from regstudio.engine.fit_context import FitContext
from regstudio.engine.fold_plan import FoldPlan
from regstudio.engine.group_fitting.batch import BatchFitter, supports_batch
from regstudio.engine.group_fitting.subsets import build_subset_request, split_rows_by_level, take_subset
from regstudio.engine.metrics import Metrics
from regstudio.engine.model_selection.cluster import ClusterError
from regstudio.engine.preprocessing.survival import resolve_event_levels
from regstudio.engine.request import Request, Validation
from regstudio.engine.row_split import RowSplit
from regstudio.engine.run import GroupFit, Run
from regstudio.engine.splits import Folds
from regstudio.models.registry import BASELINE_MODEL_ID
from regstudio.models.spec import FittedModel

MAX_GROUP_COUNT = 10_000
_EMPTY_DATASET = Dataset(())


class FitFunction(Protocol):
    def __call__(
        self,
        dataset: Dataset,
        request: Request,
        task: Task,
        *,
        require_validation: bool,
        other_runs: Sequence[Run] = (),
    ) -> Run: ...


@dataclass(frozen=True, eq=False)
class _GroupPredictions:
    """One group's rows as indices into the whole dataset, with their predictions."""

    train: Ints
    test: Ints
    train_predicted: Floats
    test_predicted: Floats
    cv_predicted: Floats | None
    folds: Folds | None
    # None for a batch fit, whose folds are shuffled.
    fold_plan: FoldPlan | None = None


def fit_groups(
    dataset: Dataset,
    request: Request,
    task: Task,
    fit: FitFunction,
    require_validation: bool,
    other_runs: Sequence[Run],
) -> Run:
    """Fit `request` per level of `request.by`. `fit` fits one table, and documents the last two arguments."""
    start_time = time.perf_counter()
    context = FitContext(dataset, replace(request, validation=Validation("kfold", 0)))
    request = replace(context.request, validation=request.validation)
    if request.event:
        # A group can lack one of the labels, and would then infer another coding.
        event_levels = resolve_event_levels(context.prepared_table[request.event], request.event_value)
        request = replace(request, event_value=event_levels[0])
    rows_by_level = _split_and_validate(context)
    batch = None
    if supports_batch(context, request, len(rows_by_level)):
        batch = BatchFitter(context, request, task.without_progress())
    is_used = np.zeros(dataset.row_count, bool)
    is_used[context.rows.train] = True
    groups: list[GroupFit] = []
    parts: list[_GroupPredictions] = []
    group_count, reusable_runs = len(rows_by_level), defaultdict[str, list[Run]](list)
    for group in (group for other in other_runs if context.spec.tags.is_blend for group in other.groups):
        reusable_runs[group.level] += [group.run] if group.run else []
    for index, (level, rows) in enumerate(rows_by_level.items()):
        task.report_progress(index / group_count, f"Fitting {context.spec.name} per {request.by}")
        # The first group takes the general path, which validates the options and resolves the parameters.
        if batch and parts and (result := batch.fit_group(level, rows)):
            groups.append(result.group)
            parts.append(
                _GroupPredictions(
                    rows[is_used[rows]],
                    rows[:0],
                    result.predicted,
                    np.empty(0),
                    result.cv_predicted,
                    result.folds,
                )
            )
            continue
        subset, row_count = take_subset(dataset, rows), int(np.count_nonzero(is_used[rows]))
        subset_request = _split_time_limit(
            build_subset_request(request, context.target_type, rows), group_count
        )
        subtask = task.create_subtask(index / group_count, (index + 1) / group_count)
        try:
            others = [replace(other, dataset=subset, cache={}) for other in reusable_runs[level]]
            run = fit(
                subset, subset_request, subtask, require_validation=require_validation, other_runs=others
            )
            if context.is_multiclass and not run.is_multiclass:
                raise InputError(f"It has only two classes of '{request.target}'.", code="too_few_rows")
        except ClusterError:
            raise
        except InputError as error:
            # Compared models must share their rows, so only the baseline's failures may be left out.
            if require_validation and _can_fit_baseline(subset, subset_request, task, fit):
                raise InputError(f"For {request.by} = {level}: {error}", code=error.code) from error
            groups.append(GroupFit(level, row_count, str(error)))
            continue
        groups.append(GroupFit(level, row_count, "", run.metrics, replace(run, dataset=_EMPTY_DATASET)))
        parts.append(_get_predictions(run, rows, context.classes))
    if not parts:
        raise InputError(
            f"No level of '{request.by}' can be fitted. For {groups[0].level}: {groups[0].reason}",
            code="invalid_option",
        )
    return _combine_groups(context, request, groups, parts, start_time)


def _split_and_validate(context: FitContext) -> dict[str, Ints]:
    """Return the rows of each level that the filters and exclusions keep."""
    request, table = context.request, context.prepared_table
    assert request.by
    if request.by in (request.target, request.event, *get_term_columns(context.terms)):
        raise InputError(
            f"'{request.by}' is constant within each of its groups, so it cannot also be the target or a "
            "predictor. Take it out of the formula, or do not fit by it.",
            code="invalid_option",
        )
    rows_by_level = split_rows_by_level(table[request.by])
    if (kept_mask := table.kept_mask) is not None:
        rows_by_level = {level: rows for level, rows in rows_by_level.items() if kept_mask[rows].any()}
    if len(rows_by_level) > MAX_GROUP_COUNT:
        raise InputError(
            f"'{request.by}' has {len(rows_by_level):,} levels, and at most {MAX_GROUP_COUNT:,} groups can "
            "be fitted. Choose a column with fewer levels.",
            code="invalid_option",
        )
    return rows_by_level


def _split_time_limit(request: Request, group_count: int) -> Request:
    if not request.tuning or not request.tuning.time_limit:
        return request
    return replace(
        request, tuning=replace(request.tuning, time_limit=request.tuning.time_limit / group_count)
    )


def _can_fit_baseline(subset: Dataset, request: Request, task: Task, fit: FitFunction) -> bool:
    baseline = replace(request, model=BASELINE_MODEL_ID, params={}, tuning=None)
    try:
        fit(subset, baseline, task.without_progress(), require_validation=True)
    except InputError:
        return False
    return True


def _get_predictions(run: Run, rows: Ints, classes: tuple[str, ...]) -> _GroupPredictions:
    def align_classes(values: Floats) -> Floats:
        """Give probability 0 to the `classes` that the group lacks."""
        if not run.is_multiclass:
            return values
        aligned: Floats = values @ np.equal.outer(run.classes, classes)
        return aligned

    train, test = run.rows.train, run.rows.test
    return _GroupPredictions(
        rows[train],
        rows[test],
        align_classes(run.predicted[train]),
        align_classes(run.predicted[test]),
        None if run.cv_predicted is None else align_classes(run.cv_predicted),
        run.rows.folds if run.metrics.cv else None,
        run.fold_plan,
    )


def _combine_groups(
    context: FitContext,
    request: Request,
    groups: Sequence[GroupFit],
    parts: Sequence[_GroupPredictions],
    start_time: float,
) -> Run:
    predicted = np.full((context.rows.total_count, *context.prediction_shape), np.nan)
    for part in parts:
        predicted[part.train], predicted[part.test] = part.train_predicted, part.test_predicted
    rows, cv_predicted = _combine_rows(context, groups, parts)
    metrics = Metrics(
        context.score_rows(rows.train, predicted[rows.train]),
        None if cv_predicted is None else context.score_rows(rows.train, cv_predicted),
        context.score_rows(rows.test, predicted[rows.test]) if len(rows.test) else None,
    )
    runs = [group.run for group in groups if group.run]
    shared_params = {
        name: value
        for name, value in runs[0].fitted.params.items()
        if all(run.fitted.params.get(name) == value for run in runs)
    }
    warnings = []
    if failed_levels := [group.level for group in groups if group.reason]:
        warnings.append(
            f"{len(failed_levels):,} of {len(groups):,} groups could not be fitted: "
            f"{formatting.format_list(failed_levels)}."
        )
    warnings += _describe_missing_classes(context, groups)
    return Run(
        request=request,
        dataset=context.dataset,
        rows=rows,
        pipeline=replace(
            runs[0].pipeline,
            fitted_params=context.step_params,
            design=context.training_design,
            target_transform=None,
            retransformation=None,
        ),
        fitted=FittedModel({}, context.params | shared_params),
        observed=context.observed,
        classes=context.classes,
        predicted=predicted,
        cv_predicted=cv_predicted,
        metrics=metrics,
        search=None,
        warnings=tuple(warnings),
        fit_time=time.perf_counter() - start_time,
        name=f"{runs[0].name} per {request.by}",
        groups=tuple(groups),
    )


def _describe_missing_classes(context: FitContext, groups: Sequence[GroupFit]) -> list[str]:
    """Return one warning per class that is absent from the training rows of a fitted group."""
    warnings = []
    for class_name in context.classes if context.is_multiclass else ():
        if levels := [group.level for group in groups if group.run and class_name not in group.run.classes]:
            warnings.append(
                f"No training row has {context.request.target} = {class_name} for {context.request.by} = "
                f"{formatting.format_list(levels)}, so the predicted probability of that class is 0 there."
            )
    return warnings


def _combine_rows(
    context: FitContext, groups: Sequence[GroupFit], parts: Sequence[_GroupPredictions]
) -> tuple[RowSplit, Floats | None]:
    """Return the union of the groups' splits, and their out-of-fold predictions in its order."""
    total_count = context.rows.total_count
    train_counts = np.bincount(np.concatenate([part.train for part in parts]), minlength=total_count)
    train = np.repeat(np.arange(total_count), train_counts)
    test = np.sort(np.concatenate([part.test for part in parts]))
    plans = [part.fold_plan for part in parts if part.fold_plan]
    # Every batch fit has shuffled folds.
    scheme_counts = Counter(part.fold_plan.scheme if part.fold_plan else None for part in parts)
    plan = max(
        plans, key=lambda plan: scheme_counts[plan.scheme] + scheme_counts[None] * (plan.scheme != "time")
    )
    if len({other.scheme for other in plans}) > 1:
        plan = replace(plan, reason="The scheme was chosen per group, and this is the commonest.")
    elif plan.is_detected_series:
        plan = replace(plan, reason="The rows of each group form a series.")
    folds = cv_predicted = None
    if validated := [(part, part.folds) for part in parts if part.folds]:
        shape = (len(validated[0][1].assignment), len(train))
        assignment, cv_predicted = (
            np.full(shape, -1, np.int32),
            np.full(shape + context.prediction_shape, np.nan),
        )
        starts = np.cumsum(train_counts) - train_counts
        for part, part_folds in validated:
            positions = starts[part.train]
            if context.request.frequency:
                positions += np.arange(len(positions)) - np.searchsorted(part.train, part.train)
            assignment[:, positions], cv_predicted[:, positions] = part_folds.assignment, part.cv_predicted
        folds = Folds(assignment, max(item.count for _, item in validated), plan.scheme == "time")
    dropped_counts = context.rows.dropped_counts
    if failed_row_count := sum(group.row_count for group in groups if group.reason):
        dropped_counts += (("in a group that cannot be fitted", failed_row_count),)
    rows = replace(
        context.rows, train=train, test=test, folds=folds, fold_plan=plan, dropped_counts=dropped_counts
    )
    return rows, cv_predicted
