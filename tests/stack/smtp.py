import email
import email.policy
import ssl

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from dashboard.local import ports


class Smtp:
    """A real SMTP server. `messages` are `EmailMessage`s, with the envelope's `.recipients`.

    With a `password` it demands STARTTLS and a login; clients must trust `ca_file`.
    Each message also has its `.raw` bytes, and the name that its sender gave in `.greeting`.
    """

    user = "tailboard"

    def __init__(self, password="", ca_file=None):
        self.port = ports.free_port()
        self.password = password
        self.ca_file = ca_file
        self.messages = []
        self._controller = None
        self._options = self._secure_options() if password else {}
        self.start()

    @property
    def url(self):
        if self.password:
            return f"smtp+tls://{self.user}:{self.password}@127.0.0.1:{self.port}"
        return f"smtp://127.0.0.1:{self.port}"

    def start(self):
        if self._controller is None:
            self._controller = Controller(
                self, "127.0.0.1", self.port, ready_timeout=60, **self._options
            )
            self._controller.start()

    def stop(self):
        if self._controller is not None:
            self._controller.stop()
            self._controller = None

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        message.recipients = envelope.rcpt_tos
        message.raw, message.greeting = envelope.content, session.host_name
        self.messages.append(message)
        return "250 OK"

    def _secure_options(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1", "localhost").configure_cert(context)
        return {
            "tls_context": context,
            "require_starttls": True,
            "auth_required": True,
            "authenticator": self._authenticate,
        }

    def _authenticate(self, server, session, envelope, mechanism, given):
        right = (given.login.decode(), given.password.decode()) == (self.user, self.password)
        return AuthResult(success=right, handled=False)
