"""Finding the server, and calling any route of its API."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from tailboard.errors import Conflict, Forbidden, NotFound, TailboardError, Unreachable
from tailboard.local_instance import owner_connection

_ERRORS: dict[int, type[TailboardError]] = {
    403: Forbidden,
    404: NotFound,
    409: Conflict,
} | dict.fromkeys((502, 503, 504), Unreachable)


def _find_server(url: str | None, token: str | None) -> tuple[str, str]:
    url, token = url or os.environ.get("TAILBOARD_URL"), token or os.environ.get("TAILBOARD_TOKEN")
    if not url:
        own_url, own_token = owner_connection()
        return own_url, token or own_token
    if not url.startswith(("http://", "https://")):
        raise TailboardError(f"TAILBOARD_URL must start with http:// or https://, unlike {url!r}.")
    if not token:
        # The owner's token is not a fallback, because the URL may be of some other server.
        raise TailboardError(
            "TAILBOARD_URL is set, so set TAILBOARD_TOKEN too. "
            "To make a token, run `tailboard token NAME` on the computer that runs Tailboard."
        )
    return url, token


def _cause(response: httpx.Response) -> str:
    if response.status_code == 401:
        return (
            "The token was refused: it is unknown, expired or revoked. Make a new one with "
            "`tailboard token NAME` on the computer that runs Tailboard, and set TAILBOARD_TOKEN "
            "to it."
        )
    try:
        return str(response.json()["detail"])
    except (ValueError, KeyError, TypeError):
        return f"{response.url} answered {response.status_code} {response.reason_phrase}."


def tls_context(url: str) -> ssl.SSLContext:
    """For a client that follows no redirects, since one could lead from HTTP to HTTPS."""
    if not url.startswith("https://"):
        # Plain HTTP needs no authorities, which take 50 ms to load. This context trusts nobody.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return trusted_authorities()


def trusted_authorities() -> ssl.SSLContext:
    """Trust httpx's certificate authorities and this computer's, which may include a team's own.

    By itself, httpx would trust only those in SSL_CERT_FILE once that is set.
    """
    context = httpx.create_ssl_context(trust_env=False)
    context.load_default_certs()
    return context


class Connection:
    """Paths start after `/api/v1`. A refusal is raised as a `TailboardError` with its cause."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        url, token = _find_server(url, token)
        self.url = url.rstrip("/")
        self._token = token.strip()
        self._tls = tls_context(self.url)

    def get(self, path: str, /, **params: Any) -> Any:
        return self.send("GET", path, params=params)

    def items(self, path: str, /, **params: Any) -> Iterator[Any]:
        """Every item of a list that the API gives in pages."""
        offset = 0
        while True:
            page = self.get(path, offset=offset, **params)
            yield from page["items"]
            offset += len(page["items"])
            if not page["items"] or offset >= page["count"]:
                return

    def post(self, path: str, body: Any = None) -> Any:
        return self.send("POST", path, json={} if body is None else body)

    def send(self, method: str, path: str, **options: Any) -> Any:
        with self._request(method, path, **options) as response:
            try:
                return response.json() if response.read() else None
            except ValueError:
                raise TailboardError(
                    f"{self.url} does not answer as Tailboard does. Check TAILBOARD_URL."
                ) from None

    def stream(self, path: str, /, **params: Any) -> Iterator[bytes]:
        with self._request("GET", path, params=params) as response:
            yield from response.iter_bytes()

    @contextmanager
    def _request(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with httpx.stream(
                method,
                f"{self.url}/api/v1{path}",
                headers={"Authorization": f"Bearer {self._token}"},
                timeout=httpx.Timeout(180, connect=10),
                verify=self._tls,
                # A proxy set for the internet cannot reach this computer's loopback.
                trust_env=httpx.URL(self.url).host not in ("127.0.0.1", "localhost", "::1"),
                **options,
            ) as response:
                if not response.is_success:
                    response.read()
                    raise _ERRORS.get(response.status_code, TailboardError)(_cause(response))
                yield response
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise Unreachable(f"Cannot reach Tailboard at {self.url}: {error}.") from None
