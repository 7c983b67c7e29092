"""Size and memory limits, checked before work starts. docs/limits.md documents them."""

import sys

from regstudio.core import formatting
from regstudio.core.errors import InputError

MIN_ROWS = 3
MAX_ROWS = 100_000_000
MAX_FREQUENCY_SUM = 10_000_000
MAX_COLUMNS = 20_000
# The limit for dummy columns. A target-encoded category has `MAX_ENCODED_LEVELS`.
MAX_CATEGORY_LEVELS = 2_000
MAX_ENCODED_LEVELS = 100_000
MAX_EXPANDED_TERMS = 20_000
MAX_POLYNOMIAL_TERMS = 3_000
MAX_GRID_CANDIDATES = 10_000
MAX_FOLDS = 5_000
MAX_RUNS = 100
MAX_FORMULA_LENGTH = 200_000
MAX_FORMULA_NESTING = 50
MAX_UNPACKED_WORKBOOK_BYTES = 4 * 10**9
MAX_UNPACKED_FILE_BYTES = 4 * 10**9
MAX_UNPACKED_PROJECT_BYTES = 32 * 10**9
MAX_PROJECT_DOCUMENT_BYTES = 200 * 10**6

_MIN_CHECKED_BYTES = 50 * 10**6
# The address space that a new thread takes for its stack and heap.
_THREAD_OVERHEAD_BYTES = 80 * 10**6


def require_within_limit(count: int, limit: int, noun: str, hint: str) -> None:
    """Raise InputError if `count` exceeds `limit`.

    `noun` is a plural such as "expanded terms", and `hint` is a sentence that says what to change.
    """
    if count > limit:
        raise InputError(
            f"That makes {count:,} {noun}, and the limit is {limit:,}. {hint}", code="limit_exceeded"
        )


def get_available_memory() -> int:
    import psutil

    available_bytes = int(psutil.virtual_memory().available)
    if sys.platform == "linux":
        process = psutil.Process()
        address_space_limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if address_space_limit != psutil.RLIM_INFINITY:
            available_bytes = min(
                available_bytes,
                max(0, address_space_limit - int(process.memory_info().vms) - _THREAD_OVERHEAD_BYTES),
            )
    return available_bytes


def require_memory(byte_count: float, operation: str, hint: str) -> None:
    """Raise InputError if `byte_count` exceeds the available memory.

    `operation` is the subject of the message, such as "Fitting this model".
    """
    if byte_count > _MIN_CHECKED_BYTES and byte_count > (available_bytes := get_available_memory()):
        required, available = formatting.format_size(byte_count), formatting.format_size(available_bytes)
        raise InputError(
            f"{operation} needs about {required} of memory, and {available} is free. {hint}",
            code="out_of_memory",
        )
