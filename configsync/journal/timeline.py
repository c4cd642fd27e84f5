"""A run's journal: all that happened to it, put together from where each thing is stored."""

from itertools import chain

from configsync.journal import changes, events
from configsync.journal.entry import Entry, EntryKind, Stub
from configsync.pushes.redaction import masker_for
from configsync.snapshots import secret_values
from runs.accounts.models import User
from runs.models import Run


class Journal:
    """The entries, newest first. Take a slice of it, as a paginator does."""

    def __init__(self, run: Run, reader: User, kind: EntryKind | None = None) -> None:
        self._run = run
        items: list[Entry | Stub] = [
            *events.of_setup(run),
            *changes.stubs(run),
            *events.of_actions(run),
            *events.of_trainers(run),
            *events.incident_stubs(run),
            *events.of_notes(run, reader),
        ]
        self._items = [item for item in items if kind in (None, item.kind)]
        self._items.sort(key=lambda item: item.at)
        self._items.reverse()

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, part: slice) -> list[Entry]:
        items = self._items[part]
        stubs = [item for item in items if isinstance(item, Stub)]

        def numbers(*sources: str) -> list[int]:
            return [stub.number for stub in stubs if stub.source in sources]

        loaded = chain(
            changes.of_pushes(self._run, numbers("push", "trial")),
            changes.of_edits(self._run, numbers("snapshot")),
            events.of_incidents(numbers("incident", "resolved")),
        )
        by_id = {entry.id: entry for entry in loaded}
        entries = (
            by_id.get(f"{item.source}-{item.number}") if isinstance(item, Stub) else item
            for item in items
        )
        by_rule, by_value = masker_for(self._run), secret_values.masker(self._run)
        return [entry.shown(lambda text: by_value(by_rule(text))) for entry in entries if entry]
