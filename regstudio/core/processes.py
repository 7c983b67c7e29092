"""Liveness of the processes that own temporary files."""

import math


def get_process_start_time(pid: int) -> float:
    """Return the start time in epoch seconds: 0 if the process has exited, infinity if access is denied."""
    import psutil

    try:
        process = psutil.Process(pid)
        return 0.0 if process.status() == psutil.STATUS_ZOMBIE else float(process.create_time())
    except psutil.NoSuchProcess:
        return 0.0
    except psutil.AccessDenied:
        return math.inf
