"""An operator's files are read and written only within the grant that they were added under."""

from contextlib import closing
from importlib import import_module

import pytest
from django.apps import apps

from configsync import sources
from configsync.pushes import approvals
from configsync.pushes.proposals import Intent
from configsync.reporting import drift_status
from runs import editing
from runs.accounts.models import Grant
from runs.attaching import attach
from runs.errors import Forbidden, TailboardError
from runs.groups import service
from runs.hosts import grants
from runs.hosts.connections import connect
from runs.hosts.models import Host
from runs.logs.tail import PATIENCE_POLLS
from runs.models import Run
from runs.remote.files import FileError, Read, Span
from runs.remote.local import LocalFiles
from runs.remote.restricted import read_within
from runs.remote.sftp import Session
from runs.spec import WatchSpec
from runs.tailing import manage_logs, rereading
from runs.tailing.backfill import backfill
from tests.support.factories import make_user
from tests.support.polling import Poller, exported, json_rows
from tests.support.pushing import approved, ssh_host
from tests.support.repos import GitRepo
from tests.support.ssh_home import home  # noqa: F401

REFUSAL = "because a link leads it outside"


class Team:
    """An operator with a granted folder, and a private folder with files of the same names."""

    def __init__(self, root, host):
        self.root, self.host = root, host
        self.admin, self.operator = make_user("admin"), make_user("operator")
        self.folder, self.private = root / "team", root / "private"
        for folder, word, steps in [(self.folder, "own", [1]), (self.private, "private", [1, 99])]:
            folder.mkdir()
            (folder / "log.jsonl").write_bytes(json_rows(steps))
            (folder / "config.yaml").write_text(f"name: {word}\n")
            for name in ("out.txt", "beat"):
                (folder / name).write_text(f"{word}\n")
        self.grant = self.give(self.folder)

    def give(self, folder):
        return grants.grant(self.operator, self.host, str(folder), actor=self.admin)

    def watch(self, folder=None, *, actor=None, name="run", log="log.jsonl", **fields):
        folder = folder or self.folder
        names = {"config": "config.yaml", "output": "out.txt", "heartbeat": "beat"}
        paths = {field: str(folder / name) for field, name in names.items()}
        spec = WatchSpec([str(folder / log)], **paths | fields)
        return attach(name, self.host, spec, actor=actor or self.operator).runs[0]

    def link_out(self, *names):
        for name in names or ("log.jsonl", "config.yaml", "out.txt", "beat"):
            (self.folder / name).unlink(missing_ok=True)
            (self.folder / name).symlink_to(self.private / name)

    def poll(self):
        with closing(Poller(Host.objects.get(pk=self.host.pk))) as follower:
            for _ in range(PATIENCE_POLLS + 2):
                follower.poll()

    def errors(self, run):
        self.poll()
        run = Run.objects.get(pk=run.pk)
        config = run.configs.get()
        return [run.logs.first().error, config.live_error, run.output.error, run.heartbeat_error]

    def reads_everything(self, run):
        return self.errors(run) == [""] * 4 and bool(exported(run))

    def reads_nothing(self, run):
        return all(REFUSAL in error for error in self.errors(run))


@pytest.fixture
def team(db, tmp_path):
    return Team(tmp_path, Host.objects.local())


@pytest.fixture
def ssh_team(db, tmp_path, home, sshd):  # noqa: F811
    return Team(tmp_path, ssh_host(sshd))


@pytest.fixture(params=["team", "ssh_team"])
def each_team(request, db):
    return request.getfixturevalue(request.param)


def steps(run):
    return [row["step"] for row in exported(run)]


def test_files_that_become_links_out_of_the_grant_are_not_read(each_team, client):
    run = each_team.watch()
    assert each_team.reads_everything(run)

    each_team.link_out()

    assert each_team.reads_nothing(run)
    assert steps(run) == [1]
    assert [line.text for line in run.output_lines.all()] == ["own"]
    assert REFUSAL in drift_status.drift_json(Run.objects.get())["notes"][0]
    client.force_login(each_team.operator)
    assert "does not read " + run.heartbeat_path in client.get(run.get_absolute_url()).text


def test_a_link_within_the_grant_is_read_and_so_is_a_file_that_comes_back(each_team):
    run = each_team.watch()
    (each_team.folder / "beat").rename(each_team.folder / "real")
    each_team.link_out("beat")
    assert REFUSAL in each_team.errors(run)[3]

    (each_team.folder / "beat").unlink()
    (each_team.folder / "beat").symlink_to("real")

    assert each_team.reads_everything(run)


def test_a_granted_folder_that_becomes_a_link_grants_nothing_new(each_team):
    run = each_team.watch()
    each_team.folder.rename(each_team.root / "moved")
    each_team.folder.symlink_to(each_team.private)

    assert each_team.reads_nothing(run)
    with pytest.raises(Forbidden):
        each_team.watch(name="second")


def test_a_grant_on_a_link_works_and_follows_a_move_once_it_is_granted_again(each_team):
    grants.withdraw(each_team.operator, each_team.grant.pk, actor=each_team.admin)
    (link := each_team.root / "link").symlink_to(each_team.folder)
    each_team.give(link)
    run = each_team.watch(link)
    assert each_team.reads_everything(run)

    link.unlink()
    link.symlink_to(each_team.folder.rename(each_team.root / "moved"))
    assert each_team.reads_nothing(run)
    each_team.host.refresh_from_db()
    each_team.give(link)

    assert each_team.reads_everything(run)


def test_a_run_keeps_the_one_grant_that_it_was_added_under(team):
    team.give(team.private)
    run = team.watch()
    grants.withdraw(team.operator, team.grant.pk, actor=team.admin)
    assert team.reads_everything(run)

    team.link_out()

    assert team.reads_nothing(run)


def test_what_an_operator_adds_to_an_admins_run_is_restricted_and_the_rest_is_not(team):
    run = team.watch(team.private, actor=team.admin, config="", output="", heartbeat="")
    editing.edit(run, actor=team.admin, owner=team.operator)
    adders = {
        "log.jsonl": lambda path: manage_logs.attach_log(run, path, actor=team.operator),
        "config.yaml": lambda path: sources.add_config(
            run, path=path, layers=[], actor=team.operator
        ),
        "out.txt": lambda path: editing.edit(run, actor=team.operator, output_path=path),
        "beat": lambda path: editing.edit(run, actor=team.operator, heartbeat_path=path),
    }
    for name, add in adders.items():
        (own := team.folder / f"for-{name}").mkdir()
        add(str(own / name))
        (own / name).symlink_to(team.private / name)

    first_log, *others = team.errors(run)

    assert (first_log, steps(run)) == ("", [1, 99])
    assert all(REFUSAL in error for error in [*others, run.logs.last().error])


def test_a_patterns_matches_and_a_run_that_is_split_off_are_restricted(team):
    (team.folder / "log.jsonl").write_bytes(json_rows([1, 2, 3, 1]))
    paths = {"config": "config.yaml", "output": "out.txt", "heartbeat": "beat"}
    run = team.watch(log="lo*.jsonl", **paths)
    service.scan(run.group_id)
    team.poll()
    later = editing.split_off(run, "later", actor=team.operator)

    team.link_out()

    assert team.reads_nothing(later)


def test_a_backfill_and_a_new_reading_stay_within_the_grant(team):
    run = team.watch()
    team.poll()
    team.link_out()
    run.logs.update(backfill_path=str(team.folder / "log.jsonl"))

    backfill(run.logs.get().pk)

    assert steps(run) == [1]
    with pytest.raises(FileError, match=REFUSAL):
        rereading.reread(run.logs.get(), actor=team.operator)


def test_a_rotated_file_is_read_unless_it_is_a_link_out_of_the_grant(team):
    run, log = team.watch(), team.folder / "log.jsonl"
    team.poll()
    log.write_bytes(json_rows([1, 2]))
    log.rename(team.folder / "log.jsonl.2")
    (team.private / "log.jsonl.1").write_bytes(json_rows([99]))
    team.link_out("log.jsonl.1")
    log.write_bytes(json_rows([3]))

    assert REFUSAL in team.errors(run)[0]
    assert steps(run) == [1, 2]


@pytest.mark.parametrize("inside", [True, False])
def test_a_push_writes_through_a_link_only_within_the_grant(each_team, inside):
    team, repo = each_team, GitRepo(each_team.root / "repo")
    repo.commit({"config.yaml": "name: pushed\n"})
    source = {"repo": str(repo.folder), "repo_configs": ["config.yaml"]}
    team.watch(team.private, actor=team.admin, name="first", config="", **source)
    run = team.watch(**source)
    team.poll()
    push = approvals.request(run.configs.get(), Intent(), actor=team.operator)
    (folder := (team.folder if inside else team.private) / "other").mkdir()
    target = (team.folder / "config.yaml").rename(folder / "config.yaml")
    (team.folder / "config.yaml").symlink_to(target)

    push = approved(push)

    assert target.read_text() == ("name: pushed\n" if inside else "name: own\n")
    assert push.state == ("written" if inside else "failed")
    assert (REFUSAL in push.note) != inside
    assert list(folder.iterdir()) == [target]


def test_a_poll_gains_two_round_trips_for_an_operators_runs_and_none_for_an_admins(
    ssh_team, monkeypatch
):
    trips, exchange = [], Session._exchange
    monkeypatch.setattr(Session, "_exchange", lambda *given: trips.append(1) or exchange(*given))

    def trips_of_a_poll():
        with closing(Poller(ssh_team.host)) as follower:
            for _ in range(4):
                trips.clear()
                follower.poll()
        return len(trips)

    for number in range(5):
        ssh_team.watch(name=f"run-{number}", heartbeat="", output=f"{ssh_team.folder}/no/out")
    restricted = trips_of_a_poll()
    Run.objects.update(granted_folders={})

    assert restricted == trips_of_a_poll() + 2


def test_a_link_that_is_made_during_the_read_or_that_the_host_does_not_resolve_is_refused(team):
    class LinkedAfterResolving(LocalFiles):
        def read_many(self, reads):
            team.link_out("out.txt")
            return super().read_many(reads)

    read = Read(str(team.folder / "out.txt"), (Span(0, 100),))

    (result,) = read_within(LinkedAfterResolving(), [(read, [str(team.folder)])])

    assert "cannot tell whether the link" in str(result)


def test_the_data_folder_is_never_used_through_the_local_host(team, settings):
    settings.DATA_DIR = team.private
    run = team.watch(actor=team.admin)
    team.link_out()

    assert all("own data folder" in error for error in team.errors(run))
    with pytest.raises(TailboardError, match="own data folder"):
        team.watch(team.private, actor=team.admin, name="second")
    with connect(team.host) as files:
        for call in (files.entries, files.remove, lambda path: files.create(f"{path}/new", b"")):
            with pytest.raises(FileError, match="own data folder"):
                call(str(team.private))


def test_the_upgrade_restricts_what_operators_added_and_nothing_else(team):
    own = team.watch(heartbeat="")
    editing.edit(own, actor=team.admin, heartbeat_path=str(team.private / "beat"))
    editing.edit(own, actor=team.admin, name="renamed", owner=team.admin)
    given = team.watch(team.private, actor=team.admin, name="given")
    editing.edit(given, actor=team.admin, owner=team.operator)
    Grant.objects.all().delete()
    Run.objects.update(granted_folders={})

    import_module("runs.migrations.0002_granted_folders").restrict_operators_files(apps, None)

    assert team.reads_everything(own) and team.reads_everything(given)
    team.link_out()
    assert [REFUSAL in error for error in team.errors(own)] == [True, True, True, False]
