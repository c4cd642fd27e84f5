"""A column that says whether a row is from training or from an evaluation."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.logs.cursor import Cursor, Layout
from runs.logs.readability import reread_may_help
from runs.logs.reader import Reader
from runs.logs.window import Window


def as_csv(rows):
    header = list(dict.fromkeys(name for row in rows for name in row))
    lines = [header, *([str(row.get(name, "")) for name in header] for row in rows)]
    return "".join(",".join(cells) + "\n" for cells in lines).encode()


def as_jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def as_document(rows):
    return json.dumps(rows, indent=1).encode()


def as_console(rows):
    return "".join(" ".join(f"{k}={v}" for k, v in row.items()) + "\n" for row in rows).encode()


def series(log):
    found = {}
    for row in log.rows:
        for name in row.keys() - {"step"}:
            found.setdefault(name, []).append((row["step"], row[name]))
    return found


def labelled(column, *labels):
    return [
        {"step": step, column: label, "loss": step + place / 4}
        for step in (1, 2)
        for place, label in enumerate(labels)
    ]


@pytest.mark.parametrize("written", [as_csv, as_jsonl, as_document, as_console])
@pytest.mark.parametrize("column", ["phase", "split", "mode"])
def test_training_and_evaluation_are_named_alike_in_every_format(read, written, column):
    assert series(read(written(labelled(column, "train", "val", "test")))) == {
        "loss": [(1, 1), (2, 2)],
        "val loss": [(1, 1.25), (2, 2.25)],
        "test loss": [(1, 1.5), (2, 2.5)],
    }


@pytest.mark.parametrize(
    ("column", "labels", "names"),
    [
        ("Phase", [" TRAIN ", "Validation"], {"loss", "Validation loss"}),
        ("stage", ["val", "fit"], {"loss", "val loss"}),
        ("mode", ["", "val", "val_ema"], {"loss", "val loss", "val_ema loss"}),
        ("split", ["train", "holdout"], {"loss", "holdout loss"}),
        ("split", ["wikitext"], {"loss"}),
        ("phase", ["warmup", "decay"], {"loss", "loss (decay)"}),
        ("note", ["train", "val"], {"loss"}),
    ],
)
@pytest.mark.parametrize("written", [as_csv, as_jsonl])
def test_which_columns_and_words_are_labels(read, written, column, labels, names):
    assert series(read(written(labelled(column, *labels)))).keys() == names


def test_a_metric_of_one_phase_and_a_name_that_says_its_phase_stay_as_written(read):
    rows = [
        {"step": 1, "mode": "train", "loss": 1, "best_val_loss": 2},
        {"step": 1, "mode": "val", "bbox_mAP": 3, "best_val_loss": 4},
    ]

    assert series(read(as_jsonl(rows))).keys() == {"loss", "bbox_mAP", "best_val_loss"}


def test_each_rank_has_its_own_phases(read):
    rows = [row | {"rank": rank} for rank in (0, 1) for row in labelled("split", "train", "val")]

    assert series(read(as_csv(rows)))["val loss (rank 1)"] == [(1, 1.25), (2, 2.25)]


ROWS = st.fixed_dictionaries(
    {"step": st.integers(1, 3), "lr": st.just(0.5)},
    optional={
        "split": st.sampled_from(["train", "val", "ood"]),
        "mode": st.sampled_from(["train", "test"]),
        **dict.fromkeys(["loss", "acc"], st.integers(0, 9)),
    },
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(rows=st.lists(ROWS, min_size=2, max_size=8), written=st.sampled_from([as_csv, as_jsonl]))
def test_no_value_is_lost_and_the_names_do_not_depend_on_where_polls_cut(read, rows, written):
    data = written(rows)
    whole = read(data).rows

    assert read(data, cuts=range(0, len(data), 7)).rows == whole
    assert [sorted(row.values()) for row in whole] == [
        sorted(value for value in row.values() if not isinstance(value, str)) for row in rows
    ]


def test_a_log_that_the_first_release_began_keeps_its_names_and_is_offered_a_reread():
    data = as_csv(labelled("phase", "train", "val"))
    window = Window(0, data, data, b"", len(data), 0)

    (advance,) = Reader("metrics.csv").read_on(Cursor(older_reader=True), [window])

    assert advance.batch.columns.keys() == {"step", "loss"}
    assert reread_may_help(advance.cursor)
    assert not reread_may_help(Cursor(older_reader=True, layout=Layout("csv", header=["loss"])))


def test_the_learning_rate_stays_one_series(read):
    rows = [row | {"lr": 0.1} for row in labelled("mode", "train", "val")]

    assert series(read(as_jsonl(rows))).keys() == {"loss", "val loss", "lr"}
