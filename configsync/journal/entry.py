"""One entry of a run's journal."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, NamedTuple, Self

from runs.notes.service import ShownNote
from runs.series.rows import whole

EntryKind = Literal["change", "trial", "trainer", "incident", "note", "setup"]
Tone = Literal["good", "warn", "bad", "info", "quiet"]


@dataclass(frozen=True, slots=True)
class Entry:
    # It names the entry for as long as that exists, as in `push-7`.
    id: str
    kind: EntryKind
    at: datetime
    title: str
    step: int | float | None = None
    # Who did it. Empty where Tailboard did, or where that is not known.
    actor: str = ""
    # Such as "max_turns: 70 → 30".
    changes: list[str] = field(default_factory=list)
    # A person's own words: a note, the reason for a request, or the subject of a commit.
    quote: str = ""
    # Tailboard's sentences, with code between backticks.
    lines: list[str] = field(default_factory=list)
    url: str = ""
    tone: Tone = "quiet"
    note: ShownNote | None = None

    def shown(self, mask: Callable[[str], str]) -> Self:
        """With secrets masked, and with no empty lines."""
        lines = (line for text in self.lines for line in text.splitlines() if line.strip())
        return replace(
            self,
            title=mask(self.title),
            step=None if self.step is None else whole(self.step),
            changes=list(map(mask, self.changes)),
            quote=mask(self.quote),
            lines=list(map(mask, lines)),
        )


class Stub(NamedTuple):
    """Stands for an entry of which a run can have thousands, until that entry is shown."""

    at: datetime
    kind: EntryKind
    # The two parts of the entry's id.
    source: str
    number: int
