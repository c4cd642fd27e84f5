"""Asks the admins to approve a push, a stop or a restart."""

from collections.abc import Callable, Iterable

from django.db.models import Q

from runs.accounts.models import Role, User
from runs.alerts.models import Channel, Kind, Message
from runs.alerts.subscriptions import covers
from runs.models import Run

_ASKS_USER = "awaits your approval"
_ASKS_CHANNEL = "awaits an admin's approval"

# Takes the recipients, the end of the subject, and the lines.
Send = Callable[[Iterable[User | Channel], str, list[str]], None]


def ask_admins(run: Run, requester: User | None, lines: list[str], send: Send) -> None:
    """The first line says who asks for what."""
    admins = User.objects.filter(role=Role.ADMIN, is_active=True)
    if requester and (token := requester.request_only_token):
        # An agent has asked, so the token's own user does not know of the request yet.
        lines = [
            lines[0],
            f"The request was made with the request-only token “{token}”.",
            *lines[1:],
        ]
    elif requester:
        admins = admins.exclude(pk=requester.pk)
    send(admins, _ASKS_USER, lines)
    send(push_channels(run), _ASKS_CHANNEL, lines)


def push_channels(run: Run) -> list[Channel]:
    unmuted = Channel.objects.exclude(muted_kinds__contains=[Kind.PUSH.value])
    return [channel for channel in unmuted if covers(channel, [run])]


def drop_unsent_requests(link: str) -> None:
    """When mail has been down, nobody should be asked to approve what no longer waits."""
    endings = (_ASKS_USER, _ASKS_CHANNEL)
    asks = Q.create([("sections__0__title__endswith", ending) for ending in endings], Q.OR)
    Message.objects.filter(asks, sent_at=None, sections__0__link=link).delete()
