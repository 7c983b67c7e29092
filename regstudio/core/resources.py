"""Locates the bundled resource files."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent


def get_resource_path(*parts: str) -> Path:
    """Return a path under `resources/`, which is inside an installed package and beside it in a checkout."""
    installed_directory = _PACKAGE_DIRECTORY / "resources"
    directory = (
        installed_directory if installed_directory.is_dir() else _PACKAGE_DIRECTORY.parent / "resources"
    )
    return directory.joinpath(*parts)
