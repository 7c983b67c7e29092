"""The gallery: named equations in `x`, with their parameters' meanings and plausible starting values."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats

PREDICTOR_NAME = "x"
_MAX_FREQUENCIES = 4_000

type Values = dict[str, float]


@dataclass(frozen=True, eq=False)
class ValueSampler:
    """Draws `count` values of each kind of parameter, on the scale of the data."""

    x: Floats
    y: Floats
    rng: np.random.Generator
    count: int

    def draw_log_uniform(self, low: float, high: float) -> Floats:
        return np.exp(self.rng.uniform(math.log(low), math.log(high), self.count))

    def draw_signs(self) -> Floats:
        return np.where(self.rng.random(self.count) < 0.5, -1.0, 1.0)

    def draw_locations(self) -> Floats:
        return np.quantile(self.x, self.rng.uniform(0, 1, self.count))

    def draw_widths(self) -> Floats:
        return (np.ptp(self.x) or 1.0) * self.draw_log_uniform(0.02, 2)

    def draw_rates(self) -> Floats:
        return self.draw_signs() / self.draw_widths()

    def draw_doses(self) -> Floats:
        positive = self.x[self.x > 0] if (self.x > 0).any() else np.ones(1)
        return self.draw_log_uniform(positive.min() / 2, positive.max() * 2)

    def draw_periods(self) -> Floats:
        """Return the periods at the highest peaks of the periodogram, with some jitter."""
        from scipy import signal

        distinct = np.unique(self.x)
        if len(distinct) < 3:
            return self.draw_widths()
        span = np.ptp(distinct)
        max_cycles = min(0.5 * span / np.median(np.diff(distinct)), _MAX_FREQUENCIES / 4)
        cycles = np.arange(0.25, max_cycles, 0.25)
        power = signal.lombscargle(
            (self.x - distinct[0]) / span, self.y - self.y.mean(), 2 * np.pi * cycles, floating_mean=True
        )
        peaks = cycles[np.argsort(-np.atleast_1d(power))[:4]]
        periods: Floats = span / (
            self.rng.choice(peaks, self.count) + self.rng.uniform(-0.1, 0.1, self.count)
        )
        return periods


@dataclass(frozen=True, eq=False)
class GalleryCurve:
    id: str
    name: str
    equation: str
    # By parameter, in display order.
    meanings: Mapping[str, str]
    # Parameter values, in that order, that show the typical shape for x from 0 to 1.
    preview_values: tuple[float, ...]
    # Draws the parameters that are not linear.
    draw_values: Callable[[ValueSampler], Mapping[str, Floats]]
    # Returns the changes that give the same curve its conventional signs.
    normalize_values: Callable[[Values], Values] = lambda values: {}
    # The parameters that must be positive for their meanings to hold.
    positive_names: tuple[str, ...] = ()


def _normalize_plateaus(values: Values) -> Values:
    if values["Top"] >= values["Bottom"]:
        return {}
    return {"Top": values["Bottom"], "Bottom": values["Top"], "Hill": -values["Hill"]}


def _normalize_sine(values: Values) -> Values:
    sign = math.copysign(1, values["Period"])
    phase = sign * values["Phase"] + math.pi * (sign * values["Amplitude"] < 0)
    return {
        "Amplitude": abs(values["Amplitude"]),
        "Period": abs(values["Period"]),
        "Phase": math.remainder(phase, 2 * math.pi),
    }


_CURVES = (
    GalleryCurve(
        "exponential_growth",
        "Exponential growth",
        "Y0 * exp(K * x)",
        {
            "Y0": "The value at {x} = 0.",
            "K": "The growth rate per unit of {x}; the doubling time is 0.693 / K.",
        },
        (1, 3),
        lambda sampler: {"K": sampler.draw_rates()},
    ),
    GalleryCurve(
        "exponential_decay",
        "Exponential decay",
        "Plateau + (Y0 - Plateau) * exp(-K * x)",
        {
            "Y0": "The value at {x} = 0.",
            "Plateau": "The value that the curve levels off at.",
            "K": "The decay rate per unit of {x}; the half-life is 0.693 / K.",
        },
        (1, 0, 4),
        lambda sampler: {"K": 1 / sampler.draw_widths()},
        positive_names=("K",),
    ),
    GalleryCurve(
        "power",
        "Power",
        "Scale * x^Exponent",
        {"Scale": "The value at {x} = 1.", "Exponent": "The % change for a 1 % rise in {x}."},
        (1, 0.55),
        lambda sampler: {"Exponent": sampler.draw_signs() * sampler.draw_log_uniform(0.1, 5)},
    ),
    GalleryCurve(
        "michaelis_menten",
        "Michaelis–Menten",
        "Vmax * x / (Km + x)",
        {"Vmax": "The maximum, which the curve approaches.", "Km": "The {x} that gives half of Vmax."},
        (1, 0.1),
        lambda sampler: {"Km": sampler.draw_doses()},
        positive_names=("Km",),
    ),
    GalleryCurve(
        "logistic",
        "Logistic",
        "Top / (1 + exp(-K * (x - Midpoint)))",
        {
            "Top": "The plateau; the other end of the curve is 0.",
            "K": "The steepness; negative for a falling curve.",
            "Midpoint": "The {x} that gives half of Top.",
        },
        (1, 12, 0.5),
        lambda sampler: {"K": 2 * sampler.draw_rates(), "Midpoint": sampler.draw_locations()},
    ),
    GalleryCurve(
        "dose_response_4",
        "Dose-response 4PL",
        "Bottom + (Top - Bottom) / (1 + (EC50 / x)^Hill)",
        {
            "Bottom": "The lower plateau.",
            "Top": "The upper plateau.",
            "EC50": "The {x} halfway between the plateaus (the IC50 of a falling curve).",
            "Hill": "The steepness; negative for a falling curve.",
        },
        (0, 1, 0.4, -5),
        lambda sampler: {"EC50": sampler.draw_doses(), "Hill": sampler.draw_log_uniform(0.4, 10)},
        _normalize_plateaus,
        ("EC50",),
    ),
    GalleryCurve(
        "dose_response_5",
        "Dose-response 5PL",
        "D + (A - D) / (1 + (x / C)^B)^G",
        {
            "A": "The plateau at low {x}, or at high {x} if B is negative.",
            "D": "The other plateau.",
            "C": "The {x} near the transition; the EC50 is C * (2^(1/G) - 1)^(1/B).",
            "B": "The steepness.",
            "G": "The asymmetry; 1 gives the four-parameter curve.",
        },
        (0, 1, 0.25, 9, 0.25),
        lambda sampler: {
            "C": sampler.draw_doses(),
            "B": sampler.draw_signs() * sampler.draw_log_uniform(0.4, 10),
            "G": sampler.draw_log_uniform(0.3, 3),
        },
        positive_names=("C", "G"),
    ),
    GalleryCurve(
        "gompertz",
        "Gompertz",
        "Top * exp(-exp(-K * (x - Inflection)))",
        {
            "Top": "The plateau; the other end of the curve is 0.",
            "K": "The growth rate; negative for a falling curve.",
            "Inflection": "The {x} of the fastest change, at 37 % of Top.",
        },
        (1, 6, 0.3),
        lambda sampler: {"K": sampler.draw_rates(), "Inflection": sampler.draw_locations()},
    ),
    GalleryCurve(
        "weibull",
        "Weibull",
        "Plateau + (Y0 - Plateau) * exp(-(x / Scale)^Shape)",
        {
            "Y0": "The value at {x} = 0.",
            "Plateau": "The value that the curve levels off at.",
            "Scale": "The {x} at which 63 % of the change is complete.",
            "Shape": "1 gives an exponential curve, and more gives an S.",
        },
        (0, 1, 0.65, 3.5),
        lambda sampler: {"Scale": sampler.draw_doses(), "Shape": sampler.draw_log_uniform(0.4, 8)},
        positive_names=("Scale", "Shape"),
    ),
    GalleryCurve(
        "gaussian_peak",
        "Gaussian peak",
        "Baseline + Height * exp(-0.5 * ((x - Center) / Width)^2)",
        {
            "Baseline": "The value far from the peak.",
            "Height": "The peak above the baseline; negative for a dip.",
            "Center": "The {x} of the peak.",
            "Width": "The standard deviation; the full width at half height is 2.355 times this.",
        },
        (0, 1, 0.5, 0.13),
        lambda sampler: {
            "Center": np.where(
                sampler.draw_signs() > 0,
                sampler.draw_locations(),
                sampler.x[np.abs(sampler.y - np.median(sampler.y)).argmax()],
            ),
            "Width": sampler.draw_widths() / 4,
        },
        lambda values: {"Width": abs(values["Width"])},
    ),
    GalleryCurve(
        "sine",
        "Sine",
        "Baseline + Amplitude * sin(2 * pi * x / Period + Phase)",
        {
            "Baseline": "The level that the curve oscillates around.",
            "Amplitude": "The distance from the baseline to a crest.",
            "Period": "The length of one cycle, in units of {x}.",
            "Phase": "The angle at {x} = 0, in radians.",
        },
        (0, 1, 0.6, 0),
        lambda sampler: {
            "Period": sampler.draw_periods(),
            "Phase": sampler.rng.uniform(0, math.pi, sampler.count),
        },
        _normalize_sine,
    ),
    GalleryCurve(
        "segmented_line",
        "Segmented line",
        "Intercept + Slope1 * min(x, Breakpoint) + Slope2 * max(x - Breakpoint, 0)",
        {
            "Intercept": "The value of the first line at {x} = 0.",
            "Slope1": "The slope before the breakpoint.",
            "Slope2": "The slope after the breakpoint.",
            "Breakpoint": "The {x} at which the lines meet.",
        },
        (0, 0.2, 2, 0.55),
        lambda sampler: {"Breakpoint": sampler.draw_locations()},
    ),
)
GALLERY = {curve.id: curve for curve in _CURVES}
_ALIASES = {
    "4pl": "dose_response_4",
    "doseresponse": "dose_response_4",
    "fourparameterdoseresponse": "dose_response_4",
    "5pl": "dose_response_5",
    "fiveparameterdoseresponse": "dose_response_5",
    "gaussian": "gaussian_peak",
    "segmented": "segmented_line",
}


def _normalize_name(text: str) -> str:
    return "".join(character for character in text.casefold() if character not in " _-–")


def find_gallery_curve(text: str) -> GalleryCurve | None:
    """Return the curve whose id or name is `text`, ignoring case, spaces, underscores and dashes."""
    key = _normalize_name(text)
    key = _normalize_name(_ALIASES.get(key, key))
    return next((curve for curve in _CURVES if key in map(_normalize_name, (curve.id, curve.name))), None)
