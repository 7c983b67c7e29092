"""The form that edits the tuning grid and the time limit."""

import math
from dataclasses import replace
from functools import partial

from PySide6.QtWidgets import QLineEdit

from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.core.params import Param
from regstudio.engine.request import Tuning
from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.controls import ComboBox, NumberSpinBox, make_button
from regstudio.gui.widgets.layout import add_field, clear_layout, make_form_layout, make_hbox, make_vbox
from regstudio.gui.widgets.panel import Panel
from regstudio.gui.widgets.text import format_tooltip, make_label, set_role
from regstudio.models.registry import get_model
from regstudio.models.spec import Grid
from regstudio.session.draft import build_search_grid
from regstudio.session.grid_syntax import format_grid_values, parse_grid_values

_SYNTAX_HELP = (
    "Values to try, such as '1, 2, 5', '1 to 30' or '0.01 to 100 in 9'. Empty it to leave this setting alone."
)


class SearchForm(Panel):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals, signals.project_changed, signals.draft_preview_changed)
        self.line_edits: dict[str, QLineEdit] = {}
        self._default_grid: Grid = {}
        self._default_grid_key: object = None
        self._displayed_params: object = None
        self._axes_layout = make_vbox(spacing=2)
        self.summary_label = make_label(role="small", wrap=True)
        self.error_label = make_label(role="error", wrap=True)
        self.add_combo = ComboBox(name="Search another setting")
        self.add_combo.setPlaceholderText("Search another setting")
        self.reset_button = make_button(
            "Reset",
            lambda: self._update_tuning(grid=None),
            "link",
            tooltip="Go back to the model's own grid.",
        )
        self.time_limit = NumberSpinBox(0, 86_400, " s", minimum_text="None")
        self.time_limit.setSingleStep(10)
        form_layout = make_form_layout()
        add_field(
            form_layout,
            "Time limit",
            self.time_limit,
            "Stop each search after this long, with the best found so far.",
        )
        make_vbox(
            self._axes_layout,
            self.error_label,
            make_hbox((self.summary_label, 1), self.reset_button),
            self.add_combo,
            form_layout,
            spacing=theme.XS + 2,
            parent=self,
        )
        self.add_combo.value_selected.connect(self._add_axis)
        self.time_limit.value_selected.connect(
            lambda seconds: self._update_tuning(time_limit=seconds or None)
        )

    @property
    def _tuning(self) -> Tuning:
        return self.session.draft.tuning or Tuning()

    @property
    def _grid(self) -> Grid:
        return self._tuning.grid or self._default_grid

    def refresh_view(self) -> None:
        self._request_default_grid()
        draft, grid = self.session.draft, self._grid
        spec = get_model(draft.model)
        self.time_limit.set_value(self._tuning.time_limit or 0)
        self.reset_button.setVisible(bool(self._tuning.grid))
        count_text = formatting.format_count(math.prod(map(len, grid.values())), "candidate")
        self.summary_label.setText(count_text if grid else "This model has nothing that needs tuning.")
        values = spec.complete_params(draft.params)
        unused_params = [
            param
            for param in spec.params
            if param.name not in grid and param.kind != "text" and param.is_applicable(values)
        ]
        self.add_combo.set_options((param.label, param) for param in unused_params)
        self.add_combo.setCurrentIndex(-1)
        self.add_combo.setVisible(bool(unused_params))
        grid_params = [param for param in spec.params if param.name in grid]
        if grid_params != self._displayed_params:
            self._build_editors(grid_params)
        self.error_label.hide()
        for param in grid_params:
            self._show_axis(param)

    def _request_default_grid(self) -> None:
        draft_preview, draft = self.session.draft_preview, replace(self.session.draft, tuning=None)
        if (draft_preview, draft) == self._default_grid_key:
            return
        is_same_model = (
            isinstance(self._default_grid_key, tuple) and self._default_grid_key[1].model == draft.model
        )
        self._default_grid_key = (draft_preview, draft)
        self._default_grid = self._default_grid if is_same_model else {}
        if draft_preview is None or draft_preview.error_message:
            return self.jobs.cancel_jobs(self)
        self.jobs.start_job(
            self,
            partial(build_search_grid, draft_preview.dataset, draft),
            self._set_default_grid,
            lambda _: None,
        )

    def _set_default_grid(self, grid: Grid) -> None:
        self._default_grid = grid
        self.schedule_refresh()

    def _build_editors(self, params: list[Param]) -> None:
        self._displayed_params = params
        clear_layout(self._axes_layout)
        self.line_edits = {param.name: QLineEdit() for param in params}
        for param, line_edit in zip(params, self.line_edits.values(), strict=True):
            line_edit.setAccessibleName(f"Values of {param.label}")
            line_edit.setToolTip(format_tooltip(_SYNTAX_HELP))
            line_edit.editingFinished.connect(partial(self._on_axis_edited, param, line_edit))
            self._axes_layout.addWidget(make_label(param.label))
            self._axes_layout.addWidget(line_edit)

    def _show_axis(self, param: Param) -> None:
        line_edit, text = self.line_edits[param.name], format_grid_values(param, self._grid[param.name])
        if not line_edit.isModified() and text != line_edit.text():
            line_edit.setText(text)
            line_edit.setCursorPosition(0)
        set_role(line_edit, "")
        try:
            parse_grid_values(param, text)
        except InputError as error:
            set_role(line_edit, "invalid")
            self.error_label.setText(error.format_for_window().replace(param.name, param.label, 1))
            self.error_label.show()

    def _on_axis_edited(self, param: Param, line_edit: QLineEdit) -> None:
        if not line_edit.isModified() or param not in get_model(self.session.draft.model).params:
            return
        line_edit.setModified(False)
        try:
            values = parse_grid_values(param, line_edit.text())
        except InputError:
            # Store the invalid text so that the user can correct it. Tune rejects it until then.
            values = [line_edit.text()]
        grid = {
            name: axis_values
            for name, axis_values in {**self._grid, param.name: values}.items()
            if len(axis_values)
        }
        self._update_tuning(grid=grid or None)
        self.schedule_refresh()

    def _add_axis(self, param: Param) -> None:
        if param.slider_range:
            values = parse_grid_values(param, f"{param.slider_range[0]} to {param.slider_range[1]} in 5")
        else:
            values = (
                [True, False]
                if param.kind == "bool"
                else [*map(param.parse, param.choices)] or [param.default]
            )
        self._update_tuning(grid={**self._grid, param.name: values})

    def _update_tuning(self, **changes: object) -> None:
        tuning = replace(self._tuning, **changes)  # type: ignore[arg-type]
        self.session.edit_draft("Change the search", replace(self.session.draft, tuning=tuning))
