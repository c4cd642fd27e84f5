import re
from pathlib import Path

import pytest

from configsync.comparison.editing import add_alias, add_evidence, add_pattern
from configsync.comparison.rules import InvalidRules, Rules, parse_rules
from runs.errors import TailboardError

ROOT = Path(__file__).parents[3]
EVIDENCE = "[[evidence]]\nexpect = 'metric[\"a\"] > 0'\n"


def rules(text):
    return parse_rules(text.encode())


def test_an_empty_file_has_no_rules():
    assert rules("# none yet\n") == Rules()


@pytest.mark.parametrize(
    ("key", "reload"),
    [
        ("mcts.c_puct", "hot"),
        ("mcts.num_simulations", "restart"),
        ("mcts.tree.depth", "restart"),
        ("net.dropout", "hot"),
        ("net.width", "restart"),
        ("both", "restart"),
        ("env[a].n", "hot"),
        ("enva.n", "unknown"),
        ("my.mcts.c_puct", "unknown"),
        ("mcts", "unknown"),
    ],
)
def test_the_more_specific_pattern_wins(key, reload):
    found = rules(
        'hot = ["mcts.*", "*.dropout", "both", "env[*].n"]\n'
        'restart = ["mcts.num_simulations", "mcts.tree.*", "net.*", "both"]'
    )

    assert found.reload_of(key) == reload


def test_a_key_seen_reloading_is_hot_whatever_the_rules_claim():
    assert rules('restart = ["a"]').with_hot(["a"]).reload_of("a") == "hot"


def test_patterns_apply_under_old_and_new_names():
    found = rules(
        'hot = ["*.first"]\nignore = ["x.third"]\naliases = {first="second", second="third"}'
    )

    assert found.current_name("x.first") == "x.third"
    assert found.reload_of("x.third") == "hot"
    assert found.ignores("x.second")


def test_a_pattern_of_many_stars_finishes():
    assert not rules(f'ignore = ["{"*a" * 400}b"]').ignores("a" * 1000)


def test_a_reload_pattern_finds_every_key_and_is_stopped_when_slow():
    pattern = rules(r"reload_line = 'set (?P<key>\S+)=(?P<value>\S+)'").reload_line
    slow = rules("reload_line = '(?P<key>(a|aa)+)+$'").reload_line

    assert pattern.find("set a=1 and set b.c=x") == [("a", "1"), ("b.c", "x")]
    with pytest.raises(TailboardError, match="too long"):
        slow.find("a" * 5000 + "!")


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("hot = []\nignored = []", 2, "no setting named ignored. Did you mean ignore?"),
        ("\n[[alerts]]", 2, "Did you mean alert?"),
        (EVIDENCE + "nmae = 'x'", 3, "named nmae in [[evidence]]. Did you mean name?"),
        (EVIDENCE + "hot = []", 3, "named hot in [[evidence]]"),
        ("hot = [\n'a',\n3]", 3, "Each entry of hot must be text"),
        ("hot = 'a'", 1, "must be a list"),
        ("hot = []\nhot = []", 2, "given twice"),
        ("live_only = 'ignor'", 1, '"report" or "ignore"'),
        ("overrides = ['seed']", 1, "`--key value`"),
        ("reload_line = '('", 1, "not a regular expression"),
        ("reload_line = 'x'", 1, "group named key"),
        ("reload_line = '(?P<key>(a{9999}){9999})'", 1, "repeats too much"),
        ("aliases = []", 1, "must be a table"),
        ("[aliases]\na = 'b'\nb = 'a'", 2, "circle"),
        ("[aliases]\n'x.a' = 'b'", 2, "no dots"),
        ("[fallbacks]\na = 3", 2, "must be text"),
        ("[evidence]\nexpect = '1'", 1, "two brackets"),
        ("\n[[validate]]\nname = 'x'", 2, "needs `require"),
        ("[[validate]]\nrequire = 'metric[\"a\"] > 0'", 2, "has no metrics"),
        ("[[alert]]\nwhen = 'config[\"a\"] > 0'", 2, "must name a metric"),
        ("[[alert]]\nwhen = 'metric[\"a\"] >'", 2, "does not parse"),
        (EVIDENCE + "rows = 0", 3, "whole number"),
        (EVIDENCE * 2, 3, "has this name"),
        (f"hot = [{chr(39).join(['', 'a', ',']) * 1001}]", 1, "at most 1000"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_reported_with_its_line(text, line, cause):
    with pytest.raises(InvalidRules) as caught:
        rules(text)

    assert str(caught.value).startswith(f"tailboard.toml, line {line}: ")
    assert cause in str(caught.value)


def test_one_entry_is_added_and_the_rest_of_the_text_kept():
    text = '# mine\nrestart = ["a", "b"]  # slow\n\n' + EVIDENCE

    text = add_pattern(add_pattern(text, "hot", "a"), "ignore", 'odd"key')
    text = add_evidence(add_alias(text, "old", "new"), "echo", 'metric["lr"] == config["lr"]')

    found = rules(text)
    assert (found.hot, found.restart, found.ignore) == (("a",), ("b",), ('odd"key',))
    assert (found.aliases, found.evidence[1].name) == ({"old": "new"}, "echo")
    assert text.startswith('# mine\nrestart = ["b"]  # slow\n')
    assert add_pattern(text, "hot", "a") == text
    assert add_evidence(text, "again", 'metric["lr"] == config["lr"]') == text


@pytest.mark.parametrize("text", ["", "hot = ['x']", "evidence = []\n[defaults]\na = 1"])
def test_entries_are_added_to_any_layout(text):
    text = add_evidence(add_pattern(text, "ignore", "a"), "it's", 'metric["it\'s"] > 0')

    assert (rules(text).ignore, rules(text).evidence[0].expression.metrics) == (("a",), ("it's",))


def test_every_rules_file_in_the_manual_and_the_examples_parses():
    manual = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/rules.md").read_text(), re.S)
    examples = [path.read_text() for path in ROOT.glob("examples/*/tailboard.toml")]

    assert len(manual) >= 6 and examples
    assert all(rules(text) != Rules() for text in manual + examples)
