import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.core.task import Task
from regstudio.models.outputs import TreeNodes, find_output
from regstudio.plots.trees import format_tree_rules

SIZES = np.repeat([1.0, 3.0, np.nan], 10)


def format_stump_rules(targets):
    frame = pd.DataFrame({"size": SIZES, "y": np.repeat(targets, 10)})
    params = {"max_depth": 1, "min_samples_leaf": 1}
    run = regstudio.fit(frame, "y", model="tree", params=params, na_action="keep", cv=0).run
    nodes = find_output(run.spec.compute_outputs(run.training_data, run.fitted, Task()), TreeNodes)
    return format_tree_rules(run, nodes).splitlines()


@pytest.mark.parametrize(
    ("targets", "condition", "row_count"),
    [
        ([5, 7, 5], "size ≤ 2.000 or missing", 20),
        ([5, 7, 7], "size ≤ 2.000", 10),
        ([7, 7, 5], "size is missing", 10),
    ],
)
def test_rules_include_the_branch_of_missing_values(targets, condition, row_count):
    assert format_stump_rules(targets)[:2] == [f"if {condition}:", f"  y = 5 ({row_count} rows)"]


def test_rules_of_a_binary_target_give_probabilities():
    assert format_stump_rules(["yes", "no", "no"])[1] == "  P(y = yes) = 1 (10 rows)"
