import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.models.outputs import Curve, Importance, LabeledValue
from regstudio.models.registry import get_model
from regstudio.models.spec import ModelInput
from tests.model_cases import (
    get_output,
    load_california_split,
    make_nonlinear_data,
    predict_batched_and_separate,
)
from tests.problems import fit_model, make_problem


def test_california_reference_score(shared_data):
    problem, x, y = load_california_split(shared_data)
    _, predict = fit_model("forest", problem, n_estimators=100)
    assert np.mean((predict(x) - y) ** 2) == pytest.approx(0.256, abs=0.0045)


@pytest.mark.parametrize(("column_count", "max_features"), [(6, 1.0), (50, "sqrt")])
def test_errors_and_importances_are_those_of_scikit_learn(column_count, max_features):
    (x, y), (x_new, y_new) = (
        make_nonlinear_data(800, column_count),
        make_nonlinear_data(2000, column_count, seed=1),
    )
    problem = make_problem(x, y)
    fitted, predict = fit_model("forest", problem, n_estimators=150, max_features=max_features)
    reference = RandomForestRegressor(150, max_features=max_features, oob_score=True, random_state=0).fit(
        x, y
    )
    expected = np.mean((reference.predict(x_new) - y_new) ** 2)
    assert np.mean((predict(x_new) - y_new) ** 2) == pytest.approx(expected, rel=0.04)
    score = get_output("forest", problem, fitted, LabeledValue).value
    assert score == pytest.approx(reference.oob_score_, abs=0.025)
    importance = get_output("forest", problem, fitted, Importance).values
    np.testing.assert_allclose(importance, reference.feature_importances_, atol=0.02)
    errors = get_output("forest", problem, fitted, Curve).series["Out-of-bag"]
    assert errors[0] > errors[-1] == pytest.approx(np.sqrt((1 - score) * y.var()))


def test_batch_predictions_equal_separate_fits():
    grid = {
        "n_estimators": [1, 7, 60],
        "max_depth": [3, None],
        "min_samples_split": [2, 10],
        "max_features": [1, 0.5],
    }
    np.testing.assert_array_equal(
        *predict_batched_and_separate(
            "forest", make_problem(*make_nonlinear_data()), grid, make_nonlinear_data(45, seed=1)[0]
        )
    )


def test_results_depend_on_seed_but_not_job_count():
    spec, (x, y) = get_model("forest"), make_nonlinear_data(3000)

    def fit_predict(jobs, seed):
        task = Task(jobs=jobs)
        return spec.predict(
            spec.fit(make_problem(x, y, seed=seed), spec.complete_params({}), task), ModelInput(x), task
        )

    np.testing.assert_array_equal(fit_predict(1, 1), fit_predict(3, 1))
    assert not np.array_equal(fit_predict(1, 1), fit_predict(1, 2))


def test_zero_weight_bootstrap_sample_is_redrawn():
    _, predict = fit_model("forest", make_problem([1, 2, 3], [5, 6, 7], weights=np.array([0, 1.0, 0])))
    np.testing.assert_array_equal(predict([[0], [9]]), [6, 6])


def test_a_forest_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr("regstudio.core.limits.get_available_memory", lambda: 10**8)
    with pytest.raises(InputError, match="fewer trees"):
        fit_model("forest", make_problem(*make_nonlinear_data(3000)), n_estimators=10_000)
