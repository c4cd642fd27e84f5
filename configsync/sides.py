"""A run's rules and the two sides of its configs, for evidence and pushes."""

from dataclasses import dataclass

from configsync import rulebook
from configsync.comparison.rules import Rules
from configsync.comparison.sides import Side
from configsync.drift import recording
from configsync.drift.readings import Reading, live_reading, read_live, read_repo
from configsync.formats import MAX_BYTES
from configsync.models import Condition, ConfigFile, Place, Snapshot, Watch
from configsync.repos.syncing import sync_repo
from runs.models import Run
from runs.remote.files import FileMissing, Files


@dataclass(frozen=True, slots=True)
class Sides:
    rules: Rules
    repo_reading: Reading
    live_reading: Reading
    # The latest of each side.
    repo_snapshot: Snapshot | None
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
        """Why a side that was read is absent."""
        return self.live_reading.error or self.repo_reading.error


def rules_of(run: Run) -> Rules:
    watch = Watch.objects.filter(run=run).select_related("run").first()
    return rulebook.rules_for(watch) if watch else Rules()


def current(config: ConfigFile) -> Sides:
    """Both sides as last stored."""
    return _sides(config, None)


def fresh(config: ConfigFile, files: Files) -> Sides:
    """Both sides as they are now. A live file that is there and unreadable raises."""
    repo = Watch.objects.select_related("repo").get(run=config.run_id).repo
    if repo is not None:
        sync_repo(repo, also=config.run)
    if not config.path:
        return current(config)
    try:
        return _sides(config, files.read(config.path, MAX_BYTES + 1))
    except FileMissing as error:
        return _sides(config, Reading(Condition.MISSING, error=str(error)))


def _sides(config: ConfigFile, live: bytes | Reading | None) -> Sides:
    stored = ConfigFile.objects.select_related("run__watch").get(pk=config.pk)
    watch = stored.run.watch
    rules = rulebook.rules_for(watch)
    if isinstance(live, bytes):
        live = live_reading(live, stored.path, rules)
    return Sides(
        rules,
        read_repo(watch, stored, rules),
        live or read_live(stored, rules),
        recording.latest(stored, Place.REPO),
        recording.latest(stored, Place.LIVE),
    )
