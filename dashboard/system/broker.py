"""The Redis client, for short-lived state: heartbeats, queue lengths and the last errors."""

from functools import cache
from urllib.parse import parse_qs, urlsplit

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from dashboard import environment
from runs.errors import TailboardError


@cache
def client() -> Redis:
    url = urlsplit(environment.read().redis_url)
    address = url.geturl()
    if url.scheme == "redis+socket":
        database = parse_qs(url.query).get("virtual_host", ["0"])[0]
        address = f"unix://{url.netloc}{url.path}?db={database}"
    # One retry replaces a connection that a restart broke; a page must not wait for more.
    return Redis.from_url(
        address, socket_timeout=2, socket_connect_timeout=2, retry=Retry(NoBackoff(), 1)
    )


def require() -> None:
    try:
        client().ping()
    except (RedisError, ValueError) as error:
        raise TailboardError(f"Cannot use Redis: {error}") from error
