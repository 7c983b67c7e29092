"""The fitted preprocessing state of one training set, and the inverse transform of predictions."""

from dataclasses import dataclass

from regstudio.core.arrays import Floats, Ints
from regstudio.data.steps import FittedParams
from regstudio.engine.preprocessing.design import Design
from regstudio.engine.preprocessing.factors import FactorValues
from regstudio.engine.preprocessing.random_design import GroupingEncoder
from regstudio.engine.preprocessing.retransformation import Retransformation
from regstudio.engine.preprocessing.transforms import Transform
from regstudio.models.random_block import RandomBlocks
from regstudio.models.spec import ModelInput


@dataclass(frozen=True, eq=False)
class Pipeline:
    fitted_params: FittedParams
    design: Design
    target_transform: Transform | None
    # None where the plain inverse of `target_transform` is the prediction.
    retransformation: Retransformation | None = None
    # Empty unless the model has random effects.
    groupings: tuple[GroupingEncoder, ...] = ()

    @property
    def terms(self) -> list[str]:
        """The request's terms that remain after term selection."""
        return [term.text for term in self.design.encoded_terms]

    def build_random_blocks(self, inputs: FactorValues, rows: Ints) -> RandomBlocks:
        return tuple(grouping.build_block(inputs, rows) for grouping in self.groupings)

    def build_input(self, x: Floats, offset: Floats | None, random: RandomBlocks = ()) -> ModelInput:
        """Return the model's input for rows that `design` encoded as `x`."""
        return ModelInput(x, names=self.design.names, terms=self.design.terms, offset=offset, random=random)

    def to_original_units(self, predictions: Floats) -> Floats:
        """Apply the plain inverse, which is right for quantiles such as interval bounds."""
        return self.target_transform.inverse_transform(predictions) if self.target_transform else predictions

    def retransform(self, predictions: Floats) -> Floats:
        """Convert the model's output to point predictions in original units."""
        if self.target_transform and self.retransformation:
            return self.retransformation.estimate_mean(self.target_transform, predictions)
        return self.to_original_units(predictions)
