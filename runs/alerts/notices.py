"""Writing messages. They are rows in the caller's transaction, and are sent once it commits."""

import hashlib
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from celery import current_app
from django.db import transaction

from runs import keys
from runs.accounts.models import User
from runs.alerts.letters import Section, one_line, tidy_lines
from runs.alerts.models import Channel, Message

_MAX_SUBJECT_LENGTH = 180


def notify(
    users: Iterable[User], *, subject: str, lines: list[str], link: str, thread: str = ""
) -> None:
    """Mail something that is no incident. Messages with the same `thread` read as one."""
    section = Section(one_line(subject), tidy_lines(lines), link)
    for user in users:
        if user.is_active:
            write(user, subject, [section], threads=[thread] if thread else [])
    _send_soon()


def notify_privately(user: User, *, subject: str, lines: list[str], link: str) -> None:
    """Mail a link that only its recipient may see."""
    section = Section(one_line(subject), tidy_lines(lines))
    write(user, subject, [section], threads=[], sealed_link=keys.encrypt(link.encode()))
    _send_soon()


def write(
    to: User | Channel,
    subject: str,
    sections: Sequence[Section],
    *,
    threads: Sequence[str],
    **fields: Any,
) -> Message:
    """The first message of a thread takes the thread's id, and later ones refer to it."""
    recipient = {"user": to} if isinstance(to, User) else {"channel": to}
    ids = [_thread_id(thread) for thread in threads]
    first = bool(ids) and not Message.objects.filter(message_id=ids[0], **recipient).exists()
    return Message.objects.create(
        subject=one_line(subject, _MAX_SUBJECT_LENGTH),
        sections=[asdict(section) for section in sections],
        message_id=ids[0] if first else f"<{uuid.uuid4().hex}@tailboard.invalid>",
        references=ids[1:] if first else ids,
        thread=threads[0] if threads else "",
        **recipient,
        **fields,
    )


def _thread_id(thread: str) -> str:
    digest = hashlib.sha256(f"{keys.fingerprint()} {thread}".encode()).hexdigest()
    return f"<{digest[:32]}@tailboard.invalid>"


def _send_soon() -> None:
    # By name, since the task's module imports this one. If this is lost, the sweep sends them.
    transaction.on_commit(lambda: current_app.send_task("runs.alerts.tasks.deliver"), robust=True)
