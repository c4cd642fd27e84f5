"""The five shapes of a trial, and its three verdicts, on plain rows."""

import json
import math

import pytest

from configsync.comparison.gates import TrialPlan, read_trial
from configsync.pushes.trial_plans import collapse
from configsync.trials import judging
from configsync.trials.judging import Judge, Progress
from runs import records
from runs.series.rows import Row

NAN = math.nan
ANY_ROW = {"abort": 'metric["x"] > 5'}
IN_A_ROW = {"abort": [{"when": 'metric["x"] > 5', "rows": 2}]}
REACHES = {"abort": [{"when": 'highest(metric["x"], 3) < 4', "at": 3}]}
AGAINST_BEFORE = {"succeed": 'mean(metric["x"], 4) > before(mean(metric["x"], 4)) + 1'}
TREND = {"succeed": 'slope(metric["x"], 4) > 0'}
STAYS = {"succeed": {"when": 'metric["x"] > 1', "rows": 2}}


def judged(plan, values, before=(1,) * 10, batch=100):
    """The verdict and the step at which it came. The progress is stored between the batches."""
    each_row = [each if isinstance(each, dict) else {"x": each} for each in values]
    rows = [Row(1, n, n + 1, each, None) for n, each in enumerate(each_row)]
    progress = judging.begin(plan, before if isinstance(before, dict) else {"x": before})
    for first in range(0, len(rows), batch):
        verdict, _ = Judge(plan, progress, {}).read(rows[first : first + batch])
        if verdict:
            return verdict.state, progress.last_step
        stored = json.dumps(records.dump(Progress, progress), allow_nan=False)
        progress = records.load(Progress, json.loads(stored))
    return None


@pytest.mark.parametrize("batch", [1, 100])
@pytest.mark.parametrize(
    ("table", "values", "outcome"),
    [
        (ANY_ROW, [1, 6, 1, 1], ("failed", 2)),
        (ANY_ROW, [1, 2, 3, 4, 9], ("passed", 4)),
        (ANY_ROW, [1, 2, 3], None),
        (IN_A_ROW, [6, 1, 6, 1], ("passed", 4)),
        (IN_A_ROW, [1, 6, 6, 1], ("failed", 3)),
        (REACHES, [1, 2, 3, 9], ("failed", 3)),
        (REACHES, [4, 1, 1, 1], ("passed", 4)),
        (AGAINST_BEFORE, [2, 3, 2, 3], ("passed", 4)),
        (AGAINST_BEFORE, [1, 2, 1, 2], ("inconclusive", 4)),
        (TREND, [1, 3, 2, 4], ("passed", 4)),
        (TREND, [4, 2, 3, 1], ("inconclusive", 4)),
        (STAYS, [0, 0, 2, 2], ("passed", 4)),
        (STAYS, [2, 2, 0, 2], ("inconclusive", 4)),
        # Failure wins on the row at which both hold.
        (TREND | ANY_ROW, [1, 2, 3, 6], ("failed", 4)),
        (TREND, [1, NAN], ("failed", 2)),
        (TREND | {"abort_on_nan": False}, [1, NAN, 2, 3], ("passed", 4)),
        ({"abort": 'metric["x"] > config["absent"]'}, [1, 1, 1, 1], ("inconclusive", 4)),
    ],
)
def test_a_trial_ends_as_its_conditions_say(table, values, outcome, batch):
    assert judged(read_trial({"rows": 4, **table}), values, batch=batch) == outcome


def test_a_metric_that_had_nan_before_the_change_does_not_fail_it():
    plan = read_trial({"rows": 3, **ANY_ROW})

    assert judged(plan, [1, NAN, 1], before=[1, NAN, 1]) == ("passed", 3)


def test_too_few_rows_before_the_change_give_no_verdict_either_way():
    plan = read_trial({"rows": 4, **AGAINST_BEFORE})

    assert judged(plan, [9] * 4, before=[1, 1]) == ("inconclusive", 4)


def test_a_trial_is_as_long_as_the_rows_of_its_sparse_metric():
    plan = read_trial({"rows": 2, "succeed": 'metric["val"] > 1', **ANY_ROW})
    rows = [1, 1, {"val": 0}, 1, 1, {"val": 2}]

    assert judged(plan, rows, {"x": [1], "val": [0]}, batch=1) == ("passed", 6)


def test_a_trial_whose_metric_never_comes_still_ends():
    plan = read_trial({"rows": 2, "succeed": 'metric["val"] > 1'})

    assert judged(plan, [1, 1], {"x": [1], "val": []}) == ("inconclusive", 2)


@pytest.mark.parametrize(
    ("direction", "before", "values", "state"),
    [
        ("min", [1.0, 1.1] * 5, [1.2, 30, 1.5, 1.2, 1.9], "passed"),
        ("min", [1.0, 1.1] * 5, [1.2, 3, 4, 5, 6], "failed"),
        ("max", [0.9, 0.8] * 5, [0.7, 0.6, 0.7, 0.6, 0.7], "passed"),
        ("max", [0.9, 0.8] * 5, [0.7, 0.1, 0.1, 0.1, 0.1], "failed"),
        # Around zero, the noise decides.
        ("max", [-1, 1.2] * 5, [-1, -2, -1, -2, -1], "passed"),
        ("max", [-100, -101] * 5, [-400] * 5, "failed"),
    ],
)
def test_the_default_fails_on_a_collapse_and_not_on_a_spike(direction, before, values, state):
    plan = TrialPlan(rows=5, abort=[collapse("x", direction, 5)])

    assert judged(plan, values, before) == (state, 5)
