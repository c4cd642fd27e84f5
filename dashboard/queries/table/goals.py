"""Which metrics sum up several runs, and whether more of one is better, going by their names."""

import re
from collections import Counter
from collections.abc import Sequence

from runs.series.storage import sparklines

_LOWER = re.compile(r"loss|\b(err(or)?|ppl|perplexity|nll|bpb|bpc|r?mse|mae|wer|cer|fid|regret)\b")
_HIGHER = re.compile(
    r"\b(acc(uracy)?\d*|rew(ards?)?|returns?|score|top ?[15]|f1|au(ro)?c|m?ap\d*|m?iou|dice|psnr"
    r"|ssim|bleu|rouge\w*|precision|recall|success|win ?rate|elo)\b"
)
# These describe a metric's spread or weight, for which neither direction is better.
_NEITHER = re.compile(r"\b(std|stdev|var|scale|weight|coef|count|len|length|time)\b")
_VALIDATION = re.compile(r"\b(val|valid|validation|eval|evaluation|dev)\b")


def _words(metric: str) -> str:
    return re.sub(r"[\W_]+", " ", metric.lower())


def is_lower_better(metric: str) -> bool | None:
    """None where the name does not say."""
    words = _words(metric)
    lower, higher = bool(_LOWER.search(words)), bool(_HIGHER.search(words))
    return None if lower == higher or _NEITHER.search(words) else lower


def leading_metrics(metrics: Sequence[str], chosen: Sequence[str]) -> list[str]:
    """The main metric, after its best counterpart on validation data unless somebody chose it.

    `chosen` holds the main metric that each run's settings name, if any.
    """
    if wanted := Counter(name for name in chosen if name and name in metrics).most_common(1):
        return [wanted[0][0]]
    judged = (
        m for m in metrics if _VALIDATION.search(_words(m)) and is_lower_better(m) is not None
    )
    found = (sparklines.main_metric(judged, ""), sparklines.main_metric(metrics, ""))
    return list(dict.fromkeys(filter(None, found)))
