"""Plain-language labels of a run's series terms, for sentences."""

from dataclasses import dataclass

from regstudio.core import formatting
from regstudio.data.formula.syntax import format_expression
from regstudio.data.steps import iter_series_steps
from regstudio.engine.run import Run


@dataclass(frozen=True)
class SeriesLabel:
    # A noun phrase, such as "the previous month's sales".
    text: str
    # For a trend, the period that it counts, such as "month".
    trend_unit: str = ""


def build_series_labels(run: Run) -> dict[str, SeriesLabel]:
    """Return the label of each series term by column name."""
    labels: dict[str, SeriesLabel] = {}
    for _, operation in iter_series_steps(run.request.steps):
        call, noun = operation.call, operation.find_table_periods(run.context.prepared_table).calendar.noun
        argument, length = format_expression(call.argument, str), int(call.parameter)
        duration = formatting.format_count(length, noun)
        is_nested = argument in labels
        argument = labels[argument].text if is_nested else argument
        is_previous = length == 1 and not is_nested
        cycle = f"{call.parameter:g}-{noun} cycle" if call.parameter else "seasonal cycle"
        text = {
            "lag": f"the previous {noun}'s {argument}" if is_previous else f"{argument} {duration} earlier",
            "diff": f"the change in {argument} over {duration}",
            "rolling_mean": f"the {length}-{noun} mean of {argument}",
            "trend": f"the {noun} count",
            "season": f"the position in the {cycle}" if call.parameter else "the season",
            "season_index": f"the position in the {cycle}",
        }[call.function]
        labels[operation.column] = SeriesLabel(text, noun if call.function == "trend" else "")
    return labels
