"""The request edit behind the "Fit only these" button."""

from contextlib import suppress
from dataclasses import replace

from regstudio.core.errors import InputError
from regstudio.data.dataset import Dataset
from regstudio.data.steps import Step, apply_steps
from regstudio.engine.request import Request


def replace_filters(request: Request, condition: str, dataset: Dataset) -> Request:
    """Return `request` with `condition` instead of its filters, except those that a later step depends on."""
    steps = request.steps
    for index in reversed([index for index, step in enumerate(steps) if step.kind == "filter"]):
        remaining = steps[:index] + steps[index + 1 :]
        # Without the filter `x > 0`, for example, a later step that computes `log(x)` raises InputError.
        with suppress(InputError):
            if index < len(remaining):
                apply_steps(dataset, remaining)
            steps = remaining
    return replace(request, steps=(*steps, Step("filter", value=condition)))
