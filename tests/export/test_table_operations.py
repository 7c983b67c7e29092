"""A derived table in the exported script, the report, a saved project, a reload and `regstudio prepare`."""

import json
import runpy
import zipfile

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio import InputError
from regstudio.cli.app import main
from regstudio.core.task import Task
from regstudio.data.pandas_conversion import to_frame
from regstudio.data.steps import Step
from regstudio.data.tables.recipes import apply_operation
from regstudio.data.tables.row_removal import ApplySteps
from regstudio.project.rerun import reload_and_rerun


def write_month(directory, month):
    rng = np.random.default_rng(month)
    frame = pd.DataFrame(
        {
            "shop": rng.choice(["b", "a", "c", 'd"', None], 40),
            "day": [f"2024-{month:02}-{day:02}" for day in rng.integers(1, 29, 40)],
            "units": rng.integers(1, 9, 40),
            "Sales" if month == 2 else "sales": rng.normal(50, 9, 40).round(2),
        }
    )
    pd.concat([frame, frame.head(3)]).to_csv(directory / f"month{month}.csv", index=False)


@pytest.fixture
def months(tmp_path):
    (directory := tmp_path / "months").mkdir()
    for month in (1, 2, 3):
        write_month(directory, month)
    return directory


@pytest.fixture
def shops(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "shops.csv").write_text(
        "code,region,units\na,north,1\nb,south,2\nb,east,3\nz,west,4\n"
    )
    return path


def join_shops(table, how="left"):
    return table.join_table("shops.csv", "shop", how, other_on="code", suffix="_shop")


def sum_by_week(table):
    return table.aggregate_rows(
        "shop", "day", "week", {"sales": "sum", "units": ["mean", "max"]}, count_column="n"
    )


def filter_rows(table):
    steps = [Step("compute", "price", "sales / units"), Step("filter", value="units > 2")]
    return regstudio.Table(apply_operation(ApplySteps.from_steps(steps), [table.dataset], Task()))


PIPELINES = {
    "join": lambda table: join_shops(table.remove_duplicates(), "outer"),
    "inner join": lambda table: join_shops(filter_rows(table), "inner"),
    "aggregate": sum_by_week,
    "recode": lambda table: (
        table.recode_column("shop", {"a": "b", None: "?"})
        .recode_column("units", {1: 8})
        .bin_column("units", 3)
    ),
    "reshape": lambda table: table.pivot_column(
        "units", "sales", by=["shop", "day"], function="mean"
    ).unpivot_columns(range(1, 9), "units", "sales"),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_script_reproduces_the_table_and_the_predictions(name, months, shops, tmp_path, qapp):
    table = PIPELINES[name](regstudio.load(months))
    result = regstudio.fit(table, "sales", features=["n" if name == "aggregate" else "units"])
    result.report(tmp_path / "script.py")
    script = runpy.run_path(tmp_path / "script.py")
    frame = script["read"](months / script["DATA_FILE"])
    assert set(frame) == set(table.dataset.names)
    for column in table.dataset.columns:
        if column.is_coded:
            assert frame[column.name].fillna("").tolist() == [(*column.levels, "")[i] for i in column.values]
        else:
            np.testing.assert_allclose(frame[column.name].to_numpy(float, na_value=np.nan), column.values)
    predictions = script["analyse"](months / "month1.csv")
    np.testing.assert_allclose(predictions.prediction, result.run.predicted[predictions.row - 1])


def test_stacked_files_share_their_unit_of_time_and_missing_codes(tmp_path, qapp):
    (directory := tmp_path / "races").mkdir()
    rows = [f"0:00:{10 + index},{-999 if index % 5 == 0 else 20 + index}" for index in range(30)]
    (directory / "a.csv").write_text("\n".join(["duration,age", *rows]))
    (directory / "b.csv").write_text("duration,age\n30:00:00,-999\n45:00:00,31\n60:00:00,32\n")
    assert np.isnan(regstudio.load(directory / "a.csv").frame.age[0])
    table = regstudio.load(directory)
    assert table.frame.duration[30] / table.frame.duration[0] == pytest.approx(30 * 3600 / 10)
    assert np.isnan(table.frame.age[30])
    regstudio.fit(table, "duration").report(tmp_path / "script.py")
    frame = runpy.run_path(tmp_path / "script.py")["read"](directory / "a.csv")
    for name in ("duration", "age"):
        np.testing.assert_allclose(frame[name].to_numpy(float, na_value=np.nan), table.frame[name])


def test_report_lists_operations_and_omits_identifiers(shops, tmp_path, qapp):
    people = pd.DataFrame(
        {"who": [f"person{i}" for i in range(30)], "shop": list("abc") * 10, "y": range(30)}
    )
    table = join_shops(regstudio.load(people).recode_column("who", {"person7": "secret"}))
    result = regstudio.fit(table, "y", features=["region"])
    for name in ("report.html", "script.py"):
        result.report(tmp_path / name)
        assert "person7" not in (tmp_path / name).read_text(encoding="utf-8")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Of 30 rows, 20 match and 10 do not. Rows that match several, and so are repeated: 10." in html
    assert "SHA-256 of shops.csv" in html


def test_saved_operations_are_replayed_on_newer_files(months, shops, tmp_path):
    def make_table():
        return sum_by_week(join_shops(regstudio.load(months)))

    regstudio.fit(make_table(), "sales", features=["n"]).save(tmp_path / "a.regstudio")
    opened = regstudio.open_project(tmp_path / "a.regstudio")
    assert opened.data.operations == make_table().operations
    write_month(months, 4)
    shops.write_text("code,region,units\na,north,1\nb,south,2\n")
    rerun = reload_and_rerun(opened.project, months / "month1.csv", Task())
    pd.testing.assert_frame_equal(to_frame(rerun.project.dataset), make_table().frame)
    assert rerun.project.runs[-1].dataset is rerun.project.dataset
    assert "'months stacked' now also holds 'month4.csv'." in rerun.warnings


def test_reload_unpivots_the_newer_years(tmp_path):
    (path := tmp_path / "gdp.csv").write_text("area,y2021,y2022\na,1,2\nb,3,5\nc,4,9\n")
    table = regstudio.load(path).unpivot_columns(["y2021", "y2022"], "year", "gdp")
    project = regstudio.fit(table, "gdp", features=["year"]).project
    path.write_text("area,y2022,y2023\na,2,3\nb,5,7\nc,9,9\n")
    frame = to_frame(reload_and_rerun(project, path, Task()).project.dataset)
    assert (list(frame), sorted(set(frame.year))) == (["area", "year", "gdp"], [2022, 2023])


def test_rows_to_predict_get_the_derived_columns(months, shops):
    shops.write_text("code,region\na,north\nb,south\nc,south\n")
    table = join_shops(filter_rows(regstudio.load(months))).bin_column("price", [10])
    result = regstudio.fit(table, "sales", features=["region", "price_bin"], na_action="drop")
    rows = table.frame.dropna()
    expected = result.run.predicted[rows.index]
    np.testing.assert_allclose(result.predict(rows[["shop", "units", "sales"]]).prediction, expected)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ x + (1 | site)"},
        {"formula": "y ~ x + (1 | site)", "by": "half"},
        {"formula": "y ~ x", "weights": "size"},
        {"formula": "y ~ x", "frequency": "size"},
        {"formula": "y ~ x + size"},
    ],
)
@pytest.mark.parametrize("first_code", ["100", "007"])
def test_new_rows_get_looked_up_subjects_and_weights(options, first_code, tmp_path):
    # With "007", the key is text in the training table, but is read as numbers in the new file.
    rng = np.random.default_rng(0)
    codes = [first_code, *map(str, range(101, 106))]
    lookup = pd.DataFrame({"code": codes, "site": list("abcdef"), "size": np.arange(1, 7)})
    rows = pd.DataFrame({"code": codes * 30, "x": rng.normal(size=180), "half": ["p", "q"] * 90})
    rows["y"] = rows.x + 5 * (np.arange(180) % 6) + rng.normal(size=180)
    training_rows, new_rows = rows[:120], rows[120:].query("code != @first_code")
    for name, frame in {"lookup": lookup, "training": training_rows, "new": new_rows}.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    table = regstudio.load(tmp_path / "training.csv").join_table(tmp_path / "lookup.csv", on="code")
    run, joined_rows = regstudio.fit(table, **options), new_rows.merge(lookup)
    columns = ["prediction", "lower", "upper"]
    np.testing.assert_allclose(run.predict(tmp_path / "new.csv")[columns], run.predict(joined_rows)[columns])
    expected = regstudio.fit(training_rows.merge(lookup), **options).evaluate_rows(joined_rows)
    assert run.evaluate_rows(tmp_path / "new.csv").scores["new"] == pytest.approx(expected.scores["new"])


def test_a_missing_code_in_new_rows_is_not_binned(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.uniform(20, 80, 200).round(1), "y": rng.normal(size=200)})
    frame.loc[:19, "age"] = -999
    frame.to_csv(tmp_path / "training.csv", index=False)
    table = regstudio.load(tmp_path / "training.csv").bin_column("age", [50])
    assert table.frame.age.isna().sum() == 20
    run = regstudio.fit(table, "y", features=["age_bin"])
    predictions = run.predict(pd.DataFrame({"age": [-999, 30]})).prediction
    np.testing.assert_allclose(predictions, [np.nan, frame.y[frame.age.between(0, 50, "left")].mean()])


@pytest.mark.parametrize(
    "labels",
    [["other", "1.10", "2.10"], ["other", "08:30", "09:30"], ["13/04/2024", "03/04/2024", "04/03/2024"]],
)
@pytest.mark.parametrize("operation", ["join", "recode"])
def test_the_inputs_of_derived_columns_are_read_as_in_training(labels, operation, tmp_path):
    # Without the first label, the others are read as numbers, as times or in an unknown date order.
    rows = pd.DataFrame({"code": labels * 10, "y": np.tile([1.0, 5, 9], 10) + np.repeat([-1, 1], 15)})
    rows.to_csv(tmp_path / "training.csv", index=False)
    rows[1:3].to_csv(tmp_path / "new.csv", index=False)
    table = regstudio.load(tmp_path / "training.csv")
    lookup = pd.DataFrame({"code": table.frame.code[:3], "site": list("abc")})
    if operation == "join":
        table = table.join_table(lookup, on="code")
    else:
        table = table.recode_column(
            "code", dict(zip(lookup.code.astype(str), "abc", strict=True)), name="site"
        )
    run = regstudio.fit(table, "y", features=["site"])
    np.testing.assert_allclose(run.predict(tmp_path / "new.csv").prediction, [5, 9])


def test_damaged_recipe_is_refused(months, tmp_path):
    regstudio.fit(sum_by_week(regstudio.load(months)), "sales", features=["n"]).save(tmp_path / "a.regstudio")
    with (
        zipfile.ZipFile(tmp_path / "a.regstudio") as old,
        zipfile.ZipFile(tmp_path / "b.regstudio", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(json.dumps("week").encode(), b'"never"'))
    with pytest.raises(InputError, match="table operation is not valid"):
        regstudio.open_project(tmp_path / "b.regstudio")


def test_prepare_command(months, shops, capsys):
    arguments = ["prepare", str(months), "--remove-duplicates", "--join", "shops.csv", "--on", "shop=code"]
    arguments += ["--add", "region", "--by", "region", "--time", "day", "--period", "month"]
    arguments += ["--aggregate", "sales=sum", "--output"]
    assert main([*arguments, "out.csv"]) == 0
    assert "do not." in capsys.readouterr().err
    rows = pd.concat(pd.read_csv(path).rename(columns=str.lower) for path in months.iterdir())
    rows = rows.drop_duplicates().merge(pd.read_csv(shops), "left", left_on="shop", right_on="code")
    expected = rows.groupby(["region", rows.day.str[:7]], dropna=False).sales.sum()
    np.testing.assert_allclose(pd.read_csv("out.csv").sales, expected)
    for path in (shops, months / "month2.csv"):
        content = path.read_bytes()
        assert main([*arguments, str(path)]) == 2
        assert "is also the input" in capsys.readouterr().err
        assert path.read_bytes() == content
    assert main(["prepare", "shops.csv", "--by", "region", "--output", "other.csv"]) == 2
    assert "--by needs --aggregate or --count" in capsys.readouterr().err
