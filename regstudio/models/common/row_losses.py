"""The loss of each row, for a model's own curves and "auto" parameters."""

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.models.tags import TargetType

# The bound at which scikit-learn's `log_loss` clips probabilities.
_MIN_PROBABILITY = np.finfo(float).eps


def compute_row_losses(y: Floats, predicted: Floats, target_type: TargetType) -> Floats:
    """Return the log loss for a binary target, and otherwise the squared error. The arrays broadcast."""
    if target_type != "binary":
        return (y - predicted) ** 2
    losses: Floats = -np.log(np.maximum(np.where(y == 1, predicted, 1 - predicted), _MIN_PROBABILITY))
    return losses
