import numpy as np
import openpyxl
import pytest

from regstudio.core.task import Task
from regstudio.data.conversion import format_cell
from regstudio.data.dataset import Column, Dataset
from regstudio.data.steps import Step, apply_steps
from regstudio.engine.request import Validation
from regstudio.export.calculator import add_calculator, has_calculator
from regstudio.export.workbook import WorkbookWriter
from regstudio.models.registry import list_models
from tests.export.analyses import ANALYSES, fit_analysis, fit_formula
from tests.export.spreadsheet import WorkbookEvaluator
from tests.tables import make_dataset

UNVALIDATED = Validation(folds=0)


def write_and_load_calculator(run, path):
    book = WorkbookWriter()
    add_calculator(book, run, Task())
    book.save(path, Task())
    return openpyxl.load_workbook(path)


def enter_inputs(workbook, table, row, column_letter="C"):
    sheet, sheet_row = workbook["Calculator"], 7
    while name := sheet[f"A{sheet_row}"].value:
        column = table[name]
        value = (
            format_cell(column, row)
            if column.is_coded
            else column.values[row] + 25_569 * (column.kind == "datetime")
        )
        sheet[f"{column_letter}{sheet_row}"] = None if column.missing[row] else value
        sheet_row += 1


def assert_reproduces(run, path, table=None):
    workbook, cached = (
        write_and_load_calculator(run, path),
        openpyxl.load_workbook(path, data_only=True)["Calculator"],
    )
    evaluator = WorkbookEvaluator(workbook)
    for cells in workbook["Calculator"].iter_rows():
        for cell in (cell for cell in cells if cell.data_type == "f"):
            value = evaluator[cell.coordinate]
            assert cached[cell.coordinate].value == (
                value if isinstance(value, str) else pytest.approx(value)
            )
    for row in run.rows.train[(run.rows.train > 5) | (run.rows.train == 3)][:16]:
        enter_inputs(workbook, table or run.dataset, row)
        assert WorkbookEvaluator(workbook)["C4"] == pytest.approx(run.predicted[row], rel=1e-8)


@pytest.mark.parametrize("name", ANALYSES)
def test_its_formulas_follow_the_preparation(name, sales, tmp_path):
    run = fit_analysis(sales, name)
    typed = apply_steps(sales, [step for step in run.request.steps if step.kind == "type"]).table
    assert_reproduces(run, tmp_path / "book.xlsx", typed)


@pytest.mark.parametrize(
    "model",
    [
        spec.id
        for spec in list_models()
        if spec.compute_coefficients
        and "continuous" in spec.tags.target_types
        and not (spec.tags.requires_setup or spec.tags.is_additive)
    ],
)
def test_its_formulas_reproduce_every_linear_model(model, sales, tmp_path):
    run = fit_formula(sales, "price ~ area + age + region", UNVALIDATED, model=model)
    assert has_calculator(run)
    assert_reproduces(run, tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    ("target", "family", "link"),
    [
        ("quick", "binomial", "probit"),
        ("quick", "binomial", "cloglog"),
        ("price", "gamma", "inverse"),
        ("price", "inverse_gaussian", "inverse_squared"),
        ("viewings", "poisson", "sqrt"),
    ],
)
def test_its_formulas_undo_every_link(target, family, link, sales, tmp_path):
    run = fit_formula(
        sales, f"{target} ~ log(area)", UNVALIDATED, model="glm", params={"family": family, "link": link}
    )
    assert_reproduces(run, tmp_path / "book.xlsx")


@pytest.mark.parametrize(("cell", "value"), [("C7", None), ("C7", "big"), ("C8", "East"), ("C8", None)])
def test_missing_value_or_unknown_level_is_not_treated_as_zero(cell, value, sales, tmp_path):
    workbook = write_and_load_calculator(
        fit_formula(sales, "price ~ area + region", UNVALIDATED), tmp_path / "book.xlsx"
    )
    assert np.isfinite(WorkbookEvaluator(workbook)["C4"])
    workbook["Calculator"][cell] = value
    assert WorkbookEvaluator(workbook)["C4"] == "Check the inputs"


def test_a_step_leaves_alone_a_column_whose_name_differs_only_in_case(tmp_path):
    small, large, noise = np.random.default_rng(0).normal([[0], [100], [0]], 1, (3, 40))
    table = make_dataset(t=small, T=large, y=small + large + noise)
    assert_reproduces(fit_formula(table, "y ~ t + T", steps=(Step("clip", "t", 5),)), tmp_path / "book.xlsx")


def test_it_takes_a_category_that_can_be_computed_only_on_the_filtered_rows(tmp_path):
    x, y = np.random.default_rng(0).normal(2, 2, (2, 60))
    steps = (
        Step("filter", value="x > 0"),
        Step("compute", "band", "log(x) > 1"),
        Step("type", "band", "categorical"),
    )
    run = fit_formula(make_dataset(x=x, y=y), "y ~ band", steps=steps)
    assert_reproduces(run, tmp_path / "book.xlsx", run.table)


def test_date_levels_need_no_localized_format_code(tmp_path):
    days = 19_000 + np.tile([0, 31.5, 400 + 3725 / 86_400], 10)
    noise = np.random.default_rng(0).normal(size=30)
    table = Dataset((Column("day", "datetime", days), Column("y", "numeric", days % 7 + noise)))
    assert_reproduces(fit_formula(table, "y ~ C(day)", UNVALIDATED), tmp_path / "book.xlsx")


def test_formula_over_excels_limit_is_replaced_by_a_message(sales, tmp_path):
    run = fit_formula(sales, "price ~ round(round(round(round(round(round(area))))))", UNVALIDATED)
    sheet = write_and_load_calculator(run, tmp_path / "book.xlsx")["Calculator"]
    (message,) = (cell.value for cells in sheet.iter_rows() for cell in cells)
    assert "8,192 characters" in message
