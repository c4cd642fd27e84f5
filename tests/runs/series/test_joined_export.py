"""An export with one row for each step."""

import json
import random

import pytest

from runs.errors import TailboardError
from runs.series import export, store
from tests.support.factories import make_run
from tests.support.rows import add_log, add_rows, run_with

pytestmark = pytest.mark.django_db


def joined(run):
    lines = b"".join(export.json_lines(run, join_steps=True)).splitlines()
    return [json.loads(line) for line in lines]


def test_the_rows_of_one_step_become_one_with_the_time_of_the_last():
    rows = [
        {"step": 2, "time": 5, "val": float("nan")},
        {"step": 1, "time": 6, "loss": 4},
        {"step": 1, "time": 7, "lr": 0.1},
        {"step": 2, "time": 8, "loss": 3},
    ]
    run, _ = run_with(rows, time_key="time")

    text = b"".join(export.csv_rows(run, join_steps=True)).decode()

    assert text.split() == ["step,time,val,loss,lr", "1,7,,4,0.1", "2,8,NaN,3,"]


def test_logs_are_joined_under_the_names_of_their_charts():
    run, _ = run_with([{"step": 1, "loss": 4}, {"step": 2, "loss": 3}])
    add_log(run, [{"iteration": 2, "loss": 9, "step": 7}], "/eval.csv", step_key="iteration")

    assert joined(run) == [
        {"_step": 1, "loss": 4},
        {"_step": 2, "loss": 3, "loss (eval.csv)": 9, "step": 7},
    ]


@pytest.mark.parametrize(("key", "unit"), [("epoch", "epochs"), ("", "only its own rows")])
def test_logs_that_count_different_things_are_not_joined(key, unit):
    run, _ = run_with([{"step": 1, "loss": 4}])
    add_log(run, [{"epoch": 1, "score": 9}], "/eval.csv", step_key=key)

    with pytest.raises(TailboardError, match=f"/eval.csv counts {unit}"):
        export.csv_rows(run, join_steps=True)


def test_a_run_without_rows_has_an_empty_export():
    assert b"".join(export.csv_rows(make_run("empty"), join_steps=True)) == b""


@pytest.mark.parametrize("seed", range(3))
def test_the_joined_rows_hold_each_main_line_however_the_rows_are_stored(seed):
    chance, run, lines = random.Random(seed), make_run("run"), {}
    for names in ("ab", "c"):
        log, step = add_log(run, path=f"/{names}"), 0
        for _ in range(4):
            rows = []
            for _ in range(3000):
                step = max(0, step + chance.choices([0, 1, 2, -400], [500, 500, 100, 1])[0])
                name, value = chance.choice(names), chance.random()
                rows.append({"step": step, name: value})
                line = lines.setdefault(name, [])
                while line and line[-1][0] >= step:
                    line.pop()
                line.append((step, value))
            add_rows(log, rows)
            if chance.random() < 0.5:
                store.compact(log)
    expected = {}
    for name, line in lines.items():
        for step, value in line:
            expected.setdefault(step, {"step": step})[name] = value

    assert joined(run) == [expected[step] for step in sorted(expected)]
