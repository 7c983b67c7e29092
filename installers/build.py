"""Build the installers for this platform into dist/. With --bundle-only, build only the app's directory."""

import platform
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from string import Template

INSTALLERS_DIRECTORY = Path(__file__).resolve().parent
ROOT = INSTALLERS_DIRECTORY.parent
DIST = ROOT / "dist"
BUNDLE = DIST / "RegStudio"
MAX_BUNDLE_BYTES = 700e6
VERSION = runpy.run_path(str(ROOT / "regstudio/core/version.py"))["VERSION"]
WINDOWS_INSTALLER = DIST / f"RegStudio-{VERSION}-setup.exe"
PYINSTALLER_ARGUMENTS = ("-m", "PyInstaller", "--noconfirm", "--log-level", "WARN", "pyinstaller.spec")


def run_command(*command: object) -> None:
    subprocess.run([str(argument) for argument in command], cwd=ROOT, check=True)


def build_debian_package(staging_directory: Path) -> Path:
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    shutil.copytree(BUNDLE, staging_directory / "opt/regstudio", symlinks=True)
    sources_by_destination = {
        "usr/share/applications/regstudio.desktop": INSTALLERS_DIRECTORY / "linux/regstudio.desktop",
        "usr/share/mime/packages/regstudio.xml": INSTALLERS_DIRECTORY / "linux/regstudio.xml",
        "usr/share/icons/hicolor/scalable/apps/regstudio.svg": ROOT / "resources/icons/app.svg",
        "usr/share/doc/regstudio/copyright": ROOT / "LICENSE",
        "usr/share/doc/regstudio/THIRD-PARTY-LICENCES.txt": BUNDLE / "_internal/THIRD-PARTY-LICENCES.txt",
    }
    for destination, source in sources_by_destination.items():
        (staging_directory / destination).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, staging_directory / destination)
    for directory in ("usr/bin", "DEBIAN"):
        (staging_directory / directory).mkdir()
    (staging_directory / "usr/bin/regstudio").symlink_to("/opt/regstudio/regstudio-cli")
    kilobytes = sum(file.lstat().st_size for file in staging_directory.rglob("*")) // 1024
    control = Template((INSTALLERS_DIRECTORY / "linux/control").read_text(encoding="utf-8")).substitute(
        version=VERSION, architecture=architecture, size=kilobytes, glibc=platform.libc_ver()[1]
    )
    (staging_directory / "DEBIAN/control").write_text(control, encoding="utf-8")
    run_command("chmod", "-R", "u+w,go-w,a+rX", staging_directory)
    package = DIST / f"regstudio_{VERSION}_{architecture}.deb"
    run_command("dpkg-deb", "--root-owner-group", "-Zxz", "-z1", "--build", staging_directory, package)
    return package


def build_portable_archive(staging_directory: Path) -> Path:
    shutil.copytree(BUNDLE, staging_directory / "RegStudio", symlinks=True)
    for name in ("regstudio.desktop", "regstudio.xml", "integrate.sh"):
        shutil.copy(INSTALLERS_DIRECTORY / "linux" / name, staging_directory / "RegStudio")
    archive = DIST / f"RegStudio-{VERSION}-linux-{platform.machine()}.tar.gz"
    run_command(
        "tar",
        "--create",
        "--gzip",
        "--owner=0",
        "--group=0",
        "--file",
        archive,
        "--directory",
        staging_directory,
        "RegStudio",
    )
    return archive


def get_nsis_arguments(root: Path) -> list[str]:
    """Return the arguments of makensis for the checkout at `root`."""
    settings = {
        "VERSION": VERSION,
        "BUNDLE": root / BUNDLE.relative_to(ROOT),
        "ICON": root / "build/pyinstaller/regstudio.ico",
        "OUTPUT": root / WINDOWS_INSTALLER.relative_to(ROOT),
    }
    definitions = (f"-D{name}={value}" for name, value in settings.items())
    return ["-V2", "-WX", *definitions, str(root / "installers/windows/regstudio.nsi")]


def build_windows_installer(staging_directory: Path) -> Path:
    compiler = shutil.which("makensis") or r"C:\Program Files (x86)\NSIS\makensis.exe"
    run_command(compiler, *get_nsis_arguments(ROOT))
    return WINDOWS_INSTALLER


def build_disk_image(staging_directory: Path) -> Path:
    run_command("ditto", DIST / "RegStudio.app", staging_directory / "RegStudio.app")
    (staging_directory / "Applications").symlink_to("/Applications")
    image = DIST / f"RegStudio-{VERSION}-macos-{platform.machine()}.dmg"
    run_command(
        "hdiutil",
        "create",
        "-volname",
        "RegStudio",
        "-srcfolder",
        staging_directory,
        "-format",
        "ULFO",
        "-ov",
        image,
    )
    return image


def main() -> None:
    environment = runpy.run_path(str(ROOT / "scripts/environment.py"))
    python = environment["prepare_environment"](["bundle"])
    if sys.platform == "linux" and not shutil.which("objdump"):
        # PyInstaller reads the dependencies of shared libraries with it.
        environment["install_system_packages"](["binutils"])
    run_command(python, *PYINSTALLER_ARGUMENTS)
    size = sum(file.lstat().st_size for file in BUNDLE.rglob("*"))
    print(f"{BUNDLE}: {size / 1e6:.0f} MB")
    if size > MAX_BUNDLE_BYTES:
        sys.exit(f"The bundle exceeds the size limit of {MAX_BUNDLE_BYTES / 1e6:.0f} MB.")
    builders = {
        "linux": (build_debian_package, build_portable_archive),
        "win32": (build_windows_installer,),
        "darwin": (build_disk_image,),
    }
    for build_installer in () if "--bundle-only" in sys.argv else builders[sys.platform]:
        with tempfile.TemporaryDirectory(dir=DIST) as staging_directory:
            print(build_installer(Path(staging_directory)))


if __name__ == "__main__":
    main()
