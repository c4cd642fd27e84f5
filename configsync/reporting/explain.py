"""Explains each drifted key for pages, emails and the API: what changed it, and since when."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from configsync import run_rules
from configsync.code.diffs import codes_by_run
from configsync.comparison.hydra import dumps
from configsync.evidence import queries as evidence
from configsync.evidence.results import Effect, EvidenceStatus
from configsync.models import ConfigFile, Drift, Mover, Override, SideName, Snapshot, Watch
from configsync.pushes import redaction
from configsync.pushes.models import Push, PushKind
from configsync.pushes.states import LANDED, PushState
from configsync.repos.copies import RepoCopy
from configsync.repos.reader import Commit
from configsync.snapshots.timing import is_vague, when
from runs import records
from runs.models import Run
from runs.series.rows import Position, positions, rows_after
from runs.text import figure, shortened_beside

_VALUE_CHARACTERS = 120
_PUSH_KINDS: dict[str, str] = {PushKind.OVERRIDE: "an override", PushKind.ROLLBACK: "a rollback"}
_LABELS = {
    "hot": "no restart needed",
    "restart": "needs a restart",
    "unknown": "may need a restart",
}

_RECENT_PUSHES = 200


@dataclass(frozen=True, slots=True)
class DriftDetail:
    config: ConfigFile
    # The change as `tailboard diff --json` prints it.
    change: dict[str, Any]
    drift: Drift
    override: Override | None
    # The steps trained since the drift began. None while the logs are still being read.
    steps: float | None
    # The push that wrote the host's value, unless only the repo has changed.
    push: Push | None = None
    # A sentence, if the clone lacks the history that could show which side changed.
    missing_history: str = ""
    effect: Effect | None = None
    # The trainer's clone is at the repo's commit, and had uncommitted changes in this file.
    is_edited_in_clone: bool = False

    @property
    def confirmation(self) -> Effect | None:
        """The evidence, if it shows that the trainer uses the host's present value."""
        effect = self.effect
        is_confirmed = effect and effect.state == EvidenceStatus.CONFIRMED
        return effect if effect and is_confirmed and effect.text == self.change["live"] else None

    @property
    def mover(self) -> str:
        """Like `Drift.mover`, but it tells a push from other changes to the file on the host."""
        # In the API, an override has always been a change by the host, with `override` set.
        if self.push is None or self.override:
            return self.drift.mover
        return Mover.REPO if self.drift.mover == Mover.BOTH else "push"

    @property
    def key(self) -> str:
        return self.drift.key

    @property
    def commit(self) -> Commit | None:
        return records.load(Commit, self.drift.commit) if self.drift.commit else None

    @property
    def since(self) -> datetime:
        return self.drift.opened.taken_at

    @property
    def at_least(self) -> bool:
        """The drift may be older than `since`, and so have cost more than `steps`."""
        return self.drift.at_least or is_vague(self.drift.opened)

    @property
    def label(self) -> str:
        if self.confirmation:
            return "the trainer uses the host's value"
        return _LABELS[self.change["reload"]]

    @property
    def is_reverted(self) -> bool:
        return self.override is not None and not self.override.actor

    @property
    def cause(self) -> str:
        if self.is_reverted:
            return "The repo's value was reverted after a failed trial."
        if self.override:
            given = self.override.reason.removesuffix(".")
            reason = f": “{given}”." if given else "."
            return f"A deliberate override by {self.override.actor}{reason}"
        if self.drift.uncommitted:
            return "Changed on the host and in the repo's working tree, but not committed."
        commit = self.commit
        where = (
            f" in commit {commit.short}, “{commit.subject}” ({_byline(commit)})" if commit else ""
        )
        if push := self.push:
            to = "" if push.run_id == self.config.run_id else f" to {push.run.name}"
            kind = _PUSH_KINDS.get(push.kind, "requested")
            also = f", and the repo changed{where}" if self.drift.mover == Mover.BOTH else ""
            return f"Push {push.pk}{to}, {kind} by {push.requester}, wrote the host's value{also}."
        if self.drift.mover == Mover.UNKNOWN and self.is_edited_in_clone:
            return "The file has uncommitted changes in the clone on the host."
        if self.drift.mover == Mover.UNKNOWN:
            sentences = [
                f"The repo's value was set{where}." if commit else "",
                "We cannot tell whether the repo or the host changed.",
                self.missing_history,
            ]
            return " ".join(filter(None, sentences))
        return {
            Mover.REPO: f"Changed{where}." if commit else "The file in the repo changed.",
            Mover.HOST: "The file on the host changed.",
            Mover.BOTH: f"The file on the host changed, and the repo changed{where}.",
        }[Mover(self.drift.mover)]

    @property
    def began(self) -> str:
        opened = self.drift.opened
        if not opened.placed:
            return "The step at which this began will be known once the log has been read."
        proof = self.confirmation
        step = proof.step if proof and proof.change_id == opened.pk and not proof.reported else None
        # A trainer can react to an edit before Tailboard has read it.
        if step is not None and opened.step is not None and step < opened.step:
            return (
                f"Tailboard saw the change {when(opened)}, and the metrics show it from step "
                f"{figure(step)}."
            )
        if not self.drift.at_least:
            return f"Began {when(opened)}."
        if opened.step is None:
            return "The values already differed before the log's first row."
        return (
            "The values already differed when Tailboard first compared them, "
            f"at step {figure(opened.step)}."
        )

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
            "mover": self.mover,
            "push": self.push and self.push.pk,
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
            "reverted": self.is_reverted,
            "cause": self.cause,
            "cost": self.cost,
            "live_in_use": self.confirmation is not None,
        }


def drift_details(run: Run, configs: Sequence[ConfigFile]) -> list[DriftDetail]:
    return details_by_run({run: configs}).get(run.pk, [])


def details_by_run(configs: Mapping[Run, Sequence[ConfigFile]]) -> dict[int, list[DriftDetail]]:
    """For the runs that have drifted. Only pushes and overrides cost queries for each run."""
    drifted = [
        (run, config)
        for run, own in configs.items()
        for config in own
        if config.verdict.get("changes")
    ]
    if not drifted:
        return {}
    runs = list({run for run, _ in drifted})
    drifts = Drift.objects.filter(config__run__in=runs, closed=None).select_related("opened")
    by_key = {(drift.config_id, drift.key): drift for drift in drifts.defer("opened__sealed")}
    overrides = {(each.config_id, each.key): each for each in _masked_overrides(runs)}
    now, hot = positions(runs), run_rules.hot_keys_by_run(runs)
    reviews, pushed = evidence.reviews_by_run(runs), _pushed_paths(runs)
    unexplained = {drift.config_id for drift in by_key.values() if drift.mover == Mover.UNKNOWN}
    edited = _edited_in_clone([each for each in drifted if each[1].pk in unexplained])
    steps_since = cache(lambda run, start: _steps_since(run, start, now[run.pk].step))
    found: dict[int, list[DriftDetail]] = defaultdict(list)
    for run, config in drifted:
        may_be_pushed = not pushed.isdisjoint((config.pk, config.path))
        authors = _pushes_by_key(run, config) if may_be_pushed else {}
        missing = _missing_history(config) if config.pk in unexplained else ""
        found[run.pk] += [
            DriftDetail(
                config,
                change | {"reload": _reload(config, change, hot[run.pk])},
                drift,
                overrides.get((config.pk, drift.key)),
                steps_since(run, drift.opened),
                None if drift.mover == Mover.REPO else authors.get(drift.key),
                missing,
                reviews[run.pk].effects.get(drift.key),
                config.pk in edited,
            )
            for change in config.verdict["changes"]
            # A drift that ended after the config was loaded is left out.
            if (drift := by_key.get((config.pk, change["key"])))
        ]
    return found


def _reload(config: ConfigFile, change: dict[str, Any], hot: Sequence[str]) -> str:
    if change["key"] in hot:
        return "hot"
    # A trainer writes its record of a config once, at its launch.
    is_dump = config.is_dump or dumps.is_dump(config.path)
    return "restart" if is_dump and change["reload"] == "unknown" else str(change["reload"])


def _edited_in_clone(configs: Sequence[tuple[Run, ConfigFile]]) -> set[int]:
    codes = codes_by_run([run for run, _ in configs])
    commits = dict(Watch.objects.filter(run__in=list(codes)).values_list("run", "commit"))
    return {
        config.pk
        for run, config in configs
        if (code := codes.get(run.pk)) and code.commit and code.commit == commits.get(run.pk)
        for layer in config.layers
        if config.path == f"{code.root}/{layer}" and layer in code.baseline
    }


def _masked_overrides(runs: Sequence[Run]) -> list[Override]:
    """A reason may quote the value of a key that was declared secret after it was written."""
    overrides = Override.objects.filter(config__run__in=runs).exclude(against="")
    by_run = defaultdict(list)
    for override in overrides.annotate(run_id=F("config__run")):
        by_run[override.run_id].append(override)
    for run in runs:
        if any(each.reason for each in by_run[run.pk]):
            mask, keys = redaction.masker_for(run), [each.key for each in by_run[run.pk]]
            for override in by_run[run.pk]:
                override.reason = mask(override.reason, about=keys)
    return [override for own in by_run.values() for override in own]


def _pushed_paths(runs: Sequence[Run]) -> set[int | str | None]:
    """The config ids and the paths that any push to these runs' hosts has named."""
    pushes = Push.objects.filter(host__in={run.host_id for run in runs}).order_by()
    return set().union(*pushes.values_list("config", "path", "target").distinct())


def grouped(details: Iterable[DriftDetail]) -> list[list[DriftDetail]]:
    """Keys with the same cause and cost are explained once. A moved key is listed once."""
    groups: dict[tuple[str, str], list[DriftDetail]] = {}
    for detail in details:
        if not (detail.change.get("moved") and detail.change["kind"] == "live_only"):
            groups.setdefault((detail.cause, detail.cost), []).append(detail)
    return list(groups.values())


def brief(value: str | None, other: str | None = None) -> str:
    """The value on one short line, which keeps the place where it differs from `other`."""
    text = "absent" if value is None else " ".join(value.split()) or "empty"
    return shortened_beside(text, [other and " ".join(other.split())], _VALUE_CHARACTERS)


def _missing_history(config: ConfigFile) -> str:
    copy = RepoCopy.unseal(config.sealed_repo)
    if not (copy.shallow or copy.partial):
        return ""
    kind = "shallow" if copy.shallow else "partial"
    return f"The repo is a {kind} clone, which lacks earlier versions of this config."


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


def _pushes_by_key(run: Run, config: ConfigFile) -> dict[str, Push]:
    """For each drifted key whose live value a push wrote, through any run: that push."""
    live = {change["key"]: change["live"] for change in config.verdict.get("changes", ())}
    newest: dict[str, tuple[int, str | None]] = {}
    for push_id, changes in _recent_pushes(run, config).values_list("pk", "changes"):
        for change in changes:
            if change["key"] in live:
                newest.setdefault(change["key"], (push_id, change["new"]))
    pushes = Push.objects.select_related("run", "requested_by").defer("lines", "reload_output")
    by_id = pushes.in_bulk({push_id for push_id, _ in newest.values()})
    latest = {key: (by_id[pk], value) for key, (pk, value) in newest.items() if pk in by_id}
    if not latest:
        return {}
    times = {key: push.written_at or push.approved_at for key, (push, _) in latest.items()}
    earliest = min(filter(None, map(times.get, live)), default=timezone.now())
    later = config.snapshots.filter(side=SideName.LIVE, taken_at__gt=earliest)
    edits = [(at, set(keys)) for at, keys in later.values_list("taken_at", "changed_keys")]
    found = {}
    for key in live.keys() & latest.keys():
        (push, value), since = latest[key], times[key]
        later_edits = sum(key in keys and since is not None and at > since for at, keys in edits)
        if push.written_at and push.config_id == config.pk:
            is_author = later_edits == 0
        else:
            # The write itself is seen as an edit by another run, or before the push has landed.
            is_author = later_edits <= 1 and value == live[key]
        if is_author:
            found[key] = push
    return found


def _recent_pushes(run: Run, config: ConfigFile) -> QuerySet[Push]:
    """Newest first. A restore changes no value, so it is left out."""
    own_targets = Push.objects.filter(config=config).exclude(target="").values("target")
    same_file = Q(path=config.path) | Q(target=config.path) | Q(target__in=own_targets)
    may_have_written = Q(state__in=LANDED) | (Q(state=PushState.WRITING) & ~Q(outcome=""))
    pushes = Push.objects.filter(same_file, may_have_written, host=run.host_id)
    return pushes.exclude(kind=PushKind.RESTORE).order_by("-written_at")[:_RECENT_PUSHES]
