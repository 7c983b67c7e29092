"""The `effects` command: effects, term tests and influence measures of a saved run."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from regstudio import api
from regstudio.api import effect_frames
from regstudio.cli import output
from regstudio.cli.progress import show_progress
from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine import effects
from regstudio.engine.class_views import list_class_views
from regstudio.engine.groups.group_runs import find_group
from regstudio.engine.run import Run
from regstudio.report import effect_tables
from regstudio.report.class_effects import stack_class_tables
from regstudio.report.document import Field, Paragraph, Table
from regstudio.report.effects import EffectChoices, build_term_tables, compute_term_effects
from regstudio.report.plain_text import format_blocks
from regstudio.report.term_tests import build_term_test_table

# The frames of the JSON document by key, and the same results as text.
type _Output = tuple[dict[str, pd.DataFrame], list[Table | Paragraph]]

_TERM_OPTIONS = ("by", "at", "control", "adjust", "scale")
_MAX_INFLUENTIAL_ROWS = 20


def print_effects(arguments: Namespace, project: api.OpenedProject) -> None:
    result = project.best
    if arguments.for_group is not None:
        result = result.groups[find_group(result.run, arguments.for_group).level]
    if (run := result.run).groups:
        levels = formatting.format_list(result.groups)
        raise InputError(
            f"This run has one model per {run.request.by}. Add --for-group with one of {levels}.",
            code="missing_selection",
        )
    if not arguments.term and (name := next(filter(vars(arguments).get, _TERM_OPTIONS), None)):
        raise InputError(f"--{name} needs --term.", code="invalid_option")
    outputs: list[_Output] = []
    with show_progress("Computing effects") as progress:
        task = Task(progress)
        if arguments.term:
            outputs.append(_describe_classes(run, lambda view: _describe_term(view, arguments, task)))
        if arguments.anova:
            frame = effect_frames.build_term_tests_frame(run, arguments.anova, task)
            outputs.append(
                ({"anova": frame}, [*filter(None, [build_term_test_table(run, task, arguments.anova)])])
            )
        if arguments.against:
            frame = result.compute_anova(_find_other_run(arguments.against, project))
            outputs.append(({"nested_test": frame}, [_convert_frame(frame, "Test of the added terms")]))
        if arguments.influence:
            frame = effect_frames.build_influence_frame(run, task)
            largest = frame.nlargest(_MAX_INFLUENTIAL_ROWS, "cooks_distance")
            title = f"The {len(largest)} most influential of {len(frame):,} rows"
            outputs.append(({"influence": frame}, [_convert_frame(largest, title)]))
        if not outputs:
            outputs.append(_describe_classes(run, lambda view: _describe_averages(view, arguments, task)))
    if arguments.json:
        tables = {key: _list_records(frame) for frames, _ in outputs for key, frame in frames.items()}
        output.print_json({"run": run.name, **tables})
    else:
        print(format_blocks([Paragraph(run.name), *(block for _, blocks in outputs for block in blocks)]))


def _describe_classes(run: Run, describe: Callable[[Run], _Output]) -> _Output:
    """Return the output for `run`, or for a multiclass run that of every class, stacked."""
    outputs = list(map(describe, list_class_views(run)))
    if not run.is_multiclass:
        return outputs[0]
    frames = {
        key: effect_frames.join_class_frames(run, [item[key] for item, _ in outputs]) for key in outputs[0][0]
    }
    tables = ([block for block in blocks if isinstance(block, Table)] for _, blocks in outputs)
    notes = (block for block in outputs[0][1] if isinstance(block, Paragraph))
    return frames, [*(stack_class_tables(run, group) for group in zip(*tables, strict=True)), *notes]


def _describe_averages(run: Run, arguments: Namespace, task: Task) -> _Output:
    average = effects.compute_average_effects(run, task, level=arguments.level)
    table = effect_tables.build_average_effects_table(run, average)
    notes = effect_tables.iter_method_notes(run, average.model, [table], task)
    return {"average_effects": effect_frames.build_average_effects_frame(average)}, [table, *notes]


def _describe_term(run: Run, arguments: Namespace, task: Task) -> _Output:
    choices = EffectChoices(
        arguments.term,
        tuple(arguments.by or ()),
        _parse_conditions(arguments.at or (), effects.get_predictors(run, task)),
        arguments.control,
        arguments.adjust or "tukey",
        arguments.scale or "response",
        arguments.level,
    )
    result = compute_term_effects(run, choices, task)
    frames = {"marginal_means": effect_frames.build_effect_frame(result.means, result.letters)}
    frames |= {
        table.kind: effect_frames.build_effect_frame(table)
        for table in (result.contrasts, result.slopes)
        if table
    }
    tables = build_term_tables(result)
    return frames, [*tables, *effect_tables.iter_method_notes(run, result.means.model, tables, task)]


def _parse_conditions(texts: Sequence[str], predictors: effects.PredictorSet) -> dict[str, list[str]]:
    """Parse COL=V1,V2. A column's name may contain '=', and a level's name may contain commas."""
    conditions: dict[str, list[str]] = {}
    for text in texts:
        name = max((key for key in predictors.by_name if text.startswith(f"{key}=")), key=len, default=None)
        name = name or text.partition("=")[0]
        if not (values := text[len(name) + 1 :]):
            raise InputError(f"--at takes COL=VALUE or COL=V1,V2, not '{text}'.", code="invalid_option")
        is_one_level = values in predictors[name].column.levels
        conditions.setdefault(predictors[name].name, []).extend(
            [values] if is_one_level else values.split(",")
        )
    return conditions


def _find_other_run(name: str, project: api.OpenedProject) -> api.Result:
    return api.open_project(Path(name)).best if name.lower().endswith(".regstudio") else project.pick(name)


def _convert_frame(frame: pd.DataFrame, title: str) -> Table:
    fields = tuple(
        Field(name, "p" if name == "p_value" else "text" if name in ("term", "test") else "number")
        for name in frame.columns
    )
    return Table(title, title, fields, list(frame.itertuples(index=False)))


def _list_records(frame: pd.DataFrame) -> list[Any]:
    finite = frame.replace([np.inf, -np.inf], np.nan)
    return list(finite.astype(object).where(finite.notna(), None).to_dict("records"))
