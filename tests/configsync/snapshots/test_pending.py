"""A follower parses no large config, and a worker parses each version of one only once."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier
from uuid import uuid4

import pytest
from django.utils import timezone

from configsync import config_watcher, pipeline, tasks
from configsync.models import PendingRead
from configsync.snapshots import load, pending
from configsync.snapshots.secret_values import masker
from tests.support import scenes
from tests.support.scenes import CONFIG, RULES

scene = scenes.scene

EVIDENCE = '[[evidence]]\nname = "cap"\nexpect = \'metric["loss"] <= config["max_turns"]\'\n'


@pytest.fixture
def large():
    """Its own for each test, so that no cache holds it yet."""
    return f"{CONFIG}notes: {uuid4().hex * (pending.LARGE_BYTES // 32)}\n"


@pytest.fixture
def work(monkeypatch):
    """The name of each function that parsed a large file or gathered its values."""
    done = []

    def note(name, size_of):
        real = getattr(load, name)

        def noted(first, *rest, **options):
            done.extend([name] if size_of(first) > pending.LARGE_BYTES else [])
            return real(first, *rest, **options)

        monkeypatch.setattr(load, name, noted)

    note("parse", len)
    note("live_side", lambda document: len(document.data))
    note("repo_side", lambda layers: len(layers[0].data))
    return done


@pytest.fixture
def no_pause(monkeypatch):
    monkeypatch.setattr(config_watcher, "_CHURN_SECONDS", 0)


def live_changes(scene):
    return [each.changed_keys for each in scene.config.snapshots.filter(side="live")]


def test_an_edit_is_parsed_once_by_the_sweep_and_dated_at_its_first_read(scene, large, work):
    scene.start(large, rules=RULES + EVIDENCE)
    pipeline.review_run(scene.run.pk)
    work.clear()

    scene.live.write_text(large.replace("70", "30", 1))
    scene.poll()
    scene.train(3)
    scene.restart()
    scene.poll(2)
    assert (work, PendingRead.objects.count()) == ([], 1)

    for _ in range(3):
        scene.train(1)
        tasks.check_configs()
        pipeline.review_run(scene.run.pk)
        masker(scene.run)

    assert work == ["parse", "live_side"]
    assert scene.changes["max_turns"]["since_step"] == 10
    assert not PendingRead.objects.exists()


def test_a_small_file_is_not_compared_with_a_large_one_in_the_follower(scene, large):
    scene.start(large, live=CONFIG)
    scene.live.write_text(CONFIG.replace("70", "30"))

    scene.poll(2)
    assert list(scene.changes) == ["notes"]
    tasks.check_configs()

    assert set(scene.changes) == {"notes", "max_turns"}


@pytest.mark.parametrize(("broken", "state"), [(True, "invalid"), (False, "missing")])
def test_a_broken_file_counts_only_at_the_second_read(scene, large, work, broken, state):
    def spoil():
        scene.live.write_text(f"{large}a: [") if broken else scene.live.unlink()

    scene.start(large)
    work.clear()
    spoil()
    scene.poll()
    scene.live.write_text(large)
    scene.settle()
    assert scene.drift["state"] == "in_sync"

    spoil()
    scene.settle()
    scene.restart()
    scene.settle()

    assert scene.drift["state"] == state and work == ["parse"] * broken


def test_an_edit_that_is_undone_before_it_is_parsed_ends_in_sync(scene, large, no_pause):
    scene.start(large)
    scene.live.write_text(large.replace("70", "30", 1))
    scene.poll(2)
    scene.restart()
    scene.live.write_text(large)

    scene.settle()

    assert live_changes(scene) == [[], ["max_turns"], ["max_turns"]]
    assert scene.drift["state"] == "in_sync"


def test_a_waiting_read_never_replaces_what_a_push_stored_later(scene, large):
    scene.start(large)
    scene.live.write_text(large.replace("70", "30", 1))
    scene.poll(2)

    pipeline.live_config_written(scene.config, large.replace("70", "20", 1).encode())
    tasks.check_configs()

    assert scene.changes["max_turns"]["live"] == "20"


def test_a_file_that_changes_at_every_read_is_judged_seldom_and_not_by_half(scene, large):
    scene.start(large)
    for tick in range(12):
        scene.live.write_text(f"{large}saved_at: {tick}\n" if tick % 2 else large[: 40 + tick])
        scene.poll()
        tasks.check_configs()

    assert live_changes(scene) == [[], ["saved_at"]]


def test_a_read_whose_worker_died_is_taken_up_again(scene, large):
    scene.start(large)
    scene.live.write_text(large.replace("70", "30", 1))
    scene.poll(2)
    PendingRead.objects.update(busy_until=timezone.now() + timedelta(hours=1))
    tasks.check_configs()
    assert scene.drift["state"] == "in_sync"

    PendingRead.objects.update(busy_until=timezone.now() - timedelta(hours=1))
    tasks.check_configs()

    assert scene.drift["state"] == "drifted"


def test_threads_that_ask_for_one_file_together_share_one_parse(large, work):
    together, data = Barrier(4), (large + "".join(f"k{n}: 1\n" for n in range(3000))).encode()

    def ask(_):
        together.wait()
        return load.parsed(data, "a.yaml")

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(ask, range(4)))) == 1
    assert work == ["parse"]
