"""The data panel's list of the columns that have a role."""

from functools import partial

from PySide6.QtWidgets import QMenu, QToolButton, QWidget

from regstudio.engine.request import Request, get_role_values
from regstudio.engine.roles import ROLES, Role
from regstudio.gui import theme
from regstudio.gui.prepare import edits
from regstudio.gui.prepare.menus import add_menu_item, add_submenu, make_popup_menu
from regstudio.gui.prepare.random_effects import describe_subject
from regstudio.gui.widgets.controls import make_button, make_icon_button
from regstudio.gui.widgets.layout import clear_layout, make_hbox, make_vbox
from regstudio.gui.widgets.text import ElidedLabel, format_tooltip, make_label
from regstudio.session.session import Session

_MAX_MENU_COLUMNS = 200


class RoleList(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        # By the role's field and its value.
        self.remove_buttons: dict[tuple[str, str], QToolButton] = {}
        self._random_terms = Request().random_terms
        self.add_button = make_button(
            "Add",
            self._show_add_menu,
            "link",
            tooltip="Use a column as weights, to order the rows, to fit one model per level, and more.",
        )
        self.add_button.setAccessibleName("Add a role")
        self._rows_layout = make_vbox(spacing=0)
        header = make_hbox(make_label("Roles", "strong"), None, self.add_button)
        make_vbox(header, self._rows_layout, spacing=0, parent=self)

    def show_request(self, draft: Request) -> None:
        entries = [(role, value) for role in ROLES for value in get_role_values(draft, role)]
        has_same_roles = [(role.field, value) for role, value in entries] == list(self.remove_buttons)
        if has_same_roles and draft.random_terms == self._random_terms:
            return
        self._random_terms = draft.random_terms
        clear_layout(self._rows_layout)
        self.remove_buttons = {}
        for role, value in entries:
            role_label, value_label = make_label(role.label, "muted"), ElidedLabel()
            role_label.setToolTip(format_tooltip(role.tooltip))
            text = describe_subject(draft, value) if role.is_random else value
            value_label.setText(text.replace("`", "") if role.is_expression else text)
            remove = partial(edits.without_role_value, role=role, value=value)
            button = self.remove_buttons[role.field, value] = make_icon_button(
                "close",
                f"Remove the role {role.label} from {value}",
                partial(self._session.submit_draft_edit, "Remove role", remove),
            )
            self._rows_layout.addLayout(make_hbox(role_label, (value_label, 1), button, spacing=theme.S))

    def _show_add_menu(self) -> None:
        menu = make_popup_menu(self)
        for role in ROLES:
            self._add_role_submenu(menu, role)
        menu.popup(self.add_button.mapToGlobal(self.add_button.rect().bottomLeft()))

    def _add_role_submenu(self, menu: QMenu, role: Role) -> None:
        session = self._session
        columns = session.draft_preview.table.columns if session.draft_preview else ()
        names = [
            column.name
            for column in columns
            if column.name != session.draft.target and edits.can_take_role(column, role)
        ]
        submenu = add_submenu(menu, role.menu_title)
        submenu.setEnabled(bool(names))
        for name in names[:_MAX_MENU_COLUMNS]:
            edit = partial(edits.with_role, role=role, name=name)
            add_menu_item(submenu, name, partial(session.submit_draft_edit, "Change role", edit))
        if len(names) > _MAX_MENU_COLUMNS:
            submenu.addAction("For other columns, use the column's own menu").setEnabled(False)
