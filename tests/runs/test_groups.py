"""A pattern's group: its limits, its other paths, and scans on the follower's connection."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict

import pytest
from celery import current_app
from django import db
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from paramiko import sftp

from configsync.due_reviews import due_run_ids
from configsync.reporting import drift_status
from runs import tasks
from runs.attaching import attach
from runs.creating import create_run
from runs.discovery import patterns
from runs.errors import TailboardError
from runs.groups import matching, service
from runs.hosts import follower as hosts_follower
from runs.hosts import grants, leases, registry
from runs.hosts.connections import open_files
from runs.hosts.models import Host
from runs.hosts.sharing import SharedConnection
from runs.models import Group, Run
from runs.remote.local import LocalFiles
from runs.remote.paramiko_link import ParamikoLink
from runs.remote.sftp import Session
from runs.spec import WatchSpec
from tests.stack.wait import until
from tests.support.factories import make_user
from tests.support.scenes import (
    CONFIG,
    scene,  # noqa: F401
)
from tests.support.ssh_home import home  # noqa: F401

ROWS = '{"step": 1, "loss": 2.5}\n{"step": 2, "loss": 1.5}\n'


class Sweep:
    """Runs in folders of their own. The config of `b` has drifted."""

    def __init__(self, scene):  # noqa: F811
        self.scene, self.root = scene, scene.folder / "sweep"
        scene.repo.commit({"train.yaml": CONFIG})
        self.repo = {"repo": str(scene.repo.folder), "repo_configs": ["train.yaml"]}

    def start(self, *names):
        for name in names:
            (folder := self.root / name).mkdir(parents=True)
            (folder / "m.jsonl").write_text(ROWS)
            (folder / "eval.csv").write_text("step,score\n1,5\n")
            (folder / "out.txt").write_text(f"This is {name}.\n")
            (folder / "c.yaml").write_text(CONFIG.replace("70", "30") if name == "b" else CONFIG)
        return self

    def spec(self, folder, pattern="*/m.jsonl"):
        return WatchSpec(
            [f"{self.root}/{pattern}", f"{folder}/eval.csv"],
            config=f"{folder}/c.yaml",
            output=f"{folder}/out.txt",
            heartbeat=f"{folder}/alive",
            **self.repo,
        )

    def watch(self, spec, host=None, actor=None):
        return attach("sweep", host or Host.objects.local(), spec, actor=actor or self.scene.admin)

    def states(self):
        self.scene.settle()
        return {run.name: drift_status.drift_json(run)["state"] for run in Run.objects.all()}

    def folders_used(self, name):
        run = Run.objects.get(name=name)
        logs = run.logs.filter(closed=False).values_list("path", flat=True)
        paths = [*logs, run.configs.get().path, run.output_path, run.heartbeat_path]
        assert len(paths) == 5
        return {path.removeprefix(f"{self.root}/").rpartition("/")[0] for path in paths}


@pytest.fixture
def sweep(scene):  # noqa: F811
    return Sweep(scene)


@pytest.fixture
def pod(db, home, sshd):  # noqa: F811
    return registry.add("pod", sshd.line, actor=None).host


def touch(folder, count, name="{}.jsonl"):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        (folder / name.format(number)).touch()


def test_a_full_path_in_one_matchs_folder_means_that_file_in_each_run(sweep):
    attached = sweep.start("a", "b").watch(sweep.spec(sweep.root / "a"))
    sweep.start("c")
    service.scan(attached.group.pk)

    assert sweep.states() == {"a": "in_sync", "b": "drifted", "c": "in_sync"}
    assert [sweep.folders_used(name) for name in "abc"] == [{"a"}, {"b"}, {"c"}]
    assert len(attached.warnings) == 4
    assert (
        f"{sweep.root}/a/c.yaml belongs to just one of the runs that the pattern matches. "
        "Tailboard will look for c.yaml in the folder of each run's log, so that each run uses "
        "its own file." in attached.warnings
    )


@pytest.mark.parametrize("folder", ["sweep/latest", "alias/a", "~/sweep/a"])
def test_so_does_a_path_that_reaches_the_folder_another_way(sweep, monkeypatch, folder):
    sweep.start("a", "b")
    (sweep.root / "latest").symlink_to("a")
    (sweep.root.parent / "alias").symlink_to("sweep")
    monkeypatch.setenv("HOME", str(sweep.root.parent))

    sweep.watch(sweep.spec(folder if "~" in folder else sweep.root.parent / folder))

    assert sweep.states() == {"a": "in_sync", "b": "drifted"}
    assert sweep.folders_used("b") == {"b"}


def test_a_path_in_no_matchs_folder_is_shared_and_the_reply_says_so(sweep):
    (shared := sweep.start("a", "b").root / "configs").mkdir()

    attached = sweep.watch(WatchSpec([f"{sweep.root}/*/m.jsonl"], config=f"{shared}/c.yaml"))

    assert {run.configs.get().path for run in attached.runs} == {f"{shared}/c.yaml"}
    assert "All runs of this group will share the one file" in attached.warnings[0]


def test_a_path_is_corrected_when_its_folder_matches_only_later(sweep):
    attached = sweep.start("b").watch(sweep.spec(sweep.root / "a"))

    sweep.start("a")
    service.scan(attached.group.pk)

    assert sweep.states() == {"a": "in_sync", "b": "drifted"}
    assert [sweep.folders_used(name) for name in "ab"] == [{"a"}, {"b"}]


@pytest.mark.parametrize("activity", ["active", "finished"])
def test_a_group_that_release_0_1_0_stored_with_a_full_path_is_corrected(sweep, activity):
    spec = sweep.start("a", "b").spec(sweep.root / "a")
    host, admin = Host.objects.local(), sweep.scene.admin
    group = Group.objects.create(name="sweep", host=host, owner=admin, spec=asdict(spec))
    for name in "ab":
        logs = [f"{sweep.root}/{name}/m.jsonl", spec.logs[1]]
        run = create_run(name, host, WatchSpec(**asdict(spec) | {"logs": logs}), actor=admin)
        group.matches.create(path=logs[0], run=run)
    Run.objects.update(group=group)
    assert sweep.states() == {"a": "in_sync", "b": "in_sync"}
    Run.objects.update(activity=activity)
    own_config = Run.objects.get(name="a").configs.get()

    tasks.correct_group_paths()

    assert sweep.states() == {"a": "in_sync", "b": "drifted"}
    assert [sweep.folders_used(name) for name in "ab"] == [{"a"}, {"b"}]
    assert Run.objects.get(name="a").configs.get() == own_config
    assert [log.rows for log in Run.objects.get(name="b").logs.all()] == [2, 1, 1]
    assert service.get_group("sweep").spec["config"] == "c.yaml"


def test_an_operators_corrected_paths_stay_within_the_grant(sweep):
    operator = make_user("operator")
    grants.grant(operator, Host.objects.local(), str(sweep.root), actor=sweep.scene.admin)
    spec = WatchSpec([f"{sweep.root}/*/m.jsonl"], output=f"{sweep.root}/a/own/out.txt")
    attached = sweep.start("b").watch(spec, actor=operator)
    (sweep.root / "b/own").symlink_to(sweep.scene.folder)
    (sweep.scene.folder / "out.txt").write_text("private\n")

    sweep.start("a")
    service.scan(attached.group.pk)
    sweep.scene.poll(2)

    run = Run.objects.get(name="b")
    assert run.output_path == f"{sweep.root}/b/own/out.txt"
    assert "outside" in run.output.error and not run.output_lines.exists()


def test_a_moving_latest_link_doubles_no_run(sweep):
    (sweep.start("a").root / "latest").symlink_to("a")
    group = sweep.watch(WatchSpec([f"{sweep.root}/*/m.jsonl"])).group
    (sweep.start("b").root / "latest").unlink()
    (sweep.root / "latest").symlink_to("b")

    service.scan(group.pk)

    assert sorted(Run.objects.values_list("name", flat=True)) == ["a", "b"]


def test_a_pattern_past_the_limit_is_refused_before_its_folder_is_listed_whole(
    sweep, pod, monkeypatch
):
    touch(sweep.root, 10_000)
    requests, send = [], Session.send
    monkeypatch.setattr(Session, "send", lambda *given: requests.extend(given[1]) or send(*given))

    with pytest.raises(TailboardError, match="matches over 2,000 logs; make it narrower"):
        sweep.watch(WatchSpec([f"{sweep.root}/*.jsonl"]), host=pod)

    assert not Run.objects.exists() and not Group.objects.exists()
    # OpenSSH lists 100 names a request.
    assert 20 < [kind for kind, _ in requests].count(sftp.CMD_READDIR) < 40


def test_matches_that_there_was_no_time_to_add_are_added_by_the_next_scans(sweep, monkeypatch):
    monkeypatch.setattr(service, "_ADDING_SECONDS", -1)
    touch(sweep.root, 3)

    attached = sweep.watch(WatchSpec([f"{sweep.root}/*.jsonl"]))

    assert [run.name for run in attached.runs] == ["0"]
    assert attached.warnings == ["Tailboard is still adding the last 2 of the matches."]
    assert attached.group.scan_after and not attached.group.error
    for names in (["0", "1"], ["0", "1", "2"], ["0", "1", "2"]):
        service.scan(attached.group.pk)
        assert sorted(Run.objects.values_list("name", flat=True)) == names


def test_a_request_that_does_not_wait_leaves_the_rest_to_a_worker(sweep, monkeypatch, client):
    sent = []
    monkeypatch.setattr(service, "_FIRST_SECONDS", -1)
    monkeypatch.setattr(current_app, "send_task", lambda name, given, **_: sent.append(given))
    client.force_login(sweep.scene.admin)
    spec = asdict(sweep.start("a", "b", "c").spec("."))
    options = {name: spec[name] for name in ("logs", "config", "repo", "repo_configs")}
    body = {"name": "sweep", "host": "local", "wait": False, **options}

    reply = client.post("/api/v1/runs", body, content_type="application/json").json()

    assert ([run["name"] for run in reply["runs"]], reply["waiting"]) == (["a"], 2)
    assert "with 2 still to come" in client.get("/?group=sweep").text
    rest = sent[-1]
    sweep.scene.poll(2)
    assert due_run_ids() == []
    # A task may be delivered twice.
    for _ in range(2):
        tasks.add_matches(*rest)
    assert client.get("/api/v1/groups/sweep").json()["waiting"] == 0
    assert due_run_ids() == [Run.objects.get(name="a").pk]
    assert "still to come" not in client.get("/?group=sweep").text
    assert sweep.states() == {"a": "in_sync", "b": "drifted", "c": "in_sync"}


def test_more_matches_take_no_more_queries(sweep):
    def queries_to_add(*names):
        sweep.start(*names)
        with CaptureQueriesContext(db.connection) as queries:
            service.scan(group.pk)
        return len(queries)

    group = sweep.watch(sweep.start("a").spec(".")).group

    assert queries_to_add("b") == queries_to_add("c", "d", "e")
    assert [sweep.folders_used(name) for name in "abcde"] == [{name} for name in "abcde"]


def test_a_name_that_is_taken_meanwhile_leaves_its_batch_to_the_next_scan(sweep, monkeypatch):
    create_run("b", Host.objects.local(), WatchSpec(["/b.jsonl"]), actor=None)
    with monkeypatch.context() as patch:
        patch.setattr(matching, "free_names", lambda group, labels: labels)
        group = sweep.watch(sweep.start("a", "b").spec(".")).group
    assert "already a run named 'b'" in group.error and not group.runs.exists()

    service.scan(group.pk)

    assert sorted(group.runs.values_list("name", flat=True)) == ["a", "sweep-b"]


def test_the_status_of_all_runs_is_each_runs_own_and_takes_no_more_queries(sweep, client):
    def status_and_queries():
        sweep.states()
        client.get("/api/v1/status")
        with CaptureQueriesContext(db.connection) as queries:
            return client.get("/api/v1/status").json()["items"], len(queries)

    client.force_login(sweep.scene.admin)
    group = sweep.watch(sweep.start("a", "b").spec(".")).group
    _, few = status_and_queries()
    sweep.start("c", "d", "e")
    (sweep.root / "d" / "c.yaml").write_text(CONFIG.replace("70", "50"))
    service.scan(group.pk)

    runs, many = status_and_queries()

    assert many == few
    assert [len(run["drift"]["changes"]) for run in runs] == [1, 1, 0, 0, 0]
    assert runs == [client.get(f"/api/v1/runs/{run['name']}").json() for run in runs]


def test_more_logs_than_one_run_can_have_are_refused_before_any_is_added(sweep):
    touch(sweep.root / "a", 101)

    with pytest.raises(TailboardError, match="101 logs of one run"):
        sweep.watch(WatchSpec([f"{sweep.root}/*/*.jsonl"]))

    assert not Run.objects.exists() and not Group.objects.exists()


@pytest.mark.parametrize("replaced", [False, True])
def test_a_pattern_that_grows_past_the_limit_adds_none_of_the_new_matches(
    sweep, monkeypatch, replaced
):
    monkeypatch.setattr(patterns, "MAX_MATCHES", 4)
    touch(sweep.root, 2)
    group = sweep.watch(WatchSpec([f"{sweep.root}/*.jsonl"])).group
    touch(sweep.root, 3, "new{}.jsonl")
    if replaced:
        (sweep.root / "0.jsonl").unlink()

    service.scan(group.pk)

    assert Run.objects.count() == 2
    assert "matches over 4 logs" in service.get_group("sweep").error


def test_a_followers_scans_find_new_matches_without_signing_in_again(
    transactional_db, sweep, pod, monkeypatch
):
    def send_task(name, arguments, **options):
        if name == tasks.add_matches.name:
            tasks.add_matches(*json.loads(json.dumps(arguments)))

    def follow():
        with closing(db.connection):
            hosts_follower.follow(pod.pk)

    monkeypatch.setattr(current_app, "send_task", send_task)
    follower = threading.Thread(target=follow)
    follower.start()
    try:
        until(lambda: Host.objects.get(pk=pod.pk).is_current)
        sweep.watch(sweep.spec(sweep.root / "a"), host=pod)
        sign_ins, connect = [], ParamikoLink.connect
        monkeypatch.setattr(
            ParamikoLink, "connect", lambda *given: sign_ins.append(1) or connect(*given)
        )
        for name in "ab":
            sweep.start(name)
            Group.objects.update(scan_after=timezone.now())
            assert service.claim_due() == []
            until(Run.objects.filter(name=name, logs__rows=2).exists)
    finally:
        leases.revoke(Host.objects.all())
        follower.join()

    assert sign_ins == []
    assert sweep.folders_used("b") == {"b"}


def test_polls_go_on_while_a_large_folder_is_being_listed(sweep, pod):
    touch(sweep.root, 1000)
    with closing(open_files(pod)) as files:
        shared, names, polls = SharedConnection(lambda: files), [], 0
        for batch in shared.borrow().entry_batches(str(sweep.root)):
            names += batch
            with shared.for_poll():
                polls += files.read(f"{sweep.root}/0.jsonl", 1) == b""

    # The three round trips ask for 2, 4 and 8 times 100 names.
    assert len({entry.name for entry in names}) == len(names) == 1000 and polls == 3


def test_a_watcher_that_waits_for_its_host_holds_up_no_watcher_of_another(db):
    frozen, healthy = SharedConnection(LocalFiles), SharedConnection(LocalFiles)

    with ThreadPoolExecutor() as pool, frozen._in_use:
        pool.submit(frozen.borrow().resolve, "/")
        until(frozen._queue.locked)

        assert pool.submit(healthy.borrow().resolve, "/").result(timeout=30) == "/"


def test_a_waiting_poll_comes_before_a_jobs_next_call(db):
    shared, order = SharedConnection(list), []

    def poll():
        with shared.for_poll():
            order.append("poll")

    with shared.for_job():
        (poller := threading.Thread(target=poll)).start()
        until(shared._queue.locked)
        order.append("job")
    with shared.for_job():
        order.append("job")
    poller.join()

    assert order == ["job", "poll", "job"]
