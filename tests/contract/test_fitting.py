"""Invariants of every model on ordinary data."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from regstudio.core.errors import Cancelled, InputError
from regstudio.core.task import Task
from regstudio.engine.fit import fit as fit_request
from regstudio.engine.request import Validation
from regstudio.models.registry import BASELINE_MODEL_ID, get_model
from regstudio.models.spec import ModelInput
from tests.contract.common import assert_valid_run, fit_frame, get_default_run, make_housing_frame


def test_spec_is_documented_and_defaults_are_valid(model):
    spec = get_model(model)
    assert spec.id == model and spec.description.endswith(".") and spec.objective
    for param in spec.params:
        assert param.label and param.help.endswith(".")
        assert param.parse(param.default) == param.default
        assert all(spec.has_param(name) for name in param.depends_on)
        for bound in param.slider_range or ():
            assert param.parse(bound) == bound


def test_defaults_fit_and_predict_new_rows(model):
    run = get_default_run(model)
    assert_valid_run(run)
    assert run.fitted.converged
    assert model == BASELINE_MODEL_ID or run.metrics.test.r2 > 0.7
    assert 0 < run.spec.estimate_cost(run.context.data_summary, run.context.params) < 10


def test_every_choice_fits_or_raises_input_error(model):
    spec = get_model(model)
    for param in spec.params:
        required_params = {name: values[0] for name, values in param.depends_on.items()}
        for value in (True, False) if param.kind == "bool" else param.choices:
            if param.parse(value) == param.default and not required_params:
                continue
            try:
                run = fit_frame(
                    make_housing_frame(60), model, params={**required_params, param.name: value}
                ).run
            except InputError as error:
                assert error.code == (
                    "invalid_option" if param.name == "covariance" else "incompatible_model"
                )
                assert param.name in ("family", "link", "covariance", "loss"), (
                    "Only these can need other data."
                )
            else:
                assert np.isfinite(run.predicted).all(), (param.name, value)


def test_fitted_state_is_serializable(model):
    fitted = get_default_run(model).fitted
    assert all(isinstance(array, np.ndarray) and array.dtype != object for array in fitted.state.values())
    assert json.loads(json.dumps(dict(fitted.params), allow_nan=False)) == dict(fitted.params)


def test_training_predictions_are_those_of_predict_in_any_batch(model):
    run = get_default_run(model)
    for rows in (slice(None), slice(7, 8)):
        predicted = run.spec.predict(
            run.fitted, ModelInput(np.asfortranarray(run.training_data.x[rows])), Task(jobs=1)
        )
        assert predicted == pytest.approx(run.predicted[run.rows.train][rows], abs=1e-4)


def test_resolved_params_reproduce_the_fit(model):
    run = get_default_run(model)
    refit = fit_frame(make_housing_frame(), model, test_size=0.25, params=run.fitted.params).run
    assert refit.predicted == pytest.approx(run.predicted, abs=1e-3)


def test_results_are_independent_of_job_count(model):
    serial, parallel = (fit_frame(make_housing_frame(), model, cv=2, jobs=jobs).run for jobs in (1, 3))
    assert np.array_equal(serial.predicted, parallel.predicted)
    assert np.array_equal(serial.cv_predicted, parallel.cv_predicted)


@pytest.mark.parametrize(
    "change",
    [
        {"size": lambda frame: frame["size"] * 3e6, "age": lambda frame: frame["age"] * 7e-5},
        {"size": lambda frame: frame["size"] + 5000, "y": lambda frame: frame["y"] - 4000},
        {"y": lambda frame: frame["y"] * 3e5},
        {"y": lambda frame: frame["y"] * 7e-6},
    ],
    ids=["columns rescaled", "shifted", "target enlarged", "target shrunk"],
)
def test_units_do_not_change_the_default_score(model, change):
    changed = fit_frame(make_housing_frame().assign(**change), model, test_size=0.25).run
    assert changed.metrics.test.r2 == pytest.approx(get_default_run(model).metrics.test.r2, abs=1e-6)


def test_inputs_are_not_modified(model):
    frame = make_housing_frame(60)
    problem = fit_frame(frame, model).run.training_data
    pd.testing.assert_frame_equal(frame, make_housing_frame(60))
    spec = get_model(model)
    writable = replace(problem, x=problem.x.copy(order="F"), y=problem.y.copy())
    spec.predict(spec.fit(writable, spec.complete_params({}), Task(jobs=1)), writable, Task(jobs=1))
    assert np.array_equal(writable.x, problem.x) and np.array_equal(writable.y, problem.y)


def test_weights_are_used_or_rejected(model):
    """The target is 6 higher in half of the rows, so upweighting those must raise the predictions."""
    frame = make_housing_frame()
    shifted_mask = np.arange(len(frame)) % 2 == 0
    frame = pd.concat(
        [frame.assign(y=frame["y"] + 6 * shifted_mask), frame.assign(y=frame["y"] + 6 * ~shifted_mask)]
    )
    upweighted_mask = np.concatenate([shifted_mask, ~shifted_mask])
    options = {"features": ["size", "age", "region"], "weights": "w"}
    if not get_model(model).tags.supports_weights:
        with pytest.raises(InputError, match="cannot use weights"):
            fit_frame(frame.assign(w=1.0 + upweighted_mask), model, **options)
        return
    high_run, low_run = (
        fit_frame(frame.assign(w=np.where(mask, 9.0, 1.0)), model, **options).run
        for mask in (upweighted_mask, ~upweighted_mask)
    )
    assert_valid_run(high_run)
    assert high_run.predicted.mean() - low_run.predicted.mean() > 2


def test_cancel_stops_a_running_fit(model):
    fractions = []

    def stop_once_started(fraction, message):
        fractions.append(fraction)
        if fraction > 0:
            task.cancel()

    task = Task(stop_once_started, jobs=1)
    run = get_default_run(model)
    with pytest.raises(Cancelled):
        fit_request(run.dataset, replace(run.request, validation=Validation(folds=3)), task)
    assert max(fractions) < 0.9


def test_search_space_is_valid_and_batch_matches_separate_fits(model):
    run, task = get_default_run(model), Task(jobs=1)
    spec, problem = run.spec, run.training_data
    space = spec.get_search_space(problem, spec.complete_params({}))
    candidates = [
        spec.complete_params(dict(zip(space, values, strict=True))) for values in product(*space.values())
    ]
    if not spec.batch_predictor:
        return
    last_key = spec.batch_predictor.get_key(candidates[-1])
    group = [params for params in candidates if spec.batch_predictor.get_key(params) == last_key]
    x_new = np.asfortranarray(problem.x[:20] + 0.1)
    batched = spec.batch_predictor.predict(problem, group, x_new, task)
    assert batched.shape == (len(group), len(x_new))
    for index in {0, len(group) // 2, len(group) - 1}:
        expected = spec.predict(spec.fit(problem, group[index], task), ModelInput(x_new), task)
        assert batched[index] == pytest.approx(expected, abs=1e-4)
