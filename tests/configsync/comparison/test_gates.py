"""Gates and trials as they are written, and the rows on which a condition holds."""

import math

import pytest

from configsync.comparison.gates import Condition, TrialPlan
from configsync.comparison.rules import InvalidRules, parse_rules
from configsync.evidence.checks import ConfigChange
from configsync.gates.streaks import Stretch, where_held
from runs.expressions import Expression, NotEnoughRows
from runs.series.rows import Position, Row

GATE = """[[gate]]
name = "three provinces are learned"
when = 'config["supply"] == 3 and metric["provinces"] > 2.9'
rows = 20
set = { supply = 5, mcts.c = 1.5, "a.b" = "x" }
compute = { level = 'min(config["level"] + 1, 5)' }

[gate.trial]
rows = 50
succeed = 'mean(metric["provinces"], 30) > 3.1'
abort = [{ when = 'metric["draws"] >= 0.1', rows = 3 }]
revert = true
"""


def gate_of(text):
    (gate,) = parse_rules(text.encode()).gates
    return gate


def rows_of(*values):
    return [Row(1, number, number + 1, {"x": value}, None) for number, value in enumerate(values)]


def test_a_gate_is_read_with_its_trial():
    gate = gate_of(GATE)

    assert (gate.name, gate.rows) == ("three provinces are learned", 20)
    assert gate.values == {"supply": 5, "mcts.c": 1.5, "a.b": "x"}
    assert gate.compute["level"].value(config={"level": 2}) == 3
    assert gate.trial == TrialPlan(
        rows=50,
        succeed=Condition('mean(metric["provinces"], 30) > 3.1'),
        abort=[Condition('metric["draws"] >= 0.1', 3)],
        revert=True,
    )


def test_layout_does_not_change_a_gate_and_a_value_does():
    same = GATE.replace("rows = 20", "rows=20  # in a row")

    assert gate_of(same).canonical() == gate_of(GATE).canonical()
    assert gate_of(GATE.replace("= 5,", "= 6,")).canonical() != gate_of(GATE).canonical()
    assert gate_of(GATE.replace("true", "false")).canonical() != gate_of(GATE).canonical()


@pytest.mark.parametrize(
    ("old", "new", "line", "problem"),
    [
        ("rows = 20", "armed = true", 4, "An admin approves or arms it"),
        ("rows = 20", "approve = true", 4, "An admin approves or arms it"),
        ("revert = true", 'command = "reboot"', 12, "no setting named command in a trial"),
        ("rows = 20", "row = 20", 4, "Did you mean rows?"),
        ("rows = 20", "rows = 0", 4, "from 1 to 10,000"),
        ("rows = 50", "rows = 20", 10, "needs 30 rows, and the trial gives it only 20"),
        ("rows = 3 ", "at = 60 ", 11, "the trial has only 50 rows"),
        ("revert = true", 'revert = "yes"', 12, "revert must be true or false"),
        ("supply = 5", "supply = nan", 5, "NaN or infinity"),
        ("supply = 5", "level = 5", 6, "level is in both set and compute"),
        (' and metric["provinces"] > 2.9', "", 3, "must name a metric"),
        ("> 2.9", '> before(mean(metric["a"], 3))', 3, "only a trial has it"),
        ("> 3.1", '> before(metric["a"])', 10, "before takes one function over rows"),
        ("[[gate]]", "[gate]", 1, "with two brackets"),
    ],
)
def test_a_mistake_is_named_with_its_line(old, new, line, problem):
    with pytest.raises(InvalidRules) as refused:
        parse_rules(GATE.replace(old, new).encode())

    assert problem in refused.value.problem
    assert refused.value.line == line


def test_a_gate_must_change_something():
    with pytest.raises(InvalidRules, match="changes 1 to 100 keys"):
        parse_rules(b"""[[gate]]\nwhen = 'metric["x"] > 1'\n""")


def test_before_reads_the_values_from_before_a_change():
    expression = Expression.parse('mean(metric["x"], 2) - before(mean(metric["x"], 3))')

    assert (expression.window_rows, expression.before_rows) == (2, 3)
    assert expression.value(history={"x": [5, 7]}, before={"x": [9, 1, 2, 3]}) == 4
    with pytest.raises(NotEnoughRows):
        expression.value(history={"x": [5, 7]}, before={"x": [1]})


def test_an_expression_gives_its_parts_and_what_each_reads():
    text = 'config["é"] == 3 and (metric["a"] > 1\n or mean(metric["b"], 5) < metric["a"])'

    first, second = Expression.parse(text).parts

    assert first.text == 'config["é"] == 3'
    assert [each.text for each in second.inputs] == ['metric["a"]', 'mean(metric["b"], 5)']


def test_the_stretches_on_which_a_condition_held_are_found():
    found = where_held(Expression.parse('metric["x"] > 1'), rows_of(2, 0, 2, 2, 2), {}, needed=2)

    assert found == [Stretch(1, 1, 1, None), Stretch(3, 5, 3, 4)]


def test_nan_breaks_a_gates_streak_even_inside_a_mean():
    expression, rows = Expression.parse('mean(metric["x"], 3) > 1'), rows_of(2, 2, 2, math.nan, 2)

    assert [each.rows for each in where_held(expression, rows, {})] == [3]
    assert [each.rows for each in where_held(expression, rows, {}, is_gate=True)] == [1, 1]


def test_old_rows_are_judged_on_the_config_of_their_time():
    expression = Expression.parse('metric["x"] > config["bar"]')
    changes = [ConfigChange(Position({1: 2}), {"bar": 1})]

    found = where_held(expression, rows_of(2, 2, 2, 9), {"bar": 5}, changes=changes)

    assert [(each.first_step, each.last_step) for each in found] == [(1, 2), (4, 4)]
