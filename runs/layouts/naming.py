"""Names the runs of one folder by what differs between them, as in `lr=0.01,seed=2`."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from runs.layouts.jobs import Job, own_words
from runs.layouts.reading import by_preference, first
from runs.layouts.settings import Settings
from runs.secrets import has_secret_shape, is_secret_name
from runs.text import shared_start

# With more, a name is no longer readable, and the runs are hardly one experiment.
_MAX_KEYS = 4
_MAX_VALUE_CHARACTERS = 40
# These differ from run to run, and say nothing about it.
BOOKKEEPING_KEY = re.compile(
    r"(?i)(.*[._])?(dir|path|folder|id|uuid|time|timestamp|date|host|hostname|port|pid|device"
    r"|resume|project)|(.*\.)?((run|exp|experiment|job|trial|wandb)_)name|name"
)


@dataclass(frozen=True, slots=True)
class Candidate:
    folder: str
    settings: Settings = field(default_factory=dict)
    # The name that its library gave it.
    name: str = ""
    swept_keys: list[str] = field(default_factory=list)
    # Runs are compared only if this is the same: their experiment's folder, or else their library.
    origin: str = ""
    has_only_overrides: bool = False
    # What it has been named so far, if it is watched already.
    label: str = ""

    @classmethod
    def of(cls, job: Job, label: str = "") -> "Candidate":
        layouts = by_preference(job)
        run = cls(job.folder.path, name=first(layouts, lambda each: each.name()) or "", label=label)
        for layout in layouts:
            if settings := layout.settings():
                is_in_experiment = job.is_in_sweep or layout.has_experiment_folders
                parent = str(PurePosixPath(layout.folder.path).parent)
                return replace(
                    run,
                    settings=settings,
                    swept_keys=layout.swept_keys() if job.is_in_sweep else [],
                    origin=parent if is_in_experiment else layout.library,
                    has_only_overrides=layout.has_only_overrides,
                )
        return run


def names(runs: Sequence[Candidate], root: str) -> list[str]:
    """Where settings do not tell runs apart, their folders' names or their own do."""
    by_settings, has_twin = [""] * len(runs), [False] * len(runs)
    for indexes in _experiments(runs):
        found = _in_experiment([runs[index] for index in indexes])
        repeats = Counter(found)
        for index, name in zip(indexes, found, strict=True):
            by_settings[index], has_twin[index] = name, repeats[name] > 1
    counts = Counter(by_settings)
    chosen = []
    for run, name, own, twin in zip(
        runs, by_settings, _own_names(runs, root), has_twin, strict=True
    ):
        if not name:
            # A library may give its name for a run only after the run's first rows.
            is_named_late = own == run.name and "=" not in run.label
            chosen.append(own if is_named_late else run.label or own)
        elif counts[name] == 1 or (run.label == name and not twin):
            chosen.append(name)
        elif run.label.startswith(f"{name},"):
            chosen.append(run.label)
        else:
            # Another experiment has the name, and a trial's folder may only repeat its settings.
            experiment = own.removesuffix(f"-{PurePosixPath(run.folder).name}")
            is_enough = not twin and run.origin.startswith("/")
            chosen.append(f"{name},{experiment if is_enough else own}")
    return chosen


def _experiments(runs: Sequence[Candidate]) -> list[list[int]]:
    """The indexes of the runs that are compared: those of one origin, with mostly the same keys."""
    by_origin: defaultdict[str, dict[frozenset[str], list[int]]] = defaultdict(dict)
    for index, run in enumerate(runs):
        if run.settings:
            keys = frozenset(() if run.has_only_overrides else run.settings)
            known = by_origin[run.origin]
            alike = (other for other in known if 2 * len(keys & other) >= len(keys | other))
            known.setdefault(next(alike, keys), []).append(index)
    return [indexes for known in by_origin.values() for indexes in known.values()]


def _in_experiment(runs: Sequence[Candidate]) -> list[str]:
    found = _by_settings(runs)
    if not any(found):
        # In a long history, the settings that a script has change as well as their values.
        alike: defaultdict[frozenset[str], list[int]] = defaultdict(list)
        for index, run in enumerate(runs):
            alike[frozenset(run.settings)].append(index)
        for indexes in alike.values():
            for index, name in zip(indexes, _by_settings([runs[i] for i in indexes]), strict=True):
                found[index] = name
    return found


def _own_names(runs: Sequence[Candidate], root: str) -> list[str]:
    words = [own_words(str(PurePosixPath(run.folder).relative_to(root))) for run in runs]
    sharing = Counter(words)
    return [
        place if named and sharing[named] == 1 else run.name or place
        for run, place, named in zip(runs, _places(runs, root), words, strict=True)
    ]


def _by_settings(runs: Sequence[Candidate]) -> list[str]:
    keys = _differing_keys(runs)
    short = Counter(key.rpartition(".")[2] for key in keys)
    labels = {key: key if short[key.rpartition(".")[2]] > 1 else key.split(".")[-1] for key in keys}
    return [
        ",".join(
            f"{labels[key]}={_short(run.settings[key])}" for key in keys if key in run.settings
        )
        for run in runs
    ]


def _differing_keys(runs: Sequence[Candidate]) -> list[str]:
    known = [run.settings for run in runs]
    swept = {key for run in runs for key in run.swept_keys}
    keys = []
    for key in dict.fromkeys(key for settings in known for key in settings):
        values = {settings.get(key) for settings in known}
        if (len(values) > 1 or key in swept) and _can_be_shown(key, values):
            keys.append(key)
    return keys if len(keys) <= _MAX_KEYS else []


def _can_be_shown(key: str, values: set[str | None]) -> bool:
    if BOOKKEEPING_KEY.fullmatch(key) or is_secret_name(key):
        return False
    return not any(
        len(value) > _MAX_VALUE_CHARACTERS or value.startswith("/") or has_secret_shape(value)
        for value in filter(None, values)
    )


def _short(value: str) -> str:
    """A sampled number such as 0.0012345678901 keeps four digits."""
    return f"{float(value):.4g}" if re.fullmatch(r"-?\d+\.\d{9,}(e[-+]?\d+)?", value) else value


def _places(runs: Sequence[Candidate], root: str) -> list[str]:
    """Each run's path, without the folders that all of them share."""
    paths = [PurePosixPath(run.folder).relative_to(root) for run in runs]
    words = [own_words(str(path)) or path.parts or (PurePosixPath(root).name,) for path in paths]
    shared = min((shared_start(words[0], each[:-1]) for each in words), default=0)
    return ["-".join(each[shared:]) for each in words]
