import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.core.task import Task
from regstudio.report.coefficient_comparison import build_side_by_side_blocks
from regstudio.report.document import Paragraph, Table, Verbatim
from regstudio.report.inference import build_coefficient_blocks

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": rng.uniform(1, 9, 80), "z": rng.normal(0, 5000, 80), "g": np.tile(["a", "b"], 40)})
X, Z, B = FRAME.x, FRAME.z, FRAME.g == "b"
NOISY = 2 * X + 3 * B + rng.normal(size=80)


def fit_formula(formula, y, **options):
    return regstudio.fit(FRAME.assign(y=y), formula=formula, cv=0, **options).run


def filter_blocks(block_type, blocks):
    return [block for block in blocks if isinstance(block, block_type)]


def get_tables_by_id(blocks):
    return {table.id: table for table in filter_blocks(Table, blocks)}


def make_glm_options(family):
    return {"model": "glm", "params": {"family": family}}


def test_the_equation():
    equation, prediction_formula = filter_blocks(
        Verbatim, build_coefficient_blocks(fit_formula("log(y) ~ x + g", np.exp(-1 + 2 * X - B / 4)), Task())
    )
    assert equation.text == "log(y) = -1 + 2 * x - 0.25 * g[b]"
    assert prediction_formula.text == "mean of y = 1 * exp(z)"


def test_ratios_of_a_column_in_small_units_are_per_many_units():
    blocks = build_coefficient_blocks(
        fit_formula("y ~ z + g", np.exp(Z / 20_000 + B), **make_glm_options("poisson")), Task()
    )
    z, g = get_tables_by_id(blocks)["ratios"].rows
    assert [*z[1:3], *g[1:3]] == pytest.approx([1000, np.exp(0.05), 1, np.e])


def test_least_squares_has_every_table_and_all_fields_have_help():
    tables = get_tables_by_id(build_coefficient_blocks(fit_formula("y ~ x + g", NOISY), Task()))
    assert tables.keys() == {"coefficients", "statistics", "term_tests", "vif", "residual_tests"}
    for table in tables.values():
        assert all(field.help for field in table.fields)
        assert {len(row) for row in table.rows} == {len(table.fields)}


def test_ridge_has_only_estimates_and_knn_has_no_blocks():
    table = get_tables_by_id(
        build_coefficient_blocks(fit_formula("y ~ x + g", NOISY, model="ridge"), Task())
    )["coefficients"]
    assert [field.title for field in table.fields] == ["Term", "Estimate", "Standardised"]
    assert build_coefficient_blocks(fit_formula("y ~ x + g", NOISY, model="knn"), Task()) == ()


def test_selection_caveat_is_the_first_block():
    first = build_coefficient_blocks(fit_formula("y ~ x + z + g", NOISY, select="bic"), Task())[0]
    assert isinstance(first, Paragraph) and "optimistic" in first.text


def test_side_by_side_lines_up_terms_and_tests_only_nested_pairs():
    runs = [fit_formula(formula, NOISY) for formula in ("y ~ x", "y ~ x + g", "y ~ z")]
    tables = get_tables_by_id(build_side_by_side_blocks(runs, Task()))
    (term_row,) = (row for row in tables["side_by_side"].rows if row[0] == "g[b]")
    assert (term_row[1], term_row[2][-3:], term_row[3]) == ("", "***", "")
    assert [(row[0][:3], row[1][:3]) for row in tables["nested_tests"].rows] == [("(1)", "(2)")]
