"""Nearest neighbors, trees, boosting and the neural network on a binary target."""

import lightgbm
import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

from regstudio.core.errors import InputError
from regstudio.models.outputs import Curve, LabeledValue
from tests.model_cases import (
    get_output,
    make_nonlinear_data,
    make_weights,
    predict_batched_and_separate,
    run_model_script,
)
from tests.problems import fit_model, make_problem

MODEL_IDS = ("knn", "tree", "forest", "boosting", "mlp")


def make_binary_data(row_count, seed):
    x, signal = make_nonlinear_data(row_count, 4, seed)
    return x, (np.random.default_rng(seed + 100).random(row_count) < expit(2 * signal - 1)).astype(float)


def make_binary_problem(x, y, **options):
    return make_problem(x, y, target_type="binary", scale="none", **options)


X, Y = make_binary_data(800, 0)
X_TEST, Y_TEST = make_binary_data(2000, 1)
PROBLEM = make_binary_problem(X, Y)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("penalties", [{}, {"reg_alpha": 1.0, "reg_lambda": 5.0}])
def test_boosting_matches_lightgbm(penalties, weighted):
    x, weights = X.round(1), make_weights(Y) if weighted else None
    params = {"n_estimators": 30, "max_depth": 3, "min_samples_leaf": 10, **penalties}
    _, predict = fit_model("boosting", make_binary_problem(x, Y, weights=weights), **params)
    expected = lightgbm.LGBMClassifier(**params, min_data_in_bin=1, n_jobs=1, verbose=-1)
    expected.fit(x + 10, Y, sample_weight=weights)
    assert predict(x) == pytest.approx(expected.predict_proba(x + 10)[:, 1], abs=1e-5)


@pytest.mark.parametrize(("target_type", "loss"), [("binary", "huber"), ("continuous", "log_loss")])
def test_boosting_rejects_a_loss_for_another_target_type(target_type, loss):
    with pytest.raises(InputError, match=f"(?i){loss.replace('_', ' ')} [^=_]*$"):
        fit_model("boosting", make_problem(X, Y, target_type=target_type), loss=loss)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("min_impurity_decrease", [0.0, 0.006])
def test_tree_matches_scikit_learn(min_impurity_decrease, weighted):
    weights = make_weights(Y) if weighted else None
    params = {"max_depth": 4, "min_samples_leaf": 25, "min_impurity_decrease": min_impurity_decrease}
    _, predict = fit_model("tree", make_binary_problem(X, Y, weights=weights), **params)
    expected = DecisionTreeClassifier(**params, random_state=0).fit(X, Y, sample_weight=weights)
    assert predict(X_TEST) == pytest.approx(expected.predict_proba(X_TEST)[:, 1])


def test_forest_matches_scikit_learn_within_sampling_error():
    params = {"n_estimators": 150, "min_samples_leaf": 10}
    fitted, predict = fit_model("forest", PROBLEM, **params)
    expected = RandomForestClassifier(**params, max_features=None, oob_score=True, random_state=0).fit(X, Y)
    assert np.abs(predict(X_TEST) - expected.predict_proba(X_TEST)[:, 1]).mean() < 0.025
    oob_loss = get_output("forest", PROBLEM, fitted, LabeledValue, "Out-of-bag log loss").value
    assert oob_loss == pytest.approx(log_loss(Y, expected.oob_decision_function_), abs=0.015)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_knn_matches_scikit_learn(weights):
    _, predict = fit_model("knn", PROBLEM, n_neighbors=7, weights=weights)
    expected = KNeighborsClassifier(7, weights=weights).fit(X, Y)
    assert predict(X_TEST) == pytest.approx(expected.predict_proba(X_TEST)[:, 1])


def test_knn_curve_is_the_leave_one_out_log_loss():
    x, y = X[:60], Y[:60]
    problem = make_binary_problem(x, y)
    curve = get_output("knn", problem, fit_model("knn", problem, n_neighbors=15)[0], Curve)
    expected = cross_val_predict(KNeighborsClassifier(15), x, y, cv=LeaveOneOut(), method="predict_proba")
    assert curve.series["Leave-one-out"][14] == pytest.approx(log_loss(y, expected))


def test_mlp_matches_scikit_learn_within_the_variation_between_seeds():
    params = {"alpha": 1.0, "batch_size": 100, "early_stopping": False, "learning_rate_init": 0.005}
    _, predict = fit_model("mlp", PROBLEM, hidden_layer_sizes="32", **params)
    classifiers = [
        MLPClassifier((32,), **params, max_iter=1000, n_iter_no_change=30, random_state=seed)
        for seed in range(3)
    ]
    expected = np.array([model.fit(X, Y).predict_proba(X_TEST)[:, 1] for model in classifiers])
    seed_variation = np.abs(expected - np.roll(expected, 1, axis=0)).mean()
    assert np.abs(predict(X_TEST) - expected.mean(axis=0)).mean() < seed_variation


@pytest.mark.parametrize(
    ("model_id", "params"), [("knn", {"n_neighbors": 10}), ("tree", {"min_samples_leaf": 10})]
)
def test_smoothing_adds_rows_at_the_mean(model_id, params):
    problem = make_binary_problem(np.repeat([0, 1], [10, 30]), np.repeat([1, 0], [10, 30]))
    _, predict = fit_model(model_id, problem, smoothing=2, **params)
    assert predict([[0]]) == pytest.approx([(10 + 2 * 0.25) / 12])


@pytest.mark.parametrize("model_id", MODEL_IDS)
def test_defaults_give_sound_probabilities(model_id):
    fitted, predict = fit_model(model_id, PROBLEM)
    probabilities = predict(X_TEST)
    assert probabilities.min() > 0 and probabilities.max() < 1
    assert log_loss(Y_TEST, probabilities) < 0.85 * log_loss(Y_TEST, np.full(len(Y_TEST), Y.mean()))
    assert fit_model(model_id, PROBLEM, **fitted.params)[1](X_TEST) == pytest.approx(probabilities)
    if model_id != "tree":
        assert "log loss" in get_output(model_id, PROBLEM, fitted, Curve).y_label.lower()


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("model_id", MODEL_IDS)
def test_fold_with_one_class_predicts_that_class(model_id, label):
    _, predict = fit_model(model_id, make_binary_problem(X[:60], np.full(60, label)))
    assert predict(X[:5]) == pytest.approx(np.full(5, label), abs=0.02)


@pytest.mark.parametrize(
    ("model_id", "grid"),
    [
        ("knn", {"n_neighbors": ["auto", 3, 20], "smoothing": ["auto", 2]}),
        ("tree", {"max_depth": [2, 6], "min_samples_leaf": ["auto", 5], "smoothing": ["auto", 2]}),
        ("forest", {"n_estimators": [3, 8], "min_impurity_decrease": [0, 0.01]}),
        ("boosting", {"n_estimators": [3, 8], "loss": ["log_loss"]}),
    ],
)
def test_batch_matches_separate_fits(model_id, grid):
    batched, separate = predict_batched_and_separate(model_id, PROBLEM, grid, np.asfortranarray(X_TEST[:50]))
    assert batched == pytest.approx(separate)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("model_id", "tolerance"),
    [("knn", 1e-9), ("tree", 1e-9), ("forest", 0.03), ("boosting", 0.05), ("mlp", 0.08)],
)
def test_script_predicts_the_same_probabilities(model_id, tolerance, weighted):
    problem = make_binary_problem(X, Y, weights=make_weights(Y) if weighted else None)
    fitted, predict = fit_model(model_id, problem)
    assert np.abs(run_model_script(model_id, problem, fitted)(X) - predict(X)).mean() < tolerance
