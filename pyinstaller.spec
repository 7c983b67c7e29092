# A one-folder app with a windowed executable, RegStudio, and a console one, regstudio-cli.
import subprocess
import sys
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path

sys.path[:0] = [SPECPATH, str(Path(SPECPATH, "installers"))]

from assets import write_icon, write_kernels, write_licenses
from PyInstaller.utils.hooks import collect_submodules, copy_metadata

from regstudio.core.version import VERSION
from regstudio.data.samples import PACKAGE_FILES

ROOT, WORK = Path(SPECPATH), Path(workpath)

UNUSED_MODULES = [
    # Optional imports of the libraries that are used.
    *("dask", "distributed", "matplotlib", "PIL", "openpyxl", "fsspec", "polars", "tkinter", "IPython", "yaml"),
    *("pytest", "_pytest", "hypothesis", "setuptools", "pygments", "rich", "mypy", "pydantic", "readline"),
    *(f"PySide6.{name}" for name in ("QtNetwork", "QtQml", "QtQuick", "QtDesigner", "QtUiTools", "QtDBus")),
    *(f"pyarrow.{name}" for name in ("flight", "_flight", "_s3fs", "_gcsfs", "_azurefs", "_hdfs", "_orc", "tests")),
    *("pyqtgraph.examples", "pyqtgraph.opengl", "pyqtgraph.jupyter", "pandas.tests", "numba.tests"),
    *("rdata.tests", "xarray.tests"),
]
UNUSED_FILES = [
    *(f"pyarrow/*arrow_{name}*" for name in ("flight", "python_flight", "s3", "gcs", "azure")),
    *("pyarrow/include/*", "pyarrow/src/*", "pyarrow/tests/*", "pyarrow/*.pyx", "pyarrow/*.pxi", "pyarrow/*.pxd"),
    *("PySide6/*translations/*", "*Qt6Quick*", "*Qt6Qml*", "*Qt6Network*", "*opengl32sw*", "*EglFS*", "*EglFs*"),
    *(f"PySide6/*plugins/{name}*" for name in ("egldevice", "generic", "platformthemes/libqgtk", "tls", "network")),
    *(f"PySide6/*plugins/platforms/libq{name}*" for name in ("vnc", "eglfs", "linuxfb", "minimalegl", "vkkhr")),
]
# A desktop has its own of these, and its graphics drivers and fonts need that build of them.
SYSTEM_FILES = [
    *("libstdc++.so*", "libgcc_s.so*", "libfontconfig.so*", "libfreetype.so*", "libX11*", "libglib-2*"),
    *("libdbus-1*", "libgthread*", "libgtk*", "libgdk*", "libgio*", "libgobject*", "libgmodule*", "libcairo*"),
    *("libpango*", "libatk*", "libatspi*", "libepoxy*", "libharfbuzz*", "libsystemd*", "libgbm*", "libdrm*"),
    *("libmount*", "libblkid*", "libselinux*", "libpcre2*", "libpng16*", "libbrotli*", "libpixman*", "libthai*"),
    *("libdatrie*", "libfribidi*", "libgraphite*", "libgcrypt*", "libgpg-error*", "libcap.so*", "libX[acdefir]*"),
    *("libgssapi*", "libk5crypto*", "libkrb5*", "libkeyutils*", "libcom_err*", "libjpeg.so*", "libbsd*", "libmd.so*"),
]

datas = [(ROOT / "resources", "regstudio/resources"), (ROOT / "docs", "regstudio/resources/docs")]
datas += [(write_kernels(WORK / "kernels"), "regstudio/resources/kernels")]
for package, *files in PACKAGE_FILES.values():
    folder = Path(find_spec(package).origin).parent
    datas += [(folder / file, Path(package, file).parent) for file in files]
# Reports state these versions.
for distribution in ("numpy", "scipy", "pandas", "numba", "lightgbm", "pyarrow", "scikit-learn", "statsmodels"):
    datas += copy_metadata(distribution)
# rdata imports xarray, which reads its own version.
datas += copy_metadata("xarray")

analysis = Analysis(
    [str(ROOT / "main.py")],
    datas=[(str(source), str(target)) for source, target in datas],
    # Models and panels are imported by name, and Numba finds BLAS in SciPy.
    hiddenimports=[*collect_submodules("regstudio"), "scipy.linalg.cython_blas", "scipy.linalg.cython_lapack", "tzdata"],
    excludes=UNUSED_MODULES,
    # Numba names its cache after the source file, which must therefore exist and have a full path.
    # python-docx reaches its templates through the folders of its source.
    module_collection_mode={"regstudio.solvers": "py", "regstudio.data.readers.text": "py", "docx": "py"},
)


def wanted(entries):
    def unused(name):
        path = Path(name).as_posix()
        return any(fnmatch(path, pattern) for pattern in UNUSED_FILES + SYSTEM_FILES)

    return [entry for entry in entries if not unused(entry[0]) and not (entry[2] == "SYMLINK" and unused(entry[1]))]


binaries, files = wanted(analysis.binaries), wanted(analysis.datas)
licences = write_licenses(WORK / "THIRD-PARTY-LICENCES.txt", [*analysis.pure, *binaries, *files])
files += [(licences.name, str(licences), "DATA"), ("LICENSE", str(ROOT / "LICENSE"), "DATA")]
icon = str(write_icon(WORK / {"win32": "regstudio.ico", "darwin": "regstudio.icns"}.get(sys.platform, "regstudio.png")))

archive = PYZ(analysis.pure)
executables = [
    EXE(archive, analysis.scripts, name=name, console=console, exclude_binaries=True, upx=False,
        icon=None if sys.platform == "linux" else icon)
    for name, console in (("RegStudio", False), ("regstudio-cli", True))
]
folder = COLLECT(*executables, binaries, files, name="RegStudio", upx=False)

if sys.platform == "linux":
    # Only these carry many symbols, and stripping damages some of the others.
    for pattern in ("libpython3*", "python3*/lib-dynload/*.so", "llvmlite/binding/*.so", "pyarrow/libarrow.so*"):
        for library in Path(folder.name, "_internal").glob(pattern):
            subprocess.run(["strip", "--strip-unneeded", library], check=True)

if sys.platform == "darwin":
    project_type = {
        "CFBundleTypeName": "RegStudio project",
        "CFBundleTypeExtensions": ["regstudio"],
        "CFBundleTypeIconFile": "regstudio.icns",
        "CFBundleTypeRole": "Editor",
        "LSHandlerRank": "Owner",
    }
    BUNDLE(
        folder,
        name="RegStudio.app",
        icon=icon,
        version=VERSION,
        bundle_identifier="app.regstudio.RegStudio",
        # The console executable would otherwise make it a background app, with no window in front.
        info_plist={"CFBundleDocumentTypes": [project_type], "CFBundleExecutable": "RegStudio", "LSBackgroundOnly": False},
    )
