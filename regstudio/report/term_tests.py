"""Tables of type II and type III term tests."""

from typing import Literal

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine import inference
from regstudio.engine.run import Run
from regstudio.report.document import Block, Field, Paragraph, Table
from regstudio.report.statistic_labels import TEST_FIELDS, get_test_cells

TERM_FIELD = Field("Term", "text", "A predictor, one level of a category, or a product of them.")
_METHOD_NAMES = {"anova": "analysis of variance", "deviance": "analysis of deviance", "wald": "Wald tests"}
_EFFECT_FIELDS = {
    "anova": (Field("Sum of squares", help="The squared error that the term removes."),),
    "deviance": (Field("Deviance", help="The deviance that the term removes."),),
}


def build_term_test_table(run: Run, task: Task, test_type: Literal[2, 3] = 2) -> Table | None:
    compute_tests = inference.compute_term_tests if test_type == 2 else inference.compute_type_three_tests
    if (result := compute_tests(run, task)) is None:
        return None
    effects, method = _EFFECT_FIELDS.get(result.method, ()), _METHOD_NAMES[result.method]
    rows = [
        (term, *(test.effect for _ in effects), *get_test_cells(test)) for term, test in result.tests.items()
    ]
    caption = (
        f"Type II {method}: each term is tested as a whole, after all others but the interactions that "
        "contain it."
        if test_type == 2
        else f"Type III {method}: each term is tested after all others. A term in an interaction is tested "
        "averaged over the other's levels or, if the other is a number, where that is 0."
    )
    if inference.is_pooled(run):
        caption = "Wald tests pooled over the imputations, for each term that no interaction contains."
    table_id, title = (
        ("term_tests", "Tests of terms") if test_type == 2 else ("type_three_tests", "Type III tests")
    )
    return Table(table_id, title, (TERM_FIELD, *effects, *TEST_FIELDS), rows, caption)


def build_term_test_blocks(run: Run, task: Task) -> list[Block]:
    """Return both types of tests, or why there are none."""
    if (type_two_table := build_term_test_table(run, task.create_subtask(0, 0.4))) is None:
        return [Paragraph("This fit has no standard errors, so its terms cannot be tested.", "muted")]
    try:
        return [type_two_table, *filter(None, [build_term_test_table(run, task.create_subtask(0.4, 1), 3)])]
    except InputError as error:
        return [type_two_table, Paragraph(str(error), "warning")]
