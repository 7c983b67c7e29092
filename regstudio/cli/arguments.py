"""The commands and their options. An option's `dest` is its keyword in the API."""

import argparse
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from regstudio.cli.forecast_arguments import add_forecast_arguments
from regstudio.cli.prepare_arguments import add_prepare_arguments
from regstudio.core.version import VERSION
from regstudio.data.readers.options import ReadOptions

_DESCRIPTION = "Regression analysis. With no command, or with just a table or a project, the window opens."
_FORMATS = ".html, .pdf, .docx, .xlsx or .py"

_AddArgument = Callable[..., Any]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {message}. See '{self.prog} --help'.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="regstudio", description=_DESCRIPTION)
    parser.add_argument("--version", action="version", version=f"RegStudio {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str, *paths: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(
            name, help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False
        )
        for path in paths:
            subparser.add_argument(path, metavar=path.upper(), type=Path)
        return subparser

    models = add_command("models", "list the models and their parameters")
    inspect = add_command("inspect", "show how a table is read", "file")
    fit = add_command("fit", "fit one model", "file")
    compare = add_command("compare", "fit and rank many models on the same folds", "file")
    predict = add_command("predict", "predict new rows from a saved project", "project", "file")
    evaluate = add_command("evaluate", "score a saved project's model on later rows", "project", "file")
    _add_evaluate_arguments(evaluate.add_argument)
    effects = add_command("effects", "show the effects and tests of a saved project's predictors", "project")
    report = add_command("report", "write a report of a saved project", "project")
    forecast = add_command("forecast", "forecast a series, or one per group", "file")
    add_forecast_arguments(forecast)
    _add_read_arguments(forecast.add_argument_group("reading the file").add_argument)
    _add_report_arguments(forecast.add_argument_group("the report").add_argument)
    report.add_argument("--forecast", action="store_true", help="report the project's forecast, not a run")
    prepare = add_command("prepare", "stack, join, aggregate or reshape tables")
    add_prepare_arguments(prepare)
    _add_read_arguments(prepare.add_argument_group("reading the files").add_argument)
    _add_calibration_arguments(
        add_command("calibrate", "read a predictor back from values of the target", "project").add_argument
    )
    fit.add_argument(
        "--model", metavar="ID", help="see 'regstudio models' (default: chosen by the target's type)"
    )
    compare.add_argument(
        "--model", metavar="ID", dest="models", action="append", help="repeatable (default: all)"
    )
    predict.add_argument("--output", required=True, type=Path, metavar="PATH", help=".csv, .tsv or .xlsx")
    predict.add_argument(
        "--level", type=float, default=0.95, help="of the prediction intervals (default: 0.95)"
    )
    predict.add_argument(
        "--method", choices=("auto", "exact", "conformal"), default="auto", help="of the intervals"
    )
    predict.add_argument(
        "--threshold",
        metavar="P",
        type=float,
        help="the lowest probability that predicts the positive class (default: the run's)",
    )
    predict.add_argument(
        "--interval",
        choices=("prediction", "mean"),
        default="prediction",
        help="for a single new row, or for the mean of such rows (default: prediction)",
    )
    predict.add_argument("--label", metavar="COL", help="the column to write first")
    report.add_argument(
        "--label", metavar="COL", help="the column that names each prediction; needs --raw-rows"
    )
    predict.add_argument(
        "--times", metavar="T1,T2", help="for a survival run: predict survival at these times"
    )
    _add_effects_arguments(effects.add_argument)
    report.add_argument("--output", required=True, type=Path, metavar="PATH", help=_FORMATS)
    for subparser in (predict, evaluate, effects, report):
        subparser.add_argument(
            "--run", metavar="NAME", help="default: the starred run, else the top-ranked model"
        )
    for subparser in (fit, compare):
        for title, add_arguments in _FIT_GROUPS.items():
            add_arguments(subparser.add_argument_group(title).add_argument)
    for subparser in (inspect, fit, compare, predict, evaluate):
        _add_read_arguments(subparser.add_argument_group("reading the file").add_argument)
    for subparser in (fit, compare, evaluate, report):
        _add_report_arguments(subparser.add_argument_group("the report").add_argument)
    for subparser in (models, inspect, fit, compare, evaluate, effects):
        subparser.add_argument("--json", action="store_true", help="print one JSON document")
    return parser


def _add_evaluate_arguments(add: _AddArgument) -> None:
    add(
        "--level", type=float, default=0.95, help="of the intervals whose coverage is checked (default: 0.95)"
    )
    add(
        "--refit",
        choices=("all", "new"),
        nargs="?",
        const="all",
        help="then refit to all rows (default) or to FILE alone, and show what moved; needs --save",
    )
    add("--save", metavar="PATH", type=Path, help="write a .regstudio project, with the earlier runs")
    add("--report", metavar="PATH", type=Path, help="write a report: .html, .pdf, .docx or .xlsx")


def _add_effects_arguments(add: _AddArgument) -> None:
    add(
        "--term",
        metavar="X",
        help="means, contrasts and slopes of one predictor (default: all average effects)",
    )
    add("--by", metavar="G", action="append", help="repeat them for each level of this predictor; repeatable")
    add("--at", metavar="COL=V1,V2", action="append", help="evaluate at these values; repeatable")
    add("--control", metavar="LEVEL", help="compare each level with this one (default: all pairs)")
    add("--adjust", choices=("tukey", "holm", "none"), help="for multiple comparisons (default: tukey)")
    add("--scale", choices=("response", "link"), help="the target's units (default) or the scale of the fit")
    add("--level", type=float, help="of the intervals (default: the run's)")
    add("--anova", type=int, choices=(2, 3), nargs="?", const=2, help="term tests of this type (default: 2)")
    add("--for-group", metavar="LEVEL", help="the group, if the run was fitted with --by")
    add("--against", metavar="RUN", help="test against a nested run: its name, or another .regstudio project")
    add("--influence", action="store_true", help="leverage, residuals and Cook's distance")


def _add_calibration_arguments(add: _AddArgument) -> None:
    add("values", metavar="VALUE", nargs="*", type=float, help="the target's value in each sample")
    add("--samples", metavar="FILE", type=Path, help="a table with the target's column, instead of values")
    add("--predictor", metavar="X", help="required if the model has several numeric predictors")
    add("--at", metavar="COL=VALUE", action="append", help="another predictor (default: its typical value)")
    add("--level", type=float, default=0.95, help="of the intervals (default: 0.95)")
    add("--run", metavar="NAME", help="default: the starred run, else the top-ranked model")
    add("--output", metavar="PATH", type=Path, help="write the results: .csv, .tsv or .xlsx")
    add("--report", metavar="PATH", type=Path, help="write a report that includes them")
    add("--json", action="store_true", help="print one JSON document")


def _add_column_arguments(add: _AddArgument) -> None:
    add("--target", metavar="Y", help="the column to explain; required unless there is a formula")
    add(
        "--feature",
        metavar="X",
        dest="features",
        action="append",
        help="repeatable (default: every usable column)",
    )
    add(
        "--target-type",
        choices=("auto", "continuous", "binary", "ordered", "category", "survival"),
        help="default: auto, which is binary for two labels, booleans or 0/1, and ordered "
        "or category for more labels",
    )
    add("--formula", help='such as "sqrt(y) ~ log(a) + b + a:b"')
    add("--levels", metavar="COL=A,B,C", action="append", help="the order of a category, lowest first")
    add("--categorical", metavar="COL[=REFERENCE]", action="append", help="treat a column as a category")
    add(
        "--retransform",
        choices=("mean", "median"),
        help="what the prediction of a transformed target estimates (default: mean)",
    )
    add("--weights", metavar="COL", help="precision weights")
    add("--frequency", metavar="COL", help="the number of cases that each row represents")
    add("--event", metavar="COL", help="the target is a time, censored where this is 0 or false")
    add("--event-value", metavar="VALUE", help="marks the event (default: 1, true, 2 of 1/2, or 'dead')")
    add("--strata", metavar="COL", action="append", help="a baseline hazard per value; repeatable")
    add("--by", metavar="COL", help="fit a separate model for each level")
    add("--offset", metavar="COL", help="added to the linear predictor")
    add_columns = partial(add, metavar="COL", action="append")
    add_columns("--absorb", help="absorb a fixed effect for each level; repeatable")
    add_columns("--cluster", help="cluster the standard errors, by one or two columns")
    add_columns("--endogenous", help="a predictor to instrument in two-stage least squares; repeatable")
    add_columns("--instrument", dest="instruments", help="an excluded instrument; repeatable")


def _add_preparation_arguments(add: _AddArgument) -> None:
    add_repeatable = partial(add, action="append")
    add_repeatable("--exclude", metavar="ROW", type=int, help="leave out a row, by its number from 1")
    add("--filter", metavar="TEST", help='keep only such rows, as in "age >= 18"')
    add(
        "--na-action",
        choices=("auto", "drop", "keep", "multiple"),
        help="drop or keep rows with a missing predictor, or pool over multiple imputations "
        "(auto: drop for one model with p-values, else keep)",
    )
    add_repeatable("--impute", metavar="COL=METHOD", help="median, mean, mode, zero or level")
    add_repeatable("--pool", metavar="COL=ROWS", help="pool the levels that have fewer rows")
    add_repeatable("--clip", metavar="COL=PERCENT", help="clip both tails")
    add_repeatable("--compute", metavar="NAME=EXPRESSION", help="add a column")
    add("--select", choices=("best_k", "aic", "bic"), help="choose predictors by F score, or stepwise")
    add("--best-k", metavar="K", type=int, help="how many predictors to keep by F score (default: 10)")
    add("--scale", choices=("auto", "standard", "robust", "none"), help="of the predictors (default: auto)")


def _add_model_arguments(add: _AddArgument) -> None:
    add("--set", metavar="NAME=VALUE", dest="params", action="append", help="a parameter; repeatable")
    add("--tune", action="store_true", help="search the model's own space")
    add("--grid", metavar="NAME=V1,V2", action="append", help="search exactly these; repeatable")
    add("--time-limit", metavar="SECONDS", type=float, help="stop each search after about this long")
    add(
        "--metric",
        choices=("rmse", "mae", "log_loss", "auc", "brier", "concordance"),
        help="for tuning and ranking (default: rmse, or log_loss for a binary target)",
    )
    add(
        "--threshold",
        metavar="P",
        type=float,
        help="the lowest probability that predicts the positive class (default: 0.5)",
    )
    add("--level", type=float, help="of confidence intervals (default: 0.95)")


def _add_validation_arguments(add: _AddArgument) -> None:
    add("--test-size", metavar="F", type=float, help="the share of rows held out (default: 0)")
    add("--cv", metavar="K", type=int, help="folds; 0 turns it off (default: 5)")
    add(
        "--validation",
        choices=("auto", "kfold", "repeated", "loo", "grouped", "time"),
        help="how folds are made (default: auto, which is time for a series and otherwise kfold)",
    )
    add("--repeats", metavar="N", type=int, help="repeat the folds")
    add("--group", metavar="COL", help="keep each group in one fold; also for covariance=cluster")
    add("--time", metavar="COL", help="validate in this column's order")
    add("--seed", metavar="N", type=int, help="default: 42")


def _add_execution_arguments(add: _AddArgument) -> None:
    add("--jobs", metavar="N", type=int, help="cores to use (default: all)")
    add("--scheduler", metavar="ADDRESS", help="send folds and candidates to this Dask scheduler")
    add("--report", metavar="PATH", type=Path, help=f"write a report: {_FORMATS}")
    add("--save", metavar="PATH", type=Path, help="write a .regstudio project")


_FIT_GROUPS = {
    "columns": _add_column_arguments,
    "preparation": _add_preparation_arguments,
    "the model": _add_model_arguments,
    "validation": _add_validation_arguments,
    "running": _add_execution_arguments,
}


def _add_read_arguments(add: _AddArgument) -> None:
    overrides: dict[str, dict[str, Any]] = {
        "header_row": {"type": int, "metavar": "N"},
        "missing": {"action": "append", "metavar": "VALUE"},
        "kinds": {"action": "append", "metavar": "COL=KIND"},
        "keep_totals": {"action": "store_true"},
        "header_row_count": {"type": int, "metavar": "N"},
        "row_names": {"action": argparse.BooleanOptionalAction},
        "single_table": {"action": "store_true"},
        "ignore_merged_cells": {"action": "store_true"},
        "skip_hidden_rows": {"action": "store_true"},
        "missing_codes": {"action": "append", "metavar": "COL=VALUE[,VALUE]"},
        "keep_missing_codes": {"action": "store_true"},
    }
    for option in fields(ReadOptions):
        flag = "--kind" if option.name == "kinds" else f"--{option.name.replace('_', '-')}"
        add(flag, dest=option.name, help=option.metadata["help"], **overrides.get(option.name, {}))


REPORT_CHOICES = ("title", "author", "notes", "sections", "paper", "raw_rows", "local_paths", "row_sheets")


def _add_report_arguments(add: _AddArgument) -> None:
    add(
        "--brief",
        action=argparse.BooleanOptionalAction,
        help="two pages: findings, a chart, accuracy, cautions",
    )
    add("--title", help="default: it names the target")
    add("--author")
    add("--notes", help="your own words, after the summary")
    add("--section", metavar="ID", dest="sections", action="append", help="repeatable (default: all)")
    add("--paper", choices=("A4", "Letter"))
    add("--raw-rows", action="store_true", help="include rows of the data, edited cells and identifiers")
    add("--local-paths", action="store_true", help="include the data file's full path")
    add("--row-sheets", action="store_true", help="in Excel, add every row's prediction and residual")
