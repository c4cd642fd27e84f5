"""Serves the Model Context Protocol to an agent, with a token that cannot approve."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from importlib.metadata import version
from typing import Any

from tailboard.agent_replies import NOTICE, reply
from tailboard.agent_tools import Tools
from tailboard.client import Client
from tailboard.errors import TailboardError

try:
    from mcp.server import MCPServer
    from mcp.types import CallToolResult, TextContent, ToolAnnotations
except ImportError:
    raise TailboardError("This needs the MCP SDK: pip install 'tailboard[mcp]'.") from None

_TOKEN_DAYS = 30
_INSTRUCTIONS = (
    "Tailboard watches training runs: their metrics, output, config and incidents. Start with "
    "get_summary or list_runs. You can request changes, and a person decides on them: no tool "
    f"approves. Each reply is JSON. {NOTICE}"
)


class LimitedAccess:
    """Gives a client whose token is request-only or read-only.

    A token with more rights is used only to make such a token. That happens at the first call, so
    that an agent which starts before Tailboard does still gets its tools.
    """

    def __init__(self, *, read_only: bool) -> None:
        self._scope = "read_only" if read_only else "request_only"
        self._lock = threading.Lock()
        self._client: Client | None = None
        self._is_own_token = False

    def client(self) -> Client:
        with self._lock:
            self._client = self._client or self._connect()
            return self._client

    def close(self) -> None:
        if self._client and self._is_own_token:
            with suppress(TailboardError):
                self._client.send("DELETE", "/me/token")

    def _connect(self) -> Client:
        given = Client()
        if given.get("/me/token")["scope"] in ("read_only", "request_only"):
            return given
        wanted = {"scope": self._scope, "expires_in_days": _TOKEN_DAYS, "dependent": True}
        made = given.post("/me/tokens", {"label": "tailboard mcp", **wanted})
        self._is_own_token = True
        return Client(given.url, made["token"])


def build(access: LimitedAccess, *, read_only: bool) -> MCPServer:
    server = MCPServer(
        "tailboard", instructions=_INSTRUCTIONS, version=version("tailboard"), log_level="WARNING"
    )
    tools = Tools(access.client)
    for tool in tools.reading + ([] if read_only else tools.requesting):
        hints = ToolAnnotations(read_only_hint=tool in tools.reading, destructive_hint=False)
        # Structured output would repeat each reply.
        server.add_tool(_reporting_errors(tool), annotations=hints, structured_output=False)
    return server


def _reporting_errors(tool: Callable[..., str]) -> Callable[..., Any]:
    @wraps(tool)
    def called(**arguments: Any) -> str | CallToolResult:
        try:
            return tool(**arguments)
        except TailboardError as error:
            # An error can quote a host too, as when it suggests the nearest name.
            text = TextContent(type="text", text=reply({"error": str(error)}))
            return CallToolResult(content=[text], is_error=True)

    return called


def serve(*, read_only: bool = False) -> None:
    """On standard input and output, until the agent closes them."""
    access = LimitedAccess(read_only=read_only)
    try:
        build(access, read_only=read_only).run("stdio")
    finally:
        access.close()
