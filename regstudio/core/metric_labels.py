"""Display names and formats of metrics, by the name of the `Scores` field."""

from regstudio.core import formatting

# As written inside a sentence.
METRIC_LABELS = {
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "mse": "MSE",
    "auc": "AUC",
    "log_loss": "log loss",
    "brier": "Brier score",
    "accuracy": "accuracy",
    "concordance": "concordance",
    "poisson_d2": "Poisson deviance explained",
    "gamma_d2": "Gamma deviance explained",
}
TARGET_UNIT_METRICS = ("rmse", "mae", "mse")


def get_display_metric(target_type: str, ranking_metric: str) -> str:
    """Return `ranking_metric`, or R² for the RMSE of a continuous target: it ranks alike and has no unit."""
    return "r2" if (target_type, ranking_metric) == ("continuous", "rmse") else ranking_metric


def is_higher_better(metric: str) -> bool:
    return metric in ("r2", "auc", "accuracy", "concordance", "poisson_d2", "gamma_d2")


def format_metric_title(metric: str) -> str:
    label = METRIC_LABELS[metric]
    return label[0].upper() + label[1:]


def format_metric_value(metric: str, value: float | None) -> str:
    return (formatting.format_number if metric in TARGET_UNIT_METRICS else formatting.format_score)(value)
