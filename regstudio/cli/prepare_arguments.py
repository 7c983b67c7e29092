"""The options of `regstudio prepare`."""

import argparse
from pathlib import Path


def add_prepare_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The numbered groups are applied in that order."
    add = parser.add_argument
    add("files", metavar="FILE", type=Path, nargs="+", help="several files, or a folder, are stacked")
    add("--output", required=True, type=Path, metavar="PATH", help=".csv, .tsv, .xlsx or .regstudio")
    add("--dry-run", action="store_true", help="print the operations and match counts, and write nothing")

    add = parser.add_argument_group("1. stack").add_argument
    add("--all-sheets", action="store_true", help="stack a workbook's sheets that have the same columns")
    add("--source-column", metavar="NAME", help='names each row\'s table (default: source; "" for none)')

    add = parser.add_argument_group("2. remove duplicates").add_argument
    add("--remove-duplicates", action="store_true", help="keep the first of the rows that are equal")
    add("--duplicate-key", metavar="COL", action="append", help="compare only these columns; repeatable")

    add = parser.add_argument_group("3. join").add_argument
    add("--join", metavar="FILE", type=Path, action="append", help="the table to look up")
    add("--join-sheet", metavar="NAME", help="its sheet")
    add("--on", metavar="COL[=OTHER]", action="append", help="a key, and its name there; repeatable")
    add("--how", choices=("left", "inner", "right", "outer"), help="the rows to keep (default: left)")
    add("--add", metavar="COL", action="append", help="a column to take; repeatable (default: all)")
    add("--suffix", help="for added names that the table already has")

    add = parser.add_argument_group("4. unpivot").add_argument
    add("--unpivot", metavar="COL", action="append", help="a column to turn into rows; repeatable")
    add("--unpivot-years", action="store_true", help="turn the columns named by year into rows")
    add("--names-to", metavar="NAME", help="default: name, or year")
    add("--values-to", metavar="NAME", help="default: value")

    add = parser.add_argument_group("5. compute, filter, recode and bin").add_argument
    add("--compute", metavar="NAME=EXPRESSION", action="append", help="add a column; repeatable")
    add("--filter", metavar="TEST", help='keep only such rows, as in "age >= 18"')
    add("--recode", metavar=("COL", "OLD=NEW"), nargs=2, action="append", help="into COL_recoded; repeatable")
    add(
        "--bin", metavar="COL=BINS", action="append", help="into COL_bin: a count (4) or edges (18,65 or 18,)"
    )

    add = parser.add_argument_group("6. aggregate").add_argument
    add(
        "--aggregate",
        metavar="COL=FUNCTION",
        action="append",
        help="sum, mean, median, min, max, std, count, nunique, first or last; repeatable",
    )
    add("--count", metavar="NAME", help="add each group's number of rows")
    add("--by", metavar="COL", action="append", help="a column that defines the groups; repeatable")
    add("--time", metavar="COL", help="a date column, grouped by --period")
    add("--period", choices=("day", "week", "month", "quarter", "year"), help="a week starts on Monday")

    add = parser.add_argument_group("7. pivot").add_argument
    add("--pivot", metavar="COL", help="make a column for each of its values")
    add("--values-from", metavar="COL", help="the column that fills them")
