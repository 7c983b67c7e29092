"""The record types of a project file, and the JSON key of each of their fields.

Tags and keys belong to the file format, so they stay when a class or a field is renamed. Only the classes
listed here are ever built from a file.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_type_hints

from regstudio.core.notes import CellText, ColumnNames, Note
from regstudio.data.calendar import Calendar
from regstudio.data.cell_format import CellFormat
from regstudio.data.dataset import Column, Dataset, Recipe, Source
from regstudio.data.formula.random_terms import RandomTerm
from regstudio.data.steps import Step
from regstudio.engine.comparison.compare import Skipped
from regstudio.engine.fold_plan import FoldPlan
from regstudio.engine.forecasting.request import ForecastRequest, FutureCell
from regstudio.engine.forecasting.result import Forecast, SeriesForecast
from regstudio.engine.metrics import Metrics, Scores, SubjectScores
from regstudio.engine.prediction.prediction_inputs import PredictionInputs
from regstudio.engine.preprocessing.design import Design, EncodedTerm
from regstudio.engine.preprocessing.factor_encoder import FactorEncoder
from regstudio.engine.preprocessing.pipeline import Pipeline
from regstudio.engine.preprocessing.random_design import GroupingEncoder
from regstudio.engine.preprocessing.retransformation import Retransformation
from regstudio.engine.preprocessing.transforms import Transform
from regstudio.engine.request import Request, Tuning, Validation
from regstudio.engine.row_split import RowSplit
from regstudio.engine.run import Candidate, GroupFit, Run, SearchResult
from regstudio.engine.splits import Folds
from regstudio.models.spec import FittedModel
from regstudio.plots import figure
from regstudio.project.state import Project, StoredTable
from regstudio.report.options import ReportChoices


@dataclass(frozen=True, eq=False)
class RecordType:
    tag: str
    cls: Any
    key_by_field: Mapping[str, str]

    @cached_property
    def field_by_key(self) -> dict[str, str]:
        return {key: field for field, key in self.key_by_field.items()}

    @cached_property
    def hint_by_field(self) -> dict[str, Any]:
        hints = get_type_hints(self.cls)
        return {field: hints[field] for field in self.key_by_field}


def define_record(tag: str, cls: Any, same_named: str, /, **key_by_field: str) -> RecordType:
    """`same_named` lists the fields that are saved under their own name. Keywords give the others' keys."""
    return RecordType(tag, cls, {name: name for name in same_named.split()} | key_by_field)


RECORD_TYPES = (
    define_record(
        "project",
        Project,
        "dataset draft runs skipped report prediction_inputs other_tables forecast_draft forecast",
        starred_run_id="starred",
    ),
    define_record(
        "prediction_inputs",
        PredictionInputs,
        "survival_times "
        "typed_values table level method calibration_samples calibration_predictor calibration_values "
        "false_positive_cost false_negative_cost "
        "label_column evaluation_source evaluation_table",
    ),
    define_record(
        "forecast_request",
        ForecastRequest,
        "target time horizon by period aggregation features future future_cells level model steps",
    ),
    define_record("future_cell", FutureCell, "series period feature text"),
    define_record("forecast", Forecast, "request dataset calendar series notes future_columns"),
    define_record(
        "series_forecast",
        SeriesForecast,
        "label start history model prediction lower upper origins backtest_models backtest_predictions "
        "error_scale notes",
    ),
    define_record("calendar", Calendar, "scale step offset period_days day_of_month weekday_mask is_regular"),
    define_record("dataset", Dataset, "columns source notes"),
    define_record("stored_table", StoredTable, "dataset draft"),
    define_record("recipe", Recipe, "kind params inputs"),
    define_record("note", Note, "code parts option", hint="advice"),
    define_record("cell_text", CellText, "text placeholder"),
    define_record("column_names", ColumnNames, "names"),
    define_record(
        "column", Column, "name kind values levels ambiguity label cell_format", exclusion_reason="left_out"
    ),
    define_record(
        "cell_format",
        CellFormat,
        "time_unit suffix_type checked_text missing_codes value_labels is_ordered is_utc",
    ),
    define_record(
        "source", Source, "name path sha256 options file_id size_bytes recipe", reader_metadata="reading"
    ),
    define_record(
        "request",
        Request,
        "random_terms "
        "event event_value strata "
        "by target target_transform terms weights frequency offset group time steps selection best_k scale "
        "model params tuning validation level seed retransform target_type metric threshold na_action "
        "absorb cluster endogenous instruments",
    ),
    define_record("random_term", RandomTerm, "columns slopes has_intercept"),
    define_record("grouping", GroupingEncoder, "terms designs levels keys"),
    define_record("step", Step, "kind column value rows"),
    define_record("validation", Validation, "scheme folds repeats test_size"),
    define_record("tuning", Tuning, "grid", time_limit="seconds"),
    define_record(
        "run",
        Run,
        "request dataset rows pipeline fitted observed classes predicted uncorrected_predicted "
        "uncorrected_cv_predicted cv_predicted metrics search warnings name id subject_scores "
        "groups comparison_id has_legacy_intervals previous_run_id",
        fit_time="seconds",
    ),
    define_record(
        "rows",
        RowSplit,
        "train test folds fold_plan filled_counts",
        total_count="total",
        dropped_counts="left_out",
        missing_counts="missing",
    ),
    define_record("group_fit", GroupFit, "level row_count reason metrics run estimate se rss"),
    define_record("fold_plan", FoldPlan, "scheme reason time_column is_detected_series is_stratified"),
    define_record("subject_scores", SubjectScores, "column subject_count scored_row_count scores"),
    define_record("folds", Folds, "assignment count", is_time_ordered="in_time_order"),
    define_record(
        "pipeline", Pipeline, "design groupings target_transform retransformation", fitted_params="learnt"
    ),
    define_record("retransformation", Retransformation, "residual_sd factor shift"),
    define_record(
        "design", Design, "scheme missing_handling", encoders="codings", encoded_terms="coded_terms"
    ),
    define_record(
        "coding",
        FactorEncoder,
        "name levels knots transform proportions fill_value has_indicator "
        "encoded_levels level_effects periods is_absorbed",
    ),
    define_record("term", EncodedTerm, "text factors", full_rank="every_level"),
    define_record("transform", Transform, "name power", center="centre", scale="spread"),
    define_record("fitted", FittedModel, "state params warnings converged train_predictions"),
    define_record("metrics", Metrics, "train cv test"),
    define_record("scores", Scores, "r2 mse rmse mae log_loss auc brier accuracy concordance"),
    define_record(
        "search",
        SearchResult,
        "candidates best simplest standard_error metric",
        boundary_params="on_edge",
        planned_count="planned",
    ),
    define_record("candidate", Candidate, "params", loss="mse"),
    define_record("skipped", Skipped, "model reason"),
    define_record(
        "report",
        ReportChoices,
        "sections title author notes pinned paper raw_rows local_paths row_sheets brief",
    ),
    define_record(
        "figure", figure.Figure, "id title panels caption columns", full_width="wide", is_matrix="matrix"
    ),
    define_record("panel", figure.Panel, "x y marks title", column_pair="opens"),
    define_record("axis", figure.Axis, "title log categories dates limits ticks", is_integer="whole"),
    define_record("points", figure.Points, "x y rows label", color="colour", intensity="emphasis"),
    define_record(
        "line",
        figure.Line,
        "x y label dashed markers",
        color="colour",
        translucent="faint",
        affects_limits="sets_range",
    ),
    define_record("band", figure.Band, "x label", lower="low", upper="high", color="colour"),
    define_record(
        "bars", figure.Bars, "position end width start horizontal label values rows", color="colour"
    ),
    define_record("boxes", figure.Boxes, "position summary width label", color="colour"),
    define_record(
        "intervals",
        figure.Intervals,
        "position horizontal label",
        center="centre",
        lower="low",
        upper="high",
        color="colour",
    ),
    define_record("cells", figure.Cells, "values palette limits annotated extent label counts"),
    define_record("rule", figure.Rule, "vertical slope label", value="at", color="colour"),
    define_record("text", figure.Text, "x y text", color="colour"),
    define_record("surface", figure.Surface, "x y z z_title points", point_z="heights", rotation="turn"),
    define_record("tree", figure.Tree, "titles details values", true_children="yes", false_children="no"),
)
RECORD_BY_TAG = {record.tag: record for record in RECORD_TYPES}
RECORD_BY_CLASS = {record.cls: record for record in RECORD_TYPES}
