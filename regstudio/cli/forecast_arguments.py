"""The options of the `forecast` command."""

from argparse import ArgumentParser
from pathlib import Path


def add_forecast_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", metavar="Y", required=True, help="the column to forecast")
    add("--time", metavar="COL", required=True, help="dates or period numbers")
    add("--horizon", metavar="N", type=int, help="periods to forecast (default: 6 for months)")
    add("--by", metavar="COL", help="one series per value of this column")
    add(
        "--period",
        choices=("day", "week", "month", "quarter", "year"),
        help="combine the rows of each such period (default: the frequency of --time)",
    )
    add("--aggregation", choices=("sum", "mean"), default="sum", help="of a period's rows (default: sum)")
    add(
        "--feature",
        metavar="X",
        dest="features",
        action="append",
        help="another predictor; repeatable (default: the columns of --future)",
    )
    add("--future", metavar="FILE", type=Path, help="a table with the predictors' future values")
    add("--level", type=float, default=0.95, help="of the intervals (default: 0.95)")
    add(
        "--model",
        choices=("auto", "combination", "arima", "ets", "theta", "regression", "seasonal_naive"),
        default="auto",
        help="default: the combination, unless the backtest clearly favours another",
    )
    add("--output", metavar="PATH", type=Path, help="write the forecast's rows: .csv, .tsv or .xlsx")
    add("--report", metavar="PATH", type=Path, help="write a report: .html, .pdf, .docx or .xlsx")
    add("--save", metavar="PATH", type=Path, help="write a .regstudio project")
    add("--jobs", metavar="N", type=int, help="cores to use (default: all)")
    add("--scheduler", metavar="ADDRESS", help="send the series to this Dask scheduler")
    add("--json", action="store_true", help="print one JSON document")
