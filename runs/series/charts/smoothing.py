"""The exponential moving average that charts draw."""

import numpy as np

from runs.series.storage.columns import Floats

MAX_WEIGHT = 0.999
# The weights of a sum over more than this many mean lifetimes add up to 1, within rounding.
_LIFETIMES = 40


def smooth(values: Floats, weight: float) -> Floats:
    """Each result is the mean of the finite `values` so far, the nth latest weighted `weight**n`.

    Dividing by the weights' sum removes the bias towards zero at the start. No result depends on
    a later value, or on how many follow, down to the last bit.
    """
    sums = values * (1 - weight)
    reach, decay = 1, weight
    with np.errstate(over="ignore", under="ignore"):
        # Each pass doubles the number of values that a sum covers.
        while reach < len(sums) and decay > 1e-200:
            sums[reach:] += decay * sums[:-reach]
            reach, decay = reach * 2, decay * decay
        start = sums[: int(_LIFETIMES / (1 - weight))]
        start /= 1 - np.full(len(start), weight).cumprod()
    # A mean lies within its values; clipping undoes rounding, so a constant stays flat.
    return sums.clip(np.minimum.accumulate(values), np.maximum.accumulate(values))
