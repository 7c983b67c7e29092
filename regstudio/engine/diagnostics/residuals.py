"""Computes the residuals used by diagnostic checks and plots."""

from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.engine import inference
from regstudio.engine.run import Run


@dataclass(frozen=True, eq=False)
class Residuals:
    """Per training row, NaN where there is none, on the scale that the model was fitted on."""

    # Weighted residuals, or Pearson residuals for a GLM: homoscedastic if the model is correct.
    values: Floats
    fitted: Floats
    # Indices that sort the training rows by time, or a full slice if there is no time column.
    order: Ints | slice
    # True if the fit is exact, so that `values` are only rounding error.
    is_negligible: bool


def has_out_of_fold_residuals(run: Run) -> bool:
    """Return whether residuals are out-of-fold. A nonlinear model's training residuals are too small."""
    return run.cv_predicted is not None and not (run.spec.tags.is_linear or run.spec.tags.is_additive)


def compute_residuals(run: Run, task: Task) -> Residuals:
    train, transform = run.rows.train, run.pipeline.target_transform
    cv_predicted = run.get_uncorrected_cv_predictions()
    fitted = (
        cv_predicted[0]
        if has_out_of_fold_residuals(run) and cv_predicted is not None
        else run.rows.take_train(run.get_uncorrected_predictions())
    )
    observed = run.rows.take_train(run.observed)
    if transform:
        observed, fitted = transform.transform(observed), transform.transform(fitted)
    values = np.where(np.isfinite(fitted), observed - fitted, np.nan)
    is_negligible = not np.nanstd(values) > 1e-9 * observed.std()
    if is_generalized(run) and (influence := inference.compute_influence(run, task)):
        values = influence.pearson
    elif (weights := run.context.get_weights(train)) is not None:
        values = values * np.sqrt(weights / weights.mean())
    times = run.context.times
    order = slice(None) if times is None else np.argsort(times[train], kind="stable")
    return Residuals(values, fitted, order, is_negligible)


def has_gaussian_family(run: Run) -> bool:
    """Return whether the family is Gaussian or absent, so that deviance residuals are the ordinary ones."""
    return run.inference.family in (None, "gaussian")


def is_generalized(run: Run) -> bool:
    return run.spec.tags.is_generalized
