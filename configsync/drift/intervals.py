"""Opens and closes the intervals in which keys drift, and traces each back to its start."""

from collections.abc import Iterator
from itertools import tee

from configsync.comparison.rules import Rules
from configsync.comparison.sides import Side, same
from configsync.drift.attribution import attribute_change
from configsync.models import Condition, ConfigFile, Drift, SideName, Snapshot
from configsync.repos.copies import RepoCopy
from configsync.repos.reader import Commit
from configsync.snapshots.load import meaning, of_snapshot, repo_reading
from runs import records

_TRACED_SNAPSHOTS = 50
_ATTRIBUTION = ["agreed", "mover", "commit", "uncommitted"]


def update(config: ConfigFile, keys: list[str], repo: Side, live: Side, rules: Rules) -> None:
    """Bring the config's `Drift` rows up to date. `keys` are the keys that differ now."""
    drifting = set(keys)
    known = {drift.key: drift for drift in config.drifts.filter(closed=None)}
    ended = [drift for key, drift in known.items() if key not in drifting]
    if ended:
        _end(config, ended, repo, live)
    if not keys:
        return
    new = _trace_to_start(config, [key for key in keys if key not in known], rules)
    continued = [drift for key, drift in known.items() if key in drifting]
    before = {drift.key: _attribution(drift) for drift in continued}
    _attribute(config, new + continued, repo, live, rules)
    Drift.objects.bulk_create(new, batch_size=1000)
    changed = [drift for drift in continued if _attribution(drift) != before[drift.key]]
    Drift.objects.bulk_update(changed, _ATTRIBUTION, batch_size=1000)


def _attribution(drift: Drift) -> list[object]:
    return [getattr(drift, name) for name in _ATTRIBUTION]


def _end(config: ConfigFile, drifts: list[Drift], repo: Side, live: Side) -> None:
    fixed = [drift.pk for drift in drifts if same(repo.get(drift.key), live.get(drift.key))]
    ended = Drift.objects.filter(pk__in=[drift.pk for drift in drifts])
    ended.filter(pk__in=fixed).update(closed=config.snapshots.last())
    # The other keys still differ, but the rules no longer count that as drift.
    ended.exclude(pk__in=fixed).delete()


def _trace_to_start(config: ConfigFile, keys: list[str], rules: Rules) -> list[Drift]:
    """Walk back through the snapshots, for each key until the sides agreed on it."""
    drifts = [Drift(config=config, key=key, at_least=True) for key in keys]
    untraced = drifts
    for index, (snapshot, repo, live) in enumerate(_past_sides(config, rules) if keys else ()):
        for drift in untraced:
            if index and same(repo.get(drift.key), live.get(drift.key)):
                drift.agreed, drift.at_least = meaning(repo, drift.key), False
            else:
                drift.opened = snapshot
        if not (untraced := [drift for drift in untraced if drift.at_least]):
            break
    return drifts


def _past_sides(config: ConfigFile, rules: Rules) -> Iterator[tuple[Snapshot, Side, Side]]:
    """Yield each snapshot with both sides as they were just after it, newest first."""
    valid = config.snapshots.filter(condition=Condition.VALID).order_by("-id")
    repos = list(valid.filter(side=SideName.REPO)[:_TRACED_SNAPSHOTS])
    lives = list(valid.filter(side=SideName.LIVE)[:_TRACED_SNAPSHOTS])
    while repos and lives:
        repo, live = of_snapshot(repos[0], rules), of_snapshot(lives[0], rules)
        if repo is None or live is None:
            return
        yield (repos if repos[0].pk > lives[0].pk else lives).pop(0), repo, live


def _attribute(
    config: ConfigFile, drifts: list[Drift], repo: Side, live: Side, rules: Rules
) -> None:
    copy = RepoCopy.unseal(config.sealed_repo)
    edited = repo_reading(copy.edited, config, rules).side if copy.edited else None
    readings = ((commit, repo_reading(files, config, rules).side) for commit, files in copy.past)
    for drift, past in zip(drifts, tee(readings, len(drifts)), strict=True):
        key = drift.key
        values = ((commit, meaning(side, key)) for commit, side in past if side)
        cause = attribute_change(meaning(repo, key), meaning(live, key), drift.agreed, values)
        drift.agreed, drift.mover = cause.agreed, cause.mover
        drift.commit = records.dump(Commit, cause.commit) if cause.commit else None
        drift.uncommitted = edited is not None and same(edited.get(key), live.get(key))
