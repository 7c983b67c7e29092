import sys
from contextlib import nullcontext, suppress

import pytest


def create_symlink(path, target):
    """Skip the test if the platform makes no link. Windows needs a privilege, and Wine only pretends to."""
    with suppress(OSError) if sys.platform == "win32" else nullcontext():
        path.symlink_to(target)
    if not path.is_symlink():
        pytest.skip("symbolic links cannot be created")
