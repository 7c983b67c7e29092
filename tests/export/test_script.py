import ast
import re
import runpy
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regstudio.core.errors import InputError
from regstudio.data.formula.syntax import quote_name
from regstudio.data.readers import read_file
from regstudio.data.steps import Step
from regstudio.engine.request import Tuning, Validation
from regstudio.export.script import generate_script
from regstudio.export.script.code_formatting import wrap_code_line
from regstudio.export.script.expressions import format_literal
from regstudio.models.registry import list_general_model_ids
from regstudio.report.options import ReportChoices
from tests.export.analyses import ANALYSES, fit_analysis, fit_formula

UNVALIDATED = Validation(folds=0, test_size=0.25)


def predict_with_script(run, path):
    """Return the exported script's prediction for every row of the data."""
    namespace = {"__name__": "script"}
    exec(compile(generate_script(run, ReportChoices(raw_rows=True)), "script.py", "exec"), namespace)
    table = namespace["analyse"](path)
    predicted = np.full(run.rows.total_count, np.nan)
    predicted[table["row"] - 1] = table["prediction"]
    return predicted


def parse_printed_rmse(capsys, split_name):
    return float(re.search(rf"{split_name}: R2 \S+ RMSE (\S+)", capsys.readouterr().out)[1])


@pytest.mark.parametrize("model", list_general_model_ids())
def test_it_repeats_every_model(model, sales, sales_file):
    run = fit_formula(sales, "price ~ area + age + region", UNVALIDATED, model=model)
    template, predicted = (
        run.spec.build_script(run.training_data, run.fitted),
        predict_with_script(run, sales_file),
    )
    assert np.array_equal(np.isnan(predicted), np.isnan(run.predicted))
    if template.is_randomized:
        error = np.sqrt(np.mean((predicted - run.observed)[run.rows.test] ** 2))
        assert error == pytest.approx(run.metrics.test.rmse, rel=0.25)
    else:
        tolerance = (0.01 if template.caveat else 1e-6) * np.nanstd(run.observed)
        np.testing.assert_allclose(predicted, run.predicted, atol=tolerance, rtol=0)
    assert template.caveat or not template.is_randomized


@pytest.mark.parametrize("name", ANALYSES)
def test_it_repeats_the_preparation_in_every_fold(name, sales, sales_file, capsys):
    run = fit_analysis(sales, name)
    np.testing.assert_allclose(predict_with_script(run, sales_file), run.predicted, rtol=1e-6)
    printed = re.search(r"cross-validated: .* (?:RMSE|log loss) (\S+)", capsys.readouterr().out)[1]
    assert float(printed) == pytest.approx(
        run.scorer.get_score(run.metrics.cv or run.metrics.train), rel=1e-4
    )


@pytest.mark.parametrize(
    ("validation", "roles", "same_folds"),
    [
        (Validation(), {}, True),
        (Validation("repeated", 3, 2), {}, True),
        (Validation("loo", test_size=0.8), {}, True),
        (Validation("time", 3, test_size=0.2), {"time": "sold"}, True),
        (Validation("time", 3, test_size=0.2), {}, True),
        (Validation("grouped", 3, test_size=0.2), {"group": "agent"}, False),
    ],
)
def test_it_holds_out_the_same_rows(validation, roles, same_folds, sales, sales_file, capsys):
    run = fit_formula(sales, "price ~ area + age", validation, **roles)
    np.testing.assert_allclose(predict_with_script(run, sales_file), run.predicted, rtol=1e-9)
    if same_folds:
        assert parse_printed_rmse(capsys, "cross-validated") == pytest.approx(run.metrics.cv.rmse, rel=1e-5)
    assert ("can differ" not in generate_script(run, ReportChoices())) == same_folds


@pytest.mark.parametrize("validation", [Validation(), Validation("grouped", 2)])
def test_script_estimates_the_mean_from_inner_folds(validation, sales, sales_file):
    params = {"n_neighbors": 5, "weights": "distance"}
    run = fit_formula(
        sales, "boxcox(price) ~ area + age", validation, model="knn", params=params, group="viewings"
    )
    assert run.pipeline.retransformation
    np.testing.assert_allclose(predict_with_script(run, sales_file), run.predicted, rtol=1e-5)


def test_it_keeps_what_tuning_and_selection_chose_and_says_so(sales, sales_file):
    tuning = Tuning({"alpha": [0.1, 30.0]})
    run = fit_formula(
        sales, "price ~ area + age + weeks + rooms", model="ridge", tuning=tuning, selection="bic"
    )
    np.testing.assert_allclose(predict_with_script(run, sales_file), run.predicted, rtol=1e-8)
    docstring = " ".join(ast.get_docstring(ast.parse(generate_script(run, ReportChoices()))).split())
    assert "the search chose" in docstring and "selection kept" in docstring


def test_it_reads_the_file_in_the_working_directory(sales, sales_file, tmp_path, monkeypatch):
    run, script, output = fit_formula(sales, "price ~ area"), tmp_path / "repeat.py", tmp_path / "out.csv"
    script.write_text(text := generate_script(run, ReportChoices()), encoding="utf-8")
    monkeypatch.chdir(sales_file.parent)
    monkeypatch.setattr(sys, "argv", [str(script), "--output", str(output)])
    runpy.run_path(str(script), run_name="__main__")
    np.testing.assert_allclose(pd.read_csv(output)["prediction"], run.predicted)
    assert sales_file.parent.name not in text and "import regstudio" not in text
    assert sales_file.parent.name in generate_script(run, ReportChoices(local_paths=True))


IRREGULAR_CSV = """Verkäufe 2024;;;

Fläche;Datum;Lage;Preis
51,5;13.01.2024;Süd;1.200,50 €
62;02.03.2024;Nord;1.480,00 €
;;;
70,25;05.04.2024;Süd;1.610,00 €
88;20.05.2024;?;2.100,00 €
n/a;01.06.2024;Nord;1.900,00 €
45;07.06.2024;Nord;1.150,25 €
99,5;30.06.2024;Süd;2.240,00 €
81;04.07.2024;Nord;1.990,00 €
Summe;;;13.670,75 €
"""


def test_it_reads_an_irregular_file_as_regstudio_did(tmp_path):
    (path := tmp_path / "untidy.csv").write_text(IRREGULAR_CSV, encoding="cp1252")
    run = fit_formula(read_file(path), "Preis ~ Fläche + Datum + Lage", Validation(folds=0))
    assert run.rows.used_count == 6
    np.testing.assert_allclose(predict_with_script(run, path), run.predicted, rtol=1e-9)


@pytest.mark.parametrize("line", ["{:<10} {:>6} {:>4}\n", "{}  {}  {}\n"])
def test_it_reads_whitespace_aligned_columns(line, tmp_path):
    rows = [("New York" if n % 3 else "Ulm", n * n % 17 + 0.5, n) for n in range(12)]
    (path := tmp_path / "lined.txt").write_text(
        "".join(line.format(*row) for row in [("city", "y", "x"), *rows])
    )
    run = fit_formula(read_file(path), "y ~ x + city", Validation(folds=0))
    np.testing.assert_allclose(predict_with_script(run, path), run.predicted, rtol=1e-9)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".dta"])
def test_it_reads_other_formats(suffix, sales_file, tmp_path):
    frame, path = pd.read_csv(sales_file, parse_dates=["sold"]), tmp_path / f"sales{suffix}"
    frame["region"] = frame["region"].astype("category")
    if suffix == ".xlsx":
        frame.to_excel(path, sheet_name="2024", index=False, startrow=2, startcol=1)
    elif suffix == ".dta":
        frame.drop(columns="heating").to_stata(path, write_index=False)
    else:
        frame.to_parquet(path)
    run = fit_formula(read_file(path), "price ~ area + age + region + sold", UNVALIDATED)
    np.testing.assert_allclose(predict_with_script(run, path), run.predicted, rtol=1e-9)


def test_special_characters_in_names_appear_only_in_string_literals(sales_file, tmp_path):
    names = ['marker"""a', "marker'\\b", "marker{c} # 价格"]
    frame = pd.read_csv(sales_file).rename(columns=dict(zip(["area", "region", "price"], names, strict=True)))
    frame[names[1]] = "marker\n'\"" + frame[names[1]]
    frame.to_csv(path := tmp_path / "marker's.csv", index=False)
    steps = (Step("compute", "marker\nd", f"{quote_name(names[0])} / 2"),)
    run = fit_formula(
        read_file(path), f"{quote_name(names[2])} ~ `marker\nd` + {quote_name(names[1])}", steps=steps
    )
    np.testing.assert_allclose(predict_with_script(run, path), run.predicted, rtol=1e-9)
    text = generate_script(run, ReportChoices(title="marker", notes="marker"))
    literals = [node.value for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant)]
    assert text.count("marker") == sum(str(value).count("marker") for value in literals)


def test_a_setting_that_is_not_a_number_never_becomes_code(sales):
    run = fit_formula(sales, "price ~ area", UNVALIDATED, model="ridge")
    damaged = replace(run, fitted=replace(run.fitted, params={**run.fitted.params, "alpha": "print(1)"}))
    with pytest.raises(InputError, match="alpha must be"):
        generate_script(damaged, ReportChoices())


@given(st.lists(st.text(), max_size=30))
def test_any_text_survives_quoting_and_wrapping(texts):
    assert ast.literal_eval(wrap_code_line(format_literal(texts))) == texts
