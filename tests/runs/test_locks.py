from datetime import timedelta

import pytest
from django.utils import timezone

from runs.hosts.models import Host
from runs.locks import Deadline, Slots

MINUTE = timedelta(minutes=1)


@pytest.mark.django_db
@pytest.mark.parametrize("early_by", [timedelta(), MINUTE])
def test_a_row_is_claimed_once_until_it_is_released_or_its_deadline_passes(early_by):
    deadline = Deadline("polled_at", early_by)
    row = Host.objects.filter(pk=Host.objects.local().pk)

    assert deadline.claim(row, MINUTE, error="first")
    assert not deadline.claim(row, MINUTE, error="second")
    assert row.get().error == "first"

    deadline.release(row)
    assert deadline.claim(row, MINUTE)

    row.update(polled_at=timezone.now() - early_by - timedelta(seconds=1))
    assert deadline.claim(row, MINUTE)


def test_a_slot_is_given_back_only_by_the_one_who_took_it():
    slots = Slots()

    with pytest.raises(RuntimeError), slots.try_take() as first:
        with slots.try_take() as second:
            pass
        with slots.try_take() as third:
            raise RuntimeError
    with slots.try_take() as later:
        assert (first, second, third, later) == (True, False, False, True)
