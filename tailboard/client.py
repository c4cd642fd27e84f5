"""The one client of the API, for scripts, notebooks, the commands and the MCP server."""

import json
import warnings
from collections.abc import Iterable
from functools import reduce
from operator import getitem
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from tailboard.connection import Connection
from tailboard.errors import NotFound

if TYPE_CHECKING:
    import pandas as pd

Json = dict[str, Any]
# One name, or several.
Names = str | Iterable[str]


def run_path(name: str) -> str:
    if "/" in name or not name.strip("."):
        raise NotFound(f"There is no run named {name!r}.")
    return f"/runs/{quote(name, safe='')}"


def host_path(name: str) -> str:
    return f"/hosts/{quote(name, safe='', errors='replace')}"


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class Client(Connection):
    """Reads runs from a running Tailboard.

    Without arguments it finds its server as the commands do: from TAILBOARD_URL and
    TAILBOARD_TOKEN, or else the instance that runs on the data folder, as its owner.
    """

    def run(self, name: str) -> Json:
        """The run's state, trainer, drift, evidence and open incidents."""
        return dict(self.get(run_path(name)))

    def history(self, runs: "Names | pd.DataFrame", metrics: Names = ()) -> "pd.DataFrame":
        """A row for each run and step, with "run", "step", and a column for each metric.

        `runs` can also be what `runs()` returns. Steps that were trained again after a resume have
        their later values. A metric that was not logged at a step is NaN there.
        """
        from tailboard import frames

        names = runs.index if isinstance(runs, frames.pd.DataFrame) else runs
        wanted = _listed(metrics)
        body = {"runs": _listed(names), "metrics": wanted, "format": "binary"}
        with self._request("POST", "/history", json=body) as response:
            return frames.history(response.read(), wanted)

    def config(self, run: str, path: str = "") -> Json:
        """The config file on the host: nested, typed, and with secrets masked.

        `path` chooses among several. Launch flags are not applied here, unlike in `runs()`.
        """
        reply = self.get(f"{run_path(run)}/config", path=path)
        for note in reply["notes"]:
            warnings.warn(note, stacklevel=2)
        for *parents, last in reply["numbers_as_text"]:
            holder = reduce(getitem, parents, reply["values"])
            holder[last] = json.loads(holder[last])
        return dict(reply["values"])
