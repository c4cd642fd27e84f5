"""The demo's mail: a real SMTP server on loopback, which saves each message for a page to show."""

import email
import email.policy
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, Envelope, Session

from dashboard.local import ports

_FOLDER = "demo-mailbox"
_SHOWN = 100


@dataclass(frozen=True, slots=True)
class Email:
    id: str
    received_at: datetime
    recipients: list[str]
    subject: str
    text: str


class _SaveToFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        delivered = "".join(f"Delivered-To: {address}\r\n" for address in envelope.rcpt_tos)
        partial = self.folder / f"{time.time_ns()}.partial"
        partial.write_bytes(delivered.encode() + (envelope.original_content or b""))
        partial.rename(partial.with_suffix(".eml"))
        return "250 OK"


@contextmanager
def receiving(data: Path) -> Iterator[str]:
    """Yield the server's URL."""
    (data / _FOLDER).mkdir(0o700)
    port = ports.free_port()
    server = Controller(
        _SaveToFolder(data / _FOLDER),
        "127.0.0.1",
        port,
        server_hostname="localhost",
        ready_timeout=60,
    )
    server.start()
    try:
        yield f"smtp://127.0.0.1:{port}"
    finally:
        server.stop()


def exists(data: Path) -> bool:
    return (data / _FOLDER).is_dir()


def letters(data: Path) -> list[Email]:
    """Newest first."""
    return [_read(path) for path in sorted((data / _FOLDER).glob("*.eml"), reverse=True)[:_SHOWN]]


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
