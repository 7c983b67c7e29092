"""The data panel's Prepare section: steps, feature selection and scaling."""

from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QMenu, QSpinBox, QWidget

from regstudio.core import limits
from regstudio.data.steps import Step
from regstudio.engine.request import Request
from regstudio.engine.request_edits import without_step
from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.controls import ComboBox, make_button, make_icon_button
from regstudio.gui.widgets.layout import add_field, clear_layout, make_form_layout, make_hbox, make_vbox
from regstudio.gui.widgets.text import make_label

_SELECTIONS = {
    "none": "Keep all",
    "best_k": "Best by F score",
    "aic": "Stepwise, AIC",
    "bic": "Stepwise, BIC",
}
_SCALES = {"auto": "As the model needs", "standard": "Standard", "robust": "Robust", "none": "None"}
_INITIAL_VISIBLE_STEPS = 30
_MAX_STEP_TEXT_LENGTH = 160


class PrepareSection(QWidget):
    def __init__(self, signals: SessionSignals, add_menu: QMenu) -> None:
        super().__init__()
        self._session = signals.session
        self._cache_key: tuple[tuple[Step, ...], int | None, int] | None = None
        self._max_visible_steps = _INITIAL_VISIBLE_STEPS
        self._steps_layout = make_vbox(spacing=2)
        self.add_button = make_button(
            "Add a step", icon="add", tooltip="More steps are in each column's own menu."
        )
        self.add_button.setMenu(add_menu)
        self.selection = ComboBox((text, value) for value, text in _SELECTIONS.items())
        self.best_k = QSpinBox(minimum=1, maximum=limits.MAX_EXPANDED_TERMS)
        self.best_k.setKeyboardTracking(False)
        self.scale = ComboBox((text, value) for value, text in _SCALES.items())
        self._form_layout = make_form_layout()
        for title, control, tooltip in (
            ("Select", self.selection, "Choose among the predictors automatically, afresh in every fold."),
            ("How many", self.best_k, "How many predictors to keep: those most related to the target alone."),
            (
                "Scaling",
                self.scale,
                "Standard uses the mean and standard deviation; robust, the median and IQR.",
            ),
        ):
            add_field(self._form_layout, title, control, tooltip)
        make_vbox(self._steps_layout, self.add_button, self._form_layout, parent=self)
        self.selection.value_selected.connect(
            lambda value: self._update_draft("Change selection", selection=value)
        )
        self.best_k.valueChanged.connect(lambda value: self._update_draft("Change selection", best_k=value))
        self.scale.value_selected.connect(lambda value: self._update_draft("Change scaling", scale=value))

    def show_request(self, draft: Request, failed_step: int | None) -> None:
        self._show_steps(draft.steps, failed_step)
        self.selection.set_value(draft.selection)
        self.scale.set_value(draft.scale)
        with QSignalBlocker(self.best_k):
            self.best_k.setValue(draft.best_k)
        self._form_layout.setRowVisible(self.best_k, draft.selection == "best_k")

    def _update_draft(self, label: str, **changes: Any) -> None:
        self._session.edit_draft(label, replace(self._session.draft, **changes))

    def _show_steps(self, steps: tuple[Step, ...], failed_index: int | None) -> None:
        if (steps, failed_index, self._max_visible_steps) == self._cache_key:
            return
        self._cache_key = steps, failed_index, self._max_visible_steps
        clear_layout(self._steps_layout)
        for index, step in enumerate(steps[: self._max_visible_steps]):
            text = (
                str(step)
                if len(str(step)) <= _MAX_STEP_TEXT_LENGTH
                else f"{str(step)[:_MAX_STEP_TEXT_LENGTH]}…"
            )
            step_label = make_label(text, "error" if index == failed_index else "", wrap=True)
            remove_button = make_icon_button(
                "close", f"Remove step {index + 1}", partial(self._remove_step, step)
            )
            self._steps_layout.addLayout(
                make_hbox(
                    make_label(f"{index + 1}", "muted"), (step_label, 1), remove_button, spacing=theme.S
                )
            )
        if len(steps) > self._max_visible_steps:
            show_more = partial(self._show_more, steps, failed_index)
            self._steps_layout.addWidget(
                make_button(f"Show more of the {len(steps):,} steps", show_more, "link")
            )

    def _show_more(self, steps: tuple[Step, ...], failed_index: int | None) -> None:
        self._max_visible_steps *= 3
        self._show_steps(steps, failed_index)

    def _remove_step(self, step: Step) -> None:
        def drop_step(request: Request) -> Request:
            indices = [index for index, candidate in enumerate(request.steps) if candidate is step]
            return without_step(request, indices[0]) if indices else request

        self._session.submit_draft_edit("Remove step", drop_step)
