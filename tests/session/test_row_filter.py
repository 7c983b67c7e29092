from regstudio.data.steps import Step
from regstudio.engine.request import Request
from regstudio.session.row_filter import replace_filters
from tests.tables import make_dataset, make_linear_columns


def test_only_a_filter_that_a_later_step_depends_on_is_kept():
    required = (Step("filter", value="x0 > 0"), Step("compute", "log_x0", "log(x0)"))
    request = Request("y", steps=(Step("filter", value="x1 > 0"), *required, Step("filter", value="x2 > 0")))
    changed = replace_filters(request, "x1 < 0", make_dataset(**make_linear_columns()))
    assert changed.steps == (*required, Step("filter", value="x1 < 0"))
