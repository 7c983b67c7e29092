"""A network of rectified linear units, trained by Adam in single precision.

All its weights are one flat array: for each layer, a matrix of inputs by outputs and then the biases.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.core.batching import map_rows
from regstudio.core.blas import limit_blas_threads
from regstudio.core.task import Task

_MIN_IMPROVEMENT = 1e-4
_PRODUCTS_BETWEEN_CHECKS = 2e8
_MAX_VALIDATION_ROWS = 10_000


@dataclass(frozen=True)
class TrainingConfig:
    penalty: float
    learning_rate: float
    batch_size: int
    epochs: int
    validation_fraction: float
    # The output is the log-odds of a 0/1 target, and the loss is the binomial deviance.
    is_logistic: bool = False


@dataclass(frozen=True, eq=False)
class TrainedNetwork:
    weights: Array
    # The mean squared error or deviance after each epoch. The second is empty without validation rows.
    training_loss: Floats
    validation_loss: Floats
    best_epoch: int
    converged: bool


def compute_n_iter_no_change(steps_per_epoch: int) -> int:
    """Return the early-stopping window: 10 epochs, clamped to 300-3,000 steps, then to 3-50 epochs."""
    steps = min(max(10 * steps_per_epoch, 300), 3_000)
    return min(max(steps // steps_per_epoch, 3), 50)


def predict_network(weights: Array, sizes: Ints, x: Array, task: Task) -> Floats:
    """Return the network's output for each row, computed in the dtype of `x`."""
    weights = weights.astype(x.dtype)

    def run_forward_pass(values: Array) -> Array:
        start = 0
        for inputs, outputs in pairwise(sizes):
            if start:
                np.maximum(values, 0, out=values)
            biases = start + inputs * outputs
            values = values @ weights[start:biases].reshape(inputs, outputs)
            start = biases + outputs
            values += weights[biases:start]
        return values[:, 0]

    return map_rows(run_forward_pass, x, 4 * sizes.max(), task)


def train_network(
    x: Floats,
    y: Floats,
    row_weights: Floats,
    sizes: Ints,
    config: TrainingConfig,
    seed: int,
    task: Task,
    groups: Ints | None = None,
) -> TrainedNetwork:
    """Train with Adam. Score and return a moving average of the weights, which has lower variance.

    `groups` must have two or more distinct codes. The validation rows are then whole groups.
    """
    from regstudio.solvers.neural.mlp_kernels import train_batches

    rng = np.random.default_rng(seed)
    inputs, targets, sample_weights = (
        np.array(array, np.float32, order="C") for array in (x, y, row_weights)
    )
    validation_count = min(int(config.validation_fraction * len(y)), _MAX_VALIDATION_ROWS)
    if groups is None or not validation_count:
        holdout, rows = np.split(rng.permutation(len(y)), [validation_count])
    else:
        keys = rng.permutation(groups.max() + 1)[groups]
        is_held = (keys <= np.sort(keys)[validation_count - 1]) & (keys < keys.max())
        holdout, rows = np.flatnonzero(is_held), np.flatnonzero(~is_held)
    weights = _initialize_weights(sizes, rng)
    if config.is_logistic:
        # The output bias starts at the log-odds of the positive class, smoothed to be finite for one class.
        weights[-1] = np.log((row_weights @ y + 0.5) / (row_weights @ (1 - y) + 0.5))
    # The weights, their running average, and Adam's two moments.
    state = np.stack([weights, weights, 0 * weights, 0 * weights])
    batch_size = min(config.batch_size, len(rows))
    steps_per_epoch = -(-len(rows) // batch_size)
    stride = batch_size * max(1, int(_PRODUCTS_BETWEEN_CHECKS / (batch_size * len(weights))))
    n_iter_no_change = compute_n_iter_no_change(steps_per_epoch)
    is_penalized = np.concatenate([np.arange((a + 1) * b) < a * b for a, b in pairwise(sizes)])
    training, validation = [], []
    best, best_epoch, reference_loss, improved_epoch = np.inf, 0, np.inf, 0
    # Importing the kernels may have loaded SciPy's BLAS, which they call.
    with limit_blas_threads():
        for epoch in range(config.epochs):
            rng.shuffle(rows)
            error = 0.0
            for start in range(0, len(rows), stride):
                task.report_progress((epoch + start / len(rows)) / config.epochs)
                steps_done = epoch * steps_per_epoch + start // batch_size
                error += train_batches(
                    inputs, targets, sample_weights, rows[start : start + stride], sizes, state,
                    batch_size, steps_done, config.learning_rate, config.penalty, config.is_logistic,
                )  # fmt: skip
            loss = error / float(sample_weights[rows].sum())
            training.append(loss)
            if not np.isfinite(loss):
                break
            if validation_count:
                outputs = predict_network(state[1], sizes, inputs[holdout], task.without_progress())
                row_losses = (
                    2 * (np.logaddexp(0, outputs) - targets[holdout] * outputs)
                    if config.is_logistic
                    else (outputs - targets[holdout]) ** 2
                )
                loss = float(np.average(row_losses, weights=sample_weights[holdout]))
                validation.append(loss)
            else:
                loss += config.penalty / batch_size * float(np.sum(state[1, is_penalized] ** 2))
            if loss < best:
                best, best_epoch, weights = loss, epoch, state[1].copy()
            if loss < reference_loss - _MIN_IMPROVEMENT:
                reference_loss, improved_epoch = loss * (1 - 20 * _MIN_IMPROVEMENT), epoch
            if epoch - improved_epoch >= n_iter_no_change:
                break
    return TrainedNetwork(
        weights,
        np.array(training),
        np.array(validation),
        best_epoch + 1,
        epoch - improved_epoch >= n_iter_no_change,
    )


def _initialize_weights(sizes: Ints, rng: np.random.Generator) -> Array:
    layers = [
        rng.uniform(-1, 1, (inputs + 1) * outputs) * np.sqrt(6 / (inputs + outputs))
        for inputs, outputs in pairwise(sizes)
    ]
    # An output layer of zeros starts the network at the mean, so an early stop is never worse than that.
    layers[-1][:] = 0
    return np.concatenate(layers).astype(np.float32)
