"""Columns and levels match by exact name before case and spacing are folded."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regstudio
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.name_matching import match_names
from regstudio.data.readers import read_text
from regstudio.engine.prediction.new_rows import read_new_rows
from regstudio.engine.prediction.predict import predict
from regstudio.project.rerun import reload_and_rerun
from regstudio.project.state import Project
from tests.export.test_script import predict_with_script

TWIN_NAMES = [
    ("Score (1)", "Score  (1)"),
    ("dose", "Dose"),
    ("a b", "ab"),
    ("caf\u00e9", "cafe\u0301"),
    ("x", "x "),
]
with_twin_names = pytest.mark.parametrize(("first", "second"), TWIN_NAMES)


def make_frame(first, second):
    left, right = np.random.default_rng(0).normal(size=(2, 30)).round(3)
    return pd.DataFrame({first: left, second: right, "y": 10 * left + right})


def write_csv(frame, path):
    frame.to_csv(path, index=False)
    return path


def test_swapped_twin_names_predict_correctly(shared_data):
    directory = shared_data / "faults" / "results"
    frame = pd.read_csv(directory / "twin_names.csv")
    coefficients = np.linalg.lstsq(np.column_stack([np.ones(len(frame)), frame.iloc[:, :2]]), frame.y)[0]
    result = regstudio.fit(directory / "twin_names.csv", target="y")
    prediction = result.predict(directory / "twin_names_new.csv").prediction[0]
    assert prediction == pytest.approx(coefficients @ [1, 4, 1]) == pytest.approx(41, abs=0.5)


@with_twin_names
def test_files_frames_and_pasted_rows_match_exactly(first, second, tmp_path):
    result = regstudio.fit(write_csv(make_frame(first, second), tmp_path / "train.csv"), target="y", cv=0)
    new_rows = pd.DataFrame({second: [1.0], first: [4.0]})
    new_rows.to_parquet(tmp_path / "new.parquet")
    new_rows.to_excel(tmp_path / "new.xlsx", index=False)
    for source in (new_rows, write_csv(new_rows, tmp_path / "new.csv"), *tmp_path.glob("new.[px]*")):
        assert result.predict(source).prediction[0] == pytest.approx(41)
    pasted = read_new_rows(result.run, partial(read_text, f"{second}\t{first}\n1\t4\n", task=Task()))
    assert predict(result.run, pasted, 0.95, Task()).prediction[0] == pytest.approx(41)


@with_twin_names
def test_a_twin_does_not_replace_a_missing_column(first, second):
    frame = make_frame(first, second)
    for used, other in ((first, second), (second, first)):
        result = regstudio.fit(frame, formula=f"y ~ `{used}`", cv=0)
        expected = np.polyval(np.polyfit(frame[used], frame.y, 1), frame[used])
        np.testing.assert_allclose(result.predict(frame[[used]]).prediction, expected)
        np.testing.assert_allclose(regstudio.fit(frame, target="y", features=[used]).run.predicted, expected)
        with pytest.raises(InputError, match="lack the column"):
            result.predict(frame[[other]])


@pytest.mark.parametrize(("first", "second"), TWIN_NAMES[:-1])
def test_a_rerun_and_the_script_match_exactly(first, second, tmp_path):
    frame = make_frame(first, second)
    run = regstudio.fit(write_csv(frame, tmp_path / "old.csv"), formula=f"y ~ `{second}`").run
    project = Project(run.dataset, run.request, (run,))
    swapped_path = write_csv(frame[[second, first, "y"]], tmp_path / "swapped.csv")
    np.testing.assert_allclose(predict_with_script(run, swapped_path), run.predicted)
    for path in (swapped_path, write_csv(frame[[second, "y"]], tmp_path / "second.csv")):
        _, new_run = reload_and_rerun(project, path, Task()).project.runs
        assert new_run is not run
        np.testing.assert_allclose(new_run.predicted, run.predicted)
    rerun = reload_and_rerun(project, write_csv(frame[[first, "y"]], tmp_path / "first.csv"), Task())
    assert rerun.project.runs == (run,)
    assert any("still shows the earlier data" in remark for remark in rerun.warnings)


def test_a_rerun_matches_padded_names_by_their_spelling(tmp_path):
    frame = make_frame("x", "x ")
    run = regstudio.fit(write_csv(frame, tmp_path / "old.csv"), formula="y ~ x_2").run
    swapped_path = write_csv(frame[["x ", "x", "y"]], tmp_path / "swapped.csv")
    _, new_run = reload_and_rerun(
        Project(run.dataset, run.request, (run,)), swapped_path, Task()
    ).project.runs
    assert new_run is not run
    np.testing.assert_allclose(new_run.predicted, run.predicted)
    np.testing.assert_allclose(predict(new_run, run.dataset, 0.95, Task()).prediction, run.predicted)


def test_a_cleaned_training_name_matches_its_raw_name():
    result = regstudio.fit(make_frame("a  b", "z"), target="y", cv=0)
    assert result.predict(pd.DataFrame({"a b": [0], "a  b": [4], "z": [1]})).prediction[0] == pytest.approx(
        41
    )


def test_a_run_with_numbered_twins_still_reads_them_by_position():
    result = regstudio.fit(make_frame("a b", "a b_2"), target="y", cv=0)
    assert result.predict(pd.DataFrame({"a b": [4.0], "a  b": [1.0]})).prediction[0] == pytest.approx(41)


def test_twin_columns_keep_their_own_types():
    frame = pd.DataFrame({"g": ["01", "02"] * 10, "G": np.arange(20.0)})
    result = regstudio.fit(frame.assign(y=frame.G + 5 * (frame.g == "02")), formula="y ~ g + G", cv=0)
    assert result.predict(pd.DataFrame({"G": [3], "g": [2]})).prediction[0] == pytest.approx(8)


def test_levels_match_exactly_before_folding():
    frame = pd.DataFrame({"g": ["ab", "AB", "a b", "c"] * 5, "y": [1.0, 2, 3, 4] * 5})
    predictions = regstudio.fit(frame, target="y", cv=0).predict(
        pd.DataFrame({"g": ["a b", "AB", "ab", "C", "Ab"]})
    )
    np.testing.assert_allclose(predictions.prediction, [3, 2, 1, 4, np.nan])


def test_an_ambiguous_positive_class_is_refused():
    frame = make_frame("x", "z").assign(y=["Yes", "YES"] * 15)
    fit_class = partial(regstudio.fit, frame, target="y", model="glm", cv=0)
    assert fit_class(params={"family": "binomial", "positive_class": "YES"}).run.classes[1] == "YES"
    with pytest.raises(InputError, match="no class 'yes'"):
        fit_class(params={"family": "binomial", "positive_class": "yes"})


@given(*[st.lists(st.text("aA b", max_size=3), unique=True)] * 2)
def test_matching_is_one_to_one_and_keeps_exact_names(expected, available):
    matches = match_names(expected, available)
    assert len(set(matches.values())) == len(matches)
    assert all(matches[name] == name for name in set(expected) & set(available))
    assert matches == match_names(expected[::-1], available[::-1])


def test_a_predictor_is_not_taken_for_its_twin_weights_column():
    frame = make_frame("w", "z").assign(W=np.linspace(1, 9, 30), weight=np.linspace(1, 9, 30))
    actual, expected = (
        regstudio.fit(frame, formula="y ~ w", weights=name, cv=0).predict(pd.DataFrame({"w": [50.0]}))
        for name in ("W", "weight")
    )
    assert actual.upper[0] == expected.upper[0]
