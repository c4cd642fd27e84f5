"""Whether a metric is better when it is lower or when it is higher, judged by its name."""

import re
from typing import Literal

Direction = Literal["min", "max"]

_LOWER = re.compile(
    r"\b(\w*loss(es)?|err|errors?|ppl|perplexity|nll|r?mse|mae|mape|[wc]er|fid|lpips|bp[bcd])\b"
)
_HIGHER = re.compile(
    r"\b(acc\d?|accuracy|top ?\d|f1|auc|auroc|m?ap\d*|m?iou|dice|precision|recall|bleu|rouge\w*"
    r"|psnr|ssim|r2|rew|rewards?|returns?|score|elo|win ?rate|success)\b"
)
# These make another quantity of it: `reward_std` and `loss_scale` are better in neither direction.
_NEITHER = re.compile(r"\b(std|stdev|var|variance|scale|weight|coeff?|norm|count|time|neg\w*)\b")


def better_direction(name: str) -> Direction | None:
    """None where the name does not tell."""
    words = re.sub(r"[\W_]+", " ", name.lower())
    if _NEITHER.search(words):
        return None
    # `reward_model/loss` and `top1_error` are both to be lowered, but `win_loss_ratio` is not.
    if _LOWER.search(words):
        return None if re.search(r"\b(ratio|wins?)\b", words) else "min"
    return "max" if _HIGHER.search(words) else None
