"""What the last lines of a trainer's output show about how it ended.

Trainers print errors that they survive, so an error counts only if no training follows it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

OUT_OF_MEMORY = "out of memory"
FULL_DISK = "the disk is full"
TIME_LIMIT = "Slurm's time limit"
PREEMPTED = "preempted by Slurm"
NODE_FAILURE = "a Slurm node failed"
CANCELLED = "its Slurm job was cancelled"
REQUEUED = "Slurm requeued its job"
INTERRUPTED = "interrupted with Ctrl-C"
SIGNAL = "stopped by a signal"
_NCCL_TIMEOUT = "an NCCL timeout"

# What torchrun, srun and Ray put before each line of a rank.
_RANK = re.compile(r"\[(?:rank|default)(\d+)\]: ?|\s*(\d+): |\([\w .]*pid=\d+[^)]*\) ")
_TRACEBACK = re.compile(r"(?<!traceback : )Traceback \(most recent call last\)")
_EXCEPTION = re.compile(r"((?:[A-Za-z_][\w<>]*\.)*([A-Za-z_]\w*))(?::\s|:$|$)")
_EXCEPTION_NAME = re.compile(r"(Error|Exception|Interrupt|Exit|Iteration|Warning|Timeout)$")
# Python prints these before the traceback of an error that does not stop the program.
_IN_BACKGROUND = re.compile(r"Exception ignored|Exception in thread|--- Logging error ---")
_CHAINED = re.compile(r"During handling of the above|The above exception was the direct")
# A launcher's own exception says only that a rank failed.
_FROM_LAUNCHER = re.compile(r"ChildFailedError|CalledProcessError|ProcessRaisedException")
# The other ranks fail like this once one of them is gone.
_LOST_PEER = re.compile(r"Connection (closed|reset) by peer|remote process exited|Broken pipe")
_ROOT_RANK = re.compile(r"Root Cause.*?rank\s*: (\d+).*?exitcode\s*: (-?\d+)", re.DOTALL)
_SIGNALS = {1: "SIGHUP", 2: "SIGINT", 6: "SIGABRT", 7: "SIGBUS", 9: "SIGKILL", 11: "SIGSEGV"}

# With `python -m`, up to 8 KiB of buffered output is written after the traceback.
_BUFFERED_LINES = 200
# Ranks go on for a moment after one of them was stopped.
_STRAGGLING_LINES = 5
_TRACEBACK_LINES = 100


def _patterns(*pairs: tuple[str, str]) -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern), summary) for pattern, summary in pairs]


_FROM_SLURM = _patterns(
    (r"CANCELLED AT \S+ DUE TO TIME LIMIT", TIME_LIMIT),
    (r"CANCELLED AT \S+ DUE TO PREEMPTION", PREEMPTED),
    (r"CANCELLED AT \S+ DUE TO NODE FAILURE", NODE_FAILURE),
    (r"CANCELLED AT \S+ DUE TO JOB REQUEUE", REQUEUED),
    (r"Detected \d+ oom.kill event|Exceeded job memory limit|: Out Of Memory$", OUT_OF_MEMORY),
    (r"\*\*\* JOB \d+ ON \S+ CANCELLED AT", CANCELLED),
)
_KNOWN_ERRORS = _patterns(
    (
        r"(CUDA|HIP|MPS backend)( error:)? out of memory|RESOURCE_EXHAUSTED: Out of memory"
        r"|OOM when allocating|CUBLAS_STATUS_ALLOC_FAILED",
        "out of GPU memory",
    ),
    (r"No space left on device|Disk quota exceeded", FULL_DISK),
    (r"Watchdog caught collective operation timeout|NCCL.{0,80} timed out", _NCCL_TIMEOUT),
    (r"\bMemoryError\b|Cannot allocate memory|can't allocate memory|std::bad_alloc", OUT_OF_MEMORY),
)
_SIGNAL_NAMES = (
    "Killed|Terminated|Hangup|Aborted|Segmentation fault|Bus error|Illegal instruction"
    "|Floating point exception"
)
# As a shell, srun, Python's fault handler, DeepSpeed, mpirun and Lightning report a signal.
_SIGNAL_LINES = _patterns(
    (rf"(?:^|\]|: line \d+: +\d+ |task \d+: )(?:{_SIGNAL_NAMES})(?: \(core dumped\)|  |$)", ""),
    (rf"Fatal Python error: (?:{_SIGNAL_NAMES})", ""),
    (r"exits with return code = -\d+|exited on signal \d+|\] Received SIGTERM: 15", ""),
)
_OTHER_ERRORS = _patterns(
    (r"^\S+: error: (unrecognized arguments|the following arguments|argument )", "bad arguments"),
    (r"^\s*what\(\): |^thread 'main'.* panicked at|^ERROR: LoadError: ", "an error"),
)
_INTERRUPT_LINE = re.compile(r"Detected KeyboardInterrupt")

_LIBRARY_FINISHED = re.compile(
    # Hugging Face, Lightning, Ultralytics, fairseq, Megatron, timm and DeiT.
    r"Training completed\. Do not forget|['\"]train_runtime['\"]:|\*\*\* train metrics \*\*\*"
    r"|`Trainer\.fit` stopped: `max_\w+=.*reached|Signaling Trainer to stop"
    r"|\d+ epochs completed in |done training in |\[after training is done\]"
    r"|\*\*\* Best metric: |^Training time \d.*:\d\d$"
)
_SAYS_FINISHED = re.compile(
    r"\btraining (is |has )?(complete|completed|finished|done)\b|\b(finished|done) training\b"
    r"|^\W*(all )?(done|finished)\W*$",
    re.IGNORECASE,
)
_PART_OF_TRAINING = re.compile(
    r"\b(epoch|fold|stage|phase|round|trial|iteration)\W{0,3}\d|\bnot\b|\bbefore\b", re.IGNORECASE
)
_PROGRESS = re.compile(
    r"(loss|reward|return)\w{0,20}['\"]?\s*[=: ]\s*['\"]?-?\d"
    r"|\b(step|iter|iteration|epoch|episode)['\"]?\W{1,3}\d+\b.{0,200}\d\.\d",
    re.IGNORECASE,
)
_NOT_TRAINING = re.compile(
    r"^wandb: |eval|valid|\bval|test|final|best|train_loss +=|sav(ed|ing)|checkpoint", re.IGNORECASE
)
_BAR = re.compile(r"(?P<label>.{0,80}?)\d+%\|[^|]*\| *(\d{1,18})/(\d{1,18}) \[([\d:]{5,12})")
# As tqdm and Rich draw it.
_FULL_BAR = re.compile(r"100%\||━ +(\d+)/\1\b")
_INNER_BAR = re.compile(r"epoch\W*\d|valid|eval|test|load|map|sanity|writ|sav", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Failure:
    # A few words for a title. They hold none of the trainer's text but an exception's name.
    summary: str
    line: str
    # The line's place in the output.
    index: int = 0
    # The lower this is, the more the line says about the cause.
    vagueness: int = 1
    # How many lines of training may follow it, although it ended the trainer.
    allowance: int = 0
    # The program had no handler for it, as far as the traceback shows.
    is_uncaught: bool = False
    rank: str = ""


@dataclass(frozen=True, slots=True)
class LastLines:
    failure: Failure | None = None
    # The line that says that training finished, and whether a known library printed it.
    finished_line: str = ""
    is_from_library: bool = False
    # The totals of the progress bars that are full, and are not for one part of the training.
    full_bars: tuple[int, ...] = ()


def read(printed: Sequence[str]) -> LastLines:
    ranks, lines = _split_ranks(printed)
    found = sorted([*_tracebacks(ranks, lines), *_error_lines(lines)], key=lambda each: each.index)
    progress = _progress_indexes(lines)
    finished = [index for index, line in enumerate(lines) if _says_finished(line)]
    final = [each for each in found if _is_final(each, lines, progress, finished)]
    bars = [bar for line in lines if (bar := _BAR.match(line))]
    full = tuple(int(bar[3]) for bar in bars if bar[2] == bar[3] and not _INNER_BAR.search(bar[1]))
    last = LastLines(_root_cause(found, final, lines), full_bars=full)
    # Lightning draws its last bar once more after it says that it has stopped.
    if not finished or any(i > finished[-1] and not _FULL_BAR.search(lines[i]) for i in progress):
        return last
    line = lines[finished[-1]].strip()
    return replace(last, finished_line=line, is_from_library=bool(_LIBRARY_FINISHED.search(line)))


def buried_error(printed: Sequence[str], cause: str) -> list[str]:
    """The traceback that ends in `cause`, if more than a few lines were printed after it.

    A launcher and the other ranks print pages of their own once one rank has failed.
    """
    ranks, lines = _split_ranks(printed)
    end = max((at for at, line in enumerate(lines) if line.rstrip() == cause), default=None)
    if end is None or len(lines) - end <= _STRAGGLING_LINES:
        return []
    own = [at for at in range(end + 1) if ranks[at] == ranks[end] and lines[at].strip()]
    start = max((at for at in own if _TRACEBACK.search(lines[at])), default=None)
    return [] if start is None else [printed[at] for at in own if at >= start][-_TRACEBACK_LINES:]


def _split_ranks(printed: Sequence[str]) -> tuple[list[str], list[str]]:
    ranks, lines = [], []
    for line in printed:
        rank = ""
        while prefix := _RANK.match(line):
            rank, line = prefix[1] or prefix[2] or rank, line[prefix.end() :]
        ranks.append(rank)
        lines.append(line)
    return ranks, lines


def _tracebacks(ranks: Sequence[str], lines: Sequence[str]) -> Iterator[Failure]:
    """The last exception of each traceback. The lines of several ranks can be interleaved."""
    for rank in dict.fromkeys(ranks):
        own = [(index, line) for index, line in enumerate(lines) if ranks[index] == rank and line]
        yield from (replace(each, rank=rank) for each in _tracebacks_of_rank(own))


def _tracebacks_of_rank(lines: Sequence[tuple[int, str]]) -> list[Failure]:
    found: list[Failure] = []
    start, in_background = None, False
    for at, (index, line) in enumerate(lines):
        before = lines[at - 1][1] if at else ""
        if _TRACEBACK.search(line):
            start = at
            if not _CHAINED.search(before):
                in_background = bool(_IN_BACKGROUND.search(before))
            elif found and not in_background:
                found.pop()
        elif start is not None and (name := _exception_name(line, before)):
            if not in_background:
                found.append(_exception(name, line, index, first_frame=lines[start + 1][1]))
            start = None
    return found


def _exception_name(line: str, before: str) -> str:
    match = _EXCEPTION.match(line)
    follows_frames = before.startswith((" ", "╰"))
    return match[2] if match and (follows_frames or _EXCEPTION_NAME.search(match[2])) else ""


def _exception(name: str, line: str, index: int, *, first_frame: str) -> Failure:
    is_module = "_run_module_as_main" in first_frame
    is_secondary = _FROM_LAUNCHER.fullmatch(name) or _LOST_PEER.search(line)
    if name == "KeyboardInterrupt" or (name == "SignalException" and line.endswith("signal: 2")):
        summary = INTERRUPTED
    elif name in ("SignalException", "ProcessExitedException") and "signal" in line:
        summary = SIGNAL
    else:
        summary = _summary_of(line, _KNOWN_ERRORS) or (name if len(name) < 60 else "an exception")
    return Failure(
        summary,
        line.strip(),
        index,
        vagueness=3 if is_secondary else 1,
        allowance=_BUFFERED_LINES if is_module and not is_secondary else 0,
        is_uncaught=is_module or "<module>" in first_frame,
    )


def _summary_of(line: str, patterns: Sequence[tuple[re.Pattern[str], str]]) -> str | None:
    return next((summary for pattern, summary in patterns if pattern.search(line)), None)


def _error_lines(lines: Sequence[str]) -> Iterator[Failure]:
    for index, line in enumerate(lines):
        text = line.strip()
        if summary := _summary_of(line, _FROM_SLURM):
            yield Failure(summary, text, index, 0, _BUFFERED_LINES, is_uncaught=True)
        elif _summary_of(line, _SIGNAL_LINES) is not None:
            yield Failure(SIGNAL, text, index, 2, _STRAGGLING_LINES, True)
        elif _INTERRUPT_LINE.search(line):
            yield Failure(INTERRUPTED, text, index, 2, is_uncaught=True)
        elif summary := _summary_of(line, _OTHER_ERRORS):
            yield Failure(summary, text, index, 2 if summary == "an error" else 1)
        elif line.startswith("    ") or _EXCEPTION.match(line):
            # A traceback's own lines, with the source code that they quote, are judged as a whole.
            continue
        elif summary := _summary_of(line, _KNOWN_ERRORS):
            yield Failure(summary, text, index)


def _progress_indexes(lines: Sequence[str]) -> list[int]:
    """The lines that show training going on."""
    found = []
    earlier: re.Match[str] | None = None
    for index, line in enumerate(lines):
        if bar := _BAR.match(line):
            has_moved = not earlier or _has_moved(earlier, bar)
            found += [index] if has_moved and not _NOT_TRAINING.search(bar["label"]) else []
            earlier = bar
        elif _is_training_line(line):
            found.append(index)
    return found


def _is_training_line(line: str) -> bool:
    if line.startswith("    ") or not (progress := _PROGRESS.search(line)):
        return False
    is_error = (name := _EXCEPTION.match(line)) and _EXCEPTION_NAME.search(name[2])
    return not (is_error or _NOT_TRAINING.search(line[: progress.end()]) or _says_finished(line))


def _has_moved(earlier: re.Match[str], bar: re.Match[str]) -> bool:
    """A bar is drawn once more as the program exits, with the few steps that it had not shown."""
    before, after = (
        sum(int(part or 0) * 60**place for place, part in enumerate(each[4].split(":")[::-1]))
        for each in (earlier, bar)
    )
    steps_per_second = int(earlier[2]) / max(before, 1)
    return abs(after - before) > 2 and abs(int(bar[2]) - int(earlier[2])) > steps_per_second


def _says_finished(line: str) -> bool:
    if line.startswith("    ") or ((name := _EXCEPTION.match(line)) and "Error" in name[2]):
        return False
    is_plain = _SAYS_FINISHED.search(line) and not _PART_OF_TRAINING.search(line)
    return bool(is_plain or _LIBRARY_FINISHED.search(line))


def _is_final(
    failure: Failure, lines: Sequence[str], progress: Sequence[int], finished: Sequence[int]
) -> bool:
    if failure.allowance == 0 and any(index > failure.index for index in finished):
        return False
    later = {index for index in progress if index > failure.index}
    if later and failure.is_uncaught:
        later -= _bars_closed_at_exit(failure, lines)
    return len(later) <= failure.allowance


def _bars_closed_at_exit(failure: Failure, lines: Sequence[str]) -> set[int]:
    """Each open bar is drawn once more at the exit, also one that an inner bar had overwritten."""
    bars = {index: bar for index, line in enumerate(lines) if (bar := _BAR.match(line))}
    later = {index: bar for index, bar in bars.items() if index > failure.index}
    if len({bar[3] for bar in later.values()}) < len(later):
        return set()
    # The bars that were showing when the traceback began, by their totals.
    shown = {
        bar[3]: bar
        for index, bar in bars.items()
        if index < failure.index and any(map(_TRACEBACK.search, lines[index : index + 3]))
    }
    # After an error before the training, a bar may be all that the training printed.
    if not (shown or any(map(_is_training_line, lines[: failure.index]))):
        return set()
    return {at for at, bar in later.items() if not _has_moved(shown.get(bar[3], bar), bar)}


def _root_cause(
    found: Sequence[Failure], final: Sequence[Failure], lines: Sequence[str]
) -> Failure | None:
    """Of the errors that ended the output, the one that says most. The first of equals led."""
    if not final:
        return None
    # An error that the program caught gives way to a later one that it did not.
    best = min(final, key=lambda each: (each.vagueness, not each.is_uncaught))
    report = _ROOT_RANK.search("\n".join(lines[final[-1].index :]))
    if report is None or best.vagueness == 0 or best.summary == _NCCL_TIMEOUT:
        return best
    rank, code = report[1], int(report[2][:5])
    # The other ranks may have printed more rows since the one that torchrun blames failed.
    own = [each for each in found if each.rank == rank and (each.is_uncaught or each in final)]
    if own := [each for each in own if each.vagueness == 1]:
        return own[-1]
    if code < 0:
        line = f"Rank {rank} was stopped by {_SIGNALS.get(-code, f'signal {-code}')}."
        return replace(best, summary=SIGNAL, line=line)
    if best.vagueness < 3:
        return best
    return replace(best, summary="a rank failed", line=f"Rank {rank} exited with code {code}.")
