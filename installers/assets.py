"""Generated files of a bundle: its icon, its compiled kernels, and the licenses of the bundled software."""

import io
import shutil
import subprocess
import sys
import sysconfig
import uuid
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The texts that the wheels of Qt and the sample data lack.
_LICENSE_DIRECTORY = ROOT / "installers/licenses"
_LICENSE_KEYWORDS = ("licen", "copying", "notice")
_QT_NOTICE = """\
Qt and PySide6 are used under the GNU Lesser General Public License, version 3, which adds to the GNU
General Public License, version 3: https://www.gnu.org/licenses/lgpl-3.0.html. They are unmodified, and are
loaded from the PySide6 folder, where you may replace them. Their source is at https://code.qt.io.
Qt contains FreeType, HarfBuzz and PCRE2, whose notices are below."""


def write_icon(path: Path) -> Path:
    """Write the app's icon in the format of `path`'s suffix: .png, .ico or .icns."""
    from PIL import Image
    from PySide6.QtCore import QBuffer, QSize
    from PySide6.QtGui import QImageReader

    reader, png = QImageReader(str(ROOT / "resources/icons/app.svg")), QBuffer()
    reader.setScaledSize(QSize(512, 512))
    reader.read().save(png, "PNG")
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.open(io.BytesIO(png.data().data())).save(path)
    return path


def write_kernels(directory: Path) -> Path:
    """Compile the Numba kernels into `directory`. No kernel module may have been imported yet."""
    from regstudio.solvers.kernel_cache import BUILD_ID_FILE_NAME, configure_portable_cache

    shutil.rmtree(directory, ignore_errors=True)
    configure_portable_cache(directory)
    from regstudio.engine.precompile import compile_kernels

    compile_kernels()
    (directory / BUILD_ID_FILE_NAME).write_text(uuid.uuid4().hex[:16], encoding="utf-8")
    return directory


def write_licenses(path: Path, entries: Iterable[tuple[str, str, str]]) -> Path:
    """Write the license texts for `entries`, PyInstaller's (name, source path, type code) tuples."""
    sources = {Path(source) for _, source, kind in entries if kind != "SYMLINK"}
    sections = [
        ("Qt", _QT_NOTICE),
        (
            "Python",
            _read_existing_files(
                Path(sysconfig.get_path("stdlib"), "LICENSE.txt"), Path(sys.base_prefix, "LICENSE.txt")
            ),
        ),
        ("Fonts", _read_existing_files(ROOT / "resources/fonts/OFL.txt")),
        ("Sample data", _read_existing_files(ROOT / "resources/samples/README.md")),
        *_iter_python_licenses(sources),
        *_iter_debian_licenses(sources),
        *((file.stem, _read_existing_files(file)) for file in sorted(_LICENSE_DIRECTORY.iterdir())),
    ]
    path.write_text(
        "".join(f"{'=' * 78}\n{title}\n\n{text}\n\n" for title, text in sections if text), encoding="utf-8"
    )
    return path


def _read_existing_files(*paths: Path) -> str:
    return "\n".join(path.read_text(encoding="utf-8", errors="replace") for path in paths if path.is_file())


def _iter_python_licenses(sources: set[Path]) -> Iterator[tuple[str, str]]:
    for package in sorted(metadata.distributions(), key=lambda distribution: distribution.name.casefold()):
        files = [Path(str(file.locate())) for file in package.files or ()]
        if package.name != "regstudio" and sources.intersection(files):
            license_files = [
                file for file in files if file.suffix not in (".py", ".pyc") and _is_license_file(file)
            ]
            declared_license = (
                package.metadata.get("License-Expression") or package.metadata.get("License") or ""
            )
            yield (
                f"{package.name} {package.version}",
                _read_existing_files(*license_files) or declared_license,
            )


def _is_license_file(file: Path) -> bool:
    return any(keyword in file.name.casefold() for keyword in _LICENSE_KEYWORDS)


def _iter_debian_licenses(sources: set[Path]) -> Iterator[tuple[str, str]]:
    libraries = [
        f"*/{source.name}"
        for source in sources
        if source.is_relative_to("/lib") or source.is_relative_to("/usr/lib")
    ]
    if libraries and shutil.which("dpkg-query"):
        query_result = subprocess.run(
            ["dpkg-query", "--search", *libraries], capture_output=True, text=True, check=False
        )
        for package in sorted({line.partition(":")[0] for line in query_result.stdout.splitlines()}):
            yield package, _read_existing_files(Path("/usr/share/doc", package, "copyright"))
