"""What is flagged as the threshold falls through the distinct scores."""

from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._metrics.scored import Scored


@dataclass(frozen=True)
class Sweep:
    """The weight of the events and non-events that score at or above each threshold."""

    threshold: Floats  # the distinct scores, highest first
    tp: Floats
    fp: Floats


def sweep(scored: Scored) -> Sweep:
    """Accumulate the weights from the highest score down."""
    order = np.argsort(scored.score)[::-1]
    score, event, weight = scored.score[order], scored.event[order], scored.weights[order]
    last = np.append(score[1:] != score[:-1], True)
    return Sweep(score[last], np.cumsum(weight * event)[last], np.cumsum(weight * ~event)[last])
