"""Wall time of each analysis through the API, the command line and the window.

Keywords select cases (gam), sizes (50, 20k, 1M) and interfaces (api, cli, window); each defaults to all.
"""

# The driver configures BLAS, so it must be imported before NumPy.
from gui_driver import MAX_STALL_SECONDS, StallMonitor, WindowDriver, open_window, poll_until  # isort: skip

import gc
import io
import shlex
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import write_csv
from harness import OPTIONS, Results, is_selected, limit_rows, measure_time, print_note, print_row

import regstudio
from regstudio.api.options import build_request
from regstudio.cli.app import main as run_command
from regstudio.gui.dialogs.report_dialog import ReportDialog
from regstudio.gui.panels.table.combine_forms import JoinForm
from regstudio.gui.panels.table.operation_dialog import OperationDialog
from regstudio.gui.panels.table.reshape_forms import AggregateForm
from regstudio.project.next_table import read_next_table
from regstudio.project.state import Project, StoredTable
from regstudio.report.options import ReportChoices

ROW_COUNTS = {"50": 50, "20k": 20_000, "1M": 1_000_000}
MAX_PROGRESS_GAP_SECONDS = 1.0
TIMEOUT_SECONDS = 1800
PREDICTORS = "price + age + dose + region"
FLAGS = {"instruments": "instrument"}

# Each step has a name and the action that starts it. The generator resumes once the window is idle.
type Steps = Iterator[tuple[str, Callable[[], object]]]


def make_sales(row_count: int, seed: int) -> pd.DataFrame:
    """Daily rows of up to 1,000 stores, with one target for each kind of model."""
    rng, store_count = np.random.default_rng(seed), int(np.clip(row_count // 20, 2, 1000))
    day, store = np.divmod(np.arange(row_count), store_count)
    tax, demand, noise = rng.normal(size=(3, row_count))
    age, dose = rng.uniform(18, 80, row_count), rng.lognormal(0, 1, row_count)
    price, region = 10 + tax + demand, rng.integers(4, size=row_count)
    signal = np.sin(age / 12) - (price - 10) * (0.3 + 0.1 * region) + 0.3 * np.log(dose)
    latent, lifetime = signal + rng.logistic(size=row_count), rng.exponential(np.exp(-signal / 2))
    store_effect = rng.normal(size=store_count)[store]
    numbers = {
        "price": price,
        "age": age,
        "dose": dose,
        "tax": tax,
        "sales": 50 + signal + store_effect + np.sin(2 * np.pi * day / 7) + demand / 2 + noise,
        "response": 5 + 90 / (1 + dose**-1.5) + 3 * noise,
        "tenure": 0.01 + np.minimum(lifetime, 2),
    }
    return pd.DataFrame({name: values.round(4) for name, values in numbers.items()}).assign(
        date=np.datetime_as_string(np.datetime64("2022-01-01") + day),
        store=np.char.add("S", store.astype(str)),
        region=np.array(["north", "east", "south", "west"])[region],
        churned=np.where(latent > 0, "yes", "no"),
        grade=np.array(["low", "medium", "high"])[np.digitize(latent, [-1, 1])],
        has_left=(lifetime < 2).astype(int),
    )


def list_fit_steps(driver: WindowDriver, table: regstudio.Table, case: Case) -> Steps:
    window, options = driver.window, dict(case.options)
    request = build_request(table.dataset, None, options.pop("model", None), options)
    yield "open", partial(window.session.open_project, Project(table.dataset, request))
    yield "fit", window.commands["fit"].trigger
    assert window.session.run is not None, window.signals.fit_controller.error_message
    panel = window.workspace.pages["result"].panel
    for section_id in list(panel.pill_bar.buttons)[1:]:
        yield f"page {section_id}", partial(panel.show_section, section_id)
        assert panel.sections[section_id].displayed_key is not None, section_id


def list_prediction_steps(driver: WindowDriver, table: regstudio.Table, case: Case) -> Steps:
    yield from list_fit_steps(driver, table, case)
    yield "Predict tab", partial(driver.window.workspace.show_tab, "predict")
    views = driver.window.workspace.pages["predict"].panel.views
    for view in list(views.buttons):
        yield f"Predict, {view}", views.buttons[view].click


def list_brief_steps(driver: WindowDriver, table: regstudio.Table, case: Case) -> Steps:
    yield from list_fit_steps(driver, table, case)
    session = driver.window.session
    session.edit_project("Brief", replace(session.project, report=ReportChoices(brief=True)))
    yield "brief", driver.window.open_report
    dialog = driver.window.findChildren(ReportDialog)[-1]
    assert dialog.pages_view.pages
    yield "close", dialog.reject


def list_calibration_steps(driver: WindowDriver, table: regstudio.Table, case: Case) -> Steps:
    yield from list_fit_steps(driver, table, case)
    driver.window.session.edit_prediction_inputs("Samples", calibration_samples="30\n50\n70")
    yield "Predict tab", partial(driver.window.workspace.show_tab, "predict")
    panel = driver.window.workspace.pages["predict"].panel
    yield "calibrate", panel.views.buttons["calibrate"].click
    assert panel.get_page("calibrate").results.blocks


def list_evaluation_steps(driver: WindowDriver, table: regstudio.Table, case: Case) -> Steps:
    yield from islice(list_fit_steps(driver, table, case), 2)
    read_table = partial(read_next_table, table.dataset, Path("next.csv").absolute())
    yield "evaluate", partial(driver.window.next_file._evaluate_table, read_table)
    assert driver.window.workspace.pages["predict"].panel.get_page("check").evaluation is not None


def list_forecast_steps(driver: WindowDriver, table: regstudio.Table, case: Case) -> Steps:
    window, request = driver.window, build_request(table.dataset, "sales", None, {"time": "date"})
    yield "open", partial(window.session.open_project, Project(table.dataset, request))
    yield "Forecast page", window.workspace.show_forecast
    yield "forecast", window.workspace.pages["predict"].panel.get_page("forecast").start_forecast
    assert window.session.project.forecast is not None


def list_combining_steps(driver: WindowDriver, table: regstudio.Table, case: Case) -> Steps:
    window, stores = driver.window, regstudio.load("stores.csv").dataset
    request = build_request(table.dataset, "sales", None, {})
    others = (StoredTable(stores, build_request(stores, "area", None, {})),)
    yield "open", partial(window.session.open_project, Project(table.dataset, request, other_tables=others))
    for form_class in (JoinForm, AggregateForm):
        dataset = window.session.dataset
        yield (
            form_class.title,
            partial(window.workspace.pages["table"].panel.tables_bar._open_form, form_class),
        )
        yield "apply", window.findChildren(OperationDialog)[-1].apply_button.click
        assert window.session.dataset is not dataset


@dataclass(frozen=True)
class Case:
    # The options of `regstudio.fit`. If empty, the case fits no model.
    options: dict[str, Any] = field(default_factory=dict)
    # What follows the fit: a call on its result (or else on the table), and commands on `run.regstudio`.
    call_api: Callable[[Any], object] = regstudio.Result.format_summary
    commands: tuple[str, ...] = ()
    list_steps: Callable[[WindowDriver, regstudio.Table, Case], Steps] = list_prediction_steps


def make_case(target: str, terms: str = PREDICTORS, **options: Any) -> Case:
    return Case({"formula": f"{target} ~ {terms}", **options})


def make_effects_case(formula: str, model: str) -> Case:
    return Case(
        {"formula": formula, "model": model},
        lambda run: (run.compute_marginal_effects(), run.compute_contrasts("region")),
        ("effects run.regstudio", "effects run.regstudio --term region"),
    )


CASES = {
    "combining": Case(
        call_api=lambda table: table.join_table("stores.csv", on="store").aggregate_rows(
            time="date", period="month", values={"sales": "sum"}
        ),
        commands=(
            "prepare sales.csv --join stores.csv --on store --aggregate sales=sum --time date "
            "--period month --output monthly.csv",
        ),
        list_steps=list_combining_steps,
    ),
    "effects, logistic": make_effects_case(f"churned ~ {PREDICTORS} + price:region", "glm"),
    "effects, boosting": make_effects_case(f"sales ~ {PREDICTORS}", "boosting"),
    "findings and brief": Case(
        {"formula": f"sales ~ {PREDICTORS}"},
        lambda run: (run.list_findings(), run.report("brief.pdf", brief=True)),
        ("report run.regstudio --brief --output brief.pdf",),
        list_brief_steps,
    ),
    "by": make_case("sales", "price + age + dose", by="store"),
    "gam": make_case("sales", "price + s(age) + s(dose) + region"),
    "nonlinear and calibration": Case(
        {"formula": "response ~ dose", "model": "nonlinear", "params": {"equation": "4pl"}},
        lambda run: run.invert_prediction([30, 50, 70]),
        ("calibrate run.regstudio 30 50 70",),
        list_calibration_steps,
    ),
    "mixed": make_case("sales", f"{PREDICTORS} + (1 + price | store)"),
    "absorbed": make_case("sales", absorb=["store", "date"], cluster=["store"]),
    "instruments": make_case("sales", endogenous=["price"], instruments=["tax"]),
    "ordinal": make_case("grade", model="ordinal"),
    "multinomial": make_case("grade", model="multinomial"),
    "cox": make_case("tenure", event="has_left"),
    "series terms": make_case(
        "sales", "price + lag(sales, 1) + rolling_mean(tax, 3)", time="date", group="store"
    ),
    "forecast": Case(
        call_api=lambda table: regstudio.forecast(table, "sales", "date"),
        commands=("forecast sales.csv --target sales --time date",),
        list_steps=list_forecast_steps,
    ),
    "evaluate": Case(
        {"formula": f"sales ~ {PREDICTORS}"},
        lambda run: run.evaluate_rows("next.csv"),
        ("evaluate run.regstudio next.csv",),
        list_evaluation_steps,
    ),
    "ensemble": make_case("sales", model="ensemble"),
}


def run_api(case: Case) -> None:
    table = regstudio.load("sales.csv")
    case.call_api(regstudio.fit(table, **case.options) if case.options else table)


def run_cli(case: Case) -> None:
    fit_arguments = ["fit", "sales.csv", *(["--save", "run.regstudio"] if case.commands else [])]
    for name, value in case.options.items():
        if name == "params":
            fit_arguments += [f"--set={key}={item}" for key, item in value.items()]
        else:
            values = value if isinstance(value, list) else [value]
            fit_arguments += [f"--{FLAGS.get(name, name)}={item}" for item in values]
    for arguments in [*([fit_arguments] if case.options else []), *map(shlex.split, case.commands)]:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
            assert run_command(arguments) == 0, errors.getvalue()


def measure_step(driver: WindowDriver, action: Callable[[], object]) -> tuple[float, float]:
    """Return the longest stall, and the longest time in which no job reports new progress."""
    jobs, max_gap = driver.window.signals.jobs, 0.0
    last_progress, last_time = [], time.perf_counter()

    def record_progress() -> bool:
        nonlocal max_gap, last_progress, last_time
        progress = [(job, job.fraction, job.message) for job in jobs.foreground_jobs]
        max_gap = max(max_gap, (now := time.perf_counter()) - last_time)
        if progress != last_progress:
            last_progress, last_time = progress, now
        return not progress

    with StallMonitor() as monitor:
        action()
        while not (poll_until(record_progress, TIMEOUT_SECONDS) and driver.poll_until_idle(0.05)):
            if jobs.foreground_jobs and jobs.foreground_jobs[0].elapsed_seconds > TIMEOUT_SECONDS:
                raise TimeoutError(f"A job was still running after {TIMEOUT_SECONDS} s.")
    return monitor.max_seconds, max_gap


def measure_window(results: Results, driver: WindowDriver, name: str, case: Case) -> list[str]:
    """Return the cells for the total time, the longest stall and the longest gap in progress."""
    # The app disables automatic collection, so the API's garbage would be collected during the first step.
    gc.collect()
    measurements = []
    for step_name, action in case.list_steps(driver, regstudio.load("sales.csv"), case):
        seconds, (stall, gap) = measure_time(partial(measure_step, driver, action), max_repeats=1)
        measurements.append((seconds, stall, gap))
        is_met = stall < MAX_STALL_SECONDS and gap < MAX_PROGRESS_GAP_SECONDS
        results.check_goal(f"{name}, {step_name}", is_met)
        print_note(
            f"  {step_name}: {seconds:.2f} s, stall {stall:.3f} s, "
            f"{gap:.2f} s without progress{'' if is_met else ', missed'}"
        )
    durations, stalls, gaps = zip(*measurements, strict=True)
    return [f"{sum(durations):.2f}", f"{max(stalls):.3f}", f"{max(gaps):.2f}"]


def write_tables(directory: Path, row_count: int) -> Path:
    directory.mkdir()
    write_csv(sales := make_sales(row_count, 2027), directory / "sales.csv")
    if "evaluate" in select_names(CASES):
        write_csv(make_sales(row_count, 2028), directory / "next.csv")
    stores = sales.groupby("store", as_index=False).agg(area=("age", "mean"))
    write_csv(stores, directory / "stores.csv")
    return directory


def select_names(names: Iterable[str]) -> list[str]:
    return [name for name in names if is_selected(name)] or list(names)


def main() -> None:
    interfaces = select_names(["api", "cli", "window"])
    with open_window() as driver:
        results = Results()
        print_row("Case", "Rows", "API", "Command line", "Window", "Longest stall", "Without progress")
        print(f"|---|{'---:|' * 6}")
        warm_up_directory = write_tables(driver.temporary_directory / "warm-up", 60)
        for size in ["20k"] if OPTIONS.smoke else select_names(ROW_COUNTS):
            directory = write_tables(driver.temporary_directory / size, limit_rows(ROW_COUNTS[size]))
            for name in select_names(CASES):
                case = CASES[name]
                # The first call imports modules and loads kernels.
                with chdir(warm_up_directory):
                    run_api(case)
                with chdir(directory):
                    cells = [
                        f"{measure_time(partial(run_case, case), max_repeats=1)[0]:.2f}"
                        if interface in interfaces
                        else ""
                        for interface, run_case in (("api", run_api), ("cli", run_cli))
                    ]
                    has_window = "window" in interfaces
                    cells += (
                        measure_window(results, driver, f"{name}, {size}", case) if has_window else [""] * 3
                    )
                print_row(name, size, *cells)
    results.set_exit_status()


if __name__ == "__main__":
    main()
