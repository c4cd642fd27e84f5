"""TensorBoard: event files, with a new one at each restart, and subfolders that are part of it."""

import posixpath
import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from runs.caching import cached_property
from runs.layouts.layout import FolderLayout, Logs
from runs.layouts.settings import read_part
from runs.layouts.tree import Folder, natural_order
from runs.logs import survey
from runs.logs.detect import EVENTS
from runs.logs.limits import Unreadable
from runs.logs.log_file import LogFile

_SPLIT = re.compile(r"(?i)train(ing)?|val(id(ation)?)?|eval(uation)?|test(ing)?|dev|metrics")
# `add_hparams` writes into a folder that is named after the time.
_HPARAMS = re.compile(r"\d{10}\.\d+")
_STARTED = re.compile(r"tfevents\.(\d{10})")
_HEAD_BYTES = 4096


class TensorBoard(FolderLayout):
    library = "TensorBoard"

    @staticmethod
    def is_in(folder: Folder) -> bool:
        return bool(event_files(folder)) or any(map(_is_split, folder.folders.values()))

    def own_subfolders(self) -> Collection[str]:
        return self._subfolders

    def logs(self) -> Logs:
        # Training comes last, so that its step is the run's latest.
        names = sorted(self._subfolders, key=lambda name: name.lower().startswith("train"))
        found = [
            each
            for name in names
            for folder in self.folder.folders[name].walk()
            for each in event_files(folder, self._prefix(folder))
        ]
        return {EVENTS: [*found, *event_files(self.folder)]}

    def started_at(self) -> float | None:
        return earliest_start(self.logs()[EVENTS])

    def _prefix(self, folder: Folder) -> str:
        if _HPARAMS.fullmatch(folder.name):
            return "hparams/"
        return f"{posixpath.relpath(folder.path, self.folder.path)}/"

    @cached_property
    def _subfolders(self) -> list[str]:
        has_events = bool(event_files(self.folder))
        return [
            name
            for name, folder in self.folder.folders.items()
            if _is_split(folder) or (has_events and self._is_from_same_writer(folder))
        ]

    def _is_from_same_writer(self, subfolder: Folder) -> bool:
        """`add_scalars` gives each line of a chart a folder, which is named after the chart."""
        first = next((each for folder in subfolder.walk() for each in event_files(folder)), None)
        if first is None or _HPARAMS.fullmatch(subfolder.name):
            return first is not None
        place = posixpath.relpath(first.path, self.folder.path).replace("/", "_")
        with suppress(Unreadable):
            tags = survey.of_head(read_part(self.files, first.path, 0, _HEAD_BYTES)).metrics
            # A file without a scalar yet is no run of its own either.
            return all(place.startswith(f"{tag.replace('/', '_')}_") for tag in tags)
        return False


def event_files(folder: Folder, prefix: str = "") -> list[LogFile]:
    """Oldest first, since a name starts with the time at which the file was made."""
    names = [
        name
        for name in folder.files
        # A name with a dot in front is a copy that `rsync` has not finished.
        if "tfevents" in name and not name.startswith(".") and not name.endswith(".profile-empty")
    ]
    names.sort(key=lambda name: natural_order(name.partition("tfevents")[2]))
    return [LogFile(folder.path_of(name), EVENTS, prefix) for name in names]


def earliest_start(files: Iterable[LogFile]) -> float | None:
    found = (_STARTED.search(posixpath.basename(each.path)) for each in files)
    return min((float(match[1]) for match in found if match), default=None)


def _is_split(folder: Folder) -> bool:
    """Ultralytics also calls a whole run `train`, and leaves its settings there."""
    has_settings = any(name.endswith(".yaml") for name in folder.files)
    return bool(_SPLIT.fullmatch(folder.name) and event_files(folder)) and not has_settings
