"""The instance's mail server, and messages as email."""

import re
from dataclasses import asdict, replace
from email import policy
from email.message import EmailMessage
from email.utils import format_datetime, formataddr

from django.conf import settings
from django.db import transaction
from django.template.loader import render_to_string
from django.utils import timezone

from runs import keys
from runs.accounts.models import User
from runs.accounts.users import checked_address
from runs.alerts.letters import Section, one_line
from runs.alerts.models import Message, Setup
from runs.alerts.smtp import SendFailed, Server
from runs.audit.events import record
from runs.errors import Conflict, TailboardError

_HOST = re.compile(r"[A-Za-z0-9_.-]{1,253}|[0-9A-Fa-f]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*")
_LOGIN = re.compile(r"[ -~]{0,4000}")
_POLICY = policy.SMTP.clone(cte_type="7bit", max_line_length=998)


def is_set_up() -> bool:
    return bool(settings.EMAIL_URL) or Setup.objects.exclude(sealed_email_url=None).exists()


def server() -> Server | None:
    """`TAILBOARD_EMAIL_URL` wins over what was set in the browser."""
    if settings.EMAIL_URL:
        return Server.parse(settings.EMAIL_URL)
    sealed = Setup.load().sealed_email_url
    return Server.parse(keys.decrypt(sealed).decode()) if sealed else None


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
                "The mail server's user and password must be short and plain ASCII."
            )
        new = replace(new, host=new.host.lower(), sender=checked_address(new.sender))
        old = server()
        if old and not new.password and replace(old, password="", sender=new.sender) == new:
            new = replace(new, password=old.password)
    Setup.change(sealed_email_url=keys.encrypt(new.url.encode()) if new else None, mail_error="")
    Message.objects.filter(sent_at=None, channel=None).exclude(error="").update(
        try_at=timezone.now()
    )
    detail = f"{new.host}:{new.port}" if new else "removed"
    record("mail.server_set", actor=actor, subject="mail", detail=detail)


def send(message: Message) -> None:
    """Send now, and note the outcome for the settings page. Call it outside any transaction."""
    try:
        if (through := server()) is None:
            raise SendFailed("Email is not set up.")
        through.send(_as_email(message, through))
    except SendFailed as error:
        Setup.change(mail_error=one_line(str(error)))
        raise
    Setup.change(mail_error="", mail_sent_at=timezone.now())


def send_test(user: User) -> None:
    if not user.email:
        raise TailboardError("You have no email address: set one on your account page.")
    section = Section("Email works", ["Tailboard's alerts will reach you at this address."], "/")
    send(Message(user=user, subject="Test message", sections=[asdict(section)]))


def sections_of(message: Message) -> list[Section]:
    """The message's sections, with whole URLs."""
    private = keys.decrypt(message.sealed_link).decode() if message.sealed_link else ""
    return [
        replace(
            section, link=private or _url(section.link), incident_link=_url(section.incident_link)
        )
        for section in (Section(**fields) for fields in message.sections)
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


def _as_email(message: Message, through: Server) -> EmailMessage:
    assert message.user is not None
    sender = through.sender or (through.user if "@" in through.user else "tailboard@localhost")
    choices_url = _url("/alerts/choices/")
    email = EmailMessage(policy=_POLICY)
    # Mail software decodes "=?…?=" in a header, which could bring a line break back.
    email["Subject"] = "[Tailboard] " + message.subject.replace("=?", "= ?")
    email["From"] = formataddr(("Tailboard", _ascii(sender)))
    email["To"] = _ascii(message.user.email)
    email["Date"] = format_datetime(message.created_at)
    email["Message-ID"] = message.message_id
    if message.references:
        email["In-Reply-To"] = message.references[-1]
        email["References"] = " ".join(message.references)
    email["Auto-Submitted"] = "auto-generated"
    email["List-Unsubscribe"] = f"<{choices_url}>"
    sections = sections_of(message)
    email.set_content(f"{as_text(sections)}\n\nChoose which alerts you get: {choices_url}\n")
    context = {"subject": message.subject, "sections": sections, "choices_url": choices_url}
    email.add_alternative(render_to_string("alerts/email.html", context), subtype="html")
    return email


def _ascii(address: str) -> str:
    local, _, domain = address.rpartition("@")
    try:
        return f"{local.encode('ascii').decode()}@{domain.encode('idna').decode()}"
    except UnicodeError:
        raise SendFailed(f"{address!r} cannot be written as an email address.") from None
