"""Absorbed effects, clusters and instruments: properties, messages, and the rest of the product."""

import runpy

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.pandas_conversion import to_frame
from regstudio.data.samples import load_sample
from regstudio.engine.comparison.compare import Skipped, compare
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.fit import fit
from regstudio.export.script import generate_script
from regstudio.report.brief import build_brief_sections
from regstudio.report.options import ReportChoices

POISSON = {"model": "glm", "params": {"family": "poisson"}}
INSTRUMENTS = {"formula": "y ~ x + price", "endogenous": ["price"], "instruments": ["z", "kind"]}
OPTIONS = {
    "absorbed": {"formula": "y ~ x + kind + size", "absorb": ["firm", "year"], "cluster": ["firm"]},
    "log": {"formula": "log(w) ~ x * kind", "absorb": ["firm"], "test_size": 0.2},
    "poisson": {"formula": "count ~ x + offset(log(w))", "absorb": ["firm", "year"], **POISSON},
    "instrumented": {**INSTRUMENTS, "weights": "w"},
    "both": {**INSTRUMENTS, "absorb": ["firm", "year"], "cluster": ["firm", "year"]},
}


def make_panel(seed=0, row_count=200, firm_count=25):
    rng = np.random.default_rng(seed)
    firm, year = rng.integers(firm_count, size=row_count), rng.integers(6, size=row_count)
    x, z, noise, error = rng.normal(size=(4, row_count))
    effect, price = 2 * rng.normal(size=firm_count)[firm] + year / 3, z + error + rng.normal(size=row_count)
    columns = {"x": x, "z": z, "noise": noise, "price": price, "y": x - price + effect + error}
    return pd.DataFrame(columns).assign(
        firm=[f"f{code}" for code in firm],
        year=2000 + year,
        size=np.sqrt(firm),
        kind=rng.choice(list("abc"), row_count),
        w=rng.uniform(0.5, 2, row_count),
        count=rng.poisson(np.exp(1 + x / 3 + effect / 5)) * (firm > 0),
    )


@pytest.mark.parametrize("seed", range(6))
def test_absorbing_equals_dummies_in_sparse_and_disconnected_panels(seed):
    table = make_panel(seed, 120, 40)
    table["year"] += 10 * (table["size"] > 4)
    table["region"] = table["size"].astype(int)
    absorb = ["year", "firm", "region"][: 1 + seed % 3]
    absorbed = regstudio.fit(table, formula="y ~ x", absorb=absorb, weights="w", cv=0)
    formula = "y ~ x + " + " + ".join(f"C({name})" for name in absorb)
    dummies = regstudio.fit(table, formula=formula, weights="w", cv=0)
    columns = ["estimate", "se", "p_value"]
    np.testing.assert_allclose(
        absorbed.coefficients.loc["x", columns], dummies.coefficients.loc["x", columns]
    )
    np.testing.assert_allclose(absorbed.run.predicted, dummies.run.predicted, atol=1e-8)


def test_effects_and_cross_validation_equal_those_of_dummies():
    table = make_panel(firm_count=10)
    absorbed = regstudio.fit(table, formula="y ~ x + kind", absorb=["firm", "year"])
    dummies = regstudio.fit(table, formula="y ~ x + kind + firm + C(year)")
    np.testing.assert_allclose(absorbed.run.cv_predicted, dummies.run.cv_predicted, atol=1e-8)
    for method in ("compute_marginal_means", "compute_contrasts"):
        actual, expected = (getattr(run, method)("kind")[["estimate", "se"]] for run in (absorbed, dummies))
        np.testing.assert_allclose(actual, expected, rtol=1e-7)


def test_a_new_level_gets_the_average_effect_and_a_wider_interval():
    table = make_panel()
    result = regstudio.fit(table, formula="y ~ x", absorb=["firm"])
    known, new = result.predict(table), result.predict(table.assign(firm="new"))
    assert new["prediction"].mean() == pytest.approx(table["y"].mean())
    assert ((new["upper"] - new["lower"]) > (known["upper"] - known["lower"])).all()


def test_poisson_predicts_zero_for_a_level_without_counts():
    table = make_panel()
    result = regstudio.fit(table, formula="count ~ x", absorb=["firm"], cv=0, **POISSON)
    expected = regstudio.fit(table[table["firm"] != "f0"], formula="count ~ x + firm", cv=0, **POISSON)
    columns = ["estimate", "se"]
    np.testing.assert_allclose(
        result.coefficients.loc["x", columns], expected.coefficients.loc["x", columns], 1e-6
    )
    assert result.run.predicted[table["firm"] == "f0"].max() < 1e-9
    assert result.predict(table.assign(firm="new"))["prediction"].sum() > 0


def test_clusters_leave_the_folds_alone():
    plain, clustered = (regstudio.fit(make_panel(), formula="y ~ x", cluster=c).run for c in ([], ["firm"]))
    np.testing.assert_array_equal(plain.cv_predicted, clustered.cv_predicted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"absorb": ["noise"]}, "'noise' is unique per row"),
        ({"cluster": ["noise"]}, "'noise' is unique per row"),
        ({"cluster": ["year"], "filter": "year == 2001"}, "Too few clusters: 'year'"),
        ({"cluster": ["year", "firm", "kind"]}, "one or two columns"),
        ({"cluster": ["firm"], "params": {"covariance": "hc3"}}, "both hc3 and clustered"),
        (
            {"formula": "y ~ size", "absorb": ["firm"]},
            "'size' is constant within the absorbed levels of 'firm'",
        ),
        ({"endogenous": ["price"]}, "Too few instruments: 0"),
        ({"endogenous": ["price", "x"], "instruments": ["z"]}, "Too few instruments: 1 for 2"),
        ({"endogenous": ["price"], "instruments": ["size"], "absorb": ["firm"]}, "constant within.*'size'"),
        ({"instruments": ["z"]}, "no endogenous predictor"),
        ({"endogenous": ["price"], "instruments": ["x"]}, "'x' is an instrument"),
        ({"absorb": ["firm"], "model": "forest"}, "cannot absorb 'firm'"),
        ({"absorb": ["firm"], "model": "glm"}, "family is poisson"),
        ({"cluster": ["firm"], "model": "huber"}, "no standard errors to cluster"),
        ({**INSTRUMENTS, "model": "ridge"}, "cannot use instruments"),
        ({"absorb": ["firm"], "select": "aic"}, "selection of predictors"),
    ],
)
def test_errors_name_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        regstudio.fit(make_panel(), **{"formula": "y ~ x + price", **options})


def test_warnings_name_the_cause():
    result = regstudio.fit(make_panel(), formula="y ~ x + size", absorb=["firm"], cluster=["year"])
    assert np.isnan(result.coefficients.loc["size", "estimate"])
    assert result.compute_slopes("x")["estimate"].item() == pytest.approx(
        result.coefficients.loc["x", "estimate"]
    )
    with pytest.raises(InputError, match="'size' is constant within"):
        result.compute_slopes("size")
    text = " ".join(result.run.warnings)
    assert "'size' is constant within the absorbed levels of 'firm'" in text
    assert "only 6 groups in 'year'" in text


@pytest.mark.parametrize(
    ("endogenous", "instruments", "expected"),
    [(["price"], ["z"], "ok"), (["price"], ["noise"], "warn"), (["price", "cost"], ["z", "noise"], "warn")],
)
def test_weak_instruments_check(endogenous, instruments, expected):
    # `z` alone predicts both endogenous columns, which only the conditional F reveals.
    table = make_panel().assign(cost=lambda table: table["z"] + table["x"])
    run = regstudio.fit(table, "y", features=endogenous, endogenous=endogenous, instruments=instruments).run
    assert {check.id: check.level for check in run_checks(run, Task())}["weak_instruments"] == expected


@pytest.mark.parametrize("roles", [{"absorb": ["firm"]}, {"cluster": ["firm"]}, INSTRUMENTS])
def test_remedies_and_comparisons_keep_the_roles(roles):
    table = make_panel(row_count=400).assign(y=lambda table: table["y"] + np.exp(1.5 * table["x"]))
    run = regstudio.fit(table, **{"formula": "y ~ x + price", **roles}).run
    fixes = [fix for check in run_checks(run, Task()) for fix in check.fixes]
    assert fixes
    for fix in fixes:
        refit = fit(run.dataset, fix.request, Task())
        assert (refit.request.model, refit.request.instruments) == ("ols", run.request.instruments)
        assert refit.request.absorb == run.request.absorb
    results = compare(run.dataset, run.request, ["ols", "gam", "tree"], Task())
    assert {result.model for result in results if isinstance(result, Skipped)} == {"gam", "tree"}


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_project_and_script_reproduce_the_predictions(options, tmp_path):
    table, path = make_panel(), tmp_path / "panel.csv"
    table.loc[:2, "firm"] = ["single a", "single b", None]
    table.to_csv(path, index=False)
    result = regstudio.fit(path, **options)
    result.save(tmp_path / "panel.regstudio")
    reopened, rows = regstudio.open_project(tmp_path / "panel.regstudio"), table.replace("f3", "new")
    pd.testing.assert_frame_equal(reopened.predict(rows), result.predict(rows))
    (tmp_path / "script.py").write_text(generate_script(result.run, ReportChoices()), encoding="utf-8")
    script = runpy.run_path(str(tmp_path / "script.py"))
    actual = script["analyse"](path)
    np.testing.assert_allclose(actual["prediction"], result.run.predicted[actual["row"] - 1], 1e-6, 1e-8)
    train, (fold, *_) = result.run.rows.train, result.run.rows.folds.assignment == 0
    held_out = script["fit_and_predict"](script["read"](path), train[~fold], train[fold])
    np.testing.assert_allclose(held_out, result.run.cv_predicted[0, fold], 1e-6, 1e-8)


@pytest.mark.parametrize("name", ["poisson", "both"])
def test_report_has_the_sections(name, tmp_path):
    regstudio.fit(make_panel(), **OPTIONS[name]).report(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Fixed effects of firm" in text
    assert ("Wu–Hausman" in text and "First stage: price" in text) == (name == "both")


def test_a_balanced_panel_of_many_levels_equals_double_demeaning():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(30_000, 2)), columns=["x", "y"])
    table["firm"], table["year"] = np.divmod(rng.permutation(30_000), 3)
    x, y = (
        values
        - sum(values.groupby(table[name]).transform("mean") for name in ("firm", "year"))
        + values.mean()
        for values in (table["x"], table["y"])
    )
    slope = x @ y / (x @ x)
    se = np.sqrt(((y - slope * x) ** 2).sum() / (30_000 - 10_003) / (x @ x))
    result = regstudio.fit(table, formula="y ~ x", absorb=["firm", "year"], cv=0)
    np.testing.assert_allclose(result.coefficients.loc["x", ["estimate", "se"]], [slope, se])


def test_each_group_keeps_the_roles(tmp_path):
    table = make_panel(row_count=300)
    options = {**INSTRUMENTS, "instruments": ["z"], "absorb": ["firm"], "cluster": ["firm"], "cv": 0}
    result = regstudio.fit(table, by="kind", **options)
    expected = regstudio.fit(table[table["kind"] == "a"], **options)
    pd.testing.assert_frame_equal(result.groups["a"].coefficients, expected.coefficients)
    assert result.to_dict()["instruments"] == ["z"]
    result.report(tmp_path / "report.html")


def test_two_stage_least_squares_is_not_compared_with_the_mean(tmp_path):
    result = regstudio.fit(
        to_frame(load_sample("demand")), "quantity", endogenous=["price"], instruments=["freight_cost"]
    )
    run = result.run
    check_ids = {check.id for check in run_checks(run, Task())}
    assert "weak_instruments" in check_ids and not check_ids & {"no_better_than_mean", "overfit"}
    result.report(tmp_path / "report.html")
    for text in (
        (tmp_path / "report.html").read_text(encoding="utf-8"),
        repr(build_brief_sections(run, [], Task())),
    ):
        assert "estimates a causal effect" in text
        assert "better than" not in text
