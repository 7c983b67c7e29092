"""The welcome page, shown while no project is open."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QFrame, QGridLayout, QLabel, QPushButton, QSizePolicy, QWidget

from regstudio.data.samples import FEATURED_COUNT, SAMPLES
from regstudio.gui import theme
from regstudio.gui.open_actions import OpenActions
from regstudio.gui.project_files import ProjectFiles
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import IconWidget
from regstudio.gui.widgets.controls import make_button
from regstudio.gui.widgets.layout import clear_layout, make_hbox, make_scroll_area, make_vbox
from regstudio.gui.widgets.panel import Panel
from regstudio.gui.widgets.text import ElidedLabel, format_tooltip, make_label, set_role

_PAGE_WIDTH = 1040
_COLUMN_COUNT = 4


class Tile(QPushButton):
    def __init__(self, title: str, detail: QLabel, height: int, on_click: Callable[[], object]) -> None:
        super().__init__()
        set_role(self, "tile")
        self.setAccessibleName(title)
        self.setAccessibleDescription(detail.text())
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._height = height
        layout = make_vbox(ElidedLabel(title, "strong"), detail, None, spacing=2, parent=self)
        layout.setContentsMargins(theme.M, theme.S, theme.M, theme.XS)
        self.clicked.connect(lambda: on_click())

    def sizeHint(self) -> QSize:
        return QSize(_PAGE_WIDTH // _COLUMN_COUNT, self._height)


class WelcomePage(Panel):
    def __init__(self, signals: SessionSignals, open_actions: OpenActions, files: ProjectFiles) -> None:
        super().__init__(signals, signals.file_changed)
        self._open_actions, self._files = open_actions, files
        self.open_button = make_button("Open a file…", open_actions.choose_file, "primary", "open")
        self.paste_button = make_button("Paste a table", open_actions.paste_table, icon="paste")
        QShortcut(QKeySequence.StandardKey.Paste, self, open_actions.paste_table)
        self.sample_tiles = {}
        samples_layout = QGridLayout()
        samples_layout.setSpacing(theme.S)
        for index, sample in enumerate(SAMPLES[:FEATURED_COUNT]):
            hint = make_label(sample.hint, "small", wrap=True)
            tile = self.sample_tiles[sample.id] = Tile(
                sample.title, hint, 70, partial(open_actions.open_sample, sample.id)
            )
            tile.setToolTip(format_tooltip(sample.credit))
            samples_layout.addWidget(tile, *divmod(index, _COLUMN_COUNT))
        self._recent_title, self._recent_layout = make_label("Recent", "heading"), make_hbox()
        page = QWidget()
        page.setMaximumWidth(_PAGE_WIDTH)
        make_vbox(
            None,
            self._build_header(),
            self._build_drop_zone(),
            make_vbox(self._recent_title, self._recent_layout),
            make_vbox(
                make_label("Or start from a sample (File > Samples has more)", "heading"), samples_layout
            ),
            None,
            spacing=theme.L,
            parent=page,
        )
        container = QWidget()
        make_hbox(None, (page, 100), None, margin=theme.L, parent=container)
        make_vbox(make_scroll_area(container), parent=self)

    def refresh_view(self) -> None:
        clear_layout(self._recent_layout)
        paths = self._files.list_recent_paths()[:_COLUMN_COUNT]
        self._recent_title.setVisible(bool(paths))
        for path in paths:
            directory_label = ElidedLabel(str(path.parent), "small")
            self._recent_layout.addWidget(
                Tile(path.name, directory_label, 54, partial(self._open_actions.open_path, path)), 1
            )
        self._recent_layout.addStretch(_COLUMN_COUNT - len(paths))

    def _build_header(self) -> QWidget:
        logo, header = QLabel(), QWidget()
        logo.setPixmap(theme.load_app_icon().pixmap(QSize(56, 56), self.devicePixelRatio()))
        tagline = make_label(
            "Find what drives a number, predict it, and know how far to trust the answer.", "muted"
        )
        make_hbox(
            logo,
            make_vbox(None, make_label("RegStudio", "display"), tagline, None, spacing=0),
            None,
            spacing=theme.L,
            parent=header,
        )
        return header

    def _build_drop_zone(self) -> QFrame:
        zone = QFrame()
        set_role(zone, "drop")
        formats_label = make_label(
            "CSV, Excel, SPSS, Stata, SAS, R, JSON and more. Your data stay on this computer.", "muted"
        )
        make_hbox(
            IconWidget("table", "accent", 40),
            (make_vbox(make_label("Drop a table or a project here", "title"), formats_label, spacing=2), 1),
            make_hbox(self.open_button, self.paste_button),
            spacing=theme.L,
            margin=theme.XL,
            parent=zone,
        )
        return zone
