import pytest

from runs import patterns
from runs.errors import TailboardError
from runs.remote.local import LocalFiles


def make(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()


def found(root, pattern):
    matches = patterns.matches(LocalFiles(), f"{root}/{pattern}")
    return [match.removeprefix(f"{root}/") for match in matches]


def test_two_stars_match_any_depth_and_one_star_only_one(tmp_path):
    make(tmp_path, "m.jsonl", "a/m.jsonl", "b/c/m.jsonl", "b/other.jsonl", ".hidden/m.jsonl")

    assert found(tmp_path, "**/m.jsonl") == ["a/m.jsonl", "b/c/m.jsonl", "m.jsonl"]
    assert found(tmp_path, "*/m.jsonl") == ["a/m.jsonl"]


def test_a_training_log_comes_before_its_evaluation_logs(tmp_path):
    make(tmp_path, "a/eval.jsonl", "a/test_log.jsonl", "a/train.jsonl", "a/interval.jsonl")

    assert found(tmp_path, "*/*.jsonl")[:2] == ["a/interval.jsonl", "a/train.jsonl"]


def test_brackets_are_plain_characters(tmp_path):
    make(tmp_path, "net=[64,64]-1/m.jsonl", "net=6-1/m.jsonl")

    assert found(tmp_path, "net=[64,64]-*/m.jsonl") == ["net=[64,64]-1/m.jsonl"]


def test_a_link_to_a_folder_neither_doubles_a_match_nor_loops(tmp_path):
    make(tmp_path, "a/m.jsonl")
    (tmp_path / "latest").symlink_to("a")
    (tmp_path / "a" / "up").symlink_to("..")

    assert found(tmp_path, "**/m.jsonl") == ["a/m.jsonl"]


def test_a_folder_that_does_not_exist_yet_has_no_matches(tmp_path):
    assert found(tmp_path, "later/*/m.jsonl") == []


def test_a_pattern_that_reaches_too_many_folders_is_refused(tmp_path, monkeypatch):
    make(tmp_path, *(f"{n}/m.jsonl" for n in range(5)))
    monkeypatch.setattr(patterns, "MAX_FOLDERS", 3)

    with pytest.raises(TailboardError, match="make it narrower"):
        found(tmp_path, "**/m.jsonl")


@pytest.mark.parametrize(
    ("pattern", "match", "label"),
    [
        ("/s/**/m.jsonl", "/s/lr1/m.jsonl", "lr1"),
        ("/s/**/m.jsonl", "/s/lr1/seed2/m.jsonl", "lr1-seed2"),
        ("/s/**/m.jsonl", "/s/m.jsonl", "s"),
        ("/s/*/logs/m.jsonl", "/s/lr1/logs/m.jsonl", "lr1"),
        ("/s/*/*.jsonl", "/s/lr1/eval.jsonl", "lr1"),
        ("/s/*.jsonl", "/s/lr1.jsonl", "lr1"),
        ("/s/tb/events.*", "/s/tb/events.out.tfevents.17.pod", "tb"),
    ],
)
def test_a_match_is_labelled_by_what_tells_it_apart(pattern, match, label):
    assert patterns.label(pattern, match) == label
