"""A mail server, as an email URL names it."""

import smtplib
import ssl
from contextlib import closing, suppress
from dataclasses import dataclass, field
from email.message import EmailMessage
from urllib.parse import parse_qs, quote, unquote, urlencode, urlsplit

from runs.errors import TailboardError

_TIMEOUT_SECONDS = 10
DEFAULT_PORTS = {"none": 25, "starttls": 587, "tls": 465}
_SCHEMES = {"none": "smtp", "starttls": "smtp+tls", "tls": "smtp+ssl"}
_SECURITIES = {scheme: name for name, scheme in _SCHEMES.items()} | {"smtps": "starttls"}


class SendFailed(TailboardError):
    """The server takes nothing now."""


class MessageRefused(SendFailed):
    """The server refused this message, and may take others."""


@dataclass(frozen=True, slots=True)
class Server:
    host: str
    port: int
    security: str = "starttls"
    user: str = ""
    password: str = field(default="", repr=False)
    sender: str = ""

    @classmethod
    def parse(cls, url: str) -> "Server":
        # No error here quotes the URL, which holds a password.
        try:
            parts = urlsplit(url.strip())
            security = _SECURITIES[parts.scheme]
            port = parts.port or DEFAULT_PORTS[security]
        except (KeyError, ValueError):
            raise SendFailed(
                "The email URL must look like smtp://host:25, smtp+tls://user:password@host:587 "
                "or smtp+ssl://…, with any / ? # in the password percent-encoded."
            ) from None
        if not parts.hostname:
            raise SendFailed("The email URL names no server.")
        if parts.scheme == "smtps" and parts.port in (None, DEFAULT_PORTS["tls"]):
            # Tools disagree on what smtps means, so its port decides.
            security, port = "tls", DEFAULT_PORTS["tls"]
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        sender = parse_qs(parts.query).get("from", [""])[0]
        return cls(parts.hostname, port, security, user, password, sender)

    @property
    def url(self) -> str:
        login = f"{quote(self.user, safe='')}:{quote(self.password, safe='')}@" if self.user else ""
        host = f"[{self.host}]" if ":" in self.host else self.host
        query = f"?{urlencode({'from': self.sender})}" if self.sender else ""
        return f"{_SCHEMES[self.security]}://{login}{host}:{self.port}{query}"

    def send(self, email: EmailMessage) -> None:
        name = f"The mail server {self.host}:{self.port}"
        try:
            with closing(self._connect()) as connection:
                if self.security == "starttls":
                    connection.starttls(context=ssl.create_default_context())
                if self.user:
                    connection.login(self.user, self.password)
                connection.send_message(email)
                # The message is taken: a failure now must not cause a second copy.
                with suppress(OSError):
                    connection.quit()
        except smtplib.SMTPAuthenticationError:
            raise SendFailed(f"{name} refused the user name or password.") from None
        except smtplib.SMTPRecipientsRefused as error:
            reply = _reply(*next(iter(error.recipients.values())))
            raise MessageRefused(f"{name} refused the address {email['To']}: {reply}") from None
        except smtplib.SMTPDataError as error:
            reply = _reply(error.smtp_code, error.smtp_error)
            raise MessageRefused(f"{name} refused the message: {reply}") from None
        except smtplib.SMTPResponseException as error:
            reply = _reply(error.smtp_code, error.smtp_error)
            raise SendFailed(f"{name} answered: {reply}") from None
        except ssl.SSLCertVerificationError as error:
            raise SendFailed(
                f"{name} has a certificate that is not trusted ({error.verify_message}): "
                "for a private authority, set SSL_CERT_FILE."
            ) from None
        except UnicodeError:
            raise SendFailed(f"{name} needs a name, user and password in plain ASCII.") from None
        except OSError as error:
            raise SendFailed(f"{name} cannot be used: {error.strerror or error}") from None

    def _connect(self) -> smtplib.SMTP:
        # Without a name of our own, smtplib asks DNS for one, which can take many seconds.
        if self.security == "tls":
            context = ssl.create_default_context()
            return smtplib.SMTP_SSL(
                self.host, self.port, "[127.0.0.1]", timeout=_TIMEOUT_SECONDS, context=context
            )
        return smtplib.SMTP(self.host, self.port, "[127.0.0.1]", timeout=_TIMEOUT_SECONDS)


def _reply(code: int, text: bytes | str) -> str:
    return f"{code} {text.decode(errors='replace') if isinstance(text, bytes) else text}"
