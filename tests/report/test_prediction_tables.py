"""The tables and summaries of predictions for new rows."""

import numpy as np
import pytest

from regstudio.core.task import Task
from regstudio.engine.fit import fit
from regstudio.engine.prediction.predict import predict, with_predictions
from regstudio.engine.request import Request
from regstudio.report.prediction_table import build_prediction_table
from regstudio.report.predictions_section import build_prediction_blocks
from tests.binary_tables import make_binary_columns
from tests.tables import make_dataset


@pytest.mark.parametrize(("model", "has_intervals"), [("glm", True), ("tree", False)])
def test_bounds_are_shown_only_for_a_model_with_intervals(model, has_intervals):
    dataset = make_dataset(**make_binary_columns())
    run = fit(dataset, Request(target="y", model=model), Task())
    predictions = predict(run, dataset, 0.95, Task())
    paragraph, *_, report_table = build_prediction_blocks(with_predictions(dataset, predictions), 0.95, False)
    assert ("interval" in paragraph.text) == has_intervals
    for table in (report_table, build_prediction_table(run, dataset, predictions)):
        titles = [field.title for field in table.fields]
        assert ("Lower" in titles, "Upper" in titles) == (has_intervals, has_intervals)
        assert len(table.rows[0]) == len(titles)


@pytest.mark.parametrize(
    ("na_action", "expected"),
    [
        ("keep", "Predicted 3 rows. 2 of them had missing values; the notes say which."),
        ("drop", "Predicted 1 row. 2 more could not be; the notes say why."),
    ],
)
def test_the_summary_counts_incomplete_rows(na_action, expected):
    x, noise = np.random.default_rng(0).normal(size=(2, 50))
    run = fit(make_dataset(x=x, y=x + noise), Request(target="y", na_action=na_action), Task())
    assert predict(run, make_dataset(x=np.array([np.nan, 0, np.nan])), 0.95, Task()).summary == expected
