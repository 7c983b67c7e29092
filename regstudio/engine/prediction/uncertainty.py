"""Functions of a model's predictions, carried with what their standard errors need."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats, Ints, Mask
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.engine.inference.rubin import compute_barnard_rubin_df
from regstudio.engine.prediction.encoding import encode_rows
from regstudio.engine.prediction.replicates import EffectModel
from regstudio.models.common.linear_link import predict_link

# response: the target's units, or a probability. link: the scale on which the model is fitted.
type Scale = Literal["response", "link"]


@dataclass(frozen=True, eq=False)
class Estimates:
    """One entry per row of a table. A non-estimable row is NaN throughout."""

    estimate: Floats
    se: Floats
    df: Floats
    ci_low: Floats
    ci_high: Floats
    # None for means, and unless `EffectModel.has_p_values`.
    p_value: Floats | None = None
    # Whether the entries are ratios, for which 1 means no effect.
    is_ratio: bool = False

    @property
    def null_value(self) -> float:
        return float(self.is_ratio)

    @property
    def excludes_zero(self) -> Mask:
        """True where the interval excludes no effect."""
        return (self.ci_low > self.null_value) | (self.ci_high < self.null_value)

    def to_ratios(self) -> Estimates:
        """Convert differences of logarithms to ratios."""
        with np.errstate(over="ignore", invalid="ignore"):
            ratio, low, high = np.exp([self.estimate, self.ci_low, self.ci_high])
            return replace(self, estimate=ratio, se=ratio * self.se, ci_low=low, ci_high=high, is_ratio=True)


@dataclass(frozen=True, eq=False)
class Quantities:
    """Functions of the predictions, evaluated for each of `EffectModel.fits`."""

    # Fits × quantities.
    values: Floats
    # Fits × quantities × parameters. There are no parameters without a covariance.
    gradients: Floats
    # Quantities × aliasing relations, in multiples of the tolerance. Estimable quantities have about 0.
    alias_residuals: Floats

    @property
    def estimable_mask(self) -> Mask:
        mask: Mask = (np.abs(self.alias_residuals) <= 1).all(axis=1)
        return mask

    def subtract_pairs(self, minuends: Ints, subtrahends: Ints) -> Quantities:
        return Quantities(
            self.values[:, minuends] - self.values[:, subtrahends],
            self.gradients[:, minuends] - self.gradients[:, subtrahends],
            self.alias_residuals[minuends] - self.alias_residuals[subtrahends],
        )

    def to_slopes(self, steps: Floats | float, sd: float) -> Quantities:
        """Divide differences by their `steps`. Estimability is judged for a change of `sd`."""
        factors = 1 / np.atleast_1d(steps)[:, None]
        return Quantities(
            self.values * factors.T, self.gradients * factors, self.alias_residuals * factors * sd
        )

    def to_response(self, model: EffectModel) -> Quantities:
        if model.is_response_linear:
            return self
        # Under a nonlinear map, the non-estimable parts of two quantities no longer cancel.
        values, derivatives = model.to_response(np.where(self.estimable_mask, self.values, np.nan))
        return replace(self, values=values, gradients=self.gradients * derivatives[:, :, None])


def predict_quantities(model: EffectModel, prepared: Dataset, task: Task) -> Quantities:
    """Return the link-scale prediction of each row under each fit; NaN where a term is undefined.

    This is the only place where effects and intervals for the mean call the model.
    """
    run = model.run
    encoded = encode_rows(run, prepared, is_prepared=True)
    inputs, mask = run.pipeline.build_input(encoded.x, encoded.offset), encoded.usable_mask
    parameter_count = model.covariances[0].jacobian.shape[1] if model.covariances else 0
    values = np.full((len(model.fits), len(mask)), np.nan)
    # Rows are the fastest axis, as in the design matrix.
    gradients = np.zeros((len(model.fits), parameter_count, len(mask))).transpose(0, 2, 1)
    residuals = np.zeros((len(mask), sum(len(aliasing.tolerances) for aliasing in model.aliasings)))
    if not mask.any():
        return Quantities(values, gradients, residuals)
    rows = slice(None) if mask.all() else mask

    def predict_fit(index: int, task: Task) -> None:
        if model.covariances and (prediction := predict_link(run.spec, model.fits[index], inputs)):
            values[index, rows], gradients[index, rows] = prediction.values, prediction.jacobian
        else:
            values[index, rows] = run.spec.predict(model.fits[index], inputs, task)

    task.without_progress().map(predict_fit, range(len(model.fits)))
    if model.aliasings:
        residuals[rows] = np.hstack(
            [
                aliasing.compute_residuals(aliasing.expand(encoded.x)[0 : len(encoded.x)])
                / aliasing.tolerances
                for aliasing in model.aliasings
            ]
        )
    return Quantities(values, gradients, residuals)


def concatenate_quantities(parts: list[Quantities]) -> Quantities:
    return Quantities(
        np.concatenate([part.values for part in parts], axis=1),
        np.concatenate([part.gradients for part in parts], axis=1),
        np.concatenate([part.alias_residuals for part in parts]),
    )


def summarize_quantities(
    model: EffectModel, quantities: Quantities, level: float, added_variance: Floats | float = 0.0
) -> Estimates:
    """Return estimates with unadjusted intervals at `level`, and p-values if the model has them."""
    from scipy import special

    is_valid = quantities.estimable_mask & np.isfinite(quantities.values[0])
    values = np.where(is_valid, quantities.values, np.nan)
    estimate, (fit_count, size) = values[0], values.shape
    variance = df = np.full(size, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        if model.method == "resampling":
            variance = values[1:].var(axis=0, ddof=1) * model.spread_factor**2
            df = np.full(size, fit_count - 2.0)
        elif model.covariances:
            variances = [
                np.square(np.dot(gradients, covariance.covariance_root)).sum(axis=1)
                for gradients, covariance in zip(quantities.gradients, model.covariances, strict=True)
            ]
            variance, first = np.mean(variances, axis=0), model.covariances[0]
            df = np.full(size, float(first.df))
            if model.method == "pooled":
                estimate, between = values.mean(axis=0), (1 + 1 / fit_count) * values.var(axis=0, ddof=1)
                variance = variance + between
                complete_df = min(covariance.df for covariance in model.covariances)
                df = compute_barnard_rubin_df(np.nan_to_num(between / variance), fit_count, complete_df)
            elif first.compute_df and is_valid.any():
                df[is_valid] = first.compute_df(quantities.gradients[0][is_valid])
        se = np.where(np.isnan(estimate), np.nan, np.sqrt(variance + added_variance))
        half_width = special.stdtrit(df, (1 + level) / 2) * se
        p_value = 2 * special.stdtr(df, -np.abs(estimate / se)) if model.has_p_values else None
    return Estimates(estimate, se, df, estimate - half_width, estimate + half_width, p_value)


def summarize_means(model: EffectModel, means: Quantities, level: float, scale: Scale) -> Estimates:
    """Summarize link-scale `means`, whose intervals are symmetric there, and then transform to `scale`."""
    estimates = replace(summarize_quantities(model, means, level), p_value=None)
    if scale == "link":
        return estimates
    estimate, derivatives = model.to_response(estimates.estimate)
    ends = np.array([model.to_response(end)[0] for end in (estimates.ci_low, estimates.ci_high)])
    if model.predicts_probability:
        ends = np.clip(ends, 0, 1)
    se = estimates.se * np.abs(derivatives)
    return Estimates(estimate, se, estimates.df, ends.min(axis=0), ends.max(axis=0))
