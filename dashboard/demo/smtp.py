"""The demo's SMTP server, on loopback. It saves each message in the mailbox."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, Envelope, Session

from dashboard.demo.mailbox import FOLDER
from dashboard.local import ports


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
    (data / FOLDER).mkdir(0o700)
    port = ports.free_port()
    server = Controller(
        _SaveToFolder(data / FOLDER),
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
