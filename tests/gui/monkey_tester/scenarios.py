"""The steps that reach each feature. The first step of a scenario opens a table that suits it."""

from regstudio.data.samples import SAMPLES
from regstudio.export import REPORT_FORMATS
from regstudio.models.registry import list_models
from tests.gui.monkey_tester.scenario_steps import (
    add_role,
    choose_column_item,
    choose_combine_item,
    choose_menu_item,
    click_button,
    click_item,
    close_popup,
    confirm_dialog,
    edit_cell,
    enter_formula,
    open_file,
    open_preview_type_menu,
    open_sample,
    open_section,
    preview_file,
    run_command,
    select_file,
    select_forecast_predictor,
    select_model,
    select_option,
    select_side_option,
    type_text,
)

_FIT, _CONFIRM = run_command("fit"), confirm_dialog()
_STUDY, _SERIES = open_file("study.csv"), open_file("study of one store.csv")
_DIETS, _DOSES = open_file("study of diets.csv"), open_file("study of doses.csv")
_BINARY = [_STUDY, enter_formula("closed ~ price + region")]
_COUNTS = [_DIETS, enter_formula("claims ~ dose"), select_model("glm")]
_SURVIVAL = [_STUDY, enter_formula("y ~ price"), add_role("event", "closed"), select_model("cox")]
_MIXED = [_STUDY, enter_formula("y ~ price"), add_role("random_terms", "store")]
_INSTRUMENTS = [_STUDY, add_role("endogenous", "price"), add_role("instruments", "freight"), _FIT]
_ABSORB = [_STUDY, enter_formula("y ~ price"), add_role("absorb", "store"), _FIT]
_CURVE = [_DOSES, enter_formula("y ~ dose"), select_model("nonlinear")]
_EFFECTS = [_STUDY, enter_formula("y ~ price * region"), _FIT, open_section("result", "effects")]
_ONE_ROW, _FORECAST_PAGE = open_section("predict", "one"), open_section("predict", "forecast")
_FORECAST = [_SERIES, _FORECAST_PAGE, click_button("Make forecast")]
_LATER_FILE = [_STUDY, _FIT, run_command("evaluate"), select_file("study later.csv")]
_RERUN = [_STUDY, _FIT, run_command("open"), select_file("study later.csv")]
_MANY_ROWS = [_STUDY, _FIT, open_section("predict", "many"), click_button("Open a file…")]
_MANY_ROWS += [select_file("study later.csv")]
_REPORT, _EXPORT = [_STUDY, _FIT, run_command("report")], [click_button("Export…"), select_file(None)]
_STEPS_BY_MODEL = {
    "ordinal": [open_sample("satisfaction")],
    "multinomial": [open_sample("commutes")],
    "mixed": _MIXED,
    "cox": _SURVIVAL,
    "nonlinear": _CURVE[:2],
}
_FILE_NAMES = ("table.csv.gz", "table.csv.bz2", "table.csv.xz", "table.csv.zip", "records.json")
_FILE_SUFFIXES = ("jsonl", "html", "feather", "rds", "RData", "sqlite", "parquet", "sav", "dta", "xpt", "xls")


def _add_series_terms(*steps):
    return [_SERIES, choose_column_item("month", "Time-series terms"), *steps, _CONFIRM, _FIT]


def _set_read_option(file_name, *steps):
    return [preview_file(file_name), *steps, _CONFIRM]


def _combine_tables(title, *steps):
    return [_STUDY, choose_combine_item(title), *steps, _CONFIRM]


def _fit_target_type(name, type_label):
    return [_STUDY, enter_formula(f"{name} ~ price"), select_side_option("Target type", type_label), _FIT]


_SCENARIOS_BY_GROUP = {
    "Samples": {sample.id: [open_sample(sample.id), _FIT] for sample in SAMPLES},
    "Formats": {
        f".{name.rsplit('.')[-1]}": [open_file(f"formats/{name}"), _FIT]
        for name in (*_FILE_NAMES, *(f"table.{suffix}" for suffix in _FILE_SUFFIXES))
    },
    "Read options": {
        "sheet": _set_read_option("study.xlsx", select_option("Sheet", "second")),
        "encoding": _set_read_option("formats/table.txt", select_option("Encoding", "GB18030")),
        "separator": _set_read_option("messy.csv", select_option("Separator", "Semicolon")),
        "decimal": _set_read_option("messy.csv", select_option("Decimal mark", "Comma")),
        "date_order": _set_read_option("messy.csv", select_option("Dates", "Day")),
        "keep_totals": _set_read_option("messy.csv", click_button("Keep totals and notes as rows")),
        "header_row": _set_read_option("study.csv", type_text("Header row", "2")),
        "header_row_count": _set_read_option("study.csv", type_text("Header spans", "2")),
        "missing": _set_read_option("study.csv", type_text("Also missing", "north")),
        "kinds": _set_read_option("study.csv", open_preview_type_menu(), choose_menu_item("Text")),
        "keep_missing_codes": _set_read_option("study with codes.csv", click_button("Keep as numbers")),
        "missing_codes": _set_read_option("layouts/codes.csv", click_button("Read as missing")),
        "duration_format": _set_read_option("layouts/codes.csv", click_button("Minutes and seconds")),
        "swapped_dates": _set_read_option("layouts/dates.xlsx", click_button("Keep as stored")),
        "time_zone": _set_read_option("layouts/zones.csv", click_button("Convert to UTC")),
        "row_names": _set_read_option("layouts/row names.csv", click_button("First (row names)")),
        "single_table": _set_read_option("layouts/two.csv", click_button("Read all rows as one table")),
        "ignore_merged_cells": _set_read_option(
            "layouts/merged.xlsx", click_button("Do not fill merged cells down")
        ),
        "skip_hidden_rows": _set_read_option("layouts/merged.xlsx", click_button("Skip hidden rows")),
    },
    "Table operations": {
        "append": _combine_tables("Stack tables", click_button("Add files…"), select_file("study later.csv")),
        "join": _combine_tables("Look up", click_button("From a file…"), select_file("stores.csv")),
        "aggregate": _combine_tables("Summarise", click_item("For each", "region")),
        "unpivot": _combine_tables("Columns to rows", click_item("Columns to turn into rows", "price")),
        "pivot": _combine_tables("Rows to columns", select_option("Names from", "region")),
        "deduplicate": _combine_tables("Remove duplicates"),
        "recode": _combine_tables("Recode", edit_cell("Old and new values", "store 1", "store 2")),
        "bin": _combine_tables("Bin"),
        "stacked sheets": [open_file("study.xlsx"), choose_combine_item("Stack the sheets")],
        "stacked directory": [_STUDY, choose_combine_item("Stack a whole folder"), select_file("months")],
    },
    "Models": {
        spec.id: [*_STEPS_BY_MODEL.get(spec.id, [_STUDY]), select_model(spec.id), _FIT]
        for spec in list_models()
    },
    "GLM families": {
        "quasi_poisson": [*_COUNTS, select_side_option("Family", "Quasi-Poisson"), _FIT],
        "quasi_binomial": [*_BINARY, select_model("glm"), select_side_option("Family", "Quasi-bin"), _FIT],
    },
    "Target types": {
        "count": _fit_target_type("visits", "Count"),
        "binary": _fit_target_type("closed", "Yes/no"),
        "ordered": _fit_target_type("rating", "Ordered"),
        "category": _fit_target_type("rating", "Category"),
        "survival": [open_sample("retention"), _FIT],
    },
    "Roles": {
        **{
            field: [_STUDY, enter_formula("y ~ price"), add_role(field, name), _FIT]
            for field, name in {
                "by": "region",
                "weights": "visits",
                "frequency": "visits",
                "offset": "freight",
                "group": "store",
                "time": "month",
                "cluster": "store",
            }.items()
        },
        "random_terms": [*_MIXED, _FIT],
        "event": [*_SURVIVAL, _FIT],
        "strata": [*_SURVIVAL, add_role("strata", "region"), _FIT],
        "absorb": _ABSORB,
        "endogenous": _INSTRUMENTS,
        "instruments": _INSTRUMENTS,
    },
    "Steps": {
        "order": [_STUDY, choose_column_item("rating", "Order"), click_button("Reverse"), _CONFIRM, _FIT],
    },
    "Terms": {
        "lag": _add_series_terms(),
        "trend": _add_series_terms(),
        "diff": _add_series_terms(click_button("The change over this many periods")),
        "rolling_mean": _add_series_terms(click_button("The mean of this many periods")),
        "season": _add_series_terms(select_option("Season", "A level per")),
        "fourier": _add_series_terms(select_option("Season", "Smooth waves")),
        "smooth": [_STUDY, choose_column_item("price", "Smooth curve"), _CONFIRM, _FIT],
        "random slope": [*_MIXED, choose_column_item("price", "Slope varies by"), _FIT],
        "nested subjects": [_STUDY, enter_formula("y ~ price + (1 | region/store)"), _FIT],
        "target encoding": [open_file("study of customers.csv"), select_model("tree"), _FIT],
        "date cycles": [open_file("mixed.csv"), enter_formula("y ~ day + x0"), select_model("knn"), _FIT],
        "spreadsheet formula": [
            _STUDY,
            choose_column_item("price", "Computed column"),
            type_text("Name", "angle"),
            type_text("Value", "=IF(AND(price > 5, NOT(closed = 1)), atan(price), pi)"),
            _CONFIRM,
            _FIT,
        ],
    },
    "Incomplete rows": {
        name: [open_file("study with gaps.csv"), select_side_option("Incomplete rows", label), _FIT]
        for name, label in {"drop": "Leave out", "keep": "Keep", "multiple": "Impute"}.items()
    },
    "Curves": {
        "auto": [*_CURVE, click_button("Find the best")],
        "gallery": [*_CURVE, click_button("Michaelis–Menten")],
        "typed": [*_CURVE, type_text("Equation", "a * dose / (b + dose) + c")],
        "per group": [*_CURVE, select_option("Groups", "plate"), _FIT],
        "fixed": [
            *_CURVE,
            type_text("Equation", "a * dose / (b + dose) + c"),
            click_button("Parameters…"),
            click_button("c fixed"),
            _CONFIRM,
        ],
    },
    "Runs": {
        "binary nonlinear model": [*_BINARY, select_model("forest"), _FIT],
        "metric": [*_BINARY, select_side_option("Rank by", "AUC"), _FIT],
        "threshold": [
            *_BINARY,
            _FIT,
            open_section("predict", "threshold"),
            click_button("Use the lowest-cost threshold"),
        ],
        "refit on a later file": [*_LATER_FILE, click_button("Refit on all rows")],
        "ensemble of a comparison": [open_file("one predictor.csv"), run_command("compare")],
        "tuned": [_STUDY, select_model("ridge"), run_command("tune")],
    },
    "Check warnings": {
        "interaction": [_DIETS, enter_formula("y ~ dose + age"), _FIT],
        "category_codes": [_DIETS, enter_formula("y ~ dose * age + diet"), _FIT],
        "overdispersion": [*_COUNTS, select_side_option("Family", "Poisson"), _FIT],
        "calibration": [_DIETS, enter_formula("cured ~ dose + spline(age, 12) * C(diet)"), _FIT],
    },
    "Accepted suggestions": {
        "subjects": [open_file("study of customers.csv"), click_button("Fit a mixed model")],
        "counts": [_DIETS, enter_formula("claims ~ dose"), click_button("Fit it as a count")],
        "series": [open_sample("monthly_sales"), open_section("table", None), click_button("Forecast it")],
        "survival": [open_file("study of patients.csv"), click_button("Analyse survival"), _FIT],
    },
    "Result sections": {
        **{
            key: [*steps, open_section("result", key)]
            for key, steps in {
                "survival": [*_SURVIVAL, _FIT],
                "instruments": _INSTRUMENTS,
                "fixed_effects": _ABSORB,
                "curves": [*_CURVE, _FIT],
                "series": _add_series_terms(),
                "changes": [*_RERUN, click_button("Rerun on this file")],
            }.items()
        },
        "effects": _EFFECTS,
    },
    "Effects": {
        "one predictor": [*_EFFECTS, select_option("Effect of", "region")],
        "by group": [*_EFFECTS, select_option("Effect of", "price"), select_option("For each", "region")],
        "term tests": [*_EFFECTS, select_option("Effect of", "Tests of terms")],
    },
    "Predictions": {
        "check on a later file": _LATER_FILE,
        "calibration": [
            *_CURVE,
            _FIT,
            open_section("predict", "calibrate"),
            type_text("Measured values", "4.5"),
            select_option("Level of the interval", "90"),
        ],
        "many rows": _MANY_ROWS,
        "label": [*_MANY_ROWS, select_option("Label column", "region")],
        "exact interval": [_STUDY, _FIT, _ONE_ROW, select_option("Kind of interval", "Model's formula")],
        "mean interval": [_STUDY, _FIT, _ONE_ROW, select_option("Kind of interval", "For the mean")],
        "survival times": [*_SURVIVAL, _FIT, _ONE_ROW, type_text("Times to predict survival at", "28, 32")],
        "row weight": [_STUDY, add_role("weights", "visits"), _FIT, _ONE_ROW, type_text("visits", "2")],
    },
    "Forecasts": {
        "single": _FORECAST,
        "per group": [_STUDY, _FORECAST_PAGE, select_option("For each", "region"), _FORECAST[-1]],
        "scenario": [
            _SERIES,
            _FORECAST_PAGE,
            select_forecast_predictor("price"),
            close_popup(),
            click_button("Repeat the last values"),
        ],
    },
    "Exported reports": {
        "full": [*_REPORT, select_option("Kind", "Full"), *_EXPORT],
        "brief": [*_REPORT, select_option("Kind", "Brief"), *_EXPORT],
        "forecast": [*_FORECAST, run_command("report"), *_EXPORT],
        **{suffix: [*_REPORT, click_button(name), *_EXPORT] for suffix, name in REPORT_FORMATS.items()},
    },
}
SCENARIOS = {
    f"{group}: {name}": steps
    for group, scenarios in _SCENARIOS_BY_GROUP.items()
    for name, steps in scenarios.items()
}
