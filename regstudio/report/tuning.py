"""The tuning section: the results of a hyperparameter search."""

import math

from regstudio.core import formatting
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.engine.model_selection.learning_curve import compute_untuned_scores
from regstudio.engine.run import Run, SearchResult
from regstudio.engine.scorers import SCORERS
from regstudio.plots.tuning import plot_tuning
from regstudio.report.document import Block, Cell, Field, Paragraph, Table
from regstudio.report.scores import METRIC_FIELDS, get_metric_fields, get_metric_values, get_table_metrics

_MAX_LISTED_CANDIDATES = 15


def format_params(run: Run, params: Params) -> str:
    return formatting.format_list(
        run.spec.get_param(name).format_phrase(value) for name, value in params.items()
    )


def build_tuning_blocks(run: Run, task: Task) -> tuple[Block, ...]:
    search = run.search
    if search is None:
        return ()
    count = formatting.format_count(len(search.candidates), "candidate")
    blocks: list[Block] = [Paragraph(f"The best of {count} has {format_params(run, search.best.params)}.")]
    if search.simplest.params != search.best.params:
        simplest = format_params(run, search.simplest.params)
        blocks.append(Paragraph(f"A simpler one does about as well (within one standard error): {simplest}."))
    if search.boundary_params:
        names = formatting.format_list(run.spec.get_param(name).label for name in search.boundary_params)
        blocks.append(
            Paragraph(f"The best value of {names} lies on the edge of its range. Try a wider one.", "warning")
        )
    stages = (("Before tuning", compute_untuned_scores(run, task)), ("After tuning", run.metrics.cv))
    metrics = get_table_metrics(run)
    rows = [(name, *get_metric_values(scores, metrics)) for name, scores in stages if scores]
    caption = (
        "Cross-validated on the same folds. The tuned score is corrected for the search, so it can be worse."
    )
    blocks.append(
        Table(
            "before_after",
            "Before and after",
            (Field("Model", "text"), *get_metric_fields(metrics)),
            rows,
            caption,
        )
    )
    return (*blocks, *plot_tuning(run, search), _build_candidates_table(run, search))


def _build_candidates_table(run: Run, search: SearchResult) -> Table:
    fitted = sorted(
        (candidate for candidate in search.candidates if not math.isnan(candidate.loss)),
        key=lambda candidate: candidate.loss,
    )
    rows: list[tuple[Cell, ...]] = [
        (
            *map(formatting.format_param_value, candidate.params.values()),
            SCORERS[search.metric].to_score(candidate.loss),
        )
        for candidate in fitted[:_MAX_LISTED_CANDIDATES]
    ]
    caption = "Plain cross-validated scores, not corrected for the search."
    if search.metric == "auc":
        caption += " AUC is averaged over the folds."
    if failed_count := len(search.candidates) - len(fitted):
        caption += f" {formatting.format_count(failed_count, 'candidate')} could not be fitted."
    param_fields = (
        Field(param.label, help=param.help) for param in map(run.spec.get_param, search.best.params)
    )
    return Table(
        "candidates", "Best candidates", (*param_fields, METRIC_FIELDS[search.metric]), rows, caption
    )
