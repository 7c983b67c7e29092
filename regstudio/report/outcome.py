"""The wording of what a run predicts. Every sentence on an effect takes its subject and units from here."""

import math
from dataclasses import dataclass

from regstudio.core import formatting
from regstudio.engine.run import Run
from regstudio.report.retransformation import get_estimand

_DIGITS = 3
_ORDINAL_SUFFIXES = {1: "st", 2: "nd", 3: "rd"}


@dataclass(frozen=True)
class Outcome:
    # A noun phrase, such as "charges" or "the 90th percentile of charges".
    noun: str
    # The words before "12 higher". A column's name can be plural, so it is never the subject of a verb.
    clause: str
    axis_title: str
    is_probability: bool = False
    # Whether it is a relative hazard, whose changes are stated as hazard ratios.
    is_hazard: bool = False

    def format_values(self, first: float, second: float) -> tuple[str, str]:
        """Format two predictions, with enough digits to tell them apart."""
        if self.is_probability:
            return format_probability(first), format_probability(second)
        ratio = max(abs(first), abs(second)) / abs(first - second) if first != second else 1.0
        digits = max(_DIGITS, math.ceil(math.log10(ratio)) + 2)
        return format_rounded(first, digits), format_rounded(second, digits)

    def format_amount(self, difference: float) -> str:
        """Format a difference of predictions, with its unit."""
        if self.is_probability:
            return f"{format_rounded(100 * difference, 2 + (abs(difference) >= 0.1))} percentage points"
        return format_rounded(difference)


def describe_outcome(run: Run) -> Outcome:
    target = run.request.target
    if run.target_type == "survival":
        return Outcome("the hazard of the event", "the hazard is", "Relative hazard", is_hazard=True)
    if run.is_multiclass:
        noun = f"the chance of each class of {target}"
        return Outcome(noun, f"{noun} is", "Chance (%)", is_probability=True)
    if run.classes:
        noun = f"the chance of {target} being {run.classes[1]}"
        return Outcome(noun, f"{noun} is", "Chance (%)", is_probability=True)
    quantile = run.inference.quantile if run.spec.tags.is_quantile else None
    if quantile is None and run.pipeline.target_transform and get_estimand(run) == "median":
        quantile = 0.5
    if quantile is None:
        return Outcome(target, f"expect {target} to be", target)
    noun = f"the {'median' if quantile == 0.5 else _format_percentile(quantile)} of {target}"
    return Outcome(noun, f"{noun} is", target)


def format_rounded(value: float, digits: int = _DIGITS) -> str:
    """Format `value` with `digits` significant digits, also left of the point, without trailing zeros."""
    text = formatting.format_number(float(f"{value:.{digits}g}"), digits)
    return text.rstrip("0").rstrip(".") if "." in text and "×" not in text else text


def format_probability(value: float) -> str:
    if not 0.001 <= value <= 0.999:
        return "under 0.1 %" if value < 0.5 else "over 99.9 %"
    return formatting.format_percent(value, 1)


def _format_percentile(quantile: float) -> str:
    percent = round(100 * quantile, 6)
    suffix = "th" if percent % 1 or 10 < percent < 20 else _ORDINAL_SUFFIXES.get(int(percent) % 10, "th")
    return f"{percent:g}{suffix} percentile"
