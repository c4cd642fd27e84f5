"""The one client of the API, for scripts, notebooks, the commands and the MCP server."""

from urllib.parse import quote

from tailboard.connection import Connection
from tailboard.errors import NotFound


def run_path(name: str) -> str:
    if "/" in name or not name.strip("."):
        raise NotFound(f"There is no run named {name!r}.")
    return f"/runs/{quote(name, safe='')}"


def host_path(name: str) -> str:
    return f"/hosts/{quote(name, safe='', errors='replace')}"


class Client(Connection):
    """Reads runs from a running Tailboard.

    Without arguments it finds its server as the commands do: from TAILBOARD_URL and
    TAILBOARD_TOKEN, or else the instance that runs on the data folder, as its owner.
    """
