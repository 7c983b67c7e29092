import pytest

from regstudio.core.task import Task
from regstudio.engine.fit import fit
from regstudio.engine.request import Request
from regstudio.report.reproducibility import build_reproducibility_blocks
from regstudio.report.scores import build_params_table
from tests.binary_tables import make_binary_columns
from tests.tables import make_dataset


@pytest.mark.parametrize("target_type", ["binary", "continuous"])
def test_the_positive_class_is_listed_only_for_a_binary_target(target_type):
    request = Request(target="y", model="tree", target_type=target_type)
    run = fit(make_dataset(**make_binary_columns()), request, Task())
    for content in (build_params_table(run).rows, build_reproducibility_blocks(run, False)):
        assert ("positive_class" in str(content)) == (target_type == "binary")
