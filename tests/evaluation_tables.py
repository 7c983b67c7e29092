"""Simulated training and later tables for each kind of run that can be evaluated."""

import numpy as np
import pandas as pd

# The options of `regstudio.fit` for each scenario.
SCENARIOS = {
    "amount": {},
    "heavy_tails": {},
    "binary": {},
    "classes": {},
    "survival": {"event": "event"},
    "by": {"by": "region"},
    "subjects": {"group": "subject"},
    "forest": {"model": "forest"},
}


def simulate_table(scenario, row_count, rng, has_changed=False):
    """The signal is a + b / 2. If `has_changed`, b's slope becomes -1/2, for "by" only in one region."""
    a, b = rng.normal(size=(2, row_count))
    region = rng.choice(["east", "north", "south", "west"], row_count)
    is_changed = has_changed & ((region == "north") | (scenario != "by"))
    signal, noise = a + np.where(is_changed, -0.5, 0.5) * b, 0.7 * rng.normal(size=row_count)
    frame = pd.DataFrame({"a": a, "b": b, "region": region})
    if scenario == "binary":
        return frame.assign(y=np.where(2 * signal + rng.logistic(size=row_count) > 1, "yes", "no"))
    if scenario == "classes":
        utilities = np.outer(signal, [-1.5, 0, 1.5]) + rng.gumbel(size=(row_count, 3))
        return frame.assign(y=np.array(["bus", "car", "train"])[utilities.argmax(axis=1)])
    if scenario == "survival":
        times, limits = rng.exponential(np.exp(-signal)), rng.exponential(2, row_count)
        return frame.assign(y=np.minimum(times, limits), event=1 * (times < limits))
    if scenario == "heavy_tails":
        noise = 0.4 * rng.standard_t(3, row_count)
    if scenario == "subjects":
        codes = np.arange(row_count) // 10
        noise = 0.7 * noise + 0.5 * rng.normal(size=row_count)[codes]
        frame["subject"] = [f"s{code}" for code in codes + rng.integers(10**9)]
    return frame.assign(y=signal + noise)
