from dataclasses import replace

import numpy as np
import pytest

from regstudio.core import batching
from regstudio.core.task import Task
from regstudio.solvers.kernel import gaussian_process
from regstudio.solvers.kernel.kernel_functions import Kernel


def test_the_length_scale_gradient_matches_finite_differences(monkeypatch):
    monkeypatch.setattr(batching, "_CELLS_PER_BATCH", 30 * 256)
    rng, width = np.random.default_rng(0), 256 + 5
    x, y, weights = rng.normal(size=(30, width)), rng.normal(size=30), rng.uniform(0.5, 2, 30)
    start = gaussian_process.GaussianProcess(Kernel("rbf", 0.5), 1.0, 0.1, rng.uniform(10, 20, width))

    def evaluate_at(delta):
        return gaussian_process.compute_marginal_likelihood(
            replace(start, lengths=start.lengths * np.exp(delta)), x, y, weights, Task()
        )

    gradient, _ = gaussian_process._compute_derivatives(evaluate_at(0.0), ["lengths"], x, y, weights, Task())
    expected = [
        (evaluate_at(step).log_likelihood - evaluate_at(-step).log_likelihood) / 2e-4
        for step in 1e-4 * np.eye(width)
    ]
    assert gradient == pytest.approx(expected, abs=1e-7)
