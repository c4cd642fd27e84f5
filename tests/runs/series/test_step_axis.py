import numpy as np
import pytest

from runs.series.storage.columns import ColumnNames, Table
from runs.series.storage.step_axis import Axis, AxisKeys, superseded
from tests.support.rows import batch_of

STEP = AxisKeys("step")
EPOCHS = AxisKeys("step", "epoch")


def place(rows, keys):
    """Each row's x and the rows that resume, which must not depend on the size of the batches."""
    results = []
    for size in (1, 2, len(rows)):
        axis, names, x, resumes = Axis(), ColumnNames(), [], []
        for start in range(0, len(rows), size):
            table = Table.of_batch(batch_of(rows[start : start + size]), start, names)
            placed, resumed = axis.place(table, names, keys)
            x += placed.tolist()
            resumes += resumed.tolist()
        results.append((x, resumes))
    assert results[0] == results[1] == results[2]
    return results[0]


def train(epoch, step):
    return {"epoch": epoch, "step": step, "loss": 1, "lr": 1}


def test_a_step_below_the_previous_one_is_a_resume():
    steps = [10, 20, 30, 40, 30, 40]

    assert place([{"step": step, "loss": 1} for step in steps], STEP) == (steps, [4])


def test_an_equal_step_is_no_resume():
    assert place([{"step": 1, "loss": 1}] * 3, STEP) == ([1, 1, 1], [])


def test_two_writers_at_different_steps_do_not_resume():
    rows = [{"step": 9, "a": 1}, {"step": 4, "b": 1}, {"step": 10, "a": 1}, {"step": 5, "b": 1}]
    timed = [row | {"time": 1e9} for row in rows]

    assert place(timed, AxisKeys("step", time="time")) == ([9, 4, 10, 5], [])


def test_without_a_step_key_the_row_number_is_the_step():
    assert place([{"r": 5}, {}, {"r": 1}], AxisKeys()) == ([0, 1, 2], [])


@pytest.mark.parametrize("keys", [STEP, EPOCHS])
def test_a_row_with_no_step_stands_with_the_row_before(keys):
    rows = [{"loss": 1}, {"step": 7, "loss": 1}, {"loss": 1}, {"step": np.nan, "loss": 1}]

    assert place(rows, keys) == ([0, 7, 7, 7], [])


def test_a_counter_that_restarts_with_the_epoch_keeps_the_axis_rising():
    rows = [train(epoch, step) for epoch in (1, 2, 3) for step in (50, 100)]

    assert place(rows, EPOCHS) == ([50, 100, 150, 200, 250, 300], [])


def test_a_counter_that_restarts_from_zero_does_not_repeat_a_step():
    rows = [train(epoch, step) for epoch in (0, 1) for step in (0, 1, 2)]

    assert place(rows, EPOCHS) == ([0, 1, 2, 3, 4, 5], [])


def test_an_evaluation_that_counts_its_own_iterations_stays_where_training_is():
    def evaluation(epoch):
        return {"epoch": epoch, "step": 6, "lr": 1, "map": 1, "map_50": 1}

    rows = [train(1, 50), train(1, 100), evaluation(1), train(2, 50), train(2, 100), evaluation(2)]

    assert place(rows, EPOCHS) == ([50, 100, 100, 150, 200, 200], [])


@pytest.mark.parametrize("epoch", [1, 2])
def test_a_late_evaluation_of_a_step_that_never_restarts_keeps_its_step(epoch):
    rows = [train(1, 500), train(2, 600), {"epoch": epoch, "step": 500, "val": 1}, train(2, 700)]

    assert place(rows, EPOCHS) == ([500, 600, 500, 700], [])


def test_going_back_within_an_epoch_is_a_resume():
    rows = [train(1, 50), train(1, 100), {"epoch": 1, "step": 100, "val": 1}, train(1, 50)]

    assert place(rows, EPOCHS) == ([50, 100, 100, 50], [3])


def test_going_back_to_an_earlier_epoch_is_a_resume_at_that_epochs_place():
    counters = [(1, 50), (1, 100), (2, 50), (2, 100), (3, 50), (2, 50), (2, 100), (3, 50)]

    x, resumes = place([train(*each) for each in counters], EPOCHS)

    assert (x, resumes) == ([50, 100, 150, 200, 250, 150, 200, 250], [5])


def test_a_resume_supersedes_the_points_from_its_step_on():
    x = np.array([10, 20, 30, 30, 40, 30, 40, 50, 45, 45], float)

    assert superseded(x).nonzero()[0].tolist() == [2, 3, 4, 7]
