"""The table of menu and toolbar commands. `MainWindow` binds each command id to a handler."""

from dataclasses import dataclass
from typing import Literal

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QKeySequence

from regstudio.gui import theme
from regstudio.gui.widgets.text import format_tooltip
from regstudio.session.session import Session

Precondition = Literal["", "data", "run", "result", "selection", "undo", "redo", "pins"]
Key = QKeySequence.StandardKey

TABS = ("table", "explore", "result", "compare", "predict")


@dataclass(frozen=True)
class Command:
    id: str
    text: str
    shortcut: str | Key = ""
    precondition: Precondition = ""
    icon: str = ""
    tooltip: str = ""


def _make_tab_command(number: int, name: str) -> Command:
    return Command(f"tab_{name}", f"&{name.title()}", f"Ctrl+{number}", "data")


COMMANDS = (
    Command("open", "&Open…", Key.Open, "", "open", "Open a table or a project"),
    Command("paste", "&Paste a table", "Ctrl+Shift+V", "", "paste"),
    Command("save", "&Save", Key.Save, "data", "save", "Save the data and every run"),
    Command("save_as", "Save &as…", "Ctrl+Shift+S", "data"),
    Command("report", "&Report…", "Ctrl+E", "result", "report", "Export a report"),
    Command("unpin", "Unpin all plots", precondition="pins"),
    Command("close", "&Close project", Key.Close, "data"),
    Command("quit", "&Quit", "Ctrl+Q"),
    Command("undo", "&Undo", Key.Undo, "undo", "undo"),
    Command("redo", "&Redo", Key.Redo, "redo", "redo"),
    Command("exclude_selection", "E&xclude the selected rows", "Ctrl+Shift+X", "selection"),
    Command("export_selection", "&Export the selected rows…", precondition="selection"),
    Command("clear_selection", "&Clear the selection", "Ctrl+Shift+A", "selection"),
    Command("preferences", "&Preferences…", "Ctrl+,"),
    Command("reading_options", "Reading &options…", precondition="data"),
    Command("reload", "Re&load the data and rerun", "F5", "data", "reload"),
    Command("evaluate", "Chec&k the model on new data…", precondition="run"),
    Command("refit_all", "Refit on all rows", precondition="run"),
    Command("refit_new", "Refit on this file only", precondition="run"),
    Command("fit", "&Fit", "Ctrl+Return", "data", "fit", "Fit the chosen model"),
    Command("tune", "&Tune", "Ctrl+T", "data", "tune", "Search for its best settings"),
    Command(
        "compare",
        "&Compare all",
        "Ctrl+L",
        "data",
        "compare",
        "Fit every suitable model on the same folds, and rank them",
    ),
    Command("compare_tuned", "Compare &all, tuning each", "Ctrl+Shift+L", "data"),
    Command("cancel", "Ca&ncel", "Ctrl+."),
    Command("find_model", "Find a &model", "Ctrl+K", "data"),
    Command("show_run", "Show this run", precondition="run"),
    Command("star", "&Star this run", "Ctrl+D", "run", "star"),
    Command("rename_run", "&Rename this run…", precondition="run", icon="edit"),
    Command("load_run", "&Load this run into the form", precondition="run"),
    Command("remove_run", "Remo&ve this run", precondition="run", icon="remove"),
    Command("remove_other_runs", "Remove the &other runs", precondition="run"),
    *(_make_tab_command(number, name) for number, name in enumerate(TABS, 1)),
    Command("sides", "Hide or show the &side panels", "F9", "data"),
    Command("manual", "&Manual", Key.HelpContents),
    Command("about", "&About RegStudio"),
)

RUN_MENU = "star rename_run load_run remove_run remove_other_runs"
# "|" is a separator. `MainWindow` supplies the non-command entries: recent, samples, theme and steps.
MENUS = {
    "&File": "open recent samples paste | save save_as report unpin | close quit",
    "&Edit": "undo redo | exclude_selection export_selection clear_selection | preferences",
    "&Data": "steps reading_options reload evaluate",
    "&Model": f"fit tune compare compare_tuned cancel | find_model | {RUN_MENU}",
    "&View": f"{' '.join(f'tab_{name}' for name in TABS)} | sides theme",
    "&Help": "manual about",
}
_MAC_ROLES = {
    "quit": QAction.MenuRole.QuitRole,
    "about": QAction.MenuRole.AboutRole,
    "preferences": QAction.MenuRole.PreferencesRole,
}


def make_action(command: Command, parent: QObject) -> QAction:
    action = QAction(command.text, parent)
    action.setShortcuts(
        command.shortcut if isinstance(command.shortcut, Key) else [QKeySequence(command.shortcut)]
    )
    action.setMenuRole(_MAC_ROLES.get(command.id, QAction.MenuRole.NoRole))
    if command.icon:
        theme.set_icon(action, command.icon)
    if command.tooltip:
        shortcut_text = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        action.setToolTip(format_tooltip(f"{command.tooltip} ({shortcut_text})"))
    return action


def evaluate_preconditions(session: Session) -> dict[Precondition, bool]:
    return {
        "": True,
        "data": session.dataset is not None,
        "run": session.run is not None,
        "result": session.run is not None or session.project.forecast is not None,
        "selection": len(session.selection) > 0,
        "undo": session.history.undo_label is not None,
        "redo": session.history.redo_label is not None,
        "pins": bool(session.project.report.pinned),
    }
