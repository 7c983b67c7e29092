"""Sentences on effects. Expected values are planted relations, or the run's predictions for typed rows."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.core.errors import InputError

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": rng.uniform(1, 9, 80), "z": rng.normal(0, 5000, 80), "g": np.tile(["a", "b"], 40)})
X, Z, B = FRAME.x, FRAME.z, FRAME.g == "b"
NOISY = 2 * X + 3 * B + rng.normal(size=80)

NUMBER = r"-?[\d,]*\.?\d+"
SIZE = (
    rf"(?:(?P<amount>{NUMBER})(?P<unit> %| percentage points| times)? "
    r"(?P<direction>higher|lower|as high)|the same)"
)


def get_texts(frame, count=3, **options):
    return [finding["text"] for finding in regstudio.fit(frame, cv=0, **options).list_findings(count)]


@pytest.mark.parametrize(
    ("formula", "y", "options", "expected"),
    [
        ("y ~ x", 1 - 2.5 * X, {}, "For each increase of 1 in x, expect y to be 2.5 lower."),
        ("y ~ z", 0.0015 * Z, {}, "For each increase of 10,000 in z, expect y to be 15 higher."),
        ("y ~ g - 1", 1 + 0.5 * B, {}, "is b rather than a, expect y to be 0.5 higher (1.5 against 1)."),
        ("log10(y) ~ x", 1.125**X, {}, "For each increase of 1 in x, expect y to be 12.5 % higher."),
        ("log(y) ~ log2(x)", X**3, {}, "For each increase of 10 % in x, expect y to be 33.1 % higher."),
        ("log(y) ~ x", 2.5**X, {"retransform": "median"}, "the median of y is 2.5 times as high."),
        ("y ~ x * g", X * (1.5 + B), {}, "2.5 higher where g is b, and 1.5 higher where it is a."),
        ("y ~ x * g", X * B, {}, "x matters where g is b, and hardly where it is a."),
        ("y ~ x + x^2", (X - 5) ** 2, {}, "Where x is 5 rather than 2, expect y to be 9 lower"),
        ("y ~ x", -((X - 5) ** 2), {"model": "polynomial"}, "reverses: from 5 to 8, it is 9 lower."),
        ("y ~ x", 50 * 0.875**X, {"model": "glm", "params": {"family": "poisson"}}, "to be 12.5 % lower."),
        ("y ~ x", NOISY, {"model": "quantile", "params": {"quantile": 0.9}}, "the 90th percentile of y is"),
        ("y ~ x", np.where(NOISY > 11, "sold", "kept"), {"model": "glm"}, "the chance of y being sold is"),
    ],
)
def test_sentences_state_a_planted_relation(formula, y, options, expected):
    assert expected in " ".join(get_texts(FRAME.assign(y=y), formula=formula, **options))


@pytest.mark.parametrize(
    ("frequency", "unit", "days"),
    [("MS", "month", 30.4375), ("QS", "quarter", 91.3125), ("YS", "year", 365.25), ("D", "day", 1)],
)
def test_a_trend_is_stated_in_the_spacing_of_the_dates(frequency, unit, days):
    dates = pd.date_range("1990-01-01", periods=36, freq=frequency)
    frame = pd.DataFrame({"date": dates, "y": 5 * (dates - dates[0]).days / days})
    expected = f"For each {unit} later in date, expect y to be 5 higher."
    assert get_texts(frame, formula="y ~ date") == [expected]


def test_an_equal_ratio_in_both_groups_is_not_stated_as_an_interaction():
    texts = get_texts(FRAME.assign(y=1.1**X * 100.0**B), formula="log(y) ~ x * g")
    assert "For each increase of 1 in x, expect y to be 10 % higher." in texts


def test_nested_categories_leave_the_other_effects_estimable():
    frame = FRAME.assign(y=2 * X, town=np.resize(list("pqrs"), 80), size=np.resize([1, 2, 4, 9], 80))
    frame = frame.assign(g=np.resize(list("aaab"), 80))
    texts = get_texts(frame, formula="y ~ town + g + size + x")
    assert texts == ["For each increase of 1 in x, expect y to be 2 higher."]


def test_an_interaction_within_its_margin_of_error_is_hedged():
    # The noise is orthogonal to the design, so the slopes are exactly 1 and 1.5.
    design = np.column_stack([np.ones(80), X, B, X * B]).astype(float)
    noise = Z - design @ np.linalg.lstsq(design, Z)[0]
    for noise_sd, expected in ((0.1, "depends"), (10, "may depend")):
        frame = FRAME.assign(y=X * (1 + B / 2) + noise_sd * noise / noise.std())
        assert f"The effect of x {expected} on g." in get_texts(frame, formula="y ~ x * g")[0]


def test_findings_are_ranked_by_size_and_skip_what_is_not_estimable():
    frame = FRAME.assign(y=X + 20 * B + Z / 1e5, copy=2 * Z)
    findings = regstudio.fit(frame, formula="y ~ z + copy + x + g", cv=0).list_findings(4)
    assert [finding["predictor"] for finding in findings] == ["g", "x"]


@pytest.mark.parametrize("count", [0, 1.5, "3"])
def test_an_invalid_count_is_rejected(count):
    with pytest.raises(InputError, match="count must be a positive integer"):
        regstudio.fit(FRAME.assign(y=NOISY), target="y", cv=0).list_findings(count)


def test_bmi_matters_for_smokers_whose_charges_are_higher(shared_data):
    formula = "charges ~ age + sex + bmi + children + smoker + region + bmi:smoker"
    smoker, bmi, age = get_texts(shared_data / "tables/insurance.csv", formula=formula)
    size = re.search(f"yes rather than no, expect charges to be {SIZE}", smoker)
    assert (round(parse_number(size["amount"]), -3), size["direction"]) == (24_000, "higher")
    assert bmi.startswith("bmi matters where smoker is yes, and hardly where it is no.")
    assert "lower" not in smoker + bmi + age


def test_diet_3_is_heavier_and_increasingly_so(shared_data):
    path = shared_data / "faults/results/chick_weight.csv"
    findings = regstudio.fit(path, formula="weight ~ C(Diet) + C(Diet):Time", cv=0).list_findings()
    (diet,) = (finding for finding in findings if finding["predictor"] == "Diet")
    assert diet["text"].startswith("Where Diet is 3 rather than 1") and "lower" not in diet["text"]
    times, differences = zip(*((c["group"], c["difference"]) for c in diet["changes"][1:]), strict=True)
    assert np.polyval(np.polyfit(times, differences, 1), [10, 21]).round().tolist() == [33, 84]


def parse_number(text):
    return float(text.replace(",", ""))


def make_random_table(rng, row_count=150):
    """Return a table whose categories are unbalanced, so that their typical level is the first."""
    frame = pd.DataFrame(
        {
            "a": rng.uniform(1, 30, row_count),
            "b": rng.lognormal(0, 0.4, row_count),
            "g": rng.permutation(np.resize(list("pppqqr"), row_count)),
            "h": rng.permutation(np.resize(list("uuv"), row_count)),
        }
    )
    columns = [(frame.a - 15) / 8, np.log(frame.b) / 0.4, frame.g == "q", frame.g == "r", frame.h == "v"]
    columns = [np.asarray(column, float) for column in columns]
    columns += [columns[0] ** 2, *(first * second for first, second in combinations(columns, 2))]
    coefficients = rng.normal(size=len(columns)) * (rng.random(len(columns)) < 0.5)
    signal = coefficients @ columns + rng.normal(0, 0.5, row_count)
    signal = (signal - signal.mean()) / signal.std()
    event = np.where(signal + rng.logistic(0, 0.7, row_count) > 0, "yes", "no")
    return frame.assign(y=50 * np.exp(signal / 3), event=event)


def iter_claims(text, typical):
    """Yield each claim in `text` as (row before, row after, match of its size), reading only the words."""
    parse_value = lambda name, value: value if name in "gh" else parse_number(value)  # noqa: E731
    if step := re.search(rf"For each increase of ({NUMBER})( %)? in (\w)", text):
        name, size = step[3], parse_number(step[1])
        start = typical[name]
        end = start * (1 + size / 100) if step[2] else start + size
    else:
        name, end, start = re.search(r"Where (\w) is (\S+) rather than (\S+),", text).groups()
        start, end = parse_value(name, start), parse_value(name, end)
    moderator = re.search(rf"{SIZE} where (?P<name>\w) is", text)
    suffix = rf"(?: where \w+ is (?P<group>{NUMBER}|\w))?"
    for size in re.finditer(rf"(?:from (?P<start>\S+) to (?P<end>\S+), it is )?{SIZE}{suffix}", text):
        if size["start"]:
            start, end = parse_number(size["start"]), parse_number(size["end"])
        group = {moderator["name"]: parse_value(moderator["name"], size["group"])} if size["group"] else {}
        yield typical | group | {name: start}, typical | group | {name: end}, size


def assert_sentences_match_predictions(result, frame):
    typical = {"a": frame.a.mean(), "b": frame.b.mean(), "g": "p", "h": "u"}
    findings = result.list_findings(4)
    assert findings
    for finding in findings:
        claims = list(iter_claims(finding["text"], typical))
        assert len(claims) == len(finding["changes"])
        rows = pd.DataFrame([row for before, after, _ in claims for row in (before, after)])
        predictions = result.predict(rows)["prediction"].to_numpy().reshape(-1, 2)
        for (_, _, size), (before, after) in zip(claims, predictions, strict=True):
            expected = {
                None: after - before,
                " %": 100 * (after / before - 1),
                " percentage points": 100 * (after - before),
                " times": after / before,
            }[size["unit"]]
            stated = parse_number(size["amount"] or "0") * (-1 if size["direction"] == "lower" else 1)
            # Percentage points below 10 have two significant digits, and all other sizes three.
            tolerance = 0.05 if size["unit"] == " percentage points" else 0.005
            assert stated == pytest.approx(expected, rel=tolerance, abs=1e-6), finding["text"]


@pytest.mark.parametrize("seed", range(30))
def test_each_stated_direction_and_size_agrees_with_predictions_for_a_random_formula(seed):
    rng = np.random.default_rng(seed)
    frame = make_random_table(rng)
    factors = [rng.choice(["a", "log(a)", "sqrt(a)"]), rng.choice(["b", "log(b)"]), "g", "h"]
    terms = [factor for factor in factors if rng.random() < 0.8] or factors
    terms += [f"{first}:{second}" for first, second in combinations(factors, 2) if rng.random() < 0.3]
    terms += ["a^2"] * (rng.random() < 0.3)
    target, options = [
        ("y", {}),
        ("log(y)", {}),
        ("sqrt(y)", {}),
        ("y", {"model": "glm", "params": {"family": "gamma", "link": "log"}}),
        ("event", {"model": "glm"}),
        ("y", {"model": "quantile", "params": {"quantile": 0.75}}),
    ][seed % 6]
    result = regstudio.fit(frame, formula=f"{target} ~ {' + '.join(terms)}", cv=0, **options)
    assert_sentences_match_predictions(result, frame)


@pytest.mark.parametrize("model", ["ridge", "polynomial", "gam", "knn", "tree", "forest"])
def test_sentences_agree_with_the_predictions_of_other_models(model):
    frame = make_random_table(np.random.default_rng(1))
    params = {"n_estimators": 10} if model == "forest" else {}
    result = regstudio.fit(frame, formula="y ~ a + b + g + h", model=model, params=params, cv=0)
    assert_sentences_match_predictions(result, frame)
