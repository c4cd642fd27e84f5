"""Parsing an email URL, and sending an email through the SMTP server that it names."""

import re
import smtplib
import socket
import ssl
from contextlib import closing, suppress
from dataclasses import dataclass, field
from email.message import EmailMessage
from urllib.parse import parse_qs, quote, unquote, urlencode, urlsplit

from runs.errors import TailboardError

# For connecting and signing in.
_TIMEOUT_SECONDS = 10
# A server may scan a message before it answers, and giving up then would send it a second copy.
# RFC 5321, section 4.5.3.2.6, asks senders to wait this long.
ACCEPT_TIMEOUT_SECONDS = 600
_DOMAIN = re.compile(r"(?!localhost\.)(?:[a-z0-9-]+\.)+[a-z][a-z0-9-]*")
# OpenSSL's X509_V_ERR_HOSTNAME_MISMATCH and X509_V_ERR_IP_ADDRESS_MISMATCH.
_WRONG_NAME_CODES = (62, 64)
# OpenSSL's X509_V_ERR_CERT_NOT_YET_VALID and X509_V_ERR_CERT_HAS_EXPIRED.
_WRONG_DATE_CODES = (9, 10)
DEFAULT_PORTS = {"none": 25, "starttls": 587, "tls": 465}
_SCHEMES = {"none": "smtp", "starttls": "smtp+tls", "tls": "smtp+ssl"}
_SECURITIES = {scheme: name for name, scheme in _SCHEMES.items()} | {"smtps": "starttls"}


class SendFailed(TailboardError):
    """The server is accepting no messages at the moment."""


class MessageRefused(SendFailed):
    """The server refused this message, and may accept others."""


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

    def send(
        self,
        email: EmailMessage,
        public_url: str = "",
        accept_timeout_seconds: float = ACCEPT_TIMEOUT_SECONDS,
    ) -> None:
        """`public_url` is the instance's own, whose host name it gives in its greeting."""
        name = f"The mail server {self.host}:{self.port}"
        try:
            with closing(self._connect(public_url)) as connection:
                if self.security == "starttls":
                    connection.starttls(context=ssl.create_default_context())
                if self.user:
                    connection.login(self.user, self.password)
                _set_timeout(connection, accept_timeout_seconds)
                connection.send_message(email)
                # The message was accepted, so a failure now must not cause a second copy.
                with suppress(OSError):
                    _set_timeout(connection, _TIMEOUT_SECONDS)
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
        except smtplib.SMTPNotSupportedError as error:
            advice = "Check its port, and choose the kind of security and sign-in that it offers."
            raise SendFailed(f"{name} cannot be used: {error} {advice}") from None
        except ssl.SSLCertVerificationError as error:
            raise SendFailed(f"{name} {_certificate_problem(error, self.host)}") from None
        except UnicodeError:
            raise SendFailed(f"{name} needs a name, user and password in plain ASCII.") from None
        except OSError as error:
            raise SendFailed(f"{name} cannot be used: {error.strerror or error}") from None

    def _connect(self, public_url: str) -> smtplib.SMTP:
        # Without a name of our own, smtplib asks DNS for one, which can take many seconds.
        own_name = _greeting_name(public_url)
        if self.security == "tls":
            context = ssl.create_default_context()
            return smtplib.SMTP_SSL(
                self.host, self.port, own_name, timeout=_TIMEOUT_SECONDS, context=context
            )
        return smtplib.SMTP(self.host, self.port, own_name, timeout=_TIMEOUT_SECONDS)


def _certificate_problem(error: ssl.SSLCertVerificationError, host: str) -> str:
    if error.verify_code in _WRONG_NAME_CODES:
        return (
            f"has a certificate for another name than {host}. Give Tailboard the server's name "
            "as its certificate spells it."
        )
    if error.verify_code in _WRONG_DATE_CODES:
        return (
            f"has a certificate that is not valid today ({error.verify_message}). Check this "
            "computer's clock, or ask the server's administrator to renew the certificate."
        )
    return (
        f"has a certificate that is not trusted ({error.verify_message}). If a private authority "
        "signed it, set SSL_CERT_FILE to that authority's certificate file, and restart Tailboard."
    )


def _greeting_name(public_url: str) -> str:
    """The name after EHLO. Some relays refuse loopback addresses, and names without a dot."""
    for name in (urlsplit(public_url).hostname or "", socket.gethostname()):
        with suppress(UnicodeError):
            if _DOMAIN.fullmatch(domain := name.encode("idna").decode().lower()):
                return domain
    return "tailboard.invalid"


def _set_timeout(connection: smtplib.SMTP, seconds: float) -> None:
    if connection.sock:
        connection.sock.settimeout(seconds)


def _reply(code: int, text: bytes | str) -> str:
    return f"{code} {text.decode(errors='replace') if isinstance(text, bytes) else text}"
