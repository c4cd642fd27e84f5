"""Writing messages. They are rows in the caller's transaction, and are sent once it commits."""

from collections.abc import Iterable, Sequence
from typing import Any

from celery import current_app
from django.db import transaction
from django.db.models import Q

from runs import crypto
from runs.accounts.models import User
from runs.alerts.message_wording import MAX_SUBJECT_LENGTH
from runs.alerts.models import Channel, Message, Section
from runs.text import one_line, tidy_lines


def notify(
    users: Iterable[User | Channel], *, subject: str, lines: list[str], link: str, thread: str = ""
) -> None:
    """Send a message that is not about an incident. A shared `thread` makes a conversation."""
    section = Section(one_line(subject), tidy_lines(lines), link)
    for to in users:
        if isinstance(to, Channel) or to.is_active:
            theirs = Message.objects.filter(Q(user=to) if isinstance(to, User) else Q(channel=to))
            earlier = theirs.filter(thread=thread).exclude(thread="")
            write(to, subject, [section], follows=earlier.order_by("pk")[:1], thread=thread)
    _send_soon()


def notify_privately(user: User, *, subject: str, lines: list[str], link: str) -> None:
    """Mail a link that only its recipient may see."""
    section = Section(one_line(subject), tidy_lines(lines))
    write(user, subject, [section], sealed_link=crypto.encrypt(link.encode()))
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
        subject=one_line(subject, MAX_SUBJECT_LENGTH),
        sections=list(sections),
        references=[message.message_id for message in follows],
        **fields,
    )


def _send_soon() -> None:
    # The task is named, not imported, since its module imports this one. If this request is lost,
    # the periodic check of alerts sends the messages.
    transaction.on_commit(lambda: current_app.send_task("runs.alerts.tasks.deliver"), robust=True)
