"""A pipe in place of one watched file leaves its host connected, and its other files read."""

import os
from contextlib import closing

import pytest

from runs.hosts.models import Host
from runs.tailing.manage_logs import add_log
from tests.support.factories import make_run
from tests.support.polling import Poller


@pytest.mark.parametrize("over_ssh", [False, True])
def test_a_log_replaced_by_a_pipe_stops_no_other_log(db, request, tmp_path, over_ssh):
    host = request.getfixturevalue("pod") if over_ssh else Host.objects.local()
    runs = {name: make_run(name, host=host) for name in ("piped", "other")}
    for name, run in runs.items():
        (tmp_path / name).write_text('{"step": 1, "loss": 2}\n')
        add_log(run, str(tmp_path / name))
    with closing(Poller(host)) as poller:
        poller.poll()
        (tmp_path / "piped").unlink()
        os.mkfifo(tmp_path / "piped")
        with (tmp_path / "other").open("a") as log:
            log.write('{"step": 2, "loss": 1}\n')

        poller.poll()

    host.refresh_from_db()
    assert (host.connection, host.watcher_errors) == ("connected", {})
    assert "is a pipe" in runs["piped"].logs.get().error
    assert runs["other"].logs.get().rows == 2
