"""Generates clean tables, wraps them in random layouts, and writes them as text files or workbooks."""

import csv

import xlsxwriter

NAMES = [
    ["region", "price", "rooms", "area", "age", "grade"],
    ["Bezirk", "Preis", "Zimmer", "Fläche", "Alter", "Stufe"],
    ["地区", "价格", "房间", "面积", "年龄", "等级"],
]
PROSE = [
    "Housing survey",
    "Collected by post, by phone, and online, in three waves, over two years",
    "Position 401200E 288100N, Lat 52.104 Lon -1.317, 88m high",
    "Values are rounded; see the annex; totals may differ",
    "Die Werte sind vorläufig, soweit nicht anders angegeben.",
    "Updated on 3 May 2024",
    "数据来源为年度调查",
]
NOTES = [
    "Source: a survey",
    "checked",
    "see annex 2",
    "* provisional",
    "Stand Mai",
    "ask the office about these",
]
SEPARATORS = [",", ";", "\t", "|"]


def make_table(rng):
    """Return {name: cells} with at least one complete numeric column."""
    row_count, names = rng.choice([5, 12, 40, 260]), rng.choice(NAMES)[: rng.randint(3, 6)]
    makers = {
        "float": lambda: round(rng.gauss(50, 40), 2),
        "integer": lambda: rng.randint(0, 900),
        "sparse": lambda: rng.randint(1, 90) if rng.random() < 0.7 else None,
        "label": lambda: rng.choice(["north", "south", "east"]),
        "identifier": lambda: f"k{rng.getrandbits(30):x}z",
    }
    kinds = [rng.choice(["label", "identifier", "integer"]), "float"]
    kinds += rng.choices(list(makers), k=len(names) - 2)
    return {name: [makers[kind]() for _ in range(row_count)] for name, kind in zip(names, kinds, strict=True)}


def to_rows(table):
    return [list(table), *map(list, zip(*table.values(), strict=True))]


def make_preamble(rng):
    """Return single-cell rows, which a text file holds unquoted."""
    prefix = rng.choice(["", "", "# ", "// "])
    lines = rng.choices(PROSE, k=rng.choice([0, 1, 3, 12, 70]))
    return [[prefix + line] for line in lines] + [[]] * rng.randint(0, 1)


def make_subheaders(rng, names):
    descriptions = [f"What is the {name} of your home?" for name in names]
    return rng.choice(
        [
            [],
            [[None, *(["(units)"] * (len(names) - 1))]],
            [descriptions, [f'{{"id":"q{index}"}}' for index in range(len(names))]],
        ]
    )


def make_scattered_notes(rng, width):
    rows = [[None] * width for _ in range(rng.randint(1, 4))]
    for row, note in zip(rows, rng.sample(NOTES, len(rows)), strict=True):
        row[rng.randrange(width)] = note
    rows[0][1] = rng.choice(NOTES) + "."
    return [[], *rows]


def write_text(path, rows, separator):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        for row in rows:
            if len(row) == 1:
                file.write(f"{row[0]}\r\n")
            else:
                writer.writerow(row)
    return path


def write_workbook(path, rows, customize=lambda sheet: None):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("Data")
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
        customize(sheet)
    return path


def write_random_format(directory, rows, rng):
    if rng.random() < 0.3:
        return write_workbook(directory / "table.xlsx", rows)
    return write_text(directory / "table.csv", rows, rng.choice(SEPARATORS))
