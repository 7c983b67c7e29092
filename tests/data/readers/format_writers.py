"""Writes a DataFrame in each format, with libraries other than RegStudio."""

import gzip
import json
import sqlite3
import zipfile
from contextlib import closing

import rdata

TABLE_NAME = 'sales"; DROP TABLE x; --'


def write_sqlite(frame, path):
    with closing(sqlite3.connect(path)) as connection:
        frame.to_sql(TABLE_NAME, connection, index=False)


def write_json_response(frame, path):
    records = json.loads(frame.to_json(orient="records"))
    path.write_text(json.dumps({"page": 1, "errors": [], "result": {"rows": records}}))


def write_json_rows(frame, path):
    path.write_text(json.dumps([list(frame), *json.loads(frame.to_json(orient="values"))]))


def write_zipped_workbook(frame, path):
    frame.to_excel(workbook := path.with_suffix(".xlsx"), index=False)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("README.txt", "About these data")
        archive.write(workbook, "data/table.xlsx")


def write_gzipped_sqlite(frame, path):
    write_sqlite(frame, database := path.with_suffix(""))
    path.write_bytes(gzip.compress(database.read_bytes()))


def convert_strings(frame):
    """Return `frame` with the string dtype that rdata can write."""
    return frame.astype(dict.fromkeys(frame.select_dtypes("str"), "string[python]"))


def make_json_writer(orient, **options):
    return lambda frame, path: frame.to_json(path, orient=orient, **options)


def write_csv(frame, path):
    frame.to_csv(path, index=False)


WRITERS = {
    **{f"table.csv.{suffix}": write_csv for suffix in ("gz", "bz2", "xz", "zip")},
    **{f"{orient}.json": make_json_writer(orient) for orient in ("records", "columns", "index", "split")},
    "table.jsonl.gz": make_json_writer("records", lines=True),
    "table.jsonl": make_json_writer("records", lines=True, force_ascii=False),
    "response.json": write_json_response,
    "rows.json": write_json_rows,
    "table.xls": lambda frame, path: frame.to_html(path, index=False, na_rep="", float_format=str),
    "table.feather": lambda frame, path: frame.to_feather(path),
    "table.rds": lambda frame, path: rdata.write_rds(path, convert_strings(frame)),
    "table.RData": lambda frame, path: rdata.write_rda(path, {"t": convert_strings(frame)}),
    "table.sqlite": write_sqlite,
    "database.db.gz": write_gzipped_sqlite,
    "workbook.zip": write_zipped_workbook,
}
