"""OpenID Connect's authorization code flow, through Authlib. Import it only where it is used."""

import ipaddress
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import (
    BaseApp,
    FrameworkIntegration,
    OAuth2Mixin,
    OpenIDMixin,
)
from authlib.integrations.requests_client import OAuth2Session
from joserfc.errors import JoseError
from requests.adapters import HTTPAdapter

from runs import crypto
from runs.accounts.models import IdentityProvider
from runs.errors import TailboardError
from runs.text import one_line

DISCOVERY_PATH = "/.well-known/openid-configuration"

_TIMEOUT_SECONDS = 10
_ENDPOINTS = ("issuer", "authorization_endpoint", "token_endpoint", "jwks_uri")


@dataclass(frozen=True, slots=True)
class Claims:
    """What a provider says about the person who has signed in there."""

    issuer: str
    subject: str
    # Empty unless the provider has verified it.
    email: str


class _Adapter(HTTPAdapter):
    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, options = super().build_connection_pool_key_attributes(*args, **kwargs)
        # This adds SSL_CERT_FILE to the public authorities, which requests would trust alone.
        return host, options | {"ssl_context": ssl.create_default_context()}


class _Session(OAuth2Session):
    def __init__(self, **options: Any) -> None:
        super().__init__(default_timeout=_TIMEOUT_SECONDS, **options)
        self.mount("https://", _Adapter())


class _Client(OAuth2Mixin, OpenIDMixin, BaseApp):
    client_cls = _Session


def discover(issuer: str) -> dict[str, Any]:
    """The provider's description of itself, which has the issuer's exact spelling."""
    _require_tls(issuer)
    url = issuer.rstrip("/") + DISCOVERY_PATH
    with _naming_failures(url), _Session() as session:
        reply = session.request("GET", url, withhold_token=True)
        reply.raise_for_status()
        metadata = reply.json()
    for name in _ENDPOINTS:
        if not (isinstance(metadata, dict) and isinstance(metadata.get(name), str)):
            raise TailboardError(f"{url} does not describe an OpenID provider: it has no {name}.")
        _require_tls(metadata[name])
    _require_tls(str(metadata.get("userinfo_endpoint") or issuer))
    if metadata["issuer"].rstrip("/") != issuer.rstrip("/"):
        raise TailboardError(
            f"The provider calls itself {one_line(metadata['issuer'])}, and not {issuer}: "
            "an admin must enter that as the issuer URL."
        )
    return dict(metadata)


def start(provider: IdentityProvider, redirect_url: str) -> dict[str, str]:
    """The `url` to send the browser to, and the `state` and other secrets that `finish` needs."""
    return dict(_client(provider).create_authorization_url(redirect_url))


def finish(
    provider: IdentityProvider, redirect_url: str, started: Mapping[str, str], code: str
) -> Claims:
    client = _client(provider)
    with _naming_failures(provider.issuer):
        token = client.fetch_access_token(
            redirect_url, code=code, code_verifier=started["code_verifier"]
        )
        # This checks the signature, the issuer, the audience, the expiry and the nonce.
        signed = token["userinfo"] = client.parse_id_token(token, nonce=started["nonce"])
        if signed is None:
            raise TailboardError("The provider sent no ID token: allow the scope `openid` there.")
        is_whole = "email_verified" in signed or "userinfo_endpoint" not in client.server_metadata
        about = signed if is_whole else client.userinfo(token=token)
    # Some providers send the word in place of the boolean.
    is_verified = str(about.get("email_verified")).lower() == "true"
    email = str(about.get("email") or "") if is_verified else ""
    return Claims(provider.issuer, str(signed["sub"]), email)


def _client(provider: IdentityProvider) -> _Client:
    metadata = discover(provider.issuer)
    sealed = provider.sealed_client_secret
    options = {"scope": "openid email", "code_challenge_method": "S256"}
    methods = metadata.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
    if sealed and "client_secret_basic" not in methods:
        options["token_endpoint_auth_method"] = "client_secret_post"
    client = _Client(
        FrameworkIntegration("tailboard"),
        client_id=provider.client_id,
        client_secret=crypto.decrypt(sealed).decode() if sealed else None,
        client_kwargs=options,
    )
    client.server_metadata.update(metadata)
    return client


def _require_tls(url: str) -> None:
    try:
        parts = urlsplit(url)
        host = parts.hostname or ""
        is_safe = (parts.scheme == "https" and bool(host)) or (
            parts.scheme == "http"
            and (host == "localhost" or ipaddress.ip_address(host).is_loopback)
        )
    except ValueError:
        is_safe = False
    if not is_safe or not url.isprintable():
        raise TailboardError(
            f"{one_line(url)!r} is not an https:// URL. Only a provider on this same machine may "
            "use http://."
        )


@contextmanager
def _naming_failures(url: str) -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, JoseError) as error:
        cause = one_line(": ".join(filter(None, [error.error, error.description])))
        raise TailboardError(
            f"Signing in at the provider failed ({cause}). If this happens again, an admin can "
            "check the client ID, the client secret and the server's clock."
        ) from error
    except requests.HTTPError as error:
        raise TailboardError(f"{url} answered with status {error.response.status_code}.") from error
    except requests.exceptions.SSLError as error:
        raise TailboardError(
            f"The certificate of {url} is not trusted. For a private authority, set SSL_CERT_FILE."
        ) from error
    except (ValueError, KeyError, TypeError) as error:
        raise TailboardError(f"{url} does not answer as an OpenID provider does.") from error
    except requests.RequestException as error:
        raise TailboardError(f"Tailboard cannot reach {url}.") from error
