import pytest

from runs.discovery import patterns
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


@pytest.mark.parametrize(
    ("pattern", "link", "target"),
    [
        ("*/m.jsonl", "latest", "run1"),
        ("*/m.jsonl", "best", "{root}/run1"),
        ("*/*.jsonl", "run1/latest.jsonl", "m.jsonl"),
        ("**/*.jsonl", "latest.jsonl", "run1/m.jsonl"),
        ("*/**/m.jsonl", "latest", "run1"),
        ("*/*.jsonl", "run1/next.jsonl", "not-written-yet.jsonl"),
    ],
)
def test_a_link_under_a_star_does_not_double_a_match(tmp_path, pattern, link, target):
    make(tmp_path, "sweep/run1/m.jsonl")
    (tmp_path / "alias").symlink_to("sweep")
    (tmp_path / "sweep" / link).symlink_to(target.format(root=tmp_path / "sweep"))

    assert found(tmp_path / "sweep", pattern) == ["run1/m.jsonl"]
    assert found(tmp_path / "alias", pattern) == ["run1/m.jsonl"]


def test_a_run_that_only_links_lead_to_is_matched_once_and_keeps_its_path(tmp_path):
    make(tmp_path, "scratch/17/m.jsonl")
    (sweep := tmp_path / "sweep").mkdir()
    for name in ("latest", "run1", "z"):
        (sweep / name).symlink_to(tmp_path / "scratch/17")
    known = [f"{sweep}/z/m.jsonl"]

    assert found(sweep, "*/m.jsonl") == ["run1/m.jsonl"]
    assert patterns.matches(LocalFiles(), f"{sweep}/*/m.jsonl", known) == known


@pytest.mark.parametrize(
    ("pattern", "logs", "path", "relative"),
    [
        ("/s/*/m.jsonl", ["/s/a/m.jsonl", "/s/b/m.jsonl"], "/s/b/c.yaml", "c.yaml"),
        ("/s/*/m.jsonl", ["/s/a/m.jsonl"], "/s/a/.hydra/c.yaml", ".hydra/c.yaml"),
        ("/s/*/m.jsonl", ["/s/a/m.jsonl"], "/s//a/./c.yaml", "c.yaml"),
        ("/s/*/logs/m.jsonl", ["/s/a/logs/m.jsonl"], "/s/a/c.yaml", "../c.yaml"),
        ("/s/**/m.jsonl", ["/s/a/1/m.jsonl", "/s/a/2/m.jsonl"], "/s/a/2/c.yaml", "c.yaml"),
        ("/s/**/m.jsonl", ["/s/m.jsonl", "/s/a/m.jsonl"], "/s/c.yaml", "c.yaml"),
        ("/s/**/m.jsonl", ["/s/m.jsonl", "/s/a/m.jsonl"], "/s/a/c.yaml", "c.yaml"),
        ("~/s/*/m.jsonl", ["~/s/a/m.jsonl"], "~/s/a/c.yaml", "c.yaml"),
        ("/s/*/m.jsonl", ["/s/a/m.jsonl"], "/s/c.yaml", None),
        ("/s/*/m.jsonl", ["/s/a/m.jsonl"], "/s/ab/c.yaml", None),
        ("/s/**/m.jsonl", ["/s/m.jsonl"], "/elsewhere/c.yaml", None),
        ("/s/*.jsonl", ["/s/a.jsonl"], "/s/c.yaml", None),
        ("/s/*/m.jsonl", ["/earlier/pattern/m.jsonl"], "/earlier/pattern/c.yaml", None),
    ],
)
def test_a_path_in_a_matchs_own_folder_is_made_relative_to_it(pattern, logs, path, relative):
    assert patterns.relative_to_match(pattern, logs, path) == relative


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
