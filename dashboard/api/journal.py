"""A run's journal, and the notes that people write into it."""

from datetime import datetime

from django.http import HttpRequest
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from dashboard.access import get_run, role_required, user_of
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
