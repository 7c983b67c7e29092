"""Test every feature of a built or installed app that depends on a bundled library or file.

    .venv/bin/python installers/check.py dist/RegStudio/regstudio-cli

The arguments are the command that starts the app, so they may begin with a chroot. The test runs in a
temporary directory, created under `--in DIRECTORY` if given. Writing its inputs needs the "bundle" extra.
"""

import argparse
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat
import rdata
import xlwt

ROOT = Path(__file__).resolve().parents[1]
BOSTON = ROOT / "resources/samples/boston.csv"
DISTRICT_COUNT = 11
# The arguments of the analyses that Compare all does not cover, on the table of `write_derived_table`.
SPECIAL_FITS = {
    "nonlinear": ("--formula", "MEDV ~ LSTAT", "--model", "nonlinear", "--set", "equation=power"),
    "mixed": ("--formula", "MEDV ~ LSTAT + (1 | RAD)"),
    "ordinal": ("--formula", "grade ~ LSTAT", "--model", "ordinal"),
    "multinomial": ("--formula", "grade ~ LSTAT", "--model", "multinomial"),
    "cox": ("--formula", "MEDV ~ LSTAT", "--event", "is_exact"),
    "absorbed effects": ("--formula", "MEDV ~ LSTAT", "--absorb", "district", "--absorb", "RAD"),
}
REPORT_SIGNATURES = {
    "html": b"<svg",
    "pdf": b"%PDF",
    "docx": b"word/document.xml",
    "xlsx": b"xl/workbook.xml",
    "py": b"def ",
}


def write_tables(directory: Path) -> list[str]:
    """Write the Boston table in every supported format, and return the file names."""
    frame = pd.read_csv(BOSTON)
    frame.to_csv(directory / "homes.csv", index=False)
    frame.to_csv(directory / "homes.txt", index=False, sep=";", decimal=",", encoding="utf-16")
    frame.to_excel(directory / "homes.xlsx", index=False)
    frame.to_excel(directory / "homes.ods", index=False)
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Homes")
    for row, cells in enumerate([frame.columns, *frame.to_numpy().tolist()]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    workbook.save(directory / "homes.xls")
    frame.to_parquet(directory / "homes.parquet")
    frame.to_feather(directory / "homes.feather")
    for suffix in ("gz", "bz2", "xz", "zip"):
        frame.to_csv(directory / f"homes.csv.{suffix}", index=False)
    frame.to_json(directory / "homes.jsonl", orient="records", lines=True)
    frame.to_html(directory / "homes.html", index=False)
    rdata.write_rds(directory / "homes.rds", frame)
    with closing(sqlite3.connect(directory / "homes.sqlite")) as connection:
        frame.to_sql("homes", connection, index=False)
    for suffix, write in (
        ("sav", pyreadstat.write_sav),
        ("dta", pyreadstat.write_dta),
        ("xpt", pyreadstat.write_xport),
    ):
        write(frame, str(directory / f"homes.{suffix}"))
    return sorted(path.name for path in directory.iterdir())


def write_derived_table(path: Path) -> None:
    """Write the Boston table with a grouping, a date, classes and an event indicator."""
    frame = pd.read_csv(BOSTON)
    frame["district"] = [f"D{index % DISTRICT_COUNT}" for index in frame.index]
    frame["month"] = [pd.Period("2020-01") + index // DISTRICT_COUNT for index in frame.index]
    frame["grade"] = pd.qcut(frame.MEDV, 3, labels=["Low", "Medium", "High"])
    frame["is_exact"] = (frame.MEDV.max() > frame.MEDV).astype(int)
    frame.to_csv(path, index=False)


def check_bundle(command: list[str], directory: Path) -> int:
    """Return the number of checks passed. Exit at the first failure."""
    passed_count = 0

    def run_app(*arguments: str) -> Any:
        process = subprocess.run(
            [*command, *arguments], cwd=directory, capture_output=True, text=True, timeout=900, check=False
        )
        if process.returncode:
            sys.exit(f"regstudio {' '.join(arguments)} failed:\n{process.stderr}")
        return json.loads(process.stdout) if "--json" in arguments else None

    def assert_check(condition: bool, description: str) -> None:
        nonlocal passed_count
        if not condition:
            sys.exit(f"The bundle does not {description}.")
        passed_count += 1
        print(f"ok: {description}", flush=True)

    for name in write_tables(directory):
        fitted = run_app("fit", name, "--target", "MEDV", "--feature", "RM", "--json")
        assert_check(abs(fitted["coefficients"][1]["estimate"] - 9.10211) < 1e-5, f"read and fit {name}")
    models = {model["id"] for model in run_app("models", "--json")}
    # A model that is named is never stopped early.
    named_models = [argument for model in sorted(models - {*SPECIAL_FITS}) for argument in ("--model", model)]
    comparison = run_app(
        "compare",
        "homes.csv",
        "--target",
        "MEDV",
        *named_models,
        "--tune",
        "--save",
        "homes.regstudio",
        "--json",
    )
    accurate_models = {run["model"] for run in comparison["runs"] if run["metrics"]["cv"]["r2"] > 0.5}
    other_models = {"mean", *SPECIAL_FITS}
    assert_check(len(models) > 20 and accurate_models == models - other_models, "fit and tune every model")
    run_app("predict", "homes.regstudio", "homes.xlsx", "--output", "predicted.csv")
    predicted = pd.read_csv(directory / "predicted.csv")
    mse = ((predicted.prediction - predicted.MEDV) ** 2).mean()
    assert_check(
        abs(mse / comparison["runs"][0]["metrics"]["train"]["mse"] - 1) < 1e-4,
        "reopen a project and predict as before",
    )
    run_app("fit", "homes.csv", "--formula", "boxcox(MEDV) ~ spline(LSTAT) + RM", "--save", "curve.regstudio")
    for suffix, signature in REPORT_SIGNATURES.items():
        run_app("report", "curve.regstudio", "--output", f"report.{suffix}")
        assert_check(signature in (directory / f"report.{suffix}").read_bytes(), f"write a .{suffix} report")
    write_derived_table(directory / "derived.csv")
    for name, arguments in SPECIAL_FITS.items():
        fitted = run_app("fit", "derived.csv", *arguments, "--report", "special.html", "--json")
        assert_check(any(row["p_value"] < 0.001 for row in fitted["coefficients"]), f"fit and report {name}")
    forecast_options = ("--time", "month", "--by", "district", "--horizon", "3", "--jobs", "2")
    run_app("forecast", "derived.csv", "--target", "MEDV", *forecast_options, "--output", "forecast.csv")
    forecast = pd.read_csv(directory / "forecast.csv")
    assert_check(len(forecast.dropna()) == 3 * DISTRICT_COUNT, "forecast series in worker processes")
    return passed_count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--in", dest="parent", type=Path)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    app_command = [
        os.path.abspath(shutil.which(options.command[0]) or options.command[0]),
        *options.command[1:],
    ]
    with tempfile.TemporaryDirectory(dir=options.parent) as temporary_directory:
        print(f"bundle: {check_bundle(app_command, Path(temporary_directory))} passed, 0 failed")
