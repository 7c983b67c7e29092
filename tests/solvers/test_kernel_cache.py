import shutil
import subprocess
import sys

KERNEL_SOURCE = """
from regstudio.solvers.jit import compile_kernel

@compile_kernel()
def add_one(value):
    return value + 1
"""
RUN_KERNEL = """
import sys
from pathlib import Path
from regstudio.solvers.kernel_cache import configure_portable_cache

sys.path.insert(0, sys.argv[1])
configure_portable_cache(Path(sys.argv[2]))
from kernel import add_one
print(add_one(1), len(add_one.stats.cache_hits))
"""


def run_kernel(source_directory, cache_directory):
    """Return the kernel's result and its number of cache hits, in a new process."""
    source_directory.mkdir()
    (source_directory / "kernel.py").write_text(KERNEL_SOURCE)
    command = [sys.executable, "-c", RUN_KERNEL, source_directory, cache_directory]
    return tuple(map(int, subprocess.check_output(command).split()))


def test_cached_kernels_are_reused_after_the_source_and_the_cache_move(tmp_path):
    assert run_kernel(tmp_path / "build", tmp_path / "shipped") == (2, 0)
    shutil.copytree(tmp_path / "shipped", tmp_path / "user")
    assert run_kernel(tmp_path / "installation", tmp_path / "user") == (2, 1)


def test_kernels_run_without_a_writable_cache_directory(tmp_path):
    (tmp_path / "file").touch()
    assert run_kernel(tmp_path / "source", tmp_path / "file" / "cache") == (2, 0)
