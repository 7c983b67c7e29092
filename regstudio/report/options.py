"""Report options, which are saved in projects."""

from dataclasses import dataclass, replace
from typing import Literal

from regstudio.plots.figure import Figure

Paper = Literal["A4", "Letter"]


@dataclass(frozen=True)
class ReportChoices:
    # The IDs of the sections to include, from `builder.SECTION_IDS`; None selects all.
    sections: tuple[str, ...] | None = None
    # If empty, a default title is built from the target's name.
    title: str = ""
    author: str = ""
    notes: str = ""
    pinned: tuple[Figure, ...] = ()
    paper: Paper = "A4"
    # Tables that show rows of the data, such as the most influential ones.
    raw_rows: bool = False
    local_paths: bool = False
    # In Excel: every row's prediction and residual.
    row_sheets: bool = False
    # The two-page brief, which ignores `sections` and `pinned`.
    brief: bool = False

    def has_section(self, section: str) -> bool:
        return self.sections is None or section in self.sections

    def with_pinned(self, figure: Figure) -> ReportChoices:
        return self if figure in self.pinned else replace(self, pinned=(*self.pinned, figure))
