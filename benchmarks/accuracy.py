"""Test error and CPU time of Compare all on nine real tables, against CatBoost and AutoGluon.

The peers' figures are read from accuracy_peers.json. To measure them again and rewrite that file, set
PEER_PYTHON to an interpreter that has catboost and autogluon.tabular[lightgbm,xgboost] with torch.
"""

import json
import os
import subprocess
import time
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
from harness import DATA_DIRECTORY, OPTIONS, Results, is_selected, limit_rows, print_note, print_row

import regstudio

TABLE_DIRECTORY = DATA_DIRECTORY.parent / "accuracy"
PEER_RESULTS_PATH = Path(__file__).with_name("accuracy_peers.json")
PEERS = ("catboost", "autogluon")


def get_table_path(name: str, split: str) -> Path:
    return TABLE_DIRECTORY / f"{name}.{split}.csv.gz"


def read_table(name: str, split: str) -> pd.DataFrame:
    frame = pd.read_csv(get_table_path(name, split), keep_default_na=False, na_values=[""])
    return frame.head(limit_rows(len(frame))) if split == "train" else frame


def compute_test_rmse(name: str, target: str, predictions: Any) -> float:
    """Return the RMSE on all test rows. A two-valued target is 1 for its last sorted level, else 0."""
    observed = read_table(name, "test")[target]
    if observed.nunique() == 2:
        observed = observed == observed.max()
    return float(np.sqrt(np.mean((observed.to_numpy(float) - np.asarray(predictions, float)) ** 2)))


def measure_peer(python: str, peer: str, name: str, target: str) -> dict[str, Any]:
    paths = (str(get_table_path(name, split)) for split in ("train", "test"))
    command = [python, str(Path(__file__).with_name("accuracy_peers.py")), peer, *paths, target]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    result = json.loads(output.splitlines()[-1])
    return {
        "version": result["version"],
        "rmse": compute_test_rmse(name, target, result["predictions"]),
        "cpu_seconds": round(result["cpu_seconds"], 1),
    }


def load_peer_results(targets: dict[str, str]) -> dict[str, Any]:
    """Return the peers' figures by table, after measuring those of `targets` if PEER_PYTHON is set."""
    results: dict[str, Any] = json.loads(PEER_RESULTS_PATH.read_text())
    if (python := os.environ.get("PEER_PYTHON")) and not (OPTIONS.no_peers or OPTIONS.smoke):
        for name, target in targets.items():
            results[name] = {peer: measure_peer(python, peer, name, target) for peer in PEERS}
            PEER_RESULTS_PATH.write_text(json.dumps(results, indent=1) + "\n")
    return results


def measure_comparison(name: str, target: str) -> dict[str, Any]:
    """Return the winner of Compare all, its test RMSE and that of boosting, and the CPU time."""
    train, test = read_table(name, "train"), read_table(name, "test").drop(columns=target)
    start = time.process_time()
    comparison = regstudio.compare(train, target, jobs=1)
    predictions = comparison.best.predict(test)["prediction"]
    cpu_seconds = time.process_time() - start
    boosting = next((run for run in comparison.runs if run.model == "boosting"), None)
    boosting = boosting or regstudio.fit(train, target, model="boosting", cv=0)
    return {
        "winner": comparison.best.model,
        "rmse": compute_test_rmse(name, target, predictions),
        "boosting_rmse": compute_test_rmse(name, target, boosting.predict(test)["prediction"]),
        "cpu_seconds": cpu_seconds,
    }


def load_libraries() -> None:
    """Compare all on two small tables, so that no import or kernel compilation is timed."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=["a", "b", "y"])
    for table in (frame, frame.assign(y=frame["y"] > 0)):
        regstudio.compare(table, "y", jobs=1)


def main() -> None:
    results = Results()
    sources = json.loads((TABLE_DIRECTORY / "scores.json").read_text())
    targets = {name: source["target"] for name, source in sources.items() if is_selected(name)}
    peer_results = load_peer_results(targets)
    load_libraries()
    print_note("| Table | Winner | ÷ CatBoost | ÷ AutoGluon | Boosting ÷ CatBoost | CPU | AutoGluon's CPU |")
    error_ratios, cpu_seconds = [], []
    for name, target in targets.items():
        own = measure_comparison(name, target)
        catboost, autogluon = (peer_results[name][peer] for peer in PEERS)
        error_ratios.append(
            (
                own["rmse"] / catboost["rmse"],
                own["rmse"] / autogluon["rmse"],
                own["boosting_rmse"] / catboost["rmse"],
            )
        )
        cpu_seconds.append((own["cpu_seconds"], autogluon["cpu_seconds"]))
        ratio_cells = (f"{ratio:.3f}" for ratio in error_ratios[-1])
        print_row(name, own["winner"], *ratio_cells, *(f"{seconds:.1f} s" for seconds in cpu_seconds[-1]))
    to_catboost, to_autogluon, boosting_to_catboost = zip(*error_ratios, strict=True)
    own_seconds, autogluon_seconds = zip(*cpu_seconds, strict=True)
    for case, ratio, max_ratio in (
        ("The winner's error ÷ CatBoost's", geometric_mean(to_catboost), 0.98),
        ("The winner's error ÷ AutoGluon's", geometric_mean(to_autogluon), 0.98),
        ("The winner's error ÷ CatBoost's, on the worst table", max(to_catboost), 1.05),
        ("Default boosting's error ÷ CatBoost's", geometric_mean(boosting_to_catboost), 1.02),
        ("CPU time ÷ AutoGluon's", geometric_mean(own_seconds) / geometric_mean(autogluon_seconds), 0.25),
        ("CPU time ÷ AutoGluon's, in total", sum(own_seconds) / sum(autogluon_seconds), 0.25),
    ):
        results.add_value(case, f"{ratio:.3f}", f"at most {max_ratio:g}", ratio <= max_ratio)
    results.set_exit_status()


if __name__ == "__main__":
    main()
