"""Which metrics sum up several runs, going by their names."""

import re
from collections import Counter
from collections.abc import Sequence

from runs.series.direction import better_direction
from runs.series.storage import sparklines

_VALIDATION = re.compile(r"(?i)(?<![a-z])(val|valid|validation|eval|evaluation|dev)(?![a-z])")


def leading_metrics(metrics: Sequence[str], chosen: Sequence[str]) -> list[str]:
    """The main metric, after its best counterpart on validation data unless somebody chose it.

    `chosen` holds the main metric that each run's settings name, if any.
    """
    if wanted := Counter(name for name in chosen if name and name in metrics).most_common(1):
        return [wanted[0][0]]
    judged = (name for name in metrics if _VALIDATION.search(name) and better_direction(name))
    found = (sparklines.main_metric(judged, ""), sparklines.main_metric(metrics, ""))
    return list(dict.fromkeys(filter(None, found)))
