import json
import runpy
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import load_workbook

import regstudio
from regstudio.cli.app import main
from regstudio.core.errors import InputError
from regstudio.models.registry import list_models
from regstudio.solvers.survival.concordance import compute_concordance, compute_concordance_losses
from regstudio.solvers.survival.partial_likelihood import PartialLikelihood
from regstudio.solvers.survival.risk_sets import CensoredTimes, RiskSets
from tests.reference.test_survival import CASES, TRIAL_PATH

TRIAL = pd.read_csv(TRIAL_PATH)
PLAIN = CASES["fits"]["plain"]
# Each row is a time, an event flag, a stratum, a weight and a score. The small ranges force ties.
ROWS = st.lists(
    st.tuples(st.integers(0, 4), st.booleans(), st.integers(0, 1), st.integers(1, 3), st.integers(-2, 2)),
    min_size=1,
    max_size=14,
)


def fit_trial(frame=TRIAL, **options):
    return regstudio.fit(frame, **(PLAIN["options"] | {"cv": 0} | options))


def get_check(result, check_id):
    return next(check for check in result.to_dict()["checks"] if check["id"] == check_id)


def build_risk_sets(rows):
    times, events, strata, weights, scores = map(np.array, zip(*rows, strict=True))
    return RiskSets(CensoredTimes(1.0 * times, events, strata, 1.0 * weights)), 1.0 * scores


@given(ROWS)
def test_concordance_equals_the_count_over_all_pairs(rows):
    pairs = [
        (first[3] * second[3], (1 + np.sign(first[4] - second[4])) / 2)
        for first in rows
        for second in rows
        if first[1] and first[2] == second[2] and (first[0], False) < (second[0], not second[1])
    ]
    risk_sets, scores = build_risk_sets(rows)
    expected = np.average([p[1] for p in pairs], weights=[p[0] for p in pairs]) if pairs else np.nan
    assert compute_concordance(risk_sets, scores) == pytest.approx(expected, nan_ok=True)
    mean_loss = np.average(compute_concordance_losses(risk_sets, scores), weights=[row[3] for row in rows])
    assert mean_loss == pytest.approx(1 - expected if pairs else 0.5)


@given(ROWS, st.sampled_from([1.0, 900.0]))
def test_loglik_equals_efrons_definition_without_overflow(rows, scale):
    from scipy.special import logsumexp

    expected = 0.0
    for time, stratum in {(row[0], row[2]) for row in rows if row[1]}:
        at_risk = np.array([row for row in rows if row[2] == stratum and row[0] >= time], float)
        is_tied, weights, eta = (
            (at_risk[:, 0] == time) & (at_risk[:, 1] == 1),
            at_risk[:, 3],
            scale * at_risk[:, 4],
        )
        fractions = np.arange(is_tied.sum()) / is_tied.sum()
        sums = [logsumexp(eta, b=weights * (1 - fraction * is_tied)) for fraction in fractions]
        expected += weights[is_tied] @ eta[is_tied] - weights[is_tied].mean() * sum(sums)
    risk_sets, scores = build_risk_sets(rows)
    assert PartialLikelihood(risk_sets, scale * scores[risk_sets.order]).loglik == pytest.approx(
        expected, abs=1e-9
    )


@pytest.mark.parametrize(
    ("censored", "event", "event_value"),
    [
        (False, True, None),
        (1, 2, None),
        ("Alive", "Dead", None),
        ("censored", "burst", None),
        ("No", "Yes", None),
        ("b", "a", "a"),
        (1, 0, 0),
    ],
)
def test_every_event_coding_gives_the_same_fit(censored, event, event_value):
    result = fit_trial(TRIAL.assign(died=np.where(TRIAL["died"], event, censored)), event_value=event_value)
    np.testing.assert_allclose(result.coefficients["estimate"], PLAIN["estimate"], rtol=1e-6)


def test_fit_ignores_the_row_order_and_the_units():
    frame = TRIAL.sort_values("months").assign(
        months=lambda f: f["months"] * 1e-9, age=lambda f: f["age"] + 1e7
    )
    result = fit_trial(frame, cv=5)
    np.testing.assert_allclose(result.coefficients["se"], PLAIN["se"], rtol=1e-6)
    assert result.validation["scheme"] == "kfold"


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"died": 0}, {}, "no events"),
        ({"died": TRIAL["died"] + 1}, {"filter": "died == 1"}, "no events"),
        ({"months": TRIAL["months"] - 3}, {}, "cannot be negative"),
        ({"months": pd.to_datetime(TRIAL["months"], unit="D")}, {}, "holds dates"),
        ({"died": np.where(TRIAL["died"], "a", "b")}, {}, "Choose the event value"),
        ({"died": TRIAL["died"] * TRIAL["stage"]}, {}, "Choose the event value"),
        ({"died": TRIAL["weight"]}, {}, "too many distinct"),
        ({}, {"event_value": "dead"}, "no value 'dead'"),
        ({}, {"event": None, "model": "cox"}, "needs an event column"),
        ({}, {"event": None, "strata": "site"}, "Strata need an event column"),
        ({"site": np.arange(len(TRIAL))}, {"strata": "site"}, "stratum of its own"),
        ({}, {"formula": "months ~ age + died"}, "is the event column"),
        ({}, {"formula": "log(months) ~ age"}, "order of the times"),
        ({}, {"select": "aic"}, "censored times"),
        ({}, {"na_action": "multiple"}, "censored times"),
        ({}, {"target_type": "continuous"}, "censored times"),
        ({}, {"metric": "rmse"}, "use one of concordance"),
    ],
)
def test_invalid_input_is_named(changes, options, message):
    with pytest.raises(InputError, match=message):
        fit_trial(TRIAL.assign(**changes), **options)


def test_no_other_model_accepts_censored_times():
    for spec in list_models():
        if spec.id not in ("mean", "cox"):
            with pytest.raises(InputError, match="censored times"):
                fit_trial(model=spec.id)


@pytest.mark.parametrize("values", [1 - TRIAL["died"], -TRIAL["months"].rank(method="first")])
def test_monotone_likelihood_names_the_predictor(values, tmp_path):
    frame = TRIAL.assign(months=TRIAL["months"].rank(method="first"), cause=values)
    result = fit_trial(frame, formula="months ~ age + cause", cv=3)
    assert "cause" in result.warnings[0] and "monotone likelihood" in result.warnings[0]
    assert get_check(result, "separation")["message"].startswith("cause")
    result.report(tmp_path / "report.html")


def test_violated_proportional_hazards_is_flagged_and_fixed_by_strata():
    assert get_check(fit_trial(formula="months ~ age + stage"), "proportional_hazards")["level"] == "warn"
    stratified = fit_trial(formula="months ~ age", params={"strata": "stage"})
    assert get_check(stratified, "proportional_hazards")["level"] == "ok"


def test_repeated_subjects_warn_only_if_their_times_are_related():
    assert get_check(fit_trial(), "grouped_rows")["level"] == "ok"
    related = TRIAL.assign(months=TRIAL["months"] * (1 + 9 * (TRIAL["family"] % 2)))
    assert get_check(fit_trial(related), "grouped_rows")["level"] == "warn"


def test_effects_are_hazard_ratios():
    result = fit_trial()
    expected = np.exp(result.coefficients[["estimate", "ci_low", "ci_high"]])
    contrasts = result.compute_contrasts("arm", adjust="none").set_index("contrast")
    np.testing.assert_allclose(contrasts.loc["high / control", expected.columns], expected.loc["arm[high]"])
    np.testing.assert_allclose(
        result.compute_slopes("age").loc[0, expected.columns], expected.loc["age"], 1e-6
    )
    ratio = np.exp(10 * PLAIN["estimate"][2])
    assert any(f"hazard ratio {ratio:.3g}" in finding["text"] for finding in result.list_findings())


def test_undefined_survival_predictions_have_notes():
    rows = TRIAL.head(3).assign(site=["east", "north", "moon"], age=[60, -200, 60])
    predicted = fit_trial(strata="site").predict(rows, times=[0, 500])
    assert predicted["prediction"].notna().all() and predicted["survival[500]"].isna().all()
    assert predicted["survival[0]"].tolist()[:2] == [1, 1]
    assert predicted["median_survival"].isna().tolist() == [False, True, True]
    assert "median survival is beyond" in predicted["note"][1] and "stratum" in predicted["note"][2]
    with pytest.raises(InputError, match="non-negative"):
        fit_trial().predict(rows, times=[-1])


def test_comparison_is_saved_reported_and_predicted_from_the_command_line(tmp_path, capsys):
    project, output = tmp_path / "trial.regstudio", tmp_path / "predicted.csv"
    options = ["--formula", PLAIN["options"]["formula"], "--event", "died", "--strata", "site"]
    main(["compare", str(TRIAL_PATH), *options, "--json", "--save", str(project)])
    scores = {run["model"]: run["metrics"]["cv"] for run in json.loads(capsys.readouterr().out)["runs"]}
    assert scores["mean"] == {"concordance": 0.5} and list(scores) == ["cox", "mean"]
    main(["predict", str(project), str(TRIAL_PATH), "--times", "3,10", "--output", str(output)])
    expected = np.array(CASES["fits"]["strata"]["survival"])[:, :2]
    np.testing.assert_allclose(pd.read_csv(output, nrows=6)[["survival[3]", "survival[10]"]], expected, 1e-6)
    regstudio.open_project(project).report(tmp_path / "report.xlsx", row_sheets=True)
    workbook = load_workbook(tmp_path / "report.xlsx", data_only=True)
    assert "relative risk" in [cell.value for cell in workbook["Fitted rows"][1]]
    calculator = {row[0]: row[2] for row in workbook["Calculator"].values}
    inputs = pd.DataFrame([{name: calculator[name] for name in ("arm", "age", "marker")} | {"site": "east"}])
    risk = regstudio.open_project(project).best.predict(inputs)["prediction"][0]
    assert calculator["Relative risk (1 for an average row)"] == pytest.approx(risk)


@pytest.mark.parametrize("name", ["two_strata", "fractional_weights", "offset"])
def test_exported_script_reproduces_the_fit(name, tmp_path, capsys, monkeypatch):
    result = fit_trial(TRIAL_PATH, cv=3, **CASES["fits"][name]["options"])
    result.report(tmp_path / "script.py")
    monkeypatch.setattr(sys, "argv", ["script.py", str(TRIAL_PATH), "--output", str(tmp_path / "out.csv")])
    runpy.run_path(str(tmp_path / "script.py"), run_name="__main__")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv")["prediction"], result.run.predicted, 1e-5)
    assert (
        f"cross-validated: concordance {result.metrics['cv']['concordance']:.6g}" in capsys.readouterr().out
    )


def test_one_model_per_group_matches_r(tmp_path, capsys):
    """R: coxph per site, and the anova of strata(site) as an added term and as an interaction."""
    run = regstudio.fit(TRIAL_PATH, formula="months ~ age + log(marker)", event="died", by="site", cv=0)
    assert run.coefficients.estimate["west"].tolist() == pytest.approx([0.00394704981, 0.21308163079])
    assert (run.group_test["statistic"], run.group_test["df"]) == (pytest.approx(9.33206819), (4,))
    assert run.metrics["train"]["concordance"] == pytest.approx(0.605449507)
    run.report(tmp_path / "script.py")
    runpy.run_path(str(tmp_path / "script.py"))["analyse"](TRIAL_PATH)
    assert "0.6054" in capsys.readouterr().out.partition("RegStudio")[0]


def test_a_group_without_events_keeps_the_event_coding():
    frame = TRIAL.assign(died=np.where(TRIAL.site == "east", 1, TRIAL.died + 1))
    assert list(fit_trial(frame, by="site").failed_groups) == ["east"]
