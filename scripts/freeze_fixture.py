"""Write the frozen project of the current format, with every model, and the predictions that it must give.

Run it once when a format version is released. The files then test that projects of that version still open.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset, Source
from regstudio.data.formula.random_terms import RandomTerm
from regstudio.data.steps import Step
from regstudio.data.steps.step import make_order_step
from regstudio.data.tables.aggregate import AggregateRows
from regstudio.data.tables.recipes import apply_operation
from regstudio.engine.fit import fit
from regstudio.engine.forecasting.forecast import compute_forecast
from regstudio.engine.forecasting.request import ForecastRequest
from regstudio.engine.prediction.predict import predict
from regstudio.engine.request import Request, Tuning, Validation
from regstudio.engine.row_structure.series_terms import bind_series_terms
from regstudio.engine.run import Run
from regstudio.models.registry import list_models
from regstudio.project.state import Project, StoredTable, with_run
from regstudio.project.storage.archive import SUFFIX, save_project
from regstudio.project.storage.migrations import FORMAT_VERSION
from regstudio.report.explain import build_explanation_blocks
from regstudio.report.options import ReportChoices

FIXTURE_DIRECTORY = Path(__file__).resolve().parents[1] / "tests" / "project" / "frozen"
ROW_COUNT = 40
SMALL_ENSEMBLE_PARAMS = {"n_estimators": 5}


def make_homes_dataset() -> Dataset:
    rng = np.random.default_rng(1)
    area, age, region = (
        rng.uniform(30, 200, ROW_COUNT),
        rng.uniform(0, 60, ROW_COUNT),
        np.arange(ROW_COUNT) % 3,
    )
    price = 150 + 2 * area - age + 30 * (region == 1) + rng.normal(0, 10, ROW_COUNT)
    age[5] = np.nan
    columns = (
        Column("area", "numeric", area.round(1)),
        Column("age", "numeric", age.round()),
        Column("region", "categorical", region.astype(np.int32), ("east", "north", "south")),
        Column("price", "numeric", price.round(1)),
    )
    return Dataset(columns, Source("homes"))


def make_spectra_dataset() -> Dataset:
    """A table wide enough that the project file stores its columns and terms entry by entry."""
    bands = np.random.default_rng(2).integers(0, 9, (210, 8)).astype(float)
    columns = [Column(f"band {index}", "numeric", values) for index, values in enumerate(bands)]
    columns.append(Column("lamp", "categorical", np.arange(8, dtype=np.int32) % 2, ("new", "old")))
    return Dataset((*columns, Column("sugar", "numeric", bands[:5].sum(axis=0))), Source("spectra"))


def make_customers_dataset() -> Dataset:
    """A binary target, with missing values, a large category, a date and frequencies."""
    rng, row_count, store_count = np.random.default_rng(3), 330, 110
    spend = rng.normal(size=row_count).round(2)
    has_left = rng.random(row_count) < 1 / (1 + np.exp(2 * spend))
    spend[::7] = np.nan
    stores = np.arange(row_count, dtype=np.int32) % store_count
    columns = (
        Column("spend", "numeric", spend),
        Column("store", "categorical", stores, tuple(f"s{index:03}" for index in range(store_count))),
        Column("joined", "datetime", rng.integers(18_000, 19_500, row_count).astype(float)),
        Column("count", "numeric", rng.integers(1, 3, row_count).astype(float)),
        Column("left", "categorical", has_left.astype(np.int32), ("no", "yes")),
    )
    return Dataset(columns, Source("customers"))


def build_binary_requests() -> list[Request]:
    request = Request("left", terms=("spend", "store", "joined"), threshold=0.4)
    logistic = replace(request, model="glm", terms=("spend", "joined"), params={"family": "binomial"})
    return [
        *(replace(request, model=model) for model in ("lasso", "knn", "tree", "mlp")),
        *(replace(request, model=model, params=SMALL_ENSEMBLE_PARAMS) for model in ("forest", "boosting")),
        replace(request, model="kernel_ridge", terms=("spend",)),
        replace(logistic, frequency="count"),
        replace(logistic, na_action="multiple"),
    ]


def make_orders_dataset() -> Dataset:
    """Two orders a month from each of six stores, with a price that depends on a cost."""
    rng, month_count, store_count = np.random.default_rng(4), 14, 6
    month, store = np.divmod(np.repeat(np.arange(month_count * store_count), 2), store_count)
    cost = rng.uniform(1, 3, len(month))
    price = rng.normal(2 * cost, 0.5)
    days = (np.datetime64("2023-01") + month).astype("datetime64[D]").astype(float)
    columns = (
        Column("date", "datetime", days + rng.integers(0, 28, len(month))),
        Column("store", "categorical", store.astype(np.int32), tuple("ABCDEF")),
        Column("cost", "numeric", cost.round(2)),
        Column("price", "numeric", price.round(2)),
        Column("sales", "numeric", rng.normal(50 + month + 4 * store - 3 * price, 2).round()),
    )
    return Dataset(columns, Source("orders"))


def with_grouped_analyses(project: Project, task: Task) -> Project:
    """Add a summarized table, with runs that use the roles of grouped data and series, and a forecast."""
    values = {"cost": ["mean"], "price": ["mean"], "sales": ["sum"]}
    table = apply_operation(AggregateRows(["store"], "date", "month", values), [make_orders_dataset()], task)
    *_, cost, price, sales = table.names
    request = Request(sales, terms=(price,))
    requests_by_name = {
        "Mixed": replace(request, model="mixed", random_terms=(RandomTerm(("store",)),)),
        "Absorbed": replace(request, absorb=("store",), cluster=("store",)),
        "Instrumented": replace(request, endogenous=(price,), instruments=(cost,)),
        "By store": replace(request, by="store"),
        "Lagged": bind_series_terms(
            replace(request, terms=(f"lag({sales}, 1)",), time="date", group="store"), table
        ),
    }
    for name, grouped_request in requests_by_name.items():
        project = with_run(project, replace(fit(table, grouped_request, task), name=name))
    forecast = compute_forecast(table, ForecastRequest(sales, "date", 2, "store"), task)
    return replace(project, other_tables=(StoredTable(table, request),), forecast=forecast)


def write_fixture(output_directory: Path) -> None:
    table, task = make_homes_dataset(), Task()
    draft = Request("price", steps=(Step("impute", "age", "median"),), validation=Validation(test_size=0.1))
    requests = [
        replace(draft, model=spec.id, params=SMALL_ENSEMBLE_PARAMS if spec.has_param("n_estimators") else {})
        for spec in list_models()
        if not spec.tags.requires_setup and "continuous" in spec.tags.target_types
    ]
    requests += [
        replace(draft, model="nonlinear", terms=("area", "region"), params={"equation": "power"}),
        replace(draft, model="ridge", tuning=Tuning({"alpha": [0.1, 1, 10]})),
        replace(draft, target_transform="boxcox", terms=("spline(area, 3)", "scale(age):region")),
    ]
    project = Project(table, draft)
    for request in requests:
        project = with_run(project, fit(table, request, task))
    wide_run = fit(make_spectra_dataset(), Request("sugar", model="pls", params={"n_components": 2}), task)
    project = with_run(project, wide_run)
    customers = make_customers_dataset()
    for request in build_binary_requests():
        project = with_run(project, fit(customers, request, task))
    for model in ("ordinal", "multinomial", "forest"):
        steps = (make_order_step("region", table["region"].levels),)
        params = SMALL_ENSEMBLE_PARAMS if model == "forest" else {}
        run = fit(table, Request("region", terms=("area",), steps=steps, model=model, params=params), task)
        project = with_run(project, replace(run, name=f"{run.name} of classes"))
    survival = Request("joined_days", terms=("spend",), model="cox", event="left", strata=("count",))
    joined_days = Column("joined_days", "numeric", 19_500 - customers["joined"].values)
    project = with_run(project, fit(customers.with_column(joined_days), survival, task))
    project = with_grouped_analyses(project, task)
    starred_run: Run = project.runs[1]
    report = ReportChoices(title="Homes", pinned=(build_explanation_blocks(starred_run, task)[1],))
    expected = {}
    for run in project.runs:
        predictions = predict(run, run.dataset, 0.9, task)
        series = (predictions.prediction, predictions.lower, predictions.upper)
        expected[run.name] = np.array(series)[:, :8].tolist()
    path = output_directory / f"version-{FORMAT_VERSION}{SUFFIX}"
    save_project(replace(project, starred_run_id=starred_run.id, report=report), path, task)
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(values)}" for name, values in expected.items())
    path.with_suffix(".json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    write_fixture(Path(sys.argv[1]) if sys.argv[1:] else FIXTURE_DIRECTORY)
