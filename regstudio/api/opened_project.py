"""The result of `open_project`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from regstudio.api.forecasts import ForecastResult
from regstudio.api.results import Interval, IntervalMethod, Result, ResultBase
from regstudio.api.tables import Data, Table
from regstudio.core import formatting
from regstudio.core.errors import InputError, suggest_name
from regstudio.core.file_guard import ProtectedFile, make_protected_file
from regstudio.core.task import Task, count_available_cores
from regstudio.data.tables.base import get_title

if TYPE_CHECKING:
    from pandas import DataFrame

    from regstudio.project.state import Project
    from regstudio.report import document


class OpenedProject(ResultBase):
    """A saved project, as `open_project` returns it.

    Attributes
    ----------
    runs : list of Result
        The saved runs.
    """

    def __init__(self, project: Project, path: Path | None = None) -> None:
        from regstudio.project.state import list_data_files

        self._project, self.jobs = project, count_available_cores()
        self._project_file = make_protected_file(path, "the project") if path else None
        self._input_files = {*list_data_files(project), *filter(None, [self._project_file])}
        self.runs = [Result(run, self.jobs, self._input_files) for run in project.runs]

    def _list_files_protected_from_save(self) -> list[ProtectedFile]:
        # Saving the whole project over its own file loses nothing, unlike saving one of its runs.
        return [file for file in self._input_files if file is not self._project_file]

    @property
    def project(self) -> Project:
        """The project that `save` writes."""
        return self._project

    @cached_property
    def data(self) -> Table:
        """The project's table, before any preparation steps."""
        if self._project.dataset is None:
            raise InputError("This project holds no table.", code="empty_table")
        return Table(self._project.dataset)

    @property
    def tables(self) -> dict[str, Table]:
        """All the project's tables by name, beginning with `data`."""
        from regstudio.project.tables import list_tables

        return {get_title(table.dataset): Table(table.dataset) for table in list_tables(self._project)}

    @cached_property
    def forecast(self) -> ForecastResult | None:
        """The saved forecast, or None if the project has none."""
        result = self._project.forecast
        return ForecastResult(result, self._project.report, list(self._input_files)) if result else None

    @property
    def best(self) -> Result:
        """The `default_run`, as one of the `runs`."""
        return next(result for result in self.runs if result.run is self.default_run.run)

    def pick(self, name: str | None = None) -> Result:
        """Return one of the saved runs.

        Parameters
        ----------
        name : str, optional
            A run's name, or a model's id for the last run of that model. By default `default_run`.

        Returns
        -------
        Result
            The selected run.

        Raises
        ------
        InputError
            If no run matches `name`.

        Examples
        --------
        >>> import regstudio
        >>> comparison = regstudio.compare("boston.csv", target="MEDV", models=["ols"])
        >>> comparison.save("boston.regstudio")
        >>> project = regstudio.open_project("boston.regstudio")
        >>> project.pick("mean").model
        'mean'
        """
        if name is None:
            return self.best
        runs_by_name = {result.model: result for result in self.runs} | {
            result.run.name: result for result in self.runs
        }
        if name not in runs_by_name:
            raise InputError(
                f"This project has no run '{name}'. {suggest_name(name, runs_by_name)}", code="unknown_name"
            )
        return runs_by_name[name]

    def predict(
        self,
        data: Data,
        level: float = 0.95,
        method: IntervalMethod = "auto",
        *,
        interval: Interval = "prediction",
        label: str | None = None,
    ) -> DataFrame:
        """Predict new rows with `default_run`. The parameters and the result are those of `Result.predict`.

        Examples
        --------
        >>> import regstudio
        >>> comparison = regstudio.compare("boston.csv", target="MEDV", models=["ols"])
        >>> comparison.save("boston.regstudio")
        >>> project = regstudio.open_project("boston.regstudio")
        >>> len(project.predict("boston.csv"))
        506
        """
        return self.best.predict(data, level, method, interval=interval, label=label)

    def _build_summary(self, task: Task) -> Iterator[document.Paragraph | document.Table]:
        from regstudio.report.brief_summary import build_runs_table
        from regstudio.report.document import Paragraph

        if not self.runs:
            yield Paragraph("This project has no runs." + " It has a forecast." * bool(self.forecast))
            return
        yield build_runs_table(self._project.runs)
        yield Paragraph(f"Default run: {self.default_run.run.name}")

    def __repr__(self) -> str:
        return f"<Project with {formatting.format_count(len(self.runs), 'run')}>"
