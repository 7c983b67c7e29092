"""Adds the classification scores that project formats 1 and 2 did not save."""

from dataclasses import replace

from regstudio.core.arrays import Floats, Ints
from regstudio.engine.metrics import Metrics, Scores
from regstudio.engine.run import Run


def with_binary_scores(run: Run) -> Run:
    """Return `run` with the missing scores computed from its saved predictions. Saved scores are kept."""
    if run.target_type != "binary" or run.metrics.train.log_loss is not None:
        return run

    def complete_scores(saved: Scores, rows: Ints, predicted: Floats) -> Scores:
        scores = run.context.score_rows(rows, predicted)
        return replace(scores, r2=saved.r2, mse=saved.mse, rmse=saved.rmse, mae=saved.mae)

    saved, train, test = run.metrics, run.rows.train, run.rows.test
    metrics = Metrics(
        complete_scores(saved.train, train, run.predicted[train]),
        complete_scores(saved.cv, train, run.cv_predicted)
        if saved.cv and run.cv_predicted is not None
        else None,
        saved.test and complete_scores(saved.test, test, run.predicted[test]),
    )
    return replace(run, metrics=metrics, cache={})
