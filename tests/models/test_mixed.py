"""The mixed model: its definition, invariances, predictions, formula syntax, checks and invalid input."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import linalg

import regstudio
from regstudio.core.task import Task
from regstudio.data.formula.terms import parse_formula
from regstudio.data.steps import Step
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.fit import fit
from regstudio.engine.inference.random_effects import get_group_effects
from regstudio.engine.request_edits import with_step
from regstudio.export.calculator import has_calculator
from regstudio.report.random_effects import build_random_effect_blocks
from regstudio.report.redaction import redact_figures
from regstudio.report.result import RUN_SECTIONS
from tests.export.test_script import predict_with_script


def make_frame(seed=0, group_count=25, row_count=250):
    rng = np.random.default_rng(seed)
    subject, rater = rng.integers(group_count, size=row_count), rng.integers(6, size=row_count)
    x, effects = rng.uniform(0, 3, row_count), rng.normal(size=(3, group_count))
    eta = 0.5 * x + effects[0, subject] + 0.5 * effects[1, subject] * x + 0.7 * effects[2, rater]
    return pd.DataFrame(
        {
            "subject": [f"{code:03}" for code in subject],
            "rater": rater,
            "arm": rng.choice(["a", "b"], row_count),
            "x": x,
            "w": rng.integers(1, 4, row_count),
            "y": rng.normal(eta, 0.6),
            "passed": np.where(rng.logistic(eta) > 0.5, "yes", "no"),
            "count": rng.poisson(np.exp(eta / 2)),
        }
    )


def fit_frame(frame, formula, **options):
    return regstudio.fit(frame, formula=formula, **{"cv": 0, **options})


def find_check(result, check_id):
    return next(check for check in run_checks(result.run, Task()) if check.id == check_id)


@pytest.mark.parametrize(
    ("seed", "group_count", "random_part"),
    [
        (0, 25, "(1 + x | subject) + (1 | rater)"),
        (1, 25, "(1 | rater/subject)"),
        (2, 25, "(1 + x || subject) + (1 + arm | rater)"),
        (4, 25, "(1 + x + arm | subject)"),
        # The secondary grouping forms one component that is inverted by panels.
        (3, 120, "(1 + x | subject) + (1 | item)"),
    ],
)
def test_likelihood_and_predictions_equal_the_dense_definition(seed, group_count, random_part):
    frame = make_frame(seed, group_count, 250 if group_count < 100 else 600)
    items = np.random.default_rng(seed).integers(180, size=len(frame))
    frame = frame.assign(item=items, y=frame["y"] + np.sin(items))
    result = fit_frame(frame, f"y ~ x + arm + {random_part}", weights="w", params={"reml": False})
    data, statistics = result.run.training_data, result.to_dict()["statistics"]
    random_covariance = sum(
        (block.codes[:, None] == block.codes) * (block.z @ grouping.covariance @ block.z.T)
        for block, grouping in zip(data.random, get_group_effects(result.run, Task()), strict=True)
    )
    covariance = random_covariance + np.diag(statistics["sigma"] ** 2 / frame["w"])
    x = np.column_stack([np.ones(len(frame)), data.x])
    factor = linalg.cho_factor(covariance)
    whitened = linalg.cho_solve(factor, x)
    means = x @ np.linalg.solve(x.T @ whitened, whitened.T @ data.y)
    scaled_residuals = linalg.cho_solve(factor, data.y - means)
    expected = means + random_covariance @ scaled_residuals
    np.testing.assert_allclose(result.run.predicted, expected, atol=1e-5)
    np.testing.assert_allclose(
        result.coefficients["se"], np.linalg.inv(x.T @ whitened).diagonal() ** 0.5, 1e-5
    )
    log_determinant = np.log(2 * np.pi * factor[0].diagonal() ** 2).sum()
    assert -2 * statistics["loglik"] == pytest.approx(log_determinant + (data.y - means) @ scaled_residuals)


@pytest.mark.parametrize("target", ["y", "passed"])
def test_units_and_row_order_do_not_matter(target):
    frame, formula = make_frame(), f"{target} ~ x + (1 + x | subject) + (1 | rater)"
    changed = frame.assign(x=2e6 + 1e3 * frame["x"], y=1e-6 * frame["y"])[::-1]
    first, second = (fit_frame(table, formula) for table in (frame, changed))
    scale = 1e-6 if target == "y" else 1
    np.testing.assert_allclose(second.run.predicted[::-1] / scale, first.run.predicted, atol=1e-4)
    assert second.coefficients["p_value"].iloc[1] == pytest.approx(
        first.coefficients["p_value"].iloc[1], rel=1e-3
    )


def test_icc_and_r2_follow_from_the_variances():
    frame = make_frame()
    document = fit_frame(frame, "y ~ x + (1 | subject)").to_dict()
    group, residual = (item["sd_or_correlation"] ** 2 for item in document["variances"])
    fixed = frame["x"].var() * document["coefficients"][1]["estimate"] ** 2
    expected = [group / (group + residual), *np.array([fixed, fixed + group]) / (fixed + group + residual)]
    assert [document["statistics"][key] for key in ("icc", "marginal_r2", "conditional_r2")] == pytest.approx(
        expected
    )


@pytest.mark.parametrize("options", [{}, {"method": "conformal"}, {"interval": "mean"}])
def test_new_groups_get_the_population_prediction_and_a_wider_interval(options):
    result = fit_frame(make_frame(), "y ~ x + (1 + x | subject)")
    rows = pd.DataFrame({"x": 2.0, "subject": ["003", "new", None]})
    predicted = result.predict(rows, **options)
    population = result.coefficients["estimate"] @ np.array([1, 2])
    widths = predicted["upper"] - predicted["lower"]
    assert predicted["prediction"][1:].tolist() == pytest.approx([population] * 2)
    assert predicted["prediction"][0] != pytest.approx(population) and widths[1] > 1.5 * widths[0]
    assert predicted["note"].notna().tolist() == [False, True, True]
    assert result.predict(rows[["x"]], **options)["upper"].tolist() == pytest.approx(
        [predicted["upper"][1]] * 3
    )


def test_intervals_cover_known_and_new_groups():
    coverages = []
    for seed in range(8):
        frame = make_frame(seed, 80, 1600)
        is_known = frame["subject"] < "040"
        is_training = is_known & (frame.index < 800)
        result = fit_frame(frame[is_training], "y ~ x + (1 + x | subject) + (1 | rater)")
        predicted = result.predict(frame[~is_training], level=0.9)
        is_covered = predicted["y"].between(predicted["lower"], predicted["upper"]).to_numpy()
        coverages.append([is_covered[is_known[~is_training] == flag].mean() for flag in (True, False)])
    assert np.mean(coverages, axis=0) == pytest.approx([0.9, 0.9], abs=0.035)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + arm + (1 + arm | subject) + (1 | rater)", {"weights": "w", "test_size": 0.2}),
        ("y ~ (1 | rater/arm)", {"params": {"reml": False}}),
        ("passed ~ x + (1 | subject)", {}),
        ("count ~ x + offset(log(w)) + (1 | subject)", {"params": {"family": "poisson"}}),
    ],
)
def test_the_script_and_the_saved_project_predict_the_same(formula, options, tmp_path):
    make_frame().to_csv(path := tmp_path / "rows.csv", index=False)
    result = regstudio.fit(path, formula=formula, cv=0, **options)
    np.testing.assert_allclose(predict_with_script(result.run, path), result.run.predicted, atol=1e-3)
    result.save(tmp_path / "mixed.regstudio")
    reopened = regstudio.open_project(tmp_path / "mixed.regstudio").runs[0]
    np.testing.assert_allclose(reopened.predict(path)["prediction"], result.run.predicted, atol=1e-9)
    assert reopened.to_dict()["variances"] == result.to_dict()["variances"] and not has_calculator(result.run)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x + (x | subject)", "x + (1 + x | subject)"),
        ("(1 | rater/subject)", "(1 | rater) + (1 | subject:rater)"),
        ("x + (x || subject)", "x + (1 | subject) + (0 + x | subject)"),
        ("x + (x - 1 | C(rater))", "x + (0 + x | rater)"),
        ("arm/x", "arm + arm:x"),
        ("(arm + subject)/x", "arm + subject + arm:subject:x"),
        ("I(x > 1 | w > 2)", "I(x > 1 or w > 2)"),
    ],
)
def test_formulas_expand_as_in_r(text, expected):
    table = regstudio.load(make_frame()).dataset
    formula = parse_formula(f"y ~ {text}", table, ())
    assert str(formula) == f"y ~ {expected}" and parse_formula(str(formula), table, ()) == formula


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + (1 | constant)", {}, "Too few groups: 'constant'"),
        ("y ~ x + (1 | row)", {}, "'row' is unique per row"),
        ("passed ~ x + (1 | row)", {}, "'row' is unique per row"),
        ("y ~ x + (1 + x | pair)", {}, "Remove a random slope"),
        ("y ~ x + (1 + constant | subject)", {}, "slope of 'constant' cannot vary"),
        ("y ~ subject + (1 | subject)", {}, "both a predictor and a subject"),
        ("rater ~ x + (1 | label)", {}, "no residual variance"),
        ("y ~ x + (1 | y)", {}, "is the target"),
        ("y ~ x + (1 | subject) + (x | subject)", {}, "repeats a random effect"),
        ("y ~ x:(1 | subject)", {}, "its own parentheses"),
        ("y ~ x | subject", {}, "its own parentheses"),
        ("y ~ x + (0 | subject)", {}, "its own parentheses"),
        ("y ~ x / w", {}, r"inside I\(\)"),
        ("y ~ s(x) + (1 | subject)", {}, "Use spline"),
        ("y ~ x", {"model": "mixed"}, "role Subject"),
        ("y ~ x + (1 | subject)", {"model": "ols"}, "cannot fit the random term"),
        ("y ~ x + (1 | subject)", {"params": {"family": "poisson"}}, "never negative"),
    ],
)
def test_invalid_models_name_the_cause(formula, options, message):
    frame = make_frame().assign(constant=1, row=np.arange(250), pair=np.arange(250) // 2)
    with pytest.raises(regstudio.InputError, match=message):
        fit_frame(frame.assign(label=frame["rater"].map("r{}".format)), formula, **options)


def test_few_groups_and_separation_are_reported():
    frame = make_frame()
    assert "only 2 groups" in fit_frame(frame, "y ~ x + (1 | arm)").run.warnings[0]
    frame.loc[frame["arm"] == "b", "passed"] = "yes"
    assert "arm" in find_check(fit_frame(frame, "passed ~ x + arm + (1 | subject)"), "separation").message


def test_a_singular_slope_is_explained_and_removed():
    frame = make_frame()
    # Every subject has exactly the same least-squares slope.
    frame = frame.assign(subject=np.arange(250) // 5, x=np.arange(250.0) % 5)
    noise = np.random.default_rng(0).normal(size=(50, 2)) @ [[1, 1, 1, 1, 1], [1, -1, 0, -1, 1]]
    result = fit_frame(frame.assign(y=frame["x"] + noise.ravel()), "y ~ x + (1 + x | subject)")
    check = find_check(result, "singular_fit")
    assert check.level == "warn" and "slope of x does not vary by subject" in check.message
    assert list(map(str, check.suggested_fix.request.random_terms)) == ["(1 | subject)"]


@pytest.mark.parametrize("target", ["y", "passed"])
def test_it_is_the_remedy_for_grouped_rows(target):
    plain = regstudio.fit(make_frame(row_count=600)[["subject", "x", target]], target=target)
    request = find_check(plain, "grouped_rows").suggested_fix.request
    run = fit(plain.run.dataset, request, Task())
    assert (request.model, request.terms, run.target_type) == ("mixed", ("x",), plain.run.target_type)
    assert next(check for check in run_checks(run, Task()) if check.id == "grouped_rows").level == "ok"
    assert run.metrics.cv.mse < run.subject_scores.scores.mse


def test_overdispersed_counts_are_reported():
    frame = make_frame()
    frame["count"] = np.random.default_rng(0).negative_binomial(1, 0.1, len(frame))
    check = find_check(
        fit_frame(frame, "count ~ x + (1 | subject)", params={"family": "poisson"}), "overdispersion"
    )
    assert check.level == "warn" and not check.fixes


def test_missing_subjects_drop_rows_and_renaming_follows():
    frame = make_frame()
    frame.loc[:9, "subject"] = None
    run = fit_frame(frame, "y ~ x + (1 + x | subject)").run
    request = with_step(
        with_step(run.request, Step("rename", "subject", "the id")), Step("rename", "x", "dose")
    )
    assert run.rows.used_count == 240 and str(request.random_terms[0]) == "(1 + dose | `the id`)"
    np.testing.assert_allclose(fit(run.dataset, replace(request, seed=1), Task()).predicted, run.predicted)


def test_a_comparison_includes_it_only_with_random_terms():
    frame, models = make_frame()[["subject", "x", "y"]], ["mixed", "ols"]
    comparison = regstudio.compare(frame, formula="y ~ x + (1 | subject)", models=models)
    assert comparison.best.model == "mixed" and not comparison.skipped


@pytest.mark.parametrize(("target", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_a_correct_model_of_pairs_gets_no_warning(target, family):
    rng, subject = np.random.default_rng(0), np.arange(400) // 2
    x = rng.normal(size=400)
    eta = 0.7 * x + rng.normal(size=200)[subject]
    frame = pd.DataFrame(
        {"subject": subject, "x": x, "y": rng.normal(eta), "count": rng.poisson(np.exp(eta))}
    )
    run = fit_frame(frame, f"{target} ~ x + (1 | subject)", params={"family": family}, cv=5).run
    assert [check.id for check in run_checks(run, Task()) if check.level == "warn"] == []


@pytest.mark.parametrize("formula", ["y ~ x + w + (1 | subject)", "passed ~ (1 | subject) + (1 | rater)"])
def test_every_section_is_built_with_incomplete_rows_or_no_predictor(formula):
    frame = make_frame()
    run = fit_frame(
        frame.assign(w=frame["w"].where(frame.index % 9 > 0)), formula, na_action="keep", cv=2
    ).run
    sections = [section for section in RUN_SECTIONS if section.is_applicable(run)]
    block_ids = {getattr(block, "id", None) for section in sections for block in section.build(run, Task())}
    assert {"variances", "caterpillar subject", "coefficients"} <= block_ids


def test_a_report_without_raw_rows_numbers_identifying_groups():
    frame = make_frame(group_count=8)
    run = fit_frame(frame, "y ~ (1 | subject/arm)").run
    columns = (
        replace(c, exclusion_reason="identifier") if c.name == "subject" else c for c in run.dataset.columns
    )
    run = replace(run, dataset=replace(run.dataset, columns=tuple(columns)))
    figures = redact_figures(build_random_effect_blocks(run, Task()), run)[1:]
    labels = [label for figure in figures for label in figure.panels[0].y.categories]
    assert labels and all(label.startswith("#") for label in labels)


def test_an_omitted_random_slope_is_found(shared_data):
    result = fit_frame(shared_data / "r-models" / "sleepstudy.csv", "Reaction ~ Days + (1 | Subject)")
    fix = find_check(result, "random_slopes").suggested_fix
    assert list(map(str, fix.request.random_terms)) == ["(1 + Days | Subject)"]
    assert find_check(fit_frame(make_frame(), "y ~ x + w + (1 + x | subject)"), "random_slopes").level == "ok"
