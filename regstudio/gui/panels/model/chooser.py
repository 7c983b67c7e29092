"""The searchable list of models, grouped by family."""

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QColor, QIcon
from PySide6.QtWidgets import QLineEdit, QListWidget, QListWidgetItem

from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.controls import make_button
from regstudio.gui.widgets.layout import make_hbox, make_vbox
from regstudio.gui.widgets.panel import Panel
from regstudio.gui.widgets.text import format_tooltip, make_label, set_role
from regstudio.models.registry import get_model, list_models
from regstudio.models.search import get_binary_name, search_models
from regstudio.session.draft import find_incompatibility, with_model
from regstudio.session.survival import with_survival_columns, with_survival_target

_ID_ROLE = Qt.ItemDataRole.UserRole


class ModelChooser(Panel):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(
            signals, signals.project_changed, signals.draft_preview_changed, signals.theme_changed
        )
        self.search_edit = QLineEdit(placeholderText="Search models", clearButtonEnabled=True)
        self.search_edit.setAccessibleName("Search models")
        theme.set_icon(
            self.search_edit.addAction(QIcon(), QLineEdit.ActionPosition.LeadingPosition), "search"
        )
        self.list_widget = QListWidget()
        self.list_widget.setAccessibleName("Models")
        set_role(self.list_widget, "compact")
        self.items: dict[str, QListWidgetItem] = {}
        self._family_items: dict[str, QListWidgetItem] = {}
        self._style_key: object = None
        # The models that cannot fit the data. A search or `incompatible_button` shows them.
        self._incompatible_models: set[str] = set()
        self.incompatible_button = make_button(
            "", self._filter_models, "link", tooltip="Hover over a greyed model to see why it does not apply."
        )
        self.incompatible_button.setCheckable(True)
        self.no_match_label = make_label(role="muted", wrap=True)
        for spec in list_models():
            if spec.family not in self._family_items:
                self._family_items[spec.family] = self._add_family_item(spec.family)
            self.items[spec.id] = QListWidgetItem(f"  {spec.name}", self.list_widget)
            self.items[spec.id].setData(_ID_ROLE, spec.id)
        make_vbox(
            make_hbox(make_label("Model", "heading"), (self.search_edit, 1), spacing=theme.M),
            self.no_match_label,
            (self.list_widget, 1),
            make_hbox(self.incompatible_button, None),
            spacing=theme.XS,
            parent=self,
        )
        self.search_edit.textChanged.connect(self._filter_models)
        self.search_edit.returnPressed.connect(self._select_first_match)
        self.list_widget.currentItemChanged.connect(self._on_item_changed)
        self.list_widget.itemActivated.connect(lambda: signals.command_requested.emit("fit"))

    def refresh_view(self) -> None:
        draft, draft_preview, colors = self.session.draft, self.session.draft_preview, theme.get_colors()
        if self.list_widget.currentItem() is not self.items[draft.model]:
            with QSignalBlocker(self.list_widget):
                self.list_widget.setCurrentItem(self.items[draft.model])
            self.list_widget.scrollToItem(self.items[draft.model], QListWidget.ScrollHint.PositionAtCenter)
        reasons = [find_incompatibility(get_model(model), draft, draft_preview) for model in self.items]
        is_binary = bool(draft_preview and draft_preview.is_binary_target)
        target_type = draft_preview.target_type if draft_preview else "continuous"
        if (style_key := (reasons, colors, target_type, draft.model)) == self._style_key:
            return
        self._style_key = style_key
        self._incompatible_models = {
            model
            for model, reason in zip(self.items, reasons, strict=True)
            if reason and model != draft.model
        }
        for model, item in self.items.items():
            spec = get_model(model)
            name = (
                spec.get_display_name("survival", {})
                if draft.event and spec.family == "Baseline"
                else spec.name
            )
            item.setText(f"  {get_binary_name(spec) if is_binary else name}")
        self._filter_models()
        self.list_widget.scrollToItem(self.items[draft.model])
        for family in self._family_items.values():
            family.setForeground(QColor(colors.soft_text))
        for (model, item), reason in zip(self.items.items(), reasons, strict=True):
            item.setForeground(QColor(colors.faint_text if reason else colors.text))
            item.setToolTip(format_tooltip(reason or get_model(model).description))

    def _add_family_item(self, name: str) -> QListWidgetItem:
        item, font = QListWidgetItem(name.upper(), self.list_widget), self.font()
        item.setFlags(Qt.ItemFlag.NoItemFlags)
        font.setPixelSize(10)
        font.setBold(True)
        font.setLetterSpacing(font.SpacingType.AbsoluteSpacing, 0.6)
        item.setFont(font)
        item.setTextAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignBottom)
        return item

    def _filter_models(self) -> None:
        """Show the search's matches, or without a search the models that apply to the data."""
        query, hidden_models = self.search_edit.text().strip(), self._incompatible_models
        is_expanded = self.incompatible_button.isChecked()
        if query:
            matches = search_models(query)
        else:
            matches = [model for model in self.items if is_expanded or model not in hidden_models]
        with QSignalBlocker(self.list_widget):
            for model, item in self.items.items():
                item.setHidden(model not in matches)
            for name, family in self._family_items.items():
                family.setHidden(not any(get_model(model).family == name for model in matches))
        self.no_match_label.setText(f"No model matches '{query}'. Try another name, such as logistic.")
        self.no_match_label.setVisible(not matches)
        verb = "does" if len(hidden_models) == 1 else "do"
        self.incompatible_button.setText(
            f"{'Hide' if is_expanded else 'Show'} {len(hidden_models)} that {verb} not apply"
        )
        self.incompatible_button.setVisible(bool(hidden_models) and not query)
        self.list_widget.scrollToItem(self.list_widget.currentItem())

    def _select_first_match(self) -> None:
        query = self.search_edit.text().strip()
        if query and (matches := search_models(query)):
            self.list_widget.setCurrentItem(self.items[matches[0]])
            self.search_edit.clear()

    def _on_item_changed(self, item: QListWidgetItem | None) -> None:
        session = self.session
        if item and (model := item.data(_ID_ROLE)) and model != session.draft.model:
            draft = with_model(
                session.draft, model, bool(session.draft_preview and session.draft_preview.has_classes)
            )
            if get_model(model).tags.target_types == ("survival",) and (preview := session.draft_preview):
                suggestion = preview.survival_options.suggestion
                draft = (
                    with_survival_columns(draft, suggestion)
                    if suggestion
                    else with_survival_target(draft, preview.table)
                )
            session.edit_draft("Choose a model", draft, merge_key=self)
