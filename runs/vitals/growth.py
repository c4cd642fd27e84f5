"""How fast a disk is filling, from the history of its free space.

Checkpoints are written and deleted, and a data set is downloaded once. Neither is growth. Growth is
a fall of the free space that shows in every part of a window of time, and that reaches new lows.
"""

from dataclasses import dataclass

import numpy as np

from runs.series.storage.columns import Floats

# From half an hour on. A disk that gains a checkpoint every few hours needs a long window.
_WINDOW_SECONDS = [1800 * 2 ** (half / 2) for half in range(14)]
_PARTS = 4
# A low of this long before a window still shows how far the space falls and comes back.
_MEMORY_SECONDS = 6 * 3600
HISTORY_SECONDS = _WINDOW_SECONDS[-1] + _MEMORY_SECONDS


@dataclass(frozen=True, slots=True)
class Growth:
    bytes_per_second: float
    # How far the free space has lately dipped below its present level.
    reserve_bytes: int


def measure(seconds: Floats, free_bytes: Floats) -> Growth | None:
    """The fastest growth that any window shows. None if the disk is not filling steadily."""
    if not len(seconds):
        return None
    watched_seconds = seconds[-1] - seconds[0]
    lengths = [length for length in _WINDOW_SECONDS if length <= watched_seconds]
    found = filter(None, (_within(seconds, free_bytes, length) for length in lengths))
    return max(found, key=lambda growth: growth.bytes_per_second, default=None)


def _within(seconds: Floats, free: Floats, length: float) -> Growth | None:
    start = seconds[-1] - length
    bounds = seconds.searchsorted(start + np.arange(_PARTS) * length / _PARTS, "right")
    parts = np.split(free, bounds)[1:]
    earlier = free[seconds.searchsorted(start - _MEMORY_SECONDS) : bounds[0]]
    if not all(len(part) for part in parts):
        return None
    # The most that was free in each part: what no deletion gave back.
    falls = -np.diff([part.max() for part in parts])
    rate = falls.min() * _PARTS / length
    if len(earlier):
        rate = min(rate, (earlier.min() - parts[-1].min()) / length)
    return Growth(float(rate), int(free[-1] - parts[-1].min())) if rate > 0 else None
