"""Non-blocking file dialogs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QHeaderView, QToolButton, QWidget

from regstudio.gui import theme

PathCallback = Callable[[Path], object]
_ARROW_ICONS = {"backButton": "left", "forwardButton": "right", "toParentButton": "up"}


def prompt_open_path(parent: QWidget, title: str, suffixes: Iterable[str], on_selected: PathCallback) -> None:
    dialog = _make_open_dialog(parent, title, suffixes)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    _open_dialog(dialog, on_selected)


def prompt_open_paths(
    parent: QWidget, title: str, suffixes: Iterable[str], on_selected: Callable[[Sequence[Path]], object]
) -> None:
    dialog = _make_open_dialog(parent, title, suffixes)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
    dialog.filesSelected.connect(lambda names: on_selected(list(map(Path, names))))
    _open_dialog(dialog, lambda path: None)


def prompt_directory(parent: QWidget, title: str, on_selected: PathCallback) -> None:
    dialog = QFileDialog(parent, title)
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    _open_dialog(dialog, on_selected)


def _make_open_dialog(parent: QWidget, title: str, suffixes: Iterable[str]) -> QFileDialog:
    patterns = " ".join(f"*{suffix}" for suffix in suffixes)
    return QFileDialog(parent, title, "", f"Tables ({patterns});;All files (*)")


def prompt_save_path(
    parent: QWidget,
    title: str,
    default_path: Path,
    format_names: Mapping[str, str],
    on_selected: PathCallback,
) -> None:
    """Open a save dialog. `format_names` maps each suffix to the name of its format.

    A file name without a suffix gets the suffix of the selected format.
    """
    suffixes = {f"{name} (*{suffix})": suffix for suffix, name in format_names.items()}
    dialog = QFileDialog(parent, title, str(default_path), ";;".join(suffixes))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(next(iter(format_names)))
    dialog.filterSelected.connect(lambda name_filter: dialog.setDefaultSuffix(suffixes.get(name_filter, "")))
    _open_dialog(dialog, on_selected)


def _open_dialog(dialog: QFileDialog, on_selected: PathCallback) -> None:
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.fileSelected.connect(lambda name: on_selected(Path(name)))
    # Qt's non-native dialog truncates columns, and its black arrows are invisible in the dark theme.
    dialog.resize(860, 520)
    for header in dialog.findChildren(QHeaderView):
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    for name, icon in _ARROW_ICONS.items():
        if arrow := dialog.findChild(QToolButton, name):
            arrow.setIcon(theme.get_icon(icon))
    dialog.open()
