"""The tools that `tailboard mcp` offers. A model reads their docstrings."""

from collections.abc import Callable
from itertools import accumulate
from typing import Annotated, Any

from pydantic import Field

from tailboard.agent_replies import MAX_CHARACTERS, pick, reply, to_json
from tailboard.client import Client, few_keys, run_path
from tailboard.errors import NotFound, TailboardError

Limit = Annotated[int, Field(ge=1, le=200)]
Offset = Annotated[int, Field(ge=0)]
Reason = Annotated[
    str, Field(pattern=r"\S", description="Why, for the person who decides. Cite what you saw.")
]

_MAX_LINE_CHARACTERS = 500
_WAITS = "Nothing has changed yet: a person must approve this at its url. You cannot approve it."


class Tools:
    def __init__(self, client: Callable[[], Client]) -> None:
        self._client = client

    @property
    def reading(self) -> list[Callable[..., str]]:
        return [
            self.list_runs,
            self.get_run,
            self.list_metrics,
            self.get_curve,
            self.get_config,
            self.get_drift,
            self.get_output,
            self.list_incidents,
            self.list_requests,
            self.get_journal,
            self.get_summary,
        ]

    @property
    def requesting(self) -> list[Callable[..., str]]:
        return [
            self.request_push,
            self.request_rollback,
            self.request_stop,
            self.request_restart,
            self.add_note,
        ]

    def list_runs(
        self,
        group: str = "",
        project: str = "",
        filter: str = "",
        columns: list[str] | None = None,
        sort: str = "",
        by: list[str] | None = None,
        limit: Limit = 25,
        offset: Offset = 0,
    ) -> str:
        """List runs with their state, the config values that differ, and their main metric.

        `filter` has conditions such as "lr=0.01 val/acc>0.9", and words to search for. `columns`
        and `sort` take "config.KEY", "last.METRIC", "min.METRIC" or "max.METRIC"; a leading minus
        sorts the highest first. By default the best by the first metric come first, if its name
        says which way is better. `by` names config keys, or is ["*"] for all but the seed: the
        reply then has each setting's mean and deviation in place of single runs.
        """
        table = self._client().table(
            group=group,
            project=project,
            filter=filter,
            columns=columns or (),
            sort=sort,
            by=by or (),
        )
        if by:
            sets = [
                pick(each, "label", "crashed", "values", "uneven_ends")
                | {"runs": len(each["runs"])}
                for each in table["sets"][offset:][:limit]
            ]
            return reply({"count": len(table["sets"]), "sets": sets})
        shown = table["columns"] if columns else few_keys(table["columns"])
        facts = ("name", "project", "group", "activity", "step", "drift_state", "overridden")
        runs = [
            pick(run, *facts, "open_incidents", "non_finite", "changed")
            | {"values": pick(run["values"], *shown)}
            for run in table["items"][offset:][:limit]
        ]
        hidden = len(table["columns"]) - len(shown)
        hint = f"{hidden} more config keys differ: name them in `columns`." if hidden else ""
        return reply({"count": table["count"], "runs": runs}, hint)

    def get_run(self, run: str) -> str:
        """A run's progress, its trainer's state and why it ended, its drift and its problems."""
        found = self._client().run(run)
        facts = pick(
            found,
            *("name", "url", "project", "group", "host", "connection", "activity", "rows"),
            *("step", "step_unit", "step_budget", "steps_per_second", "seconds_left"),
            *("main_metric", "last_value", "incidents", "problems", "errors", "log_warnings"),
        )
        # The route gives "stalled" and "finished" where list_runs gives the trainer's ending.
        endings = {"stalled": ("crashed", "ended"), "finished": ("completed",)}
        if (state := found["trainer"]["state"]) in endings.get(found["activity"], ()):
            facts["activity"] = state
        trainer = ("state", "cause", "why_unknown", "command", "started_at", "ended_at", "flags")
        return reply(facts | {"trainer": pick(found["trainer"], *trainer), "drift": _drift(found)})

    def list_metrics(
        self, run: str, search: str = "", limit: Limit = 50, offset: Offset = 0
    ) -> str:
        """A run's metrics, with the last value, and the first, lowest and highest finite one."""
        path = f"{run_path(run)}/metrics"
        page = self._client().get(path, search=search, limit=limit, offset=offset)
        return reply({"count": page["count"], "metrics": list(map(_metric, page["items"]))})

    def get_curve(
        self,
        run: str,
        metric: str,
        points: Limit = 40,
        from_step: float | None = None,
        to_step: float | None = None,
    ) -> str:
        """A metric by step (`x`), in about `points` equal intervals.

        If `exact` is false, `y` is each interval's mean, and `low` and `high` are its extremes, so
        no spike is lost. Narrow the steps to see more. NaN and infinite values are in `non_finite`.
        """
        client, view = self._client(), pick({"from": from_step, "to": to_step}, "from", "to")
        (chart,) = client.get(f"{run_path(run)}/charts", metric=metric, width=points, **view)
        if chart["missing"]:
            raise NotFound(f"{run} has no metric named {metric!r}. See list_metrics.")
        curve = pick(chart, "metric", "points", "exact", "x")
        curve |= _rounded(pick(chart, "y", "low", "high"))
        if chart["resumes"]:
            curve["latest_resumes"] = chart["resumes"][-5:]
        if (bad := chart["non_finite"])["points"]:
            curve["non_finite"] = {"points": bad["points"], "first_x": bad["x"][:5]}
        return reply(curve)

    def get_config(self, run: str, key: str = "") -> str:
        """The config file on the run's host, with secrets masked.

        `key` chooses one part of it, such as "optim". The trainer's `launch_flags` override the
        file's values.
        """
        client = self._client()
        found = client.get(f"{run_path(run)}/config")
        found["launch_flags"] = client.run(run)["trainer"]["flags"]
        values = found["values"]
        for part in filter(None, key.split(".")):
            if not isinstance(values, dict) or part not in values:
                raise NotFound(f"The config of {run} has no key {key!r}.")
            values = values[part]
        return reply(pick(found, "path", "notes", "launch_flags") | {"values": values})

    def get_drift(self, run: str) -> str:
        """How the host's config differs from the repo's, and which values the trainer uses."""
        found = self._client().run(run)
        evidence = pick(found, "evidence", "unconfirmed_keys", "unevaluated_rules", "problems")
        return reply(_drift(found, "since", "since_step", "cause", "override") | evidence)

    def get_output(self, run: str, lines: Limit = 40, search: str = "", after: Offset = 0) -> str:
        """The last lines that the trainer printed, or the last that contain `search`.

        To read only what is new, pass the `last_id` of the previous reply as `after`.
        """
        printed = self._client().output(run, after=after, last=None if search else lines + 1)
        texts = [line["text"] for line in printed["lines"]]
        found = [text for text in texts if search.casefold() in text.casefold()]
        newest = [_clipped(text) for text in reversed(found[-lines:])]
        sizes = accumulate(len(to_json(text)) + 1 for text in newest)
        kept = newest[: sum(size < MAX_CHARACTERS * 0.7 for size in sizes)]
        last_id = max([after, *(line["id"] for line in printed["lines"])])
        if not printed["path"]:
            hint = "No output file of this run is watched."
        else:
            hint = "Earlier lines are left out." * (len(kept) < len(found))
        state = pick(printed, "unfinished", "error")
        return reply({"lines": kept[::-1], "last_id": last_id} | state, hint)

    def list_incidents(self, run: str = "", with_resolved: bool = False, limit: Limit = 15) -> str:
        """Open problems, newest first, such as a crash, a stall, a NaN, drift or a full disk."""
        found = self._client().incidents(run, with_resolved=with_resolved, limit=limit + 1)
        fields = ("id", "kind", "state", "run", "host", "title", "lines", "since", "since_step")
        hint = "There are more: raise `limit`." * (len(found) > limit)
        return reply([pick(each, *fields, "note") for each in found[:limit]], hint)

    def list_requests(self, run: str, limit: Limit = 10) -> str:
        """A run's requests, newest first: what became of each, and how its trial went."""
        client = self._client()
        pushes = client.get(f"{run_path(run)}/pushes", limit=limit)
        actions = client.get("/actions", run=run, limit=limit)
        return reply(
            {
                "pushes": [_push(client, each) for each in pushes["items"]],
                "stops_and_restarts": [_action(client, each) for each in actions["items"]],
            }
        )

    def get_journal(self, run: str, limit: Limit = 20, offset: Offset = 0) -> str:
        """What happened to a run, newest first: config changes, trials, starts, stops and notes."""
        page = self._client().get(f"{run_path(run)}/journal", limit=limit, offset=offset)
        fields = ("kind", "at", "step", "title", "actor", "changes", "quote")
        return reply({"count": page["count"], "entries": [pick(e, *fields) for e in page["items"]]})

    def get_summary(self, hours: float = 12, project: str = "") -> str:
        """What ended in the last `hours` and why, what is best, and what waits for a person."""
        summary = self._client().summary(hours, project=project)
        parts = ("waiting", "incidents", "best", "ended", "unfinished")
        texts = {part: [f"{e['name']}: {e['text']}" for e in summary[part]] for part in parts}
        return reply({"headline": summary["headline"]} | texts)

    def request_push(
        self, run: str, values: dict[str, Any], reason: Reason, trial: dict[str, Any] | None = None
    ) -> str:
        """Ask a person to change values in the config on the run's host, as {"optim.lr": 0.0001}.

        Nothing is written until an admin approves. With a `trial`, Tailboard then judges the change
        by the rows that follow, and can revert it. {} gives a default trial. In full:
        {"rows": 50, "succeed": "mean(metric['acc'], 30) > before(mean(metric['acc'], 30))",
         "abort": [{"when": "metric['loss'] > 5", "rows": 3}], "revert": true}
        """
        if not values:
            raise TailboardError("Give at least one key and its new value.")
        client = self._client()
        return _requested(_push(client, client.request_push(run, values, reason, trial)))

    def request_rollback(self, push: int, reason: Reason) -> str:
        """Ask a person to put back the values that a push replaced."""
        client = self._client()
        made = client.post(f"/pushes/{push}/rollback", {"reason": reason})
        return _requested(_push(client, made))

    def request_stop(self, run: str, reason: Reason) -> str:
        """Ask a person to stop the run's trainer."""
        client = self._client()
        return _requested(_action(client, client.post(f"{run_path(run)}/stop", {"reason": reason})))

    def request_restart(self, run: str, reason: Reason) -> str:
        """Ask a person to start the trainer's own command again, stopping it first if it runs."""
        client = self._client()
        made = client.post(f"{run_path(run)}/restart", {"reason": reason})
        return _requested(_action(client, made))

    def add_note(self, run: str, text: str, step: float | None = None) -> str:
        """Add a note to the run's journal, at `step` or else at the run's current step."""
        return reply(pick(self._client().add_note(run, text, step), "id", "step", "text"))


def _metric(metric: dict[str, Any]) -> Any:
    figures = pick(metric, "name", "count", "first", "last", "min", "max")
    if metric["non_finite"]:
        figures["non_finite"] = metric["non_finite"]
    if metric["turned_non_finite"]:
        figures |= {"last": "NaN or infinite", "last_finite": metric["last"]}
    return _rounded(figures)


def _drift(run: dict[str, Any], *more: str) -> dict[str, Any]:
    fields = ("key", "kind", "repo", "live", "reload", *more)
    changes = [{name: change[name] for name in fields} for change in run["drift"]["changes"]]
    return pick(run["drift"] | {"changes": changes}, "state", "changes", "notes")


def _push(client: Client, push: dict[str, Any]) -> dict[str, Any]:
    return pick(push, "id", "state", "note", "reason", "requested_by", "gate", "warnings") | {
        "trial": push["trial"]
        and pick(push["trial"], "state", "note", "rows", "rows_seen", "revert_note"),
        "changes": [pick(change, "key", "old", "new", "reload") for change in push["changes"]],
        "effect": [verdict["sentence"] for verdict in push["verdicts"].values()],
        "url": f"{client.url}/pushes/{push['id']}/",
    }


def _action(client: Client, action: dict[str, Any]) -> dict[str, Any]:
    fields = ("id", "kind", "state", "note", "reason", "requested_by", "steps", "warnings")
    return pick(action, *fields) | {"url": f"{client.url}/actions/{action['id']}/"}


def _requested(request: dict[str, Any]) -> str:
    """A repeated request gives back the earlier one, which a person may have approved by now."""
    return reply(request, _WAITS if request["state"] == "requested" else "")


def _clipped(text: str) -> str:
    return text if len(text) <= _MAX_LINE_CHARACTERS else f"{text[:_MAX_LINE_CHARACTERS]}…"


def _rounded(data: Any) -> Any:
    if isinstance(data, dict):
        return {name: _rounded(value) for name, value in data.items()}
    if isinstance(data, list):
        return list(map(_rounded, data))
    return float(f"{data:.6g}") if isinstance(data, float) else data
