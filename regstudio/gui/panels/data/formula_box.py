"""The formula editor, synchronized with the target and the checked predictors."""

import math
from dataclasses import replace

from PySide6.QtWidgets import QWidget

from regstudio.core.errors import InputError
from regstudio.data.dataset import Dataset
from regstudio.data.formula.terms import TERM_FUNCTIONS
from regstudio.engine.default_predictors import get_terms
from regstudio.engine.request import Request
from regstudio.engine.request_edits import build_formula, with_formula
from regstudio.engine.row_structure.series_terms import bind_series_terms, unquote_series_terms
from regstudio.gui import theme
from regstudio.gui.prepare.expression_box import EXPRESSION_FUNCTIONS, ExpressionBox
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import Banner
from regstudio.gui.widgets.layout import make_vbox
from regstudio.gui.widgets.text import format_tooltip, set_role
from regstudio.session.target_type import adapt_to_target

_MAX_EXPLICIT_TERMS = 30
_HELP = (
    "price ~ log(area) + rooms * region + poly(age, 2) + spline(x, 4)\n"
    "(1 + days | subject) adds random effects. "
    "'.' is every usable column, and '- x' takes one out. Put other names in `backticks`. Enter applies it."
)


def format_formula(request: Request, table: Dataset) -> str:
    """Return the formula text. Over `_MAX_EXPLICIT_TERMS` terms are shortened to '. - unchecked'."""
    if not request.target:
        return ""
    formula = build_formula(request, table)
    default_terms, terms = dict.fromkeys(get_terms(replace(request, terms=None), table)), set(formula.terms)
    dropped = [term for term in default_terms if term not in terms]
    if len(terms) <= _MAX_EXPLICIT_TERMS or 2 * len(dropped) > len(default_terms):
        return unquote_series_terms(str(formula), request, table)
    added = [term for term in formula.terms if term not in default_terms]
    return str(replace(formula, terms=(" - ".join([".", *dropped]), *added)))


class FormulaBox(QWidget):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__()
        self._session = signals.session
        self._displayed_text = ""
        self.editor = ExpressionBox(
            TERM_FUNCTIONS | EXPRESSION_FUNCTIONS, line_count=3, max_line_count=math.inf
        )
        self.banner = Banner()
        self.editor.setAccessibleName("Formula")
        self.editor.setPlaceholderText("price ~ log(area) + rooms * region")
        self.editor.setToolTip(format_tooltip(_HELP))
        make_vbox(self.editor, self.banner, spacing=theme.XS, parent=self)
        self.editor.submitted.connect(self._apply_formula)
        self.editor.focus_lost.connect(self._apply_formula)

    def show_request(self, draft: Request, table: Dataset) -> None:
        """Show the formula of `draft`. Uncommitted text is kept unless the formula has changed."""
        self.editor.set_names(table.names)
        if (text := format_formula(draft, table)) != self._displayed_text:
            self._show_text(text)

    def _show_text(self, text: str) -> None:
        self._displayed_text = text
        if text != self.editor.text:
            self.editor.setPlainText(text)
            self.editor.moveCursor(self.editor.textCursor().MoveOperation.End)
        self._show_error(None)

    def _show_error(self, error_message: str | None) -> None:
        self.banner.show_message(error_message)
        set_role(self.editor, "invalid" if error_message else "")

    def _apply_formula(self) -> None:
        text, draft_preview = self.editor.text, self._session.draft_preview
        if draft_preview is None or not text or text == self._displayed_text:
            return self._show_text(self._displayed_text)
        # Parse synchronously, so that clicking Fit immediately after typing uses this formula.
        try:
            draft = with_formula(self._session.draft, text, draft_preview.table)
            draft = bind_series_terms(draft, draft_preview.table)
        except InputError as error:
            return self._show_error(error.format_for_window())
        draft = adapt_to_target(draft, self._session.draft, draft_preview.table)
        self._session.edit_draft("Edit formula", draft)
        self._show_text(format_formula(draft, draft_preview.table))
