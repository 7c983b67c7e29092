"""Calibration: reading a predictor back from the target."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regstudio
from regstudio.cli.app import main
from regstudio.core.errors import InputError
from regstudio.engine.prediction.inversion import parse_samples
from tests.curve_tables import add_untreated_rows, read_puromycin

COLUMNS = ["estimate", "lower", "upper"]
CURVE_OPTIONS = {"target": "rate", "model": "nonlinear", "params": {"equation": "michaelis_menten"}, "cv": 0}


def make_line(slope=2.0, seed=0):
    rng = np.random.default_rng(seed)
    x = np.linspace(1, 10, 25)
    return pd.DataFrame(
        {"x": x, "y": 50 + slope * x + rng.normal(0, 1, len(x)), "z": rng.normal(size=len(x))}
    )


@pytest.mark.parametrize("slope", [2.0, -3.0])
def test_a_line_gives_fiellers_interval(slope):
    frame, value = make_line(slope), 50 + slope * 9.5
    line, x = stats.linregress(frame["x"], frame["y"]), frame["x"]
    variance = np.sum((frame["y"] - line.intercept - line.slope * x) ** 2) / 23 * stats.t.ppf(0.975, 23) ** 2
    offset = value - frame["y"].mean()
    quadratic = [
        line.slope**2 - variance / np.sum((x - x.mean()) ** 2),
        -2 * line.slope * offset,
        offset**2 - variance * (1 + 1 / 25),
    ]
    expected = x.mean() + np.array([offset / line.slope, *np.sort(np.roots(quadratic))])
    result = regstudio.fit(frame, formula="y ~ x").invert_prediction(value)
    assert result[COLUMNS].to_numpy()[0] == pytest.approx(expected)


def test_a_curve_matches_the_band_of_nls_inverted_in_r(shared_data):
    run = regstudio.fit(read_puromycin(shared_data), **CURVE_OPTIONS)
    result = run.invert_prediction([100, 150, 199, 230, 10, None], predictor="conc")
    expected = [[0.05690375, 0.03388545, 0.09363368], [0.15343997, 0.08915496, 0.30497935]]
    assert result[COLUMNS].to_numpy()[:2] == pytest.approx(np.array(expected), rel=1e-5)
    assert result["upper"][2] == np.inf and result[COLUMNS][3:].isna().all(axis=None)
    assert [note[:9] for note in result["note"]] == [
        "",
        "",
        "no upper ",
        "above the",
        "below the",
        "the value",
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "log(y) ~ log(x) + z"},
        {"formula": "y ~ x + z", "model": "glm", "params": {"family": "gamma", "link": "log"}},
        {"formula": "y ~ root + z", "compute": {"root": "sqrt(x)"}, "model": "ridge"},
    ],
)
def test_predicting_the_result_returns_the_value(options):
    run, values = regstudio.fit(make_line(), **options), [57.0, 61.0]
    result = run.invert_prediction(values, "x", at={"z": 0.5})
    for column, output in (("estimate", "prediction"), ("lower", "upper"), ("upper", "lower")):
        predicted = run.predict(pd.DataFrame({"x": result[column], "z": 0.5}))
        assert predicted[output].tolist() == pytest.approx(values)


def test_invalid_requests_are_rejected():
    frame = make_line()
    run = regstudio.fit(frame, formula="y ~ x + z")
    for arguments in ({}, {"predictor": "w"}, {"predictor": "x", "at": {"w": 1}}):
        with pytest.raises(InputError, match=r"x and z|'w'"):
            run.invert_prediction([60], **arguments)
    parabola = regstudio.fit(frame.assign(y=(frame["x"] - 4) ** 2), formula="y ~ poly(x, 2)")
    with pytest.raises(InputError, match=r"turns near x = (3\.9|4)"):
        parabola.invert_prediction([2])


def test_samples_may_have_labels_and_a_header():
    labels, values = parse_samples("rate\n1, 2; 3\n\nwell A1: 4.5\n7\t6e-3\n")
    assert (labels, values.tolist()) == (["", "", "", "well A1", "7"], [1, 2, 3, 4.5, 0.006])
    with pytest.raises(InputError, match="Line 1"):
        parse_samples("1,5")


def test_the_command_reads_a_group_back_and_writes_files(shared_data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    regstudio.fit(add_untreated_rows(read_puromycin(shared_data)), **CURVE_OPTIONS).save("p.regstudio")
    (tmp_path / "samples.csv").write_text("well,rate\nA1,100\nA2,190\n")
    command = "calibrate p.regstudio --samples samples.csv --at state=untreated --json --output out.csv"
    assert main(command.split()) == 0
    expected = 0.0477082 * 100 / (160.280058 - 100)
    estimates = [sample["estimate"] for sample in json.loads(capsys.readouterr().out)["samples"]]
    assert estimates == [pytest.approx(expected, rel=1e-4), None]
    assert pd.read_csv("out.csv")["estimate"][0] == pytest.approx(expected, rel=1e-4)
    assert main(["calibrate", "p.regstudio", "--samples", "samples.csv", "--output", "samples.csv"]) == 2
