"""A log on the local disk, read by the real follower one poll at a time."""

import json

from runs.logs.tail import PATIENCE_POLLS
from runs.remote.local import LocalFiles
from runs.series import export
from runs.tailing.backfill import backfill
from runs.tailing.logs import add_log
from tests.factories import make_run
from tests.polling import Poller


def json_rows(steps, **values):
    """A line for each step, whose loss is a quarter of it."""
    rows = ({"step": step, "loss": step / 4, **values} for step in steps)
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def exported(run):
    return [json.loads(line) for line in b"".join(export.json_lines(run)).splitlines()]


class OpenFence:
    """Lets every follower write, so that only the cursor's own check keeps them apart."""

    def hold(self):
        pass


def poll(watcher):
    files = LocalFiles()
    watcher.take(files.read_many(watcher.wants()), files)


class Followed:
    def __init__(self, path, host=None, **options):
        self.path = path
        self.run = make_run(path.stem, host=host)
        self._log = add_log(self.run, str(path), **options)
        self.follower = Poller(self.run.host)

    @property
    def log(self):
        self._log.refresh_from_db()
        return self._log

    def append(self, data):
        with self.path.open("ab") as file:
            file.write(data)
        return self

    def write(self, data):
        self.path.write_bytes(data)
        return self

    def poll(self):
        self.follower.poll()
        assert self.follower._host.watcher_errors == {}
        return self

    def settle(self):
        """Poll for as long as the follower gives a doubtful file, and do any backfill."""
        for _ in range(PATIENCE_POLLS + 2):
            while self.poll().log.backfill_path:
                backfill(self.log.pk)
        return self

    def restart(self):
        self.follower.close()
        self.follower = Poller(self.run.host)
        return self

    def rows(self):
        return exported(self.run)

    def steps(self):
        return [row.get("step") for row in self.rows()]

    def segments(self):
        return list(self.log.segments.values_list("first_row", "cause"))

    def bad_lines(self):
        return [(bad.line, bad.reason) for bad in self.log.bad_lines.reverse()]
