"""Parses the keyword options of `fit` and `compare` into a `Request` and a `Task`."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Set
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from regstudio.api.option_types import Options
from regstudio.core.errors import InputError, suggest_name
from regstudio.core.task import Task, count_available_cores
from regstudio.data.conversion import format_exact_number
from regstudio.data.dataset import Dataset
from regstudio.data.formula.syntax import quote_name
from regstudio.data.formula.terms import parse_formula
from regstudio.data.steps import Step, apply_steps, iter_series_steps
from regstudio.data.steps.step import make_order_step
from regstudio.engine.preprocessing.counts import with_count_family
from regstudio.engine.preprocessing.target import (
    find_binary_classes,
    infer_request_target_type,
    select_default_model,
)
from regstudio.engine.request import Request, Tuning, Validation, with_comparable_rows, with_file_roles
from regstudio.engine.request_edits import with_formula
from regstudio.engine.row_structure.series_terms import (
    bind_series_step,
    bind_series_terms,
    has_series_expression,
)
from regstudio.models.registry import get_model

# The validation scheme that each option implies, in order of precedence.
_IMPLIED_SCHEMES = {"group": "grouped", "time": "time", "repeats": "repeated"}


def _parse_column_name(value: Any) -> str:
    """Convert a DataFrame column label, which may be a number or a tuple, to a string."""
    if not isinstance(value, Hashable):
        raise TypeError
    return " ".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _to_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _make_type_parser(
    expected_type: Any, convert: Callable[[Any], Any] = lambda value: value
) -> Callable[[Any], Any]:
    def parse_value(value: Any) -> Any:
        if not isinstance(value, expected_type):
            raise TypeError
        return convert(value)

    return parse_value


def _make_mapping_parser(parse_value: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return _make_type_parser(
        Mapping,
        lambda mapping: {_parse_column_name(name): parse_value(value) for name, value in mapping.items()},
    )


def _to_python_scalar(value: Any) -> Any:
    """Convert a NumPy scalar to a Python scalar, because requests are saved as JSON."""
    return value.item() if isinstance(value, np.generic) else value


def _parse_categories(value: Any) -> dict[str, str | None]:
    references = value if isinstance(value, Mapping) else dict.fromkeys(_to_list(value))
    return {_parse_column_name(name): _format_level(level) for name, level in references.items()}


def _parse_levels(value: Any) -> list[str]:
    if isinstance(value, str | Set) or not isinstance(value, Iterable):
        raise TypeError
    return [_format_level(level) or "" for level in value]


def _format_level(level: object) -> str | None:
    if level is None:
        return None
    return format_exact_number(level) if isinstance(level, float) else str(level)


_parse_integer = _make_type_parser(Integral, int)


def _parse_row_numbers(value: Any) -> list[int]:
    numbers = _to_list(value.tolist() if isinstance(value, np.ndarray) else value)
    return sorted(numbers if set(map(type, numbers)) == {int} else map(_parse_integer, numbers))


# (option names, expected type for the error message, parser that raises TypeError on invalid input)
_OPTION_PARSERS: tuple[tuple[tuple[str, ...], str, Callable[[Any], Any]], ...] = (
    (("best_k", "cv", "repeats", "seed", "jobs", "horizon"), "a whole number", _parse_integer),
    (("time_limit", "test_size", "level", "threshold"), "a number", _make_type_parser(Real, float)),
    (
        ("target", "weights", "frequency", "offset", "by", "group", "time", "by", "event"),
        "the name of a column",
        _parse_column_name,
    ),
    (
        (
            "formula",
            "filter",
            "select",
            "scale",
            "retransform",
            "target_type",
            "metric",
            "na_action",
            "validation",
            "scheduler",
            "model",
        ),
        "text",
        _make_type_parser(str),
    ),
    (
        ("features", "models", "absorb", "cluster", "endogenous", "instruments", "strata"),
        "a list of names",
        lambda value: list(map(_parse_column_name, _to_list(value))),
    ),
    (("event_value",), "a value of the event column", _format_level),
    (("exclude",), "a list of row numbers", _parse_row_numbers),
    (("categorical",), "a dict of columns and their reference levels", _parse_categories),
    (("levels",), "a dict of columns and lists of levels", _make_mapping_parser(_parse_levels)),
    (("impute", "compute"), "a dict of columns and text", _make_mapping_parser(_make_type_parser(str))),
    (
        ("pool", "clip"),
        "a dict of columns and numbers",
        _make_mapping_parser(_make_type_parser(Real, _to_python_scalar)),
    ),
    (("params",), "a dict of names and values", _make_mapping_parser(_to_python_scalar)),
    (
        ("grid",),
        "a dict of names and lists",
        _make_mapping_parser(lambda values: tuple(map(_to_python_scalar, _to_list(values)))),
    ),
    (("tune",), "True or False", _make_type_parser((Integral, np.bool_), bool)),
    (("progress",), "a function", _make_type_parser(Callable)),
)


def parse_option(name: str, value: object) -> Any:
    description, parse = next(
        (description, parse) for names, description, parse in _OPTION_PARSERS if name in names
    )
    try:
        return None if value is None else parse(value)
    except TypeError:
        value_text = repr(value) if isinstance(value, str | Real) else f"this {type(value).__name__}"
        raise InputError(f"{name} must be {description}, not {value_text}.", code="invalid_option") from None


def validate_option_names(names: Iterable[str], known_names: Collection[str]) -> None:
    for name in names:
        if name not in known_names:
            raise InputError(
                f"There is no option '{name}'. {suggest_name(name, known_names)}", code="unknown_name"
            )


def _parse_options(options: Options, names: Collection[str] = Options.__annotations__) -> dict[str, Any]:
    if "model" in options or "models" in options:
        raise InputError(
            "fit takes one model, as model='ols', and compare a list, as models=['ols'].",
            code="invalid_option",
        )
    validate_option_names(options, Options.__annotations__)
    return {
        name: parse_option(name, value)
        for name, value in options.items()
        if value is not None and name in names
    }


def build_task(options: Options) -> Task:
    values = _parse_options(options, ("jobs", "progress", "scheduler"))
    jobs = values.get("jobs", -1)
    if jobs < 1 and jobs != -1:
        raise InputError(f"jobs must be at least 1, not {jobs}.", code="invalid_option")
    return Task(
        values.get("progress"), jobs if jobs > 0 else count_available_cores(), values.get("scheduler")
    )


def build_request(
    dataset: Dataset, target: str | None, model: str | None, options: Options, *, is_comparison: bool = False
) -> Request:
    """Return the request for `options`. If `model` is None, the target type selects it."""
    request = with_file_roles(_parse_request(dataset, target, model, options, is_comparison), dataset)
    if any(iter_series_steps(request.steps)) and request.group and not options.get("validation"):
        # `group` separates the series here, and must not imply folds that hold out whole groups.
        request = replace(request, validation=replace(request.validation, scheme="time"))
    if options.get("threshold") is not None:
        _require_two_classes(request, apply_steps(dataset, request.steps).table)
    if model and request.random_terms and not (is_comparison or get_model(model).tags.has_random_effects):
        raise InputError(
            f"{get_model(model).name} cannot fit the random term {request.random_terms[0]}. "
            "Choose the model 'mixed', or remove the term.",
            code="incompatible_model",
        )
    if model and (is_comparison or request.target_type != "count"):
        return request
    table = apply_steps(dataset, request.steps).table
    request = replace(request, model=model or select_default_model(request, table))
    return request if is_comparison else with_count_family(request, table)


def _require_two_classes(request: Request, table: Dataset) -> None:
    """Raise InputError if the target cannot be binary, in which case `threshold` would have no effect."""
    column = table.find_column(request.target)
    if column is None or infer_request_target_type(request, table) == "binary":
        return
    rows = np.flatnonzero(~column.missing & (True if table.kept_mask is None else table.kept_mask))
    if len(rows) and not find_binary_classes(column, rows):
        raise InputError(
            f"threshold needs a target with two classes, and '{column.name}' is not one.",
            code="invalid_option",
        )


def _parse_request(
    dataset: Dataset, target: str | None, model: str | None, options: Options, is_comparison: bool
) -> Request:
    values, default = _parse_options(options), Request()
    _move_strata_param(dataset, values)
    bound = _bind_steps(dataset, values)
    steps, table = bound.steps, dataset
    # Only these options need the prepared table's columns here. `FitContext` validates the others.
    if values.keys() & {"features", "offset", "formula"}:
        prepared = apply_steps(dataset, steps)
        steps, table = prepared.steps, prepared.table
    implied_schemes = (scheme for option, scheme in _IMPLIED_SCHEMES.items() if option in values)
    scheme: Any = values.get("validation") or next(implied_schemes, "auto")
    features = values.get("features")
    should_tune = values.get("tune") or values.get("grid") or "time_limit" in values
    request = Request(
        target=parse_option("target", target) or "",
        terms=None if features is None else tuple(quote_name(table[name].name) for name in features),
        weights=values.get("weights"),
        frequency=values.get("frequency"),
        offset=quote_name(table[values["offset"]].name) if "offset" in values else None,
        group=values.get("group"),
        time=bound.time,
        by=values.get("by"),
        absorb=tuple(values.get("absorb", ())),
        cluster=tuple(values.get("cluster", ())),
        endogenous=tuple(values.get("endogenous", ())),
        instruments=tuple(values.get("instruments", ())),
        event=values.get("event"),
        event_value=values.get("event_value"),
        strata=tuple(values.get("strata", ())),
        steps=steps,
        selection=values.get("select", "best_k" if "best_k" in values else default.selection),
        best_k=values.get("best_k", default.best_k),
        scale=values.get("scale", default.scale),
        na_action=values.get("na_action", default.na_action),
        retransform=values.get("retransform", default.retransform),
        model=parse_option("model", model) or default.model,
        params=values.get("params", {}),
        tuning=Tuning(values.get("grid") or None, values.get("time_limit")) if should_tune else None,
        validation=Validation(
            scheme,
            values.get("cv", default.validation.folds),
            values.get("repeats", default.validation.repeats),
            values.get("test_size", default.validation.test_size),
        ),
        level=values.get("level", default.level),
        seed=values.get("seed", default.seed),
        target_type=values.get("target_type", default.target_type),
        metric=values.get("metric"),
        threshold=values.get("threshold", default.threshold),
    )
    if is_comparison:
        request = with_comparable_rows(request)
    if "formula" not in values:
        return request
    if features is not None:
        raise InputError("Give either a formula or features, not both.", code="invalid_option")
    if not model:
        # Expanding "." reads `params`, which belong to the model that the formula selects.
        request = replace(request, model=_select_formula_model(request, values["formula"], table))
    formula_request = bind_series_terms(with_formula(request, values["formula"], table), table)
    if request.target and table[request.target].name != formula_request.target:
        raise InputError(
            f"The target is '{target}', but the formula explains '{formula_request.target}'.",
            code="invalid_option",
        )
    if request.offset and formula_request.offset:
        raise InputError(
            "Give the offset either in the formula or as an option, not both.", code="invalid_option"
        )
    params = {**request.params, **formula_request.params}
    return replace(formula_request, params=params, offset=formula_request.offset or request.offset)


def _select_formula_model(request: Request, text: str, table: Dataset) -> str:
    """Return the id of the default model for the formula `text` on the prepared `table`."""
    formula = parse_formula(text, table, ())
    request = replace(
        request,
        target=formula.target,
        target_transform=formula.target_transform,
        terms=formula.terms,
        random_terms=formula.random_terms,
    )
    return select_default_model(request, table)


def _bind_steps(dataset: Dataset, values: Mapping[str, Any]) -> Request:
    """Return a request with the steps, each preceded by the series steps that it needs, and their roles."""
    request = Request(time=values.get("time"), group=values.get("group"), by=values.get("by"))
    for step in _order_steps(dataset, values):
        if has_series_expression(step):
            request, step = bind_series_step(request, step, apply_steps(dataset, request.steps).table)
        request = replace(request, steps=(*request.steps, step))
    return request


def _move_strata_param(dataset: Dataset, values: dict[str, Any]) -> None:
    """Accept `strata` among the model parameters too: as a list, or as names separated by commas."""
    if (strata := values.get("params", {}).pop("strata", None)) is None:
        return
    if isinstance(strata, str) and not dataset.find_column(strata):
        strata = [name.strip() for name in strata.split(",") if name.strip()]
    values["strata"] = [*values.get("strata", ()), *parse_option("strata", strata)]


def _order_steps(dataset: Dataset, values: Mapping[str, Any]) -> tuple[Step, ...]:
    """Return the preparation steps in execution order.

    Compute steps run last, so that they read imputed values and filtered rows, except for the steps that
    read a computed column.
    """
    compute_steps = [
        Step("compute", name, expression) for name, expression in values.get("compute", {}).items()
    ]
    early: list[Step] = []
    late: list[Step] = []
    for step in _iter_steps(values):
        reads_computed_column = compute_steps and not all(map(dataset.find_column, step.input_columns))
        (late if reads_computed_column else early).append(step)
    return (*early, *compute_steps, *late)


def _iter_steps(values: Mapping[str, Any]) -> Iterator[Step]:
    if excluded := values.get("exclude"):
        yield Step("exclude", rows=tuple(number - 1 for number in excluded))
    if "filter" in values:
        yield Step("filter", value=values["filter"])
    categorical = values.get("categorical", {})
    yield from (Step("type", name, "categorical") for name in categorical)
    for kind in ("impute", "pool", "clip"):
        yield from (Step(kind, name, value) for name, value in values.get(kind, {}).items())
    yield from (make_order_step(name, levels) for name, levels in values.get("levels", {}).items())
    yield from (Step("reference", name, level) for name, level in categorical.items() if level is not None)
