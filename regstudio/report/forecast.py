"""A forecast as blocks, for the window and the terminal, and as a report."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from regstudio.core import formatting
from regstudio.core.errors import InputError, suggest_name
from regstudio.core.version import VERSION
from regstudio.data.conversion import format_cell
from regstudio.engine.forecasting.request import BASELINE, COMBINATION, MODEL_NAMES
from regstudio.engine.forecasting.result import Forecast, SeriesForecast, rank_models
from regstudio.plots.figure import Figure
from regstudio.plots.forecast import plot_backtest, plot_forecast
from regstudio.report.document import Block, Bullets, Cell, Document, Field, Paragraph, Section, Table
from regstudio.report.options import ReportChoices
from regstudio.report.table_origin import build_origin_blocks, list_file_details

MAX_PANEL_COUNT = 8
_MAX_REPORT_ROWS = 2_000
_MAX_NOTE_COUNT = 12
_MASE_HELP = "The mean error over that of repeating the previous season within the history. Lower is better."


def format_forecast_title(forecast: Forecast) -> str:
    request = forecast.request
    return f"Forecast of {request.target}" + (f" by {request.by}" if request.by else "")


def summarize_forecast(forecast: Forecast, all_series: Sequence[SeriesForecast]) -> list[str]:
    """Return sentences on the forecast's values, its model and its backtest."""
    first, calendar = all_series[0], forecast.calendar
    horizon_text = formatting.format_count(forecast.horizon, calendar.noun)
    models = formatting.format_list(dict.fromkeys(MODEL_NAMES[series.model] for series in all_series))
    sentences = []
    if len(all_series) == 1:
        for step in dict.fromkeys([0, forecast.horizon - 1]):
            value, lower, upper = (
                formatting.format_number(array[step])
                for array in (first.prediction, first.lower, first.upper)
            )
            sentences.append(
                f"For {calendar.format_period(first.future_indices[step])}, expect {value} "
                f"({100 * forecast.request.level:g} % interval {lower} to {upper})."
            )
        sentences = [" ".join(sentences)]
    else:
        sentences.append(f"Each of {len(all_series):,} series is forecast {horizon_text} ahead.")
    inputs = formatting.format_list([f"the history of {forecast.request.target}", *forecast.request.features])
    sentences.append(f"Model: {models}, from {inputs}. {_describe_accuracy(all_series)}".strip())
    return sentences


def _describe_accuracy(all_series: Sequence[SeriesForecast]) -> str:
    totals = np.zeros(3)
    for series in all_series:
        if series.model in series.backtest_models:
            actual = series.history[series.backtest_positions]
            indices = [series.backtest_models.index(model) for model in (series.model, BASELINE)]
            errors = np.abs(series.backtest_predictions[indices] - actual)
            totals += [*np.nansum(errors, axis=(1, 2)), np.nansum(np.abs(actual))]
    if not totals[2]:
        return ""
    error, baseline_error = (formatting.format_percent(total / totals[2], 1) for total in totals[:2])
    return f"In the backtest its error was {error} of the actual values, and the baseline's {baseline_error}."


def list_forecast_notes(forecast: Forecast, all_series: Sequence[SeriesForecast]) -> list[str]:
    """Return each distinct note once, with the series that it concerns unless it concerns all."""
    labels_by_note: dict[str, list[str]] = {}
    for series in all_series:
        for note in series.notes:
            labels_by_note.setdefault(note, []).append(series.label)
    notes = [
        note if len(labels) == len(all_series) else f"{formatting.format_list(labels, 4)}: {note}"
        for note, labels in sorted(labels_by_note.items(), key=lambda item: -len(item[1]))
    ]
    if len(notes) > _MAX_NOTE_COUNT:
        notes[_MAX_NOTE_COUNT:] = [f"Further notes on single series: {len(notes) - _MAX_NOTE_COUNT:,}."]
    return [*forecast.notes, *notes]


def build_forecast_table(
    forecast: Forecast, all_series: Sequence[SeriesForecast], max_rows: int | None = None
) -> Table:
    request, level_text = forecast.request, f"{100 * forecast.request.level:g} %"
    fields = (
        *[Field(request.by or "", "text")] * bool(request.by),
        Field(request.time, "text"),
        Field("Forecast"),
        Field("Lower", help=f"The lower end of the {level_text} interval."),
        Field("Upper", help=f"The upper end of the {level_text} interval."),
        *(Field(c.name, "text" if c.is_coded else "number") for c in forecast.future_columns),
    )
    first_rows = {series: index * forecast.horizon for index, series in enumerate(forecast.series)}
    shown_series = all_series[: max(1, max_rows // forecast.horizon)] if max_rows else all_series
    rows: list[list[Cell]] = []
    for series in shown_series:
        for step, index in enumerate(series.future_indices):
            row = first_rows[series] + step
            rows.append(
                [
                    *[series.label] * bool(request.by),
                    forecast.calendar.format_period(index),
                    *(float(array[step]) for array in (series.prediction, series.lower, series.upper)),
                    *(
                        format_cell(c, row) if c.is_coded else float(c.values[row])
                        for c in forecast.future_columns
                    ),
                ]
            )
    caption = f"Lower and Upper bound the {level_text} interval."
    if len(shown_series) < len(all_series):
        caption += f" It shows {len(shown_series):,} of {len(all_series):,} series. An export has them all."
    return Table("forecast", f"Forecast per {forecast.calendar.noun}", fields, rows, caption)


def build_totals_table(forecast: Forecast, all_series: Sequence[SeriesForecast]) -> Table:
    """Compare each series' forecast with the same periods of the previous cycle, or else the last ones."""
    request, horizon = forecast.request, forecast.horizon
    function = np.sum if request.aggregation == "sum" else np.mean
    noun = "Total" if request.aggregation == "sum" else "Mean"
    shortest = min(len(series.history) for series in all_series)
    cycles = (round(period) for period in reversed(forecast.calendar.seasonal_periods))
    is_yearly = forecast.calendar.period_days >= 1
    lag = next(cycles, 0) if is_yearly else 0
    has_previous_year = horizon <= lag <= shortest
    lag = lag if has_previous_year else horizon
    rows: list[list[Cell]] = []
    for series in all_series[:_MAX_REPORT_ROWS]:
        value = float(function(series.prediction))
        previous = float(function(series.history[-lag:][:horizon])) if lag <= len(series.history) else np.nan
        change = value / previous - 1 if previous > 0 else None
        rows.append([series.label or request.target, value, previous, change, MODEL_NAMES[series.model]])
    horizon_text = formatting.format_count(horizon, forecast.calendar.noun)
    fields = (
        Field(request.by or "Series", "text"),
        Field("Forecast"),
        Field("A year earlier" if has_previous_year else f"Last {horizon_text}"),
        Field("Change", "percent"),
        Field("Model", "text"),
    )
    return Table("forecast_totals", f"{noun} over the next {horizon_text}", fields, rows)


def build_ranking_table(forecast: Forecast, all_series: Sequence[SeriesForecast]) -> Table | None:
    if not (scores := rank_models(tuple(all_series))):
        return None
    fields = (
        Field("Model", "text"),
        Field("MASE", "score", _MASE_HELP),
        Field("MAE", help="The mean absolute error, in the target's units."),
        Field("RMSE", help="The root mean squared error, in the target's units."),
        Field("Used", "text", "Whether the forecast comes from this model."),
    )
    rows = []
    for score in scores:
        usage = "Yes" if len(all_series) == 1 else f"{score.selected_count:,} series"
        rows.append(
            (MODEL_NAMES[score.model], score.mase, score.mae, score.rmse, usage * bool(score.selected_count))
        )
    longest = max(all_series, key=lambda series: series.backtest_positions.size)
    origin_count, step_count = longest.backtest_positions.shape
    caption = (
        f"Each model was refitted at {formatting.format_count(origin_count, 'earlier date')}, and forecast "
        f"{formatting.format_count(step_count, forecast.calendar.noun)} ahead."
    )
    if forecast.request.features:
        caption += " The backtest knows the other predictors' actual values."
    if forecast.request.model == "auto" and any(score.model == COMBINATION for score in scores):
        caption += (
            " So few dates rank the models partly by chance, so the combination (a weighted average of "
            "all but the baseline) is used unless another model has half its error."
        )
    caption += " MASE is the mean error relative to that of repeating the previous season; lower is better."
    return Table("backtest", "Models ranked by backtest", fields, rows, caption)


def select_plotted_series(all_series: Sequence[SeriesForecast]) -> list[SeriesForecast]:
    """Return the series with the largest forecasts, in their own order."""
    largest = sorted(all_series, key=lambda series: -np.abs(series.prediction).sum())[:MAX_PANEL_COUNT]
    return [series for series in all_series if series in largest]


def build_chart_blocks(forecast: Forecast, all_series: Sequence[SeriesForecast]) -> list[Block]:
    return [_add_scope_caption(plot_forecast(forecast, select_plotted_series(all_series)), len(all_series))]


def _add_scope_caption(figure: Figure, series_count: int) -> Figure:
    if series_count <= MAX_PANEL_COUNT:
        return figure
    scope = f"These are the {MAX_PANEL_COUNT} largest of {series_count:,} series."
    return replace(figure, caption=f"{scope} {figure.caption}")


def build_backtest_blocks(forecast: Forecast, all_series: Sequence[SeriesForecast]) -> list[Block]:
    table = build_ranking_table(forecast, all_series)
    figure = plot_backtest(forecast, select_plotted_series(all_series))
    return [block for block in (table, figure and _add_scope_caption(figure, len(all_series))) if block]


def build_page_blocks(forecast: Forecast, all_series: Sequence[SeriesForecast]) -> list[Block]:
    notes = list_forecast_notes(forecast, all_series)
    return [
        *[Paragraph(" ".join(notes), "muted")] * bool(notes),
        *build_chart_blocks(forecast, all_series),
        Bullets(tuple(summarize_forecast(forecast, all_series))),
        build_forecast_table(forecast, all_series, _MAX_REPORT_ROWS),
        *[build_totals_table(forecast, all_series)] * (len(all_series) > 1),
        *build_backtest_blocks(forecast, all_series),
    ]


def _build_data_blocks(forecast: Forecast, choices: ReportChoices) -> list[Block]:
    request, source = forecast.request, forecast.dataset.source
    first_index = min(series.start for series in forecast.series)
    last_index = max(series.history_indices[-1] for series in forecast.series)
    # A step can quote cells and identifiers.
    steps = (
        map(str, request.steps) if choices.raw_rows else [formatting.format_count(len(request.steps), "step")]
    )
    rows = (
        ("Data", f"{source.name}, {formatting.format_count(forecast.dataset.row_count, 'row')}"),
        ("Path", formatting.format_file_name(source.path) if choices.local_paths and source.path else None),
        ("SHA-256 of the file", source.sha256),
        *list_file_details(forecast.dataset, choices.local_paths),
        ("Preparation", "; ".join(steps) if request.steps else None),
        ("Target", f"{request.target}, {request.aggregation} per {forecast.calendar.noun}"),
        ("Time", request.time),
        ("History", " to ".join(map(forecast.calendar.format_period, (first_index, last_index)))),
        ("One series per", request.by),
        ("Other predictors", ", ".join(request.features)),
        ("Horizon", formatting.format_count(forecast.horizon, forecast.calendar.noun)),
        ("Model", MODEL_NAMES.get(request.model, "Automatic")),
        ("Report made with", f"RegStudio {VERSION}"),
    )
    fields = (Field("Item", "text"), Field("Value", "text"))
    table = Table("settings", "Data and settings", fields, [row for row in rows if row[1]])
    return [table, *(build_origin_blocks(forecast.dataset, choices.raw_rows) if source.recipe else ())]


def build_forecast_document(forecast: Forecast, choices: ReportChoices) -> Document:
    """Build the report. `choices.sections` selects among its sections, and a brief has only the summary."""
    all_series = forecast.series
    summary = Bullets((*summarize_forecast(forecast, all_series), *list_forecast_notes(forecast, all_series)))
    notes = tuple(Paragraph(text.strip()) for text in choices.notes.split("\n\n") if text.strip())
    chart = build_chart_blocks(forecast, all_series)
    sections = [
        Section("summary", "Summary", (summary, build_totals_table(forecast, all_series), *chart)),
        Section("notes", "Notes", notes),
        Section("forecast", "Forecast", (build_forecast_table(forecast, all_series, _MAX_REPORT_ROWS),)),
        Section(
            "backtest", "How well it would have done", tuple(build_backtest_blocks(forecast, all_series))
        ),
        Section("data", "Data", tuple(_build_data_blocks(forecast, choices))),
    ]
    section_ids = [section.id for section in sections]
    for name in choices.sections or ():
        if name not in section_ids:
            raise InputError(
                f"A forecast's report has no section '{name}'. {suggest_name(name, section_ids)}",
                code="unknown_name",
            )
    sections = sections[:2] if choices.brief else [s for s in sections if choices.has_section(s.id)]
    today = date.today()
    return Document(
        choices.title.strip() or format_forecast_title(forecast),
        tuple(section for section in sections if section.blocks),
        f"{forecast.dataset.source.name} · {today.day} {today:%B %Y}",
        choices.author.strip(),
    )
