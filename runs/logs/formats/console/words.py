"""What the words of a printed name say about it."""

import re
from enum import StrEnum
from functools import lru_cache


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_MEASURES = _set(
    """loss losses acc accuracy reward rewards rew return returns score err error ppl perplexity
    mse mae rmse nll bpc bpb bleu wer cer auc f iou miou dice psnr ssim map ap recall prec cost
    elbo kl entropy objective fid xent"""
)
_SETTINGS = _set(
    """weight weights coef coeff coefficient scale lambda factor threshold thresh interval freq
    frequency every type num n number patience size seed dim dims layers heads workers params
    parameters warmup decay smoothing dropout port pid version code status epochs target beta
    gamma alpha penalty device devices gpus id bs"""
)
# These are also logged at each step, but a line with nothing else may be a config.
_SCHEDULED = _set("lr learning momentum wd eps batch")
# A name does not start or end with one of these, which belong to sentences.
SENTENCE_WORDS = _set(
    """a an the to of for from with without in on at by into is are was were be been has have had
    will and or but not than this that it its as if after before using use used took takes found
    got set done finished completed complete ended starting started running
    metrics stats results summary progress"""
)
_PHASE = r"(?:val(?:id(?:at(?:e|ion|ing))?)?|eval(?:uat(?:e|ion|ing))?|test(?:ing)?|dev|sanity)"
PHASE_WORDS = rf"(?:train(?:ing)?|{_PHASE})"
PHASE = re.compile(
    rf"(?i)(?<![\w./@-])(?:(?P<train>train(?:ing)?)|(?P<other>{_PHASE}(?: ?\([a-z]{{1,8}}\))?))"
    r"""(?![\w/@-]|\.\w|['"]? ?=)"""
)
_PHASE_WORD = re.compile(_PHASE)
# A line that begins like this reports an event, and its step is not where training stands.
EVENT = re.compile(
    r"(?i)(?<![\w/.-])(?:sav(?:e|ed|ing)|load(?:ed|ing)|resum(?:e|ed|ing)|restor(?:ed|ing)"
    r"|download(?:ed|ing)?|checkpoint|reducing|adjusting|setting|stopping)(?![\w/-]|\.\w)"
)


class Counter(StrEnum):
    STEP = "step"
    # It counts within an epoch.
    BATCH = "batch"
    EPOCH = "epoch"
    # It counts steps only on a line that has a measure and no better counter.
    WEAK = "weak"


# Best first.
_COUNTER_NAMES = {
    Counter.STEP: """global_step step _step current_steps current_step train_step training_step
        iteration training_iteration iter itr total_timesteps timesteps_total timestep global_steps
        num_updates update""",
    Counter.BATCH: "batch_idx batch_id batch_index batch minibatch",
    Counter.EPOCH: "epoch current_epoch ep episode generation round",
    Counter.WEAK: """timesteps agent_steps env_steps num_timesteps iterations steps iters updates
        episodes frames it s""",
}
_COUNTERS = {name: kind for kind, names in _COUNTER_NAMES.items() for name in names.split()}
_PREFERENCE = {name: place for place, name in enumerate(_COUNTERS)}
_LAST_WORDS = _set("step iter iteration itr update batch epoch episode generation round")
_LAST_WORDS |= {"num_timesteps", "global_step"}
# With one of these before it, `step` is a duration, a setting or some other step.
_NOT_COUNTING = _set(
    """per time num max min best last next warmup total avg average mean sec ms s every each
    micro mini global_batch accumulation decay fps"""
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_cached = lru_cache(maxsize=16_384)


@_cached
def words_of(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name.replace("mAP", "map")))


@_cached
def is_setting(name: str) -> bool:
    return not _SETTINGS.isdisjoint(words_of(name))


def could_be_setting(name: str) -> bool:
    return is_setting(name) or not _SCHEDULED.isdisjoint(words_of(name))


@_cached
def is_measure(name: str) -> bool:
    """Whether it is the kind of name that only a result has, such as a loss or an accuracy."""
    words = [word for word in words_of(name) if word != "f" or "f1" in name.lower()]
    return not is_setting(name) and any(w in _MEASURES or w.endswith("loss") for w in words)


def is_phase(word: str) -> bool:
    return bool(PHASE.fullmatch(word))


@_cached
def names_a_phase(name: str) -> bool:
    return is_evaluation(name) or not {"train", "training"}.isdisjoint(words_of(name))


@_cached
def is_evaluation(name: str) -> bool:
    return any(map(_PHASE_WORD.fullmatch, words_of(name)))


@_cached
def counter_in(name: str) -> tuple[Counter, int] | None:
    """What the name counts, if anything, and its place in the order of preference."""
    section, _, last = name.lower().rpartition("/")
    last = re.sub(r"[ -]", "_", last.rstrip(" .#"))
    # `time/total_timesteps` counts, while `time/step` and `ms/batch` are durations.
    if section and section not in ("train", "trainer") and not re.search(r"_|\w\ws$", last):
        return None
    if last not in _COUNTERS:
        *before, last = name.lower().split() or [""]
        if last not in _LAST_WORDS or is_measure(name) or _NOT_COUNTING.intersection(before):
            return None
    return _COUNTERS[last], _PREFERENCE[last]
