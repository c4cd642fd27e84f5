import re

import pytest
from django.db import connection
from django.urls import reverse
from django.utils.html import strip_tags

from configsync import rule_editing
from tests.support import scenes
from tests.support.factories import make_run, make_user
from tests.support.scenes import CONFIG

scene = scenes.scene


@pytest.fixture
def text_of(scene, client):
    client.force_login(scene.admin)

    def get(name, *args, run="run", **query):
        response = client.get(reverse(name, args=[run, *args]), query)
        assert response.status_code == 200
        return " ".join(strip_tags(response.content.decode()).split())

    return get


def test_the_banner_is_empty_until_there_are_keys_to_name(scene, text_of):
    scene.start()
    assert text_of("drift_banner") == ""

    scene.commit("70", "30")
    scene.train(7)

    assert "max_turns (repo 30, host 70). It has trained 7 steps this way" in text_of(
        "drift_banner", brief=1
    )
    for words in (
        "max_turns. It has trained 7 steps this way",
        "max_turns 30 70",
        "Push the repo",
        str(scene.live),
    ):
        assert words in text_of("drift_banner")


def test_the_banner_pushes_no_key_that_it_does_not_show(scene, text_of):
    scene.start(live=CONFIG + "".join(f"extra_{number}: {number}\n" for number in range(6)))

    banner = text_of("drift_banner")

    assert "and 1 more" in banner and "Review all" in banner and "Push" not in banner


def test_the_panel_offers_a_push_where_the_repo_moved(scene, text_of):
    scene.start()
    scene.commit("70", "30", "Shorten the games")

    panel = text_of("drift_panel")

    assert re.search(r"max_turns 30 70 Not known.* No restart needed", panel)
    for words in (
        "Shorten the games",
        "Push the repo",
        f"{scene.live} on local",
        "3 keys compared",
    ):
        assert words in panel
    assert "- max_turns: 30+ max_turns: 70" in text_of("config_diff", scene.config.pk)


def test_the_panel_offers_to_keep_an_edit_made_on_the_host(scene, text_of, client):
    scene.start()
    scene.edit("70", "45")

    assert "Keep the host's value Revert the host's edit" in text_of("drift_panel")
    patch = client.get(reverse("config_patch", args=["run", scene.config.pk]), {"download": 1})
    scene.repo.git("apply", stdin=patch.content.decode())
    assert (scene.repo.folder / "train.yaml").read_text() == scene.live.read_text()


def test_a_viewer_is_offered_nothing_that_writes(scene, text_of, client):
    scene.start()
    scene.commit("70", "30")
    client.force_login(make_user("viewer"))

    assert b"<form" not in client.get(reverse("drift_panel", args=["run"])).content
    for name in ("run_rules", "run_configs", "rules_label", "drift_pin", "drift_refresh"):
        assert client.post(reverse(name, args=["run"])).status_code == 403


def test_one_click_ignores_a_key(scene, text_of, client):
    scene.start(live=CONFIG.replace("70", "30"))

    client.post(reverse("rules_label", args=["run"]), {"label": "ignore", "key": "max_turns"})

    assert "In sync" in text_of("drift_panel")
    assert "ignore = [&quot;max_turns&quot;]" in text_of("run_rules")


def test_a_mistake_in_the_rules_is_shown_with_its_line_and_the_text_is_kept(scene, text_of, client):
    scene.start()
    typed = "hot = ['lr']\r\nignroe = ['x']\r\n"

    page = client.post(reverse("run_rules", args=["run"]), {"text": typed}).content.decode()

    assert "line 2" in page and "2 │ ignroe" in page and "hot = [&#x27;lr&#x27;]" in page
    assert rule_editing.shown(scene.run, to=scene.admin).text == ""


def test_the_history_lists_changes_and_compares_any_two(scene, text_of, client):
    scene.start()
    scene.edit("70", "45")
    scene.edit("0.001", "0.5")
    first, *_, last = scene.config.snapshots.all()

    assert "max_turns 70 → 45" in text_of("run_history")
    assert "max_turns 70 45 lr 0.001 0.5" in text_of("history_diff", old=first.pk, new=last.pk)
    assert client.get(reverse("history_diff", args=["run"]), {"old": "x"}).status_code == 422


def test_a_run_with_no_config_can_be_given_one(scene, text_of, client):
    scene.repo.commit({"train.yaml": CONFIG})
    scene.live.write_text(CONFIG)
    make_run()
    assert "No config is watched" in text_of("drift_panel")
    assert "no snapshots yet" in text_of("run_history") and "Save" in text_of("run_rules")
    url = reverse("run_configs", args=["run"])

    assert b"no branch" in client.post(url, {"repo": scene.repo.folder, "ref": "nope"}).content
    client.post(url, {"repo": scene.repo.folder})
    client.post(url, {"path": scene.live, "layers": "train.yaml\r\n"})
    scene.settle()

    assert scene.drift["state"] == "in_sync"


def test_markup_in_a_config_or_a_commit_stays_text(scene, text_of, client):
    scene.start('"<i>k</i>": <i>one</i>\n')
    scene.commit("one", "two", "<i>subject</i>")

    for name in ("drift_banner", "drift_panel", "run_history"):
        page = client.get(reverse(name, args=["run"])).content
        assert b"&lt;i&gt;" in page and b"<i>" not in page


def test_a_secret_is_in_no_page_reply_or_table(scene, text_of, client):
    rules = 'secret = ["login"]\noverrides = ["db.password=planted-flag"]\n'
    config = "hub_token: planted-one\nlogin: planted-two\nmax_tokens: 512\n"
    scene.start(config, rules=rules, repo=f"file://me:planted-url@{scene.repo.folder}")
    rule_editing.add(scene.run, '[defaults]\n"api_key" = "planted-default"\n', actor=scene.admin)
    scene.edit("planted", "planted-new")
    scene.edit("512", "256")
    scene.edit("login: ", "login: [")
    broken = [text_of("drift_banner"), text_of("drift_panel")]
    scene.edit("login: [", "login: ")
    client.force_login(make_user("operator"))
    config_id, (first, *_, last) = scene.config.pk, scene.config.snapshots.all()

    names = ("drift_banner", "drift_panel", "run_history", "run_rules", "run_configs")
    shown = [*broken, *map(text_of, names), text_of("history_diff", old=first.pk, new=last.pk)]
    shown += [text_of(name, config_id) for name in ("config_diff", "config_patch")]
    routes = ("drift", "repo", "rules", "snapshots", "diff/run", f"configs/{config_id}/diff")
    for route in (*routes, f"configs/{config_id}/patch"):
        shown.append(str(client.get(f"/api/v1/runs/run/{route}").json()))
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT each_row::text FROM {table} AS each_row")
            shown += [row for (row,) in cursor.fetchall()]

    assert {"hub_token", "login"} < set(scene.changes)
    assert scene.changes["max_tokens"]["live"] == "256"
    assert [text for text in shown if "planted" in text or b"planted".hex() in text] == []


def test_a_key_that_only_moved_is_shown_once_as_a_move(scene, text_of):
    scene.start("optim:\n  warmup: 500\nseed: 1\n", live="warmup: 500\nseed: 1\n")

    panel = text_of("drift_panel")

    assert (
        "optim.warmup Moved 500 The same value, under the key warmup" in panel
        and "absent" not in panel
    )
    assert "moved, and is warmup on the host" in scene.incidents()[0].lines[0]


def test_the_panel_says_when_it_is_the_repo_that_a_config_lacks(scene, text_of, client):
    scene.live.write_text(CONFIG)
    make_run()
    assert "No config watched" in text_of("drift_panel")

    client.post(reverse("run_configs", args=["run"]), {"path": scene.live})
    scene.settle()

    panel = text_of("drift_panel")
    assert "No repo to compare with" in panel and "No config watched" not in panel
