import pytest

from configsync.evidence.reload_lines import Match, key_named, match, reloads_in
from configsync.formats import value_of

KEYS = ["max_turns", "training.batch_size", "mcts.c_puct", "net.layers", "actor.lr", "critic.lr"]


def read(line):
    return [(key, value) for name, value in reloads_in(line) if (key := key_named(name, KEYS))]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "Config reload: max_turns 70 → 30, config.batch_size 128 → 256",
            [("max_turns", "30"), ("training.batch_size", "256")],
        ),
        ("12:00:01 [INFO] c_puct: 1.5 -> 2.0.", [("mcts.c_puct", "2.0")]),
        ("reloaded (max_turns=70->30)", [("max_turns", "30")]),
        ("max_turns 70→30,c_puct 1→2", [("max_turns", "30"), ("mcts.c_puct", "2")]),
        ("'max_turns': 1,000 -> 2,000; done", [("max_turns", "2,000")]),
        ("batch-size 1 -> 2", [("training.batch_size", "2")]),
        (
            "layers [64, [1, 2]] → [128, [3, 4]], actor.lr 1e-4 -> -3e-05",
            [("net.layers", "[128, [3, 4]]"), ("actor.lr", "-3e-05")],
        ),
        ("layers 'a b' -> 'c, d'", [("net.layers", "'c, d'")]),
        ("max_turns 70 → 30 (no restart needed)", [("max_turns", "30")]),
        ("max_turns 70 → 30 needs a restart", []),
        ("WARNING Ignoring layers [1] -> [2]", []),
        ("lr 0.1 -> 0.2", []),
        ("loss 0.5 -> 0.4", []),
        ("max_turns is 30", []),
        ("max_turns 70 →", []),
    ],
)
def test_the_usual_reload_lines_need_no_rule(line, expected):
    assert read(line) == expected


def test_a_prefixed_name_means_the_key_that_it_wholly_holds():
    assert key_named("config.lr", ["lr", "critic.lr"]) == "lr"
    assert key_named("cfg.critic.lr", ["lr", "critic.lr"]) == "critic.lr"


@pytest.mark.parametrize(
    ("printed", "value", "expected"),
    [
        ("30", 30, Match.SAME),
        ("30.0", 30, Match.SAME),
        ("30", 30.4, Match.DIFFERENT),
        ("7e-06", 0.000007, Match.SAME),
        ("10_000", 10000, Match.SAME),
        ("2,000", 2000, Match.SAME),
        ("0.10000000149011612", 0.1, Match.SAME),
        ("0.000316", 0.00031622776, Match.ROUNDED),
        ("0.000", 0.0001, Match.DIFFERENT),
        ("9007199254740993", 9007199254740992, Match.DIFFERENT),
        ("1e999999", 1.0, Match.DIFFERENT),
        ("sNaN", 1, Match.DIFFERENT),
        ("nan", float("nan"), Match.SAME),
        ("True", True, Match.SAME),
        ("False", True, Match.DIFFERENT),
        ("None", None, Match.SAME),
        ("adam", "adam", Match.SAME),
        ("'adam'", "adam", Match.SAME),
        ("(0.9, 0.95)", [0.9, 0.95], Match.SAME),
        ("[a, true]", ["a", True], Match.SAME),
        ("[1, 2]", [1, 2, 3], Match.DIFFERENT),
    ],
)
def test_a_printed_value_is_compared_by_meaning(printed, value, expected):
    assert match(printed, value_of(value)) == expected
