"""A run's rules and the two sides of its configs, for evidence and pushes."""

from dataclasses import dataclass

from configsync import run_rules
from configsync.comparison.rules import Rules
from configsync.comparison.sides import Side
from configsync.formats import MAX_BYTES
from configsync.models import Condition, ConfigFile, SideName, Snapshot, Watch
from configsync.snapshots import store
from configsync.snapshots.load import Reading, live_reading, read_live, read_repo
from runs.errors import NotFound
from runs.models import Run
from runs.remote.files import FileMissing, Files


@dataclass(frozen=True, slots=True)
class Sides:
    rules: Rules
    repo_reading: Reading
    live_reading: Reading
    # The latest snapshot of the live side.
    live_snapshot: Snapshot | None

    @property
    def repo(self) -> Side | None:
        return self.repo_reading.side

    @property
    def live(self) -> Side | None:
        return self.live_reading.side

    @property
    def live_data(self) -> bytes:
        return self.live.layers[0].data if self.live else b""

    @property
    def layers(self) -> list[tuple[str, bytes]]:
        return [(each.filename, each.data) for each in self.repo.layers] if self.repo else []

    @property
    def problem(self) -> str:
        """Why a side has no values although it was read. Empty if there is no such problem."""
        return self.live_reading.error or self.repo_reading.error


def rules_of(run: Run) -> Rules:
    watch = Watch.objects.filter(run=run).select_related("run").first()
    return run_rules.rules_for(watch) if watch else Rules()


def current(config: ConfigFile) -> Sides:
    """Both sides as last stored."""
    return _sides(config, None)


def fresh(config: ConfigFile, files: Files) -> Sides:
    """The live side as it is now, and the repo side as last stored.

    Raises `FileError` if the live file exists but cannot be read.
    """
    if not config.path:
        return current(config)
    try:
        return _sides(config, files.read(config.path, MAX_BYTES + 1))
    except FileMissing as error:
        return _sides(config, Reading(Condition.MISSING, error=str(error)))


def _sides(config: ConfigFile, live: bytes | Reading | None) -> Sides:
    stored = ConfigFile.objects.select_related("run__watch").filter(pk=config.pk).first()
    if stored is None:
        raise NotFound(f"The run no longer watches {config.name}.")
    watch = stored.run.watch
    rules = run_rules.rules_for(watch)
    if isinstance(live, bytes):
        live = live_reading(live, stored, rules)
    return Sides(
        rules,
        read_repo(watch, stored, rules),
        live or read_live(stored, rules),
        store.latest(stored, SideName.LIVE),
    )
