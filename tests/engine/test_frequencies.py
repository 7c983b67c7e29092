"""Frequency weights, against the fit of the table with each row repeated."""

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.models.registry import list_general_model_ids


def make_table(seed, row_count=40):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, row_count)).round(3)
    y = (10 + 2 * x - z + rng.normal(size=row_count)).round(3)
    levels, counts = rng.choice(list("abc"), row_count), rng.integers(0, 5, row_count)
    return pd.DataFrame({"x": x, "z": z, "level": levels, "y": y, "n": counts})


def expand_rows(table, name="n"):
    return table.loc[table.index.repeat(table[name])].drop(columns=name).reset_index(drop=True)


def assert_equal_to_expanded(table, **options):
    actual = regstudio.fit(table, "y", frequency="n", **options)
    expected = regstudio.fit(expand_rows(table), "y", **options)
    for split in ("train", "cv", "test"):
        assert actual.metrics[split] == pytest.approx(expected.metrics[split])
    assert actual.params == pytest.approx(expected.params)
    if expected.coefficients is not None:
        pd.testing.assert_frame_equal(actual.coefficients, expected.coefficients)
    new_rows = make_table(99, 5).drop(columns=["n", "y"])
    pd.testing.assert_frame_equal(actual.predict(new_rows), expected.predict(new_rows), rtol=1e-4)
    return actual, expected


@pytest.mark.parametrize(("seed", "model"), list(enumerate(list_general_model_ids())))
def test_every_model_equals_the_expanded_fit(seed, model):
    assert_equal_to_expanded(make_table(seed), model=model, cv=3, test_size=0.2 * (seed % 2))


@pytest.mark.parametrize(
    "options", [{"model": "ridge", "tune": True}, {"validation": "loo"}, {"group": "level", "cv": 3}]
)
def test_tuning_and_schemes_equal_the_expanded_fit(options):
    assert_equal_to_expanded(make_table(1), **options)


def test_target_encoding_equals_the_expanded_fit():
    levels = [f"level{index % 200}" for index in range(600)]
    table = make_table(8, 600).assign(level=levels, n=lambda frame: frame["n"] + 1)
    assert_equal_to_expanded(table, model="tree", test_size=0.2)


def test_frequency_sum_equal_to_row_count_does_not_select_all_rows():
    assert_equal_to_expanded(make_table(2).assign(n=[0, 2] * 20))


@pytest.mark.parametrize("na_action", ["keep", "drop"])
def test_missing_values_and_checks_equal_the_expanded_fit(na_action):
    table = make_table(3)
    table.loc[::9, "z"] = np.nan
    row_level_ids = ("duplicates", "autocorrelation")
    statuses = [
        {
            check["id"]: check["level"]
            for check in result.to_dict()["checks"]
            if check["id"] not in row_level_ids
        }
        for result in assert_equal_to_expanded(table, na_action=na_action)
    ]
    assert statuses[0] == statuses[1]


def test_titanic_counts_score_as_the_passengers(shared_data):
    path = shared_data / "faults/results/titanic_counts.csv"
    actual = regstudio.fit(path, "Survived", frequency="Freq")
    expected = regstudio.fit(expand_rows(pd.read_csv(path), "Freq"), "Survived")
    assert actual.metrics["cv"] == pytest.approx(expected.metrics["cv"])
    assert actual.metrics["cv"]["r2"] == pytest.approx(0.25, abs=0.02)
    assert "24 of 32 rows (2,201 cases)" in actual.format_summary()


def test_cases_of_one_row_do_not_cause_warnings():
    checks = regstudio.fit(make_table(7, 200), "y", frequency="n").to_dict()["checks"]
    statuses = {check["id"]: check["level"] for check in checks}
    assert statuses["autocorrelation"] == "ok"
    assert "duplicates" not in statuses


def test_row_numbers_refer_to_the_file():
    table = make_table(4)
    table.loc[30, ["x", "y", "n"]] = 6, -50, 2
    checks = {check["id"]: check for check in regstudio.fit(table, "y", frequency="n").to_dict()["checks"]}
    assert checks["influential_rows"]["message"].startswith("Row 31 pulls")
    actual = regstudio.fit(table, "y", frequency="n", exclude=[31])
    expected = regstudio.fit(expand_rows(table.drop(index=30)), "y")
    pd.testing.assert_frame_equal(actual.coefficients, expected.coefficients)


@pytest.mark.parametrize(
    ("value", "message"), [(-1, "row 3 has -1"), (1.5, "row 3 has 1.5"), (1e15, "limit is 10,000,000")]
)
def test_invalid_frequency_is_rejected(value, message):
    table = make_table(5).astype({"n": float})
    table.loc[2, "n"] = value
    with pytest.raises(regstudio.InputError, match=message):
        regstudio.fit(table, "y", frequency="n")


def test_project_reopens_with_frequencies(tmp_path):
    result = regstudio.fit(make_table(6), "y", frequency="n", test_size=0.2)
    result.save(tmp_path / "counts.regstudio")
    reopened = regstudio.open_project(tmp_path / "counts.regstudio").best
    assert reopened.metrics == result.metrics
    pd.testing.assert_frame_equal(reopened.coefficients, result.coefficients)
