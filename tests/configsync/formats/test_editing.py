import subprocess

import pytest
import yaml

from configsync.formats import Refused, parse_value
from tests.support.configs import drift, pushed


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("end", ["", "\n"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_only_the_values_bytes_change(mark, newline, end):
    live = f"{mark}# tuned — by hand 😀\nzeta: 3   # keep low\n\nalpha: 70{end}"
    live = live.replace("\n", newline)

    assert pushed("alpha: 30\nzeta: 3", live) == live.replace("70", "30")


@pytest.mark.parametrize("number", ["7e-06", "0.000007", "1e22", "-.5", "50_000", "0o17", "1E3"])
@pytest.mark.parametrize("form", ["lr: {}", "lr: [{}, 1]", "opt: {{new: {}}}"])
def test_a_pushed_number_is_a_number_in_both_yaml_versions(number, form):
    text = pushed(form.format(number), "lr: 0.001\nopt: {a: 1}")

    expected = yaml.safe_load(form.format(f"{parse_value(number).data:.7f}"))
    [(key, value)] = expected.items()
    assert yaml.safe_load(text)[key] == (value | {"a": 1} if key == "opt" else value)
    assert "_" not in text


@pytest.mark.parametrize(
    ("repo", "live", "expected"),
    [
        ('save: "no"\namp: off', "save: no\namp: off", 'save: "no"\namp: off'),
        ("a: 2\ntag: 12_34", "a: 1\ntag: 12_34", "a: 2\ntag: 12_34"),
        ("a: {b: 2}\na.b: 1", "a: {b: 2}", "a: {b: 2}\na.b: 1"),
        ("a: 010", "a: 10", "a: 010"),
        ("a: !!float 1e6", "a: !!float 1e5 # c", "a: !!float 1e6 # c"),
        ("a: x", "a:  # blank", "a: x  # blank"),
        ("a:", "a: 1 # c", "a: null # c"),
        ("a: ${b.c}/x, y", "a: 1", "a: ${b.c}/x, y"),
        ("m:\n  a: x, y", "m: {a: 1}", 'm: {a: "x, y"}'),
        ("a: 1\nb: 2", "a: |\n  x\n  y\n\nb: 2", "a: 1\n\nb: 2"),
        ("a: |\n  x\n", "a: 1\n", 'a: "x\\n"\n'),
        ("a: [1, 5, 3]", "a:\n- 1 # one\n- 3 # three\n", "a:\n- 1 # one\n- 5\n- 3 # three\n"),
        ("a: [3]", "a:\n- 1 # one\n- 3 # three\n", "a:\n- 3 # three\n"),
        ("a: []", "a:\n- 1\nb: 2", "a: []\nb: 2"),
        ("log: {to: csv}", "log: null # off\nb: 1", "log: # off\n  to: csv\nb: 1"),
        ("m: {b: 2}", "m:\n    a: 1\n\n# next\nn: 1", "m:\n    a: 1\n    b: 2\n\n# next\nn: 1"),
        ("b: 8\nlr: 1", "b: 8\nlr: 1\nb: 64\n", "b: 8\nlr: 1\nb: 8\n"),
        ("o: !SGD {lr: 1}", "o: !Adam\n  lr: 1", "o: !SGD\n  lr: 1"),
        ("b: !!python/tuple [1, 3]", "b: !!python/tuple [1, 2]", "b: !!python/tuple [1, 3]"),
        ("b: [1, 3]", "b: !!python/tuple [1, 2]", "b: !!python/tuple [1, 3]"),
        ("b: !!python/tuple [1, 3]", "b: [1, 2]", "b: [1, 3]"),
        ("b: [1, 3]", "b: !!python/tuple\n- 1\n- 2\n", "b: !!python/tuple\n- 1\n- 3\n"),
        ("m: {'on': 1, 10: a}", "m: {}", 'm: {"on": 1, 10: a}'),
    ],
)
def test_yaml_is_edited_in_its_own_style(repo, live, expected):
    assert pushed(repo, live) == expected


def test_an_ordered_dict_dump_stays_one():
    head = "!!python/object/apply:collections.OrderedDict\n"
    live = head + "- - - a\n    - 1\n  - - b\n    - 2\n"

    text = pushed("b: 3\nc: x", live, prune=True)

    assert text == head + '-\n  - - b\n    - 3\n  - ["c", x]\n'


ANCHORED = "base: &base\n  lr: &lr 1\n  n: 2\nmerged:\n  <<: *base\nsame: *base\ncopy: *lr\n"


def test_an_anchor_is_edited_when_all_that_use_it_are_chosen():
    repo = ANCHORED.replace("&lr 1", "&lr 5")

    assert pushed(repo, ANCHORED) == repo


@pytest.mark.parametrize(
    ("live", "repo"),
    [
        ("w: &w 0.2\nloss:\n  weights: [1.0, *w]\n", "w: &w 0.7\nloss:\n  weights: [1.0, *w]\n"),
        ("w: &w 2\na:\n- 1 # one\n- *w\n", "w: &w 7\na:\n- 1 # one\n- *w\n"),
        ("w: &w 2\na: [1, *w]", "w: &w 2\na: [3, *w]"),
        ("w: &w 2\na: [1, *w]", "w: &w 7\na: [1, 5, *w]"),
        ("w: &w 2\na: [*w, 1]", "w: &w 7\na: [*w]"),
        ("w: &w 2\na: [[*w, 1], {b: *w, c: 1}]", "w: &w 7\na: [[*w, 3], {b: *w, c: 3}]"),
        ("a: [&w 2, *w]\nb: *w", "a: [&w 7, *w]\nb: *w"),
        ("w: &w 2\na: &a [1, *w]\nb: *a", "w: &w 7\na: &a [3, *w]\nb: *a"),
        # The alias goes only where it would give the wrong value.
        ("w: &w 2\na: [1, *w, *w]", "w: &w 7\na: [1, 2, *w]"),
    ],
)
def test_an_alias_inside_a_list_stays_an_alias(live, repo):
    assert pushed(repo, live) == repo


def test_a_key_added_to_an_anchor_is_written_once():
    repo = ANCHORED.replace("  n: 2\n", "  n: 2\n  new: 3\n")

    assert pushed(repo, ANCHORED) == repo


def test_a_key_that_borrows_its_value_gets_its_own():
    repo = ANCHORED.replace("&lr 1", "&lr 5")

    text = pushed(repo, ANCHORED, keys=["merged.lr", "copy"])

    assert text == ANCHORED.replace("<<: *base\n", "<<: *base\n  lr: 5\n").replace("*lr", "5")


@pytest.mark.parametrize(
    ("key", "cause"), [("base.n", r"also change merged\.n, same\.n"), ("same.n", "YAML anchor")]
)
def test_an_edit_that_would_reach_other_keys_is_refused(key, cause):
    with pytest.raises(Refused, match=cause):
        pushed(ANCHORED.replace("n: 2", "n: 3"), ANCHORED, keys=[key])


def test_a_merged_key_cannot_be_removed_alone():
    with pytest.raises(Refused, match="YAML anchor"):
        pushed("a: {x: 1}\nb: {y: 1}", "a: &a {x: 1}\nb: {<<: *a, y: 1}", prune=True)


@pytest.mark.parametrize(
    ("kind", "repo", "live", "expected"),
    [
        ("yaml", "b: 1", "a: 1\nb: 1\na: 2\n", "b: 1\n"),
        ("json", '{"b": 1}', '{"a": 1, "b": 1, "a": 2}', '{"b": 1}'),
        ("ini", "[s]\nb=1", "[s]\na=1\nb=1\n[s]\na=2\n", "[s]\nb=1\n[s]\n"),
        ("env", "B=1", "A=1\nB=1\nA=2\n", "B=1\n"),
    ],
)
def test_pruning_removes_every_duplicate(kind, repo, live, expected):
    assert pushed(repo, live, kind=kind, prune=True) == expected


@pytest.mark.parametrize(
    ("kind", "repo", "live", "expected"),
    [
        (
            "toml",
            "opt.adam = {beta1 = 0.8, beta2 = 0.95}",
            "opt = {adam.beta1 = 0.8}\nepochs = 3\n",
            "opt = {adam.beta1 = 0.8, adam.beta2 = 0.95}\nepochs = 3\n",
        ),
        ("toml", "a.x = 1", "[a.b]\ny = 2\n[c]\n", "[a.b]\ny = 2\n\n[a]\nx = 1\n[c]\n"),
        ("toml", "x = 1\n[ac]", "[m]\ny = 2", "x = 1\n[m]\ny = 2\n\n[ac]"),
        (
            "ini",
            "[Train]\nMaxTurns = 30",
            "[Train]\n; tuned by hand\nMaxTurns = 70\n",
            "[Train]\n; tuned by hand\nMaxTurns = 30\n",
        ),
        ("ini", "[d]\nsplit = 20%", "[d]\nsplit=15% # c", "[d]\nsplit=20% # c"),
        ("ini", "[d]\na = 1\n[e.f]\nb = x", "[d]\na =\n", "[d]\na = 1\n\n[e.f]\nb = x\n"),
        ("json ini", '{"t": {"a": "cpu", "b": false}}', "[t]\na: 1", "[t]\na: cpu\nb: False"),
        ("ini json", "[t]\na = None\nb = 1_000", '{"t": {}}', '{"t": {"a": null, "b": 1000}}'),
        ("env", "A=2\nB='x y'", "export A=1 # c\n", "export A=2 # c\nexport B='x y'\n"),
        ("yaml json", "b: .nan", '{\n  "a": 1\n}', '{\n  "a": 1,\n  "b": NaN\n}'),
    ],
)
def test_each_format_is_edited_in_its_own_style(kind, repo, live, expected):
    assert pushed(repo, live, kind=kind) == expected


@pytest.mark.parametrize("text", ["$(touch made)", "a;b", "`id`", 'it\'s "x"', "a\\b", "x # y"])
def test_text_pushed_to_an_env_file_stays_text_in_a_shell(tmp_path, text):
    repo = yaml.safe_dump({"A": text})
    (tmp_path / "live.env").write_text(pushed(repo, "A=1\n", kind="yaml env"))

    shell = subprocess.run(
        ["sh", "-c", '. ./live.env; printf %s "$A"'], cwd=tmp_path, capture_output=True, text=True
    )

    assert shell.stdout == text
    assert drift(repo, (tmp_path / "live.env").read_text(), kind="yaml env") == []


@pytest.mark.parametrize(
    ("kind", "repo", "live", "cause"),
    [
        ("yaml toml", "a: null", "a = 1", "a cannot be written to this file: TOML has no null"),
        ("yaml json", "a: !ref b", '{"a": 1}', "JSON has no tags"),
        ("yaml ini", "a: 1", "[s]\nb = 1", "keeps its keys in sections"),
        ("yaml ini", "s: {e: [{n: 1}]}", "[s]\nb = 1", "cannot be changed alone"),
        ("yaml", "a: !t {b: 1}", "a: {b: 1}", "tag cannot be added"),
    ],
)
def test_a_value_that_the_format_cannot_hold_is_refused(kind, repo, live, cause):
    with pytest.raises(Refused, match=cause):
        pushed(repo, live, kind=kind)
