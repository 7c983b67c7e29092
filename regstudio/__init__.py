"""RegStudio: regression analysis of tabular data.

`load` reads a table, `fit` fits one model, `compare` ranks several, and `open_project` opens saved runs.
`forecast` continues a series. `RegStudioRegressor` is the same models as a scikit-learn estimator.
Invalid input raises `InputError`.

Examples
--------
>>> import regstudio
>>> run = regstudio.fit("boston.csv", formula="MEDV ~ LSTAT")
>>> run.coefficients.estimate.round(2).to_dict()
{'(Intercept)': 34.55, 'LSTAT': -0.95}
"""

from importlib import import_module
from typing import TYPE_CHECKING

from regstudio.core.errors import InputError
from regstudio.core.imports import install_import_lock
from regstudio.core.version import VERSION as __version__

__all__ = [
    "Comparison",
    "ForecastResult",
    "InputError",
    "OpenedProject",
    "RegStudioRegressor",
    "Result",
    "Table",
    "__version__",
    "compare",
    "fit",
    "forecast",
    "load",
    "open_project",
]

install_import_lock()

if TYPE_CHECKING:
    from regstudio.api import (
        Comparison,
        ForecastResult,
        OpenedProject,
        Result,
        Table,
        compare,
        fit,
        forecast,
        load,
        open_project,
    )
    from regstudio.api.estimator import RegStudioRegressor
else:
    # Hidden from type checkers, which would otherwise accept any attribute name.
    def __getattr__(name: str) -> object:
        # The window and `--help` must start without NumPy, and `fit` without scikit-learn.
        if name not in __all__:
            raise AttributeError(f"module 'regstudio' has no attribute {name!r}")
        module_name = "regstudio.api.estimator" if name == "RegStudioRegressor" else "regstudio.api"
        return getattr(import_module(module_name), name)


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__") and name not in __all__)]
