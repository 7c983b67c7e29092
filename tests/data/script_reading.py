import textwrap

import numpy as np

from regstudio.export.script.code_formatting import collect_helpers, format_imports
from regstudio.export.script.data_loading import build_read_lines
from tests.data.cells import get_cells


def assert_script_reads_same(dataset):
    """Assert that the exported script's `read` function returns the values of `dataset`."""
    code = "def read(path):\n" + textwrap.indent(
        "\n".join(build_read_lines(dataset, dataset.columns)), "    "
    )
    code = "\n\n".join([code, *collect_helpers(code)])
    namespace = {}
    exec(f"{format_imports(code, ())}\n{code}", namespace)
    frame = namespace["read"](dataset.source.path)
    for column in dataset.columns:
        if column.is_coded:
            assert frame[column.name].to_numpy(object, na_value=None).tolist() == get_cells(column)
        else:
            np.testing.assert_allclose(
                frame[column.name].to_numpy(float, na_value=np.nan), column.values, 1e-12
            )
