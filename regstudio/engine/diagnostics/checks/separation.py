"""The warning of an infinite coefficient, which binary, multiclass and survival runs share."""

import numpy as np

from regstudio.engine.diagnostics.checks.check import Check, build_drop_terms_fix
from regstudio.engine.run import Run


def find_steepest_column(run: Run) -> int:
    """Return the column of the design matrix that moves the linear predictor most over its range."""
    slopes = run.inference.slopes
    return int(np.argmax(np.abs(slopes) * np.ptp(run.training_data.x[:, : len(slopes)], axis=0)))


def find_term_index(run: Run, column: int) -> int:
    return next(index for index, term in enumerate(run.pipeline.design.terms) if column in term.columns)


def build_separation_warning(run: Run, term_index: int, predicate: str, evidence: str) -> Check:
    """Return a warning that offers to drop the term. Its message is the term's name and `predicate`."""
    name = run.pipeline.design.terms[term_index].name
    return Check(
        "separation",
        "warn",
        f"{name} {predicate}",
        evidence,
        "coefficients",
        "coefficients",
        suggested_fix=build_drop_terms_fix(run, f"Leave out {name}", {run.pipeline.terms[term_index]}),
    )
