"""Takes a snapshot of a side whenever its values have changed."""

from configsync.comparison.drift import differences
from configsync.comparison.rules import Rules
from configsync.comparison.sides import Side
from configsync.drift.moments import Mark, Moment, live_moment, repo_moment
from configsync.drift.readings import Reading, of_snapshot
from configsync.models import Condition, ConfigFile, Place, Snapshot, Watch
from configsync.repos.copies import RepoCopy, seal_tree
from runs.series.rows import Position


def latest(config: ConfigFile, side: str, *, valid: bool = False) -> Snapshot | None:
    snapshots = config.snapshots.filter(side=side)
    return (snapshots.filter(condition=Condition.VALID) if valid else snapshots).last()


def record_repo_side(watch: Watch, config: ConfigFile, reading: Reading, rules: Rules) -> None:
    last = latest(config, Place.REPO)
    if not _is_news(reading, last, rules):
        return
    snapshot = _snapshot(config, Place.REPO, reading, last, rules)
    if commit := RepoCopy.unseal(config.sealed_repo).commit:
        snapshot.commit, snapshot.committed_at = commit.id, commit.at
        snapshot.author, snapshot.subject = commit.author, commit.subject
    # A branch that is reset to an old commit says nothing of when that happened.
    is_new = last and snapshot.committed_at and snapshot.committed_at > last.taken_at
    _save(snapshot, repo_moment(watch, snapshot.committed_at if is_new else None))


def record_live_side(
    config: ConfigFile, reading: Reading, rules: Rules, moment: Moment | None
) -> None:
    """With no moment, new rules have uncovered a change made some time since the last snapshot."""
    last = latest(config, Place.LIVE)
    if _is_news(reading, last, rules):
        earliest = Mark(last.taken_at, Position.from_json(last.position)) if last else None
        snapshot = _snapshot(config, Place.LIVE, reading, last, rules)
        _save(snapshot, moment or live_moment(config.run, earliest))


def _is_news(reading: Reading, last: Snapshot | None, rules: Rules) -> bool:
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
        snapshot.changed_keys = _changed(last, reading.side, rules)
    return snapshot


def _changed(last: Snapshot | None, side: Side, rules: Rules) -> list[str]:
    before = of_snapshot(last, rules) if last else None
    return [change.key for change in differences(before, side, rules)] if before else []


def _save(snapshot: Snapshot, moment: Moment) -> None:
    snapshot.taken_at, snapshot.placed = moment.latest.at, moment.placed
    snapshot.position, snapshot.step = moment.latest.position.to_json(), moment.latest.position.step
    if moment.earliest and not snapshot.first:
        snapshot.earliest_at = moment.earliest.at
        snapshot.earliest_position = moment.earliest.position.to_json()
        snapshot.earliest_step = moment.earliest.position.step
    snapshot.save()
