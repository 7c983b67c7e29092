import numpy as np

from regstudio.core.task import Task
from regstudio.engine.comparison.compare import Skipped, compare
from regstudio.engine.request import Request
from tests.tables import make_dataset


def test_an_incompatible_model_has_no_cost_and_is_skipped_before_slower_models():
    """Degree 2 on 100 columns has 5,150 terms, which exceeds the limit of `polynomial`."""
    y, *predictors = np.random.default_rng(0).normal(size=(101, 300))
    dataset = make_dataset(y=y, **{f"x{index}": values for index, values in enumerate(predictors)})
    results = compare(dataset, Request(target="y"), ["ridge", "polynomial"], Task())
    assert [result.model for result in results[:-1] if isinstance(result, Skipped)] == ["polynomial"]
    assert results[-1].request.model == "ridge"
