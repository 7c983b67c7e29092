"""The run that the window, `predict` and `report` use unless the user names another."""

from collections.abc import Sequence

from regstudio.core.task import Task
from regstudio.engine.comparison.current_runs import filter_current_runs
from regstudio.engine.comparison.leaderboard import build_leaderboards
from regstudio.engine.run import Run
from regstudio.models.registry import BASELINE_MODEL_ID
from regstudio.project.state import Project


def select_default_run(project: Project, task: Task) -> Run | None:
    """Return the starred run, else the top-ranked one, or None if `project` has no runs.

    The statistics are cached on the runs, so a call in a job makes a later call on the GUI thread cheap.
    """
    # A run that "Reload the data and rerun" could not refit keeps the previous dataset.
    runs = [run for run in project.runs if run.dataset is project.dataset] or project.runs
    return project.find_run(project.starred_run_id) or select_top_run(runs, task)


def select_top_run(runs: Sequence[Run], task: Task) -> Run | None:
    """Return the top-ranked model among the current `runs`, else the latest if none is cross-validated.

    The result is a baseline run only if `runs` has no other.
    """
    model_runs = [run for run in runs if run.request.model != BASELINE_MODEL_ID]
    current_runs = filter_current_runs(runs)
    if not set(current_runs) & set(model_runs):
        current_runs = filter_current_runs(model_runs or runs)
    candidates = [
        entry.run for leaderboard in build_leaderboards(current_runs, task) for entry in leaderboard.entries
    ]
    candidates += current_runs[::-1]
    return next((run for run in candidates if run in model_runs or not model_runs), None)
