"""Names a run by what distinguishes it from an earlier run of the same name."""

from collections.abc import Iterator, Sequence

from regstudio.core import formatting
from regstudio.engine.request import Request, get_role_values
from regstudio.engine.roles import ROLES
from regstudio.engine.run import Run

_MAX_PHRASES = _MAX_LISTED_TERMS = 2
_SETTING_PHRASES = {
    "selection": {
        "none": "no selection",
        "best_k": "best by F score",
        "aic": "stepwise AIC",
        "bic": "stepwise BIC",
    },
    "scale": {
        "auto": "default scaling",
        "standard": "standard scaling",
        "robust": "robust scaling",
        "none": "unscaled",
    },
    "retransform": {"mean": "predicting the mean", "median": "predicting the median"},
}
_SCHEME_PHRASES = {
    "repeated": "repeated folds",
    "loo": "leave one out",
    "grouped": "grouped folds",
    "time": "in time order",
}


def format_distinct_name(run: Run, other_runs: Sequence[Run]) -> str:
    """Return `run.name`, followed by how `run` differs from the one of `other_runs` that has this name."""
    namesake = next((other for other in other_runs if other.name == run.name), None)
    phrases = list(_iter_differences(run, namesake)) if namesake else []
    if not phrases:
        return run.name
    used_names = {other.name for other in other_runs}
    prefix = f"{run.name}{', ' if ' · ' in run.name else ' · '}"
    names = [
        prefix + ", ".join(phrases[:count]) for count in range(_MAX_PHRASES, len(phrases) + _MAX_PHRASES)
    ]
    return next((name for name in names if name not in used_names), names[0])


def _iter_differences(run: Run, other: Run) -> Iterator[str]:
    """Yield a phrase per difference, most important first. Reports show names, so none quotes a cell."""
    request, previous = run.request, other.request
    if run.dataset.source.name != other.dataset.source.name:
        yield f"on {run.dataset.source.name}"
        return
    if (request.target, request.target_transform) != (previous.target, previous.target_transform):
        transform = request.target_transform
        yield f"of {transform}({request.target})" if transform else f"of {request.target}"
    role_values: set[str] = set()
    for role in ROLES:
        values, previous_values = get_role_values(request, role), get_role_values(previous, role)
        if values != previous_values:
            role_values.update(values, previous_values)
            label = role.label.lower()
            yield f"{label} {formatting.format_list(values)}" if values else f"no {label}"
    if request.random_terms != previous.random_terms and not role_values:
        yield " + ".join(map(str, request.random_terms))
    yield from _iter_term_differences(request, previous, {*role_values, request.target, previous.target})
    if run.rows.used_row_count != other.rows.used_row_count:
        yield formatting.format_count(run.rows.used_row_count, "row")
    elif request.steps != previous.steps:
        has_same_count = len(request.steps) == len(previous.steps)
        yield "other steps" if has_same_count else formatting.format_count(len(request.steps), "step")
    if (request.na_action == "multiple") != (previous.na_action == "multiple"):
        yield "imputed and pooled" if request.na_action == "multiple" else "not pooled"
    for field, phrases in _SETTING_PHRASES.items():
        if getattr(request, field) != getattr(previous, field):
            yield phrases[getattr(request, field)]
    if request.selection == "best_k" and request.best_k != previous.best_k:
        yield f"best {request.best_k}"
    yield from _iter_validation_differences(run, other)
    if request.model == previous.model:
        params, previous_params = (item.spec.complete_params(item.refit_params) for item in (run, other))
        changed = (name for name in params if params[name] != previous_params.get(name))
        yield from (run.spec.get_param(name).format_phrase(params[name]) for name in changed)


def _iter_term_differences(request: Request, previous: Request, implied_names: set[str]) -> Iterator[str]:
    """Yield the added and the removed terms, except the columns in `implied_names`."""
    terms, previous_terms = (
        dict.fromkeys(term.replace("`", "") for term in item.terms or ()) for item in (request, previous)
    )
    for preposition, first, second in (("with", terms, previous_terms), ("without", previous_terms, terms)):
        changed = [term for term in first if term not in second and term not in implied_names]
        if len(changed) > _MAX_LISTED_TERMS:
            yield f"{len(changed):,} {'more' if first is terms else 'fewer'} predictors"
        elif changed:
            yield f"{preposition} {formatting.format_list(changed)}"


def _iter_validation_differences(run: Run, other: Run) -> Iterator[str]:
    request, previous, validation = run.request, other.request, run.request.validation
    if (run.fold_plan.scheme, validation.folds) != (other.fold_plan.scheme, previous.validation.folds):
        if not validation.folds:
            yield "not validated"
        elif run.fold_plan.scheme != other.fold_plan.scheme:
            yield _SCHEME_PHRASES.get(run.fold_plan.scheme, "shuffled folds")
        else:
            yield f"{validation.folds} folds"
    if validation.test_size != previous.validation.test_size:
        yield formatting.format_count(len(run.rows.test), "test row")
    if request.seed != previous.seed:
        yield f"seed {request.seed}"
    if request.level != previous.level:
        yield f"{100 * request.level:g} % intervals"
