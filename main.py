"""Starts RegStudio from a checkout, setting it up first if necessary. Also the frozen app's entry point."""

import sys
from importlib.util import find_spec

# An interpreter that can import all of these is assumed to have all of RegStudio's dependencies.
_MARKER_PACKAGES = (
    "PySide6",
    "pyqtgraph",
    "numba",
    "lightgbm",
    "python_calamine",
    "clevercsv",
    "pyreadstat",
)


def _has_dependencies() -> bool:
    return sys.version_info >= (3, 14) and all(map(find_spec, _MARKER_PACKAGES))


def _run_in_venv() -> int:
    import runpy
    import signal
    import subprocess
    from pathlib import Path

    environment = runpy.run_path(str(Path(__file__).parent / "scripts" / "environment.py"))
    python = environment["prepare_environment"]()
    # The child receives Ctrl-C too and handles it. Unlike SIG_IGN, a handler is not inherited.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call([python, "-m", "regstudio", *sys.argv[1:]])


if __name__ == "__main__":
    if getattr(sys, "frozen", False):
        from multiprocessing import freeze_support

        # A worker process starts as this executable, and ends inside this call.
        freeze_support()
    elif not _has_dependencies():
        sys.exit(_run_in_venv())
    from regstudio.__main__ import main

    sys.exit(main())
