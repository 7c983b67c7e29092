import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import regstudio
from regstudio import InputError
from regstudio.cli.app import main
from regstudio.engine.evaluation.two_sample import ScoredSample, compute_increase_p_value
from tests.evaluation_tables import SCENARIOS, simulate_table


def fit_scenario(scenario, frame, **options):
    return regstudio.fit(frame, "y", features=["a", "b"], **SCENARIOS[scenario] | options)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def old(rng):
    return simulate_table("amount", 300, rng)


@pytest.fixture
def new(old, rng):
    return simulate_table("amount", 120, rng)


@pytest.mark.parametrize("scenario", [name for name in SCENARIOS if name != "forest"])
def test_refit_is_rare_without_a_change_and_usual_with_one(scenario, rng):
    verdicts = {False: [], True: []}
    for _ in range(8):
        run = fit_scenario(scenario, simulate_table(scenario, 500, rng))
        for has_changed, values in verdicts.items():
            values.append(run.evaluate_rows(simulate_table(scenario, 300, rng, has_changed)).verdict)
    assert verdicts[False].count("refit") <= 1 and verdicts[True].count("refit") >= 7


@pytest.mark.parametrize("scale", [0.8, 1.0, 1.3, 1.7])
def test_p_value_approximates_the_permutation_test(scale, rng):
    values = rng.normal(size=200) ** 2, scale * rng.normal(size=25) ** 2
    reference, later = (ScoredSample(part, part, np.ones(len(part))) for part in values)
    expected = stats.permutation_test(
        values, lambda _, part, axis: part.mean(axis), alternative="greater", vectorized=True, rng=rng
    ).pvalue
    monte_carlo_error = np.sqrt(expected * (1 - expected) / 9_999)
    actual = compute_increase_p_value(reference, values[0], later, values[1])
    assert actual == pytest.approx(expected, abs=0.1 * expected + 4 * monte_carlo_error)


def test_scores_coverage_and_drift_match_their_definitions(old, new):
    new = new.assign(a=new.a + 1, y=new.y + 1, weight=np.arange(1, 121))
    run = fit_scenario("amount", old.assign(weight=np.arange(300) % 120 + 1), weights="weight")
    evaluation, predicted = run.evaluate_rows(new, level=0.8), run.predict(new, level=0.8)
    expected_rmse = metrics.root_mean_squared_error(new.y, predicted.prediction, sample_weight=new.weight)
    assert evaluation.scores["new"]["rmse"] == pytest.approx(expected_rmse)
    assert evaluation.coverage == pytest.approx(new.y.between(predicted.lower, predicted.upper).mean())
    assert evaluation.drift.set_index("name").has_drifted.to_dict() == {"a": True, "b": False}
    assert evaluation.drift.distance[0] == pytest.approx(stats.ks_2samp(old.a, new.a).statistic)


def test_drift_alone_is_no_reason_to_refit_but_a_shifted_target_is(old, new):
    run = fit_scenario("amount", old)
    assert run.evaluate_rows(old.assign(a=old.a + 1, y=old.y + 1)).verdict == "keep"
    assert "bias" in run.evaluate_rows(new.assign(y=new.y + 0.5)).to_dict()["reasons"]
    assert run.evaluate_rows(new[:3]).verdict == "inconclusive"


@pytest.mark.parametrize("scenario", ["binary", "classes"])
def test_log_loss_matches_scikit_learn(scenario, rng):
    run, later = fit_scenario(scenario, simulate_table(scenario, 300, rng)), simulate_table(scenario, 90, rng)
    predicted = run.predict(later)
    probabilities = predicted.prediction if scenario == "binary" else predicted.filter(like="probability[")
    assert run.evaluate_rows(later).scores["new"]["log_loss"] == pytest.approx(
        metrics.log_loss(later.y, probabilities)
    )


def test_concordance_matches_its_definition(rng):
    run, later = (
        fit_scenario("survival", simulate_table("survival", 300, rng)),
        simulate_table("survival", 90, rng),
    )
    risks, times = run.predict(later).prediction.to_numpy(), later.y.to_numpy()
    is_comparable = (times[:, None] < times) & (later.event.to_numpy()[:, None] == 1)
    expected = (risks[:, None] > risks)[is_comparable].mean()
    assert run.evaluate_rows(later).scores["new"]["concordance"] == pytest.approx(expected)


@pytest.mark.parametrize("export", ["appended", "shuffled", "rolling", "restamped", "revised"])
def test_training_rows_do_not_change_the_score(export, old, new):
    old, new = old.assign(exported="January"), new.assign(exported="February")
    run = fit_scenario("amount", old, model="knn")
    copies = {
        "rolling": old[100:],
        "restamped": old.assign(exported="February"),
        "revised": old.assign(y=old.y + (old.index % 10 == 0)),
    }.get(export, old)
    table = pd.concat([copies, new], ignore_index=True)
    evaluation = run.evaluate_rows(table.sample(frac=1, random_state=0) if export == "shuffled" else table)
    assert evaluation.to_dict()["rows"]["in_training"] == len(copies)
    assert evaluation.scores["new"] == pytest.approx(run.evaluate_rows(new).scores["new"])


def test_rows_that_match_by_chance_are_new(rng):
    frame = pd.DataFrame(rng.integers(0, 2, (900, 3)), columns=["a", "b", "y"])
    run = fit_scenario("binary", frame[:600])
    for start, copy_count in ((600, 0), (0, 600), (400, 200)):
        assert run.evaluate_rows(frame[start:]).to_dict()["rows"]["in_training"] == copy_count


def test_every_row_is_accounted_for(old, new):
    run = regstudio.fit(old, "y", filter="a > -1", cv=0)
    new.loc[:29, "a"], new.loc[:4, "y"], new.loc[5:9, "b"], new.loc[10:29, "region"] = 0, None, None, "abroad"
    document, filtered_count = run.evaluate_rows(new).to_dict(), (new.a <= -1).sum()
    assert list(document["rows"].values()) == [120, 90 - filtered_count, 0, filtered_count, 5, 5, 20]
    assert document["reasons"] == ["unpredictable_rows"]


def test_new_subjects_are_compared_with_folds_that_hold_out_subjects(rng):
    frame, formula = simulate_table("subjects", 400, rng), "y ~ a + b + (1 | subject)"
    evaluation = regstudio.fit(frame, formula=formula).evaluate_rows(
        frame.assign(subject="new " + frame.subject, a=frame.a + 0.1, y=frame.y + 0.1)
    )
    expected = regstudio.fit(frame, formula=formula, group="subject").metrics["cv"]["rmse"]
    assert (evaluation.verdict, evaluation.scores["cv"]["rmse"]) == ("keep", pytest.approx(expected))


def test_exact_fit_is_kept():
    frame = pd.DataFrame({"x": np.arange(200) / 7}).eval("y = 3 * x + 1")
    assert regstudio.fit(frame[:100], "y").evaluate_rows(frame[100:]).verdict == "keep"


def test_invalid_tables_are_refused(old, new):
    run = fit_scenario("amount", old)
    for table, message in (
        (old, "no new rows"),
        (new.drop(columns="y"), "lack 'y'"),
        (new.drop(columns="a"), "lack the column 'a'"),
        (new.assign(y=np.nan), "120 have no value of 'y'"),
    ):
        with pytest.raises(InputError, match=message):
            run.evaluate_rows(table)


@pytest.mark.parametrize("start", [0, 250, 300])
def test_refit_uses_each_row_once(start, old, new):
    frame = pd.concat([old, new], ignore_index=True)
    refit = fit_scenario("amount", old).evaluate_rows(frame[start:]).refit_runs()
    expected = np.linalg.lstsq(frame[["a", "b"]].assign(one=1), frame.y)[0][:2]
    assert refit.best.coefficients.estimate[["a", "b"]].to_numpy() == pytest.approx(expected)
    assert [result.run.dataset.row_count for result in refit.runs] == [300, 420]


@pytest.mark.parametrize("scenario", ["amount", "binary", "classes", "survival", "by"])
def test_refit_names_the_effect_that_moved(scenario, rng):
    run = fit_scenario(scenario, simulate_table(scenario, 600, rng))
    refit = run.evaluate_rows(simulate_table(scenario, 600, rng, has_changed=True)).refit_runs("new")
    assert {effect["predictor"] for effect in refit.changes["effects"] if effect["has_moved"]} == {"b"}
    assert "Effects that moved" in refit.format_summary()


def test_table_operations_are_replayed(rng):
    frame = simulate_table("amount", 1200, rng).assign(week=np.arange(1200) // 10)
    options = {"by": ["week"], "values": dict.fromkeys("aby", "sum")}
    run = fit_scenario("amount", regstudio.load(frame[:800]).aggregate_rows(**options))
    expected = run.evaluate_rows(frame[800:].groupby("week")[["a", "b", "y"]].sum()).scores["new"]
    evaluation = run.evaluate_rows(frame[800:])
    assert evaluation.scores["new"] == pytest.approx(expected)
    assert evaluation.refit_runs().best.run.dataset.row_count == 120


def test_command_scores_reports_and_refits(old, rng, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old.to_csv("january.csv", index=False)
    simulate_table("amount", 200, rng, has_changed=True).to_csv("february.csv", index=False)
    fit_scenario("amount", "january.csv").save("sales.regstudio")
    command = ["evaluate", "sales.regstudio", "february.csv"]
    assert main([*command, "--report", "check.html", "--section", "evaluation"]) == 0
    assert "Refit the model" in capsys.readouterr().out and "Refit the model" in (
        tmp_path / "check.html"
    ).read_text("utf-8")
    assert main([*command, "--refit"]) == main([*command, "--save", "february.csv"]) == 2
    assert main([*command, "--refit", "--save", "sales.regstudio", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["refit"]["effects"][0]["predictor"] == "b"
    project = regstudio.open_project("sales.regstudio")
    assert (
        project.best.run.previous_run_id == project.runs[0].run.id
        and project.best.run.dataset.row_count == 500
    )
    project.report("refit.html", sections=["changes"])
    assert "Effects that moved" in (tmp_path / "refit.html").read_text("utf-8")
