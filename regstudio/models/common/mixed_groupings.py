"""A mixed model's groupings: their validation, their form for the solver and their fitted state."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Array, Floats, Mask
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.models.outputs import INTERCEPT
from regstudio.models.random_block import RandomBlock, RandomBlocks
from regstudio.models.spec import TrainingData

if TYPE_CHECKING:
    from regstudio.solvers.mixed.fitting import MixedFit

NO_SUBJECT_REASON = (
    "A mixed model needs the column that identifies the groups. Give it the role Subject, "
    "or add (1 | column) to the formula."
)
_MIN_RELIABLE_GROUP_COUNT = 5
_MIN_SINGULAR_VALUE = 1e-7


@dataclass(frozen=True, eq=False)
class GroupingState:
    """The fit of one grouping, in the units of the columns of its `RandomBlock.z`."""

    # A square root of the covariance of a group's effects.
    root: Floats
    # Per effect, whether it has no variance of its own, given the earlier effects of its term.
    singular_mask: Mask
    # Per group: the conditional modes, their covariance given the fixed effects, and their derivatives with
    # respect to minus the whitened coefficients.
    effects: Floats
    covariances: Floats
    sensitivities: Floats

    def to_state(self, index: int) -> dict[str, Array]:
        return {f"grouping{index}_{field.name}": getattr(self, field.name) for field in fields(self)}

    @staticmethod
    def from_state(state: Mapping[str, Array], index: int) -> GroupingState:
        return GroupingState(*(state[f"grouping{index}_{field.name}"] for field in fields(GroupingState)))


def validate_groupings(problem: TrainingData, family: str) -> tuple[str, ...]:
    """Raise InputError if a variance cannot be estimated, and return warnings for imprecise ones."""
    if not problem.random:
        raise InputError(NO_SUBJECT_REASON, code="incompatible_model")
    row_count, warnings = len(problem.y), []
    # A count or a proportion can have an effect per row, which models overdispersion.
    needs_replicates = family == "gaussian" or (family == "binomial" and problem.weights is None)
    for block in problem.random:
        name, group_count, width = block.name, block.level_count, max(block.term_widths)
        if group_count < 2:
            raise InputError(
                f"Too few groups: '{name}' has one level in the rows used, and a variance between groups "
                "needs at least 2. Choose another column as the subject.",
                code="too_few_groups",
            )
        if needs_replicates and group_count == row_count:
            raise InputError(
                f"'{name}' is unique per row, so differences between its groups cannot be separated from the "
                "residual. Choose a column that repeats as the subject.",
                code="invalid_grouping",
            )
        if needs_replicates and group_count * width >= row_count:
            raise InputError(
                f"'{name}' has {width} random effects in each of {group_count:,} groups, which needs more "
                f"than the {row_count:,} rows. Remove a random slope.",
                code="invalid_grouping",
            )
        if INTERCEPT in block.effect_names and any(t.levels and t.name == name for t in problem.terms):
            raise InputError(
                f"'{name}' is both a predictor and a subject, so its levels leave no variance to estimate. "
                "Remove it from the predictors.",
                code="invalid_grouping",
            )
        if group_count < _MIN_RELIABLE_GROUP_COUNT:
            warnings.append(
                f"'{name}' has only {group_count} groups, too few to estimate their variance reliably. With "
                f"fewer than {_MIN_RELIABLE_GROUP_COUNT}, consider using it as a categorical predictor."
            )
    return tuple(warnings)


def _compute_whitening(block: RandomBlock) -> Floats:
    """Return the matrix that makes each term's columns orthogonal, with a mean square of 1."""
    whitening = np.zeros((block.z.shape[1],) * 2)
    for start, stop in pairwise(np.cumsum([0, *block.term_widths]).tolist()):
        upper = np.linalg.qr(block.z[:, start:stop], mode="r") / np.sqrt(len(block.z))
        is_aliased = np.abs(upper.diagonal()) <= _MIN_SINGULAR_VALUE * np.linalg.norm(upper, axis=0)
        if is_aliased.any():
            names = formatting.format_list(
                f"'{block.effect_names[start + i]}'" for i in np.flatnonzero(is_aliased)
            )
            raise InputError(
                f"The slope of {names} cannot vary by '{block.name}': it is constant, or a combination of "
                "the other random effects.",
                code="invalid_grouping",
            )
        whitening[start:stop, start:stop] = np.linalg.inv(upper)
    return whitening


class RandomDesign:
    """The solver's form of `blocks`: whitened, so that the fit is independent of units, and largest first."""

    def __init__(self, blocks: RandomBlocks, task: Task) -> None:
        from regstudio.solvers.mixed.structure import Grouping, RandomStructure

        self._order = sorted(range(len(blocks)), key=lambda i: -blocks[i].level_count * blocks[i].z.shape[1])
        ordered = [blocks[index] for index in self._order]
        self._whitenings = list(map(_compute_whitening, ordered))
        groupings = [
            Grouping(block.codes, block.level_count, block.z @ whitening, block.term_widths)
            for block, whitening in zip(ordered, self._whitenings, strict=True)
        ]
        self.structure = RandomStructure(groupings, task)

    def build_state(self, fit: MixedFit) -> dict[str, Array]:
        """Return each grouping's `GroupingState` under its index in `blocks`."""
        structure, state = self.structure, {"relative_factor": fit.factor}
        for index, whitening, columns, effects, covariances, sensitivities in zip(
            self._order,
            self._whitenings,
            structure.column_slices,
            structure.split_effects(fit.effects),
            fit.factorization.compute_level_covariances(),
            structure.split_effects(fit.sensitivities),
            strict=True,
        ):
            factor = fit.factor[columns, columns]
            # The optimizer leaves rounding error in the effects whose variance is 0.
            unwhitening = whitening * factor.any(axis=1)
            state |= GroupingState(
                whitening @ factor * np.sqrt(fit.variance),
                factor.diagonal() == 0,
                effects @ unwhitening.T,
                fit.variance * unwhitening @ covariances @ unwhitening.T,
                unwhitening @ sensitivities,
            ).to_state(index)
        return state
