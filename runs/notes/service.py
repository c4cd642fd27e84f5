"""Adds, edits, deletes and reads the notes of a run's journal."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from runs import crypto
from runs.accounts.models import User
from runs.audit.events import record
from runs.errors import Forbidden, NotFound, TailboardError
from runs.masking import output_masker
from runs.models import Run
from runs.notes.models import Note
from runs.series.rows import position, whole
from runs.text import sanitize

MAX_CHARACTERS = 10_000


@dataclass(frozen=True, slots=True)
class ShownNote:
    id: int
    author: str
    # With the run's secrets masked.
    text: str
    step: int | float | None
    created_at: datetime
    edited_at: datetime | None
    # Whether the reader may edit or delete it.
    editable: bool


def notes_of(run: Run, *, to: User) -> list[ShownNote]:
    """Oldest first."""
    return _shown(run, run.journal_notes.order_by("pk"), to)


@transaction.atomic
def add(run: Run, text: str, *, step: float | None = None, actor: User) -> ShownNote:
    """With no `step`, the note is about the step that the run has reached."""
    if step is not None and not math.isfinite(step):
        raise TailboardError(f"The step of a note must be a finite number, not {step}.")
    note = run.journal_notes.create(
        author=actor,
        author_name=actor.name,
        sealed_text=_sealed(text),
        step=position(run).step if step is None else step,
    )
    record("note.added", actor=actor, run=run.name, subject=f"note {note.pk}")
    return _shown(run, [note], actor)[0]


@transaction.atomic
def edit(run: Run, note_id: int, text: str, *, actor: User) -> ShownNote:
    note = _locked_for_change(run, note_id, actor)
    note.sealed_text, note.edited_at = _sealed(text), timezone.now()
    note.save(update_fields=["sealed_text", "edited_at"])
    record("note.edited", actor=actor, run=run.name, subject=f"note {note_id}")
    return _shown(run, [note], actor)[0]


@transaction.atomic
def delete(run: Run, note_id: int, *, actor: User) -> None:
    _locked_for_change(run, note_id, actor).delete()
    record("note.deleted", actor=actor, run=run.name, subject=f"note {note_id}")


def _locked_for_change(run: Run, note_id: int, actor: User) -> Note:
    note = run.journal_notes.select_for_update().filter(pk=note_id).first()
    if note is None:
        raise NotFound(f"{run.name} has no note {note_id}.")
    if not _may_change(actor, note):
        raise Forbidden(f"Only an admin, or {note.author_name} who wrote it, can change this note.")
    return note


def _may_change(user: User, note: Note) -> bool:
    return user.is_admin or (user.is_operator and note.author_id == user.pk)


def _sealed(text: str) -> bytes:
    text = sanitize(text).replace("\r\n", "\n").strip()
    if not text:
        raise TailboardError("The note is empty. Write some text.")
    if len(text) > MAX_CHARACTERS:
        raise TailboardError(
            f"A note has at most {MAX_CHARACTERS:,} characters, and this one has {len(text):,}."
        )
    return crypto.encrypt(text.encode())


def _shown(run: Run, notes: Iterable[Note], reader: User) -> list[ShownNote]:
    if not (loaded := list(notes)):
        return []
    mask = output_masker(run)
    return [
        ShownNote(
            id=note.pk,
            author=note.author_name,
            text=mask(crypto.decrypt(note.sealed_text).decode()),
            step=None if note.step is None else whole(note.step),
            created_at=note.created_at,
            edited_at=note.edited_at,
            editable=_may_change(reader, note),
        )
        for note in loaded
    ]
