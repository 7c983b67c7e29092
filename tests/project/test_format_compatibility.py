import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.prediction.predict import predict
from regstudio.engine.prediction.replicates import get_effect_model
from regstudio.models.registry import MODEL_IDS
from regstudio.project.storage.archive import load_project, save_project
from regstudio.project.storage.integrity import validate_project
from regstudio.project.storage.load_errors import report_load_errors
from regstudio.project.storage.migrations import FORMAT_VERSION, migrate_document

FIXTURE_DIRECTORY = Path(__file__).parent / "frozen"


@pytest.fixture(scope="module")
def version_1_project():
    return load_project(FIXTURE_DIRECTORY / "version-1.regstudio", Task())


def predict_with_intervals(run):
    predictions = predict(run, run.dataset, 0.9, Task())
    return np.array([predictions.prediction, predictions.lower, predictions.upper])


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_version_predicts_as_it_did(version):
    project = load_project(FIXTURE_DIRECTORY / f"version-{version}.regstudio", Task())
    expected = json.loads((FIXTURE_DIRECTORY / f"version-{version}.json").read_text(encoding="utf-8"))
    assert [run.name for run in project.runs] == list(expected)
    assert project.report.pinned and project.find_run(project.starred_run_id)
    for run in project.runs:
        # Processors round differently, and some models predict in single precision.
        np.testing.assert_allclose(
            predict_with_intervals(run)[:, :8], expected[run.name], rtol=1e-5, err_msg=run.name
        )


def test_older_runs_keep_the_former_defaults(version_1_project):
    transformed = [run for run in version_1_project.runs if run.request.target_transform]
    assert {run.request.retransform for run in transformed} == {"median"}


@pytest.mark.parametrize("model", ["boosting", "mlp"])
def test_older_runs_refit_with_the_former_defaults(version_1_project, model):
    run = next(run for run in version_1_project.runs if run.request.model == model)
    refitted = run.spec.fit(run.training_data, run.analysis_params, Task())
    assert {name: refitted.params[name] for name in run.fitted.params} == pytest.approx(
        dict(run.fitted.params)
    )
    assert run.spec.build_script(run.training_data, run.fitted).body
    assert get_effect_model(run, Task()).method == "resampling"


def test_the_current_version_holds_every_model():
    project = load_project(FIXTURE_DIRECTORY / f"version-{FORMAT_VERSION}.regstudio", Task())
    assert {run.request.model for run in project.runs} == set(MODEL_IDS)


def test_saving_again_changes_no_bit_of_any_prediction(version_1_project, tmp_path):
    save_project(version_1_project, tmp_path / "again.regstudio", Task())
    for before, after in zip(
        version_1_project.runs, load_project(tmp_path / "again.regstudio", Task()).runs, strict=True
    ):
        assert np.array_equal(predict_with_intervals(before), predict_with_intervals(after))


def iter_corrupted_arrays(array):
    yield array.ravel()[:0]
    yield np.full_like(array, np.iinfo(array.dtype).max if array.dtype.kind in "iu" else 1)
    if array.ndim:
        yield array[: len(array) // 2]
        yield array[..., :1]
        yield np.concatenate([array, array], axis=-1)


def test_corrupt_fitted_state_is_rejected_or_harmless(version_1_project):
    rejected_models = set()
    for run in version_1_project.runs:
        for name, array in run.fitted.state.items():
            for corrupted in iter_corrupted_arrays(array):
                corrupt_run = replace(
                    run, fitted=replace(run.fitted, state={**run.fitted.state, name: corrupted})
                )
                try:
                    with report_load_errors("it"), np.errstate(all="ignore"):
                        validate_project(
                            replace(version_1_project, runs=(corrupt_run,), starred_run_id=None),
                            Task(),
                            is_modified=True,
                        )
                except InputError as error:
                    assert run.name in str(error)
                    rejected_models.add(run.request.model)
    assert rejected_models == {run.request.model for run in version_1_project.runs}


def test_a_version_2_ambiguity_becomes_a_note_in_both_column_forms():
    as_list = [{"$type": "column", "ambiguity": text} for text in (None, "Which?")]
    as_records = {"$records": "column", "ambiguity": [None, "Which?"]}
    migrate_document({"version": 2, "datasets": [{"columns": as_list}, {"columns": as_records}]})
    expected = [
        None,
        {"$type": "note", "code": "legacy", "parts": [{"$type": "cell_text", "text": "Which?"}]},
    ]
    assert [column["ambiguity"] for column in as_list] == as_records["ambiguity"] == expected


def test_dates_of_version_2_convert_new_rows_to_utc_in_both_column_forms():
    as_list = [{"$type": "column", "kind": kind} for kind in ("numeric", "datetime")]
    as_records = {"$records": "column", "kind": ["numeric", "datetime"]}
    migrate_document({"version": 2, "datasets": [{"columns": as_list}, {"columns": as_records}]})
    expected = [{"$type": "cell_format", "is_utc": is_utc} for is_utc in (False, True)]
    assert [column["cell_format"] for column in as_list] == as_records["cell_format"] == expected
