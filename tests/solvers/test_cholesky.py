import numpy as np
import pytest

from regstudio.core.task import Task
from regstudio.solvers.kernel.kernel_functions import Kernel
from regstudio.solvers.linalg.cholesky import (
    compute_cholesky,
    compute_lower_gram,
    invert_lower,
    multiply_by_transpose,
    solve_factored,
)


@pytest.mark.parametrize("size", [1, 33, 161, 769])
def test_triangular_operations_match_numpy(size):
    x = np.random.default_rng(size).normal(size=(size, 3))
    matrix = Kernel("rbf", 0.5).compute_matrix(x, x) + 0.1 * np.eye(size)
    lower = compute_cholesky(matrix)
    assert np.allclose(lower, np.linalg.cholesky(matrix))
    assert np.allclose(matrix @ solve_factored(lower, x[:, 0]), x[:, 0])
    assert np.allclose(
        compute_lower_gram(invert_lower(lower, Task(jobs=2)), Task(jobs=2)) @ matrix, np.eye(size)
    )
    assert np.allclose(multiply_by_transpose(x.T, lower), x.T @ lower.T)


def test_a_nearly_singular_matrix_is_factored_to_rounding():
    x = np.linspace(0, 3, 800)[:, None]
    matrix = Kernel("rbf", 0.5).compute_matrix(x, x) + 1e-10 * np.eye(800)
    lower = compute_cholesky(matrix)
    assert np.abs(lower @ lower.T - matrix).max() < 1e-13
