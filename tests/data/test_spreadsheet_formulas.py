import pandas as pd
import pytest

import regstudio
from regstudio.data.steps import Step, apply_steps


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("=IF(x>1, 10, 20)", [20, 10, 10]),
        ('=if(g="a"; x; 0)', [1, 0, 3]),
        ('=IF(AND(x>1, g<>"b"), 1, IF(OR(x=1, NOT(x<9)), 2, 3))', [2, 3, 1]),
    ],
)
def test_spreadsheet_if_in_a_computed_column(formula, expected):
    dataset = regstudio.load(pd.DataFrame({"x": [1, 2, 3], "g": list("aba")})).dataset
    assert apply_steps(dataset, [Step("compute", "y", formula)]).table["y"].values.tolist() == expected
