"""Checks of a multiclass run: a table of counts, separation and proportional odds."""

import numpy as np

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks.check import Check, build_fix, build_model_fix
from regstudio.engine.diagnostics.checks.separation import build_separation_warning, find_term_index
from regstudio.engine.request_edits import without_column
from regstudio.engine.run import Run, cache_per_run
from regstudio.engine.sampling import sample_indices
from regstudio.models.common.proportional_odds import BrantTest, compute_brant_test

MAX_TESTED_ROWS = 100_000
_COUNT_NAMES = ("freq", "frequency", "count", "counts", "n", "cases")
_SIGNIFICANCE_LEVEL = 0.01
# The root mean square change of a threshold's probabilities when it gets slopes of its own.
_MIN_PROBABILITY_CHANGE = 0.02


def run_checks(run: Run, task: Task) -> list[Check | None]:
    return [_check_frequency_column(run), *(_check_estimates(run, task) if run.spec.predict_class else ())]


def _check_frequency_column(run: Run) -> Check | None:
    """Warn if each row is a distinct combination of categories, with a column that is named as a count."""
    if run.request.frequency or run.request.weights:
        return None
    table, rows = run.table, run.rows.train
    counts = next((column for column in table.columns if column.name.casefold() in _COUNT_NAMES), None)
    if counts is None or counts.kind != "numeric" or counts.name == run.request.target:
        return None
    values, others = counts.values[rows], [column for column in table.columns if column is not counts]
    if (
        not all(column.kind == "categorical" for column in others)
        or not (values == np.abs(values.round())).all()
    ):
        return None
    if len(np.unique([column.values[rows] for column in others], axis=1).T) < len(rows):
        return None
    terms = without_column(run.request, counts.name).terms
    return Check(
        "frequency_column",
        "warn",
        f"{counts.name} looks like a count of cases, but each row was fitted as one case.",
        "Each row is a different combination of the other columns, as in a table of counts.",
        suggested_fix=build_fix(run, f"Use {counts.name} as frequency", frequency=counts.name, terms=terms),
    )


def _check_estimates(run: Run, task: Task) -> list[Check | None]:
    if (column := run.inference.separating_column) is not None:
        return [_warn_of_separation(run, column)]
    return [
        Check("separation", "ok", "No predictor rules out a class."),
        _check_proportional_odds(run, task) if run.spec.tags.has_thresholds else None,
    ]


def _warn_of_separation(run: Run, column: int) -> Check:
    term_index = find_term_index(run, column)
    return build_separation_warning(
        run,
        term_index,
        "separates the classes, so its coefficients and p-values mean nothing.",
        f"Some class never occurs for certain values of {run.pipeline.design.terms[term_index].name}.",
    )


@cache_per_run
def get_brant_test(run: Run, task: Task) -> BrantTest | None:
    data = run.training_data
    if len(data.y) > MAX_TESTED_ROWS:
        data = data.take_rows(sample_indices(len(data.y), MAX_TESTED_ROWS, run.request.seed))
    return compute_brant_test(data, run.inference.link, task)


def _check_proportional_odds(run: Run, task: Task) -> Check:
    test = get_brant_test(run, task)
    if test is None or test.cumulative_probabilities.shape[1] < len(run.classes) - 1:
        return Check(
            "proportional_odds",
            "warn",
            "Proportional odds could not be tested, so one odds ratio per term is an assumption.",
            "There are too many terms for the smallest class, or none that varies. Merging classes may help.",
        )
    overall = test.overall
    evidence = (
        f"Brant's test: χ² = {formatting.format_number(overall.statistic, 3)} on {overall.df} df, "
        f"{formatting.format_p_relation(overall.p_value)}."
    )
    if overall.p_value >= _SIGNIFICANCE_LEVEL:
        message = "There is no clear sign that a predictor's effect differs between thresholds."
        return Check("proportional_odds", "ok", message, evidence, "coefficients", "proportional_odds")
    rows = run.rows.train[sample_indices(len(run.rows.train), MAX_TESTED_ROWS, run.request.seed)]
    changes = test.cumulative_probabilities - run.predicted[rows].cumsum(axis=1)[:, :-1]
    change = float(np.sqrt(np.square(changes).mean(axis=0).max()))
    evidence += f" Separate slopes would move probabilities by about {100 * change:.1f} percentage points."
    if change < _MIN_PROBABILITY_CHANGE:
        message = "The effects differ between thresholds, but too little to matter."
        return Check("proportional_odds", "ok", message, evidence, "coefficients", "proportional_odds")
    name = min(test.by_term, key=lambda name: (test.by_term[name].p_value, -test.by_term[name].statistic))
    return Check(
        "proportional_odds",
        "warn",
        f"The effect of {name} differs between thresholds, so the odds are not proportional.",
        evidence,
        "coefficients",
        "proportional_odds",
        suggested_fix=build_model_fix(run, "multinomial"),
    )
