"""The Numba decorator for all kernels: cached on disk, with the GIL released."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba

from regstudio.solvers.kernel_cache import configure_portable_cache, install_shipped_kernels

if getattr(sys, "frozen", False):
    configure_portable_cache(install_shipped_kernels())


def compile_kernel[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    def compile_on_first_call(function: Function) -> Function:
        kernel = numba.njit(nogil=True, error_model="numpy", **options)(function)
        # Numba raises this if no cache directory is writable. Each process then compiles for itself.
        with suppress(RuntimeError):
            kernel.enable_caching()
        return cast(Function, kernel)

    return compile_on_first_call
