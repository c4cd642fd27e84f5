"""Tailboard's Python client. It talks to a running Tailboard, and imports none of the server.

import tailboard

client = tailboard.Client()
client.runs(group="sweep")
"""

from typing import TYPE_CHECKING

from tailboard.errors import Conflict, Forbidden, NotFound, TailboardError, Unreachable

__all__ = ["Client", "Conflict", "Forbidden", "NotFound", "TailboardError", "Unreachable"]

if TYPE_CHECKING:
    from tailboard.client import Client
else:
    # The server and the offline commands import this package for its errors, and need no httpx.
    def __getattr__(name: str) -> type:
        if name == "Client":
            from tailboard.client import Client

            return Client
        raise AttributeError(f"module 'tailboard' has no attribute {name!r}")
