"""Plots of absorbed fixed effects and of first stages."""

from collections.abc import Sequence

import numpy as np

from regstudio.core import formatting
from regstudio.engine.inference.instruments import FirstStage
from regstudio.models.panel.results import LevelEffects
from regstudio.plots.figure import Axis, Bars, Figure, Panel, Points, Rule

_MAX_NAMED_LEVELS = 25
_MAX_BIN_COUNT = 40
_MAX_PANELS = 6


def plot_level_effects(factors: Sequence[LevelEffects], scale_name: str) -> Figure:
    panels = tuple(_build_level_panel(factor, f"Effect on {scale_name}") for factor in factors[:_MAX_PANELS])
    caption = "How far each level lies from the average one, for the same values of the predictors."
    return Figure("fixed_effects", "Fixed effects", panels, caption, min(len(panels), 2), len(panels) > 1)


def _build_level_panel(factor: LevelEffects, axis_title: str) -> Panel:
    indices = np.flatnonzero(np.isfinite(factor.effects))
    effects, zero_line = factor.effects[indices], Rule(0.0, vertical=True)
    if len(indices) <= _MAX_NAMED_LEVELS:
        levels = Axis(factor.name, categories=tuple(factor.levels[index] for index in indices))
        bars = Bars(np.arange(len(indices), dtype=float), effects, horizontal=True)
        return Panel(Axis(axis_title), levels, (bars, zero_line))
    counts, edges = np.histogram(effects, min(_MAX_BIN_COUNT, 2 * round(len(effects) ** 0.5)))
    bars = Bars((edges[1:] + edges[:-1]) / 2, counts.astype(float), np.diff(edges))
    title = f"{factor.name} ({formatting.format_count(len(effects), 'level')})"
    return Panel(Axis(axis_title), Axis("Levels", is_integer=True), (bars, zero_line), title)


def plot_first_stages(stages: Sequence[FirstStage]) -> Figure:
    panels = tuple(
        Panel(
            Axis(f"{stage.term}, as the instruments predict it"),
            Axis(f"{stage.term} | others"),
            (Points(stage.predicted, stage.observed, stage.rows), Rule(0, slope=1.0, color="fit")),
        )
        for stage in stages[:_MAX_PANELS]
    )
    caption = "Both axes are net of the other predictors. With strong instruments, points follow the line."
    return Figure("first_stage", "First stage", panels, caption, min(len(panels), 2), len(panels) > 1)
