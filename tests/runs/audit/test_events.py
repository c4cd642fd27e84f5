import pytest

from configsync import rule_editing
from runs import editing
from runs.accounts import users
from runs.alerts import incidents
from runs.alerts.models import Incident, Kind
from runs.audit import search
from runs.audit.events import record
from runs.audit.models import AuditEvent
from runs.creating import create_run
from runs.hosts.models import Host
from runs.spec import WatchSpec
from tests.support.alerting import drift, fix
from tests.support.factories import make_run, make_user
from tests.support.scenes import scene  # noqa: F401

pytestmark = pytest.mark.django_db


def logged(action):
    events = AuditEvent.objects.filter(action__startswith=action).order_by("pk")
    return list(events.values_list("action", "run", "subject", "detail"))


def test_an_incident_is_recorded_once_when_it_opens_and_once_when_it_ends(client):
    run = make_run()
    subject = f"incident {(incident := drift(run)).pk}"
    drift(run, lines=["Other lines"])
    fix(run)
    fix(run)

    assert logged("incident.") == [
        ("incident.opened", "run", subject, "Config drift: lr"),
        (
            "incident.resolved",
            "run",
            subject,
            "Config drift: lr. The live config matches the repo again.",
        ),
    ]
    client.force_login(make_user("viewer"))
    assert f'href="{incident.get_absolute_url()}"' in client.get("/audit/").text


def test_a_host_s_incident_names_the_host_and_ending_without_a_fix_is_not_resolving():
    incidents.report(Kind.DISK, host=make_run().host, title="A disk is full", lines=[], link="/")
    incidents.close_quietly(Incident.objects.all(), "The host was paused.")

    assert [(action, detail) for action, _, _, detail in logged("incident.")] == [
        ("incident.opened", "Host local: A disk is full"),
        ("incident.closed", "Host local: A disk is full. The host was paused."),
    ]


def test_details_are_words_and_not_python_values(scene):  # noqa: F811
    scene.start()
    admin, rule = scene.admin, '[[alert]]\nname = "high"\nwhen = \'metric["loss"] > 1\'\nrows = 3\n'

    rule_editing.add(scene.run, rule, actor=admin)
    editing.edit(scene.run, actor=admin, tags=["a", "b"], archived=True, step_budget=5000.0)
    editing.edit(scene.run, actor=admin, tags=[], owner=None)
    users.change(make_user("viewer"), actor=admin, is_active=False, email="")

    assert list(AuditEvent.objects.order_by("pk").values_list("detail", flat=True))[-4:] == [
        'Added alert “high”: when metric["loss"] > 1, rows 3',
        "tags: a, b; archived: yes; step budget: 5,000",
        "tags: none; owner: none",
        "email: viewer@example.test → none, enabled: yes → no",
    ]


def watch(name, admin):
    return create_run(name, Host.objects.local(), WatchSpec([f"/logs/{name}.jsonl"]), actor=admin)


def history(**wanted):
    events = search.matching(search.Filter(**wanted)).filter(action__startswith="run.")
    return [(event.run, event.action.removeprefix("run.")) for event in events.order_by("pk")]


def test_the_export_of_a_renamed_run_has_the_events_from_its_earlier_names(client):
    admin = make_user("admin")
    run = watch("b", admin)
    editing.edit(run, actor=admin, tags=["x"], name="b2")
    editing.edit(run, actor=admin, name="b3")
    editing.edit(run, actor=admin, archived=True)

    client.force_login(admin)
    rows = client.get("/audit/export/?run=b3").getvalue().decode().splitlines()

    assert [row.split(",")[2:] for row in rows if ",run." in row] == [
        ["run.added", "b", "", "/logs/b.jsonl on local"],
        ["run.edited", "b", "", "name: b2; tags: x"],
        ["run.edited", "b2", "", "name: b3"],
        ["run.edited", "b3", "", "archived: yes"],
    ]


def test_runs_that_had_the_same_name_keep_their_own_events():
    admin = make_user("admin")
    editing.delete(watch("a", admin), actor=admin, confirmation="a")
    first, second = watch("a", admin), watch("b", admin)
    editing.edit(first, actor=admin, name="c")
    editing.edit(second, actor=admin, name="a")
    editing.edit(watch("b", admin), actor=admin, tags=["x; name: c"])
    editing.edit(second, actor=admin, archived=True)

    assert history(run="c") == [("a", "added"), ("a", "edited")]
    assert history(run="a") == [("b", "added"), ("b", "edited"), ("a", "edited")]
    assert history(run="b") == [("b", "added"), ("b", "edited")]
    assert history(text="a", action="run.deleted") == [("a", "deleted")]


def test_a_run_that_was_split_off_does_not_get_the_events_of_a_deleted_namesake():
    admin = make_user("admin")
    editing.delete(watch("a-2", admin), actor=admin, confirmation="a-2")
    assert history(run="a-2") == [("a-2", "added"), ("a-2", "deleted")]

    record("run.split", actor=admin, run="a", subject="run a-2")
    record("run.finished", actor=admin, run="a-2")

    assert history(run="a-2") == [("a-2", "finished")]
