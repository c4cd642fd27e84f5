import html
import re

import pytest

from configsync.pushes.models import Push
from tests.support.pushing import LABELS, LIVE, PUSHED, REPO, Trainer, again, user, written

pytestmark = pytest.mark.django_db


@pytest.fixture
def trainer(tmp_path):
    return Trainer(tmp_path, rows=[{"avg_turns": 54}] * 5)


def visit(client, role, path, **query):
    client.force_login(user(role))
    response = client.get(path, query)
    assert response.status_code == 200
    return response.text


def fields_of(page, action):
    """What a browser would send from the form that posts to `action`."""
    [form] = re.findall(rf'<form[^>]*action="{action}".*?</form>', page, re.DOTALL)
    fields = {}
    for kind, name, value, rest in re.findall(
        r'<input type="(\w+)" name="(\w+)" value="(.*?)"(.*?)>', form
    ):
        if kind == "hidden" or "checked" in rest:
            fields.setdefault(name, []).append(html.unescape(value))
    return fields


def submit(client, page, action, **more):
    return client.post(action, fields_of(page, action) | more)


def test_the_drift_panels_button_requests_once_however_often_it_is_tapped(trainer, client):
    panel = visit(client, "operator", "/runs/run/drift/panel/")

    for _ in range(2):
        response = submit(client, panel, "/runs/run/push/request/")

    assert response.url == Push.objects.get().get_absolute_url()
    assert "Awaits approval" in visit(client, "operator", "/runs/run/drift/panel/")
    assert "Review push" in visit(client, "admin", "/pushes/")


def test_a_revert_takes_one_click_only_if_it_leaves_nothing_of_the_edit(tmp_path, client):
    trainer = Trainer(tmp_path, live=REPO)
    trainer.edit(LIVE)
    assert "/push/request/" in visit(client, "admin", "/runs/run/drift/panel/")

    trainer.edit(f"{LIVE}extra: 1\n")

    panel = visit(client, "admin", "/runs/run/drift/panel/")
    assert "edit…" in panel and "/push/request/" not in panel
    assert "This leaves <code>extra</code>" in visit(client, "admin", "/runs/run/push/")


def test_the_button_pushes_nothing_that_it_did_not_show(trainer, client):
    panel = visit(client, "admin", "/runs/run/drift/panel/")
    trainer.commit(REPO.replace("30", "5"))

    assert submit(client, panel, "/runs/run/push/request/").status_code == 409
    assert not Push.objects.exists()


def test_a_link_only_opens_the_page_and_each_role_gets_its_own_buttons(trainer, client):
    push = trainer.request(reason="<b>why</b>")
    path = push.get_absolute_url()

    pages = {role: visit(client, role, path) for role in ("viewer", "operator", "admin")}

    buttons = {role: re.findall(rf'action="{path}(\w+)/"', page) for role, page in pages.items()}
    assert buttons == {"viewer": [], "operator": ["cancel"], "admin": ["approve", "reject"]}
    assert "&lt;b&gt;why" in pages["admin"]
    assert (client.get(f"{path}approve/").status_code, again(push).state) == (405, "requested")

    submit(client, pages["admin"], f"{path}approve/")
    written(push)
    submit(client, visit(client, "admin", path), f"{path}rollback/")
    written(push.rollbacks.get())
    assert trainer.text == LIVE


def test_a_request_that_is_out_of_date_says_so_before_approval(trainer, client):
    push = trainer.request()
    trainer.edit(LIVE.replace("70", "50"))

    assert "is now 50 on the host" in visit(client, "admin", push.get_absolute_url())


def test_the_preview_ticks_changes_and_leaves_removals_unticked(tmp_path, client):
    trainer = Trainer(tmp_path, live=LIVE + "extra: 1\n")
    page = visit(client, "admin", "/runs/run/push/")
    assert "remove" not in fields_of(page, "/runs/run/push/request/")
    submit(client, page, "/runs/run/push/request/")
    written(Push.objects.first())
    assert trainer.text == PUSHED + "extra: 1\n"

    page = visit(client, "admin", "/runs/run/push/", chosen=1, remove="extra")
    submit(client, page, "/runs/run/push/request/")
    written(Push.objects.first())
    assert trainer.text == PUSHED


def test_the_preview_offers_the_whole_file_for_moved_keys_and_a_restore_for_a_lost_one(
    tmp_path, client
):
    trainer = Trainer(tmp_path, live="batch_size: 128\n", repo="train:\n  batch_size: 128\n")
    assert "Preview the whole repo file" in visit(client, "admin", "/runs/run/push/")

    trainer.path.unlink()
    trainer.look()
    submit(client, visit(client, "admin", "/runs/run/push/"), "/runs/run/push/request/")
    push = written(Push.objects.get())

    assert trainer.text == "batch_size: 128\n"
    assert "Restore from" in visit(client, "admin", push.get_absolute_url())


def test_a_proposed_value_is_previewed_written_and_offered_as_a_patch(trainer, client):
    client.force_login(user("admin"))
    page = client.post("/runs/run/push/override/", {"key": "width", "value": "96"}).text
    assert submit(client, page, "/runs/run/push/request/", intent="AAAA").status_code == 422

    submit(client, page, "/runs/run/push/request/")
    page = visit(client, "admin", written(Push.objects.get()).get_absolute_url())

    [patch] = re.findall(r'href="([^"]+)">its patch', page)
    assert "width: 96" in trainer.text
    assert "width: 96" in client.get(html.unescape(patch)).text


def test_pushing_to_all_runs_takes_only_the_ticked_ones(trainer, tmp_path, client):
    Trainer(tmp_path, name="other", shared_repo=trainer.repo)
    ticks = re.findall(r'name="push" value="(.*?)"', visit(client, "admin", "/runs/run/push/all/"))

    client.post("/runs/run/push/all/", {"push": ticks[:1]})

    push = Push.objects.get()
    assert (len(ticks), push.run.name) == (2, "other")
    assert "other" in visit(client, "admin", "/pushes/batch/", numbers=push.pk)


def test_an_unconfirmed_push_says_how_to_add_evidence(tmp_path, client):
    trainer = Trainer(tmp_path, rules=LABELS)
    push = trainer.push()
    trainer.train(5, loss=1)

    assert "[[evidence]]" in visit(client, "viewer", push.get_absolute_url())


def test_settings_are_saved_whole_or_not_at_all(trainer, client):
    client.force_login(user("admin"))
    form = {"pattern": "train_[0-9]", "signal": "HUP", "command": "true"}

    refused = client.post("/runs/run/push/settings/", form | {"pid_file": "pid"})
    assert "Leave the pid file or the command empty" in refused.text
    assert not hasattr(trainer.run, "process_watch")

    client.post("/runs/run/push/settings/", form)
    assert trainer.run.process_watch.pattern == "train_[0-9]"


def test_the_lists_take_no_more_queries_for_more_pushes(
    trainer, client, django_assert_max_num_queries
):
    for _ in range(12):
        trainer.request()
    client.force_login(user("admin"))

    for path in ("/pushes/live/", "/runs/run/pushes/panel/"):
        with django_assert_max_num_queries(8):
            assert client.get(path).text.count("max_turns") == 12


@pytest.mark.parametrize("query", ["since=yesterday", "text=%00", "page=-1", "action=push"])
def test_the_audit_page_takes_any_filter(client, query):
    client.force_login(user("viewer"))

    assert client.get(f"/audit/?{query}").status_code == 200


def test_a_request_that_is_out_of_date_offers_no_approval_and_blocks_nothing(trainer, client):
    push = trainer.request()
    trainer.commit(REPO.replace("30", "5"))

    page = visit(client, "admin", push.get_absolute_url())

    assert "Out of date" in page and "Preview a new push" in page
    assert "Approve and write" not in page
    panel = visit(client, "operator", "/runs/run/drift/panel/")
    assert "Awaits approval" not in panel
    submit(client, panel, "/runs/run/push/request/")
    assert [each.state for each in Push.objects.order_by("id")] == ["stale", "requested"]


def test_an_override_that_the_trainer_ignores_gets_an_alarming_banner(tmp_path, client):
    echo = '[[evidence]]\nexpect = \'metric["cap"] == config["max_turns"]\'\n'
    trainer = Trainer(tmp_path, live=REPO, rules=LABELS + echo, rows=[{"cap": 30}] * 5)
    trainer.push(kind="override", values={"max_turns": "45"})
    assert "drift-banner info" in visit(client, "admin", "/runs/run/drift/banner/")

    trainer.train(5, cap=30)

    for query in ({}, {"brief": "1"}):
        banner = visit(client, "admin", "/runs/run/drift/banner/", **query)
        assert "drift-banner bad" in banner and "The trainer is not using the override" in banner
    assert 'notice bad">A deliberate override' in visit(client, "admin", "/runs/run/drift/panel/")


def test_an_ignored_override_offers_a_restart_or_a_rollback(tmp_path, client):
    echo = '[[evidence]]\nexpect = \'metric["cap"] == config["max_turns"]\'\n'
    trainer = Trainer(tmp_path, live=REPO, rules=LABELS + echo, rows=[{"cap": 30}] * 5)
    push = trainer.push(kind="override", values={"max_turns": "45"})
    path = push.get_absolute_url()
    assert "Restart the trainer" not in visit(client, "admin", "/runs/run/drift/banner/")

    trainer.train(5, cap=30)

    for query in ({}, {"brief": "1"}):
        banner = visit(client, "admin", "/runs/run/drift/banner/", **query)
        assert "Restart the trainer" in banner and 'action="/runs/run/restarted/"' in banner
        assert re.findall(r'primary" href="(.*?)">(.*?)<', banner) == [
            (path, f"Roll back push {push.pk}…")
        ]
        assert "/patch/" not in banner
    panel = visit(client, "admin", "/runs/run/drift/panel/")
    assert "/patch/" in panel and "primary" not in panel
    for_viewer = visit(client, "viewer", "/runs/run/drift/banner/")
    assert "Restart the trainer" in for_viewer and "<form" not in for_viewer

    submit(client, visit(client, "admin", path), f"{path}rollback/")
    written(push.rollbacks.get())
    assert trainer.text == REPO
