"""`forecast` and its result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from regstudio.api.option_types import Progress, ReportOptions
from regstudio.api.options import build_task, parse_option, validate_option_names
from regstudio.api.signatures import document_options
from regstudio.api.tables import Data, as_dataset
from regstudio.core.file_guard import ProtectedFile
from regstudio.core.task import Task
from regstudio.data.pandas_conversion import to_frame
from regstudio.engine.forecasting.request import Aggregation, ForecastRequest
from regstudio.engine.forecasting.result import Forecast, build_forecast_rows, rank_models
from regstudio.report.options import ReportChoices

if TYPE_CHECKING:
    from pandas import DataFrame

    from regstudio.project.state import Project
    from regstudio.report import document

_MAX_SUMMARY_ROWS = 200


def forecast(
    data: Data,
    target: str,
    time: str,
    horizon: int | None = None,
    *,
    by: str | None = None,
    features: Sequence[str] | None = None,
    future: Data | None = None,
    level: float = 0.95,
    period: str | None = None,
    aggregation: Aggregation = "sum",
    model: str = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> ForecastResult:
    """Forecast a series, or one per group, with intervals and a backtest of the candidate models.

    Parameters
    ----------
    data : path, Table or DataFrame
        The history.
    target : str
        The column to forecast.
    time : str
        The column of dates or period numbers.
    horizon : int, optional
        The number of periods to forecast. The default depends on the period: 6 for months.
    by : str, optional
        The column whose values each have their own series.
    features : sequence of str, optional
        Other predictors. By default the columns of `future`, if any.
    future : path, Table or DataFrame, optional
        The future values of `features`. Rows of `data` without a target can also hold them.
    level : float, default 0.95
        The level of the intervals.
    period : {"day", "week", "month", "quarter", "year"}, optional
        The period to forecast. By default the frequency of `time`.
    aggregation : {"sum", "mean"}, default "sum"
        How the rows of one period are combined.
    model : str, default "auto"
        "combination", "arima", "ets", "theta", "regression" or "seasonal_naive". "auto" is the combination,
        unless the backtest clearly favours another model.
    jobs : int, optional
        The number of cores, by default all. Results do not depend on it.
    scheduler : str, optional
        The address of a Dask scheduler that runs the series.
    progress : callable, optional
        Called with the completed fraction and a message.

    Returns
    -------
    ForecastResult
        The forecast, its backtest and its notes.

    Raises
    ------
    InputError
        If the data or an option is invalid, or future values are missing.

    Examples
    --------
    >>> import pandas as pd
    >>> import regstudio
    >>> sales = pd.DataFrame({"year": range(2010, 2025), "sales": range(100, 175, 5)})
    >>> regstudio.forecast(sales, target="sales", time="year", horizon=2).frame.year.tolist()
    [2025.0, 2026.0]
    """
    from regstudio.engine.forecasting.forecast import compute_forecast
    from regstudio.engine.forecasting.predictors import list_future_features, read_future_table

    task = build_task({"jobs": jobs, "scheduler": scheduler, "progress": progress})
    dataset = as_dataset(data, task.without_progress())
    request = ForecastRequest(
        parse_option("target", target),
        parse_option("time", time),
        parse_option("horizon", horizon),
        parse_option("by", by),
        period,
        aggregation,
        tuple(parse_option("features", features) or ()),
        level=parse_option("level", level),
        model=model,
    )
    if future is not None:
        future_table = (
            read_future_table(Path(future), dataset, task.without_progress())
            if isinstance(future, str | PathLike)
            else as_dataset(future, task.without_progress(), dataset.columns)
        )
        names = list_future_features(future_table, dataset, request) if features is None else request.features
        request = replace(request, future=future_table, features=names)
    return ForecastResult(compute_forecast(dataset, request, task))


class ForecastResult:
    """A forecast, as `forecast` returns it and as `OpenedProject.forecast` holds it."""

    def __init__(
        self,
        result: Forecast,
        choices: ReportChoices | None = None,
        protected_files: Sequence[ProtectedFile] = (),
    ) -> None:
        self.result = result
        self._choices, self._protected_files = choices or ReportChoices(), protected_files

    @cached_property
    def frame(self) -> DataFrame:
        """A row per series and future period: the `by` and `time` columns, prediction, lower and upper."""
        return to_frame(build_forecast_rows(self.result))

    @cached_property
    def backtest(self) -> DataFrame:
        """The candidates from best to worst: model, mase, mae, rmse and selected_count."""
        import pandas as pd

        scores = map(asdict, rank_models(self.result.series))
        return pd.DataFrame(scores, columns=["model", "mase", "mae", "rmse", "selected_count"])

    @property
    def notes(self) -> list[str]:
        """Messages on incomplete or missing periods, and on what a short history rules out."""
        from regstudio.report.forecast import list_forecast_notes

        return list_forecast_notes(self.result, self.result.series)

    @property
    def project(self) -> Project:
        """The project that `save` writes."""
        from regstudio.engine.request import Request
        from regstudio.project.state import Project

        request = self.result.request
        draft = Request(target=request.target, steps=request.steps)
        return Project(self.result.dataset, draft, forecast_draft=request, forecast=self.result)

    def to_dict(self) -> dict[str, Any]:
        """Return the forecast as JSON values, as `regstudio forecast --json` prints it.

        Returns
        -------
        dict
            The settings, "forecast" (the rows of `frame`), "backtest", "series" and "notes".

        Examples
        --------
        >>> import pandas as pd
        >>> import regstudio
        >>> sales = pd.DataFrame({"year": range(2020, 2025), "sales": [3, 5, 4, 6, 5]})
        >>> regstudio.forecast(sales, "sales", "year", 2).to_dict()["series"][0]["model"]
        'ets'
        """
        from regstudio.api.serialization import to_json_value
        from regstudio.data.conversion import format_cell

        result, request, rows = self.result, self.result.request, build_forecast_rows(self.result)
        document = {
            **{name: getattr(request, name) for name in ("target", "time", "by", "features", "level")},
            "period": result.calendar.noun,
            "aggregation": request.aggregation,
            "horizon": result.horizon,
            "forecast": [
                {c.name: c.values[row] if c.kind == "numeric" else format_cell(c, row) for c in rows.columns}
                for row in range(rows.row_count)
            ],
            "backtest": list(map(asdict, rank_models(result.series))),
            "series": [
                {
                    "label": series.label,
                    "model": series.model,
                    "period_count": len(series.history),
                    "backtest": list(map(asdict, rank_models((series,)))),
                    "notes": series.notes,
                }
                for series in result.series
            ],
            "notes": self.notes,
        }
        return dict(to_json_value(document))

    def save(self, path: str | PathLike[str], *, progress: Progress | None = None) -> None:
        """Write a project file that contains the data and the forecast.

        Parameters
        ----------
        path : path
            The output file, usually with the extension .regstudio.
        progress : callable, optional
            Called with the completed fraction and a message.

        Raises
        ------
        InputError
            If `path` is an input file or cannot be written.

        Examples
        --------
        >>> import pandas as pd
        >>> import regstudio
        >>> sales = pd.DataFrame({"year": range(2020, 2025), "sales": [3, 5, 4, 6, 5]})
        >>> regstudio.forecast(sales, "sales", "year").save("sales.regstudio")
        """
        from regstudio.project.storage.archive import save_project

        save_project(self.project, Path(path), Task(progress), protected_files=self._protected_files)

    @document_options(ReportOptions, ReportChoices())
    def report(
        self, path: str | PathLike[str], *, progress: Progress | None = None, **choices: Unpack[ReportOptions]
    ) -> None:
        """Write the forecast's report. Its sections are summary, notes, forecast, backtest and data.

        Parameters
        ----------
        path : path
            The output file. Its extension selects the format: .html, .pdf, .docx or .xlsx.
        progress : callable, optional
            Called with the completed fraction and a message.

        Raises
        ------
        InputError
            If an option is invalid, or `path` is an input file or cannot be written.

        Examples
        --------
        >>> import pandas as pd
        >>> import regstudio
        >>> sales = pd.DataFrame({"year": range(2020, 2025), "sales": [3, 5, 4, 6, 5]})
        >>> regstudio.forecast(sales, "sales", "year").report("sales.html")
        """
        from regstudio.export.report import write_forecast_report

        validate_option_names(choices, [choice.name for choice in fields(self._choices)])
        # A project's saved sections are those of a run's report.
        overrides: dict[str, Any] = {"sections": None, **choices}
        write_forecast_report(
            Path(path),
            self.result,
            replace(self._choices, **overrides),
            Task(progress),
            self._protected_files,
        )

    def format_summary(self) -> str:
        """Return the summary as text, as `regstudio forecast` prints it.

        Returns
        -------
        str
            The notes, the forecast's table and the ranking of the models.

        Examples
        --------
        >>> import pandas as pd
        >>> import regstudio
        >>> sales = pd.DataFrame({"year": range(2020, 2025), "sales": [3, 5, 4, 6, 5]})
        >>> regstudio.forecast(sales, "sales", "year").format_summary().splitlines()[0]
        'Forecast of sales'
        """
        from regstudio.report.plain_text import format_blocks

        return format_blocks(self._build_summary())

    def _build_summary(self) -> Iterator[document.Paragraph | document.Table]:
        from regstudio.report import forecast as blocks
        from regstudio.report.document import Paragraph

        result = self.result
        yield Paragraph(blocks.format_forecast_title(result))
        yield from map(Paragraph, (*blocks.summarize_forecast(result, result.series), *self.notes))
        yield blocks.build_forecast_table(result, result.series, _MAX_SUMMARY_ROWS)
        yield from filter(None, [blocks.build_ranking_table(result, result.series)])

    def _repr_html_(self) -> str:
        from regstudio.api.notebook_html import render_html

        return render_html(self._build_summary())

    def __repr__(self) -> str:
        result = self.result
        return f"<Forecast of {result.request.target!r}: {len(result.series):,} × {result.horizon:,}>"
