"""A run's journal, and the notes that people write into it."""

from datetime import datetime

from django.conf import settings
from django.http import HttpRequest, StreamingHttpResponse
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from configsync.journal import markdown
from configsync.journal.entry import EntryKind
from configsync.journal.timeline import Journal
from dashboard.access import get_run, role_required, user_of
from dashboard.responses import download
from runs.accounts.models import Role
from runs.notes import service as notes
from runs.notes.service import ShownNote

router = Router(tags=["journal"])


class NoteTextIn(Schema):
    text: str


class NoteIn(NoteTextIn):
    step: float | None = Field(None, description="By default, the step that the run has reached")


class NoteOut(Schema):
    id: int
    author: str
    text: str
    step: int | float | None
    created_at: datetime
    edited_at: datetime | None


class JournalEntryOut(Schema):
    id: str
    kind: EntryKind
    at: datetime
    step: int | float | None
    title: str
    actor: str
    changes: list[str] = Field(description="One for each config key, such as `lr: 0.1 → 0.01`")
    quote: str = Field(description="A note's text, a request's reason, or a commit's subject")
    lines: list[str]
    url: str


@router.get("/runs/{name}/journal", response=list[JournalEntryOut])
@paginate
def list_journal(request: HttpRequest, name: str, kind: EntryKind | None = None) -> Journal:
    """The run's changes, trials, starts and stops, incidents and notes, newest first."""
    return Journal(get_run(name), user_of(request), kind)


@router.get("/runs/{name}/journal.md")
def export_journal(
    request: HttpRequest, name: str, kind: EntryKind | None = None
) -> StreamingHttpResponse:
    """The whole journal as Markdown, oldest first."""
    run = get_run(name)
    entries = Journal(run, user_of(request), kind)[::-1]
    text = markdown.document(run.name, entries, settings.PUBLIC_URL)
    return download(iter([text.encode()]), f"{run.name}-journal.md")


@router.get("/runs/{name}/notes", response=list[NoteOut])
@paginate
def list_notes(request: HttpRequest, name: str) -> list[ShownNote]:
    """The run's notes, oldest first, with secrets masked."""
    return notes.notes_of(get_run(name), to=user_of(request))


@router.post("/runs/{name}/notes", response={201: NoteOut})
@role_required(Role.OPERATOR)
def add_note(request: HttpRequest, name: str, body: NoteIn) -> Status[ShownNote]:
    return Status(201, notes.add(get_run(name), body.text, step=body.step, actor=user_of(request)))


@router.patch("/runs/{name}/notes/{int:note_id}", response=NoteOut)
@role_required(Role.OPERATOR)
def edit_note(request: HttpRequest, name: str, note_id: int, body: NoteTextIn) -> ShownNote:
    """Only the note's author or an admin can edit it."""
    return notes.edit(get_run(name), note_id, body.text, actor=user_of(request))


@router.delete("/runs/{name}/notes/{int:note_id}", response={204: None})
@role_required(Role.OPERATOR)
def delete_note(request: HttpRequest, name: str, note_id: int) -> Status[None]:
    """Only the note's author or an admin can delete it."""
    notes.delete(get_run(name), note_id, actor=user_of(request))
    return Status(204, None)
