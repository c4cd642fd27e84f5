import pytest

from configsync import rule_editing
from configsync.comparison.secrets import MASK
from configsync.reporting import run_differences
from configsync.reporting.rule_suggestions import suggestions
from configsync.snapshots import history, secret_values
from configsync.snapshots.sides import rules_of
from runs.audit.models import AuditEvent
from runs.errors import Conflict, TailboardError
from tests.support import scenes
from tests.support.scenes import CONFIG, RULES

scene = scenes.scene


def save(scene, text, **options):
    rule_editing.save(scene.run, text, **{"use_repo_rules": True, **options}, actor=scene.admin)


def test_ignoring_a_key_ends_its_drift_and_is_audited(scene):
    scene.start(live=CONFIG.replace("0.001", "0.5"))

    rule_editing.label_key(scene.run, "ignore", "lr", actor=scene.admin)

    assert (scene.drift["state"], scene.drift["skipped"]) == ("in_sync", 1)
    assert not scene.incidents()
    event = AuditEvent.objects.get(action="rules.edited")
    assert (event.actor, event.detail) == ("admin", "Added ignore: lr")


def test_a_key_that_is_no_longer_ignored_is_dated_honestly(scene):
    scene.start()
    save(scene, 'ignore = ["lr"]')
    scene.edit("0.001", "0.5")
    scene.train(5)

    save(scene, "")
    scene.settle()

    assert scene.changes["lr"]["cost"].startswith("Began between steps 10 and 15")


def test_the_browsers_rules_lie_on_top_of_the_repos_which_keep_changing(scene):
    scene.start()
    rule_editing.label_key(scene.run, "hot", "width", actor=scene.admin)
    scene.commit('"province_supply"', '"lr"', name="tailboard.toml")

    labels = [rules_of(scene.run).reload_of(key) for key in ("width", "lr", "province_supply")]
    assert labels == ["hot", "hot", "unknown"]

    save(scene, "", use_repo_rules=False)

    assert rules_of(scene.run).reload_of("lr") == "unknown"


def test_rules_that_do_not_parse_or_would_undo_anothers_edit_are_not_saved(scene):
    scene.start()
    opened = rule_editing.shown(scene.run, to=scene.admin).version
    save(scene, 'hot = ["lr"]', version=opened)

    with pytest.raises(TailboardError, match="restrat"):
        save(scene, 'restrat = ["lr"]')
    with pytest.raises(Conflict):
        save(scene, "", version=opened)

    assert rules_of(scene.run).reload_of("lr") == "hot"


def test_a_commit_that_breaks_the_rules_leaves_the_last_good_ones(scene):
    scene.start(live=CONFIG.replace("70", "30"))
    scene.commit("hot =", "hot ==", name="tailboard.toml")

    assert scene.changes["max_turns"]["reload"] == "hot"
    assert "still apply" in scene.drift["notes"][0]
    assert scene.incidents("invalid_config")[0].title == "The rules are invalid"


def test_a_live_file_that_fails_a_check_opens_an_incident(scene):
    check = """[[validate]]\nname = "games are short"\nrequire = 'config["max_turns"] < 99'\n"""
    scene.start(rules=RULES + check)
    scene.edit("70", "700")
    assert "games are short" in scene.incidents("invalid_config")[0].lines[0]

    scene.edit("700", "70")

    assert not scene.incidents("invalid_config")


def test_a_key_stays_secret_until_an_admin_clears_it(scene):
    scene.start("login: dummy-one\n", live="login: dummy-two\n", rules='secret = ["login"]\n')
    with pytest.raises(Conflict, match="still call"):
        rule_editing.clear_secret(scene.run, "login", actor=scene.admin)

    scene.commit('"login"', "", name="tailboard.toml")
    assert scene.changes["login"]["live"] == MASK

    rule_editing.clear_secret(scene.run, "login", actor=scene.admin)

    assert scene.changes["login"]["live"] == "dummy-two"


def test_past_secret_values_are_masked_in_the_trainers_output(scene):
    scene.start("hub_token: dummy-one\nmax_tokens: 512\n")
    scene.edit("dummy-one", "dummy-two")
    scene.edit("dummy-two", "dummy-three")

    masked = secret_values.masker(scene.run)("dummy-one dummy-two dummy-three 512")

    assert masked == f"{MASK} {MASK} {MASK} 512"


def test_a_key_that_is_secret_in_one_run_is_hidden_when_runs_are_compared(scene):
    scene.start("login: dummy-one\nlr: 1e-3\nseed: 1\n")
    (scene.folder / "other.yaml").write_text("login: dummy-two\nlr: 0.001\nseed: 2\n")
    other = scene.attach("other", config=str(scene.folder / "other.yaml"))
    scene.settle()
    rule_editing.label_key(other, "secret", "login", actor=scene.admin)

    differing = run_differences.differing_keys([scene.run, other])
    difference = history.difference(history.latest_of(other), history.latest_of(scene.run))

    assert {each.key: each.values for each in differing} == {
        "login": [MASK] * 2,
        "seed": ["1", "2"],
    }
    assert [change.key for change in difference.changes] == ["login", "seed"]
    assert "dummy" not in repr((difference.changes, difference.files))


def test_a_suggested_alias_is_added_beside_the_rules_that_are_there(scene):
    scene.start("a:\n  group_size: 8\n", live="a:\n  rollouts_per_example: 8\n")
    save(scene, '# Mine\nhot = ["a.*"]\n\n[aliases]\nold = "new"\n')
    [suggestion] = suggestions(scene.run)

    rule_editing.add(scene.run, suggestion.toml, actor=scene.admin)

    assert scene.drift["state"] == "in_sync" and suggestions(scene.run) == []
    assert rule_editing.shown(scene.run, to=scene.admin).text.startswith("# Mine\n")


def test_a_key_that_keeps_changing_is_suggested_for_ignoring(scene):
    scene.start(CONFIG + "saved_at: 100\n")
    for tick in range(100, 105):
        scene.edit(f"saved_at: {tick}", f"saved_at: {tick + 1}")
    [suggestion] = suggestions(scene.run)

    rule_editing.add(scene.run, suggestion.toml, actor=scene.admin)

    assert scene.drift["state"] == "in_sync" and suggestions(scene.run) == []


def test_a_commit_whose_rules_clash_with_the_browsers_leaves_the_last_good_ones(scene):
    scene.start()
    save(scene, 'aliases = {old = "new"}')

    scene.commit("hot =", 'aliases = {new = "old"}\nhot =', name="tailboard.toml")

    assert "together" in scene.drift["notes"][0]
    assert rules_of(scene.run).current_name("old") == "new"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_rules_saved_on_windows_are_read(scene, encoding):
    scene.start(rules=RULES.replace("\n", "\r\n").encode(encoding))
    save(scene, 'hot = ["lr"]')

    assert [rules_of(scene.run).reload_of(key) for key in ("max_turns", "lr")] == ["hot", "hot"]


def test_half_a_character_in_typed_rules_does_not_make_them_unreadable(scene):
    scene.start(rules=RULES)
    save(scene, 'hot = ["lr"] # \udc81')

    assert rules_of(scene.run).reload_of("lr") == "hot"
