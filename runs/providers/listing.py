"""What Tailboard keeps of a provider's list of machines, and how a provider's API is described."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from runs.errors import TailboardError
from runs.hosts.models import MachineState
from runs.remote.line import parse_destination


@dataclass(frozen=True, slots=True)
class ListedMachine:
    """It has no room for a machine's environment or start command, which may hold secrets."""

    provider_id: str
    name: str
    state: MachineState
    gpus: str
    dollars_per_hour: float | None
    # Each is `user@address:port`, or empty.
    direct: str
    proxy: str
    # When it last started, as the provider spells it.
    started: str


@dataclass(frozen=True, slots=True)
class Page:
    machines: list[ListedMachine]
    # Empty on the last page.
    next_cursor: str


@dataclass(frozen=True, slots=True)
class Provider:
    label: str
    # The route that lists the machines, its query, and the parameter that takes a page's cursor.
    path: str
    query: Mapping[str, str]
    cursor_parameter: str
    # Raises pydantic's `ValidationError` for a reply that is not a page of machines.
    parse: Callable[[bytes], Page]
    seconds_between_pages: float = 0


def destination(user: str, address: str | None, port: int | str | None) -> str:
    """As `Host.destination`. It is empty unless the parts are safe to hand to ssh."""
    if address and port:
        with suppress(TailboardError):
            line = parse_destination(f"{user}@[{address.strip()}]:{port}")
            return f"{user}@{line.host}:{port}"
    return ""


def gpu_summary(count: int | None, model: str | None) -> str:
    if not model:
        return ""
    return f"{count} × {model.strip()}" if count else "No GPU"
