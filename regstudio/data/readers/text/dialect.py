"""Detects the separator, the quote and the escape character of a text file."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter

from regstudio.data.parsing.dates import match_date_format
from regstudio.data.parsing.type_inference import is_value
from regstudio.data.parsing.value_patterns import to_pattern
from regstudio.data.readers.layout.rows import Row
from regstudio.data.readers.options import SEPARATORS

_SAMPLE_CHARACTERS = 6_000
csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Dialect:
    # A space stands for any run of spaces and tabs.
    separator: str
    quote: str = '"'
    escape: str | None = None
    # Whether spaces come before an opening quote, which Arrow would take for text.
    is_padded: bool = False

    def iter_rows(self, lines: Iterator[str]) -> Iterator[Row]:
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=True,
        )


# The separator for single-column files: a control character that does not occur in text.
NO_SEPARATOR = "\x1f"


def iter_lines(text: str) -> Iterator[str]:
    return map(itemgetter(0), re.finditer(r".*\n|.+", text))


def detect_dialect(head: str, separator: str | None, is_pasted: bool) -> Dialect:
    lines = [line for line in head.split("\n", 300)[:300] if line.strip()]
    if separator is None and lines and (declared := re.fullmatch(r'"?sep=([,;|\t])"?\s*', lines[0])):
        separator = declared[1]
    if separator is None and is_pasted and "\t" in head:
        separator = "\t"
    sample = _sample_lines(lines)
    present_separators = [delimiter for delimiter in ",;\t|" if delimiter in sample]
    separator = separator or _find_consistent_separator(present_separators, lines)
    quote, escape = '"', None
    if separator is None or re.search(r"""(?m)\\"|(?:^|[,;\t| ])'""", sample):
        from clevercsv import Detector

        candidates = [separator] if separator else list(SEPARATORS.values())
        if detected := Detector().detect(re.sub("[ \0]+", " ", sample), delimiters=candidates):
            quote, escape = detected.quotechar or '"', "\\" if detected.escapechar == "\\" else None
        separator = separator or _confirm_separator(
            (detected and detected.delimiter) or "", present_separators, lines
        )
    if separator in (quote, escape) or quote not in "\"'":
        quote, escape = '"', None
    return Dialect(
        separator, quote, escape, separator != " " and f"{separator} {quote}" in re.sub(" +", " ", sample)
    )


def _find_consistent_separator(candidates: list[str], lines: list[str]) -> str | None:
    """Return the only one of `candidates` that occurs equally often in every line, or None.

    This precedes CleverCSV, which prefers the comma in rows such as `Smith, John;12,5`.
    """
    sample = lines[-20:-1] if len(lines) > 40 else lines
    # Numbers lined up with spaces, and a tab somewhere among them.
    if "\t" in candidates and all(re.match(r' *[-\d.]+ {2,}[-\d.?"]', line) for line in sample[1:] or sample):
        return " "
    unquoted = [re.sub('"[^"]*"', "", line) for line in sample]
    consistent = [
        candidate
        for candidate in candidates
        if len({line.count(candidate) for line in unquoted}) == 1 and candidate in unquoted[0]
    ]
    consistent = [candidate for candidate in consistent if candidate != ","] or consistent
    if len(consistent) != 1 or (consistent == [","] and "," not in lines[0]):
        return None
    return consistent[0]


def _sample_lines(lines: list[str]) -> str:
    """Return the first line, and enough later `lines` to outweigh any title lines."""
    line_count = max(3, _SAMPLE_CHARACTERS // (1 + max(map(len, lines), default=0)))
    selected = lines if len(lines) <= line_count else lines[:1] + lines[-line_count - 1 : -1]
    return "\n".join(
        line[:_SAMPLE_CHARACTERS] if len(line) > 20 * _SAMPLE_CHARACTERS else line for line in selected
    )


def _is_table_separator(candidate: str, lines: list[str]) -> bool:
    """Return whether most `lines` contain `candidate` equally often. Titles and footnotes may lack it."""
    matching_lines = [line for line in lines if candidate in line]
    is_consistent = (
        len(matching_lines) > max(2, len(lines) / 2)
        and len({line.count(candidate) for line in matching_lines}) == 1
    )
    # Commas may be within the numbers or labels of rows, but not of a header.
    return is_consistent and (
        candidate != "," or not any(map(is_value, matching_lines[0].replace(candidate, " ").split()))
    )


def _confirm_separator(separator: str, candidates: list[str], lines: list[str]) -> str:
    """Validate the detected `separator`. A single column of 'New York' or '1,5' gives NO_SEPARATOR."""
    if separator in ("", " "):
        for candidate in candidates:
            if all(candidate in line for line in lines) or _is_table_separator(candidate, lines):
                return candidate
        date_count = sum(bool(match_date_format(to_pattern(line.strip()))) for line in lines[-20:])
        if 2 * date_count > len(lines[-20:]):
            return NO_SEPARATOR
        words = [word for line in lines[-20:] for word in line.split()]
        has_quotes = any(re.search(r'" +"', line) for line in lines)
        has_multiple_words = len(words) > 1.5 * len(lines[-20:]) and not all(
            map(is_value, lines[1:] or lines)
        )
        return (
            " "
            if has_multiple_words and (has_quotes or 5 * sum(map(is_value, words)) >= len(words))
            else NO_SEPARATOR
        )
    if separator not in lines[0] and all(is_value(line.strip()) for line in lines[1:]):
        return NO_SEPARATOR
    return separator
