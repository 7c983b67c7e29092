"""The model's parameters, and the text syntax of starting values, bounds and fixed values."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from regstudio.core.errors import InputError, suggest_name
from regstudio.core.params import Param, Params
from regstudio.models.curves.gallery import GALLERY

AUTO_EQUATION = "auto"
EQUATION = Param(
    "equation",
    "text",
    AUTO_EQUATION,
    "Equation",
    "Text such as a * exp(-b * time), in which every name that is no column is a parameter; auto, for the "
    f"gallery curve with the lowest AICc; or one of {', '.join(GALLERY)}.",
)
PARAMS = (
    EQUATION,
    Param(
        "loss",
        "choice",
        "squared_error",
        "Loss",
        "Huber limits the pull of outliers, and Cauchy nearly ignores them.",
        choices=("squared_error", "huber", "cauchy"),
    ),
    *(
        Param(name, "text", None, label, help_text, is_advanced=True)
        for name, label, help_text in (
            ("start", "Starting values", "Such as b1=500, b2=0.0001. The others are found automatically."),
            ("bounds", "Bounds", "Such as b1>=0, 0<=b2<=1."),
            ("fixed", "Fixed values", "Parameters that are not estimated, such as Bottom=0."),
            ("shared", "Shared", "With a category as predictor: the parameters common to all its groups."),
        )
    ),
)
# The parameters that refer to the names in one equation.
CONSTRAINT_NAMES = ("start", "bounds", "fixed", "shared")
UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True)
class Constraints:
    start: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    fixed: Mapping[str, float] = field(default_factory=dict)
    shared: tuple[str, ...] = ()

    def get_limits(self, name: str) -> tuple[float, float]:
        return (self.fixed[name],) * 2 if name in self.fixed else self.bounds.get(name, UNBOUNDED)

    def to_params(self) -> dict[str, str | None]:
        """Return the text that `parse_constraints` reads, with None for an empty setting."""
        items = {
            "start": [f"{name}={value:.12g}" for name, value in self.start.items()],
            "bounds": [
                f"{name}{operator}{limit:.12g}"
                for name, limits in self.bounds.items()
                for operator, limit in zip((">=", "<="), limits, strict=True)
                if math.isfinite(limit)
            ],
            "fixed": [f"{name}={value:.12g}" for name, value in self.fixed.items()],
            "shared": list(self.shared),
        }
        return {setting: ", ".join(texts) or None for setting, texts in items.items()}


def get_equation_text(params: Params) -> str:
    return str(params.get("equation") or "").strip() or AUTO_EQUATION


def has_robust_loss(params: Params) -> bool:
    return bool(params["loss"] != "squared_error")


def parse_constraints(params: Params, names: Sequence[str]) -> Constraints:
    """Parse and validate the settings in `CONSTRAINT_NAMES` against the equation's parameter `names`."""
    shared = _split_items(params.get("shared"))
    constraints = Constraints(
        _parse_assignments(params, "start", names),
        _parse_bounds(params, names),
        _parse_assignments(params, "fixed", names),
        tuple(names if shared == ["all"] else (_resolve_name(text, "shared", names) for text in shared)),
    )
    for setting, values in (("start", constraints.start), ("fixed", constraints.fixed)):
        for name, value in values.items():
            lower, upper = constraints.bounds.get(name, UNBOUNDED)
            if not lower <= value <= upper:
                raise InputError(
                    f"{setting} sets {name} to {value:g}, outside its bounds {lower:g} to {upper:g}.",
                    code="invalid_option",
                )
    return constraints


def _split_items(text: str | None) -> list[str]:
    # Braces, brackets and quotes remain when the API converts a dict or a list to text.
    return [
        item.strip() for item in re.split("[,;]", re.sub(r"""[][{}'"]""", "", text or "")) if item.strip()
    ]


def _resolve_name(text: str, setting: str, names: Sequence[str]) -> str:
    text = text.strip().strip("`")
    matches = [text] if text in names else [name for name in names if name.casefold() == text.casefold()]
    if len(matches) != 1:
        raise InputError(
            f"{setting} names '{text}', which is no parameter of the equation. {suggest_name(text, names)}",
            code="unknown_name",
        )
    return matches[0]


def _parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _parse_assignments(params: Params, setting: str, names: Sequence[str]) -> dict[str, float]:
    values = {}
    for item in _split_items(params.get(setting)):
        name, _, value_text = item.replace(":", "=").partition("=")
        if not math.isfinite(value := _parse_number(value_text)):
            raise InputError(
                f"{setting} takes NAME=NUMBER, as in {names[0]}=1.5, not '{item}'.", code="invalid_option"
            )
        values[_resolve_name(name, setting, names)] = value
    return values


def _parse_bounds(params: Params, names: Sequence[str]) -> dict[str, tuple[float, float]]:
    bounds: dict[str, tuple[float, float]] = {}
    for item in _split_items(params.get("bounds")):
        parts = re.split("<=?", item) if "<" in item else re.split(">=?", item)[::-1]
        if len(parts) == 2:
            parts = ["-inf", *parts] if math.isnan(_parse_number(parts[0])) else [*parts, "inf"]
        if len(parts) != 3 or any(math.isnan(_parse_number(text)) for text in parts[::2]):
            raise InputError(
                f"bounds takes limits such as {names[0]}>=0 or 0<={names[0]}<=1, not '{item}'.",
                code="invalid_option",
            )
        name = _resolve_name(parts[1], "bounds", names)
        lower, upper = bounds.get(name, UNBOUNDED)
        bounds[name] = lower, upper = max(lower, float(parts[0])), min(upper, float(parts[2]))
        if not lower < upper:
            raise InputError(
                f"The lower bound of {name}, {lower:g}, must be below its upper bound, {upper:g}.",
                code="invalid_option",
            )
    return bounds
