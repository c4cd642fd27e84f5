"""Charts that are drawn from summaries, against the same charts worked out from every point."""

from datetime import UTC, datetime

import numpy as np
import pytest

from runs.logs.batch import Batch, Column
from runs.series import catalog, charts, store
from runs.series.charts import axes, query
from runs.series.charts.query import ChartRange
from runs.series.charts.smoothing import smooth, smooth_buckets
from runs.series.storage.reader import readers
from tests.support.rows import add_rows, run_with

pytestmark = pytest.mark.django_db
ROWS = 120_000
NEW_YEAR = datetime(2026, 1, 1, tzinfo=UTC)


def rough_run(seed):
    """It has spikes, NaNs, a resume, a sparse metric, pauses, and a clock that goes back."""
    chance = np.random.default_rng(seed)
    rows = np.arange(ROWS)
    steps = np.where(rows < 70_000, rows, rows - 15_000).astype(float)
    gaps = chance.exponential(1, ROWS)
    gaps[chance.integers(ROWS, size=4)] = 9000, 4000, 700, -6000
    loss = chance.normal(size=ROWS)
    loss[chance.integers(ROWS, size=30)] = chance.uniform(-900, 900, 30)
    loss[chance.integers(ROWS, size=2)] = np.nan
    some = (chance.random(ROWS) < 0.3).nonzero()[0]
    timed = np.delete(rows, chance.integers(ROWS, size=2))
    columns = {
        "step": Column(rows, steps),
        "ms": Column(timed, 1.7e12 + 1000 * gaps.cumsum()[timed]),
        "tokens": Column(rows, steps**1.2),
        "loss": Column(rows, loss),
        "val": Column(some, loss[some] + 1),
    }
    run, log = run_with(time_key="ms", time_scale=0.001)
    store.append(log, Batch(ROWS, columns), arrived_at=None)
    return run


def lines(run, metric, axis, window, **options):
    """The line as it is drawn, and from every point."""
    found = readers(run)
    source = catalog.require(found, metric)
    scale = axes.scale(axis, source.reader, found)
    return [query.line(source, window, scale, exact=exact, **options) for exact in (False, True)]


@pytest.mark.parametrize("seed", range(2))
def test_on_any_axis_each_point_is_counted_and_drawn_within_a_bucket_of_its_place(seed):
    run = rough_run(seed)
    for axis in ("time", "elapsed", "row", "tokens"):
        for metric in ("loss", "val"):
            x = lines(run, metric, axis, ChartRange())[1].main.x
            for window in (ChartRange(30), ChartRange(200), ChartRange(30, x[5000], x[-9000])):
                drawn, exact = lines(run, metric, axis, window)

                assert len(drawn.main.x) < len(exact.main.x) * 0.9
                assert (drawn.size, drawn.unplaced) == (exact.size, exact.unplaced)
                assert drawn.superseded.size.sum() == len(exact.superseded.x)
                assert drawn.resumes.x.tolist() == exact.resumes.x.tolist()
                assert drawn.main.x[[0, -1]].tolist() == exact.main.x[[0, -1]].tolist()
                buckets = drawn.main.take(drawn.main.row.argsort())
                own = buckets.take(buckets.row.searchsorted(exact.main.row, "right") - 1)
                assert (own.low <= exact.main.mean).all() and (exact.main.mean <= own.high).all()
                assert np.abs(own.x - exact.main.x).max() <= np.ptp(exact.main.x) / window.width


def test_rows_without_a_time_of_their_own_are_summarised_by_their_arrival():
    run, log = run_with({"step": range(5000), "loss": np.ones(5000)})
    for part in range(1, 7):
        rows = {"step": np.arange(4096) + 5000 * part, "loss": np.full(4096, part)}
        add_rows(log, rows, NEW_YEAR.replace(hour=part))

    [chart] = charts.charts(run, ["loss"], axis="elapsed", width=100)

    assert chart["x"].tolist() == [3600 * hour for hour in range(6)]
    assert (chart["y"].tolist(), chart["unplaced"]) == ([1, 2, 3, 4, 5, 6], 5000)
    assert len(lines(run, "loss", "time", ChartRange(100))[0].main.x) < 9000


@pytest.mark.parametrize("size", [64, 512])
@pytest.mark.parametrize("weight", [0.3, 0.9, 0.95, 0.99, 0.995, 0.999])
def test_smoothing_from_summaries_is_within_its_stated_bounds(weight, size):
    chance, place = np.random.default_rng(0), np.arange(2**16)
    noise = chance.normal(size=len(place))
    # The worst values for the last bucket: 1 wherever a point counts more than its bucket's others.
    shares = np.convolve(weight**place, np.ones(size))[: len(place)][::-1].reshape(-1, size)
    worst = (shares > shares.mean(axis=1, keepdims=True)).ravel().astype(float)

    def error(values):
        exact = smooth(values, weight)[4096:].reshape(-1, size).mean(axis=1)
        means = np.append(values[:4096], values[4096:].reshape(-1, size).mean(axis=1))
        sizes = np.append(np.ones(4096), np.full(len(exact), size))
        return np.abs(smooth_buckets(means, sizes, weight)[4096:] - exact).max()

    assert error(noise) < 0.2
    assert error(worst) < 0.25
    assert error(np.repeat(noise[: len(place) // size], size)) < 0.001


@pytest.mark.parametrize("axis", ["step", "time"])
@pytest.mark.parametrize("weight", [0.6, 0.999])
def test_a_long_smoothed_line_follows_the_exact_one_and_is_exact_close_up(axis, weight):
    run = rough_run(0)
    drawn, exact = lines(run, "loss", axis, ChartRange(40), weight=weight)
    plain = lines(run, "loss", axis, ChartRange(40))[0].main

    buckets = drawn.main.take(drawn.main.row.argsort())
    own = buckets.row.searchsorted(exact.main.row, "right") - 1
    errors = np.abs(np.bincount(own, exact.main.mean) / buckets.size - buckets.mean)
    assert buckets.size.max() == 512 and np.median(errors[buckets.size > 1]) < 0.02
    assert errors.max() < 0.25 * (plain.high - plain.low).max()

    start, end = exact.main.x[[-9000, -8000]]
    view = {"weight": weight, "axis": axis, "start": start, "end": end}
    [close], [truth] = (
        charts.smoothed(run, ["loss"], **view, approximate=each) for each in (True, False)
    )
    assert list(close["x"]) == list(truth["x"]) and len(close["x"]) > 1000
    np.testing.assert_allclose(close["y"], truth["y"], rtol=0, atol=1e-12)


def test_a_spike_in_a_long_log_shows_in_the_smoothed_line():
    loss = np.zeros(ROWS)
    loss[77_777] = 1000
    run, _ = run_with({"step": range(ROWS), "loss": loss})

    [line] = charts.smoothed(run, ["loss"], weight=0.6, width=100, approximate=True)

    assert abs(line["x"][line["y"].argmax()] - 77_777) < ROWS / 100
    assert line["y"].max() == pytest.approx(1000 / (ROWS / 100), rel=0.3)


def test_a_spike_beside_a_jump_in_steps_is_drawn_at_its_own_step():
    steps, loss = np.arange(ROWS), np.zeros(ROWS)
    steps[60_010:] += 10_000
    loss[60_009] = 1000
    run, _ = run_with({"step": steps.tolist(), "loss": loss})

    for width in (100, 1000):
        drawn, exact = lines(run, "loss", "step", ChartRange(width))

        assert abs(drawn.main.x[drawn.main.high.argmax()] - 60_009) <= steps[-1] / width
        assert len(drawn.main.x) < len(exact.main.x) / 5
