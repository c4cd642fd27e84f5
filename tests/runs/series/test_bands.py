"""Aligning runs, checked against a plain calculation."""

import math
import statistics

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.series.charts.bands import Curve, aggregate
from runs.series.charts.query import ChartRange

VALUES = st.integers(-50, 50).map(float) | st.just(math.nan)
RUNS = st.lists(st.dictionaries(st.integers(0, 20), VALUES, min_size=1), min_size=1, max_size=4)


def curve(points):
    x, y = np.array(sorted(points.items()), float).T
    return Curve(x, y, np.ones(len(x)))


def value_at(points, x):
    """None outside the run."""
    if x in points or not min(points) < x < max(points):
        return points.get(x)
    before, after = max(p for p in points if p < x), min(p for p in points if p > x)
    return points[before] + (points[after] - points[before]) * (x - before) / (after - before)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(RUNS)
def test_a_run_counts_only_between_its_own_finite_points(runs):
    found = aggregate([curve(run) for run in runs], ChartRange(), "stdev")

    assert list(found["x"]) == sorted({x for run in runs for x in run})
    for at, x in enumerate(found["x"]):
        values = [value for run in runs if (value := value_at(run, x)) is not None]
        finite = [value for value in values if not math.isnan(value)]
        mean = statistics.mean(finite) if finite else math.nan
        stdev = statistics.stdev(finite) if len(finite) > 1 else 0
        assert (found["count"][at], found["non_finite"][at]) == (
            len(finite),
            len(values) - len(finite),
        )
        band = [found[part][at] for part in ("low", "mean", "high")]
        assert band == pytest.approx([mean - stdev, mean, mean + stdev], nan_ok=True, abs=1e-9)


def test_a_nan_in_a_long_run_is_not_lost_in_its_interval():
    points = dict.fromkeys(range(1000), 1.0)

    found = aggregate([curve(points), curve(points | {500: math.nan})], ChartRange(11), "stdev")

    assert found["alignment"] == "averaged"
    assert found["non_finite"][5] == 1 and found["count"][[0, 5, 10]].tolist() == [2, 1, 2]
