"""Detects an exposure that was given as the offset without its logarithm."""

import math
import re
from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.data.formula.expressions import evaluate_expression, get_numeric_values
from regstudio.data.formula.syntax import parse_expression
from regstudio.engine.fit_context import FitContext
from regstudio.models.common.glm_families import resolve_link
from regstudio.models.common.glm_inference import build_glm
from regstudio.models.panel.regression import count_slopes
from regstudio.models.registry import BASELINE_MODEL_ID
from regstudio.models.spec import TrainingData
from regstudio.solvers.linear.glm import fit_glm

_LOG_SCALE_LINKS = ("log", "logit", "cloglog")
# No real exposures differ by a factor of exp(50), or reach exp(200).
_MAX_OFFSET_RANGE, _MAX_OFFSET = 50.0, 200.0
_MAX_SAMPLE_SIZE = 5_000
# The minimum significant deviance reduction from taking the logarithm, in units of the dispersion.
_MIN_DEVIANCE_GAIN = 15.0
# Above this ratio of deviances the fit is refused rather than returned with a warning.
_MAX_DEVIANCE_RATIO = 1.5
_LOGARITHM_NAME = re.compile(r"(?<![A-Za-z])(?i:log|ln)|Log|Ln")


def validate_offset(context: FitContext, task: Task) -> list[str]:
    """Raise InputError if the offset clearly lacks its logarithm. Return a warning if it probably does."""
    expression = context.request.offset
    if not expression or (params := _get_log_scale_params(context)) is None:
        return []
    rows = context.rows.train
    offset_column, _ = evaluate_expression(parse_expression(expression), context.training_table)
    offset = get_numeric_values(offset_column)[rows]
    hint = (
        "This model adds the offset on the log scale, so an exposure needs its logarithm: "
        f"use log({expression}) as the offset."
    )
    if np.ptp(offset) > _MAX_OFFSET_RANGE or np.abs(offset).max() > _MAX_OFFSET:
        minimum, maximum = formatting.format_number(offset.min()), formatting.format_number(offset.max())
        raise InputError(
            f"The offset {expression} runs from {minimum} to {maximum}, which is too large. {hint}",
            code="invalid_offset",
        )
    if offset.min() < 0 or np.ptp(offset) == 0 or _LOGARITHM_NAME.search(expression):
        return []
    rows = rows[offset > 0][:: 1 + len(rows) // _MAX_SAMPLE_SIZE]
    try:
        data = context.build_fold(rows, rows[:0], task).training_data
    except InputError:
        return []
    data = replace(data, x=data.x[:, : count_slopes(data)])
    assert data.offset is not None
    raw_deviance, log_deviance, no_offset_deviance = (
        _compute_deviance(data, params, candidate, task)
        for candidate in (data.offset, np.log(data.offset), None)
    )
    residual_df = len(rows) - data.x.shape[1] - 1
    # An offset that is unrelated to the target also fits better once the logarithm has flattened it.
    if not (
        log_deviance < no_offset_deviance
        and (raw_deviance - log_deviance) * residual_df > _MIN_DEVIANCE_GAIN * log_deviance
    ):
        return []
    message = f"The offset {expression} fits the data much worse than its logarithm does. {hint}"
    if raw_deviance > _MAX_DEVIANCE_RATIO * log_deviance:
        raise InputError(message, code="invalid_offset")
    return [message]


def _get_log_scale_params(context: FitContext) -> Params | None:
    """Return the GLM parameters under which to compare offsets, or None if the offset is not a logarithm."""
    if not context.spec.tags.supports_offset:
        return None
    family, link = context.params.get("family", "gaussian"), resolve_link(context.params)
    if link not in _LOG_SCALE_LINKS and context.request.target_transform not in ("log", "log1p"):
        return None
    if context.spec.id == BASELINE_MODEL_ID:
        family = {"identity": "gaussian", "log": "poisson"}.get(link, "binomial")
        return {"family": family, "link": link, "fit_intercept": True}
    # Negative binomial deviances are not comparable, since each fit estimates its own theta.
    return {**context.params, "family": "poisson" if family == "negative_binomial" else family, "link": link}


def _compute_deviance(data: TrainingData, params: Params, offset: Floats | None, task: Task) -> float:
    try:
        return fit_glm(build_glm(replace(data, offset=offset), params), task).working.deviance
    except InputError:
        return math.inf
