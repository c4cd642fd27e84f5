import pytest

from configsync.comparison.plan import Moved, Refused, plan, plan_file, plan_values
from configsync.comparison.secrets import MASK
from configsync.comparison.validation import validate
from configsync.formats import parse_value
from tests.support.configs import pushed, sides

POSITIVE = """[[validate]]
name = "n is a positive integer"
require = 'is_int(config["n"]) and config["n"] > 0'
"""


def test_a_push_sets_and_adds_but_removes_only_when_pruning():
    assert pushed("a: 2\nb: 3", "a: 1\nz: 9\n") == "a: 2\nz: 9\nb: 3\n"
    assert pushed("a: 2\nb: 3", "a: 1\nz: 9\n", prune=True) == "a: 2\nb: 3\n"


def test_only_the_chosen_keys_and_tables_go():
    repo, live = "a: 2\nb: 2\nt: {x: 2, y: 2}", "a: 1\nb: 1\nt: {x: 1, y: 1}"

    assert pushed(repo, live, keys=["a", "t"]) == "a: 2\nb: 1\nt: {x: 2, y: 2}"


@pytest.mark.parametrize(
    ("key", "cause"),
    [("max_turn", r"Did you mean max_turns\?"), ("saved", "ignored"), ("extra", "Prune")],
)
def test_a_key_that_cannot_be_pushed_is_refused(key, cause):
    with pytest.raises(Refused, match=cause):
        pushed("max_turns: 1\nsaved: 1", "saved: 2\nextra: 3", 'ignore = ["saved"]', keys=[key])


def test_pruning_spares_ignored_keys_and_the_defaults_of_a_dump():
    live = "a: 1\nsaved: 2\n"

    assert pushed("a: 1", live, 'ignore = ["saved"]', prune=True) == live
    assert pushed("a: 1", live, 'live_only = "ignore"', prune=True) == live


def test_a_value_replaces_a_table_only_when_pruning():
    with pytest.raises(Refused, match=r"would remove log\.to"):
        pushed("log: null", "log:\n  to: csv\n")
    assert pushed("log: null", "log:\n  to: csv\n", prune=True) == "log: null\n"


def test_a_push_writes_under_the_name_that_the_live_file_uses():
    repo = "group_size: 2\neval: {group_size: 3, n: 1}"

    text = pushed(repo, "rollouts: 1\neval: {n: 1}", '[aliases]\nrollouts = "group_size"')

    assert text == "rollouts: 2\neval: {n: 1, rollouts: 3}"


def test_a_push_never_leaves_a_key_in_two_places():
    repo, live = "a: 2\ntrain:\n  lr: 0.1\n", "a: 1\nlr: 0.1\n"

    with pytest.raises(Moved, match=r"lr has moved to train\.lr"):
        pushed(repo, live)
    assert pushed(repo, live, keys=["a"]) == "a: 2\nlr: 0.1\n"
    assert pushed(repo, live, keys=["train.lr"], prune=True) == "a: 1\ntrain:\n  lr: 0.1\n"


def test_the_whole_file_takes_overrides_and_keeps_ignored_live_values():
    rules = 'ignore = ["dir", "saved"]\noverrides = ["seed=7"]'
    repo, live, rules = sides(
        "# new\ndir: here\nseed: 1\nt: {lr: 0.1}\n", "lr: 0.1\ndir: there\nseed: 7\nsaved: 5", rules
    )

    whole = plan_file(repo, live, rules, filename="live.yaml")

    assert whole.data == b"# new\ndir: there\nseed: 7\nt: {lr: 0.1}\nsaved: 5\n"
    assert [(c.key, c.moved) for c in whole.changes] == [("t.lr", "lr"), ("lr", "t.lr")]


def test_a_missing_file_is_restored_byte_for_byte():
    _, snapshot, rules = sides("a: 1", "# mine\r\nlr: 1e-4")

    restored = plan_file(snapshot, None, rules, filename="live.yaml")

    assert restored.data == b"# mine\r\nlr: 1e-4"
    assert [change.key for change in restored.changes] == ["lr"]


def test_layers_are_never_copied_whole():
    repo, live, rules = sides(["a: 1", "b: 2"], "c: 3\n")

    assert plan_file(repo, live, rules, filename="live.yaml").data == b"a: 1\nb: 2\n"
    with pytest.raises(Refused, match="cannot be copied whole"):
        plan_file(repo, None, rules, filename="live.yaml")


def test_a_key_does_not_drift_by_following_a_pushed_fallback():
    assert pushed("a: 5\nb: 9", "b: 5\n", '[fallbacks]\na = "b"') == "b: 9\na: 5\n"


def test_a_rollback_removes_an_added_key_even_from_a_dump():
    repo, live, rules = sides("a: 2\nb: 3", "a: 1 # c\nz: 9\n", 'live_only = "ignore"')
    result = plan(repo, live, rules).result

    assert plan(live, result, rules, keys=["a", "b"], prune=True).data == b"a: 1 # c\nz: 9\n"


def test_values_that_no_file_holds_can_be_planned():
    _, live, rules = sides("a: 1", "a: 1\nb: 2\nsame: 3\n")
    values = {
        "a": parse_value("7e-6"),
        "b": None,
        "t.c": parse_value("x"),
        "same": parse_value("3"),
    }

    result = plan_values(values, live, rules)

    assert result.data == b"a: 7.0e-06\nsame: 3\nt:\n  c: x\n"
    assert [(c.key, c.live, c.repo) for c in result.changes] == [
        ("a", "1", "7.0e-06"),
        ("b", "2", None),
        ("t.c", None, "x"),
    ]
    with pytest.raises(Refused, match="mask"):
        plan_values({"a": parse_value(MASK)}, live, rules)


@pytest.mark.parametrize("repo", ["n: 0", "n: 2.5", "n: '3'", "n: true", "other: 1"])
def test_a_result_that_breaks_a_rule_is_refused(repo):
    with pytest.raises(Refused, match="n is a positive integer"):
        pushed(repo, "n: 5", POSITIVE, prune=True)


def test_a_rule_about_an_absent_key_is_unknown_and_stops_nothing():
    _, live, rules = sides("nn: 2", "nn: 1", POSITIVE)

    [outcome] = validate(live, rules)

    assert (outcome.state, outcome.detail.endswith("Did you mean nn?")) == ("unknown", True)
    assert pushed("nn: 2", "nn: 1", POSITIVE) == "nn: 2"


def test_the_fingerprint_follows_only_the_values_that_an_approver_saw():
    def fingerprint(repo, live):
        return plan(*sides(repo, live, 'ignore = ["at"]'), keys=["token"]).fingerprint

    seen = fingerprint("token: a\nn: 1", "token: b\nn: 1\nat: 1")

    assert fingerprint("token: 'a'\nn: 1", "token: b # c\nn: 2\nat: 2") == seen
    assert fingerprint("token: c\nn: 1", "token: b\nn: 1") != seen
    assert fingerprint("token: a\nn: 1", "token: c\nn: 1") != seen
