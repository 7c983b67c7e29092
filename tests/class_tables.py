"""Seeded tables whose target has more than two classes."""

import numpy as np
import pandas as pd

LEVELS = ["low", "medium", "high", "very high"]


def build_class_frame(row_count=300, seed=0, top_slope=0.0):
    """`grade` follows a proportional-odds model, unless `top_slope` adds to `a` at the last threshold."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, row_count))
    group = rng.choice(["p", "q", "r"], row_count)
    latent = a - 0.5 * b + 0.7 * (group == "q") + rng.logistic(size=row_count)
    codes = (latent > -1.0) * 1 + (latent > 0.3) + ((latent > 0.3) & (latent + top_slope * a > 1.6))
    return pd.DataFrame({"a": a, "b": b, "group": group, "grade": np.array(LEVELS)[codes]})
