import numpy as np
import pytest

from regstudio.core.task import Task
from regstudio.data.samples import load_sample
from regstudio.engine.fit import fit
from regstudio.engine.request import Request
from regstudio.plots.figure import Figure, Intervals
from regstudio.report.effects import EffectChoices, build_effect_blocks, build_term_blocks
from tests.tables import make_dataset


def test_the_plot_holds_an_unbalanced_category_at_its_commonest_level_as_findings_do():
    has_pool, has_aircon = np.arange(200) < 10, np.arange(200) % 2 == 1
    dataset = make_dataset(
        pool=np.where(has_pool, "yes", "no"),
        aircon=np.where(has_aircon, "yes", "no"),
        price=100 + 50 * has_pool + 20 * has_aircon + np.random.default_rng(0).normal(0, 0.1, 200),
    )
    blocks = build_effect_blocks(fit(dataset, Request(target="price"), Task()), Task())
    figure = next(block for block in blocks if isinstance(block, Figure))
    panel = next(panel for panel in figure.panels if panel.x.title == "aircon")
    means = next(mark for mark in panel.marks if isinstance(mark, Intervals))
    assert means.center == pytest.approx([100, 120], abs=0.1)


def test_slopes_by_the_moderator_open_with_whether_they_differ():
    run = fit(
        load_sample("promotions"),
        Request(target="units", terms=("price", "promotion", "price:promotion")),
        Task(),
    )
    blocks = build_term_blocks(run, EffectChoices("price", ("promotion",)), Task())
    assert blocks[0].text.startswith("The effect of price depends on promotion.")
