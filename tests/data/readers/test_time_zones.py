"""Times with a zone. The expected values come from the standard library's `zoneinfo`."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.data.pandas_conversion import from_frame
from regstudio.data.readers import ReadOptions, read_file
from tests.data.cells import get_cells, has_note
from tests.data.readers.test_other_formats import R_FILES, assert_script_reads_same_values

ZONES = ("Europe/Berlin", "America/Los_Angeles", "Asia/Kolkata", "Australia/Sydney")
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


def make_times(zone, seed):
    minutes = np.random.default_rng(seed).integers(0, 500_000, 30).tolist()
    return [
        (datetime(2024, 1, 1, tzinfo=UTC) + timedelta(minutes=n)).astimezone(ZoneInfo(zone)) for n in minutes
    ]


def to_days(times):
    return [(time.replace(tzinfo=None) - datetime(1970, 1, 1)) / timedelta(days=1) for time in times]


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(("seed", "zone"), list(enumerate(ZONES)))
def test_times_keep_their_clock_time_unless_utc_is_chosen(tmp_path, suffix, seed, zone):
    times, path = make_times(zone, seed), tmp_path / f"times.{suffix}"
    WRITERS[suffix](pd.DataFrame({"time": times, "y": range(len(times))}), path)
    utc_times = [time.astimezone(UTC) for time in times]
    for option, expected, word in ((None, times, "clock time"), ("utc", utc_times, "UTC")):
        dataset = read_file(path, ReadOptions(time_zone=option))
        np.testing.assert_allclose(dataset["time"].values, to_days(expected), rtol=0, atol=1e-9)
        assert has_note(dataset, word)
        assert_script_reads_same_values(dataset)
        # New rows are read as the reference was, from a file or a DataFrame.
        for new_rows in (
            read_file(path, reference_columns=dataset.columns),
            from_frame(pd.DataFrame({"time": times}), dataset.columns),
        ):
            np.testing.assert_allclose(new_rows["time"].values, to_days(expected), rtol=0, atol=1e-9)


def test_times_of_several_zones_are_converted_to_utc(read_table):
    text = "time,y\n2024-03-01T09:00+09:00,1\n2024-03-01T09:00Z,2\n2024-03-01T09:00-05:00,3\n"
    hours = [cell[11:13] for cell in get_cells(read_table(text)["time"])[1:]]
    assert hours == ["09", "14"]
    assert get_cells(read_table(text, time_zone="local")["time"]) == ["2024-03-01 09:00:00"] * 3


def test_new_rows_are_converted_if_the_reference_is_in_utc(read_table):
    reference = read_table("time,y\n2024-03-01T09:00Z,1\n2024-03-02T09:00Z,2\n")
    new_rows = read_table("time\n2024-03-03T18:00+09:00\n", reference_columns=reference.columns)
    assert get_cells(new_rows["time"]) == ["2024-03-03 09:00:00"]


def test_an_r_file_uses_the_zone_that_it_names():
    dataset = read_file(R_FILES / "zones.rds")
    assert get_cells(dataset["berlin"]) == ["2024-03-01", "2024-07-01", None]
    assert get_cells(dataset["unnamed"]) == ["2024-02-29 23:00:00", "2024-06-30 22:00:00", None]
    assert has_note(dataset, "unnamed", "UTC")
    assert_script_reads_same_values(dataset)


def test_a_monthly_forecast_continues_the_local_calendar():
    months = pd.date_range("2022-01-01", periods=36, freq="MS", tz="Europe/Berlin")
    frame = pd.DataFrame({"month": months, "sales": 100 + np.random.default_rng(0).normal(size=36)})
    forecast = regstudio.forecast(frame, "sales", "month", horizon=2).frame
    assert forecast["month"].astype(str).tolist() == ["2025-01-01", "2025-02-01"]
