"""Gaussian process hyperparameters and their optimization by marginal likelihood."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.batching import make_batches, sample_rows
from regstudio.core.task import Task
from regstudio.solvers.kernel.kernel_functions import Kernel
from regstudio.solvers.linalg.cholesky import compute_cholesky, compute_lower_gram, invert_lower, solve_lower

_MAX_ITER = 60
_PILOT_ROWS = 400
_MIN_GAIN = 2e-3
_MAX_STEP = 1.5
# Less noise than this share of the signal would make the covariance singular to rounding.
_MIN_NOISE_RATIO = 1e-10


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """Covariance `signal` × kernel(embedded rows), plus `noise` / weight for a row with itself."""

    kernel: Kernel
    signal: float
    noise: float
    # One length scale, or one for each column.
    lengths: Floats
    # The index of the periodic column, if any, and its period.
    periodic_column: int | None = None
    period: float = 1.0

    def embed_rows(self, x: Floats) -> Floats:
        """Divide `x` by the length scales, after mapping a periodic column to (cos, sin)."""
        if self.periodic_column is None:
            return x / self.lengths
        angle = x[:, self.periodic_column] * (2 * np.pi / self.period)
        embedded = np.column_stack([x, np.sin(angle)])
        embedded[:, self.periodic_column] = np.cos(angle)
        lengths = np.broadcast_to(self.lengths, x.shape[1])
        embedded /= np.append(lengths, lengths[self.periodic_column])
        return embedded

    def compute_noise_ratio(self, diagonal: Floats) -> float:
        """Return noise / signal, with a lower bound relative to the kernel's `diagonal`."""
        return max(self.noise / self.signal, _MIN_NOISE_RATIO * float(diagonal.mean()))


@dataclass(frozen=True, eq=False)
class MarginalLikelihood:
    """The log marginal likelihood of a process, with the matrices that its gradient reuses."""

    process: GaussianProcess
    log_likelihood: float
    kernel_matrix: Floats
    # The Cholesky factor of the covariance for a signal of 1.
    lower: Floats


def compute_marginal_likelihood(
    process: GaussianProcess, x: Floats, y: Floats, weights: Floats, task: Task, optimize_scale: bool = False
) -> MarginalLikelihood:
    """Evaluate the likelihood. `optimize_scale` first rescales signal and noise by the ML factor."""
    embedded = process.embed_rows(x)
    kernel_matrix = process.kernel.compute_matrix(embedded, embedded)
    diagonal = process.kernel.compute_diagonal(embedded)
    noise_ratio = process.compute_noise_ratio(diagonal)
    np.fill_diagonal(kernel_matrix, diagonal + noise_ratio / weights)
    lower = compute_cholesky(kernel_matrix, task)
    np.fill_diagonal(kernel_matrix, diagonal)
    whitened = solve_lower(lower, y)
    quadratic_form = float(whitened @ whitened)
    signal = (
        max(quadratic_form / len(y), 1e-12 / float(diagonal.mean())) if optimize_scale else process.signal
    )
    log_determinant = 2 * np.log(np.diagonal(lower)).sum() + len(y) * math.log(2 * math.pi * signal)
    return MarginalLikelihood(
        replace(process, signal=signal, noise=noise_ratio * signal),
        -(quadratic_form / signal + log_determinant) / 2,
        kernel_matrix,
        lower,
    )


def maximize_marginal_likelihood(
    starts: Collection[GaussianProcess],
    free: Collection[str],
    x: Floats,
    y: Floats,
    weights: Floats,
    task: Task,
) -> tuple[MarginalLikelihood, list[float], bool]:
    """Optimize from the best of `starts`; return (optimum, log-likelihood history, converged).

    `free` names the fields to adjust. The steps are Newton's in their logarithms, with the average of the
    observed and expected information for the Hessian, which costs next to nothing beyond the gradient.
    """
    optimize_scale = "signal" in free and "noise" in free
    if free and len(y) > 1.5 * _PILOT_ROWS:
        sample = sample_rows(len(y), _PILOT_ROWS, 0)
        pilot = maximize_marginal_likelihood(
            starts, free, x[sample], y[sample], weights[sample], task.without_progress()
        )[0].process
        if "lengths" in free:
            max_length = 10 * max(start.lengths.max() for start in starts)
            pilot = replace(pilot, lengths=np.minimum(pilot.lengths, max_length))
        # With few columns, all the rows may show fine detail that looked like noise in the sample.
        starts = [pilot, *starts] if x.shape[1] <= 2 else [pilot]

    def iter_likelihoods(processes: Collection[GaussianProcess]) -> Iterator[MarginalLikelihood]:
        for process in processes:
            task.check_cancelled()
            yield compute_marginal_likelihood(process, x, y, weights, task, optimize_scale)

    current = max(iter_likelihoods(starts), key=lambda evidence: evidence.log_likelihood)
    history = [current.log_likelihood]
    damping = 1e-3
    last: tuple[Floats, Floats] | None = None
    for step in range(_MAX_ITER if free else 0):
        task.report_progress(step / (step + 4))
        gradient, information = _compute_derivatives(current, free, x, y, weights, task.without_progress())
        if last is not None:
            information = _apply_bfgs_update(information, last[0], last[1] - gradient)
        while True:
            delta = _compute_damped_step(gradient, information, damping)
            if not gradient @ delta > _MIN_GAIN:
                return current, history, True
            (trial,) = iter_likelihoods([_apply_step(current.process, free, delta)])
            gain = trial.log_likelihood - current.log_likelihood
            if gain > 0:
                break
            damping = max(10 * damping, 0.5 * float(gradient @ delta) / float(delta @ delta))
        current, damping, last = trial, max(damping / 10, 1e-3), (delta, gradient)
        history.append(current.log_likelihood)
        if gain < 10 * _MIN_GAIN:
            return current, history, True
    return current, history, not free


def _apply_bfgs_update(information: Floats, delta: Floats, decrease: Floats) -> Floats:
    """Apply a BFGS update after a short step `delta`. Misspecified models need it to converge."""
    expected = information @ delta
    if np.abs(delta).max() > 0.5 or not 0.1 * (expected @ delta) < decrease @ delta < 10 * (expected @ delta):
        return information
    corrected: Floats = (
        information
        - np.outer(expected, expected) / (expected @ delta)
        + np.outer(decrease, decrease) / (decrease @ delta)
    )
    return corrected


def _compute_damped_step(gradient: Floats, information: Floats, damping: float) -> Floats:
    """Return a Newton step, increasing the damping only for components above `_MAX_STEP`."""
    ridge = damping + 1e-10 * np.diagonal(information)
    while True:
        delta: Floats = np.linalg.solve(information + np.diag(ridge), gradient).astype(float)
        if not (exceeds_limit := np.abs(delta) > _MAX_STEP).any():
            return delta
        ridge[exceeds_limit] *= 2


def _apply_step(process: GaussianProcess, free: Collection[str], delta: Floats) -> GaussianProcess:
    factors = iter(np.exp(delta))
    signal = process.signal * (next(factors) if "signal" in free else 1.0)
    noise = process.noise * (next(factors) if "noise" in free else 1.0)
    period = process.period * (next(factors) if "period" in free else 1.0)
    lengths = process.lengths * (np.array(list(factors)) if "lengths" in free else 1.0)
    return replace(process, signal=signal, noise=noise, period=period, lengths=lengths)


def _compute_derivatives(
    evidence: MarginalLikelihood, free: Collection[str], x: Floats, y: Floats, weights: Floats, task: Task
) -> tuple[Floats, Floats]:
    """Return the gradient and average information matrix, in the parameter order of `_apply_step`."""
    process, kernel_matrix = evidence.process, evidence.kernel_matrix
    whitening = invert_lower(evidence.lower, task)
    precision = compute_lower_gram(whitening, task)
    dual = whitening.T @ (whitening @ y)
    noise = process.noise / process.signal / weights
    noise_trace = float(np.diagonal(precision) @ noise)
    # For each setting, with D the covariance's derivative: D @ dual, and the trace of precision @ D.
    effects: list[Floats] = []
    traces: list[float] = []
    at_floor = process.noise <= 1.01 * _MIN_NOISE_RATIO * process.signal * np.diagonal(kernel_matrix).mean()
    if "signal" in free:
        effects.append(y if at_floor else y - noise * dual)
        traces.append(len(y) if at_floor else len(y) - noise_trace)
    if "noise" in free:
        is_clamped = at_floor and dual @ (noise * dual) / process.signal < noise_trace
        effects.append(0 * y if is_clamped else noise * dual)
        traces.append(0.0 if is_clamped else noise_trace)
    if "period" in free or "lengths" in free:
        embedded = process.embed_rows(x)
        embedded -= (center := embedded.mean(axis=0))
        task.check_cancelled()
        decay = process.kernel.compute_decay(embedded, kernel_matrix)
        precision *= decay
        if "period" in free and process.periodic_column is not None:
            circle = [process.periodic_column, -1]
            angle = x[:, [process.periodic_column]] * (2 * np.pi / process.period)
            velocity = angle * (embedded + center)[:, circle[::-1]] * [1, -1]
            effect, trace = _compute_input_derivatives(
                decay, precision, dual, embedded[:, circle], -process.kernel.gamma * velocity, task
            )
            effects.append(effect.sum(axis=1))
            traces.append(trace.sum())
        if "lengths" in free:
            effect, trace = _compute_input_derivatives(
                decay, precision, dual, embedded, process.kernel.gamma * embedded, task
            )
            scale_indices = np.append(np.arange(x.shape[1]), process.periodic_column or 0)[
                : embedded.shape[1]
            ] % len(process.lengths)
            membership = scale_indices == np.arange(len(process.lengths))[:, None]
            effects.extend(membership @ effect.T)
            traces.extend(membership @ trace)
    changes = np.array(effects)
    whitened = changes @ whitening.T
    gradient = (changes @ dual / process.signal - np.array(traces)) / 2
    return gradient, whitened @ whitened.T / (2 * process.signal)


def _compute_input_derivatives(
    decay: Floats, weighted_decay: Floats, dual: Floats, positions: Floats, velocity: Floats, task: Task
) -> tuple[Floats, Floats]:
    """Return D @ dual and trace(precision @ D) per column, as `positions` move at −velocity / gamma."""
    effects, traces = [], []
    totals = weighted_decay.sum(axis=1)
    for batch in make_batches(positions.shape[1], len(dual)):
        task.check_cancelled()
        x, v = positions[:, batch], velocity[:, batch]
        xv = x * v
        sums = decay @ (dual[:, None] * np.column_stack([np.ones(len(dual)), x, v, xv]))
        sum_x, sum_v, sum_xv = np.split(sums[:, 1:], 3, axis=1)
        effects.append(2 * (xv * sums[:, :1] - v * sum_x - x * sum_v + sum_xv))
        traces.append(4 * (totals @ xv - np.einsum("ij,ij->j", v, weighted_decay @ x)))
    return np.hstack(effects), np.concatenate(traces)


def estimate_periods(values: Floats, y: Floats) -> tuple[float, list[float]]:
    """Return the peak periodogram power of `y` over `values`, and candidate initial periods."""
    distinct = np.unique(values)
    if len(distinct) < 4:
        return 0.0, [4 * float(np.ptp(values)) or 1.0]
    span = distinct[-1] - distinct[0]
    # Stop at the Nyquist frequency: periods shorter than two steps are aliased.
    cycles = np.arange(0.5, min(span / np.median(np.diff(distinct)) / 2, 500) + 0.1, 0.1)
    wave, phase_step = (np.exp(2j * np.pi * count * (values - distinct[0]) / span) for count in (0.5, 0.1))
    power = np.zeros(len(cycles) + 2)
    for index in range(len(cycles)):
        power[index + 1] = abs(wave @ y) ** 2
        wave *= phase_step
    peaks = np.flatnonzero((power[1:-1] >= power[:-2]) & (power[1:-1] >= power[2:]))
    strongest = span / cycles[peaks[np.argsort(-power[peaks + 1], kind="stable")[:3]]]
    return float(power.max()), [*strongest, 2 * strongest[0], 3 * strongest[0]]
