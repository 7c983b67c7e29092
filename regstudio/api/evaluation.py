"""The results of `Result.evaluate_rows` and of refitting to its rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from regstudio.api.opened_project import OpenedProject
from regstudio.api.option_types import Progress
from regstudio.api.results import Result, ResultBase
from regstudio.api.serialization import serialize_fields, to_json_value
from regstudio.api.tables import Data, Table, as_dataset
from regstudio.core.errors import InputError
from regstudio.core.file_guard import ProtectedFile
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.source_files import EVALUATED_ROWS, list_source_files
from regstudio.engine.evaluation.effect_changes import compare_effects
from regstudio.engine.evaluation.evaluate import evaluate_rows
from regstudio.project.next_table import build_evaluation_table, list_derivation, read_next_table
from regstudio.project.rerun import RerunResult, refit_with_table
from regstudio.project.state import Project
from regstudio.report import document
from regstudio.report.evaluation import describe_verdict, iter_evaluation_tables, iter_findings
from regstudio.report.refit_changes import build_refit_blocks

if TYPE_CHECKING:
    from pandas import DataFrame


class Evaluation(ResultBase):
    """A run's scores on new rows, as `Result.evaluate_rows` returns them. Its report includes them."""

    def __init__(self, owner: ResultBase, data: Data, level: float, task: Task) -> None:
        result, project = owner.default_run, owner.project
        self.default_run, self.jobs, run, self._owner = result, result.jobs, result.run, owner
        self._source = _load_rows(run.dataset, data, task.create_subtask(0, 0.3))
        self._input_files = result._input_files
        self._input_files.update(list_source_files([self._source], EVALUATED_ROWS))
        table = build_evaluation_table(run, self._source, task.without_progress())
        self._evaluation = evaluate_rows(run, table, level, task.create_subtask(0.3, 1))
        inputs = replace(
            project.prediction_inputs, evaluation_source=self._source, evaluation_table=table, level=level
        )
        self._project = replace(project, prediction_inputs=inputs)

    def _list_files_protected_from_save(self) -> list[ProtectedFile]:
        return self._owner._list_files_protected_from_save()

    @property
    def project(self) -> Project:
        """The project that `save` writes, which includes the new rows."""
        return self._project

    @property
    def best(self) -> Result:
        """The run that was scored."""
        return self.default_run

    @property
    def verdict(self) -> str:
        """One of "keep", "refit" and "inconclusive"."""
        return self._evaluation.verdict

    @property
    def scores(self) -> dict[str, Any]:
        """The scores of cross-validation as "cv", and of the new rows as "new"."""
        scores = self._evaluation.scores
        return {"cv": serialize_fields(self._evaluation.expected), "new": scores and serialize_fields(scores)}

    @property
    def coverage(self) -> float | None:
        """The fraction of new values within their prediction intervals. None unless they are amounts."""
        return self._evaluation.coverage.fraction if self._evaluation.coverage else None

    @property
    def drift(self) -> DataFrame:
        """A row per predictor: name, has_drifted, distance, p_value, statistic, training, new and level."""
        import pandas as pd

        columns = ["name", "has_drifted", "distance", "p_value", "statistic", "training", "new", "level"]
        rows = [[getattr(drift, name) for name in columns] for drift in self._evaluation.drift]
        return pd.DataFrame(rows, columns=columns)

    @property
    def notes(self) -> list[str]:
        """What the reader noticed in the new file."""
        return list(map(str, self._source.notes))

    def to_dict(self) -> dict[str, Any]:
        """Return the document that `regstudio evaluate --json` prints.

        Returns
        -------
        dict
            JSON-serializable values, with None for undefined numbers.

        Examples
        --------
        >>> import pandas as pd
        >>> import regstudio
        >>> frame = pd.read_csv("boston.csv")
        >>> run = regstudio.fit(frame[::2], target="MEDV")
        >>> run.evaluate_rows(frame).to_dict()["rows"]["in_training"]
        253
        """
        evaluation = self._evaluation
        return {
            "run": evaluation.run.name,
            "verdict": evaluation.verdict,
            "reasons": evaluation.reasons,
            "message": describe_verdict(evaluation),
            "findings": [finding.text for finding in iter_findings(evaluation)],
            "rows": asdict(evaluation.counts),
            "metrics": self.scores,
            "errors": [_serialize_record(change, "is_significant") for change in evaluation.errors],
            "bias": evaluation.bias and _serialize_record(evaluation.bias),
            "coverage": evaluation.coverage and _serialize_record(evaluation.coverage),
            "drift": [_serialize_record(drift, "has_drifted") for drift in evaluation.drift],
            "groups": [
                {"level": group.level, "rows": group.row_count}
                | _serialize_record(group.change, "is_significant")
                for group in evaluation.groups
            ],
        }

    def refit_runs(self, rows: Literal["all", "new"] = "all", *, progress: Progress | None = None) -> Refit:
        """Repeat the analysis with the new table. The earlier runs are kept.

        Parameters
        ----------
        rows : {"all", "new"}, default "all"
            Whether to fit the earlier rows and the new ones, each once, or only the new table.
        progress : callable, optional
            Called with the completed fraction and a message.

        Returns
        -------
        Refit
            A project with the earlier runs and their refits.

        Raises
        ------
        InputError
            If `rows` is invalid, or the scored run cannot be fitted to the new table.

        Examples
        --------
        >>> import pandas as pd
        >>> import regstudio
        >>> frame = pd.read_csv("boston.csv")
        >>> run = regstudio.fit(frame[::2], target="MEDV")
        >>> len(run.evaluate_rows(frame).refit_runs().runs)
        2
        """
        if rows not in ("all", "new"):
            raise InputError(f"rows must be 'all' or 'new', not {rows!r}.", code="invalid_option")
        run, task = self._evaluation.run, Task(progress, self.jobs)
        rerun = refit_with_table(self._project, run.dataset, self._source, rows == "all", task)
        refit = Refit(rerun, run.id)
        refit._input_files.update(self._input_files)
        # It holds all of an opened project's runs, so it may replace that project's file.
        refit._project_file = self._owner._project_file if isinstance(self._owner, OpenedProject) else None
        return refit

    def _build_summary(self, task: Task) -> Iterator[document.Paragraph | document.Table]:
        yield document.Paragraph(f"{self._evaluation.run.name}. {describe_verdict(self._evaluation)}")
        yield from iter_findings(self._evaluation)
        yield from iter_evaluation_tables(self._evaluation)

    def __repr__(self) -> str:
        evaluation = self._evaluation
        return (
            f"<Evaluation of {evaluation.run.name} on {evaluation.counts.scored:,} new rows: {self.verdict}>"
        )


class Refit(OpenedProject):
    """A project after `Evaluation.refit_runs`. Its `default_run` is the refit of the run that was scored.

    Attributes
    ----------
    warnings : list of str
        The runs, edits and plots that could not be carried over.
    """

    def __init__(self, rerun: RerunResult, previous_run_id: str) -> None:
        super().__init__(rerun.project)
        self.warnings = list(rerun.warnings)
        refits = [result for result in self.runs if result.run.previous_run_id == previous_run_id]
        if not refits:
            raise InputError(f"The run was not refitted. {' '.join(self.warnings)}", code="invalid_value")
        self.default_run = refits[-1]
        self._previous = next(result for result in self.runs if result.run.id == previous_run_id)

    @cached_property
    def changes(self) -> dict[str, Any]:
        """The "before" and "after" scores as "metrics", and the average "effects" with "has_moved"."""
        effects = compare_effects(self._previous.run, self.default_run.run, Task(jobs=self.jobs))
        return {
            "metrics": {"before": self._previous.metrics, "after": self.default_run.metrics},
            "effects": list(map(_serialize_record, effects)),
        }

    def _build_summary(self, task: Task) -> Iterator[document.Paragraph | document.Table]:
        yield from build_refit_blocks(self._previous.run, self.default_run.run, task)


def _load_rows(training: Dataset, data: Data, task: Task) -> Dataset:
    if isinstance(data, str | PathLike):
        return read_next_table(training, Path(data), task)
    if isinstance(data, Table):
        return data.dataset
    base = list_derivation(training)[-1]
    return as_dataset(data, task, [column for column in base.columns if column.exclusion_reason != "empty"])


def _serialize_record(record: Any, *property_names: str) -> dict[str, Any]:
    values = asdict(record) | {name: getattr(record, name) for name in property_names}
    return {name: to_json_value(value) for name, value in values.items()}
