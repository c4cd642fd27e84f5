"""Takes a snapshot of a side whenever its values have changed."""

from dataclasses import dataclass

from configsync.comparison.drift import differences
from configsync.comparison.rules import Rules
from configsync.comparison.sides import Side
from configsync.models import Condition, ConfigFile, SideName, Snapshot, Watch
from configsync.repos.copies import RepoCopy, seal_tree
from configsync.snapshots.load import Reading, live_reading, of_snapshot
from configsync.snapshots.timing import (
    ChangeWindow,
    LogPoint,
    fill_in_positions,
    live_window,
    repo_window,
)
from runs import crypto
from runs.series.rows import Position


@dataclass(frozen=True, slots=True)
class LiveFile:
    condition: str
    data: bytes = b""
    error: str = ""
    # A Hydra dump's `overrides.yaml`.
    launch: bytes | None = None


def latest(config: ConfigFile, side: str, *, valid: bool = False) -> Snapshot | None:
    snapshots = config.snapshots.filter(side=side)
    return (snapshots.filter(condition=Condition.VALID) if valid else snapshots).last()


def record_repo_side(watch: Watch, config: ConfigFile, reading: Reading, rules: Rules) -> None:
    last = latest(config, SideName.REPO)
    if not _has_changed(reading, last, rules):
        return
    snapshot = _repo_snapshot(config, reading, last, rules)
    # A branch that is reset to an old commit says nothing of when that happened.
    is_new = last and snapshot.committed_at and snapshot.committed_at > last.taken_at
    _dated(snapshot, repo_window(watch, snapshot.committed_at if is_new else None)).save()


def first_repo_snapshot(
    config: ConfigFile, reading: Reading, rules: Rules, window: ChangeWindow
) -> Snapshot | None:
    """For a new config. The caller saves it."""
    if not _has_changed(reading, None, rules):
        return None
    return _dated(_repo_snapshot(config, reading, None, rules), window)


def _repo_snapshot(
    config: ConfigFile, reading: Reading, last: Snapshot | None, rules: Rules
) -> Snapshot:
    snapshot = _snapshot(config, SideName.REPO, reading, last, rules)
    if commit := RepoCopy.unseal(config.sealed_repo).commit:
        snapshot.commit, snapshot.committed_at = commit.id, commit.at
        snapshot.author, snapshot.subject = commit.author, commit.subject
    return snapshot


def record_live_side(
    config: ConfigFile, reading: Reading, rules: Rules, window: ChangeWindow | None
) -> None:
    """Without a window, new rules have uncovered a change made since the last snapshot."""
    last = latest(config, SideName.LIVE)
    if _has_changed(reading, last, rules):
        earliest = LogPoint(last.taken_at, Position.from_json(last.position)) if last else None
        snapshot = _snapshot(config, SideName.LIVE, reading, last, rules)
        _dated(snapshot, window or live_window(config.run, earliest)).save()


def _has_changed(reading: Reading, last: Snapshot | None, rules: Rules) -> bool:
    if reading.condition in (Condition.UNREAD, Condition.UNREADABLE):
        return False
    if last is None or last.condition != reading.condition:
        return True
    if reading.side is None:
        return False
    before = of_snapshot(last, rules)
    return before is None or before.canonical() != reading.side.canonical()


def _snapshot(
    config: ConfigFile, side: str, reading: Reading, last: Snapshot | None, rules: Rules
) -> Snapshot:
    snapshot = Snapshot(
        config=config, side=side, condition=reading.condition, error=reading.error, first=not last
    )
    if reading.side is not None:
        snapshot.sealed = seal_tree({each.filename: each.data for each in reading.side.layers})
        if last and last.condition != Condition.VALID:
            last = latest(config, side, valid=True)
        snapshot.changed_keys = _changed_keys(last, reading.side, rules)
    return snapshot


def _changed_keys(last: Snapshot | None, side: Side, rules: Rules) -> list[str]:
    before = of_snapshot(last, rules) if last else None
    return [change.key for change in differences(before, side, rules)] if before else []


def _dated(snapshot: Snapshot, window: ChangeWindow) -> Snapshot:
    snapshot.taken_at, snapshot.placed = window.latest.at, window.placed
    snapshot.position, snapshot.step = window.latest.position.to_json(), window.latest.position.step
    if window.earliest and not snapshot.first:
        snapshot.earliest_at = window.earliest.at
        snapshot.earliest_position = window.earliest.position.to_json()
        snapshot.earliest_step = window.earliest.position.step
    return snapshot


def save_live_file(watch: Watch, stored: ConfigFile, live: LiveFile) -> None:
    is_first = stored.live_condition == Condition.UNREAD
    stored.live_condition, stored.live_error = live.condition, live.error
    if live.condition == Condition.VALID:
        stored.sealed_live = crypto.encrypt(live.data)
    if live.launch is not None:
        stored.sealed_launch = crypto.encrypt(live.launch)
    stored.save(update_fields=["live_condition", "live_error", "sealed_live", "sealed_launch"])
    if is_first:
        # The repo's first snapshot was taken before any of the log had been read.
        fill_in_positions(watch.run)


def validated(read: LiveFile, config: ConfigFile, rules: Rules) -> tuple[LiveFile, Side | None]:
    """Parse a read. Returns what to store of it, and its values if it is valid."""
    if read.condition != Condition.VALID:
        return read, None
    reading = live_reading(read.data, config, rules)
    if reading.side is None:
        return LiveFile(Condition.INVALID, error=reading.error), None
    return read, reading.side


def is_polled(config: ConfigFile, *, frozen: bool) -> bool:
    """A finished run's config is read only once, so that its drift status stays as it was."""
    return bool(config.path) and (not frozen or config.live_condition == Condition.UNREAD)


def last_valid_live(config: ConfigFile) -> bytes | None:
    sealed = ConfigFile.objects.values_list("sealed_live", flat=True).get(pk=config.pk)
    return crypto.decrypt(sealed) if sealed else None
