import pytest

from configsync.comparison.drift import differences
from configsync.formats import InvalidConfig
from tests.support.configs import compared, drift, sides

ALIAS = '[aliases]\nrollouts = "group_size"'


@pytest.mark.parametrize(
    ("repo", "live", "is_noted"),
    [
        ("3e-4", "0.0003", True),
        ("1.0e-04", "0.0001", False),
        ("1e8", "100_000_000", True),
        ("50_000", "50000", True),
        ("[1e-4]", "[0.0001]", True),
        ("no", "false", True),
        ("!!python/tuple [0.8, 0.95]", "[0.8, 0.95]", True),
        ("caf\u00e9", "cafe\u0301", True),
        ("4", "4.0", False),
        ("0x10", "16", False),
        ("!!float 1e6", "1000000", False),
        (".nan", ".NaN", False),
        ("~", "", False),
        ("'x'", "x", False),
        ("[1, 2]", "\n- 1 # c\n- 2", False),
        ("0.00031622776601683794", "0.00031622776601683794", False),
    ],
)
def test_two_spellings_of_one_value_are_in_sync(repo, live, is_noted):
    comparison = compared(f"v: {repo}", f"v: {live}")

    assert comparison.state == "in_sync"
    assert bool(comparison.notes) == is_noted


@pytest.mark.parametrize(
    ("repo", "live", "kind"),
    [
        ("1.0e-12", "1.0e-13", "changed"),
        ("0.3", "0.30000000000000004", "changed"),
        ("9007199254740993", "9007199254740992", "changed"),
        ("12e345", "13e345", "changed"),
        ("1e-400", "0", "changed"),
        ("9" * 5000, "9" * 4999, "changed"),
        ("010", "10", "changed"),
        ("010", "8", "changed"),
        ("1:30", "90", "changed"),
        ("[1, 2]", "[2, 1]", "changed"),
        ("${a}", "${b}", "changed"),
        ("!a 1", "!b 1", "changed"),
        ("!a [1]", "[1]", "changed"),
        ("[]", "{}", "changed"),
        ('"4"', "4", "type"),
        ('"no"', "no", "type"),
        ("true", "1", "type"),
        ("[true]", "[1]", "type"),
        ("None", "null", "type"),
    ],
    ids=lambda text: text[:20],
)
def test_different_values_are_drift_and_are_shown_as_written(repo, live, kind):
    assert drift(f"v: {repo}", f"v: {live}") == [("v", kind, repo, live)]


def test_a_leading_zero_is_explained():
    [note] = compared("shard: 010", "shard: 10").notes

    assert "`010`" in note and "`10`" in note and "octal" in note


@pytest.mark.parametrize(
    ("kind", "repo", "live"),
    [
        ("yaml", "batch: 8\nlr: 0.1\n", "batch: 8\nlr: 0.1\nbatch: 64\n"),
        ("json", '{"batch": 8, "lr": 0.1}', '{"batch": 8,\n"lr": 0.1,\n"batch": 64}'),
        ("env", "batch=8\nlr=0.1", "batch=8\nlr=0.1\nbatch=64"),
        ("ini", "batch=8\nlr=0.1", "batch=8\nlr=0.1\nbatch=64"),
    ],
)
def test_the_last_duplicate_counts_and_both_lines_are_named(kind, repo, live):
    assert drift(repo, live, kind=kind) == [("batch", "changed", "8", "64")]
    assert "line 1 and line 3" in compared(repo, live, kind=kind).notes[0]


def test_type_changes_and_live_only_keys_are_named_apart_and_can_be_ignored():
    repo, live = '{"workers":"4"}', '{"workers":4,"warmup":0,"hooks":[]}'

    assert drift(repo, live, kind="json") == [
        ("workers", "type", '"4"', "4"),
        ("warmup", "live_only", None, "0"),
        ("hooks", "live_only", None, "[]"),
    ]
    quiet = compared(repo, live, 'ignore = ["w*", "hooks"]', "json")
    assert (quiet.state, quiet.compared, quiet.skipped) == ("in_sync", 0, 3)


@pytest.mark.parametrize(
    ("kind", "repo", "live"),
    [
        ("ini yaml", "[a.b]\nn = 1_000\nx = None\ny = True", "a: {b: {n: 1e3, x: ~, y: true}}"),
        ("ini yaml", "[a]\nmode = off\nid = 4\nl = [1, 2]", "a: {mode: 'off', id: '4', l: [1, 2]}"),
        ("env json", 'LR="1e-4"\nNAME=run', '{"NAME": "run", "LR": 0.0001}'),
        ("toml json", "day = 2024-01-02\n[on]", '{"day": "2024-01-02", "on": {}}'),
        ("toml yaml", "[[e]]\nid = 'a'\n[[e]]\nid = 'b'", "e: [{id: b}, {id: a}]"),
    ],
)
def test_the_sides_may_differ_in_format(kind, repo, live):
    assert drift(repo, live, kind=kind) == []


def test_an_empty_table_is_a_value_that_any_table_satisfies():
    assert drift("a = 1\n[ac]", "a = 1", kind="toml") == [("ac", "repo_only", "{}", None)]
    assert drift("[ac]", "[ac]\nn = 1", kind="toml") == [("ac.n", "live_only", None, "1")]
    assert drift("[ac]", '{"ac": {"n": 1}}', 'live_only = "ignore"', "toml json") == []
    assert drift("[ac]", '{"ac": null}', 'live_only = "ignore"', "toml json") != []


def test_a_resolved_dump_skips_its_extra_keys_but_snapshots_show_them():
    repo, live, rules = sides("a: 1", "a: 1\nb: 2", 'live_only = "ignore"')
    comparison = compared("a: 1", "a: 1\nb: 2", 'live_only = "ignore"')

    assert (comparison.state, comparison.compared, comparison.skipped) == ("in_sync", 1, 1)
    assert [change.key for change in differences(repo, live, rules)] == ["b"]


def test_layers_merge_tables_and_replace_everything_else():
    lower = "t: {a: 1, b: 1}\nl: [{id: x}, {id: y}]\ngone: {a: 1}\nset: null\nkept: {a: 1}\ne: {}"
    upper = "t: {b: 2}\nl: [{id: z}]\ngone: null\nset: {a: 1}\nkept: {}\ne: {a: 1}"
    live = "t: {a: 1, b: 2}\nl: [{id: z}]\ngone: null\nset: {a: 1}\nkept: {a: 1}\ne: {a: 1}"

    assert drift([lower, upper], live) == []


@pytest.mark.parametrize(
    ("override", "live"),
    [
        ("--train.batch-size 64", "train: {batch_size: 64}"),
        ("--train.batch_size=64", "train: {batch_size: 64}"),
        ("--dash-ed -1 seed=7", "dash-ed: -1\nseed: 7"),
        ("+new.key='a b'", "new: {key: a b}"),
        ("--amp --train.no-compile", "amp: true\ntrain: {compile: false}"),
        ("--sizes 1 2 3", "sizes: [1, 2, 3]"),
        ("sizes=[1, 2]", "sizes: [1, 2]"),
        ("--env.1.n 5", "env: [{id: a, n: 1}, {id: b, n: 5}]"),
        ("env[a].m=5", "env: [{id: a, n: 1, m: 5}, {id: b, n: 1}]"),
        ("train={batch_size: 2}", "train: {batch_size: 2, compile: true}"),
    ],
)
def test_launch_flags_go_on_top_of_the_repo(override, live):
    repo = "train: {batch_size: 8, compile: true}\ndash-ed: 1\nenv: [{id: a, n: 1}, {id: b, n: 1}]"

    def other_than_absent(rules):
        return [change for change in drift(repo, live, rules) if change[1] != "repo_only"]

    assert other_than_absent("") != []
    assert other_than_absent(f'overrides = ["{override}"]') == []


def test_a_flag_can_remove_a_table():
    assert drift("a: {b: 1}\nab: 1", "ab: 1", 'overrides = ["~a"]') == []


def test_only_the_subtree_of_the_repo_file_is_compared():
    repo = "my-exp:\n  run: PPO\n  config: {lr: 1}"

    assert drift(repo, "lr: 2", 'repo_subtree = "my-exp.config"') == [("lr", "changed", "1", "2")]
    with pytest.raises(InvalidConfig, match=r"Did you mean my-exp\.config\?$"):
        drift(repo, "lr: 2", 'repo_subtree = "my_exp.config"')


def test_an_absent_key_takes_its_default_on_either_side():
    rules = "[defaults]\nplay.envs = 8"

    assert drift("a: 1\nplay: {envs: 8}", "a: 1", rules) == []
    assert drift("a: 1", "a: 1\nplay: {envs: 8}", rules) == []
    assert drift("play: {envs: 4}\na: 1", "a: 1", rules) == [("play.envs", "changed", "4", "8")]
    assert "takes its default" in compared("play: {envs: 4}\na: 1", "a: 1", rules).notes[0]


def test_an_absent_key_follows_its_fallbacks():
    rules = '[fallbacks]\na = "b"\nb = "c"\nx = "y"\ny = "x"\n[defaults]\nc = 9'

    assert drift("a: 5\nc: 5", "c: 5", rules) == []
    assert drift("a: 9\nn: 1", "n: 1", rules) == []
    assert drift("c: 5", "c: 6", rules) == [("c", "changed", "5", "6")]


def test_an_alias_joins_two_names_at_any_depth():
    repo = "group_size: 8\nenv: [{id: a, group_size: 2}]"

    found = drift(repo, repo.replace("group_size", "rollouts").replace("2", "3"), ALIAS)

    assert found == [("env[a].group_size", "changed", "2", "3")]


def test_an_old_and_a_new_name_with_different_values_is_an_error_naming_both():
    with pytest.raises(InvalidConfig, match=r"o\.rollouts and o\.group_size"):
        drift("a: 1", "o: {rollouts: 1, group_size: 2}", ALIAS)
    assert drift(["rollouts: 1", "group_size: 2"], "rollouts: 2\ngroup_size: 2", ALIAS) == []


def test_a_rename_suggests_its_alias():
    comparison = compared("o: {group_size: 8}", "o: {rollouts: 8}")

    assert comparison.suggested_aliases == {"rollouts": "group_size"}
    assert 'rollouts = "group_size"' in comparison.notes[0]


@pytest.mark.parametrize(
    ("repo", "live", "moves"),
    [
        ("t: {lr: 0.1}", "o: {lr: 0.1}", {"t.lr": "o.lr"}),
        ("t: {lr: 0.2}", "lr: 0.1", {"t.lr": "lr"}),
        ("t: {lr: 0.1, n: 1}", "o: {lr: 0.1, n: 2}", {"t.lr": "o.lr", "t.n": "o.n"}),
        ("MaxTurns: 30", "maxturns: 70", {"MaxTurns": "maxturns"}),
        ("t: {lr: 0.2}", "o: {lr: 0.1}", {}),
        ("new: true", "old: true", {}),
        ("a: {on: true}", "b: {on: true}", {}),
        ("e: [{id: a, n: 32}]", "e: [{id: b, n: 32}]", {}),
    ],
)
def test_a_move_is_told_from_a_coincidence(repo, live, moves):
    changes = compared(repo, live).changes

    assert {c.key: c.moved for c in changes if c.moved and c.kind == "repo_only"} == moves


def test_the_canonical_form_ignores_spelling_order_and_ignored_keys():
    def canonical(text):
        return sides("a: 1", text, 'ignore = ["saved_at"]')[1].canonical()

    assert canonical("lr: 1e-4\nn: 1\nsaved_at: 1") == canonical("n: 1.0\nlr: 0.0001\nsaved_at: 2")
    assert canonical("lr: 1e-4\nn: 1") != canonical("lr: 1e-4\nn: true")
