"""Tailboard's Python client. It talks to a running Tailboard, and imports none of the server.

import tailboard

client = tailboard.Client()
client.runs(group="sweep")
"""

from typing import TYPE_CHECKING, Any

from tailboard.errors import Conflict, Forbidden, NotFound, TailboardError, Unreachable

if TYPE_CHECKING:
    from tailboard.client import Client

__all__ = ["Client", "Conflict", "Forbidden", "NotFound", "TailboardError", "Unreachable"]


def __getattr__(name: str) -> Any:
    # The server and the offline commands import this package for its errors, and need no httpx.
    if name == "Client":
        from tailboard.client import Client

        return Client
    raise AttributeError(f"module 'tailboard' has no attribute {name!r}")
