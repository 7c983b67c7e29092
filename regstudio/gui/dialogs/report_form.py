"""The form that edits `ReportChoices`."""

from dataclasses import replace
from functools import partial
from typing import Any, get_args

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QGridLayout, QLineEdit, QPlainTextEdit, QWidget

from regstudio.gui import theme
from regstudio.gui.widgets.controls import ComboBox, make_icon_button
from regstudio.gui.widgets.layout import (
    CollapsibleSection,
    add_field,
    clear_layout,
    make_form_layout,
    make_hbox,
    make_vbox,
)
from regstudio.gui.widgets.text import ElidedLabel, escape_mnemonics, format_tooltip, make_label
from regstudio.plots.figure import Figure
from regstudio.report.builder import SECTION_IDS, format_default_title, get_section_titles
from regstudio.report.context import ReportContext
from regstudio.report.options import Paper, ReportChoices

_EXTRAS = {
    "raw_rows": (
        "Rows of the data",
        "Tables and plots of single rows, predictions' labels and inputs, edited cells and identifiers.",
    ),
    "local_paths": (
        "The data's folder",
        "Where the file is on this computer. Otherwise only its name is given.",
    ),
    "row_sheets": ("Every row's prediction (Excel)", "Sheets with the prediction and residual of each row."),
}


class ReportForm(QWidget):
    changed = Signal()

    def __init__(self, options: ReportChoices, run_combo: ComboBox) -> None:
        super().__init__()
        self.options = options
        self.title, self.author = QLineEdit(options.title), QLineEdit(options.author)
        self.notes = QPlainTextEdit(options.notes, placeholderText="Your own words, to follow the summary")
        self.notes.setTabChangesFocus(True)
        self.notes.setFixedHeight(68)
        self.paper = ComboBox((name, name) for name in get_args(Paper))
        self.paper.set_value(options.paper)
        self.title.textChanged.connect(lambda text: self._update_options(title=text))
        self.author.textChanged.connect(lambda text: self._update_options(author=text))
        self.notes.textChanged.connect(lambda: self._update_options(notes=self.notes.toPlainText()))
        self.paper.value_selected.connect(lambda paper: self._update_options(paper=paper))
        self.kind = ComboBox([("Full report", False), ("Brief (two pages)", True)])
        self.kind.set_value(options.brief)
        self.kind.value_selected.connect(lambda is_brief: self._update_options(brief=is_brief))
        form_layout = make_form_layout()
        add_field(
            form_layout,
            "Kind",
            self.kind,
            "A brief has the findings, one chart, the accuracy and the cautions.",
        )
        add_field(form_layout, "Title", self.title)
        add_field(form_layout, "Author", self.author)
        add_field(form_layout, "Notes", self.notes)
        add_field(form_layout, "Model", run_combo, "The run or the forecast that the report describes.")
        add_field(form_layout, "Paper", self.paper)
        self.sections: dict[str, QCheckBox] = {}
        self._grid, self._pins_layout = QGridLayout(), make_vbox(spacing=0)
        self._grid.setVerticalSpacing(theme.XS)
        self.extras = {name: self._make_option_checkbox(name, *texts) for name, texts in _EXTRAS.items()}
        extras_widget = QWidget()
        make_vbox(*self.extras.values(), spacing=theme.XS, parent=extras_widget)
        self._full_report_options = QWidget()
        make_vbox(
            make_vbox(make_label("Sections", "heading"), self._grid),
            make_vbox(make_label("Pinned plots", "heading"), self._pins_layout, spacing=theme.XS),
            spacing=theme.M,
            parent=self._full_report_options,
        )
        make_vbox(
            form_layout,
            self._full_report_options,
            CollapsibleSection(
                "Also include", extras_widget, any(checkbox.isChecked() for checkbox in self.extras.values())
            ),
            None,
            spacing=theme.M,
            parent=self,
        ).setContentsMargins(0, 0, theme.S, 0)
        self._show_pinned_figures()

    def show_forecast_title(self, default_title: str) -> None:
        """A forecast's report has fixed sections."""
        self.title.setPlaceholderText(default_title)
        self._full_report_options.hide()

    def show_sections(self, context: ReportContext) -> None:
        """Show a checkbox for each section that is available in `context`."""
        self.title.setPlaceholderText(format_default_title(context.primary_run, self.options))
        self._full_report_options.setVisible(not self.options.brief)
        titles = get_section_titles(context, self.options)
        if list(titles) == list(self.sections):
            return
        clear_layout(self._grid)
        self.sections, row_count = {}, (len(titles) + 1) // 2
        for index, (name, title) in enumerate(titles.items()):
            checkbox = self.sections[name] = QCheckBox(escape_mnemonics(title))
            checkbox.setChecked(self.options.has_section(name))
            checkbox.toggled.connect(partial(self._on_section_toggled, name))
            self._grid.addWidget(checkbox, index % row_count, index // row_count)

    def _make_option_checkbox(self, name: str, text: str, tooltip: str) -> QCheckBox:
        checkbox = QCheckBox(text)
        checkbox.setToolTip(format_tooltip(tooltip))
        checkbox.setChecked(getattr(self.options, name))
        checkbox.toggled.connect(lambda is_checked: self._update_options(**{name: is_checked}))
        return checkbox

    def _on_section_toggled(self, section: str, is_checked: bool) -> None:
        selected = tuple(
            name
            for name in SECTION_IDS
            if (is_checked if name == section else self.options.has_section(name))
        )
        self._update_options(sections=None if selected == SECTION_IDS else selected)

    def _show_pinned_figures(self) -> None:
        clear_layout(self._pins_layout)
        for figure in self.options.pinned:
            remove_button = make_icon_button(
                "close", f"Unpin {figure.title}", partial(self._unpin_figure, figure)
            )
            self._pins_layout.addLayout(make_hbox((ElidedLabel(figure.title), 1), remove_button))
        if not self.options.pinned:
            self._pins_layout.addWidget(
                make_label("To add a plot, choose Pin to the report in its … menu.", "muted", wrap=True)
            )

    def _unpin_figure(self, figure: Figure) -> None:
        self._update_options(pinned=tuple(pinned for pinned in self.options.pinned if pinned is not figure))
        self._show_pinned_figures()

    def _update_options(self, **changes: Any) -> None:
        self.options = replace(self.options, **changes)
        self.changed.emit()
