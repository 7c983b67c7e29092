"""A run's warnings, worded for a reader who will not see the diagnostics."""

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.inference import get_caveats
from regstudio.engine.run import Run

# The number that fits on the second page.
_MAX_CAUTIONS = 7
_OVERSTATED_PRECISION = "so the figures are less precise than they look."
# Replacements for the messages that need statistical training, by check id.
_PLAIN_MESSAGES = {
    "curvature": "The model misses a curve: an effect may be larger in one range than in another.",
    "unequal_variance": "Predictions are less accurate for some cases than for others, "
    "so the likely ranges are only rough.",
    "non_normal": "Some cases are missed by far more than the average error suggests.",
    "collinearity": "Some predictors move together, so their separate effects are hard to tell apart.",
    "influential_rows": "A few unusual rows have a strong pull on the figures.",
    "autocorrelation": f"Neighbouring rows resemble each other, {_OVERSTATED_PRECISION}",
    "proportional_odds": "A predictor acts differently at the low and the high end of the scale, "
    "so the chances are only approximate.",
    "overdispersion": f"The data vary more than the model assumes, {_OVERSTATED_PRECISION}",
    "overfit": "The model fits its own rows much better than new ones, so details in the chart may be noise.",
}
_EQUATION_MESSAGES = {"curvature": "The curve does not follow the data closely in every range."}
_CONSEQUENCES = {"interaction": "The figures are averages, and can be far off for a particular group."}


def list_cautions(run: Run, task: Task) -> list[str]:
    """Return the cautions, most severe first."""
    messages = _PLAIN_MESSAGES | (_EQUATION_MESSAGES if run.spec.tags.has_equation else {})
    cautions = [
        messages.get(check.id) or f"{check.message} {_CONSEQUENCES.get(check.id, '')}".strip()
        for check in run_checks(run, task)
        if check.level == "warn"
    ]
    if get_caveats(run, task.without_progress()):
        cautions.append(f"The model was selected or tuned on these rows, {_OVERSTATED_PRECISION}")
    if len(cautions := list(dict.fromkeys([*cautions, *run.warnings]))) > _MAX_CAUTIONS:
        remainder = formatting.format_count(len(cautions) - _MAX_CAUTIONS + 1, "lesser caution")
        return [*cautions[: _MAX_CAUTIONS - 1], f"The full report lists {remainder}."]
    return cautions
