"""Series and repeated subjects: their detection, folds, scores and checks."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, TimeSeriesSplit

import regstudio
from regstudio.api.tables import as_dataset
from regstudio.cli.app import main
from regstudio.core.task import Task
from regstudio.data.samples import SAMPLES, load_sample
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.fit import fit
from regstudio.engine.fit_context import FitContext
from regstudio.engine.model_selection.subject_validation import find_subject_column
from regstudio.engine.request import Request
from regstudio.export.script import generate_script
from regstudio.project.rerun import reload_and_rerun
from regstudio.report.options import ReportChoices
from regstudio.session.draft import has_same_data
from regstudio.session.draft_preview import build_preview


def build_series(row_count=200, seed=0, coefficient=1.0, frequency="D"):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=row_count)
    y = lfilter([1], [1, -coefficient], rng.normal(size=row_count)) + 0.2 * x
    return pd.DataFrame(
        {"date": pd.date_range("2000-01-03", periods=row_count, freq=frequency), "x": x, "y": y}
    )


def build_transactions(row_count=600, seed=0, trend=0.0):
    rng = np.random.default_rng(seed)
    days, x = np.sort(rng.integers(0, 365, row_count)), rng.normal(size=row_count)
    y = x + trend * days / 365 + rng.normal(size=row_count)
    return pd.DataFrame({"date": pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D"), "x": x, "y": y})


def build_subjects(name="patient", label_format=None, subject_count=40, visit_count=6, effect=2.0, seed=0):
    """Shuffled rows. `trait` is constant per subject, so a flexible model recognizes subjects by it."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat(np.arange(subject_count), visit_count))
    x, trait = rng.normal(size=len(codes)), rng.normal(size=subject_count)[codes]
    y = x + effect * rng.normal(size=subject_count)[codes] + rng.normal(size=len(codes))
    labels = [label_format(code) for code in codes] if label_format else codes + 100
    return pd.DataFrame({name: labels, "trait": trait, "x": x, "y": y})


def format_letters(code):
    return "".join(chr(97 + int(digit)) for digit in f"{code:04d}")


def build_context(frame, **fields):
    return FitContext(as_dataset(frame, Task()), Request("y", **fields))


def get_check(result, check_id):
    return next((check for check in run_checks(result.run, Task()) if check.id == check_id), None)


def assert_default_kfold(context):
    assert context.fold_plan.scheme == "kfold"
    splits = KFold(5, shuffle=True, random_state=42).split(context.rows.train)
    for fold, (_, expected) in enumerate(splits):
        np.testing.assert_array_equal(context.rows.folds.get_split(0, fold)[1], expected)


def test_random_walk_is_scored_in_time_order(shared_data, capsys):
    path = shared_data / "faults/results/random_walk.csv"
    arguments = ["fit", str(path), "--target", "y", "--model", "forest"]
    main([*arguments, "--json"])
    document = json.loads(capsys.readouterr().out)
    assert document["validation"]["scheme"] == "time" and "series" in document["validation"]["reason"]
    assert document["metrics"]["cv"]["r2"] == pytest.approx(-0.02, abs=0.03)
    main(arguments)
    assert "The rows form a series" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("order", ["ascending", "descending", "shuffled"])
def test_series_score_equals_time_series_split_in_any_row_order(order):
    frame = build_series()
    splits = list(TimeSeriesSplit(5).split(frame))
    x, y = frame[["x"]].to_numpy(), frame.y.to_numpy()
    predicted = np.concatenate([LinearRegression().fit(x[a], y[a]).predict(x[b]) for a, b in splits])
    expected = r2_score(y[splits[0][1][0] :], predicted)
    rows = {"ascending": frame, "descending": frame[::-1], "shuffled": frame.sample(frac=1, random_state=0)}
    result = regstudio.fit(rows[order], target="y", features=["x"])
    assert result.validation["time_column"] == "date"
    assert result.metrics["cv"]["r2"] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_series_variants_are_detected(seed):
    series = build_series(600, seed)
    stores = [build_series(60, 10 * seed + index).assign(store=f"s{index}") for index in range(6)]
    panel = pd.concat([frame.assign(y=frame.y + 100 * index) for index, frame in enumerate(stores)])
    variants = [
        (build_series(seed=seed, coefficient=0.6, frequency="B"), "date"),
        (build_series(60, seed, frequency="MS"), "date"),
        (series.sample(frac=0.3, random_state=seed), "date"),
        (series.drop(columns="date").assign(Year=np.arange(1400, 2000)), "Year"),
        (series.drop(columns="date"), None),
        (panel, "date"),
        (build_series(40_000, seed, 0.6, "h").sample(frac=1, random_state=seed), "date"),
    ]
    for frame, expected_column in variants:
        fold_plan = build_context(frame).fold_plan
        assert (fold_plan.scheme, fold_plan.time_column) == ("time", expected_column)


@pytest.mark.parametrize("seed", range(5))
def test_independent_rows_keep_shuffled_folds(seed):
    rng = np.random.default_rng(seed)
    x, group = rng.uniform(0, 10, 300), rng.integers(0, 12, 300)
    base_frame = pd.DataFrame({"x": x, "y": 5 * x + rng.normal(size=300)})
    grouped = base_frame.assign(g=[format_letters(code) for code in group], y=base_frame.y + 100 * group)
    year = rng.integers(1990, 2020, 300)
    for frame in (
        base_frame.sort_values("y"),
        base_frame.sort_values("x"),
        base_frame.sort_values("x", ascending=False).assign(id=np.arange(300)),
        grouped.sort_values("g"),
        grouped.sort_values(["g", "y"]),
        base_frame.assign(year=year, y=year + rng.normal(size=300)).sort_values("year"),
        build_series(seed=seed, coefficient=0.0),
        build_series(seed=seed).assign(y=np.isin(np.arange(200), [50, 51]) * 1.0),
        build_transactions(seed=seed),
        build_transactions(seed=seed).sort_values("y"),
        build_transactions(seed=seed, trend=10),
    ):
        assert_default_kfold(build_context(frame))


def test_reference_tables_keep_shuffled_folds_and_have_no_subjects(shared_data):
    paths = [*shared_data.glob("tables/*.csv"), *shared_data.glob("accuracy/*.train.csv.gz")]
    assert len(paths) > 20
    for path in paths:
        frame = pd.read_csv(path)
        dataset = as_dataset(frame, Task())
        names = [name for name in frame.select_dtypes("number") if not dataset[name].exclusion_reason]
        for target in names[-14:] if path.suffix == ".csv" else names[-2:]:
            predictor = next(name for name in dataset.names if name != target and name.isidentifier())
            context = FitContext(dataset, Request(target, terms=(predictor,)))
            if path.name.startswith("txhousing"):
                # Monthly figures per city, with separate year and month columns. Listings change slowly.
                assert context.fold_plan.scheme == "time" or target != "listings"
            else:
                assert_default_kfold(context)
            assert find_subject_column(context) is None, (path.name, target)


@pytest.mark.parametrize(
    "sample", [sample for sample in SAMPLES if not sample.options], ids=lambda sample: sample.id
)
def test_samples_keep_shuffled_folds(sample):
    assert_default_kfold(FitContext(load_sample(sample.id), Request(sample.target)))


def test_explicit_kfold_is_respected_with_a_warning_and_a_remedy():
    frame = build_series().sample(frac=1, random_state=0)
    result = regstudio.fit(frame, target="y", model="tree", validation="kfold")
    assert_default_kfold(result.run.context)
    check = get_check(result, "time_order")
    assert check.level == "warn"
    fixed_run = fit(result.run.dataset, check.suggested_fix.request, Task())
    assert fixed_run.metrics.cv == regstudio.fit(frame, target="y", model="tree").run.metrics.cv


def test_comparison_of_a_series_uses_the_same_folds_for_every_model():
    comparison = regstudio.compare(build_series(), target="y", models=["ridge", "tree"], tune=True)
    assert [result.validation["scheme"] for result in comparison.runs] == ["time"] * 3


@pytest.mark.parametrize("test_size", [0, 0.2])
def test_script_repeats_detected_folds_and_keeps_undated_rows(tmp_path, capsys, test_size):
    frame, path = build_series().sample(frac=1, random_state=0), tmp_path / "series.csv"
    frame.loc[7, "date"] = pd.NaT
    frame.to_csv(path, index=False)
    run = regstudio.fit(path, target="y", features=["x"], test_size=test_size).run
    assert (run.rows.used_count, run.fold_plan.scheme) == (200, "time")
    text, namespace = generate_script(run, ReportChoices()), {"__name__": "script"}
    exec(compile(text, "script.py", "exec"), namespace)
    namespace["analyse"](path)
    assert "form a series" in text
    assert f"cross-validated: R2 {run.metrics.cv.r2:.4f}" in capsys.readouterr().out


def test_saved_run_keeps_its_folds_and_a_rerun_resolves_them_again(tmp_path):
    path = tmp_path / "series.csv"
    build_series().to_csv(path, index=False)
    result = regstudio.fit(path, target="y")
    result.save(tmp_path / "series.regstudio")
    project = regstudio.open_project(tmp_path / "series.regstudio").project
    assert project.runs[0].fold_plan == result.run.fold_plan
    assert has_same_data(project.runs[0], build_preview(project.dataset, project.draft, None))
    build_series(coefficient=0.0).to_csv(path, index=False)
    rerun = reload_and_rerun(project, path, Task()).project
    assert_default_kfold(rerun.runs[-1].context)
    assert has_same_data(rerun.runs[-1], build_preview(rerun.dataset, rerun.draft, None))


def test_sleepstudy_is_also_scored_on_new_subjects(shared_data, tmp_path, capsys):
    path = shared_data / "r-models/sleepstudy.csv"
    result = regstudio.fit(path, target="Reaction", model="forest")
    grouped = regstudio.fit(
        path, target="Reaction", model="forest", features=["Days", "Subject"], group="Subject"
    )
    assert_default_kfold(result.run.context)
    assert result.to_dict()["metrics"]["new_subjects"] == pytest.approx(grouped.metrics["cv"])
    assert result.metrics["new_subjects"]["r2"] < result.metrics["cv"]["r2"] - 0.3
    assert get_check(result, "grouped_rows").level == "warn" and get_check(grouped, "grouped_rows") is None
    report_path, project_path = tmp_path / "report.html", tmp_path / "sleep.regstudio"
    outputs = ["--report", str(report_path), "--save", str(project_path)]
    main(["fit", str(path), "--target", "Reaction", *outputs])
    assert "New subjects" in capsys.readouterr().out
    assert "For new subjects" in report_path.read_text(encoding="utf-8")
    assert regstudio.open_project(project_path).best.run.subject_scores.subject_count == 18


def test_new_subject_score_equals_leave_one_group_out():
    frame = build_subjects(subject_count=5, visit_count=20)
    predicted = np.empty(len(frame))
    for subject in frame.patient.unique():
        train, is_held_out = frame[frame.patient != subject], frame.patient == subject
        predicted[is_held_out] = (
            LinearRegression().fit(train[["x"]], train.y).predict(frame[is_held_out][["x"]])
        )
    result = regstudio.fit(frame, target="y", features=["x"])
    assert result.metrics["new_subjects"]["r2"] == pytest.approx(r2_score(frame.y, predicted))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "label_format", "subject_count", "visit_count"),
    [
        ("PatientID", None, 40, 6),
        ("id", None, 100, 2),
        ("v1", None, 40, 6),
        ("v1", None, 20, 30),
        ("v1", "P-{}".format, 12, 30),
        ("who", format_letters, 100, 2),
        ("customer", None, 20_000, 3),
    ],
)
def test_subject_is_found_when_it_is_no_predictor(name, label_format, subject_count, visit_count, seed):
    frame = build_subjects(name, label_format, subject_count, visit_count, seed=seed)
    assert find_subject_column(build_context(frame, terms=("x",))).name == name


@pytest.mark.parametrize("seed", range(3))
def test_ordinary_categories_and_quantities_are_no_subjects(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(18, 60, 400)
    for frame in (
        build_subjects("sex", format_letters, 2, 100, seed=seed),
        build_subjects("region", format_letters, 20, 10, seed=seed).sort_values("region"),
        build_subjects("region_id", None, 20, 10, seed=seed),
        build_subjects("v1", format_letters, 12, 40, seed=seed),
        build_subjects("patient", None, 200, 1, seed=seed),
        pd.DataFrame({"v1": count, "y": (count - 40) ** 2 + 20 * rng.normal(size=400)}),
    ):
        assert find_subject_column(build_context(frame)) is None


def test_remedy_gives_the_new_subject_score_and_an_unscored_run_gets_the_same_check():
    result = regstudio.fit(build_subjects(), target="y", model="knn", features=["trait", "x"])
    check = get_check(result, "grouped_rows")
    fixed_run = fit(result.run.dataset, check.suggested_fix.request, Task())
    assert fixed_run.metrics.cv == result.run.subject_scores.scores and fixed_run.subject_scores is None
    result.run = replace(result.run, subject_scores=None, cache={})
    assert get_check(result, "grouped_rows").evidence == check.evidence


def test_subjects_without_an_effect_are_scored_without_a_warning():
    result = regstudio.fit(build_subjects(effect=0.0), target="y", features=["x"])
    assert "new_subjects" in result.metrics and get_check(result, "grouped_rows").level == "ok"


def test_large_table_is_scored_on_one_fold_and_missing_subjects_lose_no_rows():
    frame = build_subjects(subject_count=20_000, visit_count=3)
    frame.loc[:99, "patient"] = np.nan
    run = regstudio.fit(frame, target="y", features=["x"]).run
    assert run.rows.used_count == 60_000
    assert run.subject_scores.scored_row_count == pytest.approx(12_000, abs=5)
    # Var(x) / Var(y) = 1 / (1 + 4 + 1).
    assert run.subject_scores.scores.r2 == pytest.approx(1 / 6, abs=0.02)
