"""Thread-safe lazy imports.

Python locks each module separately. Two threads that enter the same package at different modules can
acquire those locks in opposite orders: one then raises `_DeadlockError` or gets a partly initialized module.
Libraries also import lazily (Numba imports SciPy while it loads a kernel), so locking our own import
statements is not enough. The lock order is fixed in the one function that every first import calls.
"""

import importlib
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext
from types import ModuleType
from typing import Any

# These have import cycles within and between them. The UI thread imports none, so it never takes the lock.
SERIALIZED_PACKAGES = frozenset(
    {"lightgbm", "llvmlite", "numba", "pandas", "pyarrow", "scipy", "sklearn", "statsmodels"}
)

_library_lock = threading.RLock()


def install_import_lock() -> None:
    """Import `SERIALIZED_PACKAGES` on one thread at a time, and lock any package before its submodules."""
    # No public hook runs before a module's lock is acquired: finders and loaders are called with it held.
    bootstrap: Any = vars(importlib)["_bootstrap"]
    find_and_load: Callable[..., ModuleType] = bootstrap._find_and_load

    def find_and_load_in_order(
        name: str, import_module: Callable[[str], object], **options: Any
    ) -> ModuleType:
        if name in sys.modules:
            return find_and_load(name, import_module, **options)
        with _library_lock if name.partition(".")[0] in SERIALIZED_PACKAGES else nullcontext():
            if parent_name := name.rpartition(".")[0]:
                import_module(parent_name)
            return find_and_load(name, import_module, **options)

    bootstrap._find_and_load = find_and_load_in_order
