"""Set up a checkout: a private .venv with the pinned packages, and Qt's system libraries on Linux.

Only the standard library is used here, since nothing else is installed yet. The syntax must stay valid on
older versions of Python, so that they reach the version check in `prepare_environment`.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
MIN_PYTHON_VERSION = (3, 14)

# Debian's and Ubuntu's package for each library that Qt and LightGBM load.
SYSTEM_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libX11.so.6": "libx11-6",
    "libX11-xcb.so.1": "libx11-xcb1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libfreetype.so.6": "libfreetype6",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libgomp.so.1": "libgomp1",
    "libxkbcommon.so.0": "libxkbcommon0",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-xkb.so.1": "libxcb-xkb1",
}


def prepare_environment(extras: Sequence[str] = ()) -> Path:
    """Install the missing packages of the app and of `extras`, and return the path of .venv's Python."""
    min_version = ".".join(map(str, MIN_PYTHON_VERSION))
    if sys.version_info < MIN_PYTHON_VERSION:
        sys.exit(f"RegStudio needs Python {min_version} or later.")
    if sys.platform == "linux":
        install_system_packages(_find_missing_packages())
    requirements = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    # A stamp file records that a package set was installed from these versions of the two files.
    stamps = [
        VENV / f"installed-{name}-{hashlib.sha256(requirements).hexdigest()[:12]}"
        for name in ("app", *extras)
    ]
    if not all(stamp.exists() for stamp in stamps):
        version_check = f"import sys; sys.exit(sys.version_info < {MIN_PYTHON_VERSION})"
        if PYTHON.exists() and subprocess.call([PYTHON, "-c", version_check]):
            sys.exit(f"{VENV} was made with a Python older than {min_version}. Delete it and run this again.")
        _print_status(
            f"Installing RegStudio's packages into {VENV}. This happens once and takes a minute or two."
        )
        if not PYTHON.exists():
            venv.create(VENV, with_pip=True)
        requirement = f".[{','.join(extras)}]" if extras else "."
        pip_command = [
            PYTHON,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--constraint",
            "constraints.txt",
            "--editable",
            requirement,
        ]
        if subprocess.call(pip_command, cwd=ROOT, stdout=sys.stderr):
            sys.exit("pip could not install the packages. See its output above.")
        for stamp in stamps:
            stamp.touch()
    return PYTHON


def install_system_packages(packages: Sequence[str]) -> None:
    """Install `packages` with apt-get if that needs no password. Otherwise exit with the command to run."""
    if not packages:
        return
    sudo_prefix = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
    install_command = ["apt-get", "install", "-y", "--no-install-recommends", *packages]
    if shutil.which("apt-get") and (not sudo_prefix or shutil.which("sudo")):
        _print_status(f"Installing system packages: {' '.join(packages)}")
        apt_environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        commands = (["apt-get", "update", "-qq"], [*install_command, "-qq"])
        exit_codes = [
            subprocess.call([*sudo_prefix, *command], env=apt_environment, stdout=sys.stderr)
            for command in commands
        ]
        if not exit_codes[-1]:
            return
    command_line = " ".join(["sudo", *install_command])
    sys.exit(f"Some system packages are missing. On Debian or Ubuntu, run this first:\n\n  {command_line}\n")


def _find_missing_packages() -> list[str]:
    """Return the packages whose libraries are neither in ldconfig's cache nor on LD_LIBRARY_PATH.

    Loading each library is no test: a conda Python finds its own copies, which the wheels cannot load.
    """
    cached_libraries = subprocess.getoutput("/sbin/ldconfig -p").split()
    directories = [
        Path(directory) for directory in os.environ.get("LD_LIBRARY_PATH", "").split(":") if directory
    ]
    return [
        package
        for name, package in SYSTEM_LIBRARIES.items()
        if name not in cached_libraries and not any((directory / name).exists() for directory in directories)
    ]


def _print_status(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    print(prepare_environment(sys.argv[1:]))
