import random

import pytest

from runs.hosts import backoff
from runs.remote.faults import Cause


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    monkeypatch.setattr(backoff, "random", random.Random(0))


def test_a_poll_starts_one_interval_after_the_last_began():
    assert backoff.rest_seconds(1, 0.25) == 0.75


def test_a_poll_that_overruns_still_rests():
    assert backoff.rest_seconds(1, 7) > 0


def test_a_refused_key_is_tried_again_more_slowly_than_a_lost_connection():
    for failures in range(1, 100):
        assert backoff.backoff_seconds(failures, Cause.REFUSED_KEY) > backoff.backoff_seconds(
            failures, None
        )
