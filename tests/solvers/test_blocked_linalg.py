import threading

import numpy as np
import pytest

from regstudio.core.errors import Cancelled
from regstudio.core.task import Task
from regstudio.core.uninterruptible import run_uninterruptible
from regstudio.solvers.linalg import blocked


def make_matrix(rows, columns):
    return np.random.default_rng(0).normal(size=(rows, columns))


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    """Reduce the block size, so that small matrices use the blocked code paths."""
    for name, value in {
        "STEP_PRODUCTS": 1000,
        "_MAX_DIRECT_SIZE": 8,
        "_PANEL": 24,
        "_PANEL_ROWS": 50,
    }.items():
        monkeypatch.setattr(blocked, name, value)


@pytest.mark.parametrize("shape", [(300, 150), (150, 150), (100, 210)])
def test_the_blocked_r_factor_matches_lapack(shape):
    x = make_matrix(*shape)
    x[:, 70] = 0
    np.testing.assert_allclose(blocked.compute_r_factor(x, Task()), np.linalg.qr(x, mode="r"), atol=1e-10)


def test_products_match_numpy_on_any_number_of_cores():
    x = make_matrix(130, 70)
    serial, parallel = (blocked.compute_gram(x, Task(jobs=jobs)) for jobs in (1, 3))
    np.testing.assert_array_equal(serial, parallel)
    np.testing.assert_allclose(serial, x.T @ x, atol=1e-11)
    np.testing.assert_allclose(blocked.multiply_matrices(x, x.T, Task()), x @ x.T, atol=1e-11)


@pytest.mark.parametrize("shift", [1.0, -30.0])
def test_a_system_is_solved_even_if_it_is_not_positive(shift):
    x = make_matrix(60, 40)
    system = x.T @ x + shift * np.eye(40)
    np.testing.assert_allclose(system @ blocked.make_spd_solver(system, Task())(x[0]), x[0], atol=1e-9)


def test_cancel_does_not_wait_for_a_call_that_cannot_be_split():
    task, release = Task(), threading.Event()
    with pytest.raises(Cancelled):
        run_uninterruptible(lambda: (task.cancel(), release.wait()), task)
    release.set()
    with pytest.raises(ZeroDivisionError):
        run_uninterruptible(lambda: 1 / 0, Task())
