"""The threshold section: the confusion matrix and its rates at a binary run's threshold."""

from collections.abc import Mapping

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.data.conversion import format_exact_number
from regstudio.engine.diagnostics.classification_metrics import TRAINING
from regstudio.engine.diagnostics.confusion import ConfusionCurve, ConfusionMatrix, compute_confusion_curves
from regstudio.engine.prediction.prediction_inputs import PredictionInputs
from regstudio.engine.run import Run
from regstudio.plots.classification import plot_threshold_rates
from regstudio.report.document import Block, Field, Paragraph, Table

# By the name of the `ConfusionMatrix` property.
RATE_FIELDS = {
    "sensitivity": Field("Sensitivity", "percent", "The share of actual positives predicted positive."),
    "specificity": Field("Specificity", "percent", "The share of actual negatives predicted negative."),
    "precision": Field("Precision", "percent", "The share of predicted positives that are positive."),
    "accuracy": Field("Accuracy", "percent", "The share of rows whose class is predicted correctly."),
}


def get_class_labels(run: Run) -> tuple[str, ...]:
    """Return the negative and the positive label."""
    return run.classes or ("0", "1")


def describe_threshold(run: Run, threshold: float) -> str:
    negative, positive = get_class_labels(run)
    return (
        f"{run.request.target} is predicted to be {positive} where its probability is at least "
        f"{threshold:g}, and {negative} otherwise."
    )


def describe_split(run: Run, split_name: str) -> str:
    caveat = ", which flatter the model" if split_name == TRAINING else ""
    weighting = f", weighted by {run.request.weights}" if run.request.weights else ""
    return f"{split_name} predictions{caveat}{weighting}."


def build_confusion_table(run: Run, curves: Mapping[str, ConfusionCurve]) -> Table:
    """Return the confusion matrix of the first split of `curves`, at the run's threshold."""
    split_name, curve = next(iter(curves.items()))
    matrix, (negative, positive) = curve.get_matrix(run.request.threshold), get_class_labels(run)
    fields = (Field("Actual", "text"), Field(f"Predicted {positive}"), Field(f"Predicted {negative}"))
    rows = [
        (positive, matrix.true_positives, matrix.false_negatives),
        (negative, matrix.false_positives, matrix.true_negatives),
    ]
    title = f"Confusion matrix at threshold {run.request.threshold:g}"
    return Table("confusion_matrix", title, fields, rows, describe_split(run, split_name))


def build_threshold_tables(run: Run, task: Task) -> list[Table]:
    if not (curves := compute_confusion_curves(run, task)):
        return []
    matrices = {name: curve.get_matrix(run.request.threshold) for name, curve in curves.items()}
    rows = [(name, *(getattr(matrix, rate) for rate in RATE_FIELDS)) for name, matrix in matrices.items()]
    fields = (Field("Scored on", "text"), *RATE_FIELDS.values())
    return [
        build_confusion_table(run, curves),
        Table("threshold_scores", "Rates at the threshold", fields, rows),
    ]


def compute_mean_cost(matrix: ConfusionMatrix, inputs: PredictionInputs) -> float:
    return (
        inputs.false_positive_cost * matrix.false_positives
        + inputs.false_negative_cost * matrix.false_negatives
    ) / matrix.total


def describe_decision(run: Run, inputs: PredictionInputs, task: Task) -> str:
    """State the run's threshold, its rates, and its cost if the two costs in `inputs` were set."""
    threshold = run.request.threshold
    text = describe_threshold(run, threshold)
    if not (curve := next(iter(compute_confusion_curves(run, task).values()), None)):
        return text
    matrix, positive = curve.get_matrix(threshold), get_class_labels(run)[1]
    if matrix.true_positives:
        text += (
            f" That finds {formatting.format_percent(matrix.sensitivity, 1)} of the rows where it is "
            f"{positive}, and {formatting.format_percent(matrix.precision, 1)} of the rows that it flags "
            f"are {positive}."
        )
    costs = inputs.false_positive_cost, inputs.false_negative_cost
    if costs != (1, 1):
        positive_cost, negative_cost = map(format_exact_number, costs)
        text += (
            f" If a false positive costs {positive_cost} and a false negative {negative_cost}, "
            f"the cost per row is {formatting.format_number(compute_mean_cost(matrix, inputs), 3)}."
        )
    return text


def build_threshold_blocks(run: Run, inputs: PredictionInputs, task: Task) -> list[Block]:
    curves = list(compute_confusion_curves(run, task).values())
    return [
        Paragraph(describe_decision(run, inputs, task)),
        *build_threshold_tables(run, task),
        *(plot_threshold_rates(curve, run.request.threshold) for curve in curves[:1]),
    ]
