from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regstudio.core.task import Task
from regstudio.solvers.linalg.blocked import invert_upper
from regstudio.solvers.linalg.refinement import multiply_exactly
from regstudio.solvers.linear.least_squares import compute_qr_factor, solve_least_squares

seeds = st.integers(0, 10_000)


@given(seeds, st.integers(2, 40), st.integers(1, 12), st.booleans())
def test_keeps_the_columns_that_raise_the_rank_and_matches_numpy(seed, rows, columns, intercept):
    rng = np.random.default_rng(seed)
    x, y, weights = (
        rng.integers(-4, 5, (rows, columns)) * 1.0,
        rng.normal(size=rows),
        rng.uniform(0.1, 3, rows),
    )
    for column in np.flatnonzero(rng.random(columns) < 0.3):
        x[:, column] = x[:, :column] @ rng.integers(-1, 2, column) + rng.integers(2)
    design = np.column_stack([np.full(rows, float(intercept)), x])
    ranks = [0] + [np.linalg.matrix_rank(design[:, : end + 1]) for end in range(columns + 1)]
    retained = np.diff(ranks) > 0

    solution = solve_least_squares(x, y, weights, Task(), intercept)

    np.testing.assert_array_equal(solution.factor.retained, retained)
    scaled = design[:, retained] * np.sqrt(weights)[:, None]
    expected = np.linalg.lstsq(scaled, y * np.sqrt(weights))[0]
    np.testing.assert_allclose(solution.coef[retained], expected, rtol=1e-7, atol=1e-9)
    assert not solution.coef[~retained].any()
    assert solution.factor.compute_leverage(x, weights, Task()).sum() == pytest.approx(retained.sum())


@pytest.mark.parametrize("noise_scale", [1.0, 1e-5])
def test_tall_tables_give_the_same_bits_on_any_number_of_cores(noise_scale):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80_000, 1)) + noise_scale * rng.normal(size=(80_000, 20))
    y = x @ np.arange(20.0) + 3
    serial, parallel = (
        compute_qr_factor(x, y, None, Task(jobs=jobs)).solve_coefficients(Task()).coef for jobs in (1, 3)
    )
    np.testing.assert_array_equal(serial, parallel)
    np.testing.assert_allclose(serial, [3, *range(20)], atol=1e-7)


@pytest.mark.parametrize("rows", [100, 50_000])
def test_millisecond_timestamps_keep_their_slope(rows):
    steps = np.arange(rows, dtype=float)
    coef = solve_least_squares((1.7e12 + steps)[:, None], 5 + 0.002 * steps, None, Task()).coef
    assert coef[1] == pytest.approx(0.002, rel=1e-12)


@given(st.floats(1e-50, 1e50), st.floats(-1e50, -1e-50))
def test_a_product_and_its_error_are_exact(a, b):
    product, error = multiply_exactly(np.array(a), np.array(b))
    assert Fraction(float(product)) + Fraction(float(error)) == Fraction(a) * Fraction(b)


def test_a_large_triangle_is_inverted():
    upper = np.triu(np.random.default_rng(0).normal(size=(150, 150))) + 20 * np.eye(150)
    np.testing.assert_allclose(invert_upper(upper, Task()) @ upper, np.eye(150), atol=1e-13)


@pytest.mark.parametrize("repeated", [0, 3, 60])
def test_a_wide_matrix_keeps_its_first_independent_columns(repeated):
    rng = np.random.default_rng(repeated)
    x, y = rng.normal(size=(12, 100)), rng.normal(size=12)
    x[:, 1 : 1 + repeated] = x[:, :1]
    retained = [0, *range(1 + repeated, 11 + repeated)]
    expected = np.zeros(101)
    expected[[0, *np.add(retained, 1)]] = np.linalg.solve(np.column_stack([np.ones(12), x[:, retained]]), y)
    solution = solve_least_squares(x, y, None, Task())
    np.testing.assert_allclose(solution.coef, expected, rtol=1e-8)
    np.testing.assert_allclose(solution.factor.compute_leverage(x, None, Task()), 1)
