"""The exponential moving average that charts draw."""

import numpy as np

from runs.series.storage.columns import Floats

MAX_WEIGHT = 0.999
# The weights of a sum over more than this many mean lifetimes add up to 1, within rounding.
_LIFETIMES = 40


def memory(weight: float) -> int:
    """The number of latest values that decide a smoothed value."""
    return int(_LIFETIMES / (1 - weight))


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
        start = sums[: memory(weight)]
        start /= 1 - np.full(len(start), weight).cumprod()
    # A mean lies within its values; clipping undoes rounding, so a constant stays flat.
    return sums.clip(np.minimum.accumulate(values), np.maximum.accumulate(values))


def smooth_buckets(means: Floats, sizes: Floats, weight: float) -> Floats:
    """The mean of `smooth` over each bucket, as if each of a bucket's values were its mean."""
    if (sizes == 1).all():
        return smooth(means, weight)
    with np.errstate(over="ignore", under="ignore"):
        decays = weight**sizes
        # The share that earlier buckets have in a bucket's result.
        earlier = weight * (1 - decays) / ((1 - weight) * sizes)
        sums, reach = means * (1 - decays), 1
        while decays[reach:].max(initial=0) > 1e-200:
            sums[reach:] += decays[reach:] * sums[:-reach]
            decays[reach:] *= decays[:-reach]
            reach *= 2
        results = earlier * np.append(0, sums[:-1]) + (1 - earlier) * means
        start = sizes.cumsum() - sizes
        start = start[start < memory(weight)]
        results[: len(start)] /= 1 - earlier[: len(start)] * weight**start
    return results.clip(np.minimum.accumulate(means), np.maximum.accumulate(means))
