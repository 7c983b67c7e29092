import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

import regstudio
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.models.knn import SPEC
from regstudio.models.outputs import Curve
from tests.model_cases import (
    get_output,
    make_nonlinear_data,
    make_weights,
    predict_batched_and_separate,
    run_model_script,
)
from tests.problems import fit_model, make_problem


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(("p", "column_count"), [(1, 5), (2, 5), (3, 5), (1.5, 3), (2, 40)])
def test_it_agrees_with_scikit_learn(weights, p, column_count):
    x, y = make_nonlinear_data(400, column_count)
    _, predict = fit_model(
        "knn", make_problem(x[:300], y[:300], scale="none"), n_neighbors=7, weights=weights, p=p
    )
    reference = KNeighborsRegressor(7, weights=weights, p=p, algorithm="ball_tree").fit(x[:300], y[:300])
    assert predict(x) == pytest.approx(reference.predict(x), abs=1e-10)


def test_gaussian_and_row_weights_follow_their_definition():
    problem = make_problem([0, 1, 2, 9], [10, 20, 40, 99], scale="none", weights=np.array([1.0, 3, 1, 1]))
    fitted, predict = fit_model("knn", problem, n_neighbors=3, weights="gaussian")
    expected = np.average([10, 20, 40], weights=[1, 3 * np.exp(-0.5), np.exp(-2)])
    assert predict([[0]]) == pytest.approx(expected)
    assert run_model_script("knn", problem, fitted)(np.zeros((1, 1))) == pytest.approx(expected)


def test_tie_breaking_is_not_biased_by_row_order():
    _, predict = fit_model("knn", make_problem(np.zeros(1000), np.arange(1000)), n_neighbors=50)
    assert predict([[0]]) == pytest.approx(500, abs=150)


def test_leave_one_out_its_curve_and_the_automatic_choice_agree_with_refitting():
    x, y = make_nonlinear_data(45, 3)
    problem = make_problem(x, y, scale="none")
    fitted, _ = fit_model("knn", problem)
    curve = get_output("knn", problem, fitted, Curve)
    refitted = cross_val_predict(KNeighborsRegressor(4), x, y, cv=LeaveOneOut())
    assert SPEC.predict_leave_one_out(
        problem, SPEC.complete_params({"n_neighbors": 4}), Task()
    ) == pytest.approx(refitted)
    assert curve.series["Leave-one-out"][3] == pytest.approx(np.sqrt(np.mean((refitted - y) ** 2)))
    assert curve.selected_x == 1 + curve.series["Leave-one-out"].argmin()


def test_batch_predictions_match_separate_fits_with_ties():
    x, y = make_nonlinear_data(200, 3)
    grid = {"n_neighbors": [1, 4, 30, "auto"], "weights": ["uniform", "distance", "gaussian"], "p": [1, 2]}
    batched, separate = predict_batched_and_separate(
        "knn", make_problem(x.round(), y, weights=make_weights(y)), grid, x[:40].round()
    )
    assert batched == pytest.approx(separate, abs=1e-12)


def test_more_neighbors_than_rows_are_rejected():
    with pytest.raises(InputError, match="only 5 rows"):
        fit_model("knn", make_problem(*make_nonlinear_data(5)), n_neighbors=6)


def test_california_grid_search_reference_scores(shared_data):
    result = regstudio.fit(
        shared_data / "tables" / "california_housing.csv",
        "MedHouseVal",
        model="knn",
        grid={"n_neighbors": range(1, 31)},
        scale="none",
        test_size=0.2,
    )
    assert result.run.search.best.loss == pytest.approx(1.14637, abs=5e-5)
    assert result.metrics["test"]["mse"] == pytest.approx(1.1033, abs=5e-5)
