"""The result of `compare`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from regstudio.api.results import Result, ResultBase, build_project
from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.comparison.compare import Skipped
from regstudio.engine.comparison.leaderboard import Leaderboard, build_leaderboards
from regstudio.engine.run import Run

if TYPE_CHECKING:
    from regstudio.project.state import Project
    from regstudio.report import document


class Comparison(ResultBase):
    """Runs on the same folds, ranked by cross-validated error, as `compare` returns them.

    Attributes
    ----------
    runs : list of Result
        The runs, best first.
    skipped : list of Skipped
        The `model` and the `reason` for each model that is not ranked.
    """

    def __init__(self, runs: Sequence[Run], skipped: Sequence[Skipped], jobs: int) -> None:
        if not runs:
            raise InputError(f"No model could be fitted. {skipped[0].reason}", code="no_model_fitted")
        rankings = sorted(
            build_leaderboards(runs, Task(jobs=jobs)), key=lambda ranking: -len(ranking.entries)
        )
        self.leaderboard: Leaderboard = rankings[0]
        reason = "It scores the target as 0 and 1, unlike the others. Make the target a category to rank it."
        unranked = [
            Skipped(entry.run.request.model, reason) for ranking in rankings[1:] for entry in ranking.entries
        ]
        self._input_files = set()
        self.runs = [Result(entry.run, jobs, self._input_files) for entry in self.leaderboard.entries]
        self.skipped, self.jobs = [*skipped, *unranked], jobs

    @property
    def project(self) -> Project:
        """The project that `save` writes."""
        return build_project([result.run for result in self.runs], self.leaderboard.best, self.skipped)

    @property
    def best(self) -> Result:
        """The run with the lowest cross-validated error."""
        return self.runs[0]

    @property
    def recommended(self) -> Result:
        """The simplest run that is statistically tied with the best."""
        return next(result for result in self.runs if result.run is self.leaderboard.recommended)

    def to_dict(self) -> dict[str, Any]:
        """Return the document that `regstudio compare --json` prints.

        Returns
        -------
        dict
            The keys "runs", "metric", "recommended" and "skipped", with JSON-serializable values.

        Examples
        --------
        >>> import regstudio
        >>> comparison = regstudio.compare("boston.csv", target="MEDV", models=["ols"])
        >>> comparison.to_dict()["recommended"]
        'ols'
        """
        from regstudio.api.serialization import serialize_fields, serialize_run, to_json_value

        documents = Task(jobs=self.jobs).map(serialize_run, [result.run for result in self.runs])
        for run_document, entry in zip(documents, self.leaderboard.entries, strict=True):
            run_document["intervals"] = to_json_value(serialize_fields(entry.intervals))
            run_document["tied_with_best"] = entry.is_tied_with_best
        return {
            "runs": documents,
            "metric": self.leaderboard.scorer.metric,
            "recommended": self.recommended.model,
            "skipped": list(map(asdict, self.skipped)),
        }

    def _build_summary(self, task: Task) -> Iterator[document.Paragraph | document.Table]:
        from regstudio.report.brief_summary import summarize_comparison

        return summarize_comparison(self.leaderboard, self.skipped)

    def __repr__(self) -> str:
        return f"<Comparison of {formatting.format_count(len(self.runs), 'run')}; best: {self.best!r}>"
