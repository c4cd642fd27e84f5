"""Values that are about different things must not share a series, and one series has one unit."""

import json

import pytest

from runs.logs import readability
from tests.runs.logs.test_console import series


@pytest.fixture
def points(read):
    """The series of a log, which must be the same however it grew."""

    def points(text):
        data = text.encode()
        log = read(data)
        assert read(data, cuts=range(0, len(data), 1 + len(data) // 40)).rows == log.rows
        assert readability.doubt_about(log.cursor) == ""
        return series(log)

    return points


def repeated(*lines, steps=(1, 2)):
    return "".join(line.replace("#", str(step)) + "\n" for step in steps for line in lines)


LOW, HIGH = [(1, 0.1), (2, 0.2)], [(1, 5.1), (2, 5.2)]


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ("step # | wikitext | loss 0.#", "step # | c4 | loss 5.#", "loss (c4)"),
        ("step=# loss=0.# data=wiki", "step=# loss=5.# data=c4", "loss (data c4)"),
        ("step # loss 0.# (wiki)", "step # loss 5.# (c4)", "loss (c4)"),
        ("Epoch # [raw] loss: 0.#", "Epoch # [EMA] loss: 5.#", "loss (EMA)"),
        ("Epoch #\n  class 1: loss 0.#", "  class 5: loss 5.#", "loss (class 5)"),
        ("Epoch # loss: 0.# (train)", "Epoch # loss: 5.# (val)", "val loss"),
        ("Epoch # (train) loss: 0.#", "Epoch # (val) loss: 5.#", "val loss"),
    ],
)
def test_a_name_that_comes_again_at_a_step_with_other_words_is_another_series(
    points, first, second, name
):
    assert points(repeated(first, second)) == {"loss": LOW, name: HIGH}


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (
            repeated("[pretrain] epoch # loss 0.#") + repeated("[finetune] epoch # loss 5.#"),
            "loss (finetune)",
        ),
        (
            "== Fold 1/2 ==\n{}== Fold 2/2 ==\n{}".format(
                repeated("Epoch #/2 - loss: 0.#"), repeated("Epoch #/2 - loss: 5.#")
            ),
            "loss (Fold 2)",
        ),
    ],
)
def test_counting_again_under_another_label_is_no_resume(points, text, name):
    assert points(text) == {"loss": LOW, name: HIGH}


@pytest.mark.parametrize(
    "lines",
    [
        ["Fold: #", "Epoch 1", "loss: #", "lr: 0.1", "Epoch 2", "loss: #", "lr: 0.1"],
        ["Fold # Epoch 1 loss # lr 0.1", "Fold # Epoch 2 loss # lr 0.1"],
    ],
)
def test_no_series_goes_back_in_a_second_fold(points, lines):
    found = points(repeated(*lines))

    assert found.keys() - {"Fold"} == {"loss", "lr", "loss (Fold 2)", "lr (Fold 2)"}
    assert all([step for step, _ in each] == [1, 2] for each in found.values())


def test_a_result_under_an_unusual_name_is_also_kept_apart(points):
    text = repeated("step # | a | top1 0.#", "step # | b | top1 5.#")

    assert points(text) == {"top1": LOW, "top1 (b)": HIGH}


def test_a_message_or_a_resume_on_another_day_splits_no_series(points):
    text = repeated("Mon Jan | step # | loss 0.#") + "step 3 | loss 0.3 (new record)\n"
    text += repeated("Tue Feb | step # | loss 0.#", steps=(1, 2, 3))

    assert points(text).keys() == {"loss"}


def test_a_resume_with_another_seed_splits_no_series(points):
    text = "Random seed 1\n" + repeated("step # loss 0.#", steps=range(1, 9))
    text += "Random seed 2\n" + repeated("step # loss 0.#", steps=(6, 7))

    assert points(text).keys() == {"loss"}


def test_a_secret_beside_the_values_is_not_kept(read):
    log = read(repeated("step=# loss=0.#", "step=# loss=5.# password=swordfish").encode())

    assert "swordfish" not in json.dumps([log.rows, log.cursor.to_json()])


@pytest.mark.parametrize(("second", "is_flagged"), [("5.#", True), ("0.#", False)])
def test_different_values_at_one_step_with_nothing_to_tell_them_apart_are_flagged(
    read, second, is_flagged
):
    log = read(repeated("step # loss 0.#", f"step # loss {second}", steps=range(1, 5)).encode())

    doubt = readability.doubt_about(log.cursor)
    assert doubt.startswith("'loss' has several values at one step") == is_flagged


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("Epoch # train/val loss: 0.#/5.#", ("train loss", "val loss")),
        ("Epoch # loss (train/test): 0.# / 5.#", ("train loss", "test loss")),
        ("Epoch # loss: 0.# (train), 5.# (val)", ("train loss", "val loss")),
        ("Epoch # loss/acc: 0.#/5.#", ("loss", "acc")),
    ],
)
def test_two_values_under_one_name_are_two_series(points, line, names):
    assert points(repeated(line)) == dict(zip(names, (LOW, HIGH), strict=True))


def test_a_second_accuracy_belongs_to_the_evaluation_before_it(points):
    found = points(repeated("Epoch # loss: 1 acc: 0.# val_loss: 2 acc: 5.#"))

    assert (found["acc"], found["val acc"]) == (LOW, HIGH)


@pytest.mark.parametrize(
    ("printed", "values"),
    [
        (["950ms", "1.5s"], [950, 1500]),
        (["1.5 s", "500 ms"], [1.5, 0.5]),
        (["45s", "1m 3s", "1h 0m 2s"], [45, 63, 3602]),
        (["0m 31s", "2min 1s"], [31, 121]),
        (["980MB", "1.5GB"], [980, 1500]),
        (["512MiB", "1.5GiB"], [512, 1536]),
        (["900ms/it", "2s/it"], [900, 2000]),
    ],
)
def test_a_series_stays_in_its_first_unit(points, printed, values):
    text = "".join(f"step {n} | loss 0.5 | used {each}\n" for n, each in enumerate(printed))

    assert points(text)["used"] == list(enumerate(values))


def test_a_long_run_of_lines_in_another_unit_is_converted(points):
    text = "step 0 loss 1 time 900ms\n" + repeated("step # loss 1 time 2s", steps=range(1, 99))

    assert [value for _, value in points(text)["time"]] == [900] + [2000] * 98


def test_a_unit_that_measures_something_else_is_another_series(points):
    found = points("step 1 loss 1 speed 2it/s\nstep 2 loss 1 speed 3s/it\n")

    assert (found["speed"], found["speed (s/it)"]) == ([(1, 2)], [(2, 3)])


def test_an_accuracy_that_is_printed_as_a_count_and_a_percentage_is_the_percentage(points):
    found = points(repeated("Epoch # Accuracy: 9#0/1000 (9#%)"))

    assert found == {"Accuracy": [(1, 91), (2, 92)], "Accuracy (count)": [(1, 910), (2, 920)]}


def test_a_counter_after_the_loss_is_the_step(points):
    text = repeated("Epoch #", "loss: 0.#  [ 10/40]", "loss: 5.#  [ 30/40]")

    assert points(text) == {"loss": [(10, 0.1), (30, 5.1), (50, 0.2), (70, 5.2)]}


def test_right_answers_after_an_accuracy_are_no_step(points):
    assert points(repeated("Epoch # loss: 0.# acc: 5.# [3#/40]")) == {"loss": LOW, "acc": HIGH}


def test_a_line_on_saving_gives_the_results_that_no_other_line_gives(points):
    saving = "Saving checkpoint step=# val_loss=5.#"

    assert points(repeated(saving)) == {"val_loss": HIGH}
    assert points(repeated("step=# loss=0.#", saving)) == {"loss": LOW, "val_loss": HIGH}
    assert points(repeated("step=# val_loss=0.#", saving)) == {"val_loss": LOW}


def test_a_late_line_on_saving_is_no_resume(points):
    assert points(repeated("step=# loss=0.#") + "Saved step=1 val_loss=3\n") == {"loss": LOW}


@pytest.mark.parametrize(
    ("before", "name"),
    [
        ("val loss 4.5", "val loss"),
        ("val_loss=4.5", "val_loss"),
        ("Validation:\n  loss: 4.5", "Validation loss"),
        ("lr: 0.1\nseed: 1\nValidation: loss 4.5 acc 0.1", "Validation loss"),
    ],
)
@pytest.mark.parametrize("row", ["step #00 | loss 0.#", "epoch 1 step #0 loss 0.#"])
def test_an_evaluation_before_training_stands_at_step_0(points, before, name, row):
    found = points(f"{before}\n{repeated(row)}")

    assert (found[name], [value for _, value in found["loss"]]) == ([(0, 4.5)], [0.1, 0.2])


@pytest.mark.parametrize(
    "text",
    [
        "val loss 4.5\n" + repeated("step 50#0 | loss 0.#"),
        "Resuming from last.pt\nval loss 4.5\n" + repeated("step #00 | loss 0.#"),
    ],
)
def test_an_evaluation_before_a_resumed_run_is_not_put_at_step_0(points, text):
    assert points(text).keys() == {"loss"}


def test_several_rows_in_one_epoch_are_not_flagged(points):
    text = repeated("Epoch # loss 0.#", "Epoch # loss 5.#", steps=range(1, 6))

    assert len(points(text)["loss"]) == 10


def test_an_evaluation_before_a_bar_moves_leaves_the_bar_as_the_step(points):
    text = "".join(
        f"\r{n}%|# | {n}/100 [00:10<01:30, 1.00s/it]\r{' ' * 40}\r"
        f"{{'eval_loss': 1.{n}, 'epoch': 0.{n}}}\n"
        for n in (0, 25, 50)
    )

    assert points(text)["eval_loss"] == [(0, 1.0), (25, 1.25), (50, 1.5)]
