"""The plot of a run's predictions for new rows against their outcomes."""

import numpy as np

from regstudio.engine.evaluation.evaluate import Evaluation
from regstudio.engine.sampling import sample_indices
from regstudio.plots.figure import Axis, Figure, Line, Panel, Points, Rule

_MAX_POINTS = 5_000
_MAX_BINS, _MIN_BIN_SIZE = 10, 20


def plot_new_rows(evaluation: Evaluation) -> Figure | None:
    """Return actual against predicted values, binned for classes. Censored times have no such plot."""
    run, sample, diagonal = evaluation.run, evaluation.sample, Rule(0.0, slope=1.0)
    if sample is None or run.target_type == "survival":
        return None
    if not run.classes:
        rows, target = sample_indices(len(sample.targets), _MAX_POINTS, 0), run.request.target
        points = Points(sample.predicted[rows], sample.targets[rows], color="test")
        panel = Panel(Axis(f"Predicted {target}"), Axis(f"Actual {target}"), (diagonal, points))
        caption = "Points scatter evenly around the line if the model still holds."
        return Figure("new_rows", "Actual against predicted, on the new rows", (panel,), caption)
    if (bin_count := min(len(sample.targets) // _MIN_BIN_SIZE, _MAX_BINS)) < 2:
        return None
    predicted, actual = sample.predicted, sample.targets
    if run.is_multiclass:
        predicted, actual = predicted.max(axis=1), 1.0 * (predicted.argmax(axis=1) == actual)
    bins = np.array_split(np.argsort(predicted, kind="stable"), bin_count)
    x, y = (
        np.array([100 * np.average(values[rows], weights=sample.weights[rows]) for rows in bins])
        for values in (predicted, actual)
    )
    label = "the likeliest class" if run.is_multiclass else run.classes[1]
    marks = (diagonal, Line(x, y, "test", markers=True))
    panel = Panel(Axis(f"Predicted chance of {label} (%)"), Axis("Actual share (%)"), marks)
    caption = "Each point is a set of rows with similar chances. It lies near the line if they still hold."
    return Figure("new_rows", "Actual against predicted, on the new rows", (panel,), caption)
