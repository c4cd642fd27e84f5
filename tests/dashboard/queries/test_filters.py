"""The filter's syntax, as people type it."""

import math

import pytest

from dashboard.queries.table import filters
from runs.errors import TailboardError


def holds(text, value):
    [condition], words = filters.parse(text)
    condition.check()
    assert words == []
    return condition.holds(value)


@pytest.mark.parametrize(
    ("text", "fits", "does_not_fit"),
    [
        ("lr=1e-2", 0.01, 0.010001),
        ("lr == .01", 0.01, "other"),
        ("lr≥0.01", 0.01, math.nan),
        ("steps<10,000", 9999, 10_000),
        ("lr!=0.1|0.2", 0.3, 0.2),
        ("optimizer=AdamW", "adamw", "adam"),
        ("name='two words'", "two words", "two"),
        ("“Train loss”<1", 0.5, None),
        ("model~resnet", "ResNet-50", "vit"),
        ("compile=True", True, 1),
        ("layers=[1, 2]", [1, 2], [2, 1]),
        ("warmup=None", None, 0),
        ("loss=NaN", math.nan, math.inf),
    ],
)
def test_a_condition_compares_meanings(text, fits, does_not_fit):
    assert (holds(text, fits), holds(text, does_not_fit)) == (True, False)


@pytest.mark.parametrize("between", [" ", ",", ", ", "; ", " and ", " AND ", " && "])
def test_conditions_are_separated_in_any_usual_way(between):
    conditions, words = filters.parse(f"base lr=0.01{between}val/acc>0.9")

    assert [(each.name, each.text) for each in conditions] == [("lr", "0.01"), ("val/acc", "0.9")]
    assert words == ["base"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lr=", "needs a value"),
        ("lr=0,01", "comma"),
        ("lr>high", "needs a number"),
        ("lr=1 or lr=2", "alternatives"),
        ("a" * 2001, "at most 2,000"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_ambiguous_is_refused_with_its_cause(text, cause):
    with pytest.raises(TailboardError, match=cause):
        holds(text, 1)
