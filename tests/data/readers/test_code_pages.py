"""Files in the code page of the user's locale, and of other locales."""

import locale
import sys

import pytest

from regstudio.cli.app import main
from regstudio.data.readers.errors import ReadOptionError
from regstudio.data.readers.options import ReadOptions
from regstudio.data.readers.schema_reuse import read_with_reference
from regstudio.data.readers.text import code_pages

FILES = [
    ("cp1250", "pl_PL", "Wartość"),
    ("cp1251", "ru_RU", "Цена"),
    ("cp932", "ja_JP", "価格"),
    ("cp949", "ko_KR", "가격"),
]


@pytest.fixture
def set_locale(monkeypatch):
    monkeypatch.setattr(locale, "getencoding", lambda: "cp65001")
    return lambda name: monkeypatch.setattr(code_pages, "_get_locale_name", lambda: name)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("uk_UA.UTF-8", "cp1251"),
        ("sr_RS@latin", "cp1250"),
        ("zh-Hant-TW", "cp950"),
        ("zh_CN", None),
        ("", None),
    ],
)
def test_code_page_follows_the_language(set_locale, name, expected):
    set_locale(name)
    assert code_pages.get_locale_code_page() == expected


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not use LANG")
def test_lang_is_used_when_lc_ctype_has_no_language(monkeypatch):
    for variable, value in {"LC_ALL": "", "LC_CTYPE": "C.UTF-8", "LANG": "ja_JP.UTF-8"}.items():
        monkeypatch.setenv(variable, value)
    assert code_pages.get_locale_code_page() == "cp932"


@pytest.mark.parametrize(("encoding", "locale_name", "name"), FILES)
def test_file_is_read_in_its_own_locale(read_table, shared_data, set_locale, encoding, locale_name, name):
    set_locale(locale_name)
    assert read_table((shared_data / f"faults/files/{encoding}.csv").read_bytes()).names[-1] == name
    assert read_table(f"{name},x\n1,2\n".encode()).names[0] == name


@pytest.mark.parametrize(("encoding", "_", "name"), FILES)
def test_another_locale_gets_choices_and_the_option(
    read_table, shared_data, set_locale, capsys, encoding, _, name
):
    set_locale("en_US")
    path = shared_data / f"faults/files/{encoding}.csv"
    try:
        metadata = read_table(path.read_bytes()).source.reader_metadata
    except ReadOptionError as error:
        metadata = error.reader_metadata
    assert code_pages.decode_header(metadata)[encoding].endswith(name)
    assert main(["fit", str(path), "--target", name]) == 2
    message = capsys.readouterr().err.partition("Error:")[2]
    assert "--encoding" in message and ("cp1252" in message or "gb18030" in message)


@pytest.mark.parametrize(("encoding", "_", "name"), FILES)
def test_new_rows_inherit_a_chosen_encoding_unless_unicode(read_table, set_locale, encoding, _, name):
    set_locale("en_US")
    text = f"{name},x\n1,2\n3,4\n"
    reference = read_table(text.encode(encoding), encoding=encoding)
    for content in (text.encode(encoding), text.encode()):

        def read(options, content=content):
            return read_table(content, encoding=options.encoding)

        assert read_with_reference(reference, read, ReadOptions(), []).names[0] == name
