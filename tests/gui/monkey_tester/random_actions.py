"""The actions that are chosen at random, whatever the state of the window."""

import pandas as pd
from PySide6.QtWidgets import (
    QAbstractButton,
    QComboBox,
    QDialog,
    QFileDialog,
    QLineEdit,
    QMenu,
    QMessageBox,
    QPushButton,
)

from regstudio.data.pandas_conversion import to_frame
from regstudio.data.samples import SAMPLES
from regstudio.gui.actions import COMMANDS, TABS
from regstudio.gui.panels.data.role_list import RoleList
from regstudio.gui.panels.result.checks_card import ChecksCard
from regstudio.gui.suggestion_card import SuggestionCard
from regstudio.gui.widgets.banner import Banner
from regstudio.gui.widgets.controls import PillBar
from regstudio.gui.widgets.layout import CollapsibleSection
from tests.gui.input_events import choose_model
from tests.gui.monkey_tester.consistency_checks import check_round_trip
from tests.gui.monkey_tester.window_driver import FIT_CPU_SECONDS, is_primary

# How often each command is chosen. The rest have a weight of 1.
_COMMAND_WEIGHTS = {
    "fit": 22,
    "undo": 8,
    "redo": 4,
    "cancel": 4,
    "tune": 3,
    "open": 1,
    "exclude_selection": 4,
}
_COMMAND_WEIGHTS |= {f"tab_{name}": 5 for name in TABS} | {
    "compare_tuned": 0.2,
    "manual": 0.1,
    "about": 0.1,
    "quit": 0,
}
_COMMAND_WEIGHTS |= {
    "sides": 0.3,
    "close": 0.4,
    "preferences": 0.3,
    "reload": 2,
    "reading_options": 2,
    "report": 3,
}
# How often each action of `RandomActions` is chosen while a table is open and no popup is.
_ACTION_WEIGHTS = {
    "activate_workspace_control": 20,
    "trigger_random_command": 15,
    "select_model": 8,
    "select_section": 6,
    "change_side_option": 4,
    "open_column_menu": 4,
    "use_page": 6,
    "assign_roles": 7,
    "open_button_menu": 3,
    "edit_formula": 4,
    "visit_sections": 3,
    "select_target": 2,
    "apply_suggested_fix": 2,
    "open_sample": 5,
    "open_file": 3,
    "open_next_file": 2,
    "change_read_options": 1,
    "check_saved_project": 2,
    "expand_section": 1,
    "switch_theme": 0.5,
    "resize_window": 0.5,
}


class RandomActions:
    """`models` limits the ids of the models to select, unless it is None."""

    def __init__(self, driver, models, check_consistency):
        self.driver, self.models, self._check_consistency = driver, models, check_consistency
        self.window, self.session = driver.window, driver.session
        self.rng, self.widget_input = driver.rng, driver.widget_input

    def run_random_action(self):
        popup, draw = self.driver.find_active_popup(), self.rng.random()
        if isinstance(popup, QMenu):
            self.driver.trigger_menu_action(popup)
        elif isinstance(popup, QFileDialog):
            self.driver.accept_file_dialog(popup)
        elif popup and draw < 0.15:
            self.driver.log_action("dismiss", type(popup).__name__)
            popup.close()
        elif popup and (draw < 0.5 or isinstance(popup, QMessageBox)):
            self.driver.confirm_dialog(popup)
        elif popup:
            self.driver.activate_random_control(popup)
        elif self.session.dataset is None:
            self.driver.trigger_command("open") if draw < 0.8 else self.driver.activate_random_control(
                self.window
            )
        elif draw < 0.4 and self.session.draft_preview and self.session.draft_preview.error_message:
            self.restore_valid_draft()
        else:
            getattr(self, self.rng.choices(list(_ACTION_WEIGHTS), list(_ACTION_WEIGHTS.values()))[0])()

    def trigger_random_command(self):
        names = [command.id for command in COMMANDS if self.window.commands[command.id].isEnabled()]
        self.driver.trigger_command(
            self.rng.choices(names, [_COMMAND_WEIGHTS.get(name, 1) for name in names])[0]
        )

    def restore_valid_draft(self):
        """Restore a valid draft, since an invalid one leaves few actions to test."""
        while (
            self.session.draft_preview
            and self.session.draft_preview.error_message
            and self.session.history.undo_label
        ):
            self.driver.trigger_command("undo")
            self.driver.wait_until_idle()
        if self.session.draft_preview and self.session.draft_preview.error_message:
            self.open_file()

    def open_sample(self):
        sample_id = self.widget_input.choose_least_used(
            [sample.id for sample in SAMPLES if sample.id != "doctor_visits"]
        )
        self.driver.open_sample(sample_id)
        self._fit_when_idle()

    def open_file(self):
        self.driver.trigger_command("open")
        self.driver.discard_changes()
        if isinstance(dialog := self.driver.find_active_popup(), QFileDialog):
            self.driver.accept_file_dialog(dialog)
            self.driver.wait_until_idle()
            self.driver.discard_changes()
            self._complete_dialog()
            self._fit_when_idle()

    def open_next_file(self):
        """Write a later version of the open table, and check the run on it or reuse the analysis."""
        frame = to_frame(self.session.dataset)
        frame = frame.sample(min(len(frame), 80), replace=True, random_state=self.rng.randrange(100))
        for name in frame.select_dtypes("float"):
            frame[name] *= 1.05
        for name in frame.select_dtypes("datetime"):
            frame[name] += pd.DateOffset(years=2)
        frame.to_csv(path := self.driver.directory / f"next {self.rng.randrange(3)}.csv", index=False)
        self.driver.trigger_command(self.rng.choice(["evaluate", "evaluate", "open"]))
        if isinstance(dialog := self.driver.find_active_popup(), QFileDialog):
            self.driver.accept_file_dialog(dialog, path)
            self.driver.wait_until_idle(FIT_CPU_SECONDS)

    def change_read_options(self):
        self.driver.trigger_command("reading_options")
        self._complete_dialog()

    def _complete_dialog(self):
        """Change up to 3 controls of the open dialog, if there is one, and confirm it."""
        for remaining_count in reversed(range(self.rng.randint(1, 4))):
            self.driver.wait_until_idle()
            dialog = self.driver.find_active_popup()
            if not isinstance(dialog, QDialog) or isinstance(dialog, QFileDialog):
                return
            if remaining_count:
                self.driver.activate_random_control(
                    dialog, self.rng.choice([QComboBox, QComboBox, QAbstractButton])
                )
            else:
                self.driver.confirm_dialog(dialog)

    def _fit_when_idle(self):
        self.driver.wait_until_idle()
        if not self.driver.find_active_popup():
            self.driver.trigger_command("fit")
            self.driver.wait_until_idle(FIT_CPU_SECONDS)
            self._check_consistency()

    def switch_theme(self):
        self.driver.log_action("theme")
        self.window.theme_actions[self.rng.choice(["light", "dark"])].trigger()

    def resize_window(self):
        self.driver.log_action("resize")
        self.window.resize(*self.rng.choice([(1280, 720), (1000, 600), (1700, 950)]))

    def select_model(self):
        chooser = self.window.workspace.model_panel.chooser
        if not chooser.isVisible():
            return self.driver.trigger_command("sides")
        chooser.search_edit.clear()
        listed_ids = [model_id for model_id, item in chooser.items.items() if not item.isHidden()]
        model_ids = [model_id for model_id in listed_ids if not self.models or model_id in self.models]
        if not model_ids:
            return
        self.driver.log_action("model", model_id := self.widget_input.choose_least_used(model_ids))
        choose_model(self.window, model_id)
        if (draw := self.rng.random()) < 0.8:
            self.driver.trigger_command("fit") if draw < 0.3 else self._fit_when_idle()

    def visit_sections(self):
        """Visit every section of one tab, waiting for each to finish loading."""
        self.driver.trigger_command(
            self.rng.choice(["fit", "fit", "fit", "tab_predict", "tab_predict", "tab_explore", "tab_compare"])
        )
        self.driver.wait_until_idle()
        for pill_bar in self.window.workspace.tabs.currentWidget().findChildren(PillBar)[:1]:
            for key in list(pill_bar.buttons):
                if key in pill_bar.buttons and not self.driver.find_active_popup():
                    self.driver.click_random_button([pill_bar.buttons[key]])
                    self._check_consistency()

    def use_page(self):
        """Open a section of a tab, change some of its controls, and press its primary button, if any."""
        self.driver.trigger_command(self.rng.choice(["tab_result", "tab_predict", "tab_predict"]))
        self.driver.wait_until_idle()
        page = self.window.workspace.tabs.currentWidget()
        for pill_bar in page.findChildren(PillBar)[:1]:
            self.driver.click_random_button(pill_bar.buttons.values())
        for _ in range(self.rng.randrange(4)):
            self.driver.wait_until_idle()
            if self.driver.find_active_popup():
                return
            self.driver.activate_random_control(
                page, self.rng.choice([QComboBox, QLineEdit, QAbstractButton])
            )
        if not self.driver.find_active_popup():
            self.driver.click_random_button(filter(is_primary, self.driver.list_buttons(page)))
            self.driver.wait_until_idle(FIT_CPU_SECONDS)

    def open_button_menu(self):
        """Open the menu of any visible button, such as Combine."""
        self.driver.trigger_command("tab_table")
        self.driver.wait_until_idle()
        page = self.window.workspace.tabs.currentWidget()
        self.driver.click_random_button(button for button in page.findChildren(QPushButton) if button.menu())
        if isinstance(menu := self.driver.find_active_popup(), QMenu):
            self.driver.trigger_menu_action(menu)
            self._complete_dialog()

    def assign_roles(self):
        """Give roles to some columns and fit, since single actions seldom reach a valid combination."""
        for _ in range(self.rng.choice([1, 1, 2])):
            self.driver.click_random_button([self.window.findChild(RoleList).add_button])
            if isinstance(menu := self.driver.find_active_popup(), QMenu):
                self.driver.trigger_menu_action(menu)
                self.driver.wait_until_idle()
        self._fit_when_idle()

    def select_target(self):
        panel = self.window.workspace.data_panel
        for combo_box in self.rng.choice([[panel.target, panel.target_type], [panel.target_type]]):
            if combo_box.isVisible() and not self.driver.find_active_popup():
                self.widget_input.select_option(combo_box)
                self.driver.log_action("target", combo_box.currentText())
                self.driver.wait_until_idle()
        self._fit_when_idle()

    def check_saved_project(self):
        self.driver.wait_until_idle()
        self.driver.log_action("round trip")
        check_round_trip(self.session, self.driver.directory / "round trip.regstudio")

    def change_side_option(self):
        self.expand_section()
        workspace = self.window.workspace
        self.driver.activate_random_control(
            self.rng.choice([workspace.data_panel, workspace.model_panel]), QComboBox
        )

    def activate_workspace_control(self):
        workspace = self.window.workspace
        weights = {workspace.tabs: 12, workspace.data_panel: 3, workspace.model_panel: 4, self.window: 1}
        self.driver.activate_random_control(self.rng.choices(list(weights), list(weights.values()))[0])

    def expand_section(self):
        self.driver.click_random_button(
            [
                section.header
                for section in self.window.findChildren(CollapsibleSection)
                if not section.header.isChecked()
            ]
        )

    def select_section(self):
        self.driver.click_random_button(
            [pill for pill_bar in self.window.findChildren(PillBar) for pill in pill_bar.buttons.values()]
        )

    def apply_suggested_fix(self):
        containers = [
            widget
            for widget_type in (ChecksCard, Banner, SuggestionCard)
            for widget in self.window.findChildren(widget_type)
        ]
        self.driver.click_random_button(
            [button for container in containers for button in container.findChildren(QPushButton)]
        )

    def edit_formula(self):
        panel = self.window.workspace.data_panel
        panel.formula_section.set_expanded(True)
        if panel.formula.isVisible() and panel.formula.isEnabled():
            self.driver.log_action("formula")
            self.widget_input.type_expression(panel.formula.editor)
            self._fit_when_idle()

    def open_column_menu(self):
        view = self.window.workspace.data_panel.predictors
        if view.isVisible() and view.isEnabled() and view.entries:
            self.driver.open_column_menu(self.rng.randrange(len(view.entries)))
