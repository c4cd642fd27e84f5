import numpy as np
import pytest

from runs.vitals.growth import measure

GIB, HOUR = 2**30, 3600
HOURS = np.arange(0, 30, 30 / HOUR)
# The logs, which grow by 10 MiB an hour.
TRICKLE = HOURS / 100


def rates(used_gib, hours=HOURS):
    """The growth in GiB an hour, as it is measured every ten minutes."""
    free = (1000 - used_gib) * GIB
    found = (measure(hours[:end] * HOUR, free[:end]) for end in range(1, len(hours), 20))
    return np.array([each.bytes_per_second * HOUR / GIB if each else 0 for each in found])


def checkpoints(every_hours, writing_hours=0.02):
    """How many have been written, with fractions for the one that is being written."""
    return HOURS // every_hours + np.minimum(HOURS % every_hours / writing_hours, 1)


def test_steady_growth_is_measured_after_half_an_hour():
    found = rates(HOURS * 7)

    assert found[:3].max() == 0
    assert found[4:] == pytest.approx(7, rel=0.1)


@pytest.mark.parametrize("every_hours", [0.05, 0.15, 0.5, 1, 3])
def test_checkpoints_that_are_kept_are_growth(every_hours):
    found = rates(checkpoints(every_hours) * 20 * every_hours)[int(6 * (6 * every_hours + 1)) :]

    assert np.median(found) == pytest.approx(20, rel=0.2)
    assert 12 < found.min() <= found.max() < 30


@pytest.mark.parametrize("writing_hours", [0.02, 0.1, 0.2])
@pytest.mark.parametrize("every_hours", [0.25, 0.4, 1, 2.5, 8])
def test_checkpoints_that_replace_each_other_are_none(every_hours, writing_hours):
    being_written = checkpoints(every_hours, writing_hours) % 1

    assert rates(100 * being_written + TRICKLE).max() < 0.1


def test_files_that_pile_up_and_are_cleared_are_none_once_that_has_been_seen():
    assert rates(HOURS % 2 * 100 + TRICKLE)[13:].max() < 0.1


def test_growth_shows_under_checkpoints_that_come_and_go():
    found = rates(HOURS * 5 + 100 * (checkpoints(0.5, 0.1) % 1))[30:]

    assert found.min() > 4
    assert found.max() < 7


def test_a_download_is_no_growth():
    assert rates(np.clip((HOURS - 2) / 0.2, 0, 1) * 500 + TRICKLE).max() < 0.1


def test_growth_that_goes_on_after_a_clean_up_is_found_again():
    found = rates(HOURS * 20 - 150 * (HOURS > 10))

    assert found[6 * 17 :] == pytest.approx(20, rel=0.1)


def test_what_happened_while_the_host_was_not_read_is_no_growth():
    hours = HOURS[(HOURS < 1) | (HOURS > 20)]

    assert rates(500 * (hours > 1), hours).max() == 0
