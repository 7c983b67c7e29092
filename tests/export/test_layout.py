import numpy as np
import pypdf
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regstudio.core.task import Task
from regstudio.export.layout import MARGIN, MAX_TABLE_ROWS, PAPER_SIZES, build_page_items, split_table_to_fit
from regstudio.export.pdf import layout_pages, write_pdf
from regstudio.plots.figure import Axis, Bars, Figure, Panel
from regstudio.report.document import Document, Field, Paragraph, Section, Table, Verbatim

pytestmark = pytest.mark.usefixtures("qapp")


def make_document(*blocks):
    return Document("Title", (Section("one", "One", blocks),))


def render_pdf_pages(document, tmp_path):
    write_pdf(tmp_path / "out.pdf", document, "A4", Task())
    return ["".join(page.extract_text().split()) for page in pypdf.PdfReader(tmp_path / "out.pdf").pages]


@given(st.lists(st.text("ab 房W", max_size=90), min_size=1, max_size=25), st.booleans())
def test_the_parts_of_a_table_fit_the_page_and_hold_every_column(titles, numeric):
    fields = tuple(
        Field(title, "number" if numeric and index else "text") for index, title in enumerate(titles)
    )
    cells = [
        index + 0.5 if field.style == "number" else field.title * 2 for index, field in enumerate(fields)
    ]
    layouts = split_table_to_fit(Table("t", "T", fields, [cells]), 660)
    assert all(sum(layout.widths) <= 660.001 and layout.rows[0][0] == titles[0] for layout in layouts)
    assert [title for layout in layouts for title in layout.rows[0][1:]] == titles[1:]


def test_a_correlation_matrix_with_long_names_is_printed_whole(tmp_path):
    names = [f"a_long_name_without_any_space_in_it_{index:02}_end" for index in range(20)]
    values = (np.arange(400).reshape(20, 20) + 100) / 1000
    fields = (Field("Column", "text"), *(Field(name, "score") for name in names))
    document = make_document(
        Table("t", "T", fields, [(name, *row) for name, row in zip(names, values, strict=True)])
    )
    text = "".join(render_pdf_pages(document, tmp_path))
    assert all(f"{value:.3f}" in text for value in values.flat) and all(name in text for name in names)


def test_a_long_table_repeats_its_header_and_says_where_it_stops(tmp_path):
    table = Table("t", "T", (Field("Heading", "text"),), [(f"line{n}.",) for n in range(MAX_TABLE_ROWS + 5)])
    pages = render_pdf_pages(make_document(table), tmp_path)
    assert len(pages) > 5 and all("Heading" in page for page in pages)
    assert all(f"line{n}." in "".join(pages) for n in range(MAX_TABLE_ROWS))
    assert (
        f"first {MAX_TABLE_ROWS} of {MAX_TABLE_ROWS + 5}"
        in build_page_items(make_document(table).sections[0])[0].caption
    )


def test_no_box_overflows_the_bottom_margin():
    words = "word " * 3000
    table = Table("t", words, (Field("A", "text"), Field("B", "text")), [(words, "x")], words)
    for page in layout_pages(
        make_document(Paragraph(words, "warning"), Verbatim(words), table), "Letter", Task()
    ):
        assert all(top + box.height <= PAPER_SIZES["Letter"][1] - MARGIN for top, box in page[:-1])


def test_a_name_too_long_for_its_plot_is_given_in_full(tmp_path):
    long_label = "Average weekly household spending on fruit and vegetables, " * 3 + "in euros"
    bars = Bars(np.arange(2.0), np.ones(2), horizontal=True)
    figure = Figure(
        "f", "Bars", (Panel(Axis("size"), Axis(categories=(long_label, "a name that fits")), (bars,)),)
    )
    text = "".join(render_pdf_pages(make_document(figure), tmp_path))
    assert "".join(f"Labels in full: {long_label}.".split()) in text
    assert text.count("anamethatfits") == 1
