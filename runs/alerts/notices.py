"""Writing messages. They are rows in the caller's transaction, and are sent once it commits."""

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
            earlier = Message.objects.filter(user=user, thread=thread).exclude(thread="")
            write(user, subject, [section], follows=earlier.order_by("pk")[:1], thread=thread)
    _send_soon()


def notify_privately(user: User, *, subject: str, lines: list[str], link: str) -> None:
    """Mail a link that only its recipient may see."""
    section = Section(one_line(subject), tidy_lines(lines))
    write(user, subject, [section], sealed_link=keys.encrypt(link.encode()))
    _send_soon()


def write(
    to: User | Channel,
    subject: str,
    sections: Sequence[Section],
    *,
    follows: Iterable[Message] = (),
    **fields: Any,
) -> Message:
    """Mail readers show the message as a reply to those that it `follows`."""
    return Message.objects.create(
        user=to if isinstance(to, User) else None,
        channel=to if isinstance(to, Channel) else None,
        subject=one_line(subject, _MAX_SUBJECT_LENGTH),
        sections=[asdict(section) for section in sections],
        references=[message.message_id for message in follows],
        **fields,
    )


def _send_soon() -> None:
    # By name, since the task's module imports this one. If this is lost, the sweep sends them.
    transaction.on_commit(lambda: current_app.send_task("runs.alerts.tasks.deliver"), robust=True)
