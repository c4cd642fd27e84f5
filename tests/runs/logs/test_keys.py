import json

import pytest

from runs.logs.readability import doubt_about

NEW_YEAR = 1767225600


def lines(*rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


@pytest.mark.parametrize(
    ("row", "step", "epoch"),
    [
        ({"loss": 1}, "", ""),
        ({"epoch": 1}, "epoch", ""),
        ({"epoch": 0.5, "Step": 3}, "Step", "epoch"),
        ({"step": 3, "global_step": 103}, "global_step", ""),
        ({"total_steps": 99, "current_steps": 3}, "current_steps", ""),
        ({"timing/step": 0.25, "iter": 3}, "iter", ""),
        ({"config": {"step": 5}, "epoch": 3}, "epoch", ""),
        ({"train": {"step": 5}}, "train/step", ""),
        ({"episode": 3, "steps": 187}, "episode", ""),
    ],
)
def test_the_step_is_found_by_its_usual_names(read, row, step, epoch):
    keys = read(lines(row)).cursor.keys

    assert (keys.step, keys.epoch) == (step, epoch)


def test_a_stray_row_does_not_decide_the_step_whenever_it_comes(read):
    data = lines({"step": 0}, *({"iteration": n} for n in range(5)), {"step": 9})

    assert read(data).cursor.keys.step == "iteration"
    assert read(data, cuts=range(len(data))).cursor.keys.step == "iteration"


@pytest.mark.parametrize(
    "written",
    [
        NEW_YEAR,
        NEW_YEAR * 10**3,
        NEW_YEAR * 10**6,
        NEW_YEAR * 10**9,
        str(NEW_YEAR),
        "2026-01-01T00:00:00Z",
        "2026-01-01T05:30:00+05:30",
        "2026-01-01 00:00:00.000000",
        "2026-01-01_00-00-00",
        "2026/01/01 00:00",
        "01.01.2026 00:00",
        "Thu, 01 Jan 2026 00:00:00 GMT",
        "Thu Jan  1 00:00:00 2026",
    ],
)
def test_a_date_is_the_same_moment_in_every_unit_and_spelling(read, written):
    log = read(lines({"step": 1, "ts": written}))

    assert log.cursor.keys.time == "ts"
    assert log.rows[0]["ts"] * log.cursor.keys.time_scale == pytest.approx(NEW_YEAR, abs=1e-3)


@pytest.mark.parametrize("written", [12.5, 0, "0:32:48", "2026-13-45"])
def test_a_duration_is_no_time_key(read, written):
    assert read(lines({"step": 1, "time": written})).cursor.keys.time == ""


def test_other_dates_in_text_are_no_metrics(read):
    log = read(lines({"date": "2026-01-01", "timestamp": NEW_YEAR}))

    assert log.rows == [{"timestamp": NEW_YEAR}]


def test_an_ambiguous_date_is_not_guessed(read):
    log = read(lines({"date": "01/02/2026 10:00", "loss": 1}))

    assert (log.rows, log.skipped) == ([{"loss": 1}], [(1, 1)])


@pytest.mark.parametrize(
    ("column", "value", "is_named"),
    [("Date", 46095.4, True), ("time", 46095.4, False), ("timestamp", 12.5, False)],
)
def test_a_spreadsheets_count_of_days_is_named_and_not_taken_for_the_time(
    read, column, value, is_named
):
    cursor = read(f"step,{column},loss\n1,{value},0.5\n2,{value + 0.1},0.4\n".encode()).cursor

    assert cursor.keys.time == ""
    assert (f"'{column}' is read as a metric" in doubt_about(cursor)) == is_named
