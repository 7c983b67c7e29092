"""A run's scores and settings as tables."""

from collections.abc import Iterable
from dataclasses import replace

from regstudio.core import formatting
from regstudio.core.metric_labels import (
    METRIC_LABELS,
    TARGET_UNIT_METRICS,
    format_metric_title,
    format_metric_value,
)
from regstudio.core.params import Param
from regstudio.data.formula.terms import get_term_columns
from regstudio.data.steps import list_lagged_columns
from regstudio.engine.metrics import Scores
from regstudio.engine.run import Run
from regstudio.models.spec import POSITIVE_CLASS
from regstudio.report.document import Field, Table

_METRIC_HELP = {
    "r2": "The share of the target's variation that is predicted: 1 is perfect, 0 is the mean.",
    "rmse": "The typical error, in the target's units. Large errors count for more.",
    "mae": "The average size of an error, in the target's units.",
    "mse": "The average squared error: RMSE squared.",
    "auc": "The chance that a positive row gets a higher probability than a negative one. A coin gives 0.5.",
    "concordance": "The chance that, of two rows, the one with the higher risk has the event first. "
    "A coin gives 0.5.",
    "log_loss": "The average surprise at the outcomes. Lower is better; a coin gives 0.693.",
    "brier": "The average squared error of the probabilities. Lower is better; a coin gives 0.25.",
    "accuracy": "The share of rows whose class is predicted correctly.",
}
# By the name of the `Scores` field.
METRIC_FIELDS = {
    metric: Field(format_metric_title(metric), "number" if metric in TARGET_UNIT_METRICS else "score", text)
    for metric, text in _METRIC_HELP.items()
}
INSTRUMENTED_ACCURACY_NOTE = (
    "The model estimates a causal effect, so its prediction error does not measure its quality. "
    "That depends on the strength and validity of the instruments."
)


def get_table_metrics(run: Run) -> tuple[str, ...]:
    """Return the metrics of the run's target type, and its ranking metric if that is another."""
    if run.target_type == "survival":
        return ("concordance",)
    defaults = ("auc", "log_loss", "brier") if run.classes else ("r2", "rmse", "mae")
    return tuple(dict.fromkeys((*defaults, run.scorer.metric)))


def get_headline_metrics(run: Run) -> tuple[str, str]:
    """Return the unitless score (R² or AUC) and a loss. One of the two is the ranking metric."""
    if run.target_type == "survival":
        # It has no separate loss.
        return "concordance", "concordance"
    score, default_loss, *_ = get_table_metrics(run)
    return score, default_loss if run.scorer.metric == score else run.scorer.metric


def get_metric_fields(metrics: Iterable[str]) -> list[Field]:
    return [METRIC_FIELDS[metric] for metric in metrics]


def get_metric_values(scores: Scores, metrics: Iterable[str]) -> list[float | None]:
    return [getattr(scores, metric) for metric in metrics]


def format_metric(scores: Scores, metric: str, separator: str = " ") -> str:
    """Return the label and the value of `metric`, such as "AUC 0.845"."""
    return f"{METRIC_LABELS[metric]}{separator}{format_metric_value(metric, getattr(scores, metric))}"


def build_new_subjects_field(metric: str) -> Field:
    help_text = f"{format_metric_title(metric)} when all rows of a subject are held out together."
    return replace(METRIC_FIELDS[metric], title=f"New subjects {METRIC_LABELS[metric]}", help=help_text)


def describe_validation(run: Run) -> str:
    """Return a noun phrase for the validation scheme, such as "5-fold cross-validation"."""
    folds, request, time_column = run.rows.folds, run.request, run.fold_plan.time_column
    if folds is None:
        return "no cross-validation"
    kfold_text = f"{'stratified ' * run.fold_plan.is_stratified}{folds.count}-fold cross-validation"
    return {
        "kfold": kfold_text,
        "repeated": f"{kfold_text}, repeated {formatting.format_count(len(folds.assignment), 'time')}",
        "loo": "leave-one-out cross-validation",
        "grouped": f"{kfold_text} grouped by {request.group}",
        "time": f"{kfold_text} in {f'the order of {time_column}' if time_column else 'file order'}",
    }[run.fold_plan.scheme]


def describe_row_structure(run: Run, include_subjects: bool = True) -> list[str]:
    """Return sentences on a detected series and, if `include_subjects`, on the score for new subjects."""
    sentences = [run.fold_plan.reason] if run.fold_plan.is_detected_series else []
    if list_lagged_columns(run.request.steps, get_term_columns(run.request.terms or ())):
        sentences.append("Lags hold the actual earlier values, so predictions further ahead will be worse.")
    if include_subjects and (subject_scores := run.subject_scores):
        sentences.append(
            f"For new subjects, with all rows of each {subject_scores.column} held out together "
            f"({subject_scores.subject_count:,} in all), "
            f"{format_metric(subject_scores.scores, get_headline_metrics(run)[0], ' is ')}."
        )
    return sentences


def build_scores_table(run: Run) -> Table:
    metrics, rows = run.metrics, run.rows
    cv_row_count = int((rows.folds.assignment[0] >= 0).sum()) if rows.folds else 0
    subject_scores = run.subject_scores
    subject_splits = (
        [("New subjects", subject_scores.scored_row_count, subject_scores.scores)] if subject_scores else []
    )
    splits = (
        ("Training", len(rows.train), metrics.train),
        ("Cross-validated", cv_row_count, metrics.cv),
        *subject_splits,
        ("Test", len(rows.test), metrics.test),
    )
    metric_names = (
        *get_table_metrics(run),
        *["mse"] * (run.target_type == "continuous"),
        *["accuracy"] * run.is_multiclass,
    )
    table_rows = [
        (name, count, *get_metric_values(scores, metric_names)) for name, count, scores in splits if scores
    ]
    caption = "Only the training score is known, and it flatters the model." if len(table_rows) == 1 else ""
    if metrics.cv:
        caption = f"By {describe_validation(run)}{', corrected for the search' if run.search else ''}."
        caption = " ".join([caption, *describe_row_structure(run)])
    if run.is_instrumented:
        caption += f" {INSTRUMENTED_ACCURACY_NOTE}"
    if run.request.strata:
        caption += " Rows are compared only within a stratum."
    if run.is_multiclass:
        caption += (
            " AUC is the average of each class against the rest, and the Brier score a sum over classes."
        )
    if run.request.weights:
        caption += f" Scores are weighted by {run.request.weights}."
    fields = (Field("Scored on", "text"), Field("Rows", "count"), *get_metric_fields(metric_names))
    return Table("scores", "Scores", fields, table_rows, caption.strip())


def list_applicable_params(run: Run) -> list[Param]:
    """Return the parameters that affect the run. A continuous target has no positive class."""
    values = run.spec.complete_params(run.refit_params)
    return [
        param
        for param in run.spec.params
        if not (run.request.event and run.spec.family == "Baseline")
        if param.is_applicable(values) and (run.target_type == "binary" or param is not POSITIVE_CLASS)
    ]


def _format_setting(param: Param, value: object) -> str:
    """Format `value` as the window's form shows it."""
    if isinstance(value, bool):
        return "On" if value else "Off"
    return param.get_choice_label(formatting.format_param_value(value))


def build_params_table(run: Run) -> Table:
    requested, resolved = run.spec.complete_params(run.refit_params), run.fitted.params
    rows = []
    for param in list_applicable_params(run):
        is_tuned = run.search and param.name in run.search.best.params
        origin = "default" if requested[param.name] == param.default else "given"
        is_automatic = resolved.get(param.name, requested[param.name]) != requested[param.name]
        value = _format_setting(param, resolved.get(param.name, requested[param.name]))
        if param.name == POSITIVE_CLASS.name and run.classes:
            value, is_automatic = run.classes[1], requested[param.name] is None
        is_automatic |= param.name == "family" and run.target_type == "binary" and value == "Binomial"
        rows.append(
            (
                param.label,
                param.name,
                value,
                "tuned" if is_tuned else "automatic" if is_automatic else origin,
            )
        )
    fields = tuple(Field(title, "text") for title in ("Setting", "Name", "Value", "Chosen"))
    return Table("settings", "Settings", fields, rows)
