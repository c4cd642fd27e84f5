"""A column that says which data set, model or fold a row is about."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.runs.logs.test_phases import as_csv, as_document, as_jsonl, labelled, series


@pytest.mark.parametrize("written", [as_csv, as_jsonl, as_document])
@pytest.mark.parametrize("column", ["dataset", "Model Name", "optimizer"])
def test_rows_that_differ_by_a_word_at_one_step_get_their_own_series(read, written, column):
    assert series(read(written(labelled(column, "c4", "org/wiki-2", "125M")))) == {
        "loss": [(1, 1), (2, 2)],
        "loss (org/wiki-2)": [(1, 1.25), (2, 2.25)],
        "loss (125M)": [(1, 1.5), (2, 2.5)],
    }


@pytest.mark.parametrize("written", [as_csv, as_jsonl])
def test_each_fold_that_counts_again_gets_its_own_series(read, written):
    rows = [{"fold": fold, "step": s, "loss": fold + s / 4} for fold in (0, 1) for s in (1, 2)]

    assert series(read(written(rows))) == {
        "fold": [(1, 0), (2, 0)],
        "loss": [(1, 0.25), (2, 0.5)],
        "loss (fold 1)": [(1, 1.25), (2, 1.5)],
    }


def test_two_columns_and_a_phase_are_all_told_apart(read):
    rows = [
        {"source": source, "target": target, "step": 1, "split": split, "loss": 1}
        for source in ("en", "de")
        for target in ("en", "de")
        for split in ("train", "val")
    ]

    assert series(read(as_csv(rows))).keys() == {
        f"{phase}loss{suffix}"
        for phase in ("", "val ")
        for suffix in ("", " (de)", " (source de)", " (de, source de)")
    }


def test_a_metric_keeps_its_plain_name_with_the_label_that_had_it_first(read):
    rows = [
        {"step": 5, "loss": 1},
        {"step": 5, "dataset": "c4", "loss": 2, "acc": 3},
        {"step": 5, "dataset": "wiki", "loss": 4, "acc": 5},
        {"step": 6, "loss": 6},
    ]
    data = as_jsonl(rows)

    assert series(read(data, cuts=range(len(data)))) == {
        "loss": [(5, 1), (6, 6)],
        "loss (c4)": [(5, 2)],
        "acc": [(5, 3)],
        "loss (wiki)": [(5, 4)],
        "acc (wiki)": [(5, 5)],
    }


@pytest.mark.parametrize(
    "table",
    [
        "step,task,loss 1,easy,1 2,easy,1 3,hard,1",
        "step,phase,loss 1,warmup,1 2,warmup,1 3,decay,1 2,warmup,1 3,decay,1",
        "epoch,step,schedule,loss 0,1,warmup,1 0,2,warmup,1 1,1,decay,1",
        "step,hostname,run_id,loss 1,gpu1,a,1 2,gpu1,a,1 1,gpu2,b,1",
        "step,api_key,loss 1,first,1 1,second,1",
        "epoch,left,gpu,loss 0,99m,3.1GB,1 0,98m,3.2GB,1 0,9m,1h38m,1 0,8m,0:12:30,1 0,7m,45%,1",
        "step,stage,loss 0,init,1 0,warmup,1 1,warmup,1 2,decay,1",
    ],
    ids=["a curriculum", "a resume", "the next epoch", "a new start", "a secret", "sizes", "init"],
)
def test_text_that_changes_along_one_curve_does_not_split_it(read, table):
    found = read(table.replace(" ", "\n").encode())

    assert {name for row in found.rows for name in row} - {"step", "epoch"} == {"loss"}


@pytest.mark.parametrize("is_cut", [False, True])
def test_an_evaluation_without_a_label_does_not_split_a_curriculum(read, is_cut):
    rows = [
        {"step": 1, "task": "easy", "loss": 1, "lr": 1, "tokens": 8},
        {"step": 1, "val_loss": 2, "lr": 1, "tokens": 8},
        {"step": 2, "val_loss": 3},
        {"step": 2, "task": "hard", "loss": 4},
    ]
    data = as_jsonl(rows)

    found = series(read(data, cuts=range(len(data) * is_cut)))

    assert (found["loss"], found["val_loss"]) == ([(1, 1), (2, 4)], [(1, 2), (2, 3)])


@pytest.mark.parametrize("is_cut", [False, True])
def test_a_metric_that_is_named_like_a_subject_stays_one_at_a_whole_number(read, is_cut):
    data = b"step,split,box,class\n1,train,4,0.5\n1,val,5,1\n2,train,3,0\n2,val,4,0.25\n"

    assert series(read(data, cuts=range(len(data) * is_cut))) == {
        "box": [(1, 4), (2, 3)],
        "class": [(1, 0.5), (2, 0)],
        "val box": [(1, 5), (2, 4)],
        "val class": [(1, 1), (2, 0.25)],
    }


def test_a_fraction_is_a_label_in_a_column_that_tells_series_apart(read):
    data = as_csv([{"step": s, "model": m, "loss": s} for s in (1, 2) for m in (2, 3, 3.1)])

    assert series(read(data)).keys() == {"model", "loss", "loss (model 3)", "loss (model 3.1)"}
    assert read(data, cuts=range(len(data))).rows == read(data).rows


def test_a_label_is_the_same_in_another_letter_case_and_may_be_long(read):
    path = "/models/" + "large " * 12 + "v2"
    labels = [(1, "Small"), (1, "Base"), (1, path), (2, "small"), (2, "BASE ")]
    rows = [{"step": step, "model": label, "loss": 1} for step, label in labels]

    found = series(read(as_csv(rows)))

    assert {name: len(points) for name, points in found.items()} == {
        "loss": 2,
        "loss (Base)": 2,
        f"loss ({path})": 1,
    }


def test_past_a_hundred_labels_the_others_share_a_series_that_says_so(read):
    found = series(read(as_csv([{"step": 1, "class": n, "acc": n} for n in range(103)])))

    assert (found["acc"], found["acc (class 100)"]) == ([(1, 0)], [(1, 100)])
    assert found["acc (all others)"] == [(1, 101), (1, 102)]


ROWS = st.fixed_dictionaries(
    {"step": st.integers(1, 3)},
    optional={
        "dataset": st.sampled_from(["c4", "wiki", "val"]),
        "optimizer": st.sampled_from(["adam", "sgd"]),
        "class": st.sampled_from([0, 1, 0.5]),
        **dict.fromkeys(["loss", "acc"], st.integers(0, 9)),
    },
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(rows=st.lists(ROWS, min_size=2, max_size=8))
def test_no_value_is_lost_and_the_names_do_not_depend_on_where_polls_cut(read, rows):
    data = as_jsonl(rows)
    whole = read(data).rows

    assert read(data, cuts=range(0, len(data), 23)).rows == whole
    assert [_measured(row) for row in whole] == [_measured(row) for row in rows]


def _measured(row):
    names = (name for name in row if name.partition(" (")[0].endswith(("step", "loss", "acc")))
    return sorted(row[name] for name in names)
