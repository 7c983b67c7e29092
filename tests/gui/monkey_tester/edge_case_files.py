"""Small edge-case data files to open in the window."""

from datetime import datetime

import numpy as np
import pandas as pd

from tests.data.readers.layouts import write_workbook
from tests.tables import make_linear_columns


def write_tables(directory):
    rng, numeric = np.random.default_rng(5), pd.DataFrame(make_linear_columns(60, 3))
    mixed = numeric.assign(
        kind=rng.choice(["a", "b", "c", "rare"], 60, p=[0.4, 0.3, 0.27, 0.03]),
        day=pd.date_range("2024-01-01", periods=60),
        count=rng.poisson(2, 60),
    )
    unusual_columns = {
        "a<b": numeric.x0,
        "价格 (¥)": ["R&D", "<i>ops", None] * 20,
        "same": 1,
        "empty": None,
        "1 `x`": numeric.x1 * 1e12,
        "id": [f"K{n}" for n in range(60)],
        "y": numeric.y - 20,
    }
    tables = {
        "plain": numeric,
        "fewer": numeric[:25],
        "mixed": mixed,
        "gaps": mixed.mask(rng.random(mixed.shape) < 0.12),
        "odd & co": pd.DataFrame(unusual_columns),
        "yes or no": mixed.assign(y=np.where(numeric.y > 20, "yes", "no")),
        "ties": numeric.round().assign(y=numeric.y // 8),
        "exact": numeric[["x0"]].assign(y=2 * numeric.x0),
        "one predictor": pd.DataFrame(make_linear_columns(40, 1)),
        "three rows": mixed[:3],
        "wide": pd.DataFrame(make_linear_columns(6, 16)),
        "one column": numeric[["y"]],
        "words": mixed[["kind"]],
        "no rows": numeric[:0],
    }
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False)
    (directory / "messy.csv").write_text(
        "Sales\n\nday;x0;y\n1/2/24;1.200;3\n2/2/24;2.100;?\n3/2/24;4.000;7\nTotal;;10\n"
    )
    with pd.ExcelWriter(directory / "book.xlsx") as writer:
        mixed.to_excel(writer, sheet_name="all", index=False)
        mixed[:12].to_excel(writer, sheet_name="some", index=False)
    _write_studies(directory, rng)
    _write_misspecified_studies(directory, rng)
    _write_layouts(directory / "layouts")


def _make_study(rng, first_month, month_count):
    """Return a monthly panel of 6 stores, with a column that suits each role and each target type."""
    row_count = 6 * month_count
    store_index, freight = np.repeat(np.arange(6), month_count), rng.normal(size=row_count)
    price = 5 + freight + rng.normal(0, 0.5, row_count)
    y = 40 - 3 * price + 2 * store_index + rng.normal(size=row_count)
    noisy_y = y + rng.normal(0, 4, row_count)
    return pd.DataFrame(
        {
            "month": np.tile(pd.date_range(first_month, periods=month_count, freq="MS"), 6),
            "store": [f"store {index}" for index in store_index],
            "region": np.where(store_index % 2, "north", "south"),
            "price": price.round(2),
            "freight": freight.round(2),
            "visits": 1 + rng.poisson(3, row_count),
            "closed": (noisy_y > 29).astype(int),
            "rating": np.array(["Low", "Medium", "High"])[np.digitize(rng.normal(y, 4), [27, 33])],
            "y": y.round(2),
        }
    )


def _write_studies(directory, rng):
    """Write the panel in each layout, with its next months and a lookup table."""
    study, later = _make_study(rng, "2023-01", 18), _make_study(rng, "2024-07", 3)
    concentration = np.repeat([0, 0.5, 1, 2, 4, 8, 16, 32], 4)
    tables = {
        "study": study,
        "study with gaps": study.mask(rng.random(study.shape) < 0.05),
        "study of one store": _make_study(rng, "2021-01", 40)[:40].drop(columns=["store", "region"]),
        "study later": later.assign(store=later.store.replace("store 0", "new store")),
        "study with codes": study.assign(price=study.price.mask(study.index % 17 == 0, -999), lap="12:30"),
        "stores": pd.DataFrame({"store": study.store.unique(), "2023": range(6), "2024": range(3, 9)}),
        "study of doses": pd.DataFrame(
            {
                "dose": concentration,
                "plate": ["p1", "p2"] * 16,
                "y": 9 * concentration / (3 + concentration) + rng.normal(0.5, 0.1, 32),
            }
        ),
    }
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False)
    (directory / "months").mkdir()
    with pd.ExcelWriter(directory / "study.xlsx") as writer:
        for name, table in {"first": study, "second": later}.items():
            table.to_csv(directory / "months" / f"{name}.csv", index=False)
            table.to_excel(writer, sheet_name=name, index=False, startrow=2)


def _write_misspecified_studies(directory, rng):
    """Write tables whose default fit causes a check's warning or a suggestion."""
    dose, age, diet = rng.normal(size=300), rng.normal(size=300), rng.integers(1, 4, 300)
    customer_index = np.repeat(np.arange(110), 3)
    tables = {
        "study of diets": {
            "dose": dose,
            "age": age,
            "diet": diet,
            "claims": 1 + rng.negative_binomial(1, 0.2, 300),
            "cured": (rng.random(300) < 1 / (1 + np.exp(-2 * dose))).astype(int),
            "y": dose + age + 2 * dose * age + 2 * (diet == 2) + rng.normal(size=300),
        },
        "study of customers": {
            "customer": [f"C{index}" for index in customer_index],
            "x": rng.normal(size=330),
            "y": rng.normal(0, 3, 110)[customer_index] + rng.normal(size=330),
        },
        "study of patients": {
            "age": age[:80],
            "event": rng.integers(0, 2, 80),
            "time": rng.exponential(100, 80).round() + 1,
        },
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).round(3).to_csv(directory / f"{name}.csv", index=False)


def _write_layouts(directory):
    """Write a file for each read option that the import dialog shows only where it applies."""

    def merge_and_hide(sheet):
        sheet.merge_range("A2:A3", "a")
        sheet.set_row(4, options={"hidden": True})

    directory.mkdir()
    rows = [[group, index, index**2 % 7] for index, group in enumerate(["", "", *"bbccdd"])]
    write_workbook(directory / "merged.xlsx", [["group", "x", "y"], *rows], merge_and_hide)
    dates = [*(datetime(2024, day, 3) for day in range(1, 13)), *(f"{day}/03/2024" for day in range(13, 29))]
    pd.DataFrame({"day": dates, "y": range(28)}).to_excel(directory / "dates.xlsx", index=False)
    texts = {
        "codes": "x,lap,y\n31,12:30,1\n9999,15:00,4\n45,1:02:00,2\n52,9:10,8\n9999,8:45,5\n38,7:05,7\n",
        "zones": "time,y\n2024-03-01T00:00+01:00,1\n2024-04-01T00:00+02:00,4\n2024-05-01T00:00+02:00,2\n",
        "row names": "x,y\nAnn,2,\nBob,5,late\nCy,4,\n",
        "two": "x,y\n1,2\n2,5\n3,5\n4,9\n\nregion,total\nnorth,7\nsouth,14\neast,3\n",
    }
    for name, text in texts.items():
        (directory / f"{name}.csv").write_text(text)


def write_other_formats(directory):
    """Write the panel in every other file format. This imports their writers, which takes seconds."""
    import pyreadstat

    from tests.data.readers.format_writers import WRITERS

    study = pd.read_csv(directory / "study with gaps.csv")
    (directory := directory / "formats").mkdir()
    for name, write_frame in WRITERS.items():
        write_frame(study, directory / name)
    study.to_parquet(directory / "table.parquet")
    study.to_html(directory / "table.html", index=False)
    study.assign(region=study.region.replace("north", "北部")).to_csv(
        directory / "table.txt", sep="\t", decimal=",", index=False, encoding="gb18030"
    )
    labels = {"closed": {0: "open", 1: "closed"}}
    pyreadstat.write_sav(study, directory / "table.sav", variable_value_labels=labels)
    pyreadstat.write_dta(study, directory / "table.dta", variable_value_labels=labels)
    pyreadstat.write_xport(study, directory / "table.xpt")
