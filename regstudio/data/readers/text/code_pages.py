"""The legacy code pages: the one of the user's locale, and a file's header decoded with each."""

import locale
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

# The key in `Source.reader_metadata` of [line number, line as Latin-1] pairs, for the first non-ASCII lines.
SAMPLE_LINES_KEY = "encoding_sample"
ENCODING_TITLES = {
    "utf-8": "UTF-8",
    "utf-16": "UTF-16",
    "cp1252": "Windows-1252",
    "cp1250": "Windows-1250",
    "cp1251": "Windows-1251",
    "cp1253": "Windows-1253",
    "cp1254": "Windows-1254",
    "cp1255": "Windows-1255",
    "cp1256": "Windows-1256",
    "cp1257": "Windows-1257",
    "cp1258": "Windows-1258",
    "cp874": "Windows-874",
    "cp932": "Shift JIS",
    "cp949": "Windows-949",
    "gb18030": "GB18030",
    "cp950": "Big5",
    "mac-roman": "Mac Roman",
}
# Windows' ANSI code pages, in which Excel saves CSV. Every call also tries cp1252 and gb18030.
_LANGUAGES_BY_CODE_PAGE = {
    "cp1250": "bs cs hr hu pl ro sk sl sq tk sr_latn",
    "cp1251": "ba be bg kk ky mk mn ru sr tg tt uk",
    "cp1253": "el",
    "cp1254": "az tr uz",
    "cp1255": "he",
    "cp1256": "ar fa ur",
    "cp1257": "et lt lv",
    "cp1258": "vi",
    "cp874": "th",
    "cp932": "ja",
    "cp949": "ko",
    "cp950": "zh_tw zh_hk zh_mo zh_hant",
}
_CODE_PAGES = {
    language: code_page
    for code_page, languages in _LANGUAGES_BY_CODE_PAGE.items()
    for language in languages.split()
}


def get_locale_code_page() -> str | None:
    """Return the code page in which Excel saves CSV for the user, or None if it is Western or GB18030."""
    if sys.platform == "win32" and (code_page := locale.getencoding()) != "cp65001":
        return code_page if code_page in _LANGUAGES_BY_CODE_PAGE else None
    name = _get_locale_name().lower().replace("-", "_")
    language, region, *_ = [*re.split("[_.@]", name), ""]
    region = "latn" if name.endswith("@latin") else region
    return _CODE_PAGES.get(f"{language}_{region}") or _CODE_PAGES.get(language)


def _get_locale_name() -> str:
    if sys.platform == "win32":
        import ctypes

        return locale.windows_locale.get(ctypes.windll.kernel32.GetUserDefaultLCID(), "")
    names = (os.environ.get(variable, "") for variable in ("LC_ALL", "LC_CTYPE", "LANG"))
    # Python and macOS's Terminal set LC_CTYPE to values without a language, such as C.UTF-8 and UTF-8.
    return next((name for name in names if name[:2].islower()), "")


def decode_header(reader_metadata: Mapping[str, Any]) -> dict[str, str]:
    """Map each encoding that can decode the header to its non-ASCII cells.

    If the header is ASCII, the first non-ASCII line is decoded instead.
    """
    if not (lines := dict(reader_metadata.get(SAMPLE_LINES_KEY, ()))):
        return {}
    line = lines.get(reader_metadata.get("header_row"), next(iter(lines.values()))).encode("latin-1")
    texts = {}
    for encoding in ENCODING_TITLES:
        with suppress(UnicodeError):
            cells = re.split('[,;\t|"<>]', line.decode(encoding))
            texts[encoding] = ", ".join(cell.strip() for cell in cells if not cell.isascii())
    texts.pop("utf-16", None)
    return texts
