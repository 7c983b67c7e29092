"""The table of roles: the uses of a column other than as the target or a predictor."""

from dataclasses import dataclass

from regstudio.data.dataset import Kind

_NUMERIC: tuple[Kind, ...] = ("numeric",)


@dataclass(frozen=True)
class Role:
    # The `Request` field: a column name or None, or a tuple of names if `is_multiple`.
    field: str
    # The name in the window's list of roles.
    label: str
    # The item in a column's Role menu.
    menu_title: str
    tooltip: str
    # The column kinds for which the window offers the role. None allows every kind.
    kinds: tuple[Kind, ...] | None = None
    is_multiple: bool = False
    # Whether the field holds an expression, in which a plain column is quoted as in a term.
    is_expression: bool = False
    # Whether the column remains a default predictor.
    is_default_predictor: bool = False
    # Whether the column can have no other role, and leaves the terms when it takes this one.
    is_exclusive: bool = True
    # Whether the field holds random terms, whose grouping columns are the role's values.
    is_random: bool = False


ROLES = (
    Role("by", "One model per", "By (one model per level)", "A separate model is fitted for each level."),
    Role("weights", "Weights", "Weights", "How much each row counts.", _NUMERIC),
    Role(
        "frequency",
        "Frequency",
        "Frequency (cases per row)",
        "How many cases each row stands for.",
        _NUMERIC,
    ),
    Role(
        "offset",
        "Offset",
        "Offset",
        "Added to the prediction as it is, such as the log of an exposure.",
        _NUMERIC,
        is_expression=True,
    ),
    Role(
        "random_terms",
        "Subject",
        "Subject (random effect)",
        "Rows repeat by this column, and a mixed model gives each of its groups an effect. "
        "A predictor's menu then lets its slope vary by subject.",
        is_multiple=True,
        is_exclusive=False,
        is_random=True,
    ),
    Role(
        "group",
        "Group",
        "Group (rows that belong together)",
        "Rows that belong together, such as one patient's: for folds and clustered errors.",
        is_exclusive=False,
    ),
    Role(
        "time",
        "Time",
        "Time (the order of the rows)",
        "Puts the rows in order, for folds and for autocorrelation.",
        ("numeric", "datetime"),
        is_default_predictor=True,
        is_exclusive=False,
    ),
    Role(
        "event",
        "Event",
        "Event (the target is a time to it)",
        "Says whether each row had the event, or was censored: still without it when observation ended.",
        ("numeric", "categorical"),
    ),
    Role(
        "strata",
        "Strata",
        "Strata (a baseline hazard each)",
        "For a time to an event: each value gets its own survival curve instead of a hazard ratio.",
        ("numeric", "categorical"),
        is_multiple=True,
    ),
    Role(
        "absorb",
        "Fixed effects",
        "Fixed effects (absorb its levels)",
        "Gives each level, such as each firm or year, its own intercept, so that effects are within levels.",
        is_multiple=True,
    ),
    Role(
        "cluster",
        "Cluster",
        "Cluster (for standard errors)",
        "Lets errors be related within each level, for one or two columns. The folds do not change.",
        is_multiple=True,
        is_exclusive=False,
    ),
    Role(
        "endogenous",
        "Endogenous",
        "Endogenous (a predictor to instrument)",
        "A predictor that may be related to the errors, so that instruments must identify its effect.",
        is_multiple=True,
        is_default_predictor=True,
        is_exclusive=False,
    ),
    Role(
        "instruments",
        "Instrument",
        "Instrument",
        "Moves an endogenous predictor, and affects the target in no other way.",
        is_multiple=True,
    ),
)
ROLES_BY_FIELD = {role.field: role for role in ROLES}
