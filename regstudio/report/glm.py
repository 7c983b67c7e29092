"""The blocks particular to generalised linear models."""

from collections.abc import Iterator

from regstudio.core.task import Task
from regstudio.engine import inference
from regstudio.engine.diagnostics.residuals import has_gaussian_family, is_generalized
from regstudio.engine.run import Run
from regstudio.plots.glm import plot_deviance_residuals
from regstudio.report.document import Block


def iter_deviance_blocks(run: Run, task: Task) -> Iterator[Block]:
    if (
        is_generalized(run)
        and not has_gaussian_family(run)
        and (influence := inference.compute_influence(run, task))
    ):
        yield plot_deviance_residuals(run, influence.deviance)
