"""Random writers and two competing followers, against a list of the rows that were written."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from runs.logs.tail import PATIENCE_POLLS
from runs.remote.local import LocalFiles
from runs.tailing.log_watcher import LogWatcher
from runs.tailing.manage_logs import add_log
from tests.support.factories import make_run
from tests.support.polling import OpenFence, exported, handle, poll

# Each format's header, and its row.
FORMATS = {
    "jsonl": ("", '{{"step": {step}, "note": "損", "loss": {loss}}}\n'),
    "csv": ("step,note,loss\r\n", '{step},"a\n損",{loss}\r\n'),
    "text": ("", "step={step} note=損 loss={loss}\n"),
}
FOLLOWERS = st.sampled_from([0, 1])


class Tailing(RuleBasedStateMachine):
    def __init__(self, root, log_format):
        super().__init__()
        self.header, self.template = FORMATS[log_format]
        self.path = Path(tempfile.mkdtemp(dir=root)) / "train.log"
        self.run = make_run(self.path.parent.name)
        self.log = add_log(self.run, str(self.path))
        self.followers = [LogWatcher(self.run, OpenFence()) for _ in range(2)]
        self.in_flight = [None, None]
        self.written = []
        self.unwritten = b""
        self.rotations = 0

    def next_rows(self, count):
        steps = range(len(self.written), len(self.written) + count)
        rows = [{"step": step, "loss": step + 0.125} for step in steps]
        self.written += rows
        return "".join(self.template.format(**row) for row in rows).encode()

    def write(self, data):
        with self.path.open("ab") as file:
            file.write(data)

    def catch_up(self):
        self.finish_the_row()
        self.in_flight = [None, None]
        for _ in range(PATIENCE_POLLS + 3):
            poll(self.followers[0])

    @initialize()
    def begin(self):
        self.write(self.header.encode() + self.next_rows(1))
        self.catch_up()

    @rule(count=st.sampled_from([1, 2, 40]), held_back=st.integers(0, 30))
    def append(self, count, held_back):
        data = self.unwritten + self.next_rows(count)
        cut = max(0, len(data) - held_back)
        self.write(data[:cut])
        self.unwritten = data[cut:]

    @rule()
    def finish_the_row(self):
        self.write(self.unwritten)
        self.unwritten = b""

    @rule(which=FOLLOWERS)
    def show_zeros_for_a_moment(self, which):
        self.finish_the_row()
        before, rows = self.path.read_bytes(), self.next_rows(1)
        self.write(bytes(len(rows)))
        self.poll(which)
        self.path.write_bytes(before + rows)

    @rule()
    def rotate(self):
        self.finish_the_row()
        for number in range(self.rotations, 0, -1):
            Path(f"{self.path}.{number}").rename(f"{self.path}.{number + 1}")
        self.path.rename(f"{self.path}.1")
        self.rotations += 1
        self.write(self.header.encode() + self.next_rows(1))

    @rule(count=st.sampled_from([1, 60]))
    def overwrite(self, count):
        # Rows that are overwritten before anyone could read them are lost to any reader.
        self.catch_up()
        self.path.write_bytes(self.header.encode() + self.next_rows(count))
        self.catch_up()

    @rule()
    def put_a_copy_in_its_place(self):
        Path(shutil.copy(self.path, self.path.with_name("copy"))).replace(self.path)

    @rule(which=FOLLOWERS)
    def poll(self, which):
        self.in_flight[which] = None
        poll(self.followers[which])

    @rule(which=FOLLOWERS)
    def read_without_storing_yet(self, which):
        self.in_flight[which] = LocalFiles().read_many(self.followers[which].plan_reads())

    @precondition(lambda self: any(self.in_flight))
    @rule()
    def store_what_was_read_earlier(self):
        for follower, results in zip(self.followers, self.in_flight, strict=True):
            if results:
                handle(follower, results, LocalFiles())
        self.in_flight = [None, None]

    @rule(which=FOLLOWERS)
    def restart(self, which):
        self.followers[which], self.in_flight[which] = LogWatcher(self.run, OpenFence()), None

    @invariant()
    def no_more_is_stored_than_was_written(self):
        self.log.refresh_from_db()
        assert self.log.rows <= len(self.written)
        assert (self.log.bad_rows, self.log.bad_values, self.log.error) == (0, 0, "")

    def teardown(self):
        if self.written:
            self.catch_up()
        assert exported(self.run) == self.written


@pytest.mark.parametrize("log_format", FORMATS)
def test_every_row_is_stored_once_and_in_order(db, tmp_path, log_format):
    run_state_machine_as_test(
        lambda: Tailing(tmp_path, log_format),
        settings=settings(
            max_examples=15,
            stateful_step_count=25,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
