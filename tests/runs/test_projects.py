"""Which project a run joins, and what moving, renaming and deleting do."""

from importlib import import_module

import pytest
from django.apps import apps

from configsync import sources
from configsync.models import Repo, Watch
from runs import attaching, editing, project_names, projects
from runs.alerts import incidents, subscriptions
from runs.alerts.backends import channels
from runs.alerts.models import Channel, Incident, Kind
from runs.audit.models import AuditEvent
from runs.errors import Conflict, Forbidden, TailboardError
from runs.groups import service
from runs.hosts.models import Host
from runs.models import Project, Run
from runs.spec import WatchSpec
from tests.support import alerting
from tests.support.entry_points import user, watch
from tests.support.factories import make_run
from tests.support.repos import GitRepo

ROW = '{"step": 1, "loss": 2.5}\n'


@pytest.fixture
def log(db, tmp_path):
    (tmp_path / "m.jsonl").write_text(ROW)
    return tmp_path / "m.jsonl"


@pytest.fixture
def chess(tmp_path):
    repo = GitRepo(tmp_path / "chess")
    repo.commit({"configs/a.yaml": "lr: 1\n"})
    return str(repo.folder)


@pytest.fixture
def api(client, db):
    client.force_login(user("admin"))

    def call(method, path, body=None):
        return getattr(client, method)(f"/api/v1{path}", body, content_type="application/json")

    return call


def placed():
    return dict(Run.objects.values_list("name", "project__name"))


def add_match(folder):
    folder.mkdir(parents=True)
    (folder / "metrics.jsonl").write_text(ROW)


@pytest.mark.parametrize(
    ("location", "name"),
    [
        ("git@github.com:team/chess.git", "chess"),
        ("server:chess", "chess"),
        ("https://github.com/team/chess/", "chess"),
        ("/home/me/chess/.git", "chess"),
        ("/home/me/.dot  files", "dot files"),
        ("/srv/a\tb", "a-b"),
        ("/srv/" + "x" * 300, "x" * 100),
        ("/", "default"),
    ],
)
def test_every_address_of_a_repo_gives_a_valid_name(location, name):
    assert project_names.of_repo(location) == name


@pytest.mark.parametrize("name", [" ", "a/b", "..", "a\0b", "x" * 101, "\ud800"])
def test_a_name_that_no_address_can_hold_is_refused(name):
    with pytest.raises(TailboardError, match="cannot name a project"):
        project_names.checked(name)


def test_a_run_joins_the_project_that_is_given_else_its_repos_else_the_default(log, chess):
    watch("given", log, repo=chess, project=" Big  nets", tags=["a", " a", "", "b"])
    watch("same", log, project="big NETS")
    watch("of-repo", log, repo=f"{chess}/configs")
    watch("plain", log)

    assert placed() == {
        "given": "Big nets",
        "same": "Big nets",
        "of-repo": "chess",
        "plain": "default",
    }
    assert Run.objects.get(name="given").tags == ["a", "b"]


def test_a_refused_run_leaves_no_project_and_an_empty_default_is_not_listed(log, chess):
    watch("taken", log, repo=chess)
    with pytest.raises(Conflict):
        watch("taken", log, project="other")

    assert [project.name for project in projects.listed()] == ["chess"]


def test_a_first_repo_moves_only_a_run_that_is_in_no_other_project(log, chess):
    for run in (watch("plain", log), watch("chosen", log, project="mine")):
        sources.follow(run, repo=chess, actor=user("admin"))

    assert placed() == {"plain": "chess", "chosen": "mine"}


def test_new_runs_of_a_repo_come_to_its_renamed_project(log, chess):
    first = watch("first", log, repo=chess)
    projects.rename(first.project, "Games", actor=user("admin"))
    watch("second", log, repo=chess)

    assert placed() == {"first": "Games", "second": "Games"}


@pytest.mark.parametrize("kind", ["pattern", "folder"])
def test_a_group_gives_later_runs_its_tags_and_its_project_even_after_a_rename(db, tmp_path, kind):
    for name in "ab":
        add_match(tmp_path / name)
    where = {"logs": [f"{tmp_path}/*/metrics.jsonl"]}
    if kind == "folder":
        where = {"logs": [], "folder": str(tmp_path)}
    spec = WatchSpec(**where, project="old", tags=["lr"])
    group = attaching.attach("sweep", Host.objects.local(), spec, actor=user("admin")).group

    projects.rename(projects.get_project("OLD"), "new", actor=user("admin"))
    add_match(tmp_path / "c")
    service.scan(group.pk)

    assert placed() == dict.fromkeys("abc", "new")
    assert [run.tags for run in Run.objects.all()] == [["lr"]] * 3


def test_an_operator_moves_all_of_the_runs_or_none(db):
    operator = user("operator")
    own, other = make_run("own", owner=operator), make_run("other")

    with pytest.raises(Forbidden):
        editing.move([own, other], "new", actor=operator)
    assert set(placed().values()) == {"default"}
    assert not Project.objects.filter(name="new").exists()

    editing.move([own], "new", actor=operator)
    assert placed() == {"own": "new", "other": "default"}
    assert AuditEvent.objects.get(run="own").detail == "project: new"


def test_a_channel_of_a_project_gets_the_incidents_of_its_runs_and_their_hosts(db):
    ours, theirs = Project.objects.named("ours"), Project.objects.named("theirs")
    pod = Host.objects.create(name="pod")
    alerting.drift(make_run("a", project=ours), title="a drifts")
    alerting.drift(make_run("b", project=theirs, host=pod), title="b drifts")
    incidents.report(Kind.UNREACHABLE, host=pod, title="pod is down", lines=[], link="")
    for name, project in (("ours", ours), ("theirs", theirs), ("all", None)):
        channels.add(name, "json://chat.example.test/", actor=user("admin"), project=project)

    audience = subscriptions.audience(list(Incident.objects.order_by("pk")))

    assert {
        to.name: [incident.title for incident in wanted]
        for to, wanted in audience.items()
        if isinstance(to, Channel)
    } == {
        "ours": ["a drifts"],
        "theirs": ["b drifts", "pod is down"],
        "all": ["a drifts", "b drifts", "pod is down"],
    }


def test_the_upgrade_puts_each_run_in_the_project_of_its_repo(db):
    pod, before = Host.objects.create(name="pod"), Project.objects.named("before")
    repos = {
        "url": Repo.objects.create(location="https://example.test/team/Chess.git"),
        "clone": Repo.objects.create(location="/w/chess on pod", host=pod, folder="/w/chess"),
        "folder": Repo.objects.create(location="/home/me/go"),
        "config-only": None,
    }
    for name, repo in repos.items():
        Watch.objects.create(run=make_run(name, project=before), repo=repo)
    make_run("log-only", project=before)

    import_module("runs.migrations.0005_projects_of_runs").place_runs(apps, None)

    assert placed() == {
        "url": "Chess",
        "clone": "Chess",
        "folder": "go",
        "config-only": "default",
        "log-only": "default",
    }
    assert Project.objects.of_repo("chess").name == "Chess"


def test_the_api_watches_moves_renames_and_deletes(api, log):
    new = {"name": "a", "host": "local", "logs": [str(log)], "project": "one", "tags": ["x"]}
    (made,) = api("post", "/runs", new).json()["runs"]
    assert (made["project"], made["tags"]) == ("one", ["x"])

    assert api("patch", "/runs/a", {"project": "two"}).json()["project"] == "two"
    assert api("patch", "/projects/two", {"name": "ONE"}).status_code == 409
    assert api("delete", "/projects/two").status_code == 409
    assert api("post", "/projects/one/runs", {"runs": ["a", "typo"]}).status_code == 404
    assert api("post", "/projects/one/runs", {"runs": ["a"]}).json()["runs"] == 1
    assert api("patch", "/projects/one", {"name": "a & b?"}).json()["url"].endswith("a+%26+b%3F")
    assert api("delete", "/projects/two").status_code == 204
    assert [(p["name"], p["runs"]) for p in api("get", "/projects").json()["items"]] == [
        ("a & b?", 1)
    ]


def test_the_pages_watch_into_a_project_and_give_it_a_channel(client, log):
    client.force_login(user("admin"))
    name = "<b>#1?"
    form = {"name": "a", "host": "local", "logs": str(log), "project": name, "tags": "x, y"}
    channel = {"name": "chat", "url": "json://chat.example.test/", "project": name}

    run_page = client.post("/watch/", form, follow=True).text
    settings = client.post("/alerts/channels/", channel, follow=True)

    assert "Project: &lt;b&gt;#1?" in run_page
    assert Run.objects.get().tags == ["x", "y"]
    assert settings.redirect_chain == [("/projects/%3Cb%3E%231%3F/settings/", 302)]
    assert Channel.objects.get().project.name == name
    assert "<strong>&lt;b&gt;#1?</strong>" in client.get("/projects/").text

    client.post("/runs/a/settings/", {"name": "a", "project": "other"})
    assert placed() == {"a": "other"}
