"""Traces prepared columns back to the steps and the source columns that they depend on."""

from collections.abc import Iterable, Iterator, Sequence

from regstudio.data.steps.series_operation import ComputeSeriesTerm
from regstudio.data.steps.step import Step


def find_source_columns(steps: Sequence[Step], prepared_names: Iterable[str]) -> list[str]:
    """Return the columns of the source table that the columns `prepared_names` depend on."""
    return _trace_lineage(steps, prepared_names)[0]


def find_required_columns(steps: Sequence[Step], prepared_names: Iterable[str]) -> list[str]:
    """Return the source columns that new rows must have: not those that are only read from earlier rows."""
    return _trace_lineage(steps, prepared_names, is_required_only=True)[0]


def iter_series_steps(steps: Sequence[Step]) -> Iterator[tuple[int, ComputeSeriesTerm]]:
    for index, step in enumerate(steps):
        if step.kind == "series":
            yield index, ComputeSeriesTerm(step.column, step.value, step.rows)


def without_series_steps(steps: Sequence[Step]) -> tuple[Step, ...]:
    """Replace each series step with a no-op at its index, so that its output counts as a source column."""
    return tuple(Step("exclude") if step.kind == "series" else step for step in steps)


def list_lagged_columns(steps: Sequence[Step], prepared_names: Iterable[str]) -> list[str]:
    """Return those of `prepared_names` that depend on earlier periods."""
    indices = {index for index, operation in iter_series_steps(steps) if operation.call.is_window}
    return [name for name in prepared_names if indices and indices & {*find_upstream_indices(steps, [name])}]


def find_upstream_indices(steps: Sequence[Step], prepared_names: Iterable[str]) -> list[int]:
    """Return the indices of the steps that the columns `prepared_names` depend on, in ascending order."""
    return _trace_lineage(steps, prepared_names)[1]


def find_upstream_steps(steps: Sequence[Step], prepared_names: Iterable[str]) -> list[Step]:
    return [steps[index] for index in find_upstream_indices(steps, prepared_names)]


def map_derived_sources(steps: Sequence[Step]) -> dict[str, set[str]]:
    """Return the source columns of every computed or renamed column, in one pass over `steps`.

    A column that is only lagged is no source.
    """
    sources: dict[str, set[str]] = {}
    for step in steps:
        if (operation := step.operation).creates_column:
            input_sources = (sources.get(name, (name,)) for name in operation.current_value_inputs)
            sources[operation.output_column] = set().union(*input_sources)
    return sources


def _trace_lineage(
    steps: Sequence[Step], prepared_names: Iterable[str], is_required_only: bool = False
) -> tuple[list[str], list[int]]:
    # An input's sort key extends its output's, so the sources keep the order of `prepared_names`.
    sort_keys: dict[str, tuple[int, ...]] = {
        name: (position,) for position, name in enumerate(dict.fromkeys(prepared_names))
    }
    step_indices = []
    for index in reversed(range(len(steps))):
        operation = steps[index].operation
        if operation.removes_rows or operation.output_column not in sort_keys:
            continue
        step_indices.append(index)
        if operation.creates_column:
            output_key = sort_keys.pop(operation.output_column)
            inputs = operation.required_inputs if is_required_only else operation.input_columns
            for position, name in enumerate(inputs):
                input_key = (*output_key, position)
                sort_keys[name] = min(input_key, sort_keys.get(name, input_key))
    return sorted(sort_keys, key=sort_keys.__getitem__), step_indices[::-1]
