"""Table operations on 1M rows, beside the same call in pandas. CPU time on one thread."""

import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from harness import DEFAULT_HEADER, OPTIONS, Results, is_selected, limit_rows

import regstudio
from regstudio.core.task import Task
from regstudio.data.tables.aggregate import AggregateRows
from regstudio.data.tables.append import AppendRows
from regstudio.data.tables.join import JoinTables
from regstudio.data.tables.recipes import apply_operation
from regstudio.data.tables.recode import BinColumn, RecodeColumn
from regstudio.data.tables.reshape import PivotColumn, UnpivotColumns
from regstudio.data.tables.row_removal import RemoveDuplicates

# The goal is to take at most 1.5 times as long as pandas.
MIN_RATIO = 0.67
YEARS = [str(year) for year in range(2005, 2025)]


def make_frames(row_count: int) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    sales = pd.DataFrame(
        {
            "customer": rng.integers(10_000, size=row_count),
            "shop": np.char.add("shop", rng.integers(200, size=row_count).astype(str)),
            "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1500, size=row_count), "D"),
            "units": rng.integers(20, size=row_count),
            "sales": rng.normal(50, 20, row_count),
        }
    )
    customers = pd.DataFrame({"customer": rng.permutation(10_000), "age": rng.integers(18, 90, 10_000)})
    wide = pd.DataFrame(rng.normal(size=(row_count // len(YEARS), len(YEARS))), columns=YEARS)
    wide["area"] = np.arange(len(wide))
    return {
        "sales": sales,
        "customers": customers,
        "repeated": pd.concat([customers, customers.head(1_000)]),
        "wide": wide,
        "long": wide.melt("area", var_name="year").astype({"year": int}),
    }


def measure_cpu_time(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, timer=time.process_time, repeat=7, number=1)) or 1e-6


def main() -> None:
    results, frames = Results(), make_frames(limit_rows(1_000_000))
    tables = {name: regstudio.load(frame) for name, frame in frames.items()}
    # pandas gets the same types, so its labels are already categorical.
    sales, customers, repeated, wide, long = (table.frame for table in tables.values())
    cases = {
        "Append, 1M + 1M rows": (
            AppendRows(),
            "sales sales",
            lambda: pd.concat([sales, sales], keys=["a", "b"]),
        ),
        "Join, 1M rows to unique keys": (
            JoinTables(["customer"]),
            "sales customers",
            lambda: sales.merge(customers, "left", "customer"),
        ),
        "Join, 1M rows to repeated keys": (
            JoinTables(["customer"]),
            "sales repeated",
            lambda: sales.merge(repeated, "left", "customer"),
        ),
        "Aggregate 1M rows by shop": (
            AggregateRows(["shop"], values={"sales": ["sum"]}),
            "sales",
            lambda: sales.groupby("shop").sales.sum(),
        ),
        "Aggregate 1M rows by shop and month": (
            AggregateRows(["shop"], "date", "month", {"sales": ["sum"]}),
            "sales",
            lambda: sales.groupby(["shop", sales.date.dt.to_period("M")]).sales.sum(),
        ),
        "Unpivot to 1M rows": (UnpivotColumns(YEARS), "wide", lambda: wide.melt("area")),
        "Pivot 1M rows": (
            PivotColumn("year", "value"),
            "long",
            lambda: long.pivot(index="area", columns="year", values="value"),
        ),
        "Remove duplicates, 1M rows": (RemoveDuplicates(), "sales", sales.drop_duplicates),
        "Recode 1M rows": (
            RecodeColumn("units", mapping={"0": "1", "19": "18"}),
            "sales",
            lambda: sales.units.replace({0: 1, 19: 18}),
        ),
        "Bin 1M rows": (BinColumn("sales"), "sales", lambda: pd.qcut(sales.sales, 4)),
    }
    print(DEFAULT_HEADER)
    for case, (operation, names, peer) in cases.items():
        if is_selected(case):
            inputs = [tables[name].dataset for name in names.split()]
            seconds = measure_cpu_time(partial(apply_operation, operation, inputs, Task(jobs=1)))
            if OPTIONS.no_peers:
                results.add_time(case, seconds)
            else:
                results.add_ratio(case, seconds, "pandas", measure_cpu_time(peer), MIN_RATIO)
    results.set_exit_status()


if __name__ == "__main__":
    main()
