"""The pages and the API of stops and restarts, on a real trainer."""

import re

import pytest

from configsync.actions.models import Action
from runs.accounts import tokens
from runs.accounts.models import TokenScope
from tests.support.entry_points import user
from tests.support.restarting import mail, steering  # noqa: F401
from tests.support.tracking import tracking  # noqa: F401


@pytest.fixture
def trainer(steering):  # noqa: F811
    steering.start("--name '<b>x</b>' --api-key hunter2hunter2")
    return steering


@pytest.fixture
def api(client):
    def call(role, path, body=None, **token):
        headers = {"Authorization": f"Bearer {tokens.create(user(role), 'agent', **token)}"}
        if body is None:
            return client.get(f"/api/v1{path}", headers=headers)
        return client.post(f"/api/v1{path}", body, content_type="application/json", headers=headers)

    return call


def test_a_restart_is_previewed_requested_listed_and_approved_by_its_digest(trainer, api):
    preview = api("operator", "/runs/run/restart/preview", {}).json()
    tied = {"digest": preview["digest"], "reason": "it hangs"}
    made, repeated = (api("operator", "/runs/run/restart", tied) for _ in range(2))
    path = f"/actions/{made.json()['id']}"

    assert preview["launch"]["folder"] == str(trainer.folder) and "hunter2" not in str(preview)
    assert (made.status_code, repeated.json()["id"]) == (201, made.json()["id"])
    assert api("viewer", "/actions?state=requested").json()["items"][0]["reason"] == "it hangs"
    assert f"Restart {made.json()['id']}" in api("admin", "/summary").content.decode()
    assert api("operator", "/runs/run/restart", {"command": "sleep 1"}).status_code == 403
    assert api("admin", "/runs/run/restart", {"comand": "typo"}).status_code == 422
    assert api("admin", "/runs/run/stop", {"wait_seconds": 0}).status_code == 422
    assert api("admin", f"{path}/approve", {"digest": "other"}).status_code == 409
    assert api("admin", f"{path}/approve", tied).json()["state"] == "approved"
    assert api("admin", f"{path}/reject", {"reason": "late"}).status_code == 409
    assert api("operator", f"{path}/cancel", {}).json()["state"] == "cancelled"


def test_an_admins_request_only_token_neither_approves_nor_names_a_command(trainer, api):
    limited = {"scope": TokenScope.REQUEST_ONLY}

    assert api("admin", "/runs/run/restart", {"command": "sleep 1"}, **limited).status_code == 403
    assert api("admin", "/runs/run/stop", {}, **limited).json()["state"] == "requested"
    assert mail()[-1].subject.endswith("awaits your approval")


def test_an_edited_command_is_shown_once_more_and_keeps_its_secret(trainer, client):
    def basis(page):
        return re.search(r'name="basis" value="(\w*)"', page.text)[1]

    client.force_login(user("admin"))
    page = client.get("/runs/run/restart/")
    command = page.context["launch"].command
    assert "hunter2" not in page.text and "<b>x" not in page.text

    refused = client.post("/runs/run/restart/", {"basis": basis(page), "command": f"{command} &"})
    edit = {"command": f"{command} --resume", "kill": "on"}
    checked = client.post("/runs/run/restart/", {"basis": basis(refused), **edit})
    stale = client.post("/runs/run/restart/", {"basis": basis(page), **edit})
    assert "No shell runs the command" in refused.text and "&amp;</textarea>" in refused.text
    assert "Nothing has been done yet" in stale.text and not Action.objects.exists()

    done = client.post("/runs/run/restart/", {"basis": basis(checked), **edit}, follow=True)

    action = Action.objects.get()
    assert action.launch.arguments[-2:] == ["hunter2hunter2", "--resume"] and action.kill
    assert "This restart is approved" in done.text and "hunter2" not in done.text


def test_a_request_waits_on_the_pushes_page_and_is_counted_in_the_navbar(trainer, client):
    action = trainer.request("stop", "operator", reason="<i>done</i>")
    client.force_login(user("admin"))

    inbox = client.get("/pushes/").text
    client.post(f"/actions/{action.pk}/reject/", {"reason": "Let it finish."})

    assert f"Review stop {action.pk}" in inbox and "&lt;i&gt;done" in inbox
    assert 'Pushes<span class="count warn">1<' in inbox
    assert "Rejected" in client.get("/runs/run/pushes/").text
    assert mail("operator")[-1].subject == f"Stop {action.pk} of run was rejected"


def test_stop_on_nan_is_armed_by_its_digest_and_a_crash_restart_is_refused(trainer, api, client):
    digest = api("viewer", "/runs/run/stop-on-nan?rows=5").json()["digest"]
    client.force_login(user("admin"))

    other = api("admin", "/runs/run/stop-on-nan/arm", {"digest": digest})
    armed = api("admin", "/runs/run/stop-on-nan/arm", {"digest": digest, "rows": 5})

    assert (other.status_code, armed.status_code) == (409, 201)
    assert "NaN or infinite for 5 rows" in client.get("/runs/run/pushes/").text
    assert "only once a restart by hand" in client.get("/runs/run/restart-after-crash/").text
