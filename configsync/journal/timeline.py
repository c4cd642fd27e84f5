"""A run's journal: all that happened to it, put together from where each thing is stored."""

from datetime import datetime

from configsync.journal import changes, events
from configsync.journal.entry import Entry, EntryKind
from configsync.pushes.redaction import masker_for
from configsync.snapshots import secret_values
from runs.accounts.models import User
from runs.models import Run


class Journal:
    """The entries, newest first. Take a slice of it, as a paginator does."""

    def __init__(self, run: Run, reader: User, kind: EntryKind | None = None) -> None:
        self._run = run
        entries = [
            *events.of_setup(run),
            *changes.of_pushes(run),
            *events.of_actions(run),
            *events.of_trainers(run),
            *events.of_incidents(run),
            *events.of_notes(run, reader),
        ]
        # An edit is only its snapshot's id until it is shown.
        self._items: list[tuple[datetime, Entry | int]] = [
            (entry.at, entry) for entry in entries if kind in (None, entry.kind)
        ]
        if kind in (None, "change"):
            self._items += changes.edits(run).values_list("taken_at", "pk")
        self._items.sort(key=lambda item: item[0])
        self._items.reverse()

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, part: slice) -> list[Entry]:
        items = [item for _, item in self._items[part]]
        edits = changes.of_edits(self._run, [item for item in items if isinstance(item, int)])
        by_rule, by_value = masker_for(self._run), secret_values.masker(self._run)
        entries = (edits[item] if isinstance(item, int) else item for item in items)
        return [entry.shown(lambda text: by_value(by_rule(text))) for entry in entries]
