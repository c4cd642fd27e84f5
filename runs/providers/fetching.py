"""Asks a provider for an account's machines. This is the only request that Tailboard sends it."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING

import orjson
from django.conf import settings
from pydantic import ValidationError

from runs.errors import TailboardError
from runs.hosts.connections import release_database
from runs.providers import runpod, vast
from runs.providers.listing import ListedMachine, Page, Provider
from runs.remote.faults import quoted
from runs.text import duration

# Most instances have no provider, and httpx takes 4 MB, so it is imported when it is first used.
if TYPE_CHECKING:
    import httpx

PROVIDERS = {"runpod": runpod.PROVIDER, "vast": vast.PROVIDER}

MAX_PAGES = 40
_TIMEOUT_SECONDS = 20
_TRIES = 3
_RETRIED_STATUSES = (429, 502, 503, 504)
_RETRY_SECONDS = 1.0
# A longer wait is left to the next check, so that it holds no thread.
_LONGEST_PAUSE_SECONDS = 3
_LONGEST_WAIT_SECONDS = 24 * 3600
_REFUSED_WAIT_SECONDS = 600


class ProviderError(TailboardError):
    def __init__(self, message: str, wait_seconds: float = 30) -> None:
        super().__init__(message)
        # The provider is not asked again before this long has passed.
        self.wait_seconds = wait_seconds


def list_machines(provider_name: str, api_key: str) -> list[ListedMachine]:
    """All of them, or an error: a machine missing from a partial list would seem deleted."""
    import httpx

    from tailboard.connection import tls_context

    provider, url = PROVIDERS[provider_name], settings.PROVIDER_URLS[provider_name]
    if not url:
        raise ProviderError(
            f"{provider.label} is switched off by TAILBOARD_{provider_name.upper()}_URL.",
            _REFUSED_WAIT_SECONDS,
        )
    release_database()
    headers = {"Authorization": f"Bearer {api_key}", "User-Agent": "Tailboard"}
    machines: list[ListedMachine] = []
    query = dict(provider.query)
    with httpx.Client(
        base_url=url, headers=headers, timeout=_TIMEOUT_SECONDS, verify=tls_context(url)
    ) as client:
        for _ in range(MAX_PAGES):
            page = _page(provider, _get(client, provider, query), api_key)
            machines += page.machines
            if not page.next_cursor:
                return machines
            query[provider.cursor_parameter] = page.next_cursor
            time.sleep(provider.seconds_between_pages)
    raise ProviderError(
        f"{provider.label}'s list of machines has over {MAX_PAGES} pages, which is more than "
        "Tailboard reads.",
        _REFUSED_WAIT_SECONDS,
    )


def _get(client: "httpx.Client", provider: Provider, query: dict[str, str]) -> "httpx.Response":
    import httpx

    for tries_left in reversed(range(_TRIES)):
        try:
            response = client.get(provider.path, params=query)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = quoted(str(error) or type(error).__name__)
            raise ProviderError(f"{provider.label}'s API cannot be reached: {cause}.") from None
        wait_seconds = _retry_after(response, _RETRY_SECONDS)
        is_retried = response.status_code in _RETRIED_STATUSES
        if not (tries_left and is_retried and wait_seconds <= _LONGEST_PAUSE_SECONDS):
            break
        time.sleep(wait_seconds)
    return response


def _page(provider: Provider, response: "httpx.Response", api_key: str) -> Page:
    label, status = provider.label, response.status_code
    if status == 429:
        wait_seconds = max(_retry_after(response, 30), 5)
        raise ProviderError(
            f"{label} limits how often it may be asked. Wait {duration(wait_seconds)}.",
            wait_seconds,
        )
    if status in (401, 403):
        raise ProviderError(
            f"{label} refused the API key{_detail(response, api_key)}. Give a key that may list "
            "the account's machines.",
            _REFUSED_WAIT_SECONDS,
        )
    if status != 200:
        raise ProviderError(f"{label} answered with status {status}{_detail(response, api_key)}.")
    try:
        return provider.parse(response.content)
    except ValidationError as error:
        # The error's own text quotes the reply, which may hold secrets.
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise ProviderError(
            f"{label}'s reply is not the list of machines that Tailboard expects"
            f"{place and f', at {quoted(place)}'}. Its API may have changed."
        ) from None


def _retry_after(response: "httpx.Response", default_seconds: float) -> float:
    try:
        return min(max(int(response.headers["Retry-After"]), 0), _LONGEST_WAIT_SECONDS)
    except (KeyError, ValueError):
        return default_seconds


def _detail(response: "httpx.Response", api_key: str) -> str:
    with suppress(orjson.JSONDecodeError):
        body = orjson.loads(response.content)
        if isinstance(body, dict) and (text := body.get("detail") or body.get("msg")):
            return f": {quoted(str(text).replace(api_key, '…'))}"
    return ""
