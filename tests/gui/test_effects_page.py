import numpy as np
import pytest

from regstudio.engine.request import Request
from regstudio.project.state import Project
from tests.gui.input_events import click_button, click_widget, get_panel, select_option, type_into
from tests.tables import make_dataset


@pytest.fixture
def result(window, wait_until_idle):
    """Provide the Effects page of an additive fit, where smoking truly adds 2 * bmi and "west" adds 30."""
    rng = np.random.default_rng(0)
    bmi, smoker = rng.normal(30, 5, 300), rng.choice(["no", "yes"], 300)
    region = rng.choice(["east", "north", "west"], 300)
    y = 2 * bmi * (smoker == "yes") + 30 * (region == "west") + rng.normal(0, 0.1, 300)
    dataset = make_dataset(bmi=bmi, smoker=smoker.tolist(), region=region.tolist(), y=y)
    window.session.open_project(Project(dataset, Request(target="y")))
    click_widget(window.tool_buttons["fit"])
    wait_until_idle()
    panel = get_panel(window, "result")
    click_widget(panel.pill_bar.buttons["effects"])
    wait_until_idle()
    return panel


def get_rows(result, table_id):
    return result.sections["effects"].view.find_table(table_id).view.table.rows


def test_a_category_shows_which_levels_differ(result, wait_until_idle):
    controls = result.effects_header.controls
    assert get_rows(result, "average_effects")[0][:2] == ("smoker", "yes - no")
    select_option(controls.term, "region")
    wait_until_idle()
    assert [row[-1] for row in get_rows(result, "means:region")] == ["b", "b", "a"]
    select_option(controls.control, "Against west")
    wait_until_idle()
    verdicts = [(row[0], row[-1]) for row in get_rows(result, "contrasts:region")]
    assert verdicts == [("east - west", "lower"), ("north - west", "lower")]
    select_option(controls.term, "Tests of terms")
    wait_until_idle()
    assert [row[0] for row in get_rows(result, "type_three_tests")] == ["bmi", "smoker", "region"]


def test_a_contrast_at_chosen_values_after_adding_the_interaction(result, wait_until_idle):
    header, controls = result.effects_header, result.effects_header.controls
    for combo_box, text in ((controls.term, "smoker"), (controls.by, "bmi")):
        select_option(combo_box, text)
        wait_until_idle()
    click_button(header.banner, "Let it differ")
    wait_until_idle()
    click_widget(controls.by_values.buttons[30.0])
    type_into(controls.by_values.other_value, "27.5")
    wait_until_idle()
    differences = {row[0]: row[2] for row in get_rows(result, "contrasts:smoker:bmi")}
    assert differences == pytest.approx({"25": 50, "27.5": 55, "35": 70}, abs=0.1)
    assert not header.banner.isVisible()
    type_into(controls.by_values.other_value, "abc")
    assert "abc" in header.banner.text
