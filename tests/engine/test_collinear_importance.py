import numpy as np
import pytest

from regstudio.core.task import Task
from regstudio.engine.inspection.explain import get_permutation_importance
from regstudio.report.explain import describe_importances
from tests.tables import fit_run


def make_collinear_columns():
    """Return columns whose scaled difference `a - b` is standard normal, and that difference."""
    shared, difference, other = np.random.default_rng(0).normal(size=(3, 6_000))
    return {"a": shared + difference / 20, "b": shared, "other": other}, difference


def test_collinear_predictors_share_twice_their_joint_fraction_of_variance():
    columns, difference = make_collinear_columns()
    run = fit_run(columns | {"y": 2 * difference + columns["other"]}, test_size=0.5)
    importances = get_permutation_importance(run, Task())
    assert importances.joint_groups == (("a", "b"),)
    assert importances.mean == pytest.approx([1.6, 1.6, 0.4], rel=0.1)
    assert describe_importances(importances).startswith(
        "The model relies most on a and b together, then on other."
    )


def test_a_poisson_model_reports_the_fall_in_deviance_explained():
    columns, difference = make_collinear_columns()
    log_mean = 3 + 0.6 * difference + 0.3 * columns["other"]
    counts = np.random.default_rng(1).poisson(np.exp(log_mean))
    run = fit_run(columns | {"y": 1.0 * counts}, test_size=0.5, model="glm", params={"family": "poisson"})
    importances = get_permutation_importance(run, Task())
    # For a lognormal mean m, a shuffled slope s adds 2 m s² to the deviance, and the null deviance is
    # m times the variance of the log mean, plus about 1 from the noise.
    mean = np.exp(3 + 0.45 / 2)
    expected = 2 * mean * np.array([0.36, 0.36, 0.09]) / (0.45 * mean + 1)
    assert (importances.metric, importances.names) == ("poisson_d2", ("a", "b", "other"))
    assert importances.mean == pytest.approx(expected, rel=0.12)
