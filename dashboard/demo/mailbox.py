"""The mail that the demo's SMTP server has saved, for a page to show."""

import email
import email.policy
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

FOLDER = "demo-mailbox"
_SHOWN = 100


@dataclass(frozen=True, slots=True)
class Email:
    id: str
    received_at: datetime
    recipients: list[str]
    subject: str
    text: str


def exists(data: Path) -> bool:
    return (data / FOLDER).is_dir()


def letters(data: Path) -> list[Email]:
    """Newest first."""
    return [_read(path) for path in sorted((data / FOLDER).glob("*.eml"), reverse=True)[:_SHOWN]]


def _read(path: Path) -> Email:
    message = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
    body = message.get_body(("plain",))
    return Email(
        id=path.stem,
        received_at=datetime.fromtimestamp(int(path.stem) / 1e9, UTC),
        recipients=[str(address) for address in message.get_all("Delivered-To", [])],
        subject=str(message.get("Subject", "")),
        text=body.get_content().strip() if body else "",
    )
