"""Requests on the `sales` dataset that together cover every step, function, role and transform."""

from regstudio.core.task import Task
from regstudio.data.steps import Step, apply_steps
from regstudio.engine.fit import fit
from regstudio.engine.request import Request, Validation
from regstudio.engine.request_edits import with_formula

_EVERY_STEP = (
    Step("rename", "area", "floor area"),
    Step("edit", "rooms", "9", (4,)),
    Step("edit", "region", "north", (5,)),
    Step("filter", value='(`floor area` > 35 or region == "north") and not sold < "2022-01-15"'),
    Step("exclude", rows=(7, 11)),
    Step("impute", "age", "median"),
    Step("impute", "heating", "level"),
    Step("clip", "floor area", 5),
    Step("pool", "region", 12),
    Step("reference", "region", "north"),
    Step("type", "rooms", "categorical"),
    Step("compute", "size", 'ifelse(`floor area` >= 100, "large", "small")'),
)
_NUMERIC_TERMS = (
    "log(area) + log2(weeks) + I(log10(area) * log1p(viewings)) + sqrt(area) + exp(-weeks / 2)"
    " + abs(area - 90) + I(sin(area) - cos(weeks)) + round(weeks / 2) + I(floor(area / 7) / ceil(weeks / 3))"
    ' + min(area, 70) + max(weeks, rooms) + clip(area, 60, 150) + I(-area^2 + 2^rooms) + I(region != "east")'
)
_DATE_TERMS = "sold + year(sold) + quarter(sold) + weekday(sold) + day(sold) + hour(sold + 0.3 * rooms)"

ANALYSES = {
    "steps": ("price ~ `floor area` + age + region + heating + rooms + size", {"steps": _EVERY_STEP}),
    "functions": (f"price ~ {_NUMERIC_TERMS}", {}),
    "dates": (f"price ~ area + {_DATE_TERMS}", {}),
    "months": ('price ~ area + month(sold) + I(sold >= "2023-01-01") + missing(heating)', {}),
    "interactions": ("log(price) ~ area * C(rooms) + heating:age + poly(weeks, 2)", {}),
    "learnt terms": (
        "sqrt(price) ~ spline(area, 3) + boxcox(age) + yeojohnson(viewings) + scale(weeks) + robust(rooms)",
        {},
    ),
    "incomplete rows": ("price ~ area * age + heating", {"na_action": "keep"}),
    "incomplete terms": ("price ~ spline(age, 3) + log(age) + area:heating", {"na_action": "keep"}),
    "box-cox": ("boxcox(price) ~ area + age", {"weights": "weeks"}),
    "yeo-johnson": ("yeojohnson(price) ~ area + heating - 1", {}),
    "median": ("log10(price) ~ area + age", {"retransform": "median"}),
    "robust mean": ("log(price) ~ area + age", {"model": "huber"}),
    "counts": (
        "viewings ~ area + heating + offset(log(weeks))",
        {"model": "glm", "params": {"family": "poisson"}},
    ),
    "classes": ("quick ~ area + age", {"model": "glm", "params": {"family": "binomial"}}),
    "polynomial": ("log1p(price) ~ area + heating", {"model": "polynomial", "params": {"degree": 4}}),
}


def fit_formula(dataset, formula, validation=Validation(test_size=0.2), **request):  # noqa: B008
    draft = Request(validation=validation, **request)
    return fit(dataset, with_formula(draft, formula, apply_steps(dataset, draft.steps).table), Task(jobs=1))


def fit_analysis(dataset, name):
    formula, request = ANALYSES[name]
    return fit_formula(dataset, formula, **request)
