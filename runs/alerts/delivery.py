"""Sending messages, at least once each: a rare duplicate is better than a lost alert."""

import logging
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from runs.accounts.models import User
from runs.alerts.backends import channels, mail
from runs.alerts.backends.smtp import MessageRefused, SendFailed
from runs.alerts.masking import mask_messages
from runs.alerts.models import Message
from runs.audit.events import record
from runs.locks import Deadline, Slots
from runs.masking import masked_on_load
from runs.text import one_line

# A sender renews its claim while it waits. A killed sender's message is tried again after this.
CLAIM = timedelta(seconds=30)
_NEXT_TRY = Deadline("try_at")

# One email can take minutes, and the worker needs its other threads for other tasks.
_email_slots = Slots(3)

logger = logging.getLogger(__name__)


def unsent() -> QuerySet[Message]:
    return Message.objects.filter(sent_at=None)


def visible_to(user: User) -> QuerySet[Message]:
    """Admins see every message, and others their own. Newest first."""
    messages = Message.objects.select_related("user", "channel").order_by("-pk")
    return masked_on_load(messages if user.is_admin else messages.filter(user=user), mask_messages)


def latest_email_to(user: User) -> Message | None:
    return visible_to(user).filter(user=user).first()


def anything_due() -> bool:
    return unsent().filter(try_at__lte=Now()).exists() and _due().exists()


def deliver() -> None:
    with _email_slots.try_take() as with_email:
        while message := _claim(with_email=with_email):
            _send(message)


def _send(message: Message) -> None:
    try:
        # Other workers must not send a second copy while a slow server handles the first.
        with _NEXT_TRY.extending(unsent().filter(pk=message.pk), CLAIM):
            mask_messages([message])
            (channels.send if message.channel else mail.send)(message)
    except SendFailed as error:
        logger.warning("Message %s was not sent. %s", message.pk, one_line(str(error)))
        _try_later(message, error)
    else:
        Message.objects.filter(pk=message.pk).update(sent_at=Now(), error="", sealed_link=None)


@transaction.atomic
def discard_unsent(*, actor: User) -> int:
    count = unsent().delete()[1].get(Message._meta.label, 0)
    record("mail.discarded", actor=actor, subject="mail", detail=f"{count} messages")
    return count


def _due(*, with_email: bool = True) -> QuerySet[Message]:
    reachable = Q(channel__isnull=False)
    if with_email and mail.is_set_up():
        reachable |= Q(user__is_active=True, user__email__gt="")
    # The message that an incident is resolved must not overtake the one that opened it.
    earlier = unsent().filter(
        Q(user=OuterRef("user")) | Q(channel=OuterRef("channel")),
        thread=OuterRef("thread"),
        thread__gt="",
        pk__lt=OuterRef("pk"),
    )
    return unsent().filter(reachable, ~Exists(earlier), try_at__lte=Now())


@transaction.atomic
def _claim(*, with_email: bool) -> Message | None:
    due = _due(with_email=with_email)
    free = due.select_for_update(skip_locked=True, of=["self"]).select_related("user", "channel")
    # A channel that hangs must not hold up email.
    if message := free.order_by(F("channel").asc(nulls_first=True), "pk").first():
        message.attempts += 1
        _NEXT_TRY.extend(unsent().filter(pk=message.pk), CLAIM, attempts=message.attempts)
    return message


def _try_later(message: Message, error: SendFailed) -> None:
    failing_long = timezone.now() - message.created_at > timedelta(hours=1)
    wait_seconds = 5 * 2 ** min(message.attempts - 1, 6 if failing_long else 2)
    later = {"try_at": Now() + timedelta(seconds=wait_seconds), "error": one_line(str(error))}
    if isinstance(error, MessageRefused):
        # It may never be accepted, so it leaves its thread, where it would hold up later messages.
        unsent().filter(pk=message.pk).update(thread="", **later)
    else:
        # The others would each wait for the same dead server.
        others = Q(channel=message.channel, try_at__lte=Now())
        unsent().filter(Q(pk=message.pk) | others).update(**later)
