"""The explanation section: permutation importance, partial dependence and the response surface."""

from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.inspection.explain import (
    Importances,
    compute_partial_dependence,
    compute_response_surface,
    get_permutation_importance,
)
from regstudio.engine.prediction.feature_summary import get_feature_sample
from regstudio.engine.run import Run, cache_per_run
from regstudio.plots.explain import (
    format_importance_title,
    plot_partial_dependence,
    plot_permutation_importance,
    plot_response_surface,
)
from regstudio.report.document import Block, Field, Paragraph, Table

_MAX_CURVES = 6
_MAX_NAMED_PREDICTORS = 3
# As a fraction of the baseline's loss.
_MIN_IMPORTANCE = 0.005


@cache_per_run
def build_explanation_blocks(run: Run, task: Task) -> list[Block]:
    if not run.spec.complexity:
        return [Paragraph("This model predicts the same for every row, so there is nothing to explain.")]
    sample = get_feature_sample(run, task)
    names = [sample.predictors[index].name for index in sample.ranked_indices]
    leading_blocks: list[Block]
    trailing_blocks: list[Block] = []
    try:
        importances = get_permutation_importance(run, task.create_subtask(0, 0.7))
    except InputError as error:
        leading_blocks = [Paragraph(f"Importance could not be measured on held-out rows. {error}", "warning")]
    else:
        names = list(importances.names)
        leading_blocks = [
            Paragraph(describe_importances(importances)),
            plot_permutation_importance(importances),
        ]
        trailing_blocks = [_build_importance_table(importances)]
    if run.is_multiclass:
        # The Effects section has the curves of each class.
        return [*leading_blocks, *trailing_blocks]
    if len(names) > 1:
        leading_blocks.append(
            plot_response_surface(
                run, compute_response_surface(run, names[0], names[1], task.create_subtask(0.7, 0.85))
            )
        )
    curves = task.create_subtask(0.85, 1).map(
        lambda name, subtask: compute_partial_dependence(run, name, subtask), names[:_MAX_CURVES]
    )
    return [*leading_blocks, plot_partial_dependence(run, curves), *trailing_blocks]


def select_important_predictors(importances: Importances) -> list[str]:
    """Return the predictors whose mean importance exceeds `_MIN_IMPORTANCE` plus one SD."""
    important_mask = importances.mean > _MIN_IMPORTANCE * importances.baseline_loss + importances.std
    return [
        name for name, is_important in zip(importances.names, important_mask, strict=True) if is_important
    ]


def describe_importances(importances: Importances) -> str:
    if not (names := select_important_predictors(importances)):
        return "No predictor clearly improves the predictions for rows that the model has not seen."
    if names[0] != (first := importances.names[0]):
        return f"The ranking is uncertain: {first} comes first, but its importance varies widely by shuffle."
    joint_labels = {
        name: f"{formatting.format_list(group)} together"
        for group in importances.joint_groups
        for name in group
    }
    labels = list(dict.fromkeys(joint_labels.get(name, name) for name in names))[:_MAX_NAMED_PREDICTORS]
    remainder = f", then on {formatting.format_list(labels[1:])}" if len(labels) > 1 else ""
    return f"The model relies most on {labels[0]}{remainder}. That describes the model, not what causes what."


def _build_importance_table(importances: Importances) -> Table:
    fields = (
        Field("Predictor", "text"),
        Field(
            format_importance_title(importances),
            "score",
            "How much worse held-out rows are predicted when it is shuffled.",
        ),
        Field("Spread", "score", "The standard deviation of that change over the shuffles."),
    )
    rows = list(zip(importances.names, importances.mean.tolist(), importances.std.tolist(), strict=True))
    caption = "Predictors that carry the same information can hide or inflate each other's importance."
    return Table("importances", "Importance of each predictor", fields, rows, caption)
