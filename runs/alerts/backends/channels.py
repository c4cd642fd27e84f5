"""Slack, Discord, Telegram, ntfy, webhooks and the rest, through Apprise.

A channel's URL is its credential: it is stored encrypted, and never shown again.
"""

import logging
import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from runs import crypto
from runs.accounts.models import User
from runs.alerts.backends import mail
from runs.alerts.backends.smtp import MessageRefused, SendFailed
from runs.alerts.models import Channel, Message, Section
from runs.alerts.subscriptions import muted_kinds, wanted_kinds
from runs.audit.events import record
from runs.errors import Conflict, NotFound, TailboardError
from runs.models import Project
from runs.text import one_line

if TYPE_CHECKING:
    from apprise import Apprise

_TIMEOUT_SECONDS = 20
# Apprise needs these between a title and its text.
_SPARE_CHARACTERS = 20
# Apprise gives the HTTP status only in its log. These statuses blame the message, not the service.
_MESSAGE_REFUSED = re.compile(r"error=(?:400|413|422)\b")

# Its warnings can quote a URL. They reach the log only through `send`, which removes that.
logging.getLogger("apprise").propagate = False


def get_channel(channel_id: int) -> Channel:
    if channel := Channel.objects.filter(pk=channel_id).first():
        return channel
    raise NotFound(f"There is no channel {channel_id}.")


def any_works() -> bool:
    """Whether some channel gets alerts, and did not fail at its last try."""
    muted = Channel.objects.filter(error="").values_list("muted_kinds", flat=True)
    return any(map(wanted_kinds, muted))


@transaction.atomic
def add(
    name: str,
    url: str,
    kinds: Collection[str] | None = None,
    *,
    actor: User,
    project: Project | None = None,
) -> Channel:
    """By default, it gets all kinds of incident, of all projects."""
    name, url = name.strip(), url.strip()
    if not 0 < len(name) <= 100 or not name.isprintable():
        raise TailboardError("Give the channel a name: one line of up to 100 characters.")
    if not url.isprintable() or len(notifier := _notifier(url)) != 1:
        raise TailboardError(
            "Tailboard cannot send alerts to this URL. Paste one Slack or Discord webhook URL, or "
            "one URL in the format of the Apprise library, such as "
            "tgram://BOT_TOKEN/CHAT_ID, ntfys://HOST/TOPIC or jsons://HOST/PATH. "
            "For your own webhook, replace https:// with jsons://, or http:// with json://."
        )
    channel, created = Channel.objects.get_or_create(
        name=name,
        defaults={
            "project": project,
            "sealed_url": crypto.encrypt(url.encode()),
            # Apprise's own masking leaves in the path, which is the secret of many webhooks.
            "masked_url": f"{notifier[0].service_name} ({url.partition('://')[0][:20]}://…)",
            "muted_kinds": [] if kinds is None else muted_kinds(kinds),
        },
    )
    if not created:
        raise Conflict(f"There is already a channel named {name!r}.")
    detail = channel.masked_url + (f" for the project {project.name}" if project else "")
    record("channel.added", actor=actor, subject=f"channel {name}", detail=detail)
    return channel


@transaction.atomic
def remove(channel: Channel, *, actor: User) -> None:
    record("channel.removed", actor=actor, subject=f"channel {channel.name}")
    channel.delete()


def send(message: Message) -> None:
    """Send now, and note the outcome on the channel. Call it outside any transaction."""
    assert message.channel is not None
    url = crypto.decrypt(message.channel.sealed_url).decode()
    sections = mail.sections_of(message)
    stored = Channel.objects.filter(pk=message.channel.pk)
    notifier, title = _notifier(url), _without_mentions(message.subject)
    with notifier.notify(
        title=title,
        body=_body_that_fits(notifier, title, sections),
        body_format="text",
        notify_type="success" if all(section.resolved for section in sections) else "warning",
        timeout=_TIMEOUT_SECONDS,
        log_level=logging.WARNING,
    ) as result:
        if result:
            stored.update(sent_at=timezone.now(), error="", error_at=None)
            return
        log_text = " ".join(entry.message for entry in result.logs())
    error = (
        one_line(_without_secrets(log_text, url), 300) or "The service did not accept the message."
    )
    stored.update(error=error, error_at=timezone.now())
    failure = MessageRefused if _MESSAGE_REFUSED.search(log_text) else SendFailed
    raise failure(f"{message.channel.name}: {error}")


def send_test(channel: Channel) -> None:
    section = Section("This channel works", ["Tailboard's alerts will arrive here."], "/")
    send(Message(channel=channel, subject="Test from Tailboard", sections=[section]))


def _notifier(url: str) -> "Apprise":
    # Apprise loads over a hundred plugins, which most processes never need.
    from apprise import Apprise, AppriseAsset

    # By default, messages carry the address of an image on a third party's server.
    asset = AppriseAsset(app_id="Tailboard", app_url="", image_url_mask="", image_url_logo="")
    notifier = Apprise(asset=asset)
    notifier.add([url])
    return notifier


def _body_that_fits(notifier: "Apprise", title: str, sections: list[Section]) -> str:
    """Cut the text to the service's limit, since the service would refuse it at every try."""
    from apprise import NotifyBase, OverflowMode

    body = _without_mentions(mail.as_text(sections))
    for service in notifier:
        has_limit = service.body_maxlen != NotifyBase.body_maxlen
        # With `?overflow=split` in the URL, Apprise sends several messages instead.
        if not has_limit or service.overflow_mode == OverflowMode.SPLIT:
            continue
        # This matters where not even the ending below fits, as in a text message.
        service.overflow_mode = OverflowMode.TRUNCATE
        room = service.body_maxlen - _length(title) - _SPARE_CHARACTERS
        if _length(body) > room:
            link = sections[0].link if len(sections) == 1 else f"{settings.PUBLIC_URL}/incidents/"
            ending = f"…\nThe rest is too long for this channel. See {link}"
            kept = body.encode("utf-16-le")[: 2 * max(room - _length(ending), 0)]
            body = kept.decode("utf-16-le", "ignore") + ending
    return body


def _length(text: str) -> int:
    """Some services count an emoji as two characters, as UTF-16 does."""
    return len(text.encode("utf-16-le")) // 2


def _without_mentions(text: str) -> str:
    """Keep a name such as @everyone from notifying a whole chat room."""
    return re.sub(r"@(?=everyone|here|channel)|<(?=[@!#])", "\\g<0>\u200b", text)


def _without_secrets(text: str, url: str) -> str:
    pieces = re.split(r"[/:@?&=]", url.partition("://")[2])
    for piece in sorted(pieces, key=len, reverse=True):
        if len(piece) >= 6:
            text = text.replace(piece, "…")
    return text
