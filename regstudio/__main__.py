"""The entry point, which starts the GUI or the command line depending on the arguments."""

import os
import sys
from pathlib import Path

PRECOMPILE_FLAG = "--warm-up"


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    # `Task.map` provides the parallelism. These variables are read only when NumPy is imported, and
    # threadpoolctl cannot limit macOS's Accelerate later.
    os.environ.update(OPENBLAS_NUM_THREADS="1", VECLIB_MAXIMUM_THREADS="1")
    if arguments == [PRECOMPILE_FLAG]:
        from regstudio.engine.precompile import compile_kernels

        compile_kernels()
        return 0
    if not arguments or (len(arguments) == 1 and _is_file_argument(arguments[0])):
        from regstudio.gui.app import run_window

        return run_window(Path(arguments[0]) if arguments else None)
    from regstudio.cli.signals import install_signal_handlers

    install_signal_handlers()
    from regstudio.cli.app import main as run_command

    return run_command(arguments)


def _is_file_argument(argument: str) -> bool:
    """Return False for an option or a bare word, which is parsed as a command. Use ./name for such a file."""
    return not (argument.startswith("-") or argument.isidentifier())


if __name__ == "__main__":
    sys.exit(main())
