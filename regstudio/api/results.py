"""The result of `fit`, and the methods that it shares with comparisons and projects."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

from regstudio.api.curves import CurveMethods
from regstudio.api.effect_methods import EffectMethods
from regstudio.api.option_types import Progress, ReportOptions
from regstudio.api.options import parse_option, validate_option_names
from regstudio.api.signatures import document_options
from regstudio.api.tables import Data, Table, as_dataset
from regstudio.core.errors import InputError
from regstudio.core.file_guard import ProtectedFile
from regstudio.core.metric_labels import get_display_metric
from regstudio.core.task import Task
from regstudio.data.pandas_conversion import to_frame
from regstudio.data.readers import read_file
from regstudio.data.source_files import PREDICTED_ROWS, list_source_files
from regstudio.engine.comparison.compare import Skipped
from regstudio.engine.disclosures import get_positive_class
from regstudio.engine.prediction.labels import move_column_first, require_label_column
from regstudio.engine.run import Run
from regstudio.report.options import ReportChoices

if TYPE_CHECKING:
    from pandas import DataFrame

    from regstudio.api.evaluation import Evaluation
    from regstudio.project.state import Project
    from regstudio.report import document


IntervalMethod = Literal["auto", "exact", "conformal"]
Interval = Literal["prediction", "mean"]


class ResultBase(ABC):
    """Saving, reporting and summarizing, for a run, a comparison or a project."""

    jobs: int
    # Files read besides the training data: the project file and the rows predicted. The results of one
    # comparison or project share the set.
    _input_files: set[ProtectedFile]

    @property
    @abstractmethod
    def project(self) -> Project: ...

    @property
    @abstractmethod
    def best(self) -> Result: ...

    @abstractmethod
    def _build_summary(self, task: Task) -> Iterator[document.Paragraph | document.Table]: ...

    def format_summary(self, *, progress: Progress | None = None) -> str:
        """Return the summary as text, as `regstudio fit` and `regstudio compare` print it.

        Parameters
        ----------
        progress : callable, optional
            Called with the completed fraction and a message.

        Returns
        -------
        str
            A run's findings, scores, coefficients and failed checks, a comparison's leaderboard, or a
            project's list of runs. Paragraphs are wrapped to the terminal's width.

        Examples
        --------
        >>> import regstudio
        >>> run = regstudio.fit("boston.csv", target="MEDV")
        >>> print(run.format_summary())  # doctest: +ELLIPSIS
        MEDV by ...: 506 of 506 rows
        ...
        """
        from regstudio.report.plain_text import format_blocks

        return format_blocks(self._build_summary(Task(progress, self.jobs)))

    def _repr_html_(self) -> str:
        from regstudio.api.notebook_html import render_html

        return render_html(self._build_summary(Task(jobs=self.jobs)))

    @cached_property
    def default_run(self) -> Result:
        """The run that `report` and `predict` use: the starred one, else the top-ranked model."""
        from regstudio.project.default_run import select_default_run

        if (run := select_default_run(self.project, Task(jobs=self.jobs))) is None:
            raise InputError(
                "This project has no runs. Open it, fit a model and save it again.", code="missing_selection"
            )
        return Result(run, self.jobs, self._input_files)

    def save(self, path: str | PathLike[str], *, progress: Progress | None = None) -> None:
        """Write a project file that contains the data and the runs.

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
        >>> import regstudio
        >>> run = regstudio.fit("boston.csv", target="MEDV")
        >>> run.save("boston.regstudio")
        """
        from regstudio.project.storage.archive import save_project

        save_project(
            self.project,
            Path(path),
            Task(progress, self.jobs),
            protected_files=self._list_files_protected_from_save(),
        )

    def evaluate_rows(
        self, data: Data, level: float = 0.95, *, progress: Progress | None = None
    ) -> Evaluation:
        """Score `default_run` on later rows whose target is known, and decide whether it needs a refit.

        Parameters
        ----------
        data : path, Table or DataFrame
            The later rows. Those that were in the training table are not scored.
        level : float, default 0.95
            The level of the prediction intervals whose coverage is checked.
        progress : callable, optional
            Called with the completed fraction and a message.

        Returns
        -------
        Evaluation
            The verdict, the scores beside those of cross-validation, the coverage and the drift.

        Raises
        ------
        InputError
            If the target or a predictor is absent, or there is no new row to score.

        Examples
        --------
        >>> import pandas as pd
        >>> import regstudio
        >>> frame = pd.read_csv("boston.csv")
        >>> run = regstudio.fit(frame[::2], target="MEDV")
        >>> run.evaluate_rows(frame[1::2]).verdict
        'keep'
        """
        from regstudio.api.evaluation import Evaluation

        return Evaluation(self, data, parse_option("level", level), Task(progress, self.jobs))

    def _list_files_protected_from_save(self) -> list[ProtectedFile]:
        return list(self._input_files)

    @document_options(ReportOptions, ReportChoices())
    def report(
        self,
        path: str | PathLike[str],
        *,
        label: str | None = None,
        progress: Progress | None = None,
        **choices: Unpack[ReportOptions],
    ) -> None:
        """Write a report on `default_run`. An opened project's saved choices replace the options' defaults.

        Parameters
        ----------
        path : path
            The output file. Its extension selects the format: .html, .pdf, .docx, .xlsx or .py.
        label : str, optional
            The column that labels the project's rows to predict, or "" for none. It needs `raw_rows`.
        progress : callable, optional
            Called with the completed fraction and a message.

        Raises
        ------
        InputError
            If an option is invalid, or `path` is an input file or cannot be written.

        Examples
        --------
        >>> import regstudio
        >>> run = regstudio.fit("boston.csv", target="MEDV")
        >>> run.report("boston.html", title="House prices", sections=["summary"])
        """
        from regstudio.export import write_report

        project, task = self.project, Task(progress, self.jobs)
        validate_option_names(choices, [choice.name for choice in fields(project.report)])
        overrides: dict[str, Any] = dict(choices)
        report_choices, inputs = replace(project.report, **overrides), project.prediction_inputs
        if label:
            if inputs.table is None or not report_choices.raw_rows:
                raise InputError(
                    "label needs a project with rows to predict, and raw_rows (--raw-rows), because a label "
                    "identifies its row.",
                    code="invalid_option",
                )
            require_label_column(inputs.table, label)
        write_report(
            Path(path),
            project.runs,
            self.default_run.run,
            report_choices,
            task,
            project.skipped,
            inputs if label is None else replace(inputs, label_column=label),
            protected_files=list(self._input_files),
        )


def build_project(runs: Sequence[Run], current_run: Run, skipped: Sequence[Skipped] = ()) -> Project:
    from regstudio.project.state import Project

    return Project(current_run.dataset, current_run.request, tuple(runs), tuple(skipped))


class Result(CurveMethods, ResultBase, EffectMethods):
    """A fitted model with its scores, as `fit` returns it. Comparisons and projects hold one per run."""

    def __init__(self, run: Run, jobs: int, input_files: set[ProtectedFile] | None = None) -> None:
        self.run, self.jobs = run, jobs
        self._input_files = set() if input_files is None else input_files

    @property
    def project(self) -> Project:
        """The project that `save` writes."""
        return build_project([self.run], self.run)

    @property
    def best(self) -> Result:
        """This run, as the counterpart of `Comparison.best`."""
        return self

    @property
    def model(self) -> str:
        """The model's id, such as "ols"."""
        return self.run.request.model

    @property
    def params(self) -> dict[str, Any]:
        """All model parameters, with each "auto" replaced by its resolved value."""
        return dict(self.run.fitted.params)

    @property
    def metrics(self) -> dict[str, Any]:
        """Scores for "train", "cv" and "test", and for "new_subjects" if rows repeat by subject."""
        from regstudio.api.serialization import serialize_metrics

        return serialize_metrics(self.run)

    @property
    def validation(self) -> dict[str, Any]:
        """The scheme that was used and the reason for it, with the time and subject columns."""
        from regstudio.api.serialization import serialize_validation

        return serialize_validation(self.run)

    @property
    def warnings(self) -> list[str]:
        """The warnings from fitting, such as a failure to converge."""
        return list(self.run.warnings)

    @property
    def positive_class(self) -> str | None:
        """The class whose probability is modelled, or None if the target is not binary."""
        return get_positive_class(self.run)

    @property
    def classes(self) -> list[str]:
        """The target's classes, in ascending order if it is ordered. Empty for a continuous target."""
        return list(self.run.classes)

    @property
    def excluded_columns(self) -> list[dict[str, str]]:
        """The "name" and "reason" of each column that is excluded from the default predictors."""
        from regstudio.api.serialization import list_excluded_columns

        return list_excluded_columns(self.run)

    @property
    def caveats(self) -> list[str]:
        """Why the p-values and intervals are optimistic, after selection or tuning."""
        from regstudio.engine.inference import get_caveats

        return list(get_caveats(self.run, Task(jobs=self.jobs)))

    @property
    def coefficients(self) -> DataFrame | None:
        """A row per term, indexed by its name, or None if the model has no coefficients.

        The columns are term, estimate, se, statistic, p_value, ci_low and ci_high. A multinomial model
        also has outcome, and its index is "outcome: term". With `by`, there is a row per group and term,
        indexed by both, and a first column, level.
        """
        import pandas as pd

        from regstudio.api.groups import get_group_coefficient_columns
        from regstudio.api.serialization import get_coefficient_columns
        from regstudio.engine.inference import compute_coefficients

        if self.run.groups:
            columns = get_group_coefficient_columns(self.run, Task(jobs=self.jobs))
            return columns and pd.DataFrame(columns, index=[columns["level"], columns["term"]])
        table = compute_coefficients(self.run, Task(jobs=self.jobs))
        return table and pd.DataFrame(get_coefficient_columns(table), index=list(table.labels))

    @property
    def groups(self) -> Mapping[str, Result]:
        """With `by`, the run of each level that could be fitted. Otherwise empty."""
        from regstudio.api.groups import GroupMapping

        return GroupMapping(self.run, self.jobs, lambda run: Result(run, self.jobs, self._input_files))

    @property
    def failed_groups(self) -> dict[str, str]:
        """With `by`, the reason for each level that could not be fitted."""
        return {group.level: group.reason for group in self.run.groups if group.reason}

    @property
    def group_test(self) -> dict[str, Any] | None:
        """With `by`, the test of whether the groups differ: method, name, statistic, df and p_value."""
        from regstudio.api.groups import serialize_group_test

        return serialize_group_test(self.run, Task(jobs=self.jobs))

    def to_dict(self) -> dict[str, Any]:
        """Return the document that `regstudio fit --json` prints.

        Returns
        -------
        dict
            JSON-serializable values, with None for undefined numbers.

        Examples
        --------
        >>> import regstudio
        >>> run = regstudio.fit("boston.csv", target="MEDV")
        >>> run.to_dict()["rows"]
        {'total': 506, 'used': 506, 'train': 506, 'test': 0}
        """
        from regstudio.api.finding_records import serialize_finding
        from regstudio.api.serialization import serialize_run
        from regstudio.report.findings import list_leading_findings

        task = Task(jobs=self.jobs)
        findings = list(map(serialize_finding, list_leading_findings(self.run, task)))
        return {**serialize_run(self.run, task), "findings": findings}

    def predict(
        self,
        data: Data,
        level: float = 0.95,
        method: IntervalMethod = "auto",
        *,
        threshold: float | None = None,
        interval: Interval = "prediction",
        times: float | Sequence[float] | None = None,
        label: str | None = None,
    ) -> DataFrame:
        """Predict new rows, each with a prediction interval.

        Parameters
        ----------
        data : path, Table or DataFrame
            The new rows. Columns are matched by name, and extra columns are kept.
        level : float, default 0.95
            The coverage of the intervals.
        method : {"auto", "exact", "conformal"}, default "auto"
            The interval method: the model's own formula, or calibration on held-out residuals.
        threshold : float, optional
            For a binary target, the lowest probability that predicts the positive class.
            By default the run's.
        interval : {"prediction", "mean"}, default "prediction"
            Whether the interval covers a single new row, or the mean of such rows. "mean" ignores `method`.
        times : float or sequence of float, optional
            For a survival run, the times of the columns survival[time]. By default three round ones.
            Its prediction is the relative risk, with a confidence interval, and median_survival is added too.
        label : str, optional
            A column of `data` to put first, as the label of each row.

        Returns
        -------
        DataFrame
            The rows of `data`, in order, with the columns prediction, lower, upper, extrapolation and note
            added. A row that cannot be predicted has NaN, and its note gives the reason. For a binary
            target, prediction is the positive class's probability, and predicted_class is added too.
            With more classes, predicted_class and a probability[level] each replace the first three.

        Raises
        ------
        InputError
            If a predictor column is absent, or `level`, `method`, `threshold` or `interval` is invalid.

        Examples
        --------
        >>> import pandas as pd
        >>> import regstudio
        >>> run = regstudio.fit("boston.csv", formula="MEDV ~ LSTAT")
        >>> predicted = run.predict(pd.DataFrame({"LSTAT": [10]}), method="exact")
        >>> predicted[["prediction", "lower", "upper"]].round(2)
           prediction  lower  upper
        0       25.05  12.83  37.28
        """
        from regstudio.engine.prediction.new_rows import list_reference_columns, read_new_rows
        from regstudio.engine.prediction.predict import predict, with_predictions
        from regstudio.engine.prediction.survival import parse_times

        if interval not in ("prediction", "mean"):
            raise InputError(
                f"interval must be 'prediction' or 'mean', not {interval!r}.", code="invalid_option"
            )
        task = Task(jobs=self.jobs)
        source: Any = to_frame(data.dataset) if isinstance(data, Table) else data
        if isinstance(source, str | PathLike):
            table = read_new_rows(self.run, partial(read_file, Path(source), task=task))
        else:
            table = as_dataset(source, task, list_reference_columns(self.run))
        self._input_files.update(
            list_source_files([data.dataset if isinstance(data, Table) else table], PREDICTED_ROWS)
        )
        predictions = predict(
            self.run,
            table,
            parse_option("level", level),
            task,
            "mean" if interval == "mean" else method,
            parse_option("threshold", threshold),
            parse_times(times),
        )
        table = move_column_first(table, require_label_column(table, label) if label else None)
        frame = to_frame(with_predictions(table, predictions)).assign(extrapolation=predictions.extrapolation)
        if hasattr(source, "index") and not isinstance(source, str) and len(source) == len(frame):
            frame.index = source.index
        frame.attrs["run"] = self.run.name
        frame.attrs["interval"] = str(predictions.interval)
        frame.attrs["notes"] = list(map(str, table.notes))
        return frame

    def _build_summary(self, task: Task) -> Iterator[document.Paragraph | document.Table]:
        from regstudio.report.brief_summary import summarize_run

        return summarize_run(self.run, task)

    def __repr__(self) -> str:
        from regstudio.report.scores import format_metric, get_headline_metrics

        scores = self.run.metrics.cv or self.run.metrics.train
        kind = "cross-validated" if self.run.metrics.cv else "training"
        score, loss = get_headline_metrics(self.run)
        is_default = get_display_metric(self.run.target_type, self.run.scorer.metric) == "r2"
        text = ", ".join(
            format_metric(scores, metric)
            for metric in ((score,) if is_default or score == loss else (score, loss))
        )
        return f"<{self.run.name} of {self.run.request.target!r}: {kind} {text}>"
