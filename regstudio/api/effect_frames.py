"""Effects, term tests and influence measures as DataFrames."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine import inference
from regstudio.engine.class_views import list_class_views
from regstudio.engine.effects import AverageEffects, EffectModel, EffectTable, Estimates, Predictor
from regstudio.engine.groups.group_runs import (
    find_group,
    get_rows_by_level,
    get_subset_run,
    list_fitted_groups,
    map_groups,
)
from regstudio.engine.run import Run
from regstudio.report.effect_tables import NOT_ESTIMABLE, describe_method


def build_effect_frame(table: EffectTable, letters: list[str] | None = None) -> pd.DataFrame:
    """Return the fixed columns, followed by one per predictor that splits the table."""
    focal, splits = table.predictor, table.by_values
    if table.kind == "contrasts":
        labels: dict[str, Any] = {"contrast": table.labels}
    elif table.kind == "slopes" and splits:
        first = table.grid.by[0]
        labels, splits = {"level": _convert_values(first, splits[first])}, splits | {focal: table.values}
    else:
        labels = {"level": _convert_values(focal, table.values)}
    frame = _build_frame(table.model, labels, table.estimates, has_tests=table.kind != "means")
    if letters is not None:
        frame["letters"] = letters
    for predictor, values in splits.items():
        name = predictor.name
        while name in frame:
            name += " (by)"
        frame[name] = _convert_values(predictor, values)
    frame.attrs["held"] = {key.name: key.format_value(value) for key, value in table.grid.held.items()}
    frame.attrs["averaged"] = [key.name for key in table.grid.averaged]
    return frame


def build_average_effects_frame(effects: AverageEffects) -> pd.DataFrame:
    labels = {"term": [predictor.name for predictor in effects.predictors], "contrast": effects.labels}
    return _build_frame(effects.model, labels, effects.estimates, has_tests=True)


def _convert_values(predictor: Predictor, values: Floats) -> Any:
    """Return levels and dates as text, and numbers unchanged."""
    is_number = predictor.column.kind == "numeric" and not predictor.is_categorical
    return values if is_number else [predictor.format_value(value) for value in values]


def _build_frame(
    model: EffectModel, labels: Mapping[str, Any], estimates: Estimates, has_tests: bool
) -> pd.DataFrame:
    p_values = {"p_value": math.nan if estimates.p_value is None else estimates.p_value} if has_tests else {}
    frame = pd.DataFrame(
        {
            **labels,
            "estimate": estimates.estimate,
            "se": estimates.se,
            **p_values,
            "ci_low": estimates.ci_low,
            "ci_high": estimates.ci_high,
            "df": estimates.df,
            "interval": model.method,
            "note": np.where(np.isnan(estimates.estimate), NOT_ESTIMABLE, ""),
        }
    )
    frame.attrs["interval"] = describe_method(model)
    return frame


def build_term_tests_frame(run: Run, test_type: int, task: Task) -> pd.DataFrame:
    if test_type not in (2, 3):
        raise InputError(f"type must be 2 or 3, not {test_type!r}.", code="invalid_option")
    if run.groups:
        frames = map_groups(run, lambda group_run: build_term_tests_frame(group_run, test_type, task), task)
        return join_group_frames(run, frames).reset_index(drop=True)
    compute_tests = inference.compute_term_tests if test_type == 2 else inference.compute_type_three_tests
    if (result := compute_tests(run, task)) is None:
        hint = (
            "Its coefficients test each parameter."
            if run.spec.tags.has_equation
            else "They need a fit with p-values, such as ols or glm."
        )
        raise InputError(f"{run.name} has no term tests. {hint}", code="incompatible_model")
    return _build_tests_frame(result.tests, result.method)


def build_nested_test_frame(run: Run, other: Run, task: Task) -> pd.DataFrame:
    if run.request.by != other.request.by:
        raise InputError(
            "Both runs need the same 'by' column. To test whether the groups differ, use group_test.",
            code="incompatible_model",
        )
    if run.groups:
        other_runs = (
            get_subset_run(other, find_group(other, group.level), task) for group in list_fitted_groups(run)
        )
        frames = map_groups(
            run, lambda group_run: build_nested_test_frame(group_run, next(other_runs), task), task
        )
        return join_group_frames(run, frames).reset_index(drop=True)
    if run.spec.tags.is_additive or other.spec.tags.is_additive:
        raise InputError(
            "An additive model estimates its own degrees of freedom, so it has no exact test against another "
            "run. Use its term tests, or compare AIC or the cross-validated scores.",
            code="incompatible_model",
        )
    if (result := inference.compute_nested_test(run, other, task)) is None:
        raise InputError(
            "These runs cannot be tested against each other. Both need p-values without multiple imputation, "
            "and the same rows, target, weights and family, and one must contain all terms of the other.",
            code="incompatible_model",
        )
    smaller_names = {term.name for term in result.smaller.pipeline.design.terms}
    added = [term.name for term in result.larger.pipeline.design.terms if term.name not in smaller_names]
    added += [
        str(term)
        for term in result.larger.request.random_terms
        if term not in result.smaller.request.random_terms
    ]
    return _build_tests_frame({" + ".join(added) or result.larger.name: result.test}, result.method)


def _build_tests_frame(tests: Mapping[str, inference.HypothesisTest], method: str) -> pd.DataFrame:
    effect_name = {"anova": "sum_sq", "deviance": "deviance"}.get(method)
    records = [
        {
            "term": term,
            **({effect_name: test.effect} if effect_name and test.effect is not None else {}),
            "df": test.df[0],
            "df_residual": test.df[1] if len(test.df) > 1 else math.nan,
            "statistic": test.statistic,
            "p_value": test.p_value,
            "test": "F" if test.name == "F" else "chi2",
        }
        for term, test in tests.items()
    ]
    frame = pd.DataFrame(records, index=list(tests))
    frame.attrs["method"] = method
    return frame


def build_influence_frame(run: Run, task: Task) -> pd.DataFrame:
    if run.groups:
        frames = map_groups(run, lambda group_run: build_influence_frame(group_run, task), task)
        for level, frame in frames.items():
            frame.index = get_rows_by_level(run, task)[level][frame.index]
            frame["row"] = frame.index + 1
        return join_group_frames(run, frames).sort_index()
    if (influence := inference.compute_influence(run, task)) is None:
        raise InputError(
            f"{run.name} has no influence measures. They need an inexact, unpenalised least-squares or "
            "generalised linear fit.",
            code="incompatible_model",
        )
    train = run.rows.train
    frame = pd.DataFrame(
        {
            "row": train + 1,
            "leverage": influence.leverage,
            "residual": run.observed[train] - run.predicted[train],
            "standardized_residual": influence.standardized,
            "studentized_residual": influence.studentized,
            "cooks_distance": influence.cooks_distance,
        },
        index=train,
    )
    # Under frequency weights a row repeats, once per case.
    return frame.drop_duplicates("row") if run.request.frequency else frame


def join_group_frames(run: Run, frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Concatenate the frames of the levels, after a first column that is named like `run.request.by`."""
    joined, name = pd.concat(frames.values()), str(run.request.by)
    while name in joined:
        name += " (by)"
    joined.insert(0, name, [level for level, frame in frames.items() for _ in range(len(frame))])
    return joined


def stack_frames(run: Run, build_frame: Callable[[Run], pd.DataFrame], task: Task) -> pd.DataFrame:
    """Return the frame of `run`, or the frames of its groups and classes with a column that names each."""
    if run.groups:
        group_frames = map_groups(run, lambda group_run: stack_frames(group_run, build_frame, task), task)
        return join_group_frames(run, group_frames).reset_index(drop=True)
    frames = list(map(build_frame, list_class_views(run)))
    return join_class_frames(run, frames)


def join_class_frames(run: Run, frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    if not run.is_multiclass:
        return frames[0]
    # A predictor in `by` can have this name too.
    frames = [frame.rename(columns={"outcome": "outcome (predictor)"}) for frame in frames]
    for name, frame in zip(run.classes, frames, strict=True):
        frame.insert(0, "outcome", name)
    return pd.concat(frames, ignore_index=True)
