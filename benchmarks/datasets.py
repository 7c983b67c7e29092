"""California housing and the seeded synthetic tables. The target column of each is "y"."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from harness import DATA_DIRECTORY, limit_rows


def load_california() -> pd.DataFrame:
    frame = pd.read_csv(DATA_DIRECTORY / "california_housing.csv").rename(columns={"MedHouseVal": "y"})
    return frame.head(limit_rows(len(frame)))


def make_friedman(row_count: int, column_count: int) -> pd.DataFrame:
    """Friedman's first regression problem: the target is a nonlinear function of five columns."""
    rng = np.random.default_rng(0)
    x = rng.random((row_count, column_count))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    return pd.DataFrame(x).add_prefix("x").assign(y=y + rng.normal(size=row_count))


def make_linear(row_count: int, family: str = "gaussian") -> pd.DataFrame:
    """20 normal predictors and a target from the GLM `family`: gaussian, poisson or gamma."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((20, row_count)).T
    signal = x @ rng.normal(0, 0.5 / 20**0.5, 20)
    if family == "poisson":
        y = rng.poisson(np.exp(1 + signal)).astype(float)
    elif family == "gamma":
        y = np.exp(1 + signal) * rng.gamma(4, 1 / 4, row_count)
    else:
        y = signal + rng.standard_t(5, row_count)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def make_skewed(row_count: int) -> pd.DataFrame:
    """10 correlated predictors on different scales, and a positive, nonlinear target."""
    rng = np.random.default_rng(11)
    x = rng.standard_normal((10, row_count)).T
    x[:, 1:] += 0.4 * x[:, :1]
    signal = x[:, :5] @ np.linspace(1, 0.2, 5) + np.sin(2 * x[:, 1]) + rng.standard_normal(row_count)
    x[:, 2] = np.exp(x[:, 2] / 2)
    x *= 10.0 ** (np.arange(10) % 4)
    return pd.DataFrame(x, copy=False).add_prefix("x").assign(y=np.exp(2 + signal / 6))


def split_target(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write with Arrow, because `DataFrame.to_csv` takes minutes on 10M rows."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
