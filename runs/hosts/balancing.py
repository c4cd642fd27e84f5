"""Decides which hosts a `follow` worker hands to the others, so that their loads are alike."""

from collections.abc import Mapping, Sequence

# Load is counted in unfinished runs, since each costs about the same to poll, whatever it logs.
# A host's connection and its own checks cost about as much as this many runs.
HOST_LOAD = 2
# A smaller difference between two workers is not worth a new connection.
_TOLERANCE = 0.2


def surplus(own: Mapping[int, int], others: Sequence[int]) -> list[int]:
    """`own` has the load of each of this worker's hosts, and `others` each other worker's total.

    A host moves only if that brings two workers closer, so no host is passed back and forth.
    """
    total, totals, handed = sum(own.values()), list(others), []
    for host_id, load in sorted(own.items(), key=lambda each: -each[1]):
        least = min(totals, default=total)
        if total - least > max(load, _TOLERANCE * total):
            totals[totals.index(least)] += load
            total -= load
            handed.append(host_id)
    return handed
