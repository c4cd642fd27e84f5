from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from runs.status.liveness import MAY_HAVE_STOPPED, LivenessInputs, Pace, decide_activity
from runs.trainers.models import State

NOW = datetime(2026, 1, 10, tzinfo=UTC)


def ago(**length):
    return NOW - timedelta(**length)


QUICK = LivenessInputs(
    "active", attached_at=ago(days=1), pace=Pace(50, 2), watched_since=ago(days=1)
)


def activity(**signs):
    verdict = decide_activity(replace(QUICK, **signs), NOW)
    return verdict and verdict.activity


def test_no_run_stalls_before_five_minutes():
    assert activity(alive_at=ago(seconds=299)) == "active"
    assert activity(alive_at=ago(seconds=300)) == "stalled"


def test_a_slow_run_is_judged_by_its_own_pace():
    assert activity(alive_at=ago(minutes=59), pace=Pace(5, 1200)) == "active"
    assert activity(alive_at=ago(minutes=61), pace=Pace(5, 1200)) == "stalled"


def test_a_run_whose_pace_is_unknown_gets_half_an_hour():
    assert activity(alive_at=ago(minutes=29), pace=Pace(1, 2)) == "active"
    assert activity(alive_at=ago(minutes=31), pace=Pace(1, 2)) == "stalled"


@pytest.mark.parametrize(
    ("signs", "is_doubted"),
    [
        ({}, True),
        ({"pace": Pace(1, 2), "alive_at": ago(minutes=2)}, True),
        ({"logs_modified_at": ago(seconds=30)}, False),
        ({"trainer_state": State.RUNNING}, False),
        ({"slurm_state": "RUNNING"}, False),
        ({"has_heartbeat": True}, False),
        ({"pace": Pace(1, 2)}, False),
        ({"pace": Pace(5, 2), "alive_at": ago(minutes=2)}, False),
        ({"watched_since": None, "attached_at": ago(seconds=10)}, True),
        ({"watched_since": None, "attached_at": ago(minutes=2)}, False),
    ],
)
def test_a_quiet_run_with_no_trainer_and_no_known_pace_may_have_stopped(signs, is_doubted):
    added = {"pace": Pace(), "alive_at": ago(seconds=5), "logs_modified_at": ago(minutes=2)}

    state = decide_activity(replace(QUICK, **added | signs), NOW)

    assert (state.activity, state.reason == MAY_HAVE_STOPPED) == ("active", is_doubted)


def test_a_regular_long_evaluation_is_remembered_between_its_turns():
    pace = Pace(50, 2).after(timedelta(minutes=4))
    for _ in range(720):
        pace = pace.after(timedelta(seconds=5))

    assert pace.patience > timedelta(minutes=10)


def test_a_real_stall_does_not_become_the_pace():
    assert Pace(50, 2).after(timedelta(hours=10)).patience == timedelta(minutes=15)


@pytest.mark.parametrize("watched_since", [None, ago(minutes=4)])
def test_silence_counts_only_while_the_host_is_watched(watched_since):
    assert activity(alive_at=ago(hours=8), watched_since=watched_since) == "active"


def test_a_stalled_run_stays_so_through_a_gap_until_it_writes():
    stalled = {"activity": "stalled", "watched_since": ago(seconds=5)}

    assert activity(**stalled, alive_at=ago(hours=8)) is None
    assert activity(**stalled, alive_at=ago(seconds=1)) == "active"


@pytest.mark.parametrize(
    ("step", "silent_seconds", "expected"),
    [
        (1000, 5, "active"),
        (1000, 11, "finished"),
        (1024, 11, "finished"),
        (999, 11, "active"),
        (999, 300, "finished"),
        (900, 300, "stalled"),
        (50_000, 300, "stalled"),
    ],
)
def test_a_run_finishes_at_its_budget(step, silent_seconds, expected):
    assert activity(step=step, step_budget=1000, alive_at=ago(seconds=silent_seconds)) == expected


def test_a_queued_job_is_waiting_until_it_writes_or_has_had_time_to():
    queued = {"slurm_state": "PENDING", "slurm_changed_at": ago(hours=5)}

    assert activity(**queued, alive_at=ago(hours=4)) == "waiting"
    assert activity(**queued, logs_modified_at=ago(days=9)) == "waiting"
    assert activity(**queued, alive_at=ago(seconds=2)) == "active"
    started = {"slurm_state": "RUNNING", "slurm_changed_at": ago(minutes=1)}
    assert activity(**started, alive_at=ago(hours=4)) == "active"


def test_an_old_log_finishes_its_run_unless_something_says_otherwise():
    old = {"logs_modified_at": ago(days=2, hours=1), "alive_at": NOW}

    assert activity(**old) == "finished"
    assert activity(**old, has_heartbeat=True) == "active"
    assert activity(**old, reopened_at=NOW) == "active"
    assert activity(logs_modified_at=ago(days=1, hours=23), alive_at=NOW) == "active"


def test_a_log_that_is_written_by_the_block_is_given_hours():
    pace = Pace(50, 2, is_buffered=True)

    assert activity(alive_at=ago(hours=5), pace=pace) == "active"
    assert activity(alive_at=ago(hours=7), pace=pace) == "stalled"


def test_a_fresh_copy_of_an_old_log_finishes_its_run_until_the_log_is_written_again():
    copied = {
        "last_row_time": ago(days=5).timestamp(),
        "logs_modified_at": ago(days=1, minutes=1),
        "alive_at": ago(seconds=11),
    }

    assert activity(**copied) == "finished"
    assert activity(**copied, trainer_state="running") == "active"
    assert activity(**copied | {"alive_at": ago(seconds=5)}) == "active"
    assert activity(**copied | {"logs_modified_at": ago(seconds=11)}) == "active"
    assert activity(**copied | {"last_row_time": ago(days=1, hours=23).timestamp()}) == "active"
