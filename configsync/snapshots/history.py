"""A run's snapshots, and what differs between any two."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import OuterRef, QuerySet, Subquery

from configsync.comparison.drift import Change, differences
from configsync.comparison.masking import DiffLine, line_diff
from configsync.comparison.rules import Rules
from configsync.comparison.sides import Side
from configsync.models import Condition, Snapshot, Watch
from configsync.run_rules import rules_for
from configsync.snapshots.load import of_snapshot
from configsync.snapshots.timing import when
from runs.errors import NotFound, TailboardError
from runs.models import Run


@dataclass(frozen=True, slots=True)
class Entry:
    snapshot: Snapshot
    # The previous valid snapshot of the same side.
    previous_id: int | None
    # Each change's `repo` is the old value, and its `live` the new.
    changes: list[Change]

    @property
    def when(self) -> str:
        return when(self.snapshot)


@dataclass(frozen=True, slots=True)
class FileDiff:
    name: str
    lines: list[DiffLine]


@dataclass(frozen=True, slots=True)
class Difference:
    old: Snapshot
    new: Snapshot
    changes: list[Change]
    files: list[FileDiff]


def snapshots_of(run: Run) -> QuerySet[Snapshot]:
    """All of the run's snapshots, newest first, including those of retired configs."""
    earlier = Snapshot.objects.filter(
        config=OuterRef("config"),
        side=OuterRef("side"),
        condition=Condition.VALID,
        id__lt=OuterRef("id"),
    )
    previous = Subquery(earlier.order_by("-id").values("id")[:1])
    return _with_files().filter(config__run=run).annotate(previous_id=previous).order_by("-id")


def entries(snapshots: Iterable[Snapshot], rules: Rules) -> list[Entry]:
    """Give each snapshot from `snapshots_of` its changes since the previous one."""
    pairs = [(each, each.previous_id) for each in snapshots]  # type: ignore[attr-defined]
    known = {each.pk: each for each, _ in pairs}
    known |= Snapshot.objects.in_bulk({before for _, before in pairs} - known.keys() - {None})
    sides = {snapshot_id: of_snapshot(each, rules) for snapshot_id, each in known.items()}
    return [
        Entry(each, before, _changes(sides.get(before), sides[each.pk], rules))
        for each, before in pairs
    ]


def get_snapshot(snapshot_id: int) -> Snapshot:
    if (snapshot := _with_files().filter(pk=snapshot_id).first()) is None:
        raise NotFound(f"There is no snapshot {snapshot_id}.")
    return snapshot


def latest_of(run: Run) -> Snapshot:
    """The latest valid snapshot of the run's first config, from the host if there is one."""
    valid = _with_files().filter(config__in=run.configs.all(), condition=Condition.VALID)
    if (snapshot := valid.order_by("config", "side", "-id").first()) is None:
        raise TailboardError(f"{run.name} has no config to compare.")
    return snapshot


def difference(old: Snapshot, new: Snapshot) -> Difference:
    """The snapshots may be of either side, and of two runs."""
    rules = shared_rules([new.config.run, old.config.run])
    before, after = of_snapshot(old, rules), of_snapshot(new, rules)
    if before is None or after is None:
        broken = old if before is None else new
        raise TailboardError(
            f"The file was missing or not valid in snapshot {broken.pk}. Choose another snapshot."
        )
    return Difference(old, new, _changes(before, after, rules), file_diffs(before, after, rules))


def file_diffs(old: Side, new: Side, rules: Rules) -> list[FileDiff]:
    """Diff each layer if both sides have the same layers, and otherwise only the top ones."""
    rules = rules.with_secrets([*old.secret_keys, *new.secret_keys])
    alike = [each.filename for each in old.layers] == [each.filename for each in new.layers]
    pairs = (
        zip(old.layers, new.layers, strict=True) if alike else [(old.layers[-1], new.layers[-1])]
    )
    return [FileDiff(b.filename, line_diff(a, b, rules)) for a, b in pairs if a.data != b.data]


def shared_rules(runs: list[Run]) -> Rules:
    """The first run's rules. A key that is secret in one run is hidden in all of them."""
    watches = {each.run_id: each for each in Watch.objects.filter(run__in=runs)}
    secrets = [pattern for watch in watches.values() for pattern in watch.kept_secrets]
    first = watches[runs[0].pk]
    first.kept_secrets = sorted(set(secrets))
    return rules_for(first)


def _changes(old: Side | None, new: Side | None, rules: Rules) -> list[Change]:
    return list(differences(old, new, rules)) if old and new else []


def _with_files() -> QuerySet[Snapshot]:
    unused = ["sealed_live", "sealed_repo", "sealed_launch", "verdict"]
    return Snapshot.objects.select_related("config__run").defer(*(f"config__{f}" for f in unused))
