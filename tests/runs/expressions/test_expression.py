import math

import pytest

from runs.expressions import Bound, Expression, ExpressionError, NotEnoughRows, UnknownName

METRIC = {"turns": 54.1, "policy/kl [x]": 0.5, "amp": 1.0}
CONFIG = {"cap": 70, "sizes": [1, 2], "mode": "fast", "amp": True, "none": None}


def holds(text, history=None):
    return Expression.parse(text).evaluate(metric=METRIC, config=CONFIG, history=history)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('metric["turns"] <= config["cap"]', True),
        ('0 < metric["policy/kl [x]"] < 0.1', False),
        ('config["mode"] in ["fast", "slow"]\n  and config["sizes"][-1] == 2  # why', True),
        ('config["cap"] % 7 == 0 and 2 ** 3 == 8 and 7 // 2 == 3', True),
        ('is_int(config["cap"]) and not is_int(config["amp"]) and not is_int(2.0)', True),
        ('config["amp"] == 1', False),
        ('config["amp"] == true and metric["amp"] == config["amp"]', True),
        ('config["none"] is None or config["absent"] > 0', True),
        ('close(metric["turns"], 54.10000001) and not close(1, 1.1)', True),
        ('max(config["sizes"]) == len(config["sizes"]) == round(abs(-2.2))', True),
    ],
)
def test_conditions(text, expected):
    assert holds(text) is expected


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        ("mean(M, 2)", 7),
        ("mean(M, 2, 1)", 3),
        ("median(M, 3)", 4),
        ("stdev(M, 2)", 3),
        ("lowest(M, 5)", 1),
        ("highest(M, 4, 1)", 4),
        ("slope(M, 3)", 4),
        ("ago(M, 2)", 2),
    ],
)
def test_windows_read_the_latest_finite_values(window, expected):
    text = window.replace("M", 'metric["loss"]')

    assert holds(f"close({text}, {expected})", {"loss": [1, math.nan, 2, 4, 10]})


def test_an_expression_says_what_it_reads():
    found = Expression.parse('metric["a"] > config["k"] * mean(metric["b"], 20, 5) + metric["a"]')

    assert (found.metrics, found.config_keys, found.window_rows) == (("a", "b"), ("k",), 25)
    with pytest.raises(NotEnoughRows, match="24 of the 25"):
        found.evaluate(metric={"a": 1}, config={"k": 1}, history={"b": [1] * 24})


@pytest.mark.parametrize(
    ("text", "bound", "count"),
    [
        ('metric["m"] <= config["k"]', Bound("m", "<=", "k"), 1),
        ('config["k"] > metric["m"]', Bound("m", "<", "k"), 1),
        ('config["lo"] <= metric["m"] <= config["k"]', None, 2),
        ('metric["m"] == config["k"] and metric["n"] > 0', None, 1),
        ('metric["m"] < config["k"] or metric["n"] > 0', None, 0),
        ('metric["m"] < config["k"] + 1', None, 0),
    ],
)
def test_simple_bounds_are_recognised(text, bound, count):
    found = Expression.parse(text)

    assert (found.bound, len(found.bounds)) == (bound, count)


@pytest.mark.parametrize(
    ("text", "kind", "nearest"),
    [
        ('metric["turn"] > 0', "metric", "turns"),
        ('config["train.cap"] > 0', "config", "cap"),
        ('config["zzz"] > 0', "config", None),
    ],
)
def test_an_unknown_name_comes_with_the_nearest(text, kind, nearest):
    with pytest.raises(UnknownName) as caught:
        holds(text)

    assert (caught.value.kind, caught.value.nearest) == (kind, nearest)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("1 +", "does not parse"),
        ("x = 1", "does not parse"),
        ("1, 2", "is a list"),
        ("loss > 1", r'metric\["loss"\]'),
        ("config.cap > 1", "no dots"),
        ('config["a" + "b"]', "means nothing"),
        ('open("file")', "no function named open"),
        ('meen(metric["a"], 3)', "Did you mean mean"),
        ("is_int(1, 2)", "cannot take 2"),
        ("[x for x in [1]] == 1", "cannot use"),
        ("(lambda: 1)", "cannot use"),
        ("f'{1:999999999}'", "cannot use"),
        ("1 << 99999999", "cannot use"),
        ('mean(metric["a"], config["n"])', "a number of rows"),
        ('mean(metric["a"], 0)', "a number of rows"),
        ('mean(metric["a"], 6000) > mean(metric["b"], 6000)', "at most 10,000 rows"),
        ("1 + " * 150 + "1", "at most 200 terms"),
        ("-" * 1999 + "1", "at most 200 terms"),
        ("1" * 2001, "at most 2000 characters"),
    ],
    ids=lambda text: text[:25],
)
def test_a_bad_expression_is_refused_before_it_runs(text, cause):
    with pytest.raises(ExpressionError, match=cause):
        Expression.parse(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 / 0", "divides by zero"),
        ("9 ** 9 ** 9 ** 9", "out of range"),
        ("log(-1)", "out of range"),
        ('config["mode"] * 999999999', "not of the kind"),
        ('"%999999999d" % 1', "not of the kind"),
        ('config["mode"] > 0', "not of the kind"),
        ('config["sizes"][5]', "not of the kind"),
        ('round(config["mode"])', "out of range|not of the kind"),
    ],
)
def test_a_failure_is_quick_and_quotes_no_value(text, cause):
    with pytest.raises(ExpressionError, match=cause) as caught:
        holds(text)

    assert "fast" not in str(caught.value)
