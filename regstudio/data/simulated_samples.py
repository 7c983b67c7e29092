"""Generators of the simulated sample datasets. Each takes a seeded generator and returns named columns."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from regstudio.core.arrays import Array, Floats
from regstudio.data.dataset import Column

type Columns = list[Column]

_REGIONS = ("East", "North", "South", "West")


def _make_numbers(name: str, values: Array, decimals: int = 0) -> Column:
    return Column(name, "numeric", np.round(values.astype(float), decimals))


def _make_category(name: str, codes: Array, levels: Sequence[str]) -> Column:
    return Column(name, "categorical", codes.astype(np.int32), tuple(levels))


def _simulate_curve(rng: Generator, compute_y: Callable[[Floats, Floats], Floats]) -> Columns:
    x, noise = np.sort(rng.uniform(0, 10, 200)).round(3), rng.normal(size=200)
    y = compute_y(x, noise)
    # Shuffle, because sorted rows would resemble a time series and trigger a warning.
    order = rng.permutation(200)
    return [_make_numbers("x", x[order], 3), _make_numbers("y", y[order], 3)]


def _simulate_sine(rng: Generator) -> Columns:
    return _simulate_curve(rng, lambda x, noise: np.sin(x) + 0.25 * noise)


def _simulate_cubic(rng: Generator) -> Columns:
    return _simulate_curve(rng, lambda x, noise: 0.3 * (x - 1) * (x - 5) * (x - 8.5) + 2 * noise)


def _simulate_outliers(rng: Generator) -> Columns:
    return _simulate_curve(
        rng, lambda x, noise: np.where((x > 6) & (rng.random(200) < 0.35), 4 + 3 * noise, 3 + 2 * x + noise)
    )


def _simulate_promotions(rng: Generator) -> Columns:
    price, advertising = rng.uniform(4, 9, 400), rng.uniform(0, 20, 400)
    is_promoted, region = rng.random(400) < 0.4, rng.integers(4, size=400)
    mean = (
        520
        - 18 * price
        + is_promoted * (330 - 35 * price)
        + 4 * advertising
        + np.take([0, 30, 0, -25], region)
    )
    return [
        _make_numbers("price", price, 2),
        _make_category("promotion", is_promoted, ("No", "Yes")),
        _make_numbers("advertising", advertising, 1),
        _make_category("region", region, _REGIONS),
        _make_numbers("units", rng.normal(mean, 30)),
    ]


def _simulate_rents(rng: Generator) -> Columns:
    area, age, region = rng.uniform(30, 130, 400), rng.uniform(0, 60, 400), rng.integers(4, size=400)
    mean = 420 + np.take([7, 11, 5, 7.5], region) * area - np.take([2, 2, 1, 5], region) * age
    return [
        _make_category("region", region, _REGIONS),
        _make_numbers("area", area),
        _make_numbers("age", age),
        _make_numbers("rent", rng.normal(mean, 70)),
    ]


def _simulate_subscribers(rng: Generator, row_count: int) -> tuple[Columns, Floats]:
    """Return the subscribers' attributes, and the centered log of each one's risk of cancelling."""
    fee, support_calls = rng.uniform(20, 90, row_count), rng.poisson(1.2, row_count)
    is_yearly = rng.random(row_count) < 0.4
    log_risk = 0.025 * fee + 0.45 * support_calls - 1.3 * is_yearly
    columns = [
        _make_category("contract", is_yearly, ("Monthly", "Yearly")),
        _make_numbers("fee", fee),
        _make_numbers("support_calls", support_calls),
    ]
    return columns, log_risk - log_risk.mean()


def _simulate_churn(rng: Generator) -> Columns:
    columns, log_risk = _simulate_subscribers(rng, 1000)
    return [*columns, _make_category("churned", rng.logistic(1.5 * log_risk - 1.3) > 0, ("No", "Yes"))]


def _simulate_retention(rng: Generator) -> Columns:
    columns, log_risk = _simulate_subscribers(rng, 500)
    duration, follow_up = 24 * rng.exponential(np.exp(-log_risk)), rng.uniform(6, 48, 500)
    return [
        *columns,
        _make_numbers("months", np.ceil(np.minimum(duration, follow_up))),
        _make_category("cancelled", duration <= follow_up, ("No", "Yes")),
    ]


def _simulate_satisfaction(rng: Generator) -> Columns:
    wait, is_phone, is_resolved = rng.gamma(3, 3, 600), rng.random(600) < 0.5, rng.random(600) < 0.7
    latent = rng.logistic(-0.18 * wait + 0.5 * is_phone + 1.6 * is_resolved)
    return [
        _make_numbers("wait_minutes", wait, 1),
        _make_category("channel", is_phone, ("Chat", "Phone")),
        _make_category("resolved", is_resolved, ("No", "Yes")),
        _make_category("satisfaction", np.digitize(latent, [-1.2, 0.6]), ("Low", "Medium", "High")),
    ]


def _simulate_commutes(rng: Generator) -> Columns:
    distance, income = rng.uniform(1, 20, 600), rng.normal(45, 12, 600)
    utilities = np.column_stack(
        [2.8 - 0.35 * distance, np.zeros(600), 0.07 * (income - 45) + 0.03 * distance]
    )
    return [
        _make_numbers("distance_km", distance, 1),
        _make_numbers("income", income),
        _make_category("transport", rng.gumbel(utilities).argmax(axis=1), ("Bicycle", "Bus", "Car")),
    ]


def _simulate_energy(rng: Generator) -> Columns:
    temperature, wind, occupants = rng.uniform(-5, 35, 500), rng.uniform(0, 12, 500), rng.integers(1, 7, 500)
    mean = 12 + 0.05 * (temperature - 18) ** 2 + 2.5 * np.sqrt(wind) + 2 * occupants
    return [
        _make_numbers("temperature", temperature, 1),
        _make_numbers("wind", wind, 1),
        _make_numbers("occupants", occupants),
        _make_numbers("energy_kwh", rng.normal(mean, 2.5), 1),
    ]


def _simulate_assay(rng: Generator) -> Columns:
    concentration = rng.permutation(np.repeat([0.25, 0.5, 1, 2, 4, 8, 16, 32], 3))
    signal = rng.normal(2.4 * concentration / (5 + concentration), 0.04)
    return [_make_numbers("concentration", concentration, 2), _make_numbers("signal", signal, 3)]


def _simulate_recovery(rng: Generator) -> Columns:
    patient, week = np.repeat(np.arange(30), 8), np.tile(np.arange(8), 30)
    is_intensive = patient % 2 == 1
    intercepts, slopes = rng.normal(40, 7, 30)[patient], rng.normal(2.5, 1, 30)[patient]
    return [
        _make_category("patient", patient, [f"P{number:02}" for number in range(1, 31)]),
        _make_category("therapy", ~is_intensive, ("Intensive", "Standard")),
        _make_numbers("week", week),
        _make_numbers("mobility", rng.normal(intercepts + slopes * week + 8 * is_intensive, 3), 1),
    ]


def _simulate_demand(rng: Generator) -> Columns:
    # The unobserved taste raises both the price and the quantity, which biases least squares.
    taste, freight_cost = rng.normal(size=400), rng.uniform(1, 5, 400)
    price = rng.normal(6 + 0.9 * freight_cost + taste, 0.5)
    return [
        _make_numbers("price", price, 2),
        _make_numbers("freight_cost", freight_cost, 2),
        _make_numbers("quantity", rng.normal(300 - 15 * price + 25 * taste, 10)),
    ]


def _simulate_monthly_sales(rng: Generator) -> Columns:
    index = np.arange(72)
    days = (np.datetime64("2020-01") + index).astype("datetime64[D]").astype(float)
    season = np.take([0.82, 0.8, 0.92, 0.98, 1.03, 1.1, 1.12, 1.05, 0.98, 0.97, 1.03, 1.2], index % 12)
    level = 1200 + np.cumsum(rng.normal(9, 14, 72))
    return [Column("month", "datetime", days), _make_numbers("sales", level * rng.normal(season, 0.02))]


SIMULATORS: dict[str, Callable[[Generator], Columns]] = {
    "sine": _simulate_sine,
    "cubic": _simulate_cubic,
    "outliers": _simulate_outliers,
    "promotions": _simulate_promotions,
    "rents": _simulate_rents,
    "churn": _simulate_churn,
    "retention": _simulate_retention,
    "satisfaction": _simulate_satisfaction,
    "commutes": _simulate_commutes,
    "energy": _simulate_energy,
    "assay": _simulate_assay,
    "recovery": _simulate_recovery,
    "demand": _simulate_demand,
    "monthly_sales": _simulate_monthly_sales,
}
