"""The dialog that adds a trend, a season, lags, differences and rolling means, with no formula."""

from dataclasses import replace

from PySide6.QtWidgets import QCheckBox, QSpinBox, QWidget

from regstudio.core.errors import InputError
from regstudio.data.dataset import Dataset
from regstudio.data.formula.syntax import quote_name
from regstudio.data.series import get_cycle_length, get_season_part
from regstudio.data.steps.series_operation import MAX_LAG, SERIES_TERM_REASON
from regstudio.engine.default_predictors import get_terms
from regstudio.engine.request import Request
from regstudio.engine.row_structure.series_summary import SeriesSummary
from regstudio.engine.row_structure.series_terms import (
    find_time_column,
    suggest_series_terms,
    with_series_role,
    with_series_terms,
)
from regstudio.gui.prepare import edits
from regstudio.gui.prepare.dialogs import RequestEdit, RequestEditDialog
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.controls import ComboBox
from regstudio.gui.widgets.layout import make_hbox
from regstudio.gui.widgets.text import format_tooltip

_MAX_FOURIER_ORDER = 3
_MAX_CONSECUTIVE_LAGS = 60
_EXPLANATION = (
    "Earlier values follow the calendar and stay within each series. "
    "For the target, differences and means end one period earlier."
)


class _PeriodOption(QWidget):
    """A check box with a number of periods."""

    def __init__(self, text: str, period_count: int, tooltip: str, max_count: int = MAX_LAG) -> None:
        super().__init__()
        self.check_box, self.count_box = QCheckBox(text), QSpinBox(minimum=1, maximum=max_count)
        self.count_box.setValue(period_count)
        self.count_box.setAccessibleName(f"{text}: periods")
        self.count_box.setFixedWidth(90)
        self.count_box.valueChanged.connect(lambda: self.check_box.setChecked(True))
        self.setToolTip(format_tooltip(tooltip))
        make_hbox((self.check_box, 1), self.count_box, parent=self)

    @property
    def period_count(self) -> int:
        return self.count_box.value() * self.check_box.isChecked()


def make_series_dialog(signals: SessionSignals, table: Dataset, name: str | None = None) -> RequestEditDialog:
    """Return the dialog, with the column `name` or else the target as the column to lag."""
    draft, preview = signals.session.draft, signals.session.draft_preview
    summary = preview.series_summary if preview else None
    columns = [column for column in table.columns if column.exclusion_reason != SERIES_TERM_REASON]
    time_combo = ComboBox((column.name, column.name) for column in columns if not column.is_coded)
    dates = (column.name for column in columns if column.kind == "datetime")
    time = summary.time if summary else find_time_column(draft, table) or next(dates, None)
    time_combo.set_value(time)
    group_names = [
        column.name for column in columns if column.kind != "datetime" and column.name != draft.target
    ]
    group_combo = ComboBox([("A single series", ""), *((name, name) for name in group_names)])
    inferred_groups = [name for name in (summary.group_columns if summary else ()) if name != draft.by]
    group_combo.set_value(draft.group or next(iter(inferred_groups), ""))
    trend_box = QCheckBox("A steady rise or fall")
    trend_box.setChecked(True)
    season_combo = _make_season_combo(summary)
    column_combo = ComboBox((column.name, column.name) for column in columns if column.kind != "datetime")
    column_combo.set_value(name if name and name != time else draft.target)
    cycle_length = round(next(iter(summary.calendar.seasonal_periods), 12)) if summary else 12
    lags = _PeriodOption("Each of the last periods, up to", 1, "2 adds lags 1 and 2.", _MAX_CONSECUTIVE_LAGS)
    single_lag = _PeriodOption("The value this many periods ago", cycle_length, "Such as 12 for a year ago.")
    difference = _PeriodOption("The change over this many periods", 1, "A value minus an earlier one.")
    rolling_mean = _PeriodOption("The mean of this many periods", 3, "Smooths out single periods.")
    lags.check_box.setChecked(True)

    def build_edit() -> RequestEdit:
        time, group, column = (
            time_combo.value,
            group_combo.value or None,
            quote_name(column_combo.value or ""),
        )
        terms = [f"trend({quote_name(time or '')})"] * trend_box.isChecked()
        terms += [season_combo.value.format(quote_name(time or ""))] if season_combo.value else []
        lag_counts = [*range(1, lags.period_count + 1), *filter(None, [single_lag.period_count])]
        terms += [f"lag({column}, {count})" for count in lag_counts]
        for function, option in (("diff", difference), ("rolling_mean", rolling_mean)):
            if option.period_count:
                term = f"{function}({column}, {option.period_count})"
                terms.append(f"lag({term}, 1)" if column_combo.value == draft.target else term)

        def add_terms(request: Request) -> Request:
            if not (time and terms):
                raise InputError("Choose a time column and at least one term.", code="missing_selection")
            if group != request.group:
                # Explicit terms keep the group column among the predictors.
                request = replace(request, terms=get_terms(request, table), group=group)
                request = with_series_role(request, "group", group or "")
            if time != request.time:
                request = with_series_role(request, "time", time)
            return with_series_terms(request, table, edits.expand_terms(" + ".join(terms), table), time)

        return add_terms

    controls = {
        "Time": time_combo,
        "One series per": group_combo,
        "Trend": trend_box,
        "Season": season_combo,
        "Earlier values of": column_combo,
        "Lags": lags,
        "Single lag": single_lag,
        "Difference": difference,
        "Rolling mean": rolling_mean,
    }
    explanation = f"{summary.describe()} {_EXPLANATION}" if summary else _EXPLANATION
    return RequestEditDialog(signals, "Time-series terms", explanation, dict(controls), build_edit)


def _make_season_combo(summary: SeriesSummary | None) -> ComboBox:
    """Return a combo box whose values are format strings that take the time column."""
    cycle_length = (get_cycle_length(summary.calendar) if summary else None) or 12
    orders = [order for order in range(1, _MAX_FOURIER_ORDER + 1) if 2 * order < cycle_length]
    part = (summary and get_season_part(summary.calendar)) or "season"
    options = [("None", ""), (f"A level per {part} (dummies)", "season({0})")]
    options += [
        (f"Smooth waves (Fourier terms, order {order})", f"fourier({{0}}, {order})") for order in orders
    ]
    if summary and summary.calendar.period_days == 1:
        options.append(("Weekday dummies and yearly waves", "season({0}) + fourier({0}, 3)"))
    combo_box = ComboBox(options)
    if summary and len(suggest_series_terms(summary, None)) > 1:
        combo_box.set_value("season({0})")
    return combo_box
