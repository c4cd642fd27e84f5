"""Slack, Discord, Telegram, ntfy, webhooks and the rest, through Apprise.

A channel's URL is its credential: it is stored encrypted, and never shown again.
"""

import logging
import re
from collections.abc import Collection
from dataclasses import asdict
from typing import TYPE_CHECKING

from django.db import transaction
from django.utils import timezone

from runs import keys
from runs.accounts.models import User
from runs.alerts import mail
from runs.alerts.letters import Section, one_line
from runs.alerts.models import Channel, Message
from runs.alerts.smtp import SendFailed
from runs.alerts.subscriptions import muted_kinds
from runs.audit.events import record
from runs.errors import Conflict, NotFound, TailboardError

if TYPE_CHECKING:
    from apprise import Apprise

_TIMEOUT_SECONDS = 20

# Its warnings can quote a URL. They reach the log only through `send`, which removes that.
logging.getLogger("apprise").propagate = False


def numbered(channel_id: int) -> Channel:
    if channel := Channel.objects.filter(pk=channel_id).first():
        return channel
    raise NotFound(f"There is no channel {channel_id}.")


@transaction.atomic
def add(name: str, url: str, kinds: Collection[str] | None = None, *, actor: User) -> Channel:
    """`kinds` are the kinds of incident that it gets: by default, all."""
    name, url = name.strip(), url.strip()
    if not 0 < len(name) <= 100 or not name.isprintable():
        raise TailboardError("Give the channel a name: one line of up to 100 characters.")
    if not url.isprintable() or len(notifier := _notifier(url)) != 1:
        raise TailboardError(
            "Apprise does not take this as one URL: paste a Slack or Discord webhook, or write "
            "one such as tgram://BOT_TOKEN/CHAT_ID, ntfys://HOST/TOPIC or jsons://HOST/PATH."
        )
    channel, created = Channel.objects.get_or_create(
        name=name,
        defaults={
            "sealed_url": keys.encrypt(url.encode()),
            # Apprise's own masking leaves in the path, which is the secret of many webhooks.
            "masked_url": f"{notifier[0].service_name} ({url.partition('://')[0][:20]}://…)",
            "muted_kinds": [] if kinds is None else muted_kinds(kinds),
        },
    )
    if not created:
        raise Conflict(f"There is already a channel named {name!r}.")
    record("channel.added", actor=actor, subject=f"channel {name}", detail=channel.masked_url)
    return channel


@transaction.atomic
def remove(channel: Channel, *, actor: User) -> None:
    record("channel.removed", actor=actor, subject=f"channel {channel.name}")
    channel.delete()


def send(message: Message) -> None:
    """Send now, and note the outcome on the channel. Call it outside any transaction."""
    assert message.channel is not None
    url = keys.decrypt(message.channel.sealed_url).decode()
    sections = mail.sections_of(message)
    stored = Channel.objects.filter(pk=message.channel.pk)
    with _notifier(url).notify(
        title=_inert(message.subject),
        body=_inert(mail.as_text(sections)),
        body_format="text",
        notify_type="success" if all(section.resolved for section in sections) else "warning",
        timeout=_TIMEOUT_SECONDS,
        log_level=logging.WARNING,
    ) as result:
        if result:
            stored.update(sent_at=timezone.now(), error="", error_at=None)
            return
        said = " ".join(entry.message for entry in result.logs())
    error = one_line(_without_secrets(said, url), 300) or "The service did not take the message."
    stored.update(error=error, error_at=timezone.now())
    raise SendFailed(f"{message.channel.name}: {error}")


def send_test(channel: Channel) -> None:
    section = Section("This channel works", ["Tailboard's alerts will arrive here."], "/")
    send(Message(channel=channel, subject="Test from Tailboard", sections=[asdict(section)]))


def _notifier(url: str) -> "Apprise":
    # Apprise loads over a hundred plugins, which most processes never need.
    from apprise import Apprise, AppriseAsset

    # By default, messages carry the address of an image on a third party's server.
    asset = AppriseAsset(app_id="Tailboard", app_url="", image_url_mask="", image_url_logo="")
    notifier = Apprise(asset=asset)
    notifier.add([url])
    return notifier


def _inert(text: str) -> str:
    """Keep a metric's name from calling out to a whole chat room."""
    return re.sub(r"@(?=everyone|here|channel)|<(?=[@!#])", "\\g<0>\u200b", text)


def _without_secrets(text: str, url: str) -> str:
    pieces = re.split(r"[/:@?&=]", url.partition("://")[2])
    for piece in sorted(pieces, key=len, reverse=True):
        if len(piece) >= 6:
            text = text.replace(piece, "…")
    return text
