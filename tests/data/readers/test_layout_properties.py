"""A table in a random layout reads as the clean table, and a clean table is never altered."""

from random import Random

import pytest

from regstudio.data.readers import ReadOptions, read_file
from tests.data.cells import get_contents
from tests.data.readers import layouts

SEEDS = range(40)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_clean_table_is_never_altered(tmp_path, seed):
    table = layouts.make_table(rng := Random(seed))
    dataset = read_file(layouts.write_random_format(tmp_path, layouts.to_rows(table), rng))
    assert get_contents(dataset) == table
    assert dataset.notes == ()


@pytest.mark.parametrize("seed", SEEDS)
def test_blank_rows_never_split_or_shorten_a_table(tmp_path, seed):
    rows = layouts.to_rows(table := layouts.make_table(rng := Random(seed)))
    for _ in range(rng.randint(1, 6)):
        rows.insert(rng.randint(1, len(rows)), [])
    assert get_contents(read_file(layouts.write_random_format(tmp_path, rows, rng))) == table


@pytest.mark.parametrize("seed", SEEDS)
def test_a_table_in_a_random_layout_reads_as_the_clean_one(tmp_path, seed):
    header, *body = layouts.to_rows(table := layouts.make_table(rng := Random(seed)))
    rows = [*layouts.make_preamble(rng), header]
    rows += layouts.make_subheaders(rng, header) if len(body) > 10 else []
    rows += body + layouts.make_scattered_notes(rng, len(header)) * rng.randint(0, 1)
    assert get_contents(read_file(layouts.write_random_format(tmp_path, rows, rng))) == table


@pytest.mark.parametrize("seed", SEEDS)
def test_each_stacked_table_is_offered(tmp_path, seed):
    rng = Random(seed)
    tables = [layouts.make_table(rng) for _ in range(rng.randint(2, 3))]
    rows = layouts.make_preamble(rng)
    for index, table in enumerate(tables):
        rows += [*([[]] * rng.randint(1, 3)), [f"Wave {'ABC'[index]}"]] if index else []
        rows += layouts.to_rows(table)
    dataset = read_file(path := layouts.write_random_format(tmp_path, rows, rng))
    assert get_contents(dataset) == tables[0]
    sheets = dataset.source.reader_metadata["sheets"]
    assert [get_contents(read_file(path, ReadOptions(sheet=sheet))) for sheet in sheets] == tables


@pytest.mark.parametrize("seed", SEEDS)
def test_space_separated_numbers_below_a_random_preamble(read_table, seed):
    rng = Random(seed)
    names, row_count = rng.choice(layouts.NAMES[:2])[: rng.randint(2, 6)], rng.choice([6, 30, 300])
    table = {name: [round(rng.gauss(0, 90), 1) for _ in range(row_count)] for name in names}
    width = rng.choice([0, 9])
    lines = [" ".join(str(cell).rjust(width) for cell in row) for row in layouts.to_rows(table)]
    lines[-1] += rng.choice(["", "  Provisional", " not final"])
    preamble = ["".join(row) for row in layouts.make_preamble(rng)]
    assert get_contents(read_table("\n".join(preamble + lines) + "\n")) == table
