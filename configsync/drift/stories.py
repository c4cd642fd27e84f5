"""Each drifted key with who moved, since when and at what cost, for pages, mail and the API."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from configsync.evidence import effects
from configsync.models import ConfigFile, Drift, Mover, Override, Snapshot
from configsync.repos.reader import Commit
from runs.models import Run
from runs.series.rows import Position, position, rows_after
from runs.text import figure

_VALUE_CHARACTERS = 120
_LABELS = {
    "hot": "hot: no restart needed",
    "restart": "needs a restart",
    "unknown": "unknown whether hot",
}


@dataclass(frozen=True, slots=True)
class Story:
    config: ConfigFile
    # As in `diff --json`.
    change: dict[str, Any]
    drift: Drift
    override: Override | None
    # None while the logs are behind.
    steps: float | None

    @property
    def key(self) -> str:
        return self.drift.key

    @property
    def commit(self) -> Commit | None:
        return Commit(**self.drift.commit) if self.drift.commit else None

    @property
    def since(self) -> datetime:
        return self.drift.opened.taken_at

    @property
    def at_least(self) -> bool:
        """The drift may be older than `since`, and so have cost more than `steps`."""
        return self.drift.at_least or is_vague(self.drift.opened)

    @property
    def label(self) -> str:
        return _LABELS[self.change["reload"]]

    @property
    def cause(self) -> str:
        if self.override:
            reason = f": {self.override.reason}" if self.override.reason else "."
            return f"A deliberate override by {self.override.actor}{reason}"
        if self.drift.uncommitted:
            return "Deployed, not committed: the repo's working tree has the live value."
        commit = self.commit
        where = f" in {commit.short}, “{commit.subject}” ({_byline(commit)})" if commit else ""
        if self.drift.mover == Mover.UNKNOWN:
            changed = f"The repo changed{where}. " if commit else ""
            return f"{changed}No recent commit has the live value, so who moved is not known."
        return {
            Mover.REPO: f"The repo moved{where}.",
            Mover.HOST: "The host was edited.",
            Mover.BOTH: f"The host was edited, and the repo moved{where}.",
        }[Mover(self.drift.mover)]

    @property
    def began(self) -> str:
        opened = self.drift.opened
        if not opened.placed:
            return "Its steps will be counted once the log has been read."
        if not self.drift.at_least:
            return f"Began {when(opened)}."
        if opened.step is None:
            return "It was there before the log's first row."
        return f"It has been so since at least step {figure(opened.step)}, when it was first seen."

    @property
    def cost(self) -> str:
        if not self.steps:
            return self.began
        steps = "1 step has" if self.steps == 1 else f"{figure(self.steps)} steps have"
        return f"{self.began} {'At least ' if self.at_least else ''}{steps} trained since."

    def to_json(self) -> dict[str, Any]:
        commit, opened = self.commit, self.drift.opened
        return self.change | {
            "config": self.config.pk,
            "mover": self.drift.mover,
            "commit": commit
            and {
                "id": commit.id,
                "author": commit.author,
                "subject": commit.subject,
                "date": commit.at.isoformat(),
            },
            "since": self.since.isoformat(),
            "since_step": opened.step if opened.placed else None,
            "steps": self.steps,
            "at_least": self.at_least,
            "uncommitted": self.drift.uncommitted,
            "override": self.override is not None,
            "cause": self.cause,
            "cost": self.cost,
        }


def stories(run: Run, configs: Sequence[ConfigFile]) -> list[Story]:
    changes = [(config, each) for config in configs for each in config.verdict.get("changes", ())]
    if not changes:
        return []
    drifts = Drift.objects.filter(config__run=run, closed=None).select_related("opened")
    by_key = {(drift.config_id, drift.key): drift for drift in drifts.defer("opened__sealed")}
    overrides = {
        (override.config_id, override.key): override
        for override in Override.objects.filter(config__run=run).exclude(against="")
    }
    now, hot = position(run).step, effects.reloaded_keys(run)
    starts = {drift.opened for drift in by_key.values()}
    steps = {start: _steps_since(run, start, now) for start in starts}
    return [
        Story(
            config,
            change | {"reload": "hot"} if drift.key in hot else change,
            drift,
            overrides.get((config.pk, drift.key)),
            steps[drift.opened],
        )
        for config, change in changes
        # A drift that ended after the verdict was read is left out.
        if (drift := by_key.get((config.pk, change["key"])))
    ]


def grouped(told: Iterable[Story]) -> list[list[Story]]:
    """Keys with the same cause and cost are explained once. A move is one entry, not two."""
    groups: dict[tuple[str, str], list[Story]] = {}
    for story in told:
        if not (story.change.get("moved") and story.change["kind"] == "live_only"):
            groups.setdefault((story.cause, story.cost), []).append(story)
    return list(groups.values())


def is_vague(snapshot: Snapshot) -> bool:
    return snapshot.earliest_at is not None and snapshot.earliest_step != snapshot.step


def when(snapshot: Snapshot) -> str:
    """Words such as "at step 40" or "between steps 12 and 40"."""
    if not snapshot.placed:
        return "while the log was being read"
    if snapshot.step is None:
        return "before the log's first row"
    if not is_vague(snapshot):
        return f"at step {figure(snapshot.step)}"
    if snapshot.earliest_step is None:
        return f"by step {figure(snapshot.step)}"
    return f"between steps {figure(snapshot.earliest_step)} and {figure(snapshot.step)}"


def brief(value: str | None) -> str:
    text = "absent" if value is None else " ".join(value.split()) or "empty"
    return text if len(text) <= _VALUE_CHARACTERS else f"{text[:_VALUE_CHARACTERS]}…"


def _byline(commit: Commit) -> str:
    return f"{commit.author}, {commit.at:%Y-%m-%d %H:%M} UTC"


def _steps_since(run: Run, start: Snapshot, now: float | None) -> float | None:
    if not start.placed:
        return None
    then = start.step
    if then is None:
        # A log need not begin at zero.
        first = rows_after(run, Position.from_json(start.position), limit=1)
        then = first[0].step if first else None
    return 0 if now is None or then is None else max(now - then, 0)
