"""What the watch form, a pattern's page and the API say of a mistake, and how it is put right."""

import gzip
import html
import re

import pytest

from dashboard.pages.watch.forms import WatchForm
from runs import spec
from runs.accounts import tokens
from runs.audit.models import AuditEvent
from runs.groups import service
from runs.hosts import grants
from runs.hosts.models import Host
from runs.models import Group, Run
from tests.support.factories import make_user
from tests.support.scenes import (
    CONFIG,
    scene,  # noqa: F401
)

ROWS = '{"step": 1, "loss": 2.5}\n'


@pytest.fixture
def admin(client, scene):  # noqa: F811
    Host.objects.local()
    client.force_login(scene.admin)
    return client


@pytest.fixture
def api(admin, scene):  # noqa: F811
    def call(method, path, body=None, user=scene.admin):
        headers = {"Authorization": f"Bearer {tokens.create(user, 'test')}"}
        send = getattr(admin, method)
        return send(f"/api/v1{path}", body, content_type="application/json", headers=headers)

    return call


@pytest.fixture
def sweep(tmp_path):
    for name in "ab":
        (tmp_path / "sweep" / name).mkdir(parents=True)
        (tmp_path / "sweep" / name / "m.jsonl").write_text(ROWS)
    return tmp_path / "sweep"


def new(log, **fields):
    return {"name": "run", "host": "local", "logs": [str(log)], **fields}


def words(response):
    return html.unescape(re.sub(r"<[^>]+>", "", response.text))


def has_flag(text):
    return bool(re.search(r"(?<![\w-])--[a-z]", text))


def test_errors_use_the_labels_that_the_watch_form_has(db):
    fields = WatchForm().fields

    assert {name: label for name, (_, label) in spec.NAMES.items()} == {
        name: fields[name].label for name in spec.NAMES
    }


@pytest.mark.parametrize(
    ("fields", "flag", "label"),
    [
        ({"repo_configs": ["train.yaml"]}, "--repo-config needs --repo", "“Config in the repo”"),
        ({"ref": "main"}, "--ref needs --repo", "“Branch, tag or commit” needs “Repo”"),
        (
            {"repo": "{repo}", "repo_configs": ["new.yaml"]},
            "with --worktree",
            "with “Use the working tree instead”",
        ),
        ({"logs": ["{folder}"]}, "--log /", "metrics.jsonl as “Logs”"),
    ],
)
def test_an_error_names_labels_on_the_form_and_flags_for_a_command(
    scene,  # noqa: F811
    admin,
    api,
    fields,
    flag,
    label,
):
    scene.repo.commit({"train.yaml": CONFIG})
    scene.repo.write({"new.yaml": CONFIG})
    scene.log.write_text(ROWS)
    body = new(scene.log, **fields)
    body["logs"] = [body["logs"][0].format(folder=scene.folder)]
    body["repo"] = body.get("repo", "").format(repo=scene.repo.folder)

    page = words(admin.post("/watch/", body))

    assert label in page and not has_flag(page)
    assert flag in api("post", "/runs", body).json()["detail"]


def test_the_pages_of_a_run_name_their_own_labels(scene, admin):  # noqa: F811
    scene.start()
    scene.repo.write({"new.yaml": CONFIG})
    scene.attach("bare", repo="", repo_configs=[])
    (scene.folder / "train.out").write_text("Starting\n")

    uncommitted = words(admin.post("/runs/run/configs/", {"layers": "new.yaml"}))
    no_repo = words(admin.post("/runs/bare/configs/", {"layers": "train.yaml"}))
    folder = words(admin.post("/runs/run/settings/", {"name": "run", "output_path": scene.folder}))

    assert "with “Follow the working tree instead" in uncommitted
    assert "“Path in the repo” needs “Repo”" in no_repo
    assert "train.out as “Output”" in folder and "“Logs”" not in folder
    assert not has_flag(uncommitted + no_repo + folder)


def test_a_mistyped_pattern_is_edited_on_its_page(admin, sweep):
    admin.post("/watch/", new(sweep / "*/m.jsnol", output="out.txt"))
    assert 'href="/groups/run/"' in admin.get("/").text
    form = admin.get("/groups/run/").context["form"]
    assert form["output"].value() == "out.txt"

    admin.post("/groups/run/", new(sweep / "*/m.jsonl", output="out.txt"))

    assert dict(Run.objects.values_list("name", "output_path")) == {
        name: f"{sweep}/{name}/out.txt" for name in "ab"
    }
    assert AuditEvent.objects.filter(action="group.edited").count() == 1


def test_an_edit_through_the_api_keeps_what_is_not_sent_and_ends_a_stop(api, sweep):
    api("post", "/runs", new(sweep / "a*/m.jsonl", step_key="epoch"))
    api("post", "/groups/run/stop")

    edited = api("patch", "/groups/run", {"logs": [f"{sweep}/*/m.jsonl"]}).json()

    assert [run["name"] for run in edited["runs"]] == ["a", "b"]
    assert Run.objects.get(name="b").logs.get().step_key == "epoch"
    assert api("get", "/groups/run").json()["scan_after"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"logs": ["/one/m.jsonl"]}, "has no * or ?"),
        ({"logs": []}, "at least one log"),
        ({"repo": "/no/such/repo"}, "no folder /no/such/repo"),
        ({"line_pattern": "("}, "pattern"),
        ({"host": "other"}, "its host cannot change"),
    ],
)
def test_a_refused_edit_changes_nothing(api, sweep, changes, cause):
    Host.objects.create(name="other")
    api("post", "/runs", new(sweep / "*/m.jsonl"))
    before = api("get", "/groups/run").json()

    refused = api("patch", "/groups/run", changes)

    assert refused.status_code == 422 and cause in refused.json()["detail"]
    assert api("get", "/groups/run").json() == before


def test_a_stopped_pattern_that_matched_nothing_can_be_deleted_and_frees_its_name(admin, sweep):
    admin.post("/watch/", new(sweep / "*/m.jsnol"))
    admin.post("/groups/run/stop/")
    assert 'href="/groups/run/"' in admin.get("/").text

    admin.post("/groups/run/delete/")
    admin.post("/watch/", new(sweep / "*/m.jsonl"))

    assert service.get_group("run").runs.count() == 2


def test_a_deleted_groups_runs_stay_unless_their_deletion_is_confirmed(api, sweep):
    api("post", "/runs", new(sweep / "a*/m.jsonl"))
    api("post", "/runs", new(sweep / "b*/m.jsonl", name="wrong"))

    assert api("delete", "/groups/wrong?with_runs=true&confirm=yes").status_code == 422
    assert Run.objects.count() == 2
    assert api("delete", "/groups/wrong?with_runs=true&confirm=wrong").status_code == 204
    assert api("delete", "/groups/run").status_code == 204

    assert list(Run.objects.values_list("name", "group")) == [("a", None)]
    assert not Group.objects.exists() and (sweep / "b/m.jsonl").exists()


def test_an_operator_changes_only_their_own_group_within_their_grants(scene, api, sweep):  # noqa: F811
    operator = make_user("operator")
    grants.grant(operator, Host.objects.local(), str(sweep / "a"), actor=scene.admin)
    api("post", "/runs", new(sweep / "*/none.jsonl"))
    api("post", "/runs", new(sweep / "a/*.csv", name="own"), operator)

    assert api("patch", "/groups/run", {}, operator).status_code == 403
    assert api("delete", "/groups/run", None, operator).status_code == 403
    assert api("patch", "/groups/own", {"logs": [f"{sweep}/b/*"]}, operator).status_code == 403
    assert api("patch", "/groups/own", {"logs": [f"{sweep}/a/*"]}, operator).json()["runs"]


def test_the_form_starts_on_a_host_where_the_operator_has_a_grant(scene, client):  # noqa: F811
    granted, _newest = (Host.objects.create(name=name) for name in ("granted", "newest"))
    operator = make_user("operator")
    operator.grants.create(host=granted, folder="/data")
    client.force_login(operator)

    assert '<option value="granted" selected>' in client.get("/watch/").text
    assert '<option value="newest" selected>' in client.get("/watch/?host=newest").text


def test_the_page_after_the_form_warns_once_of_an_unreadable_log(scene, admin):  # noqa: F811
    scene.log.write_bytes(gzip.compress(ROWS.encode()))
    fields = {"name": "run", "host": "local", "logs": scene.log, "output": f"{scene.log}.out"}
    reply = admin.post("/watch/", fields)
    scene.poll(2)

    page = words(admin.get(reply.url))

    assert page.count("binary file (gzip)") == 1
    assert "does not exist yet" in page


def test_a_run_with_a_config_but_no_repo_says_that_the_repo_is_what_it_lacks(scene, admin, api):  # noqa: F811
    config = scene.log.with_name("own.yaml")
    config.write_text("lr: 0.1\n")
    api("post", "/runs", new(scene.log, config=str(config)))
    scene.poll(3)
    api("post", "/runs", new(scene.log, name="bare"))

    assert "No repo to compare with" in admin.get("/runs/run/header/").text
    assert "No config watched" in admin.get("/runs/bare/header/").text


UNREADABLE = {
    "gzip": (gzip.compress(ROWS.encode()), "binary file (gzip)"),
    "prose": (b"Loading the data\nTraining goes well\n", "reads as a row"),
    "no header": (b"1,0.5\n2,0.4\n", "tables with a header"),
    "columns": (b"1 0.5\n2 0.4\n", "line pattern"),
    "long": (b"Training goes well\n" * 10_000, "reads as a row"),
}


def flags(admin, api):
    """What the overview, the run's page and the API say of its log."""
    [listed] = api("get", "/runs").json()["items"]
    overview = "Log cannot be read" in admin.get("/").text
    assert overview == listed["needs_attention"] == bool(listed["log_errors"])
    assert listed["log_errors"] == api("get", "/runs/run").json()["errors"]
    assert all(error in words(admin.get("/runs/run/")) for error in listed["log_errors"])
    return " ".join(listed["log_errors"])


@pytest.mark.parametrize(("content", "cause"), UNREADABLE.values(), ids=UNREADABLE)
@pytest.mark.parametrize("exists", [True, False], ids=["at once", "later"])
def test_a_log_in_an_unreadable_format_is_warned_of_and_flagged_until_it_has_rows(
    scene,  # noqa: F811
    admin,
    api,
    content,
    cause,
    exists,
):
    if exists:
        scene.log.write_bytes(content)
    [warning] = api("post", "/runs", new(scene.log)).json()["warnings"]
    scene.poll()
    scene.log.write_bytes(content)
    scene.poll(2)

    assert (cause if exists else "does not exist yet") in warning
    assert cause in flags(admin, api)

    scene.log.write_text(ROWS)
    scene.poll(5)

    assert flags(admin, api) == "" and scene.run.logs.get().rows == 1


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\n\n",
        b"\0" * 100,
        b"\xef\xbb\xbfstep,loss\r\n",
        b"Results\n# made by train.py\nstep;loss\n",
        "step\tloss\n".encode("utf-16"),
        b"step,loss\n1,0.",
        b'{"step": 1, "lo',
        b"step=1 loss=0.",
        b'{\n  "log_history": [\n',
        b'{\n  "log_history": []\n}\n',
    ],
)
def test_a_log_whose_first_row_is_still_to_come_is_waited_for(scene, admin, api, content):  # noqa: F811
    scene.log.write_bytes(content)

    warnings = api("post", "/runs", new(scene.log)).json()["warnings"]
    scene.poll(2)

    assert warnings == [] and flags(admin, api) == ""


def test_a_line_pattern_that_matches_nothing_is_warned_of(scene, api):  # noqa: F811
    scene.log.write_text("Episode 1 gave 5\nEpisode 2 gave 6\n")

    right = api("post", "/runs", new(scene.log, line_pattern=r"gave (?P<reward>\d+)"))
    wrong = api("post", "/runs", new(scene.log, name="b", line_pattern=r"got (?P<reward>\d+)"))

    assert right.json()["warnings"] == []
    assert "matches its line pattern" in wrong.json()["warnings"][0]


def test_a_patterns_unreadable_matches_are_warned_of(api, sweep):
    (sweep / "b/m.jsonl").write_bytes(UNREADABLE["gzip"][0])

    [warning] = api("post", "/runs", new(sweep / "*/m.jsonl")).json()["warnings"]

    assert warning.startswith(f"{sweep}/b/m.jsonl is a binary file")
