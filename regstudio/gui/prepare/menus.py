"""Context menus for columns, and the preparation commands for the whole table."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QWidget

from regstudio.core import formatting
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.expressions import DATE_PARTS
from regstudio.data.formula.syntax import quote_name
from regstudio.data.steps import Step
from regstudio.engine.default_predictors import get_terms
from regstudio.engine.preprocessing.classes import MAX_CLASSES
from regstudio.engine.request import Request, get_role_columns, get_role_values
from regstudio.engine.roles import ROLES, Role
from regstudio.gui.prepare import dialogs, edits
from regstudio.gui.prepare.dialogs import RequestEdit, RequestEditDialog, make_step_edit
from regstudio.gui.prepare.order_dialog import make_order_dialog
from regstudio.gui.prepare.random_effects import iter_random_effect_choices
from regstudio.gui.prepare.series_dialog import make_series_dialog
from regstudio.gui.prepare.smooth_dialog import make_smooth_dialog
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.data_table import KIND_NAMES
from regstudio.gui.widgets.text import escape_mnemonics
from regstudio.session.target_type import with_target_transform

TRANSFORMS = {
    "log": "Logarithm",
    "log10": "Logarithm, base 10",
    "log1p": "Logarithm of 1 + x",
    "sqrt": "Square root",
    "boxcox": "Box-Cox",
    "yeojohnson": "Yeo-Johnson",
}
_SCALINGS = {"scale": "Standard scaling", "robust": "Robust scaling"}
_IMPUTATION_TITLES = {
    "median": "Fill with the median",
    "mean": "Fill with the mean",
    "mode": "Fill with the commonest value",
    "zero": "Fill with zero",
    "level": "Make them a level of their own",
}


def add_menu_item(
    menu: QMenu, text: str, callback: Callable[[], object], checked: bool | None = None
) -> QAction:
    action = menu.addAction(escape_mnemonics(text))
    action.triggered.connect(lambda: callback())
    action.setCheckable(checked is not None)
    action.setChecked(bool(checked))
    return action


def add_submenu(menu: QMenu, title: str) -> QMenu:
    submenu = QMenu(escape_mnemonics(title), menu)
    menu.addMenu(submenu)
    return submenu


def make_popup_menu(parent: QWidget) -> QMenu:
    menu = QMenu(parent)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return menu


class StepActions:
    """Builds the menu items and dialogs that edit the draft, given its prepared `table`."""

    def __init__(self, signals: SessionSignals, table: Dataset, parent: QWidget) -> None:
        self.signals, self.table, self.parent = signals, table, parent
        self.draft = signals.session.draft

    def open_filter_dialog(self, name: str | None = None) -> None:
        dialogs.make_filter_dialog(self.signals, self.table, name).open_with_parent(self.parent)

    def open_computed_dialog(self) -> None:
        dialogs.make_computed_dialog(self.signals, self.table).open_with_parent(self.parent)

    def open_interaction_dialog(self, name: str | None = None) -> None:
        dialogs.make_interaction_dialog(self.signals, self.table, name).open_with_parent(self.parent)

    def open_series_dialog(self, name: str | None = None) -> None:
        make_series_dialog(self.signals, self.table, name).open_with_parent(self.parent)

    def impute_all_missing(self) -> None:
        draft_preview = self.signals.session.draft_preview
        missing_counts = (
            dict(draft_preview.row_selection.missing_counts + draft_preview.row_selection.filled_counts)
            if draft_preview and draft_preview.row_selection
            else {}
        )
        role_columns = (self.draft.target, *get_role_columns(self.draft))
        columns = [
            column
            for name in missing_counts
            if name not in role_columns and (column := self.table.find_column(name))
        ]
        if not columns:
            return self.signals.status_reported.emit("No predictor has missing values")
        steps = [Step("impute", column.name, "level" if column.is_coded else "median") for column in columns]
        self.signals.session.submit_draft_edit("Fill missing values", make_step_edit(*steps))

    def add_multi_column_items(self, menu: QMenu, columns: Sequence[Column]) -> None:
        if len(columns) == 1:
            return self.add_column_items(menu, columns[0])
        names = [quote_name(column.name) for column in columns if column.name != self.draft.target]
        self._add_edit_item(menu, "Use as predictors", partial(edits.with_terms, table=self.table, add=names))
        self._add_edit_item(menu, "Leave out", partial(edits.with_terms, table=self.table, drop=names))
        pairwise_formula = f"({' + '.join(names)})^2"
        title = (
            f"Add {formatting.format_count(len(names) * (len(names) - 1) // 2, 'interaction')} between them"
        )
        self._add_edit_item(
            menu,
            title,
            lambda draft: edits.with_terms(
                draft, self.table, edits.expand_terms(pairwise_formula, self.table)
            ),
        )
        type_menu = add_submenu(menu, "Type")
        for kind, title in KIND_NAMES.items():
            add_menu_item(type_menu, title, partial(self._change_type, columns, kind))

    def add_column_items(self, menu: QMenu, column: Column) -> None:
        name, is_target = column.name, column.name == self.draft.target
        self._add_role_items(add_submenu(menu, "Role"), column)
        for choice in iter_random_effect_choices(self.draft, self.table, name):
            self._add_edit_item(menu, choice.title, choice.edit, "Change random effects", choice.is_checked)
        type_menu = add_submenu(menu, "Type")
        for kind, title in KIND_NAMES.items():
            add_menu_item(type_menu, title, partial(self._change_type, [column], kind), kind == column.kind)
        self._add_dialog_item(menu, "Rename…", dialogs.make_rename_dialog, column)
        menu.addSeparator()
        if column.kind == "numeric":
            self._add_transform_items(add_submenu(menu, "Transform"), name, is_target)
        if column.kind == "datetime":
            date_menu = add_submenu(menu, "Date parts")
            for part in DATE_PARTS:
                new_name, expression = f"{name} {part}", f"{part}({quote_name(name)})"
                edit = partial(edits.with_computed, table=self.table, name=new_name, expression=expression)
                self._add_edit_item(date_menu, part.capitalize(), edit, "Add a date part")
        preview = self.signals.session.draft_preview
        if column.kind == "datetime" or (preview and preview.series_summary):
            add_menu_item(menu, "Time-series terms…", partial(self.open_series_dialog, name))
        if column.is_coded:
            self._add_dialog_item(menu, "Reference level…", dialogs.make_reference_dialog, column)
        if column.kind == "categorical" and len(column.levels) <= MAX_CLASSES:
            self._add_dialog_item(
                menu, "Order the levels…", partial(make_order_dialog, table=self.table), column
            )
        if not is_target:
            self._add_predictor_items(menu, column)
        menu.addSeparator()
        add_menu_item(menu, "Filter rows…", partial(self.open_filter_dialog, name))
        add_menu_item(menu, "Computed column…", self.open_computed_dialog)

    def _add_role_items(self, menu: QMenu, column: Column) -> None:
        name, draft, term = column.name, self.draft, quote_name(column.name)
        is_predictor = term in get_terms(draft, self.table)

        def as_predictor(request: Request) -> Request:
            exclusive_roles = (role for role in ROLES if role.is_exclusive)
            return edits.with_terms(edits.without_role(request, name, exclusive_roles), self.table, [term])

        def as_unused(request: Request) -> Request:
            return edits.with_terms(edits.without_role(request, name), self.table, drop=[term])

        self._add_edit_item(
            menu, "Target", partial(edits.with_target, name=name), "Change target", name == draft.target
        )
        self._add_edit_item(menu, "Predictor", as_predictor, "Change role", is_predictor)
        menu.addSeparator()
        for role in ROLES:
            if edits.can_take_role(column, role):
                self._add_role_item(menu, role.menu_title, role, name)
                if role.field == "offset":
                    self._add_role_item(menu, "Exposure (its log as offset)", role, name, use_log=True)
        menu.addSeparator()
        is_unused = not (is_predictor or name in (draft.target, *get_role_columns(draft)))
        self._add_edit_item(menu, "Not used", as_unused, "Change role", is_unused)

    def _add_role_item(self, menu: QMenu, title: str, role: Role, name: str, use_log: bool = False) -> None:
        """Add an item that toggles `role` for the column `name`."""
        value = edits.format_role_value(role, name, use_log)
        has_role = value in get_role_values(self.draft, role)
        edit = (
            partial(edits.without_role_value, role=role, value=value)
            if has_role
            else partial(edits.with_role, role=role, name=name, use_log=use_log)
        )
        self._add_edit_item(menu, title, edit, "Change role", has_role)

    def _add_transform_items(self, menu: QMenu, name: str, is_target: bool) -> None:
        raw_term = quote_name(name)
        transformed_terms = {function: f"{function}({raw_term})" for function in TRANSFORMS | _SCALINGS}
        terms = get_terms(self.draft, self.table)
        for function, title in ({"": "None"} | TRANSFORMS | ({} if is_target else _SCALINGS)).items():
            edit: RequestEdit
            if is_target:
                edit = partial(with_target_transform, transform=function or None, table=self.table)
                checked = function == (self.draft.target_transform or "")
            else:
                term = transformed_terms.get(function, raw_term)
                edit = partial(
                    edits.with_terms,
                    table=self.table,
                    add=[term],
                    drop=[raw_term, *transformed_terms.values()],
                )
                checked = term in terms
            self._add_edit_item(menu, title, edit, "Transform", checked)

    def _add_predictor_items(self, menu: QMenu, column: Column) -> None:
        if column.is_coded:
            self._add_dialog_item(menu, "Pool rare levels…", dialogs.make_pool_dialog, column)
        else:
            self._add_dialog_item(menu, "Smooth curve…", make_smooth_dialog, self.table, column)
            self._add_dialog_item(menu, "Powers…", dialogs.make_expansion_dialog, self.table, column, "poly")
            self._add_dialog_item(
                menu, "Spline…", dialogs.make_expansion_dialog, self.table, column, "spline"
            )
            self._add_dialog_item(menu, "Clip extreme values…", dialogs.make_clip_dialog, column)
        add_menu_item(menu, "Interaction…", partial(self.open_interaction_dialog, column.name))
        imputation_menu = add_submenu(menu, "Missing values")
        indices = [
            index
            for index, step in enumerate(self.draft.steps)
            if (step.kind, step.column) == ("impute", column.name)
        ]
        current_method = self.draft.steps[indices[0]].value if indices else None
        self._add_edit_item(
            imputation_menu,
            "As set under Incomplete rows",
            partial(edits.with_imputation, name=column.name),
            checked=not indices,
        )
        for method in ("mode", "level") if column.is_coded else ("median", "mean", "mode", "zero"):
            edit = partial(edits.with_imputation, name=column.name, method=method)
            self._add_edit_item(
                imputation_menu,
                _IMPUTATION_TITLES[method],
                edit,
                "Fill missing values",
                method == current_method,
            )

    def _change_type(self, columns: Sequence[Column], kind: str) -> None:
        """Add a type step for each of `columns`, and report the values that it makes missing."""
        signals = self.signals

        def report_lost_values() -> None:
            assert signals.session.draft_preview is not None
            table = signals.session.draft_preview.table
            losses = [
                f"{formatting.format_count(lost_count, 'value')} of '{column.name}'"
                for column in columns
                if (lost_count := table[column.name].missing_count - column.missing_count) > 0
            ]
            if losses:
                signals.error_reported.emit(
                    f"{formatting.format_list(losses)} could not take the type {KIND_NAMES[kind]} "
                    "and became missing. Undo reverses the change."
                )

        edit = make_step_edit(*(Step("type", column.name, kind) for column in columns))
        signals.session.submit_draft_edit("Change type", edit, on_done=report_lost_values)

    def _add_edit_item(
        self, menu: QMenu, text: str, edit: RequestEdit, label: str = "", checked: bool | None = None
    ) -> None:
        add_menu_item(
            menu, text, partial(self.signals.session.submit_draft_edit, label or text, edit), checked
        )

    def _add_dialog_item(
        self, menu: QMenu, text: str, make_dialog: Callable[..., RequestEditDialog], *arguments: object
    ) -> None:
        add_menu_item(menu, text, lambda: make_dialog(self.signals, *arguments).open_with_parent(self.parent))
