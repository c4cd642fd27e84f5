"""While a trainer writes, every part of the stack fails again and again. No row may suffer."""

import json
import random
import signal
import threading
from contextlib import suppress

import psutil
import psycopg
import pytest
import redis

from dashboard.data_folder import DataFolder
from dashboard.environment import embedded_database_url
from runs.tailing.backfill import SLICE_BYTES
from tests.stack.wait import until

pytestmark = pytest.mark.e2e

ROUNDS = 2


class Trainer(threading.Thread):
    """Writes rows in pieces that end anywhere, and on request enough of them for a backfill."""

    def __init__(self, path):
        super().__init__(daemon=True)
        self.path, self.rows = path, []
        self.burst, self.done = threading.Event(), threading.Event()
        self._random = random.Random(0)

    def run(self):
        unwritten = b""
        with self.path.open("ab", buffering=0) as log:
            while not self.done.wait(0.05):
                unwritten += b"".join(self._row() for _ in range(self._rows_due()))
                cut = len(unwritten) - self._random.randrange(40)
                log.write(unwritten[:cut])
                unwritten = unwritten[cut:]
            log.write(unwritten)

    def _rows_due(self):
        if not self.burst.is_set():
            return 1
        self.burst.clear()
        return 2 * SLICE_BYTES // 1000

    def _row(self):
        self.rows.append({"step": len(self.rows), "loss": self._random.random()})
        return json.dumps({**self.rows[-1], "sample": "x" * 1000}).encode() + b"\n"


def kill(process):
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            each.kill()


@pytest.mark.timeout(1500)
def test_the_export_equals_the_file_after_many_faults(make_instance, sshd, tmp_path):
    instance, trainer = make_instance(mail=False), Trainer(tmp_path / "losses.jsonl")
    folder = DataFolder(instance.data)
    instance.cli("host", "add", "pod", sshd.line, "--trust", sshd.fingerprint)
    instance.cli("watch", "run", "--host", "pod", "--log", trainer.path)

    def log_has(condition):
        with (
            suppress(psycopg.OperationalError),
            psycopg.connect(embedded_database_url(folder)) as db,
        ):
            return db.execute(f"SELECT {condition} FROM tailing_log").fetchone()[0]

    def flush_redis():
        with redis.Redis(unix_socket_path=str(folder.sockets("redis") / "redis.sock")) as broker:
            broker.flushall()

    faults = [
        lambda: kill(instance.child("follow")),
        lambda: kill(instance.child("backfill")),
        *[lambda: instance.child("postgres").send_signal(signal.SIGQUIT)] * 2,
        *[flush_redis, sshd.drop_connections] * 2,
    ]
    trainer.start()
    try:
        for round_number in range(ROUNDS):
            for fault in random.Random(round_number).sample(faults, len(faults)):
                # Every other round, the faults strike during a backfill.
                if round_number % 2:
                    goal = len(trainer.rows) + 500
                    trainer.burst.set()
                    until(
                        lambda goal=goal: log_has(f"rows > {goal} OR backfill_until > now()"), 180
                    )
                fault()
                written = len(trainer.rows)
                until(lambda written=written: log_has(f"rows > {written} AND caught_up"), 180)
    finally:
        trainer.done.set()
        trainer.join()

    until(lambda: log_has(f"rows >= {len(trainer.rows)}") and instance.is_healthy(), 180)
    export = instance.cli("export", "run", "--format", "jsonl").stdout
    assert [json.loads(line) for line in export.splitlines()] == trainer.rows
    assert instance.api.get("/runs/run").json()["bad_rows"] == 0
