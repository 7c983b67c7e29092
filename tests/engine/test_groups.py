"""One model per level. The values from R 4 are for the table that `make_sales` returns."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import regstudio
from regstudio.cli.app import main
from regstudio.core.errors import InputError


def make_sales(group_count=3, row_count=40, seed=0):
    rng = np.random.default_rng(seed)
    size = group_count * row_count
    codes, x = rng.permutation(np.arange(size) % group_count), rng.normal(5, 1, size)
    kind = rng.choice(["a", "b", "c"], size)
    mean = 1 + 0.2 * x * (1 + codes / group_count) + 0.3 * (kind == "b")
    return pd.DataFrame(
        {
            "y": np.exp(mean / 3 + rng.normal(0, 0.1, size)),
            "count": rng.poisson(np.exp(mean)),
            "event": (mean + rng.logistic(size=size) > 2.5).astype(int),
            "x": x,
            "kind": kind,
            "w": rng.integers(1, 4, size),
            "shop": [f"s{code:02}" for code in codes],
        }
    )


def assert_equal_to_subset_fits(frame, levels, **options):
    run = regstudio.fit(frame, by="shop", **options)
    predictions, document = run.predict(frame), run.to_dict()
    for level in levels:
        subset = frame[frame.shop == level]
        expected = regstudio.fit(subset, **options)
        reported = next(group for group in document["groups"] if group["level"] == level)
        for split in filter(expected.metrics.get, ("train", "cv", "test")):
            assert reported["metrics"][split] == pytest.approx(expected.metrics[split], rel=1e-8)
            assert run.groups[level].metrics[split] == pytest.approx(expected.metrics[split], rel=1e-8)
        columns = ["prediction", "lower", "upper"]
        assert_allclose(predictions.loc[subset.index, columns], expected.predict(subset)[columns], rtol=1e-8)
        assert_allclose(run.run.predicted[subset.index], expected.run.predicted, rtol=1e-8)
        if expected.coefficients is not None:
            table = expected.coefficients.drop(columns="term")
            assert_allclose(run.coefficients.loc[level].loc[table.index, table.columns], table, rtol=1e-7)
    return run


@pytest.mark.parametrize(
    ("seed", "options"),
    list(
        enumerate(
            [
                {"formula": "y ~ x * kind", "test_size": 0.2},
                {"formula": "log(y) ~ spline(x, 3)", "weights": "w"},
                {"formula": "y ~ x", "frequency": "w", "filter": "x > 4"},
                {"formula": "event ~ x"},
                {"formula": "count ~ x + kind", "model": "glm", "params": {"family": "poisson"}},
                {"formula": "y ~ x + kind", "model": "ridge", "tune": True},
                {"formula": "y ~ x + kind", "model": "tree"},
            ]
        )
    ),
)
def test_each_group_equals_its_subset_fitted_alone(seed, options):
    frame = make_sales(seed=seed)
    frame.loc[[3, 50], "y"] = np.nan
    assert_equal_to_subset_fits(frame, ["s00", "s02"], **options)


@pytest.mark.parametrize(
    ("seed", "options"),
    list(
        enumerate([{}, {"weights": "w"}, {"offset": "w", "cv": 0}, {"validation": "repeated", "repeats": 2}])
    ),
)
def test_batch_fits_equal_their_subsets_fitted_alone(seed, options):
    frame = make_sales(20, seed=seed).drop(index=[7, 8, 9]).reset_index(drop=True)
    frame.loc[frame.index[frame.shop == "s05"][0], "x"] = np.nan
    frame.loc[(frame.shop == "s06") & (frame.kind == "a"), "kind"] = "b"
    run = assert_equal_to_subset_fits(frame, ["s05", "s06", "s19"], formula="y ~ x + kind", **options)
    assert [group.level for group in run.run.groups if group.run] == ["s00", "s06"]


@pytest.mark.parametrize(
    ("group_count", "options", "df", "statistic", "p_value"),
    [
        # anova(lm(y ~ x + kind), lm(y ~ shop * (x + kind)))
        (3, {"formula": "y ~ x + kind"}, (8, 108), 21.039047, 6.3821405e-19),
        (20, {"formula": "y ~ x + kind", "weights": "w"}, (76, 720), 10.038485, 4.6321973e-72),
        # The same with glm, and test = "Chisq" or "F".
        (3, {"formula": "event ~ x + kind"}, (8,), 4.2099921, 0.83769753),
        (
            3,
            {"formula": "y ~ x + kind", "model": "glm", "params": {"family": "gamma", "link": "log"}},
            (8, 108),
            18.314628,
            4.5764496e-17,
        ),
    ],
)
def test_group_test_matches_r(group_count, options, df, statistic, p_value):
    test = regstudio.fit(make_sales(group_count), by="shop", **options).group_test
    assert (test["method"], test["df"]) == ("nested", df)
    assert_allclose([test["statistic"], test["p_value"]], [statistic, p_value], rtol=1e-4)


def test_term_test_of_two_groups_is_the_squared_z_of_their_difference():
    run = regstudio.fit(make_sales(2), formula="y ~ x", by="shop")
    first, second = (group.coefficients.loc["x"] for group in run.groups.values())
    expected = (first.estimate - second.estimate) ** 2 / (first.se**2 + second.se**2)
    assert run.to_dict()["group_term_tests"][1]["statistic"] == pytest.approx(expected)


def test_term_tests_omit_a_group_with_another_reference_level():
    frame = make_sales()
    frame.loc[(frame.shop == "s00") & (frame.kind == "a"), "kind"] = "b"
    tests = regstudio.fit(frame, formula="y ~ x + kind", by="shop").to_dict()["group_term_tests"]
    assert {test["term"]: test["df"] for test in tests} == {
        "(Intercept)": 1,
        "x": 2,
        "kind[b]": 1,
        "kind[c]": 1,
    }


def test_held_out_test_detects_only_a_real_difference():
    frame = make_sales(row_count=100)
    shuffled = frame.assign(shop=np.random.default_rng(1).permutation(frame.shop))
    real, null = (
        regstudio.fit(table, formula="y ~ x", model="knn", by="shop").group_test
        for table in (frame, shuffled)
    )
    assert real["method"] == "held_out" and real["p_value"] < 0.01 and null["p_value"] > 0.05


def test_failed_and_unknown_groups_get_reasons_and_notes():
    frame = make_sales()
    frame.loc[0, "shop"] = "tiny"
    run = regstudio.fit(frame, formula="y ~ x", by="shop")
    assert list(run.groups) == ["s00", "s01", "s02"]
    assert "Too few rows" in run.failed_groups["tiny"] and "Not fitted" in run.format_summary()
    predictions = run.predict(pd.DataFrame({"x": 5, "shop": ["s01", "new", "tiny", None]}))
    assert predictions.prediction.notna().tolist() == [True, False, False, False]
    for note, expected in zip(
        predictions.note[1:], ["'new' was not in", "could not be fitted", "missing"], strict=True
    ):
        assert expected in note
    with pytest.raises(InputError, match="'shop'"):
        run.predict(pd.DataFrame({"x": [5]}))
    assert run.compute_slopes("x", by="shop").level.tolist() == list(run.groups)
    with pytest.raises(InputError, match="cannot also be"):
        regstudio.fit(frame, formula="y ~ x + shop", by="shop")


def test_group_runs_keep_the_row_numbers_of_the_file():
    frame = make_sales()
    numbers = (np.flatnonzero(frame.shop == "s01") + 1).tolist()
    run = regstudio.fit(frame, formula="y ~ x", by="shop", exclude=numbers[:1])
    assert run.groups["s01"].get_influence().row.tolist() == numbers[1:]
    expected = regstudio.fit(frame.iloc[np.array(numbers[1:]) - 1], formula="y ~ x").compute_slopes("x")
    assert_allclose(run.groups["s01"].compute_slopes("x").estimate, expected.estimate)


def test_compared_models_share_one_leaderboard():
    frame = make_sales()
    frame.loc[0, "shop"] = "tiny"
    comparison = regstudio.compare(frame, formula="y ~ x", by="shop", models=["ols", "tree"])
    assert [run.model for run in comparison.runs][-1] == "mean"
    assert [list(run.failed_groups) for run in comparison.runs] == [["tiny"]] * 3


@pytest.mark.parametrize(("group_count", "model"), [(3, "ridge"), (20, "ols")])
def test_saved_groups_predict_the_same(tmp_path, group_count, model):
    frame = make_sales(group_count)
    run = regstudio.fit(frame, formula="y ~ x + kind", by="shop", model=model)
    run.save(tmp_path / "shops.regstudio")
    opened = regstudio.open_project(tmp_path / "shops.regstudio").default_run
    pd.testing.assert_frame_equal(opened.predict(frame[:8]), run.predict(frame[:8]))
    pd.testing.assert_frame_equal(opened.coefficients, run.coefficients)
    damaged = replace(run.run, groups=(replace(run.run.groups[0], level="absent"),))
    regstudio.Result(damaged, 1).save(tmp_path / "damaged.regstudio")
    with pytest.raises(InputError):
        regstudio.open_project(tmp_path / "damaged.regstudio")


def test_script_and_report_cover_every_group(tmp_path):
    frame = make_sales().assign(shop=lambda table: table.shop.str[1:].astype(int))
    frame.to_csv(tmp_path / "sales.csv", index=False)
    run = regstudio.fit(tmp_path / "sales.csv", formula="y ~ x + kind", by="shop", exclude=[2], test_size=0.2)
    run.report(tmp_path / "fit.py")
    subprocess.run([sys.executable, "fit.py", "--output", "out.csv"], cwd=tmp_path, check=True)
    output = pd.read_csv(tmp_path / "out.csv")
    assert len(output) == len(frame) - 1
    assert_allclose(output.prediction, run.run.predicted[output.row - 1])
    run.report(tmp_path / "report.html")
    run.report(tmp_path / "brief.html", brief=True)
    assert "For shop = 2: " in (tmp_path / "brief.html").read_text(encoding="utf-8")
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(title in text for title in ("differs by shop", "Scores by group", "Checks by group"))


def test_influence_nested_tests_and_calibration_cover_every_group():
    frame = make_sales()
    run, larger = (regstudio.fit(frame, formula=text, by="shop", cv=0) for text in ("y ~ x", "y ~ x + kind"))
    subset = frame[frame.shop == "s02"]
    expected, expected_larger = (
        regstudio.fit(subset, formula=text, cv=0) for text in ("y ~ x", "y ~ x + kind")
    )
    influence = run.get_influence()
    assert influence.shop.tolist() == frame.shop.tolist()
    assert_allclose(influence.leverage[subset.index], expected.get_influence().leverage)
    assert_allclose(run.compute_anova(larger).p_value[2], expected.compute_anova(expected_larger).p_value)
    with pytest.raises(InputError, match="same 'by'"):
        run.compute_anova(expected_larger)
    assert_allclose(
        run.invert_prediction(2.6, at={"shop": "s02"}).estimate,
        expected.invert_prediction(2.6).estimate,
        equal_nan=False,
    )
    with pytest.raises(InputError, match="samples' shop"):
        run.invert_prediction(2.6)


def test_two_stage_fits_get_no_chow_test():
    frame = make_sales().assign(nudge=lambda table: table.x + table.w)
    run = regstudio.fit(frame, formula="y ~ x", by="shop", endogenous=["x"], instruments=["nudge"])
    assert run.group_test["method"] == "held_out"


def test_a_separated_group_is_left_out_of_the_coefficient_tests():
    frame = make_sales()
    frame["event"] = frame.event.where(frame.shop != "s00", (frame.x > 5).astype(int))
    run = regstudio.fit(frame, formula="event ~ x", by="shop", cv=0)
    assert [test["df"] for test in run.to_dict()["group_term_tests"]] == [1, 1]
    assert "(separation)" in run.format_summary()


def test_threshold_needs_two_classes():
    with pytest.raises(InputError, match="threshold needs"):
        regstudio.fit(make_sales(), formula="y ~ x", threshold=0.3)


def test_calibration_report_uses_the_chosen_group_and_predictor(tmp_path):
    project_path, report_path = tmp_path / "sales.regstudio", tmp_path / "report.html"
    regstudio.fit(make_sales(), formula="y ~ w + x", by="shop", cv=0).save(project_path)
    options = ["--predictor", "x", "--at", "shop=s02", "--report", str(report_path)]
    assert main(["calibrate", str(project_path), "2.6", *options]) == 0
    assert "x read back from y" in report_path.read_text(encoding="utf-8")


def test_class_missing_from_a_group_is_reported():
    frame = make_sales(row_count=60).assign(grade=np.random.default_rng(1).choice(list("abcd"), 180))
    options = {"formula": "grade ~ x", "model": "multinomial", "by": "shop"}
    assert not regstudio.fit(frame, **options).warnings
    frame = frame[(frame.shop != "s01") | (frame.grade != "c")]
    assert regstudio.fit(frame, **options).warnings == [
        "No training row has grade = c for shop = s01, so the predicted probability of that class is 0 there."
    ]
