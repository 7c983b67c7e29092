import numpy as np
import pandas as pd
import pytest

from regstudio.data.readers import read_file


@pytest.fixture(scope="session")
def sales_file(tmp_path_factory):
    """Return 150 rows with numeric, missing, categorical, date, count and binary values."""
    rng, row_count = np.random.default_rng(1), 150
    area, age = rng.uniform(30, 200, row_count).round(2), rng.integers(1, 60, row_count).astype(float)
    region = rng.choice(["east", "north", "south", "isle"], row_count, p=[0.35, 0.35, 0.27, 0.03])
    price = 80 + 2 * area - age + 30 * (region == "north") + rng.normal(0, 8, row_count)
    frame = pd.DataFrame(
        {
            "area": area,
            "age": np.where(np.arange(row_count) % 17 == 3, np.nan, age),
            "rooms": rng.integers(1, 5, row_count),
            "region": region,
            "heating": rng.choice(["gas", "oil", None], row_count, p=[0.6, 0.3, 0.1]),
            "sold": pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.permutation(900)[:row_count], "D"),
            "agent": [f"agent {number}" for number in rng.integers(0, 15, row_count)],
            "weeks": rng.integers(1, 9, row_count),
            "viewings": rng.poisson(area / 30),
            "quick": np.where(price + rng.normal(0, 90, row_count) < 290, "yes", "no"),
            "price": price.round(1),
        }
    )
    path = tmp_path_factory.mktemp("data") / "sales.csv"
    frame.to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def sales(sales_file):
    return read_file(sales_file)
