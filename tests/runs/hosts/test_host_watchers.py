import threading
from contextlib import closing

import pytest

from runs.hosts import follower, watchers
from runs.hosts.models import Host
from tests.stack.wait import until
from tests.support.polling import Followed, Poller, json_rows


class Recorder:
    events = None

    def __init__(self, fence):
        self.events.append("made")

    def load(self, host):
        self.events.append(f"loaded every {host.interval_seconds:g} s")

    def check(self, files):
        self.events.append(files.run("echo checked").output.strip())


class FailsOnce(Recorder):
    def check(self, files):
        if self.events.count("made") == 1:
            raise ValueError
        super().check(files)


class Slow(Recorder):
    folder = None

    def check(self, files):
        files.run(f"cd {self.folder}; touch started; until [ -e go ]; do sleep 0.05; done")


@pytest.fixture
def events(transactional_db, monkeypatch):
    monkeypatch.setattr(Recorder, "events", [])
    monkeypatch.setattr(watchers, "_LEAST_REST_SECONDS", 0.02)
    monkeypatch.setattr(watchers, "RETRY_SECONDS", 0)
    yield Recorder.events
    until(lambda: all(thread.name != "watcher" for thread in threading.enumerate()))


def test_a_watcher_stays_and_is_loaded_again_only_after_a_change(events, settings):
    settings.HOST_WATCHERS = [f"{__name__}.Recorder"]
    host = Host.objects.local()
    with closing(Poller(host)) as poller:
        poller.check_host()
        poller.check_host()
        Host.objects.update(interval_seconds=5)
        follower.refresh_host(host.pk)
        poller.check_host()

    assert events == [
        *["made", "loaded every 1 s", "checked", "checked"],
        *["loaded every 5 s", "checked"],
    ]


def test_a_resting_watcher_is_woken_by_a_change(events, settings):
    settings.HOST_WATCHERS = [f"{__name__}.Recorder"]
    host = Host.objects.local()
    with closing(Poller(host)) as poller:
        poller.poll()
        with watchers.running(poller.host_checks):
            until(lambda: "checked" in events)
            Host.objects.update(interval_seconds=5)
            follower.refresh_host(host.pk)
            poller.poll()
            until(lambda: events.count("checked") == 2)

    assert events[-2:] == ["loaded every 5 s", "checked"]


def test_a_watcher_that_fails_is_replaced(events, settings):
    settings.HOST_WATCHERS = [f"{__name__}.FailsOnce"]
    with closing(Poller(Host.objects.local())) as poller:
        poller.poll()
        with watchers.running(poller.host_checks):
            until(lambda: "checked" in events)

    assert events.count("made") == 2


def test_a_slow_command_delays_no_poll_and_no_other_watcher(
    events, settings, tmp_path, monkeypatch
):
    settings.HOST_WATCHERS = [f"{__name__}.Slow", f"{__name__}.Recorder"]
    monkeypatch.setattr(Slow, "folder", tmp_path)
    followed = Followed(tmp_path / "log.jsonl").write(json_rows([1])).poll()

    with watchers.running(followed.follower.host_checks):
        until(lambda: (tmp_path / "started").exists() and "checked" in events)
        in_use = followed.follower.shared._in_use.locked()
        followed.append(json_rows([2])).poll()
        (tmp_path / "go").touch()

    assert (in_use, followed.steps()) == (False, [1, 2])
