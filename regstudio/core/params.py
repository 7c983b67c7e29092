"""Model parameter declarations, from which form controls, help, validation and docs are derived."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal

from regstudio.core import formatting
from regstudio.core.errors import InputError, suggest_name

Params = Mapping[str, Any]

_BOOLEAN_VALUES = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}
_CHOICE_LABELS = {
    "hc1": "Robust (HC1)",
    "hc3": "Robust (HC3)",
    "hac": "Serial (HAC)",
    "inverse_gaussian": "Inverse Gaussian",
    "quasi_poisson": "Quasi-Poisson",
    "quasi_binomial": "Quasi-binomial",
    "rbf": "Radial (RBF)",
    "poly": "Polynomial",
    "matern": "Matérn",
    "sqrt": "Square root",
}


@dataclass(frozen=True)
class Param:
    name: str
    # "number" preserves int versus float: max_features=1 is one column, and 1.0 is all columns.
    kind: Literal["int", "float", "number", "bool", "choice", "text"]
    default: Any
    label: str
    help: str
    # The values of a "choice", or the keywords that a numeric kind also accepts ("none" parses to None).
    choices: tuple[str, ...] = ()
    min_value: float = -math.inf
    max_value: float = math.inf
    exclusive: Literal["low", "high", "both", "neither"] = "neither"
    slider_range: tuple[float, float] | None = None
    log_scale: bool = False
    is_advanced: bool = False
    # The parameter applies only if each parameter named here has one of the listed values.
    depends_on: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    # The end of the range that gives the simpler model, for the one-standard-error rule.
    simpler_end: Literal["low", "high"] | None = None
    # Other accepted spellings of `choices`, which forms and the manual do not list.
    aliases: Mapping[str, str] = field(default_factory=dict)

    def is_applicable(self, params: Params) -> bool:
        return all(params[name] in values for name, values in self.depends_on.items())

    def parse(self, value: object) -> Any:
        """Convert `value`, typed or text, to this parameter's type. Raise InputError if it is invalid."""
        if self.kind == "text":
            return None if value is None else str(value)
        text = str(value).strip().casefold()
        text = self.aliases.get(text, text)
        if text in self.choices:
            return None if text == "none" and self.kind != "choice" else text
        if self.kind == "bool" and text in _BOOLEAN_VALUES:
            return _BOOLEAN_VALUES[text]
        if self.kind in ("int", "float", "number") and (number := self._parse_number(value)) is not None:
            return number
        raise InputError(
            f"{self.name} must be {self.describe_valid_values()}, not '{value}'.", code="invalid_option"
        )

    def get_choice_label(self, choice: str) -> str:
        """Return the display label of `choice`."""
        return (
            choice
            if self.kind != "choice"
            else _CHOICE_LABELS.get(choice, choice.replace("_", " ").capitalize())
        )

    def format_phrase(self, value: object) -> str:
        """Format the label and `value` for use in a sentence, as in "depth 5" or "Gamma family"."""
        name = self.label[0].lower() + self.label[1:] if self.label[1].islower() else self.label
        if isinstance(value, bool):
            return f"{name} {'on' if value else 'off'}"
        if self.kind == "choice" and value not in ("auto", "yes", "no") and str(value)[0].isalpha():
            return f"{self.get_choice_label(str(value))} {name}"
        return f"{name} {formatting.format_param_value(value)}"

    def describe_valid_values(self) -> str:
        if self.kind == "bool":
            return "true or false"
        if self.kind == "text":
            return "text"
        if self.kind == "choice":
            return "one of " + ", ".join(self.choices)
        bounds = []
        if self.min_value > -math.inf:
            bounds.append(
                f"{'above' if self.exclusive in ('low', 'both') else 'at least'} {self.min_value:,.10g}"
            )
        if self.max_value < math.inf:
            bounds.append(
                f"{'below' if self.exclusive in ('high', 'both') else 'at most'} {self.max_value:,.10g}"
            )
        number_description = ("a whole number" if self.kind == "int" else "a number") + (
            f" ({' and '.join(bounds)})" if bounds else ""
        )
        return " or ".join([number_description, *self.choices])

    def _parse_number(self, value: object) -> float | None:
        if isinstance(value, bool) or not isinstance(value, str | Real):
            return None
        try:
            number = float(value)
        except ValueError, OverflowError:
            return None
        if (
            not math.isfinite(number)
            or not self.min_value <= number <= self.max_value
            or (number == self.min_value and self.exclusive in ("low", "both"))
            or (number == self.max_value and self.exclusive in ("high", "both"))
            or (self.kind == "int" and not number.is_integer())
        ):
            return None
        is_integer_literal = isinstance(value, Integral) or str(value).strip().isdigit()
        return int(number) if self.kind == "int" or (self.kind == "number" and is_integer_literal) else number


def find_param(param_specs: Sequence[Param], name: str, owner: str) -> Param:
    for param in param_specs:
        if param.name == name:
            return param
    hint = suggest_name(name, (param.name for param in param_specs)) if param_specs else "It has none."
    raise InputError(f"{owner} has no parameter '{name}'. {hint}", code="unknown_name")


def complete_params(param_specs: Sequence[Param], user_params: Params, owner: str) -> dict[str, Any]:
    """Return a value for each of `param_specs`: parsed from `user_params` if present, else the default."""
    parsed = {name: find_param(param_specs, name, owner).parse(value) for name, value in user_params.items()}
    return {param.name: parsed.get(param.name, param.default) for param in param_specs}
