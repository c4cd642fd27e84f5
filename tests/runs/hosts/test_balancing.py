from hypothesis import given
from hypothesis import strategies as st

from runs.hosts.balancing import surplus


def test_a_new_worker_gets_half_of_the_load_and_not_half_of_the_hosts():
    own = {1: 40, 2: 10, 3: 10, 4: 10, 5: 10}

    assert surplus(own, [0]) == [1]


def test_a_workers_only_host_stays_however_busy_it_is():
    assert surplus({1: 500}, [0, 0]) == []


def test_a_small_difference_moves_nothing():
    assert surplus(dict.fromkeys(range(26), 6), [24 * 6]) == []


@given(st.lists(st.integers(2, 300), max_size=30), st.integers(2, 4))
def test_hosts_come_to_rest(loads, count):
    workers = [dict(enumerate(loads)), *({} for _ in range(count - 1))]

    def hand_over(own):
        others = [each for each in workers if each is not own]
        handed = surplus(own, [sum(each.values()) for each in others])
        for host_id in handed:
            min(others, key=lambda each: sum(each.values()))[host_id] = own.pop(host_id)
        return handed

    rounds = [[hand_over(own) for own in workers] for _ in range(30)]

    totals = [sum(each.values()) for each in workers]
    assert not any(rounds[-1])
    assert max(totals) - min(totals) <= max(0.2 * max(totals), *loads, 0)
