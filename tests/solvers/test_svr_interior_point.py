import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from regstudio.core.task import Task
from regstudio.solvers.kernel.kernel_functions import Kernel
from regstudio.solvers.kernel.svr_interior_point import fit_linear_svr


@given(
    st.integers(2, 80),
    st.integers(1, 7),
    st.integers(-4, 5),
    st.sampled_from([0, 0.1, 5]),
    st.integers(0, 99),
)
def test_no_small_perturbation_lowers_the_objective(rows, degree, power, epsilon, seed):
    rng, cost = np.random.default_rng(seed), 10.0**power
    x = rng.normal(size=(rows, 1))
    features, y = (
        Kernel("poly", 1, degree, 1).compute_monomials(x),
        np.sin(2 * x[:, 0]) + rng.normal(0, 0.3, rows),
    )
    fit = fit_linear_svr(features, y, np.full(rows, cost), epsilon, Task())

    def compute_objective(delta):
        coef = fit.coef + delta[1:]
        residuals = np.abs(y - features @ coef - fit.intercept - delta[0])
        return coef @ coef / 2 + cost * np.maximum(residuals - epsilon, 0).sum()

    deltas = rng.normal(size=(60, degree + 2)) * np.geomspace(1e-6, 0.1, 60)[:, None]
    assert fit.converged
    assert compute_objective(0 * deltas[0]) <= min(map(compute_objective, deltas)) * (1 + 1e-6) + 1e-9
