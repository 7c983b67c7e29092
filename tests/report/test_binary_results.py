import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import regstudio
from regstudio.canvas.render import to_png
from regstudio.core.task import Task
from regstudio.engine.comparison.leaderboard import build_leaderboards
from regstudio.engine.diagnostics.confusion import with_threshold
from regstudio.engine.inspection.explain import get_permutation_importance
from regstudio.engine.model_selection.learning_curve import compute_learning_curve
from regstudio.engine.request import Tuning
from regstudio.models.registry import list_models
from regstudio.plots.figure import Figure
from regstudio.report import comparison
from regstudio.report.brief_summary import build_runs_table, summarize_run
from regstudio.report.document import Table
from regstudio.report.run_diff import build_change_blocks, describe_change
from regstudio.report.tuning import build_tuning_blocks
from tests.binary_tables import make_binary_columns
from tests.report.test_builder import build_report, extract_document_text
from tests.tables import fit_run

PROBABILITY_MODELS = [
    spec.id for spec in list_models() if "binary" in spec.tags.target_types and not spec.tags.requires_setup
]
# McFadden's pseudo R² is a statistic of logistic regression.
CONTINUOUS_METRIC_PATTERN = re.compile(r"(?<!Pseudo )R²|RMSE|\bMAE\b|\bMSE\b")


@pytest.fixture(scope="module")
def columns():
    columns = make_binary_columns()
    return columns | {"y": np.where(columns["y"], "yes", "no")}


def list_blocks(document):
    return [block for section in document.sections for block in section.blocks]


def find_block(blocks, block_id):
    return next(block for block in blocks if getattr(block, "id", None) == block_id)


@pytest.mark.parametrize("model", PROBABILITY_MODELS)
def test_reports_have_probability_plots_and_no_continuous_metrics(columns, model):
    run, other = (fit_run(columns, 3, 0.2, model=model_id) for model_id in (model, "glm"))
    blocks = [
        *list_blocks(build_report(run, runs=(other,))),
        *summarize_run(run, Task()),
        *build_change_blocks(other, run, Task()),
        build_runs_table([run]),
    ]
    block_ids = {block.id for block in blocks if isinstance(block, Figure | Table)}
    assert {"roc", "precision_recall", "calibration", "gains", "confusion_matrix"} <= block_ids
    assert not {"qq", "actual", "scale_location"} & block_ids
    assert not CONTINUOUS_METRIC_PATTERN.findall(f"{blocks} {describe_change(other, run)}")


def test_the_report_has_the_confusion_matrix_at_the_saved_threshold(columns):
    run = with_threshold(fit_run(columns, model="glm"), 0.2)
    document = build_report(run, "summary", "threshold")
    is_positive, predicted = columns["y"] == "yes", run.cv_predicted[0]
    expected = metrics.confusion_matrix(is_positive, predicted >= 0.2, labels=[True, False])
    rows = find_block(list_blocks(document), "confusion_matrix").rows
    assert rows == [("yes", *expected[0]), ("no", *expected[1])]
    text, base_loss = (
        extract_document_text(document),
        metrics.log_loss(is_positive, [is_positive.mean()] * 300),
    )
    assert "at least 0.2" in text and f"AUC {metrics.roc_auc_score(is_positive, predicted):.3f}" in text
    assert f"against {base_loss:.3f}" in text


@pytest.mark.parametrize(
    ("metric", "title", "compute_score"),
    [
        ("log_loss", "Log loss", metrics.log_loss),
        ("auc", "AUC", metrics.roc_auc_score),
        ("brier", "Brier score", metrics.brier_score_loss),
    ],
)
def test_views_show_the_ranking_metric(columns, metric, title, compute_score):
    runs = [fit_run(columns, model="knn", metric=metric, params={"n_neighbors": k}) for k in (5, 30)]
    expected = [compute_score(run.observed, run.cv_predicted[0]) for run in runs]
    table = comparison.build_leaderboard_table(build_leaderboards(runs, Task())[0])
    assert table.fields[1].title == title
    assert [row[1] for row in table.rows] == pytest.approx(sorted(expected, reverse=metric == "auc"))

    tuned = fit_run(columns, model="knn", metric=metric, tuning=Tuning({"n_neighbors": (5, 30)}))
    blocks = build_tuning_blocks(tuned, Task())
    candidates, panel = find_block(blocks, "candidates"), find_block(blocks, "tuning n_neighbors").panels[0]
    assert candidates.fields[-1].title == title and title.lower() in panel.y.title.lower()
    folds = tuned.rows.folds.assignment[0]
    fold_means = [
        np.mean([compute_score(run.observed[folds == k], run.cv_predicted[0][folds == k]) for k in range(5)])
        for run in runs
    ]
    assert list(panel.marks[0].y) == pytest.approx(fold_means)
    assert [row[-1] for row in candidates.rows] == pytest.approx(sorted(fold_means, reverse=metric == "auc"))

    assert compute_learning_curve(runs[1], Task()).test_scores[metric][-1] == pytest.approx(fold_means[1])
    assert comparison.build_learning_curve_blocks(runs, Task())[0].panels[0].y.title == title


def test_shuffling_the_only_predictor_lowers_auc_to_chance():
    run = fit_run(make_binary_columns(4_000), 0, 0.5, model="glm", terms=("x0",), metric="auc")
    importances = get_permutation_importance(run, Task())
    assert importances.metric == "auc"
    assert importances.mean[0] == pytest.approx(run.metrics.test.auc - 0.5, abs=0.03)


def test_repr_and_text_summary_show_auc_and_the_saved_threshold(columns):
    result = regstudio.fit(pd.DataFrame(columns), target="y", threshold=0.3)
    auc = metrics.roc_auc_score(columns["y"] == "yes", result.run.cv_predicted[0])
    assert f"cross-validated AUC {auc:.3f}, log loss" in repr(result)
    assert "Confusion matrix at threshold 0.3" in result.format_summary()


def test_side_by_side_plots_have_one_line_per_run(columns):
    runs = [replace(fit_run(columns, model=model), name=model) for model in ("glm", "mean")]
    for figure in comparison.build_side_by_side_plots(runs, Task()):
        assert [mark.label for mark in figure.panels[0].marks[1:]] == ["glm", "mean"]
        assert to_png(figure, 400, 300)
