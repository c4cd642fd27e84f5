"""The form's fields and the rules file's text say the same, in both directions."""

import tomllib

import pytest

from configsync.comparison.editing import put_rule
from configsync.rule_form.checking import read_rule
from configsync.rule_form.drafts import Draft
from configsync.rule_form.fields import Comparison, KeyChange
from runs.errors import TailboardError
from runs.expressions import Expression

LOSS = 'metric["loss"]'


@pytest.mark.parametrize(
    ("comparison", "text"),
    [
        (Comparison(name="loss", operand="-0.5"), f"{LOSS} > -0.5"),
        (Comparison("slope", "loss", "50", "<=", operand="0"), f"slope({LOSS}, 50) <= 0"),
        (Comparison("key", "mode", operator="==", operand="easy"), 'config["mode"] == "easy"'),
        (Comparison("key", "n", operator="!=", operand='"4"'), 'config["n"] != "4"'),
        (Comparison("key", "on", operator="==", operand="true"), 'config["on"] == True'),
        (Comparison(name="loss", against="metric", operand="b"), f'{LOSS} > metric["b"]'),
        (
            Comparison(name="lr", operator="close", against="key", operand="optim.lr"),
            'close(metric["lr"], config["optim.lr"])',
        ),
        (
            Comparison(name="loss", window="50", against="earlier", operand="3"),
            f"{LOSS} > 3 * mean({LOSS}, 50, 1)",
        ),
        (
            Comparison("lowest", "loss", "9", against="earlier", operand="1"),
            f"lowest({LOSS}, 9) > lowest({LOSS}, 9, 9)",
        ),
        (
            Comparison("mean", "loss", against="before", operand="0.9"),
            f"mean({LOSS}, 20) > 0.9 * before(mean({LOSS}, 20))",
        ),
    ],
)
def test_a_line_gives_its_expression_and_is_read_back_from_it(comparison, text):
    assert comparison.text() == text
    assert Comparison.of(text) == comparison


@pytest.mark.parametrize(
    "text",
    [
        f"0 < {LOSS} < 1",
        f'{LOSS} > 2 * metric["b"]',
        f"mean({LOSS}, 5, 2) > 1",
        f"{LOSS} > 3 * median({LOSS}, 50, 1)",
        f'mean({LOSS}, 5) > mean(metric["b"], 5, 5)',
        f"not is_finite({LOSS})",
    ],
)
def test_an_expression_that_no_line_can_say_stays_as_written(text):
    assert Comparison.of(text) == Comparison("expression", text)


@pytest.mark.parametrize("name", ['a"] or metric["b', "it's \\ #1", "Épisode/奖励 🎉"])
def test_a_name_stays_one_name_whatever_it_holds(name):
    draft = Draft("alert", comparisons=[Comparison(name=name, operand="1")] * 2)

    assert read_rule("alert", draft.table()).expression.metrics == (name,)


def test_a_written_expression_stays_whole_beside_other_lines():
    lines = [f"{LOSS} > 0 or {LOSS} < 0", f"{LOSS} > 0 # positive", f"{LOSS} > 5"]
    draft = Draft("alert", comparisons=[Comparison("expression", text) for text in lines])

    assert not Expression.parse(draft.table()["when"]).evaluate(metric={"loss": 1})


@pytest.mark.parametrize(
    ("draft", "cause"),
    [
        (Draft("alert"), "Choose a metric"),
        (
            Draft("alert", comparisons=[Comparison(name="a", operand="0,5")]),
            "“0,5” is not a number",
        ),
        (Draft("alert", comparisons=[Comparison(name="a", operand="nan")]), "not a number"),
        (Draft("alert", comparisons=[Comparison("mean", "a", "0", operand="1")]), "rows of a"),
        (Draft("alert", comparisons=[Comparison(name="a", operand="1")], rows="2.5"), "whole"),
        (Draft("gate", comparisons=[Comparison(name="a", operand="1")]), "key that the gate"),
    ],
)
def test_an_incomplete_or_wrong_field_is_named(draft, cause):
    with pytest.raises(TailboardError, match=cause):
        draft.table()


GATE = """[[gate]]
name = "next level"
when = 'config["level"] == 3 and mean(metric["score"], 10) > 2.9'
rows = 20
set = {"env.mode" = "hard", sizes = [1, 2], tag = "4"}
compute = {level = 'min(config["level"] + 1, 5)', lr = 'max(config["lr"] * 0.5, 1e-05)'}

[gate.trial]
rows = 50
succeed = {when = 'mean(metric["score"], 30) > before(mean(metric["score"], 30))', rows = 2}
abort = [{when = 'metric["draws"] >= 0.1', rows = 3}, {when = 'metric["score"] < 1', at = 10}]
abort_on_nan = false
revert = true
"""


def test_a_gate_that_is_opened_and_saved_again_is_the_same_gate():
    draft = Draft.of("gate", read_rule("gate", tomllib.loads(GATE)["gate"][0]))

    assert draft.changes[3:5] == [
        KeyChange("level", "add", "1", "5"),
        KeyChange("lr", "multiply", "0.5", "1e-05"),
    ]
    assert put_rule("", "gate", draft.table()) == GATE


RULES = f"""hot = ["a"]  # reloaded

[[alert]]
name = "first"
when = '{LOSS} > 1'

# About the gate.
{GATE}
# About the second.
[[alert]]
name = "second"
when = '{LOSS} > 2'
"""


@pytest.mark.parametrize(("setting", "index"), [("alert", 0), ("alert", 1), ("gate", 0)])
@pytest.mark.parametrize("is_removed", [False, True])
def test_replacing_or_removing_a_rule_keeps_the_others_and_the_comments(setting, index, is_removed):
    expected = tomllib.loads(RULES)
    new = None if is_removed else expected[setting][index] | {"name": "new"}
    expected[setting][index : index + 1] = [new] if new else []

    text = put_rule(RULES, setting, new, index)

    assert tomllib.loads(text) == {name: value for name, value in expected.items() if value}
    assert all(each in text for each in ("# reloaded", "# About the gate.", "# About the second."))


@pytest.mark.parametrize("setting", ["alert", "gate"])
def test_a_new_rule_follows_the_others_of_its_kind(setting):
    expected = tomllib.loads(RULES)
    expected[setting].append(new := expected[setting][0] | {"name": "new"})

    text = put_rule(
        RULES.replace('[[alert]]\nname = "s', '[[ alert ]]  # mine\nname = "s'), setting, new
    )

    assert tomllib.loads(text) == expected
    assert "# mine" in text and "# About the gate.\n[[gate]]" in text


def test_rules_that_are_written_as_an_inline_list_can_be_changed_too():
    first, second = ({"when": f"{LOSS} > {n}"} for n in (1, 2))
    text = put_rule("alert = []  # mine\n", "alert", first)

    assert tomllib.loads(put_rule(text, "alert", second, 0)) == {"alert": [second]}
    assert put_rule(text, "alert", None, 0) == "alert = []  # mine\n"
