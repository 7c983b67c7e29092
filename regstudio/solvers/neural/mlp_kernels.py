"""The steps of training a network, compiled so that they run without the GIL."""

import numpy as np

from regstudio.core.arrays import Array, Ints
from regstudio.solvers.jit import compile_kernel

_FASTMATH_FLAGS = {"contract", "nsz", "nnan"}
# Smaller numbers are set to 0 before they become subnormal, which would slow every product.
_FLUSH_THRESHOLD = 1e-15
f32 = np.float32


@compile_kernel(fastmath=_FASTMATH_FLAGS)
def _apply_adam_step(state: Array, gradient: Array, step: int, learning_rate: float) -> None:
    weights, average, moment1, moment2 = state[0], state[1], state[2], state[3]
    step_size = f32(learning_rate * np.sqrt(1 - 0.999**step) / (1 - 0.9**step))
    average_rate = f32(max(0.005, 9 / (step + 9)))
    for i in range(len(gradient)):
        grad = gradient[i]
        momentum = f32(0.9) * moment1[i] + f32(0.1) * grad
        momentum = momentum if abs(momentum) > f32(_FLUSH_THRESHOLD) else f32(0)
        variance = max(f32(0.999) * moment2[i] + f32(0.001) * grad * grad, f32(_FLUSH_THRESHOLD**2))
        weight = weights[i] - step_size * momentum / (np.sqrt(variance) + f32(1e-8))
        weight = weight if abs(weight) > f32(_FLUSH_THRESHOLD) else f32(0)
        mean = average[i] + average_rate * (weight - average[i])
        moment1[i], moment2[i], weights[i] = momentum, variance, weight
        average[i] = mean if abs(mean) > f32(_FLUSH_THRESHOLD) else f32(0)


@compile_kernel(fastmath=_FASTMATH_FLAGS)
def train_batches(
    x: Array,
    y: Array,
    sample_weights: Array,
    rows: Ints,
    sizes: Ints,
    state: Array,
    batch_size: int,
    steps_done: int,
    learning_rate: float,
    penalty: float,
    is_logistic: bool,
) -> float:
    """Take one Adam step per batch of `rows`, and return their weighted squared error or deviance."""
    weights, gradient = state[0], np.empty(state.shape[1], f32)
    activations = np.empty((len(sizes), batch_size * sizes.max()), f32)
    deltas = np.empty_like(activations)
    last, error = len(sizes) - 1, 0.0

    def view_matrix(flat: Array, start: int, height: int, width: int) -> Array:
        return flat[start : start + height * width].reshape(height, width)

    for first in range(0, len(rows), batch_size):
        batch = rows[first : first + batch_size]
        count, start = len(batch), 0
        batch_x = view_matrix(activations[0], 0, count, sizes[0])
        for i in range(count):
            source, copy = x[batch[i]], batch_x[i]
            for j in range(len(copy)):
                copy[j] = source[j]
        for layer in range(last):
            inputs, outputs = sizes[layer], sizes[layer + 1]
            out = view_matrix(activations[layer + 1], 0, count, outputs)
            np.dot(
                view_matrix(activations[layer], 0, count, inputs),
                view_matrix(weights, start, inputs, outputs),
                out,
            )
            start += (inputs + 1) * outputs
            bias, floor = weights[start - outputs : start], f32(0 if layer + 1 < last else -3e38)
            for i in range(count):
                for j in range(outputs):
                    out[i, j] = max(out[i, j] + bias[j], floor)
        for i in range(count):
            output, target = activations[last, i], y[batch[i]]
            if is_logistic:
                # Clipped so that a confident row's gradient does not become subnormal.
                residual = f32(1) / (f32(1) + np.exp(-min(max(output, f32(-30)), f32(30)))) - target
                error += 2 * sample_weights[batch[i]] * (np.logaddexp(f32(0), output) - target * output)
            else:
                residual = output - target
                error += sample_weights[batch[i]] * residual * residual
            deltas[last, i] = sample_weights[batch[i]] * residual / batch_size
        for layer in range(last - 1, -1, -1):
            inputs, outputs = sizes[layer], sizes[layer + 1]
            output_delta = view_matrix(deltas[layer + 1], 0, count, outputs)
            bias_gradient = gradient[start - outputs : start]
            bias_gradient[:] = 0
            for i in range(count):
                for j in range(outputs):
                    bias_gradient[j] += output_delta[i, j]
            start -= (inputs + 1) * outputs
            np.dot(
                view_matrix(activations[layer], 0, count, inputs).T,
                output_delta,
                view_matrix(gradient, start, inputs, outputs),
            )
            layer_weights, layer_gradient, decay = (
                weights[start:],
                gradient[start:],
                f32(penalty * count / batch_size**2),
            )
            for i in range(inputs * outputs):
                layer_gradient[i] += decay * layer_weights[i]
            if layer:
                input_delta, layer_input = deltas[layer], activations[layer]
                np.dot(
                    output_delta,
                    view_matrix(weights, start, inputs, outputs).T,
                    view_matrix(input_delta, 0, count, inputs),
                )
                for i in range(count * inputs):
                    input_delta[i] = input_delta[i] if layer_input[i] > 0 else f32(0)
        steps_done += 1
        _apply_adam_step(state, gradient, steps_done, learning_rate)
    return error
