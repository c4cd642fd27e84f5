"""The one client of the API, for scripts, notebooks, the commands and the MCP server."""

import warnings
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import islice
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

_FEW_KEYS = 6
_TABLE_PAGE_RUNS = 10_000


def run_path(name: str) -> str:
    if "/" in name or not name.strip("."):
        raise NotFound(f"There is no run named {name!r}.")
    return f"/runs/{quote(name, safe='')}"


def host_path(name: str) -> str:
    return f"/hosts/{quote(name, safe='', errors='replace')}"


def few_keys(columns: Sequence[str]) -> list[str]:
    """Unrelated runs differ in hundreds of config keys, which would crowd out their metrics."""
    surplus = {*[name for name in columns if name.startswith("config.")][_FEW_KEYS:]}
    return [name for name in columns if name not in surplus]


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class Client(Connection):
    """Reads runs from a running Tailboard.

    Without arguments it finds its server as the commands do: from TAILBOARD_URL and
    TAILBOARD_TOKEN, or else the instance that runs on the data folder, as its owner.
    """

    def runs(
        self,
        group: str = "",
        *,
        project: str = "",
        tag: str = "",
        filter: str = "",
        archived: bool = False,
        columns: Names = "*",
        sort: str = "name",
    ) -> "pd.DataFrame":
        """A row for each run, by name, with "config.KEY" and "last.", "min." and "max.METRIC".

        Config values are those in effect, so launch flags count. `filter` takes conditions, such as
        "lr=0.01 val/acc>0.9". `columns` takes names and patterns, such as "last.*".
        """
        from tailboard import frames

        selected: Json = {"project": project, "tag": tag, "filter": filter, "archived": archived}
        return frames.runs(self.table(group=group, columns=columns, sort=sort, **selected))

    def aggregate(
        self,
        metric: str,
        *,
        by: Names = "*",
        group: str = "",
        project: str = "",
        tag: str = "",
        filter: str = "",
    ) -> "pd.DataFrame":
        """The mean and sample deviation of a result, over the runs that agree on the keys in `by`.

        `metric` means its last value; "min.METRIC" and "max.METRIC" work too. By default, runs must
        agree on all keys but the seed. The lowest mean comes first. A mean is NaN if any run's is.
        """
        from tailboard import frames

        selected = {"group": group, "project": project, "tag": tag, "filter": filter}
        table = self.table(columns=metric, sort=metric, by=_listed(by) or "*", **selected)
        if table["items"] and len(table["sets"][0]["values"]) != 1:
            raise NotFound(f"{metric!r} does not name one metric of these runs.")
        return frames.sets(table)

    def table(self, *, columns: Names = (), by: Names = (), **selected: Any) -> Json:
        """The reply of `GET /table`, with the runs of all its pages. It needs no pandas."""
        asked = {"column": _listed(columns), "by": _listed(by), "limit": _TABLE_PAGE_RUNS}
        table = self.get("/table", **asked, **selected)
        for offset in range(_TABLE_PAGE_RUNS, table["count"], _TABLE_PAGE_RUNS):
            table["items"] += self.get("/table", offset=offset, **asked, **selected)["items"]
        if not table["count"] and (group := selected.get("group")):
            # A misspelt group is an error, and not an empty table.
            self.get(f"/groups/{quote(group, safe='')}")
        return dict(table)

    def run(self, name: str) -> Json:
        """The run's state, trainer, drift, evidence and open incidents."""
        return dict(self.get(run_path(name)))

    def metrics(self, run: str) -> "pd.DataFrame":
        """A row for each metric, by name. "last" is NaN if the latest value is not finite."""
        from tailboard import frames

        return frames.metrics(list(self.items(f"{run_path(run)}/metrics", limit=1000)))

    def history(self, runs: "Names | pd.DataFrame", metrics: Names = ()) -> "pd.DataFrame":
        """A row for each run and step, with "run", "step", and a column for each metric.

        `runs` can also be what `runs()` returns. Steps that were trained again after a resume have
        their later values. A metric that was not logged at a step is NaN there.
        """
        from tailboard import frames

        names = runs.index if isinstance(runs, frames.pd.DataFrame) else runs
        wanted = _listed(metrics)
        listed = _listed(names)
        # The server refuses a metric that none of the runs has.
        body = {"runs": listed, "metrics": wanted if listed else [], "format": "binary"}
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
            text = holder[last]
            holder[last] = int(text) if text[-1].isdigit() else float(text)
        return dict(reply["values"])

    def output(self, run: str, *, last: int | None = None, after: int = 0) -> Json:
        """What the trainer printed after the line whose id is `after`, or its `last` lines."""
        limit = {} if last is None else {"last": last}
        return dict(self.get(f"{run_path(run)}/output", after=after, **limit))

    def incidents(
        self, run: str = "", *, with_resolved: bool = False, limit: int | None = None
    ) -> list[Json]:
        """The open incidents of one run, or of all runs and hosts, newest first."""
        only_open = {} if with_resolved else {"resolved": False}
        return list(islice(self.items("/incidents", run=run, **only_open), limit))

    def summary(self, hours: float = 12, *, project: str = "", group: str = "") -> Json:
        """What ended in the last `hours` and why, what is best, and what waits for a person."""
        return dict(self.get("/summary", hours=hours, project=project, group=group))

    def request_push(
        self, run: str, values: Json, reason: str = "", trial: Json | None = None
    ) -> Json:
        """Request that these values, by dotted key, be written to the config on the host.

        An admin's request is approved at once, unless the token is request-only.
        """
        body = {"values": values, "reason": reason} | ({} if trial is None else {"trial": trial})
        return dict(self.post(f"{run_path(run)}/pushes", body))

    def add_note(self, run: str, text: str, step: float | None = None) -> Json:
        """Add a note to the run's journal, at `step` or else at the run's current step."""
        return dict(self.post(f"{run_path(run)}/notes", {"text": text, "step": step}))
