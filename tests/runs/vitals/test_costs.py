import math
from datetime import timedelta
from itertools import chain

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from runs.alerts.models import Message
from runs.errors import Forbidden, TailboardError
from runs.hosts.models import Host
from runs.status import completion_messages
from runs.trainers.models import Trainer
from runs.vitals import costs, prices
from tests.support.alerting import text_of
from tests.support.factories import make_run, make_user

HOUR = 3600
SPANS = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), max_size=3)


def ago(hours):
    return timezone.now() - timedelta(hours=hours)


def trained(run, start, end=None, seen=None):
    """In hours before now."""
    seen_at = ago(seen or end or 0)
    Trainer.objects.create(
        run=run, started_at=ago(start), ended_at=end and ago(end), seen_at=seen_at
    )
    return run


@given(st.lists(SPANS, min_size=1, max_size=4), SPANS, st.integers(0, 20))
def test_the_runs_costs_add_up_to_the_bill_for_the_hours_in_use(hours, drifted, change):
    def in_seconds(spans):
        return [(start * HOUR, end * HOUR) for start, end in spans]

    def bill(spans):
        used = {hour for start, end in spans for hour in range(start, end)}
        return sum(2 if hour < change else 5 for hour in used)

    spans, price = dict(enumerate(map(in_seconds, hours))), {-math.inf: 2, change * HOUR: 5}
    found = [costs.divide(run, spans, price, in_seconds(drifted)) for run in spans]

    assert sum(cost.dollars for cost in found) == pytest.approx(bill(chain(*hours)))
    for own, cost in zip(hours, found, strict=True):
        assert cost.host_dollars == pytest.approx(bill(own))
        assert cost.drifted_dollars <= cost.dollars + 1e-9


def test_a_shared_host_s_price_is_split_for_as_long_as_it_is_shared(admin):
    run, other = trained(make_run(), 5, 1), trained(make_run("other"), 2)
    assert costs.of_run(run) is None
    prices.set_price(run.host, 2, actor=admin)

    cost = costs.of_run(run, [(ago(3).timestamp(), math.inf)])

    figures = cost.dollars, cost.host_dollars, cost.drifted_dollars, costs.of_run(other).dollars
    assert figures == pytest.approx((7, 8, 3, 3), abs=0.01)
    assert (cost.is_shared, cost.at_least) == (True, False)


def test_the_message_about_a_completed_run_gives_its_cost(admin):
    prices.set_price(trained(make_run(), 3, 1).host, 2, actor=admin)
    Trainer.objects.update(state="completed")

    completion_messages.send_due()

    assert "The run has cost $4.00." in text_of(Message.objects.get())


def test_a_new_price_leaves_the_past_alone_unless_it_replaces_it(admin, clock):
    run = trained(make_run(), 2)
    prices.set_price(run.host, 2, actor=admin)
    prices.set_price(run.host, 10, actor=admin)
    clock.shift(HOUR)
    Trainer.objects.update(seen_at=timezone.now())
    assert costs.of_run(run).dollars == pytest.approx(14, abs=0.01)

    prices.set_price(run.host, 1, actor=admin, replace_earlier=True)
    assert costs.of_run(run).dollars == pytest.approx(3, abs=0.01)


def test_time_in_which_the_trainer_may_have_ended_is_not_charged(admin):
    run = trained(make_run(), 10, 1, seen=8)
    prices.set_price(run.host, 2, actor=admin)

    cost = costs.of_run(run)

    assert (round(cost.dollars, 2), cost.at_least) == (4, True)


def test_with_no_trainer_seen_the_watched_rows_give_a_lower_bound(admin):
    live, old = make_run("live", logs=["/a"]), make_run("old", logs=["/b"])
    live.host.runs.update(created_at=ago(3))
    live.logs.update(last_row_at=ago(1), modified_at=ago(1))
    old.logs.update(last_row_at=ago(2), modified_at=ago(50))
    prices.set_price(live.host, 2, actor=admin)

    cost = costs.of_run(live)

    assert (round(cost.dollars, 2), cost.at_least, costs.of_run(old)) == (4, True, None)


@pytest.mark.parametrize("price", [-1, math.nan, math.inf, 1e6])
def test_an_impossible_price_is_refused(admin, price):
    with pytest.raises(TailboardError, match="must be from 0 to 100,000"):
        prices.set_price(Host.objects.local(), price, actor=admin)


def test_only_an_admin_sets_a_price(db):
    with pytest.raises(Forbidden):
        prices.set_price(Host.objects.local(), 1, actor=make_user("operator"))
