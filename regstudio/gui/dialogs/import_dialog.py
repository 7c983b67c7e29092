"""The dialog that previews a table and edits its read options."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtGui import QCursor, QKeyEvent
from PySide6.QtWidgets import QCheckBox, QDialog, QLineEdit, QSpinBox, QWidget

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.parsing.date_orders import DATE_ORDERS
from regstudio.data.readers import ReadOptions
from regstudio.data.readers.errors import ReadOptionError
from regstudio.data.readers.options import DECIMALS, HELP, LAYOUT_DEFAULTS, SEPARATORS
from regstudio.data.readers.text.code_pages import ENCODING_TITLES
from regstudio.gui import theme
from regstudio.gui.dialogs.encoding_picker import EncodingPicker
from regstudio.gui.dialogs.note_actions import list_note_actions
from regstudio.gui.dialogs.stack_offer import StackOffer
from regstudio.gui.prepare.menus import add_menu_item, make_popup_menu
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import Banner
from regstudio.gui.widgets.controls import ComboBox, make_button
from regstudio.gui.widgets.data_table import KIND_NAMES, DatasetView
from regstudio.gui.widgets.layout import (
    Card,
    add_field,
    clear_layout,
    make_form_layout,
    make_hbox,
    make_scroll_area,
    make_vbox,
)
from regstudio.gui.widgets.text import ElidedLabel, format_tooltip, make_label

DatasetReader = Callable[[ReadOptions, Task], Dataset]
_TYPING_DELAY_MS = 400
# Read option -> (combo box title, {value: display text}).
_OPTION_CHOICES: dict[str, tuple[str, dict[str, str]]] = {
    "sheet": ("Sheet", {}),
    "encoding": ("Encoding", ENCODING_TITLES),
    "separator": ("Separator", {symbol: name.capitalize() for name, symbol in SEPARATORS.items()}),
    "decimal": ("Decimal mark", {symbol: name.capitalize() for name, symbol in DECIMALS.items()}),
    "date_order": ("Dates", {order: name.capitalize() for order, name in DATE_ORDERS.items()}),
}
# Read option -> (check box text, the key of the reader's metadata that makes it applicable).
_LAYOUT_SWITCHES = {
    "row_names": ("First column holds row names", "row_names"),
    "single_table": ("Read all rows as one table", "table_count"),
    "ignore_merged_cells": ("Do not fill merged cells down", "has_merged_cells"),
    "skip_hidden_rows": ("Skip hidden rows", "has_hidden_rows"),
}


def try_read(read: DatasetReader, options: ReadOptions, task: Task) -> Dataset | ReadOptionError:
    """Return the dataset, or an error that other `options` can resolve."""
    try:
        return read(options, task)
    except ReadOptionError as error:
        return error


class ImportDialog(QDialog):
    """Previews a table and edits its read options. If `read` is None, the options are read-only."""

    def __init__(
        self,
        signals: SessionSignals,
        parent: QWidget,
        name: str,
        read: DatasetReader | None,
        apply_dataset: Callable[[Dataset], None],
        options: ReadOptions,
    ) -> None:
        super().__init__(parent.window())
        self._jobs, self._read, self._apply_dataset, self.options = signals.jobs, read, apply_dataset, options
        self.dataset: Dataset | None = None
        # The offer reads the file, so it is off for a saved project, whose paths may be someone else's.
        self.offers_stacking = False
        # Whether Open was pressed while the table was being read with new options.
        self._is_accept_pending = False
        self._typing_timer = QTimer(self, singleShot=True, interval=_TYPING_DELAY_MS)
        self._typing_timer.timeout.connect(self._set_missing)
        self.stack_offer = StackOffer(signals.jobs, self._accept_table)
        self.setWindowTitle("Import")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.view, self.size_label = DatasetView("Preview"), make_label(role="muted")
        self.view.horizontalHeader().sectionClicked.connect(self._show_type_menu)
        self.view.setSelectionMode(DatasetView.SelectionMode.NoSelection)
        self.error_banner, self.ambiguity_layout = Banner(), make_vbox(spacing=theme.XS)
        self.encoding_picker = EncodingPicker()
        self.encoding_picker.setEnabled(read is not None)
        self.encoding_picker.encoding_selected.connect(partial(self._set_option, "encoding"))
        self.notes_label = make_label(role="muted", wrap=True)
        self.notes_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.open_button = make_button("Open", self._accept_dataset, "primary")
        self.open_button.setDefault(True)
        options_form = self._build_options_form()
        options_form.setEnabled(read is not None)
        sidebar = QWidget()
        sidebar.setFixedWidth(290)
        make_vbox(
            options_form,
            make_label("What was decided", "strong"),
            (make_scroll_area(self.notes_label), 1),
            spacing=theme.M,
            parent=sidebar,
        )
        make_vbox(
            make_hbox((ElidedLabel(name, "title"), 1), self.size_label),
            self.error_banner,
            self.stack_offer,
            self.encoding_picker,
            self.ambiguity_layout,
            (make_hbox(sidebar, (Card(self.view, margin=theme.XS), 1), spacing=theme.L), 1),
            make_hbox(
                make_label("Click a column's name to change its type.", "small"),
                None,
                make_button("Cancel", self.reject),
                self.open_button,
            ),
            spacing=theme.M,
            margin=theme.XL,
            parent=self,
        )
        self.resize(1040, 640)
        self.open_button.setFocus()
        self.finished.connect(self._typing_timer.stop)
        self.finished.connect(lambda: self._jobs.cancel_jobs(self, self.stack_offer))

    def _build_options_form(self) -> QWidget:
        container = QWidget()
        self._form_layout = form_layout = make_form_layout(container)
        self.combo_boxes = {option: ComboBox() for option in _OPTION_CHOICES}
        for option, combo_box in self.combo_boxes.items():
            add_field(form_layout, _OPTION_CHOICES[option][0], combo_box, HELP[option])
            combo_box.value_selected.connect(partial(self._set_option, option))
        self.header_row = QSpinBox(maximum=100_000)
        self.header_row.setSpecialValueText("None")
        self.header_row.setKeyboardTracking(False)
        self.header_row.valueChanged.connect(partial(self._set_option, "header_row"))
        add_field(form_layout, "Header row", self.header_row, HELP["header_row"])
        self.header_row_count = QSpinBox(minimum=1, maximum=1_000, suffix=" row(s)")
        self.header_row_count.setKeyboardTracking(False)
        self.header_row_count.valueChanged.connect(partial(self._set_option, "header_row_count"))
        add_field(form_layout, "Header spans", self.header_row_count, HELP["header_row_count"])
        self.missing_edit = QLineEdit("; ".join(self.options.missing), placeholderText="-999; unknown")
        self.missing_edit.editingFinished.connect(self._set_missing)
        self.missing_edit.textEdited.connect(lambda: self._typing_timer.start())
        add_field(
            form_layout,
            "Also missing",
            self.missing_edit,
            f"{HELP['missing']} Put semicolons between several.",
        )
        self.keep_totals = QCheckBox("Keep totals and notes as rows")
        self.keep_totals.setToolTip(format_tooltip(HELP["keep_totals"]))
        self.keep_totals.setChecked(self.options.keep_totals)
        self.keep_totals.clicked.connect(
            lambda: self._set_option("keep_totals", self.keep_totals.isChecked())
        )
        form_layout.addRow(self.keep_totals)
        self.layout_switches = {option: QCheckBox(text) for option, (text, _) in _LAYOUT_SWITCHES.items()}
        for option, check_box in self.layout_switches.items():
            check_box.setToolTip(format_tooltip(HELP[option]))
            check_box.clicked.connect(partial(self._apply_layout_switch, option))
            form_layout.addRow(check_box)
        self._show_options({"encoding": "unknown", "separator": "unknown", "header_row": 1})
        return container

    def keyPressEvent(self, event: QKeyEvent) -> None:
        # Enter in an edited field previews the change, and does not also press Open.
        if event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter) or not self._jobs.is_running(self):
            super().keyPressEvent(event)

    def show_result(self, result: Dataset | ReadOptionError) -> None:
        if isinstance(result, ReadOptionError):
            self.show_error(result.format_for_window())
            if result.note.code == "ambiguous_row_names":
                self.error_banner.show_message(
                    result.format_for_window(),
                    "warning",
                    ("First (row names)", partial(self._set_option, "row_names", True)),
                    ("Last", partial(self._set_option, "row_names", False)),
                )
            if result.reader_metadata:
                self.encoding_picker.show_choices(result.reader_metadata)
        elif self._is_accept_pending:
            self._accept_table(result)
        else:
            self.show_dataset(result)

    def show_dataset(self, dataset: Dataset) -> None:
        self.dataset = dataset
        if self.offers_stacking:
            self.stack_offer.offer_matching_sheets(dataset)
        self.error_banner.clear_message()
        self.view.setEnabled(True)
        self.view.show_table(dataset)
        self.open_button.setEnabled(True)
        rows_text = formatting.format_count(dataset.row_count, "row")
        self.size_label.setText(f"{rows_text} · {formatting.format_count(len(dataset.columns), 'column')}")
        self._show_options(dataset.source.reader_metadata)
        self.encoding_picker.show_choices(dataset.source.reader_metadata)
        ambiguities = {column.ambiguity for column in dataset.columns}
        actions_by_note = list_note_actions(dataset, self.options)
        notes = [
            note.format_text(include_option=False)
            for note in dataset.notes
            if note not in ambiguities and note not in actions_by_note
        ]
        self.notes_label.setText("\n\n".join(notes) or "Everything else is read just as it is written.")
        clear_layout(self.ambiguity_layout)
        for note, note_actions in actions_by_note.items():
            actions = [
                (text, partial(self._set_option, option, value))
                for text, option, value in note_actions
                if self._read
            ]
            self.ambiguity_layout.addWidget(banner := Banner())
            banner.show_message(
                note.format_text(include_option=False), "warning" if note in ambiguities else "info", *actions
            )

    def show_error(self, message: str) -> None:
        self.dataset, self._is_accept_pending = None, False
        self.size_label.clear()
        self.error_banner.show_message(message)
        self.view.setEnabled(False)
        self.open_button.setEnabled(False)

    def _show_options(self, parse_settings: Mapping[str, Any]) -> None:
        for option, combo_box in self.combo_boxes.items():
            requested, detected = getattr(self.options, option), parse_settings.get(option)
            texts: dict[str | None, str] = {name: name for name in parse_settings.get("sheets", ())}
            if option != "sheet":
                detected_text = _OPTION_CHOICES[option][1].get(re.sub("-(sig|le|be)$", "", str(detected)))
                automatic_text = (
                    f"Automatic: {detected_text}" if detected_text and not requested else "Automatic"
                )
                texts = dict([(None, automatic_text), *_OPTION_CHOICES[option][1].items()])
                texts.setdefault(requested, str(requested))
            combo_box.set_options((text, value) for value, text in texts.items())
            combo_box.set_value(detected if option == "sheet" else requested)
            self._form_layout.setRowVisible(
                combo_box, bool(detected and texts) or option in ("decimal", "date_order")
            )
        if sheet_label := self._form_layout.labelForField(self.combo_boxes["sheet"]):
            sheet_label.setProperty(
                "text", "Sheet" if parse_settings.get("format") == "workbook" else "Table"
            )
        with QSignalBlocker(self.header_row):
            self.header_row.setValue(parse_settings.get("header_row", 1))
        for control in (self.header_row, self.keep_totals):
            self._form_layout.setRowVisible(control, "header_row" in parse_settings)
        with QSignalBlocker(self.header_row_count):
            self.header_row_count.setValue(parse_settings.get("header_row_count", 1))
        self._form_layout.setRowVisible(self.header_row_count, bool(parse_settings.get("header_row")))
        for option, check_box in self.layout_switches.items():
            is_checked = bool(parse_settings.get(option, getattr(self.options, option)))
            check_box.setChecked(is_checked)
            self._form_layout.setRowVisible(
                check_box, is_checked or _LAYOUT_SWITCHES[option][1] in parse_settings
            )

    def _apply_layout_switch(self, option: str, *_: object) -> None:
        self._set_option(option, self.layout_switches[option].isChecked())

    def _set_missing(self) -> None:
        if self.missing_edit.isModified():
            self._set_option(
                "missing", tuple(filter(None, map(str.strip, self.missing_edit.text().split(";"))))
            )

    def _set_option(self, option: str, value: Any) -> None:
        if self._read is None or value == getattr(self.options, option):
            return
        # These options change the set of columns, which invalidates the column type overrides.
        reset_options: dict[str, Any] = (
            {"kinds": {}, "missing_codes": {}}
            if option in ("sheet", "separator", "encoding", "single_table", *LAYOUT_DEFAULTS)
            else {}
        )
        reset_options |= LAYOUT_DEFAULTS if option in ("sheet", "single_table") else {}
        previous_options = self.options
        self.options = replace(self.options, **{option: value}, **reset_options)
        # Open stays enabled: pressing it ends a field's editing, and disabling it then would lose the click.
        self._is_accept_pending = False
        self.size_label.setText("Reading…")
        self.stack_offer.clear_offer()
        self._jobs.start_job(
            self,
            partial(try_read, self._read, self.options),
            self.show_result,
            partial(self._reject_kind, previous_options) if option == "kinds" else self.show_error,
        )

    def _reject_kind(self, previous_options: ReadOptions, message: str) -> None:
        """Restore `previous_options` and their preview, in which another type can be chosen."""
        self.options, self._is_accept_pending = previous_options, False
        if self.dataset is not None:
            self.show_dataset(self.dataset)
        self.error_banner.show_message(message)

    def _show_type_menu(self, section: int) -> None:
        if self.dataset is None or self._read is None:
            return
        selected_column, menu = self.dataset.columns[section], make_popup_menu(self)
        for kind, title in KIND_NAMES.items():
            kinds = {**self.options.kinds, selected_column.name: kind}
            add_menu_item(
                menu, title, partial(self._set_option, "kinds", kinds), kind == selected_column.kind
            )
        menu.popup(QCursor.pos())

    def _accept_table(self, dataset: Dataset) -> None:
        self.accept()
        self._apply_dataset(dataset)

    def _accept_dataset(self) -> None:
        # On macOS a button takes no focus, so the field being edited has not committed its text.
        self._set_missing()
        for spin_box in (self.header_row, self.header_row_count):
            spin_box.interpretText()
        if self._jobs.is_running(self):
            self._is_accept_pending = True
        elif self.dataset is not None:
            self._accept_table(self.dataset)
