"""The names of the runs in one folder."""

from dataclasses import replace

import pytest

from runs.layouts.naming import Candidate, names


def named(*settings):
    return names([Candidate(f"/s/run{i}", each) for i, each in enumerate(settings)], "/s")


def test_a_key_is_shortened_unless_another_ends_the_same():
    first = {"actor.lr": "1", "critic.lr": "1", "data.seed": "0.123456789012"}
    second = {"actor.lr": "2", "critic.lr": "3", "data.seed": "2"}

    assert named(first, second)[0] == "actor.lr=1,critic.lr=1,seed=0.1235"


def test_paths_ids_and_secrets_are_in_no_name():
    runs = [{"lr": n, "out_dir": n, "run_id": n, "api_key": n, "data": f"/{n}"} for n in "12"]

    assert named(*runs) == ["lr=1", "lr=2"]


def test_runs_with_the_same_settings_are_told_apart_by_their_folders():
    assert named({"lr": "1"}, {"lr": "1"}, {"lr": "2"}) == ["lr=1,run0", "lr=1,run1", "lr=2"]


def test_each_experiment_of_a_history_is_named_by_what_differs_within_it():
    vision = [{"depth": depth, "width": "8", "crop": "32"} for depth in "12"]
    text = [{"lr": lr, "vocabulary": "9", "heads": "2"} for lr in "34"]

    assert named(*vision, *text, {"other": "1"}) == ["depth=1", "depth=2", "lr=3", "lr=4", "run4"]


def test_a_librarys_name_is_used_where_the_folder_says_nothing():
    runs = [Candidate(f"/s/wandb/run-20260101_000000-{n}", name=f"sunny-{n}") for n in "ab"]
    runs.append(Candidate("/s/baseline/wandb", name="rainy-c"))

    assert names(runs, "/s") == ["sunny-a", "sunny-b", "baseline"]


def test_a_key_that_only_another_experiment_has_is_in_no_name():
    deep = [{"lr": lr, "depth": "2", "steps": "20"} for lr in "12"]

    assert named(*deep, {"lr": "3"}) == ["lr=1", "lr=2", "run2"]


def test_a_key_that_is_new_to_an_experiment_is_in_the_name():
    assert named({"lr": "1"}, {"lr": "2", "dropout": "3"}) == ["lr=1", "lr=2,dropout=3"]


UNRELATED = {
    "many other keys": [Candidate("/s/yolo/train", dict.fromkeys("abcdefg", "1"), origin="a")],
    "one other key": [Candidate("/s/other", {"depth": "1"}, origin="a")],
    "no settings": [Candidate("/s/other/base")],
    "the same values": [Candidate(f"/s/b/{n}", {"lr": n}, origin="b") for n in "12"],
}


@pytest.mark.parametrize("unrelated", UNRELATED.values(), ids=UNRELATED)
def test_an_unrelated_run_changes_no_name(unrelated):
    runs = [Candidate(f"/s/a/{n}", {"lr": lr}, origin="a") for n, lr in enumerate("122")]
    runs.append(Candidate("/s/a/base"))
    before = names(runs, "/s")
    watched = [replace(run, label=label) for run, label in zip(runs, before, strict=True)]

    after = names([*unrelated, *watched], "/s")

    assert after[-4:] == before == ["lr=1", "lr=2,1", "lr=2,2", "base"]
    assert len(set(after)) == len(after)


def test_a_name_stays_when_a_new_run_differs_in_too_many_settings():
    same = dict.fromkeys("abcde", "0")
    runs = [Candidate(f"/s/{n}", same | {"a": n}, label=f"a={n}") for n in "12"]

    assert names([*runs, Candidate("/s/new", dict.fromkeys(same, "9"))], "/s") == [
        "a=1",
        "a=2",
        "new",
    ]


def test_two_sweeps_over_the_same_values_are_told_apart_by_their_folders():
    runs = [Candidate(f"/s/{s}/trial_{n}", {"lr": n}, origin=f"/s/{s}") for s in "ab" for n in "12"]

    assert names(runs, "/s") == ["lr=1,a", "lr=2,a", "lr=1,b", "lr=2,b"]
