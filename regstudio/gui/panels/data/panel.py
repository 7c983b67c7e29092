"""The left panel: the file, the rows in use, the target, the predictors and their preparation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QLineEdit, QMenu, QSizePolicy, QWidget

from regstudio.core import formatting
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.syntax import quote_name
from regstudio.engine.default_predictors import get_default_predictors
from regstudio.engine.preprocessing.classes import (
    MAX_CLASSES,
    infer_multiclass_type,
    list_present_levels,
    order_classes,
)
from regstudio.engine.preprocessing.counts import has_only_counts
from regstudio.engine.preprocessing.target import infer_request_target_type
from regstudio.engine.request import Request, has_intercept
from regstudio.gui import theme
from regstudio.gui.dialogs.table_import import show_read_options
from regstudio.gui.panels.data.column_list import ColumnList, TermEntry, build_entries
from regstudio.gui.panels.data.formula_box import FormulaBox
from regstudio.gui.panels.data.prepare_section import PrepareSection
from regstudio.gui.panels.data.role_list import RoleList
from regstudio.gui.panels.data.row_usage import RowUsage
from regstudio.gui.panels.data.survival_controls import SurvivalControls
from regstudio.gui.prepare import edits
from regstudio.gui.prepare.menus import TRANSFORMS, StepActions, make_popup_menu
from regstudio.gui.prepare.order_dialog import make_order_dialog
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import Banner
from regstudio.gui.widgets.controls import ComboBox, make_button, make_icon_button
from regstudio.gui.widgets.layout import (
    CollapsibleSection,
    make_hbox,
    make_scroll_area,
    make_separator,
    make_vbox,
)
from regstudio.gui.widgets.panel import Panel
from regstudio.gui.widgets.text import ElidedLabel, escape_mnemonics, format_tooltip, make_label
from regstudio.models.tags import MULTICLASS_TYPES, TargetType
from regstudio.session.draft_preview import DraftPreview, without_model
from regstudio.session.target_type import adapt_to_target, with_target_type

_MIN_HEIGHT = 480
_MIN_COLUMNS_FOR_SEARCH = 14
_ORDER_TEXT_WIDTH = 200
_PROBE_ROW_COUNT = 1_000
_TARGET_TYPES = (
    ("Amount", "continuous"),
    ("Count", "count"),
    ("Yes/no", "binary"),
    ("Ordered", "ordered"),
    ("Category", "category"),
    ("Time to an event", "survival"),
)
_TABLE_COMMANDS: dict[str, Callable[[StepActions], None]] = {
    "Filter rows…": StepActions.open_filter_dialog,
    "Computed column…": StepActions.open_computed_dialog,
    "Interaction…": StepActions.open_interaction_dialog,
    "Fill all missing predictors": StepActions.impute_all_missing,
}


class DataPanel(Panel):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals, signals.project_changed, signals.draft_preview_changed)
        self._cache_key: object = None
        self._content = QWidget()
        self._build_source()
        self._build_target()
        self._build_predictors()
        add_menu = QMenu(self)
        for title, command in _TABLE_COMMANDS.items():
            action = QAction(title, self)
            action.triggered.connect(partial(self._run_step_command, command))
            self.addAction(action)
            add_menu.addAction(action)
        self.roles, self.error_banner = RoleList(self.session), Banner()
        self.formula, self.prepare_form = FormulaBox(signals), PrepareSection(signals, add_menu)
        self.series_label = make_label(role="small", wrap=True)
        self.series_button = make_button(
            "Time-series terms…",
            partial(self._run_step_command, StepActions.open_series_dialog),
            "link",
            tooltip="Add a trend, a season, lags, differences or rolling means.",
        )
        self.formula_section = CollapsibleSection("Formula", self.formula)
        self.prepare_section = CollapsibleSection("Prepare", self.prepare_form)
        footer = QWidget()
        make_vbox(
            self.error_banner,
            self.roles,
            make_vbox(self.series_label, make_hbox(self.series_button, None), spacing=0),
            make_separator(),
            make_vbox(self.formula_section, self.prepare_section, spacing=theme.XS),
            parent=footer,
        )
        # A sibling of the predictor list, so that neither scrolls inside the other.
        self._scroll_area = make_scroll_area(footer, fits_content=True)
        make_vbox(
            make_vbox(
                self.name_label,
                self.size_label,
                self.row_usage,
                make_hbox(self.notes_button, None),
                spacing=2,
            ),
            make_separator(),
            make_hbox(make_label("Target", "strong"), None, self.transform_label),
            make_hbox((self.target, 1), self.target_button, spacing=theme.XS),
            self.target_type,
            self.order_button,
            self.survival,
            self.retransform,
            make_hbox(
                make_label("Predictors", "strong"),
                self.count_label,
                None,
                self.all_button,
                self.none_button,
                spacing=theme.XS,
            ),
            self.search_edit,
            self.no_match_label,
            (self.predictors, 1),
            self._scroll_area,
            margin=theme.M,
            parent=self._content,
        )
        make_vbox(self._content, parent=self)
        # Overrides the layout's minimum, which counts every optional control until the first refresh.
        self.setMinimumHeight(_MIN_HEIGHT)
        for section in (self.formula_section, self.prepare_section):
            section.header.clicked.connect(partial(self._scroll_to_section, section))
        signals.opened.connect(self.search_edit.clear)
        signals.project_changed.connect(self._enable_actions)
        self._enable_actions()

    def _build_source(self) -> None:
        self.name_label, self.size_label = ElidedLabel(role="heading"), make_label(role="muted")
        self.row_usage = RowUsage(self.session)
        self.notes_button = make_button(
            "", lambda: show_read_options(self.signals, self), "link", icon="info"
        )

    def _build_target(self) -> None:
        self.target = ComboBox(name="Target")
        self.target.setPlaceholderText("Choose a column")
        self.target.setToolTip(format_tooltip("The column to explain or predict."))
        self.target.value_selected.connect(self._set_target)
        self.survival = SurvivalControls(self.session)
        self.target_type = ComboBox(name="Target type")
        self.target_type.setToolTip(
            format_tooltip("The target's type selects the default model, the scores and the plots.")
        )
        self.target_type.value_selected.connect(self._set_target_type)
        self.order_button = make_button("", self._open_order_dialog, "link")
        self.order_button.setAccessibleName("Order the levels")
        # A long list of levels must not widen the panel.
        self.order_button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.order_button.setStyleSheet("text-align: left")
        self.target_button = make_icon_button(
            "more", "Transform, rename or retype the target", self._show_target_menu
        )
        self.transform_label = make_label(role="small")
        self.transform_label.setToolTip(
            format_tooltip("Predictions and scores are given back in the target's own units.")
        )
        self.retransform = ComboBox(
            (("Predict the mean", "mean"), ("Predict the median", "median")), name="Retransformation"
        )
        self.retransform.setToolTip(
            format_tooltip(
                "Means add up to the right total. The median is the typical row, and is usually lower."
            )
        )
        self.retransform.value_selected.connect(
            lambda value: self._edit_draft("Change retransformation", replace(self.draft, retransform=value))
        )

    def _build_predictors(self) -> None:
        self.count_label = make_label(role="small")
        self.all_button = make_button(
            "All", partial(self._set_all_checked, True), "link", tooltip="Tick every usable column."
        )
        self.none_button = make_button(
            "None", partial(self._set_all_checked, False), "link", tooltip="Untick all of these."
        )
        self.search_edit = QLineEdit(placeholderText="Search columns", clearButtonEnabled=True)
        self.search_edit.setAccessibleName("Search columns")
        self.search_edit.textChanged.connect(self.schedule_refresh)
        self.no_match_label = make_label("No column matches.", "muted")
        self.no_match_label.hide()
        self.predictors = ColumnList()
        self.predictors.check_requested.connect(self._set_checked)
        self.predictors.menu_requested.connect(self._show_menu)

    @property
    def draft(self) -> Request:
        return self.session.draft

    def refresh_view(self) -> None:
        dataset, draft_preview, draft = self.session.dataset, self.session.draft_preview, self.draft
        self._content.setVisible(dataset is not None)
        self._content.setEnabled(draft_preview is not None)
        if dataset is None:
            self._cache_key = None
            return
        # Refreshing thousands of columns is slow, so skip it if only runs or model parameters changed.
        cache_key = (
            dataset,
            draft_preview,
            without_model(draft),
            has_intercept(draft),
            self.search_edit.text(),
        )
        if cache_key == self._cache_key:
            return
        self._cache_key = cache_key
        table = draft_preview.table if draft_preview else dataset
        self._show_source(dataset, table)
        self.row_usage.show_request(draft, draft_preview)
        self.target.set_options(
            (column.name, column.name)
            for column in table.columns
            if _can_be_target(column) or column.name == draft.target
        )
        self.target.set_value(draft.target)
        self._show_target_type(table)
        self.survival.show_request(draft, draft_preview)
        self.target_button.setEnabled(bool(draft.target))
        self.transform_label.setText(TRANSFORMS.get(draft.target_transform or "", ""))
        self.retransform.set_value(draft.retransform)
        self.retransform.setVisible(bool(draft.target_transform))
        entries, query = build_entries(draft, table), self.search_edit.text().casefold().strip()
        self.count_label.setText(f"{sum(entry.is_checked for entry in entries):,} of {len(entries):,}")
        self.search_edit.setVisible(len(entries) >= _MIN_COLUMNS_FOR_SEARCH or bool(query))
        self.predictors.set_entries([entry for entry in entries if query in entry.title.casefold()])
        self.no_match_label.setVisible(bool(query) and not self.predictors.entries)
        self.formula.show_request(draft, table)
        self.roles.show_request(draft)
        self._show_series(draft_preview)
        self.prepare_form.show_request(draft, draft_preview.failed_step_index if draft_preview else None)
        self.prepare_section.set_title(
            f"Prepare · {formatting.format_count(len(draft.steps), 'step')}" if draft.steps else "Prepare"
        )
        if draft_preview is None or draft_preview.is_current_for(dataset, draft):
            self._show_error(draft_preview)

    def _show_series(self, draft_preview: DraftPreview | None) -> None:
        summary = draft_preview.series_summary if draft_preview else None
        for widget in (self.series_label, self.series_button):
            widget.setVisible(summary is not None)
        if summary:
            self.series_label.setText(summary.describe_briefly())
            self.series_label.setToolTip(format_tooltip(summary.describe()))

    def _show_target_type(self, table: Dataset) -> None:
        column = table.find_column(self.draft.target)
        self.target_type.setVisible(column is not None)
        is_count = self.draft.target_type == "count"
        target_type = "count" if is_count else infer_request_target_type(self.draft, table)
        possible_types = {target_type, *_list_possible_types(column, table)} if column else set()
        self.target_type.set_options(option for option in _TARGET_TYPES if option[1] in possible_types)
        self.target_type.set_value(target_type)
        self.order_button.setVisible(column is not None and target_type == "ordered" and column.is_coded)
        if column and column.is_coded and target_type == "ordered":
            text = " < ".join(_find_target_order(column, table) or ())
            elided = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, _ORDER_TEXT_WIDTH)
            self.order_button.setText(escape_mnemonics(elided) or "Order the levels…")
            self.order_button.setToolTip(format_tooltip(f"Click to change the order. {text}"))

    def _open_order_dialog(self) -> None:
        if (preview := self.session.draft_preview) and (
            column := preview.table.find_column(self.draft.target)
        ):
            make_order_dialog(self.signals, column, preview.table).open_with_parent(self)

    def _set_target(self, name: str) -> None:
        if draft_preview := self.session.draft_preview:
            draft = adapt_to_target(edits.with_target(self.draft, name), self.draft, draft_preview.table)
            self._edit_draft("Change target", draft)

    def _set_target_type(self, target_type: TargetType | Literal["count"]) -> None:
        if draft_preview := self.session.draft_preview:
            self._edit_draft(
                "Change target type", with_target_type(self.draft, target_type, draft_preview.table)
            )
            table, column = draft_preview.table, draft_preview.table.find_column(self.draft.target)
            if (
                target_type == "ordered"
                and column
                and column.is_coded
                and not _find_target_order(column, table)
            ):
                self._open_order_dialog()

    def _show_source(self, dataset: Dataset, table: Dataset) -> None:
        self.name_label.setText(dataset.source.name)
        sizes = (
            formatting.format_count(table.row_count, "row"),
            formatting.format_count(len(table.columns), "column"),
        )
        self.size_label.setText(" · ".join(sizes))
        self.notes_button.setText(f"{formatting.format_count(len(dataset.notes), 'note')} on reading")
        self.notes_button.setVisible(bool(dataset.notes))

    def _show_error(self, draft_preview: DraftPreview | None) -> None:
        error_message = draft_preview.error_message if draft_preview and self.draft.target else None
        if draft_preview and error_message and draft_preview.error_code == "ambiguous_data":
            resolve_action = ("Choose", lambda: show_read_options(self.signals, self))
            return self.error_banner.show_message(error_message, "warning", resolve_action)
        self.error_banner.show_message(error_message, "warning")

    def _scroll_to_section(self, section: CollapsibleSection, is_expanded: bool = True) -> None:
        # Delayed until the layout has resized the expanded section.
        QTimer.singleShot(20, self, lambda: self._scroll_area.ensureWidgetVisible(section, 0, theme.S))

    def _enable_actions(self) -> None:
        for action in self.actions():
            action.setEnabled(self.session.dataset is not None)

    def _edit_draft(self, label: str, draft: Request) -> None:
        self.session.edit_draft(label, draft)

    def _set_checked(self, entries: Sequence[TermEntry], is_checked: bool) -> None:
        if draft_preview := self.session.draft_preview:
            terms = [entry.term for entry in entries]
            added, dropped = (terms, []) if is_checked else ([], terms)
            self._edit_draft(
                "Change predictors", edits.with_terms(self.draft, draft_preview.table, added, dropped)
            )

    def _set_all_checked(self, is_checked: bool) -> None:
        if draft_preview := self.session.draft_preview:
            usable_terms = set(map(quote_name, get_default_predictors(self.draft, draft_preview.table)))
            self._set_checked(
                [entry for entry in self.predictors.entries if entry.term in usable_terms or not is_checked],
                is_checked,
            )

    def _run_step_command(self, command: Callable[[StepActions], None], checked: bool = False) -> None:
        if draft_preview := self.session.draft_preview:
            command(StepActions(self.signals, draft_preview.table, self))

    def _show_menu(self, columns: Sequence[Column], position: QPoint) -> None:
        menu = make_popup_menu(self)
        self._run_step_command(lambda step_actions: step_actions.add_multi_column_items(menu, columns))
        menu.popup(position)

    def _show_target_menu(self) -> None:
        if self.session.draft_preview and (
            target := self.session.draft_preview.table.find_column(self.draft.target)
        ):
            self._show_menu([target], self.target_button.mapToGlobal(self.target_button.rect().bottomLeft()))


def _can_be_target(column: Column) -> bool:
    return column.kind == "numeric" or (
        column.kind == "categorical" and 2 <= len(column.levels) <= MAX_CLASSES
    )


def _list_possible_types(column: Column, table: Dataset) -> tuple[str, ...]:
    if column.is_coded:
        return MULTICLASS_TYPES if infer_multiclass_type(column, table.kept_mask) else ("binary",)
    values = column.values[:_PROBE_ROW_COUNT]
    value_count = len(np.unique(values[~np.isnan(values)]))
    # Later rows can hold further classes.
    can_have_classes = value_count <= MAX_CLASSES and (value_count > 2 or column.row_count > len(values))
    return (
        "continuous",
        "survival",
        *(("count",) if has_only_counts(values) else ()),
        *(("binary",) if value_count <= 2 else ()),
        *(MULTICLASS_TYPES if can_have_classes else ()),
    )


def _find_target_order(column: Column, table: Dataset) -> tuple[str, ...] | None:
    return order_classes(column, list_present_levels(column, table.kept_mask))
