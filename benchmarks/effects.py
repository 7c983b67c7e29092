"""The time from a fit of 1M rows to its effects, with nothing cached."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from harness import DEFAULT_HEADER, Results, is_selected, limit_rows, measure_time, print_note

import regstudio
from regstudio.core.task import Task
from regstudio.engine.diagnostics.interaction_search import search_interactions
from regstudio.engine.run import Run
from regstudio.report.effects import EffectChoices, build_effect_blocks, build_term_blocks
from regstudio.report.findings import list_leading_findings

TERMS = "x0 * pair + x1 + x2 + x3 + x4 + x5 + x6 + x7 + region"
FORMULAS = {"linear": f"y ~ {TERMS}", "logistic": f"event ~ {TERMS}"}
VIEWS: dict[str, Callable[[Run, Task], object]] = {
    "three findings": list_leading_findings,
    "interaction search": search_interactions,
    "all predictors": build_effect_blocks,
    "pairs of 8 levels": lambda run, task: build_term_blocks(run, EffectChoices("region"), task),
}


def make_table(row_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x, pair, region = rng.normal(size=(row_count, 8)), *(rng.integers(n, size=row_count) for n in (2, 8))
    y = x.sum(axis=1) + x[:, 0] * pair + region / 4 + rng.logistic(size=row_count)
    return pd.DataFrame(x, columns=[f"x{index}" for index in range(8)]).assign(
        pair=pd.Categorical.from_codes(pair, ["no", "yes"]),
        region=pd.Categorical.from_codes(region, list("abcdefgh")),
        y=y,
        event=(y > 1).astype(int),
    )


def build_uncached(build_view: Callable[[Run, Task], object], run: Run) -> object:
    return build_view(replace(run, cache={}), Task())


def main() -> None:
    results, table = Results(), make_table(limit_rows(1_000_000))
    print_note(DEFAULT_HEADER)
    for model_name, formula in FORMULAS.items():
        run = regstudio.fit(table, formula=formula, cv=0).run
        for view_name, build_view in VIEWS.items():
            if is_selected(case := f"Effects, {model_name}, 1M × 10, {view_name}"):
                results.add_duration(case, measure_time(partial(build_uncached, build_view, run))[0], 1)
    results.set_exit_status()


if __name__ == "__main__":
    main()
