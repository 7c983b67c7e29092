import numpy as np
import pytest
from scipy import special
from sklearn import metrics
from sklearn.calibration import calibration_curve

from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.diagnostics.classification_metrics import compute_probability_curves
from regstudio.engine.diagnostics.confusion import THRESHOLD_GRID, compute_confusion_curves, with_threshold
from tests.binary_tables import make_binary_columns
from tests.tables import fit_run, make_linear_columns


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("weights", [None, "w"])
def test_curves_match_scikit_learn_on_repeated_rows(seed, weights):
    columns = make_binary_columns(200, seed) | {"w": np.arange(200) % 3 + 1}
    columns["x1"] = np.round(columns["x1"], 1)
    run = fit_run(columns, test_size=0.3, model="glm", terms=("x1",), weights=weights)
    curves, train, test = compute_probability_curves(run, Task()), run.rows.train, run.rows.test
    assert list(curves) == ["Cross-validated", "Test"]
    splits = ((train, run.cv_predicted[0]), (test, run.predicted[test]))
    for curve, (rows, probabilities) in zip(curves.values(), splits, strict=True):
        counts = columns["w"][rows] if weights else 1
        observed, predicted = np.repeat(columns["y"][rows], counts), np.repeat(probabilities, counts)
        auc = np.trapezoid(curve.recall, curve.false_positive_rate)
        assert auc == pytest.approx(metrics.roc_auc_score(observed, predicted))
        average_precision = np.diff(curve.recall) @ curve.precision[1:]
        assert average_precision == pytest.approx(metrics.average_precision_score(observed, predicted))
        thresholds = np.unique(predicted)[::-1]
        assert curve.selected_fraction[1:] == pytest.approx((predicted >= thresholds[:, None]).mean(axis=1))
        expected = calibration_curve(observed, predicted, n_bins=10, strategy="quantile")
        np.testing.assert_allclose((curve.mean_observed, curve.mean_predicted), expected)


def test_a_continuous_target_has_no_probability_curves():
    assert compute_probability_curves(fit_run(make_linear_columns(), model="glm"), Task()) == {}


@pytest.mark.parametrize("seed", range(3))
def test_confusion_matrix_and_accuracy_match_scikit_learn(seed):
    run = fit_run(make_binary_columns(200, seed), model="glm")
    curve = compute_confusion_curves(run, Task())["Cross-validated"]
    observed, predicted = run.observed[run.rows.train], run.cv_predicted[0]
    for threshold in (0, 0.3, predicted[0], 1):
        matrix, classes = curve.get_matrix(threshold), predicted >= threshold
        counts = [
            matrix.true_negatives,
            matrix.false_positives,
            matrix.false_negatives,
            matrix.true_positives,
        ]
        assert counts == metrics.confusion_matrix(observed, classes).ravel().tolist()
        expected = [
            metrics.recall_score(observed, classes),
            metrics.recall_score(observed, classes, pos_label=0),
            metrics.precision_score(observed, classes, zero_division=np.nan),
        ]
        np.testing.assert_allclose([matrix.sensitivity, matrix.specificity, matrix.precision], expected)
        accuracy = with_threshold(run, threshold).metrics.cv.accuracy
        assert accuracy == pytest.approx(metrics.accuracy_score(observed, classes))


@pytest.mark.parametrize(("false_positive_cost", "false_negative_cost"), [(1, 1), (1, 5), (3, 0.5)])
def test_min_cost_threshold_matches_exhaustive_search(false_positive_cost, false_negative_cost):
    run = fit_run(make_binary_columns(300), model="glm")
    is_positive, predicted = run.observed[run.rows.train] == 1, run.cv_predicted[0]

    def compute_cost(threshold):
        is_wrong = (predicted >= threshold) != is_positive
        return np.where(is_positive, false_negative_cost, false_positive_cost) @ is_wrong

    curve = compute_confusion_curves(run, Task())["Cross-validated"]
    threshold = curve.find_min_cost_threshold(false_positive_cost, false_negative_cost)
    assert compute_cost(threshold) == min(map(compute_cost, THRESHOLD_GRID))


def get_calibration_check(run):
    return next(check for check in run_checks(run, Task()) if check.id == "calibration")


@pytest.mark.parametrize("seed", range(5))
def test_calibration_check_passes_the_true_model_and_warns_of_overfitted_probabilities(seed):
    rng = np.random.default_rng(seed)
    columns = {f"x{index}": rng.normal(size=400) for index in range(60)}
    columns["y"] = (rng.random(400) < special.expit(columns["x0"])).astype(float)
    assert get_calibration_check(fit_run(columns, model="glm", terms=("x0",))).level == "ok"
    check = get_calibration_check(fit_run(columns, model="glm"))
    assert check.level == "warn" and "too extreme" in check.message


def test_calibration_check_rarely_warns_without_signal():
    warning_count = 0
    for seed in range(20):
        run = fit_run(make_binary_columns(100, seed), model="glm", terms=("x2",))
        checks = run_checks(run, Task())
        warning_count += any(check.id == "calibration" and check.level == "warn" for check in checks)
    assert warning_count <= 1
