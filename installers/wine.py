"""Build, install, test and uninstall the Windows app under Wine.

    sudo python installers/wine.py [--directory DIRECTORY] [STAGE ...]

It needs x86-64 Linux with debootstrap and micromamba. Wine runs in a Debian root under DIRECTORY, so nothing
else is installed on this machine. The installer and the screenshots are copied to dist/.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import build

# Debian 12's Wine 8 lacks functions that Python's wheels import.
DEBIAN_RELEASE = "trixie"
DEBIAN_PACKAGES = (
    *("wine", "wine64", "fonts-dejavu-core", "nsis", "gcc-mingw-w64-x86-64-win32"),
    *("xvfb", "xdotool", "imagemagick"),
)
# pip evaluates platform markers for this machine, so it would omit these.
WINDOWS_ONLY_REQUIREMENTS = ("colorama", "pefile", "pywin32-ctypes")
# These have no wheel, and are pure Python.
SOURCE_ONLY_REQUIREMENTS = ("odfpy",)
QUICK_TESTS = ("tests/core", "tests/data", "tests/cli", "tests/project", "tests/gui/test_launched.py")

# Paths inside the Debian root.
PYTHON_DIRECTORY = PurePosixPath("/opt/python")
SHIM_DIRECTORY = PurePosixPath("/opt/shims")
CHECKOUT = PurePosixPath("/opt/regstudio")
PREFIX = PurePosixPath("/opt/prefix")
INSTALLATION = PREFIX / "drive_c/users/root/AppData/Local/Programs/RegStudio"
DISPLAY_NUMBER = 87
# Wine lacks a function of each that NumPy or Qt imports. Windows has all three, so none is installed.
SHIM_NAMES = ("ucrtbase.dll", "icuuc.dll", "mscms.dll")


class DebianRoot:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def get_host_path(self, path: PurePosixPath) -> Path:
        return self.directory / path.relative_to("/")

    def build_command(self, *command: object, has_python: bool = False) -> list[str]:
        """Return the command line that runs `command` in the root. The installed app must not find Python."""
        variables = {
            "PATH": "/usr/bin:/usr/sbin",
            "HOME": "/root",
            "LANG": "C.UTF-8",
            "DISPLAY": f":{DISPLAY_NUMBER}",
            "WINEPREFIX": PREFIX,
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "ucrtbase,mscms,icuuc=n,b;winedbg.exe,mscoree,mshtml=d",
            # PyInstaller finds conda's DLLs, such as ffi-8.dll, only on the path.
            "WINEPATH": f"Z:{PYTHON_DIRECTORY}/Library/bin" if has_python else "",
        }
        assignments = (f"{name}={value}" for name, value in variables.items())
        prefix = [
            "chroot",
            self.directory,
            "env",
            "--ignore-environment",
            f"--chdir={CHECKOUT}",
            *assignments,
        ]
        return [str(argument) for argument in (*prefix, *command)]

    def run_command(self, *command: object, has_python: bool = False) -> str:
        """Run `command`, print its output and return it. Exit if it fails."""
        # Windows programs cannot use every kind of descriptor that this script may inherit.
        log_path = self.directory / "tmp/output.log"
        with log_path.open("wb") as log:
            exit_code = subprocess.call(
                self.build_command(*command, has_python=has_python),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        output = log_path.read_text(encoding="utf-8", errors="replace")
        print(output, end="", flush=True)
        if exit_code:
            sys.exit(f"{' '.join(map(str, command))} exited with {exit_code}.")
        return output

    def run_python(self, *arguments: object) -> str:
        return self.run_command("wine", PYTHON_DIRECTORY / "python.exe", *arguments, has_python=True)

    def copy_shims(self, destination: PurePosixPath) -> None:
        for name in SHIM_NAMES:
            # conda's files are hard links into its cache, so they must not be overwritten in place.
            self.get_host_path(destination / name).unlink(missing_ok=True)
            shutil.copy(self.get_host_path(SHIM_DIRECTORY / name), self.get_host_path(destination))


def create_root(root: DebianRoot) -> None:
    if not root.directory.exists():
        root.directory.parent.mkdir(parents=True, exist_ok=True)
        packages = f"--include={','.join(DEBIAN_PACKAGES)}"
        build.run_command("debootstrap", "--variant=minbase", packages, DEBIAN_RELEASE, root.directory)
    root.get_host_path(CHECKOUT).mkdir(parents=True, exist_ok=True)
    # An NSIS installer is a 32-bit program.
    root.run_command("dpkg", "--add-architecture", "i386")
    root.run_command("apt-get", "update", "-qq")
    root.run_command("apt-get", "install", "-y", "-qq", "--no-install-recommends", "wine32:i386")


def copy_checkout(root: DebianRoot) -> None:
    """Copy the tracked files, and keep the outputs of earlier stages."""
    destination = root.get_host_path(CHECKOUT)
    for path in destination.iterdir():
        if path.is_dir() and path.name not in ("build", "dist"):
            shutil.rmtree(path)
    for name in subprocess.check_output(["git", "ls-files", "-z"], cwd=build.ROOT).split(b"\0")[:-1]:
        path = Path(os.fsdecode(name))
        (destination / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(build.ROOT / path, destination / path)


def set_up_python(root: DebianRoot) -> None:
    version = (build.ROOT / ".python-version").read_text(encoding="utf-8").strip()
    directory = root.get_host_path(PYTHON_DIRECTORY)
    shutil.rmtree(directory, ignore_errors=True)
    for prefix, package in ((directory, f"python={version}"), (root.get_host_path(SHIM_DIRECTORY), "icu")):
        options = ("--quiet", "--yes", "--platform", "win-64", "--channel", "conda-forge")
        build.run_command("micromamba", "create", *options, "--prefix", prefix, package)
    project = tomllib.loads((build.ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    requirements = {*project["dependencies"], *extras["test"], *extras["bundle"], *WINDOWS_ONLY_REQUIREMENTS}
    pip_command = (sys.executable, "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt")
    pip_command += ("--no-compile", "--target", str(directory / "Lib/site-packages"))
    wheel_options = ("--platform", "win_amd64", "--python-version", version, "--only-binary", ":all:")
    build.run_command(*pip_command, *wheel_options, *sorted(requirements - {*SOURCE_ONLY_REQUIREMENTS}))
    build.run_command(*pip_command, *SOURCE_ONLY_REQUIREMENTS)
    build_shims(root)
    root.copy_shims(PYTHON_DIRECTORY)


def build_shims(root: DebianRoot) -> None:
    """Compile icuuc.dll and mscms.dll. conda installs ucrtbase.dll beside them, with ICU."""
    directory, qt_directory = (
        root.get_host_path(SHIM_DIRECTORY),
        PYTHON_DIRECTORY / "Lib/site-packages/PySide6",
    )
    # Windows exports ICU's functions without the version suffix that conda's build has.
    (icu_path,) = directory.glob("Library/bin/icuuc[0-9]*.dll")
    forwards = (
        f"{name} = {icu_path.stem}.{name}_{icu_path.stem.removeprefix('icuuc')}"
        for name in list_imports(root, qt_directory / "Qt6Core.dll", "icuuc.dll")
    )
    (directory / "icuuc.def").write_text("\n".join(["EXPORTS", *forwards]), encoding="utf-8")
    stubs = (
        f"void *{name}(void) {{ return 0; }}"
        for name in list_imports(root, qt_directory / "plugins/platforms/qwindows.dll", "mscms.dll")
    )
    (directory / "mscms.c").write_text("\n".join(stubs), encoding="utf-8")
    for source in (SHIM_DIRECTORY / "icuuc.def", SHIM_DIRECTORY / "mscms.c"):
        root.run_command("x86_64-w64-mingw32-gcc", "-shared", "-o", source.with_suffix(".dll"), source)
    root.run_command("wineboot", "--init")
    for path in (icu_path, *directory.glob("Library/bin/icudt[0-9]*.dll")):
        shutil.copy(path, root.get_host_path(PREFIX / "drive_c/windows/system32"))


def list_imports(root: DebianRoot, importer: PurePosixPath, library_name: str) -> list[str]:
    command = root.build_command("x86_64-w64-mingw32-objdump", "--private-headers", importer)
    headers = subprocess.check_output(command, text=True, errors="replace")
    table = re.split(f"DLL Name: {library_name}\n", headers, flags=re.IGNORECASE)[1].partition("\n\n")[0]
    return [line.split()[-1] for line in table.splitlines()[1:]]


def build_installer(root: DebianRoot) -> None:
    root.run_python(*build.PYINSTALLER_ARGUMENTS)
    bundle = root.get_host_path(CHECKOUT / build.BUNDLE.relative_to(build.ROOT))
    for name in SHIM_NAMES:
        (bundle / "_internal" / name).unlink(missing_ok=True)
    print(f"The bundle has {sum(file.lstat().st_size for file in bundle.rglob('*')) / 1e6:.0f} MB.")
    root.run_command("makensis", *build.get_nsis_arguments(Path(CHECKOUT)))
    shutil.copy(bundle.with_name(build.WINDOWS_INSTALLER.name), build.DIST)


def install_app(root: DebianRoot) -> None:
    root.run_command("wine", CHECKOUT / "dist" / build.WINDOWS_INSTALLER.name, "/S")
    root.copy_shims(INSTALLATION)


def check_app(root: DebianRoot) -> None:
    root.run_command(
        "wine", PYTHON_DIRECTORY / "python.exe", "installers/check.py", f"Z:{INSTALLATION}/regstudio-cli.exe"
    )


def run_quick_tests(root: DebianRoot) -> None:
    root.run_python("-m", "pytest", "-q", "--tb=short", *QUICK_TESTS)


def open_project(root: DebianRoot) -> None:
    """Save a project with the command line, open it in the window, and take screenshots."""
    arguments = (
        "compare",
        "resources/samples/boston.csv",
        "--target",
        "MEDV",
        "--save",
        "dist/homes.regstudio",
    )
    root.get_host_path(CHECKOUT / "dist/homes.regstudio").unlink(missing_ok=True)
    root.run_command("wine", INSTALLATION / "regstudio-cli.exe", *arguments)
    # Wine ignores a user's file associations, so this is the command that the installer registers.
    root.run_command(
        "wine", "start", "/unix", INSTALLATION / "RegStudio.exe", r"Z:\opt\regstudio\dist\homes.regstudio"
    )
    search_arguments = ("search", "--sync", "--onlyvisible", "--name", "homes")
    root.run_command("timeout", 120, "xdotool", *search_arguments, "windowfocus", "--sync")
    for tab_number, name in enumerate(("table", "explore", "result", "compare", "predict"), 1):
        root.run_command("xdotool", "key", f"ctrl+{tab_number}")
        time.sleep(8)
        screenshot = CHECKOUT / f"dist/wine-{name}.png"
        root.run_command("import", "-window", "root", screenshot)
        shutil.copy(root.get_host_path(screenshot), build.DIST)
    root.run_command("wine", "taskkill", "/im", "RegStudio.exe")
    root.run_command("timeout", 60, "wineserver", "--wait")


def uninstall_app(root: DebianRoot) -> None:
    installation = root.get_host_path(INSTALLATION)
    for name in SHIM_NAMES:
        (installation / name).unlink()
    root.run_command("wine", INSTALLATION / "Uninstall.exe", "/S")
    # The uninstaller continues in a temporary copy of itself.
    root.run_command("timeout", 300, "wineserver", "--wait")
    if installation.exists():
        sys.exit(f"Uninstalling left {[path.name for path in installation.iterdir()]} in {INSTALLATION}.")
    if "RegStudio.Project" in root.get_host_path(PREFIX / "user.reg").read_text(encoding="utf-8"):
        sys.exit("Uninstalling left the file association in the registry.")


@contextmanager
def start_display(root: DebianRoot) -> Iterator[None]:
    """Mount /proc and /dev in a private namespace, and run Xvfb until the context exits."""
    os.unshare(os.CLONE_NEWNS)
    build.run_command("mount", "--make-rprivate", "/")
    for name in ("proc", "dev"):
        build.run_command("mount", "--rbind", f"/{name}", root.directory / name)
    command = root.build_command("Xvfb", f":{DISPLAY_NUMBER}", "-screen", 0, "1440x900x24", "-displayfd", 1)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        # Xvfb prints its display number once it accepts connections.
        server.stdout.readline()
        try:
            yield
        finally:
            subprocess.call(root.build_command("wineserver", "--kill"))
            server.terminate()


STAGES = {
    "setup": set_up_python,
    "build": build_installer,
    "install": install_app,
    "check": check_app,
    "test": run_quick_tests,
    "window": open_project,
    "uninstall": uninstall_app,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--directory", type=Path, default=build.ROOT / "build/wine")
    parser.add_argument("stages", nargs="*", choices=STAGES, help="by default all, in this order")
    options = parser.parse_args()
    root, stage_names = DebianRoot(options.directory.resolve()), options.stages or list(STAGES)
    build.DIST.mkdir(exist_ok=True)
    if "setup" in stage_names:
        create_root(root)
    copy_checkout(root)
    with start_display(root):
        for name in stage_names:
            print(f"== {name}", flush=True)
            STAGES[name](root)


if __name__ == "__main__":
    main()
