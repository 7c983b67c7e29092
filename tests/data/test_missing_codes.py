import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.fit import fit
from tests.export.test_script import predict_with_script

RNG = np.random.default_rng(0)
AGES, TEMPERATURES = RNG.integers(18, 90, 60), RNG.integers(-25, 10, 60)


def make_frame(values, codes):
    x = np.append(values, codes).astype(float)
    return pd.DataFrame({"x": x, "y": np.sin(np.arange(len(x)))})


def find_check(run):
    return next((check for check in run_checks(run, Task()) if check.id == "missing_code"), None)


@pytest.mark.parametrize(
    ("values", "codes", "expected"),
    [
        (AGES, [-200] * 3, "missing"),
        (AGES, [-1] * 3, "missing"),
        (AGES * 1000, [-999] * 2, "missing"),
        (AGES % 5 + 1, [-9, -9, -8, -8], "missing"),
        (TEMPERATURES, [-9999] * 2, "missing"),
        (TEMPERATURES, [-99] * 3, "warning"),
        (AGES, [9999] * 3, "warning"),
        (AGES, [998, 998, 999, 999], "warning"),
        (AGES, [-999], "warning"),
        (TEMPERATURES, [-1] * 9, "real"),
        (TEMPERATURES * 4, [-99] * 3, "real"),
        (AGES * 10, [999] * 5, "real"),
        (AGES * 200, [9999] * 5, "real"),
        (AGES % 2, [-1] * 20, "real"),
        (AGES % 4 * 100, [-100] * 9, "real"),
        (AGES + 1000, [0] * 9, "real"),
    ],
)
def test_codes_are_missing_only_on_strong_evidence(values, codes, expected):
    run = regstudio.fit(make_frame(values, codes), "y", cv=0).run
    assert run.dataset["x"].missing_count == len(codes) * (expected == "missing")
    assert bool(find_check(run)) == (expected == "warning")


def test_a_code_that_columns_share_is_missing():
    frame = make_frame(AGES, [9999] * 2).assign(
        t=[9999, 9999, *TEMPERATURES], price=[9999] * 2 + [*AGES * 200]
    )
    assert [column.missing_count for column in regstudio.load(frame).dataset.columns] == [2, 0, 2, 0]
    assert not regstudio.load(frame, keep_missing_codes=True).frame.isna().any(axis=None)


def test_a_declared_code_applies_to_its_column_only():
    frame = make_frame(AGES, [999] * 2).assign(price=[999, 999, *AGES * 20])
    assert regstudio.load(frame, missing_codes={"x": 999}).frame.isna().sum().tolist() == [2, 0, 0]
    for missing_codes in ({"z": 999}, {"x": "many"}, [999]):
        with pytest.raises(regstudio.InputError):
            regstudio.load(frame, missing_codes=missing_codes)


@pytest.mark.parametrize("seed", range(10))
def test_ordinary_distributions_lose_no_value(seed):
    rng = np.random.default_rng(seed)
    columns = [
        np.round(draw(size=rng.choice([15, 400])) * scale + shift * scale)
        for draw in (rng.normal, rng.uniform, rng.exponential, rng.laplace)
        for scale in (1, 3, 10, 100, 1000)
        for shift in (-1, 0, 2)
    ]
    frame = pd.DataFrame(dict(enumerate(map(pd.Series, columns))))
    np.testing.assert_array_equal(regstudio.load(frame).frame, frame)


def test_new_rows_are_read_as_the_training_rows(tmp_path):
    frame = make_frame(AGES, [-200] * 3)
    regstudio.fit(frame, "y", cv=0).save(tmp_path / "p.regstudio")
    (run,) = regstudio.open_project(tmp_path / "p.regstudio").runs
    new_rows = pd.DataFrame({"x": [-200, -200, 30, 40, 41]})
    new_rows.to_csv(tmp_path / "new.csv", index=False)
    kept_run = regstudio.fit(regstudio.load(frame, keep_missing_codes=True), "y", cv=0)
    for rows in (new_rows, tmp_path / "new.csv"):
        assert run.predict(rows)["prediction"].isna().tolist() == [True, True, False, False, False]
        assert kept_run.predict(rows)["prediction"].notna().all()


def test_the_fix_equals_a_fit_without_those_rows(tmp_path):
    frame = make_frame(AGES, [9999] * 3)
    frame.to_csv(tmp_path / "t.csv", index=False)
    run = regstudio.fit(tmp_path / "t.csv", "y", cv=0).run
    fixed_run = fit(run.dataset, find_check(run).suggested_fix.request, Task())
    expected = np.polyval(np.polyfit(AGES, frame["y"][:60], 1), AGES)
    assert find_check(run).rows.tolist() == [60, 61, 62]
    assert find_check(fixed_run) is None
    np.testing.assert_allclose(fixed_run.predicted[:60], expected)
    np.testing.assert_allclose(predict_with_script(fixed_run, tmp_path / "t.csv")[:60], expected)


def test_reference_file(shared_data):
    result = regstudio.fit(shared_data / "faults" / "files" / "code_minus200.csv", "co", cv=0)
    assert result.to_dict()["rows"]["used"] == 35
    assert result.coefficients["estimate"].iloc[1] == pytest.approx(0.004985, abs=1e-6)
