"""The compiled kernels that an installed app ships, so that its first fit does not wait for the compiler."""

import hashlib
import os
import platform
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numba
from llvmlite import binding
from platformdirs import user_cache_path

from regstudio.core.resources import get_resource_path

# LLVM's name for the instruction set of nearly all x86-64 processors since 2013, and its extensions.
_X86_TARGET = "x86-64-v3"
_X86_FEATURES = ("avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
BUILD_ID_FILE_NAME = "build-id"


class RelocatableCacheLocator:
    """Implements Numba's cache locator, with keys that depend neither on a path nor on the executable.

    Numba's own locators use both, so RegStudio and regstudio-cli would invalidate each other's kernels.
    """

    def __init__(self, function: Callable[..., Any], source_path: str) -> None:
        # Numba reads `_py_file` for its warnings.
        self._function, self._py_file = function, source_path

    @classmethod
    def from_function(cls, function: Callable[..., Any], source_path: str) -> Self | None:
        locator = cls(function, source_path)
        with suppress(OSError):
            locator.ensure_cache_path()
            if os.access(locator.get_cache_path(), os.W_OK):
                return locator
        return None

    def ensure_cache_path(self) -> None:
        Path(self.get_cache_path()).mkdir(parents=True, exist_ok=True)

    def get_cache_path(self) -> str:
        return str(Path(numba.config.CACHE_DIR, self._function.__module__))

    def get_source_stamp(self) -> bytes:
        return hashlib.sha256(Path(self._py_file).read_bytes()).digest()

    def get_disambiguator(self) -> str:
        return str(self._function.__code__.co_firstlineno)


def configure_portable_cache(directory: Path) -> None:
    """Cache kernels in `directory`, compiled for a generic processor if this one is compatible."""
    numba.config.CACHE_DIR = str(directory)
    numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.{RelocatableCacheLocator.__name__}"
    if platform.machine().lower() in ("arm64", "aarch64"):
        numba.config.CPU_NAME, numba.config.CPU_FEATURES = "generic", ""
    elif all(map(binding.get_host_cpu_features().get, _X86_FEATURES)):
        numba.config.CPU_NAME, numba.config.CPU_FEATURES = _X86_TARGET, ""


def install_shipped_kernels() -> Path:
    """Copy the bundle's kernels to the user's cache once, and return that directory.

    Numba adds other specializations to it, which it could not write into the installation.
    """
    shipped_directory = get_resource_path("kernels")
    build_id = (shipped_directory / BUILD_ID_FILE_NAME).read_text(encoding="utf-8")
    directory = user_cache_path("RegStudio", appauthor=False) / f"kernels-{build_id}"
    if not directory.exists():
        # Another process may rename its copy first. Without a copy, Numba compiles the kernels.
        with suppress(OSError):
            directory.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=directory.parent) as staging_directory:
                copy = Path(staging_directory, "kernels")
                shutil.copytree(shipped_directory, copy, copy_function=shutil.copyfile).rename(directory)
    return directory
