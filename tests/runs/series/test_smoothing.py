import numpy as np
import pytest

from runs.series.charts.smoothing import MAX_WEIGHT, smooth

WEIGHTS = [0, 0.6, 0.99, MAX_WEIGHT]


@pytest.mark.parametrize("weight", WEIGHTS)
def test_it_is_the_debiased_moving_average(weight):
    values = np.random.default_rng(0).normal(5, 1, 50_000)
    expected, total, weights = [], 0, 0
    for value in values.tolist():
        total, weights = total * weight + value, weights * weight + 1
        expected.append(total / weights)

    np.testing.assert_allclose(smooth(values, weight), expected, rtol=1e-11)


@pytest.mark.parametrize("weight", WEIGHTS)
@pytest.mark.parametrize("value", [0.00025, -1.7e308, 5e-324])
def test_a_constant_stays_exactly_flat(weight, value):
    assert set(smooth(np.full(300, value), weight)) == {value}


@pytest.mark.parametrize("weight", WEIGHTS)
def test_later_values_change_nothing(weight):
    values = np.random.default_rng(1).normal(size=100_000)

    assert (smooth(values, weight)[:5000] == smooth(values[:5000], weight)).all()


def test_an_early_explosion_does_not_blur_what_comes_long_after():
    values = np.append(1e30, np.full(500, 0.001))

    assert smooth(values, 0.6)[-1] == pytest.approx(0.001, rel=1e-12)
