"""The command-line entry point. Slow imports are deferred until the arguments have been parsed."""

import errno
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout

from regstudio.cli.arguments import build_parser
from regstudio.cli.streams import GuardedStream
from regstudio.core.errors import InputError

_CLOSED_PIPE_ERRNOS = (errno.EPIPE, errno.EINVAL) if sys.platform == "win32" else (errno.EPIPE,)


def main(argv: Sequence[str]) -> int:
    stdout, stderr = GuardedStream(sys.stdout), GuardedStream(sys.stderr)
    with redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            exit_code = _run_command(argv)
        except SystemExit:
            # argparse exits after it prints the help or a usage error.
            if _flush_output(stdout):
                raise
            return 2
        return exit_code if _flush_output(stdout) else 2


def _run_command(argv: Sequence[str]) -> int:
    try:
        arguments = build_parser().parse_args(argv)
        from regstudio.cli import commands

        getattr(commands, f"run_{arguments.command}")(arguments)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except MemoryError:
        print("Error: This job does not fit in the free memory. Use fewer rows or columns.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _flush_output(stdout: GuardedStream) -> bool:
    """Return False, after printing the cause, if output was lost. A reader such as `head` may stop early."""
    stdout.flush()
    if stdout.error is None or stdout.error.errno in _CLOSED_PIPE_ERRNOS:
        return True
    print(f"Error: Cannot write to standard output: {stdout.error.strerror}.", file=sys.stderr)
    return False
