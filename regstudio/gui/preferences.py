"""User preferences, which are stored outside projects, and the dialog that edits them."""

from dataclasses import asdict, dataclass
from typing import Self, cast, get_args

from platformdirs import user_config_path
from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QDialog, QLineEdit, QWidget

from regstudio.core.task import count_available_cores
from regstudio.gui import theme
from regstudio.gui.theme import ThemeMode
from regstudio.gui.widgets.controls import ComboBox, make_button
from regstudio.gui.widgets.layout import add_field, make_form_layout, make_hbox, make_vbox
from regstudio.gui.widgets.text import make_label

THEMES: dict[ThemeMode, str] = {"system": "Follow the system", "light": "Light", "dark": "Dark"}


def open_settings() -> QSettings:
    path = user_config_path("RegStudio", appauthor=False) / "preferences.ini"
    return QSettings(str(path), QSettings.Format.IniFormat)


@dataclass(frozen=True)
class Preferences:
    theme: ThemeMode = "system"
    # 0 means all available cores.
    cores: int = 0
    scheduler: str = ""

    @classmethod
    def load(cls) -> Self:
        settings = open_settings()
        mode, cores, scheduler = (str(settings.value(name, "")) for name in ("theme", "cores", "scheduler"))
        valid_mode = cast(ThemeMode, mode) if mode in get_args(ThemeMode) else "system"
        return cls(
            valid_mode, min(int(cores), count_available_cores()) if cores.isdecimal() else 0, scheduler
        )

    def save(self) -> None:
        settings = open_settings()
        for name, value in asdict(self).items():
            settings.setValue(name, value)
        settings.sync()


class PreferencesDialog(QDialog):
    def __init__(self, current: Preferences, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Preferences")
        self.theme = ComboBox((text, mode) for mode, text in THEMES.items())
        self.theme.set_value(current.theme)
        max_cores = count_available_cores()
        self.cores = ComboBox(
            [(f"All ({max_cores})", 0), *((str(count), count) for count in range(1, max_cores + 1))]
        )
        self.cores.set_value(current.cores)
        self.scheduler = QLineEdit(current.scheduler, placeholderText="None: work on this computer")
        form_layout = make_form_layout()
        add_field(
            form_layout,
            "Theme",
            self.theme,
            "The colours of the window and its plots. Reports are always light.",
        )
        add_field(
            form_layout,
            "Cores",
            self.cores,
            "How many processor cores a fit may use. It never changes a result.",
        )
        add_field(form_layout, "Dask scheduler", self.scheduler, "An address such as tcp://10.0.0.5:8786.")
        warning = (
            "With a scheduler, your data are sent to that cluster, which works on the folds and candidates. "
            "Name only one that you trust. Without one, RegStudio opens no network connection."
        )
        self.save_button = make_button("Save", self.accept, "primary")
        self.save_button.setDefault(True)
        make_vbox(
            make_label("Preferences", "title"),
            form_layout,
            make_label(warning, "small", wrap=True),
            None,
            make_hbox(None, make_button("Cancel", self.reject), self.save_button),
            spacing=theme.L,
            margin=theme.XL,
            parent=self,
        )
        self.setMinimumWidth(460)

    @property
    def preferences(self) -> Preferences:
        return Preferences(self.theme.value, self.cores.value, self.scheduler.text().strip())
