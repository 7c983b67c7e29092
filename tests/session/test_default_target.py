import numpy as np
import pandas as pd
import pytest

from regstudio.api.tables import as_dataset
from regstudio.core.task import Task
from regstudio.engine.request import Request
from regstudio.session.default_target import guess_target
from tests.tables import make_dataset

RNG = np.random.default_rng(0)
VALUES_BY_KIND = {
    "amount": lambda: RNG.normal(size=60),
    "flag": lambda: RNG.integers(2, size=60).astype(float),
    "yes_no": lambda: RNG.choice(["No", "Yes"], 60),
}


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        ({"churn": "yes_no", "tenure": "amount", "total_charges": "amount"}, "churn"),
        ({"is_fraud": "flag", "price": "amount"}, "is_fraud"),
        ({"churn_score": "amount", "margin": "amount"}, "margin"),
        ({"default": "yes_no", "balance": "amount", "y": "yes_no"}, "y"),
        ({"price": "amount", "x": "amount", "y": "amount", "z": "amount"}, "price"),
        ({"Units Sold": "amount", "price": "amount"}, "Units Sold"),
        ({"wage": "amount", "experience": "amount", "parttime": "yes_no"}, "wage"),
        ({"height": "amount", "width": "amount", "is_open": "flag"}, "height"),
        ({"age": "amount", "years_at_company": "amount"}, "years_at_company"),
        ({"color": "yes_no"}, ""),
    ],
)
def test_guess_target(kinds, expected):
    dataset = make_dataset(**{name: VALUES_BY_KIND[kind]() for name, kind in kinds.items()})
    assert guess_target(Request(), dataset) == expected


def test_patient_number_is_not_the_target():
    frame = pd.DataFrame(
        {"pid": RNG.permutation(900)[:60], "size": RNG.normal(size=60), "status": [0, 1] * 30}
    )
    assert guess_target(Request(), as_dataset(frame, Task())) == "size"
