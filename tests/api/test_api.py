import json

import numpy as np
import pandas as pd
import pytest

import regstudio
from tests.tables import make_linear_columns


@pytest.fixture
def frame():
    return pd.DataFrame(make_linear_columns() | {"Post code": np.tile(["02134", "10001", "N1"], 40)})


def test_california_and_boston_give_the_worked_results(shared_data):
    homes = regstudio.load(shared_data / "tables/california_housing.csv")
    test = regstudio.fit(homes, target="MedHouseVal", test_size=0.2).metrics["test"]
    assert (test["r2"], test["mse"]) == pytest.approx((0.575788, 0.555892), abs=1e-6)
    result = regstudio.fit(
        shared_data / "tables/boston.csv", formula="sqrt(MEDV) ~ log(LSTAT)", retransform="median"
    ).to_dict()
    assert (result["statistics"]["r2"], result["metrics"]["train"]["r2"]) == pytest.approx(
        (0.6909, 0.6745), abs=5e-5
    )


def test_a_path_a_table_and_a_frame_agree(frame, tmp_path):
    path = tmp_path / "homes.csv"
    frame.to_csv(path, index=False)
    first, *others = (
        regstudio.fit(data, target=" Y").metrics for data in (frame, path, str(path), regstudio.load(path))
    )
    assert others == [first] * 3


def test_json_is_strict_and_complete(frame):
    document = regstudio.fit(
        frame.assign(twin=frame.x0 * 2), target="y", categorical={"postcode": "N1"}
    ).to_dict()
    assert json.loads(json.dumps(document, allow_nan=False)) == document
    terms = {row["term"]: row["estimate"] for row in document["coefficients"]}
    assert list(terms) == ["(Intercept)", "x0", "x1", "x2", "Post code[02134]", "Post code[10001]", "twin"]
    assert terms["twin"] is document["search"] is document["metrics"]["test"] is None
    assert document["rows"] == {"total": 120, "used": 120, "train": 120, "test": 0}


def test_preparation_keywords_match_doing_it_in_pandas(frame):
    expected_frame = (
        frame.drop(index=[0, 4]).query("x1 > -1").assign(ratio=lambda rows: rows.x0 / (rows.x2 + 9))
    )
    prepared = regstudio.fit(
        frame, target="y", exclude=[1, 5], filter="x1 > -1", compute={"ratio": "x0 / (x2 + 9)"}
    )
    assert prepared.metrics["cv"] == pytest.approx(regstudio.fit(expected_frame, target="y").metrics["cv"])


def test_predicting_keeps_the_rows_and_their_index(frame):
    result = regstudio.fit(frame, target="y")
    new = frame.iloc[[7, 3], ::-1].assign(x0=[frame.x0[7], 99])
    predicted = result.predict(new)
    assert list(predicted.index) == [7, 3] and predicted.extrapolation.tolist() == [False, True]
    assert predicted.prediction[7] == pytest.approx(result.run.predicted[7])


def test_a_saved_comparison_predicts_with_its_winner(frame, tmp_path):
    comparison = regstudio.compare(frame, target="y", models=["ols", "tree"])
    comparison.save(tmp_path / "work.regstudio")
    project = regstudio.open_project(tmp_path / "work.regstudio")
    assert [run["model"] for run in comparison.to_dict()["runs"]] == ["ols", "tree", "mean"]
    pd.testing.assert_frame_equal(project.predict(frame), comparison.best.predict(frame))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "y", "test_sise": 0.2}, "Did you mean 'test_size'"),
        ({"target": "y", "cv": "five"}, "cv must be a whole number"),
        ({"target": "x0", "formula": "y ~ x1"}, "formula explains 'y'"),
        ({"target": "y", "model": "forrest"}, "Did you mean 'forest'"),
        ({}, "Choose a target"),
    ],
)
def test_invalid_options_raise_input_error(frame, options, message):
    with pytest.raises(regstudio.InputError, match=message):
        regstudio.fit(frame, **options)


def test_offset_option_applies_with_a_formula(frame):
    actual = regstudio.fit(frame, formula="y ~ x1 + x2", offset="x0").coefficients.estimate
    assert actual.tolist() == pytest.approx(
        regstudio.fit(
            frame.assign(y=frame.y - frame.x0), formula="y ~ x1 + x2"
        ).coefficients.estimate.tolist()
    )


@pytest.mark.parametrize(
    "options",
    [{"weights": np.ones(120)}, {"exclude": ["x"]}, {"params": ["a"]}, {"formula": 3}, {"tune": "no"}],
)
def test_an_option_of_the_wrong_form_is_named(frame, options):
    with pytest.raises(regstudio.InputError, match=f"{next(iter(options))} must be"):
        regstudio.fit(frame, "y", **options)


def test_columns_may_be_named_by_numbers(frame):
    numbered = regstudio.fit(frame.set_axis(range(5), axis=1), 3, time=0, offset=1, categorical={4: "N1"})
    named = regstudio.fit(frame, "y", time="x0", offset="x1", categorical={"Post code": "N1"})
    assert numbered.metrics == named.metrics


def test_computed_column_names_are_case_insensitive(frame):
    compute = {"ratio": "X0 / (x2 + 9)", "band": "round(RATIO * 5)", "X1": "x1 * x0"}
    result = regstudio.fit(frame, "y", compute=compute, features=["band", "x1"], categorical=["band"])
    np.testing.assert_allclose(result.predict(frame).prediction, result.run.predicted)


def test_a_comparison_keeps_its_baseline_and_loses_no_run(frame):
    def compare_models(data, **options):
        comparison = regstudio.compare(data, "y", models=["glm"], **options)
        return {run.model for run in comparison.runs}, [entry.model for entry in comparison.skipped]

    classes = frame.assign(y=np.where(frame.y + 9 * np.sin(frame.index) > 20, "high", "low"))
    assert compare_models(frame, offset="x0") == ({"glm", "mean"}, [])
    assert compare_models(classes, params={"positive_class": "high"}) == ({"glm", "mean"}, [])
    ranked, skipped = compare_models(
        classes.assign(y=10.0 * (classes.y == "low")), params={"family": "binomial"}
    )
    assert ranked | set(skipped) == {"glm", "mean"}


def test_a_fit_without_standard_errors_is_saved_and_reopened(frame, tmp_path):
    result = regstudio.fit(frame[:6], "y", features=["x0", "x1", "x2"], model="quantile", cv=0)
    result.save(tmp_path / "few.regstudio")
    assert regstudio.open_project(tmp_path / "few.regstudio").best.coefficients.equals(result.coefficients)


@pytest.mark.parametrize(
    ("formula", "model", "params"),
    [
        ("count ~ x0 + (1 | site)", "mixed", {"family": "poisson"}),
        ("count ~ s(x0)", "gam", {"family": "poisson"}),
        ("sold ~ x0", "glm", {"family": "binomial", "link": "probit"}),
        ("grade ~ x0", "ordinal", {"link": "probit"}),
    ],
)
def test_params_apply_to_the_formulas_default_model_in_a_table_with_missing_values(formula, model, params):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "x0": rng.normal(size=120),
            "unused": np.append(rng.normal(size=119), np.nan),
            "site": rng.choice(list("abcdef"), 120),
            "count": rng.poisson(3, 120),
            "sold": rng.choice(["no", "yes"], 120),
            "grade": rng.choice(["low", "medium", "high"], 120),
        }
    )
    run = regstudio.fit(table, formula=formula, params=params, cv=0)
    assert run.model == model
    assert params.items() <= run.params.items()
