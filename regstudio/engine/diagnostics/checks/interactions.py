"""Checks for strong interactions that the model lacks."""

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks.check import Check, build_fix
from regstudio.engine.diagnostics.interaction_search import search_interactions
from regstudio.engine.run import Run


def run_checks(run: Run, task: Task) -> list[Check | None]:
    if (interactions := search_interactions(run, task)) is None:
        return []
    if not interactions:
        return [Check("interaction", "ok", "The model misses no strong interaction of two predictors.")]
    strongest = interactions[0]
    labels = [" × ".join(interaction.names) for interaction in interactions]
    evidence = (
        f"{labels[0]} explains {formatting.format_percent(strongest.r2)} of the residuals "
        f"({formatting.format_p_relation(strongest.p_value)})."
    )
    if labels[1:]:
        evidence += f" It also misses {formatting.format_list(labels[1:])}."
    fix = build_fix(
        run,
        f"Add {labels[0]}" if len(labels) == 1 else f"Add {len(labels)} interactions",
        terms=(*(run.request.terms or ()), *(interaction.term for interaction in interactions)),
    )
    message = f"The effect of {strongest.names[0]} depends on {strongest.names[1]}, which the model misses."
    p_value = strongest.p_value * strongest.pair_count
    return [
        Check(
            "interaction",
            "warn",
            message,
            evidence,
            "overview",
            "residuals",
            suggested_fix=fix,
            p_value=p_value,
        )
    ]
