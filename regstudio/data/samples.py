"""The bundled sample datasets. Listing them does not import NumPy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from regstudio.core.errors import InputError, suggest_name
from regstudio.core.resources import get_resource_path

if TYPE_CHECKING:
    from regstudio.data.dataset import Dataset


@dataclass(frozen=True)
class Sample:
    id: str
    title: str
    # One sentence on what to try.
    hint: str
    target: str
    model: str
    credit: str = "Simulated by RegStudio."
    # Empty to use the default predictors. Only a formula can give interactions and random effects.
    formula: str = ""
    # Further fields of the `Request`.
    options: Mapping[str, Any] = field(default_factory=dict)


_GRUNFELD_CREDIT = "Grunfeld (1950), recreated by Kleiber and Zeileis (2008), as shipped with statsmodels."
# The welcome page shows the first `FEATURED_COUNT`, one for each kind of analysis, and the menu all.
FEATURED_COUNT = 12
SAMPLES = (
    Sample(
        "boston",
        "Boston housing",
        "Press Fit, then Compare all to see what a straight line misses.",
        "MEDV",
        "ols",
        "Harrison and Rubinfeld (1978), as in R's MASS package, without the column B.",
    ),
    Sample(
        "promotions",
        "Prices and promotions",
        "Press Fit, and see under Effects how a promotion changes the price's effect.",
        "units",
        "ols",
        formula="units ~ price * promotion + advertising + region",
    ),
    Sample(
        "churn",
        "Customer churn",
        "Predict a yes or no, then choose a cut-off under Predict > Threshold.",
        "churned",
        "glm",
        options={"params": {"family": "binomial"}},
    ),
    Sample(
        "monthly_sales",
        "Monthly sales",
        "See the next six months under Predict > Forecast.",
        "sales",
        "ols",
        options={"time": "month"},
    ),
    Sample(
        "rents",
        "Rents by region",
        "Fit one model per region, and see where they differ.",
        "rent",
        "ols",
        options={"by": "region"},
    ),
    Sample(
        "energy", "Energy use", "Let an additive model find the shape of each effect.", "energy_kwh", "gam"
    ),
    Sample(
        "assay",
        "Calibration curve",
        "Fit the curve, then read samples back under Predict > Calibrate.",
        "signal",
        "nonlinear",
        options={"params": {"equation": "michaelis_menten"}},
    ),
    Sample(
        "recovery",
        "Repeated measurements",
        "A mixed model gives each patient a line of their own.",
        "mobility",
        "mixed",
        formula="mobility ~ week + therapy + (1 + week | patient)",
    ),
    Sample(
        "satisfaction",
        "Satisfaction ratings",
        "Explain an answer on a scale from Low to High.",
        "satisfaction",
        "ordinal",
        options={"target_type": "ordered"},
    ),
    Sample(
        "retention",
        "Time to cancellation",
        "Cox regression also counts the customers who have not left yet.",
        "months",
        "cox",
        options={"event": "cancelled"},
    ),
    Sample(
        "panel",
        "Firms over 20 years",
        "Fixed effects compare each firm only with itself.",
        "invest",
        "ols",
        _GRUNFELD_CREDIT,
        "invest ~ value + capital",
        {"absorb": ("firm",), "cluster": ("firm",)},
    ),
    Sample(
        "demand",
        "Price and demand",
        "Freight costs are an instrument for the price: two-stage least squares.",
        "quantity",
        "ols",
        options={"endogenous": ("price",), "instruments": ("freight_cost",)},
    ),
    Sample(
        "commutes",
        "Choice of transport",
        "Predict one of three choices, with a probability for each.",
        "transport",
        "multinomial",
        options={"target_type": "category"},
    ),
    Sample(
        "diabetes",
        "Diabetes progression",
        "Tune the lasso to see which of ten related measurements matter.",
        "progression",
        "lasso",
        "Efron, Hastie, Johnstone and Tibshirani (2004), as shipped with scikit-learn.",
    ),
    Sample(
        "grunfeld",
        "Company investment",
        "See how much of the investment is explained by the firm, a category.",
        "invest",
        "ols",
        _GRUNFELD_CREDIT,
    ),
    Sample(
        "engel",
        "Food spending",
        "Spending spreads out as income grows: fit a low and a high quantile.",
        "foodexp",
        "quantile",
        "Engel (1857), from Koenker and Bassett (1982), as shipped with statsmodels.",
    ),
    Sample(
        "stackloss",
        "Stack loss",
        "A few of the 21 days pull the line: compare a robust fit with least squares.",
        "STACKLOSS",
        "huber",
        "Brownlee (1965), as shipped with statsmodels.",
    ),
    Sample(
        "doctor_visits",
        "Doctor visits",
        "The target is a count: press Fit, and read the rate ratios.",
        "mdvis",
        "glm",
        "The RAND Health Insurance Experiment, as shipped with statsmodels.",
        options={"target_type": "count", "params": {"family": "negative_binomial"}},
    ),
    Sample(
        "sine",
        "Noisy sine",
        "Change the forest's depth and watch the curve follow.",
        "y",
        "forest",
    ),
    Sample(
        "cubic",
        "Cubic",
        "Raise the degree until the cross-validated score stops rising.",
        "y",
        "polynomial",
    ),
    Sample(
        "outliers",
        "Line with outliers",
        "See RANSAC ignore the points that tilt least squares.",
        "y",
        "ransac",
    ),
)

# The data files of other packages that samples read. An application bundle must include them.
PACKAGE_FILES = {
    "diabetes": ("sklearn", "datasets/data/diabetes_data_raw.csv.gz", "datasets/data/diabetes_target.csv.gz"),
    "grunfeld": ("statsmodels", "datasets/grunfeld/grunfeld.csv"),
    "panel": ("statsmodels", "datasets/grunfeld/grunfeld.csv"),
    "engel": ("statsmodels", "datasets/engel/engel.csv"),
    "stackloss": ("statsmodels", "datasets/stackloss/stackloss.csv"),
    "doctor_visits": ("statsmodels", "datasets/randhie/randhie.csv"),
}


def load_sample(id: str) -> Dataset:
    import numpy as np

    from regstudio.data.dataset import Column, Dataset, Source
    from regstudio.data.readers import read_file
    from regstudio.data.simulated_samples import SIMULATORS

    by_id = {sample.id: sample for sample in SAMPLES}
    if id not in by_id:
        raise InputError(f"There is no sample '{id}'. {suggest_name(id, by_id)}", code="unknown_name")
    source = Source(by_id[id].title)
    if id in SIMULATORS:
        return Dataset(tuple(SIMULATORS[id](np.random.default_rng(0))), source)
    if id != "diabetes":
        path = get_resource_path("samples", "boston.csv") if id == "boston" else _find_package_files(id)[0]
        return replace(read_file(path), source=source)
    names = ["age", "sex", "bmi", "bp", "s1", "s2", "s3", "s4", "s5", "s6", "progression"]
    matrix = np.column_stack([np.loadtxt(path) for path in _find_package_files(id)])
    columns = (Column(name, "numeric", values.copy()) for name, values in zip(names, matrix.T, strict=True))
    return Dataset(tuple(columns), source)


def _find_package_files(id: str) -> list[Path]:
    """Return the data file paths of the sample `id` without importing its package, which takes seconds."""
    package, *files = PACKAGE_FILES[id]
    spec = find_spec(package)
    if spec is None or not spec.submodule_search_locations:
        raise InputError(
            f"This sample comes with the package {package}, which is not installed.", code="file_not_found"
        )
    return [Path(next(iter(spec.submodule_search_locations)), file) for file in files]
