import numpy as np
import pandas as pd
import pytest

from regstudio.data.readers.text import encoding as decoding
from tests.data.cells import get_cells

WESTERN = [
    *("Größe", "créé", "Año", "Informações", "m²", "Conceição", "Þór", "AÇÃO", "Pääkaupunki", "Größenklasse"),
    *("Töölö", "Füße", "µg/m³", "°C", "£", "O’Neil", "Hämeenlinna", "agréée", "regiões", "Lääne"),
]
CHINESE = [
    "价格",
    "北京",
    "男",
    "是",
    "销售额",
    "深圳",
    "3号楼",
    "浙江",
    "鄂尔多斯",
    "价格(元)",
    "维生素C",
    "㐀北京",
]
ENCODED_WORDS = [*((word, "cp1252") for word in WESTERN), *((word, "gb18030") for word in CHINESE)]


@pytest.mark.parametrize(("word", "encoding"), ENCODED_WORDS)
def test_encoding_is_detected_from_one_word_in_any_row(read_table, word, encoding):
    for row_count, word_rows in ((3, [0]), (3, [2]), (400, [0]), (400, [200]), (400, range(0, 400, 3))):
        lines = [f"{word if row in word_rows else 'Leeds'},{row}.5\n" for row in range(row_count + 1)]
        dataset = read_table(
            "".join(lines if word_rows != [0] else [f"{word},y\n", *lines[1:]]).encode(encoding)
        )
        assert word in (dataset.names[0], *dataset.columns[0].levels)


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *((word, "cp1252") for word in ("AÑO", "ESPAÑA", "MÜLLER", "RÉGION", "DESCRIÇÃO")),
        *((word, "gb18030") for word in ("T恤", "A型", "优", "GDP总量")),
        ("Żółć", "utf-8"),
    ],
)
def test_a_lone_word_whose_bytes_fit_another_encoding_too(read_table, word, encoding):
    assert get_cells(read_table(f"name,x\n{word},1\nLee,2\n".encode(encoding))["name"]) == [word, "Lee"]


def test_bars_do_not_join_words(read_table):
    assert get_cells(read_table("a|b|x\nB型|O型|1\nA型|A型|2\n".encode("gb18030"))["a"]) == ["B型", "A型"]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_latin_1_in_every_stata_version(read_table, tmp_path, version):
    path = tmp_path / "plain.dta"
    pd.DataFrame({"name": ["N~^ez", "Lee"]}).to_stata(path, version=version, write_index=False)
    content = path.read_bytes().replace(b"N~^ez", "Núñez".encode("latin-1"))
    assert get_cells(read_table(content, "old.dta")["name"]) == ["Núñez", "Lee"]


@pytest.mark.parametrize("seed", range(20))
def test_any_few_words_are_read_back_wherever_the_chunks_end(read_table, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(decoding, "_CHUNK_BYTES", int(rng.integers(40, 90)))
    for words, encoding in ((WESTERN, "cp1252"), (CHINESE, "gb18030"), (WESTERN + CHINESE, "utf-8")):
        sample = rng.choice(words, rng.integers(1, 5))
        labels = ["Leeds"] * 5 + [f"{rng.choice(sample)} no. {row}" for row in range(50)]
        text = "name,x\n" + "".join(f"{label},1\n" for label in labels)
        assert get_cells(read_table(text.encode(encoding))["name"]) == labels
