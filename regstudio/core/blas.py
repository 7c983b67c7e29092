"""Limits BLAS to one thread while the engine runs. `Task.map` provides the parallelism instead.

This makes results independent of the core count. The limit is process-wide, so it is reference-counted,
and the calling program's setting is restored when the last context exits.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_exit_stack = ExitStack()
_reference_count = 0
_limited_states: set[bool] = set()


@cache
def _get_controller(scipy_loaded: bool) -> Any:
    """Return a controller, cached by `scipy_loaded`: discovery is slow, and SciPy loads a second BLAS."""
    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    global _reference_count
    with _lock:
        # "scipy.linalg" is in sys.modules before its BLAS is loaded, while another thread imports it.
        if (scipy_loaded := "scipy.linalg._fblas" in sys.modules) not in _limited_states:
            _exit_stack.enter_context(_get_controller(scipy_loaded).limit(limits=1, user_api="blas"))
            _limited_states.add(scipy_loaded)
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if _reference_count == 0:
                _exit_stack.close()
                _limited_states.clear()
