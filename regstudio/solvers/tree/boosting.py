"""Gradient boosting by LightGBM, a round at a time, with its trees read back as plain arrays."""

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.core.batching import sample_rows
from regstudio.core.errors import InputError
from regstudio.core.limits import require_memory
from regstudio.core.task import Task
from regstudio.core.uninterruptible import run_uninterruptible
from regstudio.solvers.tree.binning import MAX_BINS, bin_columns, compute_bin_edges
from regstudio.solvers.tree.nodes import Trees

try:
    import lightgbm
except OSError as error:
    # LightGBM's wheels do not include the OpenMP runtime that they link.
    raise InputError(
        "Boosting needs the OpenMP runtime, which could not be loaded. Install libomp on macOS, libgomp1 on "
        "Linux, or Microsoft's Visual C++ Redistributable on Windows.",
        code="incompatible_model",
    ) from error

_HISTOGRAM_MB = 512
_FIXED_PARAMS = {
    # These three make the trees the same on any number of threads.
    "deterministic": True,
    "force_col_wise": True,
    "is_enable_sparse": False,
    "max_bin": MAX_BINS + 1,
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "min_sum_hessian_in_leaf": 1e-9,
    # By default LightGBM caches a histogram per leaf and column: gigabytes on a wide table.
    "histogram_pool_size": _HISTOGRAM_MB,
    "verbosity": -1,
}
_BINNING_ROWS = 200_000
_CELLS_PER_BATCH = 2**19
# With fewer cells, a thread gains little on an idle core and spin-waits on a busy one.
_CELLS_PER_THREAD = 50_000
_LEAVES_PER_CHUNK = 5000
_SETUP_COST_ROUNDS = 15
_FIELD = re.compile(
    r"\n(num_leaves|split_feature|split_gain|threshold|decision_type|left_child|right_child|leaf_value"
    r"|leaf_count|internal_count)=(.*)"
)
# Bits of LightGBM's `decision_type`: NaN goes left; the split's column had NaN in training.
_DEFAULT_LEFT_BIT, _HAS_NAN_BIT = 2, 8
# LightGBM's default. The hessian of a nearly pure leaf is close to 0, and its Newton step divides by it.
_MIN_BINARY_HESSIAN = 1e-3

_lock = threading.Lock()
_active_thread_counts: list[int] = []


@contextmanager
def _lock_thread_count(requested: int) -> Iterator[int]:
    """LightGBM has one thread count per process and can crash if it changes: overlapping fits share it."""
    with _lock:
        threads = _active_thread_counts[0] if _active_thread_counts else requested
        _active_thread_counts.append(threads)
    try:
        yield threads
    finally:
        with _lock:
            _active_thread_counts.pop()


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """A prediction is `base` plus the trees' sum. There are fewer trees than rounds if no split was left."""

    trees: Trees
    base: float
    gains: Floats


@dataclass(frozen=True, eq=False)
class ValidationHistory:
    """Losses per round, in the target's units, of a fit from which some rows were held back."""

    validation: Floats
    training: Floats
    best_rounds: int


class _BinnedRows(lightgbm.Sequence):  # type: ignore[misc]
    """Bins `x` batch by batch as LightGBM reads it, which avoids a full copy and allows cancellation."""

    def __init__(self, x: Floats, edges: Floats, task: Task) -> None:
        self._x, self._edges, self._task = x, edges, task
        self.batch_size = 1 + _CELLS_PER_BATCH // x.shape[1]

    def __len__(self) -> int:
        return len(self._x)

    def __getitem__(self, rows: slice) -> Array:
        self._task.report_progress(rows.start / len(self._x))
        return bin_columns(self._x[rows], self._edges)


class _Trainer:
    """Trains LightGBM with a continuous target standardized (it is float32) and hyperparameters rescaled."""

    def __init__(
        self,
        x: Floats,
        y: Floats,
        weights: Floats | None,
        hyperparams: Mapping[str, Any],
        threads: int,
        task: Task,
    ) -> None:
        rows, width = x.shape
        histograms = min(_HISTOGRAM_MB << 20, 16 * min(rows, MAX_BINS) * width * hyperparams["num_leaves"])
        require_memory(
            rows * (width + 48) + 32 * width * min(rows, _BINNING_ROWS) + 2 * histograms,
            "Boosting",
            "Use fewer rows or columns.",
        )
        is_binary = hyperparams["objective"] == "binary"
        self.center = 0.0 if is_binary else float(np.median(y[:: 1 + rows // 1000]))
        self.scale = 1.0 if is_binary else float(y.std()) or 1.0
        self.mean_weight = 1.0 if weights is None else float(weights.mean())
        self.options = {
            **hyperparams,
            **_FIXED_PARAMS,
            "num_threads": threads,
            "metric": hyperparams["objective"],
            "alpha": hyperparams["alpha"] / self.scale,
            "lambda_l1": hyperparams["lambda_l1"] / self.mean_weight,
            "lambda_l2": hyperparams["lambda_l2"] / self.mean_weight,
        }
        if hyperparams["objective"] != "l1":
            self.options["lambda_l1"] /= self.scale
        if is_binary:
            self.options["min_sum_hessian_in_leaf"] = _MIN_BINARY_HESSIAN
        if rows * hyperparams["bagging_fraction"] < 10:
            self.options["bagging_fraction"] = 1.0
        sample = _sample_binning_rows(x) if rows > _BINNING_ROWS else x
        self.edges = compute_bin_edges(sample, task.create_subtask(0, 0.2))
        self._reference = run_uninterruptible(
            lambda: self._build_reference(sample), task.create_subtask(0.2, 0.5)
        )
        dataset = self._reference if sample is x else self._build_dataset(x, task.create_subtask(0.5, 1))
        self.booster = lightgbm.Booster(self.options, self._set_target(dataset, y, weights))

    def _build_reference(self, sample: Floats) -> lightgbm.Dataset:
        """Build the dataset that defines the bins. It can outlive a cancelled fit, so it pins the threads."""
        with _lock_thread_count(self.options["num_threads"]) as threads:
            params = {**self.options, "num_threads": threads}
            return lightgbm.Dataset(bin_columns(sample, self.edges), params=params).construct()

    def _build_dataset(self, x: Floats, task: Task) -> lightgbm.Dataset:
        rows = _BinnedRows(x, self.edges, task)
        return lightgbm.Dataset(rows, reference=self._reference, params=self.options).construct()

    def _set_target(self, dataset: lightgbm.Dataset, y: Floats, weights: Floats | None) -> lightgbm.Dataset:
        dataset.set_label((y - self.center) / self.scale)
        return dataset if weights is None else dataset.set_weight(weights / self.mean_weight)

    def add_validation_set(self, x: Floats, y: Floats, weights: Floats | None, task: Task) -> None:
        self.booster.add_valid(self._set_target(self._build_dataset(x, task), y, weights), "validation")

    def iter_rounds(self, count: int, task: Task) -> Iterator[int]:
        for iteration in range(count):
            task.report_progress(iteration / count)
            found_no_split = self.booster.update()
            if found_no_split:
                return
            yield iteration + 1

    def extract_trees(self, task: Task) -> BoostedTrees:
        step = 1 + _LEAVES_PER_CHUNK // self.options["num_leaves"]
        chunks, gains = [], np.zeros(len(self.edges))
        for first in range(0, self.booster.num_trees(), step):
            task.check_cancelled()
            text = self.booster.model_to_string(num_iteration=step, start_iteration=first)
            chunks.append(self._parse_trees(text, gains))
        return BoostedTrees(Trees.concatenate_all(chunks, task), self.center, gains)

    def _parse_trees(self, text: str, gains: Floats) -> Trees:
        """LightGBM numbers a tree's splits from 0 and its leaves from -1. Split i's children go at 2i + 1."""
        lines: dict[str, list[str]] = {}
        for name, line in _FIELD.findall(text, text.index("\nTree="), text.index("\nend of trees")):
            lines.setdefault(name, []).append(line)

        def parse_field(name: str, dtype: type) -> Array:
            return np.fromstring(" ".join(lines[name]).strip(), dtype, sep=" ")

        leaves, features = parse_field("num_leaves", np.int64), parse_field("split_feature", np.int64)
        first_leaf, first_split = _compute_offsets(leaves), _compute_offsets(leaves - 1)
        roots = first_leaf + first_split
        tree = np.repeat(np.arange(len(leaves)), leaves - 1)
        first_child = roots[tree] + 2 * (np.arange(len(tree)) - first_split[tree]) + 1
        split_nodes, leaf_nodes = roots[tree], np.repeat(roots, leaves)
        row_counts = np.empty(len(split_nodes) + len(leaf_nodes), np.int64)
        for side, name in enumerate(("left_child", "right_child")):
            child = parse_field(name, np.int64)
            is_split = child >= 0
            split_nodes[(first_split[tree] + child)[is_split]] = first_child[is_split] + side
            leaf_nodes[(first_leaf[tree] + ~child)[~is_split]] = first_child[~is_split] + side

        trees = Trees.allocate_nodes(len(row_counts), roots)
        trees.skip[split_nodes], trees.feature[split_nodes] = first_child - split_nodes, features
        # A split on missingness alone has a threshold beyond the last bin, whose edge is infinite.
        bin_indices = np.minimum(parse_field("threshold", float), MAX_BINS).astype(int)
        trees.cut[split_nodes] = self.edges[features, bin_indices]
        row_counts[split_nodes] = parse_field("internal_count", np.int64)
        row_counts[leaf_nodes] = parse_field("leaf_count", np.int64)
        decision_types = parse_field("decision_type", np.int64)
        # In a column without NaN in training, LightGBM would read NaN as 0. It takes the larger child here.
        trees.missing_right[split_nodes] = np.where(
            decision_types & _HAS_NAN_BIT,
            decision_types & _DEFAULT_LEFT_BIT == 0,
            row_counts[first_child + 1] >= row_counts[first_child],
        )
        trees.cut[leaf_nodes] = parse_field("leaf_value", float) * self.scale
        gains += np.bincount(features, parse_field("split_gain", float), len(gains))
        return trees


def _sample_binning_rows(x: Floats) -> Floats:
    """Return a sample with NaN in every column in which `x` has NaN, so that LightGBM reserves a bin."""
    sample = x.T.take(sample_rows(len(x), _BINNING_ROWS, 0), axis=1).T
    sample[0, np.isnan(x.min(axis=0))] = np.nan
    return sample


def _compute_offsets(sizes: Ints) -> Array:
    return np.cumsum(sizes) - sizes


def _choose_thread_count(x: Floats, task: Task) -> int:
    return max(1, min(task.jobs, x.size // _CELLS_PER_THREAD))


def fit_boosted_trees(
    x: Floats, y: Floats, weights: Floats | None, hyperparams: Mapping[str, Any], rounds: int, task: Task
) -> BoostedTrees:
    """Fit up to `rounds` trees. `hyperparams` uses LightGBM's parameter names."""
    with _lock_thread_count(_choose_thread_count(x, task)) as threads:
        setup_fraction = _SETUP_COST_ROUNDS / (_SETUP_COST_ROUNDS + rounds)
        trainer = _Trainer(x, y, weights, hyperparams, threads, task.create_subtask(0, setup_fraction))
        for _ in trainer.iter_rounds(rounds, task.create_subtask(setup_fraction, 1)):
            pass
        return trainer.extract_trees(task)


def fit_with_validation(
    train_data: tuple[Floats, Floats, Floats | None],
    validation_data: tuple[Floats, Floats, Floats | None],
    hyperparams: Mapping[str, Any],
    rounds: int,
    n_iter_no_change: int | None,
    task: Task,
) -> ValidationHistory:
    """Stop after `n_iter_no_change` rounds without gain; if unset, also record the training loss."""
    with _lock_thread_count(_choose_thread_count(train_data[0], task)) as threads:
        setup_fraction = _SETUP_COST_ROUNDS / (_SETUP_COST_ROUNDS + rounds)
        trainer = _Trainer(*train_data, hyperparams, threads, task.create_subtask(0, setup_fraction))
        trainer.add_validation_set(*validation_data, task.without_progress())
        validation_losses, training_losses = [], []
        best_loss, best_rounds = np.inf, 1
        for iteration in trainer.iter_rounds(rounds, task.create_subtask(setup_fraction, 1)):
            validation_losses.append(trainer.booster.eval_valid()[0].metric_value)
            if validation_losses[-1] < best_loss * (1 - 1e-4):
                best_loss, best_rounds = validation_losses[-1], iteration
            if n_iter_no_change is None:
                training_losses.append(trainer.booster.eval_train()[0].metric_value)
            elif iteration - best_rounds >= n_iter_no_change:
                break
    loss_scale = trainer.scale ** (1 if hyperparams["objective"] == "l1" else 2)
    return ValidationHistory(
        loss_scale * np.array(validation_losses), loss_scale * np.array(training_losses), best_rounds
    )
