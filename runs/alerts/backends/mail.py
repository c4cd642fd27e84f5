"""The instance's mail server, and messages as email."""

import re
from dataclasses import replace
from email import policy
from email.header import Header
from email.message import EmailMessage
from email.utils import format_datetime, formataddr

from django.conf import settings
from django.db import transaction
from django.template.loader import render_to_string
from django.utils import timezone

from runs import crypto
from runs.accounts.models import User
from runs.accounts.users import checked_address
from runs.alerts.backends.smtp import ACCEPT_TIMEOUT_SECONDS, SendFailed, Server
from runs.alerts.models import Message, Section, Setup
from runs.audit.events import record
from runs.errors import Conflict, TailboardError
from runs.text import one_line

_HOST = re.compile(r"[A-Za-z0-9_.-]{1,253}|[0-9A-Fa-f]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*")
_LOGIN = re.compile(r"[ -~]{0,4000}")
# MIME allows 76 characters in an encoded line.
_BODY_POLICY = policy.SMTP.clone(cte_type="7bit", max_line_length=76)
# Headers may be longer, and folding one would break the link in List-Unsubscribe.
_HEADER_POLICY = _BODY_POLICY.clone(max_line_length=998)
# Someone is waiting at a page for the test's outcome, and a test is never sent again.
_TEST_TIMEOUT_SECONDS = 60


def is_set_up() -> bool:
    return bool(settings.EMAIL_URL) or Setup.objects.exclude(sealed_email_url=None).exists()


def last_error() -> str:
    """Why the last email was not sent. It is empty if that email was sent."""
    return Setup.load().mail_error


def server() -> Server | None:
    """`TAILBOARD_EMAIL_URL` wins over what was set in the browser."""
    if settings.EMAIL_URL:
        return Server.parse(settings.EMAIL_URL)
    encrypted = Setup.load().sealed_email_url
    return Server.parse(crypto.decrypt(encrypted).decode()) if encrypted else None


@transaction.atomic
def set_server(new: Server | None, *, actor: User) -> None:
    """An empty password keeps the stored one, as long as it would go to the same place."""
    if settings.EMAIL_URL:
        raise Conflict("TAILBOARD_EMAIL_URL sets the mail server: change that variable instead.")
    if new:
        if not _HOST.fullmatch(new.host):
            raise TailboardError(f"{new.host!r} is not a server's name, such as smtp.example.org.")
        if not _LOGIN.fullmatch(new.user + new.password):
            raise TailboardError(
                "The mail server's user and password must be plain ASCII, and have at most "
                "4,000 characters together."
            )
        new = replace(new, host=new.host.lower(), sender=checked_address(new.sender))
        old = server()
        if old and not new.password and replace(old, password="", sender=new.sender) == new:
            new = replace(new, password=old.password)
    Setup.change(sealed_email_url=crypto.encrypt(new.url.encode()) if new else None, mail_error="")
    Message.objects.filter(sent_at=None, channel=None).exclude(error="").update(
        try_at=timezone.now()
    )
    detail = f"{new.host}:{new.port}" if new else "removed"
    record("mail.server_set", actor=actor, subject="mail", detail=detail)


def send(message: Message, accept_timeout_seconds: float = ACCEPT_TIMEOUT_SECONDS) -> None:
    """Send now, and note the outcome for the settings page. Call it outside any transaction."""
    try:
        if (smtp_server := server()) is None:
            raise SendFailed("Email is not set up.")
        smtp_server.send(
            _as_email(message, smtp_server), settings.PUBLIC_URL, accept_timeout_seconds
        )
    except SendFailed as error:
        Setup.change(mail_error=one_line(str(error)))
        raise
    Setup.change(mail_error="", mail_sent_at=timezone.now())


def send_test(user: User) -> None:
    if not user.email:
        raise TailboardError("You have no email address: set one on your account page.")
    section = Section("Email works", ["Tailboard's alerts will reach you at this address."], "/")
    message = Message(user=user, subject="Test message", sections=[section])
    send(message, _TEST_TIMEOUT_SECONDS)


def sections_of(message: Message) -> list[Section]:
    """The message's sections, with whole URLs."""
    private = crypto.decrypt(message.sealed_link).decode() if message.sealed_link else ""
    return [
        replace(
            section, link=private or _url(section.link), incident_link=_url(section.incident_link)
        )
        for section in message.sections
    ]


def as_text(sections: list[Section]) -> str:
    def block(section: Section) -> str:
        mute = section.incident_link and f"Acknowledge or silence: {section.incident_link}"
        return "\n".join(
            line for line in (section.title, *section.lines, section.link, mute) if line
        )

    return "\n\n".join(block(section) for section in sections)


def _url(link: str) -> str:
    return settings.PUBLIC_URL + link if link.startswith("/") else link


def _as_email(message: Message, smtp_server: Server) -> EmailMessage:
    assert message.user is not None
    sender = smtp_server.sender or (
        smtp_server.user if "@" in smtp_server.user else "tailboard@localhost"
    )
    choices_url = _url("/alerts/choices/")
    email = EmailMessage(policy=_BODY_POLICY)
    sections = sections_of(message)
    email.set_content(f"{as_text(sections)}\n\nChoose which alerts you get: {choices_url}\n")
    context = {"subject": message.subject, "sections": sections, "choices_url": choices_url}
    email.add_alternative(render_to_string("alerts/email.html", context), subtype="html")
    email.policy = _HEADER_POLICY
    # Mail software decodes "=?…?=" in a header, which could bring a line break back.
    subject = "[Tailboard] " + message.subject.replace("=?", "= ?")
    if subject.isascii():
        email["Subject"] = subject
    else:
        # The policy would make one encoded word of it, and those may have only 75 characters.
        email.set_raw("Subject", Header(subject, "utf-8", 76, "Subject").encode())
    email["From"] = formataddr(("Tailboard", _ascii(sender)))
    email["To"] = _ascii(message.user.email)
    email["Date"] = format_datetime(message.created_at)
    email["Message-ID"] = message.message_id
    if message.references:
        email["In-Reply-To"] = message.references[-1]
        email["References"] = " ".join(message.references)
    email["Auto-Submitted"] = "auto-generated"
    email["List-Unsubscribe"] = f"<{choices_url}>"
    return email


def _ascii(address: str) -> str:
    local, _, domain = address.rpartition("@")
    try:
        return f"{local.encode('ascii').decode()}@{domain.encode('idna').decode()}"
    except UnicodeError:
        raise SendFailed(f"{address!r} cannot be written as an email address.") from None
