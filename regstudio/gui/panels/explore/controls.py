"""The option controls above the plot in the Explore tab."""

from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from regstudio.data.dataset import Dataset
from regstudio.gui import theme
from regstudio.gui.widgets.column_picker import ColumnPicker
from regstudio.gui.widgets.controls import ComboBox, make_icon_button
from regstudio.gui.widgets.layout import make_hbox
from regstudio.gui.widgets.text import format_tooltip, make_label
from regstudio.plots.explore import COLUMN_COUNTS, PAGE_SIZE, ExploreOptions

# `ExploreOptions` field -> (title, tooltip) of its control.
_TEXTS_BY_FIELD = {
    "x": ("X", "The column along the bottom."),
    "y": ("Y", "The column up the side."),
    "box_column": ("Value", "The number whose spread the boxes show."),
    "group_by": ("By", "One box for each level of this column. A number is cut into quarters."),
    "subgroup_by": ("and", "Splits every box again, in colours."),
    "color_by": ("Colour", "Colours the rows by a category, or by the quarters of a number."),
    "trend": ("Trend", "A straight line by least squares, or a smoother that follows bends."),
    "method": (
        "Method",
        "Pearson measures straight-line relations. Spearman uses ranks, so it resists outliers.",
    ),
    "order": ("Order", "By the strength of the relation to the target, or with alike columns side by side."),
    "bins": ("Bins", "How many bars each histogram has."),
    "per_group": ("Per group", "A separate trend for each colour."),
    "show_density": ("Density curve", "A smooth estimate of the distribution."),
}
_CHOICES_BY_FIELD: dict[str, list[tuple[str, Any]]] = {
    "trend": [("Smoother", "smoother"), ("Line", "line"), ("None", "none")],
    "method": [("Pearson", "pearson"), ("Spearman", "spearman")],
    "order": [("By target", "target"), ("By cluster", "cluster"), ("As in the table", "table")],
    "bins": [("Auto", None), *((str(count), count) for count in (10, 20, 30, 50, 100, 200))],
}
_FIELDS_BY_VIEW = {
    "matrix": ("columns", "color_by"),
    "heatmap": ("columns", "method", "order"),
    "target": ("columns", "color_by", "trend", "page"),
    "scatter": ("x", "y", "color_by", "trend", "per_group"),
    "histograms": ("columns", "color_by", "bins", "show_density", "page"),
    "boxes": ("box_column", "group_by", "subgroup_by"),
}


class ExploreControls(QWidget):
    # Arguments: the name of an `ExploreOptions` field and its new value.
    changed = Signal(str, object)

    def __init__(self) -> None:
        super().__init__()
        self._options = ExploreOptions()
        self.picker = ColumnPicker()
        self.picker.columns_selected.connect(partial(self.changed.emit, "columns"))
        self.combo_boxes: dict[str, ComboBox] = {}
        self.checkboxes: dict[str, QCheckBox] = {}
        self._widgets: dict[str, QWidget] = {"columns": self.picker}
        layout = make_hbox(self.picker, spacing=theme.M, parent=self)
        for field, (title, tooltip) in _TEXTS_BY_FIELD.items():
            if field in ("per_group", "show_density"):
                widget: QWidget = self.checkboxes.setdefault(field, QCheckBox(title))
                self.checkboxes[field].clicked[bool].connect(partial(self.changed.emit, field))  # type: ignore[index]
            else:
                combo_box = self.combo_boxes[field] = ComboBox(_CHOICES_BY_FIELD.get(field, ()), title)
                combo_box.value_selected.connect(partial(self.changed.emit, field))
                combo_box.setMinimumWidth(104 if field in _CHOICES_BY_FIELD else 72)
                widget = QWidget()
                widget.setMaximumWidth(170 if field in _CHOICES_BY_FIELD else 230)
                make_hbox(make_label(title, "muted"), (combo_box, 1), spacing=theme.XS + 2, parent=widget)
            widget.setToolTip(format_tooltip(tooltip))
            self._widgets[field] = widget
            layout.addWidget(widget, 0 if field in self.checkboxes else 100)
        self.previous_button = make_icon_button("left", "Earlier columns", partial(self._move_page, -1))
        self.next_button = make_icon_button("right", "Later columns", partial(self._move_page, 1))
        self._page_label, self._widgets["page"] = make_label(role="muted"), QWidget()
        make_hbox(
            self.previous_button,
            self._page_label,
            self.next_button,
            spacing=theme.XS,
            parent=self._widgets["page"],
        )
        layout.addStretch(1)
        layout.addWidget(self._widgets["page"])
        self.hide()

    def show_options(self, options: ExploreOptions, table: Dataset) -> None:
        self._options = options
        visible_fields = _FIELDS_BY_VIEW.get(options.view, ())
        names = list(table.names)
        numeric_names = [column.name for column in table.columns if not column.is_coded]
        all_columns: list[tuple[str, Any]] = [(name, name) for name in names]
        column_choices: dict[str, list[tuple[str, Any]]] = {
            "x": all_columns,
            "y": all_columns,
            "box_column": [(name, name) for name in numeric_names],
            "group_by": [("None", ""), *all_columns],
            "subgroup_by": [("None", None), *all_columns],
            "color_by": [("None", None), *all_columns],
        }
        for field, combo_box in self.combo_boxes.items():
            if field in visible_fields:
                combo_box.set_options(_CHOICES_BY_FIELD.get(field) or column_choices[field])
                combo_box.set_value(getattr(options, field))
        for field, checkbox in self.checkboxes.items():
            checkbox.setChecked(getattr(options, field))
        self.checkboxes["per_group"].setEnabled(options.color_by is not None and options.trend != "none")
        self.picker.set_columns(
            numeric_names if options.view in COLUMN_COUNTS else names, options.columns or ()
        )
        page_count = -(-len(options.columns or ()) // PAGE_SIZE)
        self._page_label.setText(f"{options.page + 1} / {page_count}")
        self.previous_button.setEnabled(options.page > 0)
        self.next_button.setEnabled(options.page + 1 < page_count)
        visibility = {
            field: field in visible_fields and (field != "page" or page_count > 1) for field in self._widgets
        }
        # Hide before showing; otherwise the window widens to fit both the old and the new controls.
        for field in sorted(visibility, key=visibility.__getitem__):
            self._widgets[field].setVisible(visibility[field])
        self.setVisible(bool(visible_fields))

    def _move_page(self, offset: int) -> None:
        self.changed.emit("page", self._options.page + offset)
