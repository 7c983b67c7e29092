import csv
import io

from hypothesis import given
from hypothesis import strategies as st

from regstudio.report.document import Field, Table
from regstudio.report.table_text import escape_formula, to_latex, to_markdown, to_tsv

FIELDS = (Field("Term", "text"), Field("R²", "number"), Field("p", "p"))
TABLE = Table("t", "T", FIELDS, [("=a_b%|<i>\n[x]", 1234.56789, 1e-5), ("\\é&", 2e-9, None)])


def test_tsv_has_full_precision_and_escapes_formulas():
    assert list(csv.reader(io.StringIO(to_tsv(TABLE)), "excel-tab")) == [
        ["Term", "R²", "p"],
        ["'=a_b%|<i>\n[x]", "1234.56789", "1e-05"],
        ["\\é&", "2e-09", ""],
    ]


def test_markdown_escapes_special_characters():
    assert to_markdown(TABLE).splitlines() == [
        "| Term | R² | p |",
        "| :--- | ---: | ---: |",
        r"| =a\_b%\|\<i\> \[x\] | 1,235 | \< 0.001 |",
        r"| \\é\& | 2×10⁻⁹ | – |",
    ]


def test_latex_escapes_special_characters():
    assert to_latex(TABLE).splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"Term & R$^2$ & p \\",
        r"\midrule",
        r"=a\_b\%\textbar{}\textless{}i\textgreater{} {[}x{]} & 1,235 & \textless{} 0.001 \\",
        r"\textbackslash{}é\& & 2$\times 10^{-9}$ & -- \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@given(st.text("=+-@ \t1a(."))
def test_escaped_text_is_a_number_or_starts_no_formula(text):
    safe = escape_formula(text)
    assert safe in (text, f"'{text}")
    if safe.lstrip().startswith(("=", "+", "-", "@")):
        float(safe)
