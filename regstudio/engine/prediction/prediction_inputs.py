"""The new rows that the user predicts in the window. A project saves them, and any run can predict them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from regstudio.core.task import Task
from regstudio.data.column_types import parse_cell
from regstudio.data.dataset import Column, Dataset
from regstudio.data.name_matching import match_columns, restore_training_names
from regstudio.data.pandas_conversion import from_frame, to_frame
from regstudio.data.readers.schema_reuse import require_same_units
from regstudio.engine.prediction.encoding import get_input_columns
from regstudio.engine.prediction.intervals import IntervalMethod
from regstudio.engine.prediction.new_rows import get_optional_columns
from regstudio.engine.prediction.typical_values import summarize_inputs
from regstudio.engine.run import Run, cache_per_run


@dataclass(frozen=True)
class PredictionInputs:
    # The text typed under "One row", by column name. Other columns take their typical value.
    typed_values: Mapping[str, str] = field(default_factory=dict)
    # The rows opened or pasted under "Many rows".
    table: Dataset | None = None
    level: float = 0.95
    method: IntervalMethod = "auto"
    # The times at which a survival run predicts. Empty selects the default ones.
    survival_times: tuple[float, ...] = field(default=(), kw_only=True)
    # Under "Calibrate": the samples as typed, the predictor to read back, and other inputs' values by name.
    calibration_samples: str = ""
    calibration_predictor: str = ""
    calibration_values: Mapping[str, str] = field(default_factory=dict)
    # The column of `table` that labels its rows. None selects the default, and "" only numbers them.
    label_column: str | None = None
    # Under "Threshold": the cost of each kind of wrong prediction.
    false_positive_cost: float = 1.0
    false_negative_cost: float = 1.0
    # Under "Check": the later file as it was read, and after the table operations that made the run's table.
    evaluation_source: Dataset | None = None
    evaluation_table: Dataset | None = None

    def get_times(self, run: Run) -> tuple[float, ...]:
        return self.survival_times if run.target_type == "survival" else ()

    @property
    def has_rows(self) -> bool:
        return bool(self.typed_values) or self.table is not None


def build_typed_row(run: Run, typed_values: Mapping[str, str], task: Task) -> Dataset:
    """Return one row of the run's input columns, with typical values where `typed_values` has none."""
    cells = _describe_inputs(run, task)
    return Dataset(tuple(parse_cell(column, typed_values.get(column.name, text)) for column, text in cells))


@cache_per_run
def _describe_inputs(run: Run, task: Task) -> list[tuple[Column, str]]:
    """Return each input column without its rows, and its typical value as text (empty for weights)."""
    cells = [(item.column, item.format_input(item.typical_value)) for item in summarize_inputs(run, task)]
    return cells + [(column.take(slice(0)), "") for column in get_optional_columns(run)]


def find_mismatched_columns(run: Run, table: Dataset) -> list[Column]:
    """Return the columns of `table` whose kind differs from that of the run's input column of that name."""
    matches = match_columns(run.dataset, table)
    pairs = ((expected, matches.get(expected.name)) for expected in get_input_columns(run))
    return [column for expected, column in pairs if column and column.kind != expected.kind]


def convert_table(run: Run, table: Dataset) -> Dataset:
    """Return `table`, which may have been read for another run, with the column kinds that `run` expects."""
    expected = get_input_columns(run)
    require_same_units(run.dataset, table, [column.name for column in expected])
    table = restore_training_names(run.dataset, table)
    if mismatched := find_mismatched_columns(run, table):
        converted = from_frame(to_frame(Dataset(tuple(mismatched))), expected)
        for original, column in zip(mismatched, converted.columns, strict=True):
            table = table.with_column(replace(column, name=original.name))
    return table
