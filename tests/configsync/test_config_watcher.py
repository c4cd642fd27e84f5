from datetime import timedelta

import pytest
from django.utils import timezone

from configsync import pipeline, tasks
from configsync.config_watcher import ConfigWatcher
from configsync.reporting import chart_markers, drift_status
from configsync.snapshots import store
from configsync.snapshots.timing import when
from runs.hosts import follower
from runs.hosts.models import Host
from runs.models import Run
from runs.remote.local import LocalFiles
from tests.support import scenes
from tests.support.rows import add_rows
from tests.support.scenes import CONFIG, RULES

scene = scenes.scene


def live_snapshots(scene):
    return list(scene.config.snapshots.filter(side="live"))


def sleep_for_an_hour(scene):
    scene.restart()
    then = timezone.now() - timedelta(hours=1)
    Host.objects.update(polled_at=then, attempted_at=then)


def test_a_change_counts_at_the_second_read_and_is_dated_at_the_first(scene):
    scene.start()
    scene.live.write_text(CONFIG.replace("70", "30"))

    scene.poll()
    assert scene.drift["state"] == "in_sync"
    scene.train(3)

    assert scene.changes["max_turns"]["since_step"] == 10
    assert scene.changes["max_turns"]["steps"] == 3


@pytest.mark.parametrize("passing", ["", "max_turns: 70\n", "max_turns: [", None])
def test_one_read_of_a_file_being_saved_changes_nothing(scene, passing):
    scene.start()
    scene.live.unlink() if passing is None else scene.live.write_text(passing)
    scene.poll()
    scene.live.write_text(CONFIG)
    scene.settle()

    assert len(live_snapshots(scene)) == 1
    assert scene.drift["state"] == "in_sync" and not scene.incidents("invalid_config")


@pytest.mark.parametrize(
    ("text", "state"), [("", "invalid"), ("a: [", "invalid"), (None, "missing")]
)
def test_a_broken_file_is_never_a_list_of_removed_keys(scene, text, state):
    scene.start()
    scene.live.unlink() if text is None else scene.live.write_text(text)
    scene.settle()

    assert (scene.drift["state"], scene.drift["changes"]) == (state, [])
    assert "live.yaml" in scene.incidents("invalid_config")[0].lines[0]
    assert store.last_valid_live(scene.config) == CONFIG.encode()

    scene.live.write_text(CONFIG)
    scene.settle()

    assert scene.drift["state"] == "in_sync" and not scene.incidents("invalid_config")


def test_a_file_that_cannot_be_read_is_unknown(scene):
    scene.start()
    scene.live.unlink()
    scene.live.mkdir()
    scene.settle()

    assert scene.drift["state"] == "unknown" and "live.yaml" in scene.drift["notes"][0]


def test_churn_in_an_ignored_key_makes_no_snapshot_and_hides_no_change(scene):
    scene.start(rules=RULES + 'ignore = ["saved_at"]\n')
    for tick in range(6):
        config = CONFIG if tick < 4 else CONFIG.replace("0.001", "0.01")
        scene.live.write_text(f"{config}saved_at: {tick}  # {tick}\n")
        scene.poll()

    assert [each.changed_keys for each in live_snapshots(scene)] == [[], ["lr"]]
    assert list(scene.changes) == ["lr"]


def test_a_file_that_changes_at_every_read_is_still_judged(scene):
    scene.repo.commit({"train.yaml": CONFIG})
    scene.attach()
    for tick in range(12):
        scene.live.write_text(f"{CONFIG}saved_at: {tick}\n")
        scene.poll()

    assert list(scene.changes) == ["saved_at"] and len(live_snapshots(scene)) == 1


def test_a_poll_with_nothing_new_makes_no_query(scene, django_assert_num_queries):
    scene.start(live=CONFIG.replace("70", "30"))
    watcher, files = ConfigWatcher(scene.run, fence=None), LocalFiles()
    watcher.handle_results(files.read_many(watcher.plan_reads()), files)

    with django_assert_num_queries(0):
        watcher.handle_results(files.read_many(watcher.plan_reads()), files)


def test_a_value_that_returns_is_a_new_snapshot_with_a_marker(scene):
    scene.start()
    scene.edit("70", "30")
    scene.train(5)
    scene.edit("30", "70")

    markers, [span] = chart_markers.markers(scene.run), chart_markers.drift_spans(scene.run)

    assert [(each.position.step, each.changes) for each in markers] == [
        (10, ["max_turns 70 → 30"]),
        (15, ["max_turns 30 → 70"]),
    ]
    assert (span.keys, span.start.step, span.end.step) == (["max_turns"], 10, 15)


@pytest.mark.parametrize("interrupted", [False, True])
def test_an_edit_during_a_gap_lies_between_two_steps(scene, interrupted):
    scene.start()
    sleep_for_an_hour(scene)
    assert scene.drift["state"] == "unknown"
    assert drift_status.states([scene.run]) == {scene.run.pk: ("unknown", [])}
    scene.live.write_text(CONFIG.replace("70", "30"))
    scene.train(30)
    if interrupted:
        follower.refresh(scene.run.host_id)
    scene.settle()
    scene.train(2)

    cost = "Began between steps 10 and 40. At least 2 steps have trained since."
    assert scene.changes["max_turns"]["cost"] == cost


def test_a_commit_seen_while_the_host_is_away_waits_for_the_log(scene):
    scene.start()
    sleep_for_an_hour(scene)
    scene.commit("70", "30")
    scene.train(30)
    tasks.check_configs()

    assert when(scene.config.snapshots.last()) == "between steps 10 and 40"


def test_a_snapshot_taken_during_a_backfill_is_placed_at_its_end(scene):
    scene.repo.commit({"train.yaml": CONFIG})
    scene.live.write_text(CONFIG.replace("70", "30"))
    scene.log.write_text("")
    log = scene.attach().logs.get()
    scene.run.logs.update(step_key="step", size_bytes=10**9)
    log.refresh_from_db()
    add_rows(log, {"step": range(1, 101), "loss": [1] * 100})
    Host.objects.update(connection="connected", polled_at=timezone.now())

    pipeline.live_config_written(scene.config, scene.live.read_bytes())
    tasks.check_configs()
    assert scene.changes["max_turns"]["steps"] is None
    add_rows(log, {"step": range(101, 501), "loss": [1] * 400})
    scene.run.logs.update(caught_up=True)
    tasks.check_configs()

    change = scene.changes["max_turns"]
    assert (change["since_step"], change["steps"], change["at_least"]) == (500, 0, True)


def test_a_finished_run_gets_one_verdict_and_keeps_it(scene):
    scene.repo.commit({"train.yaml": CONFIG})
    scene.live.write_text(CONFIG.replace("70", "30"))
    scene.attach()
    Run.objects.update(activity="finished")
    scene.settle()
    assert list(scene.changes) == ["max_turns"]

    scene.commit("0.001", "0.5")
    scene.edit("supply: 3", "supply: 1")
    sleep_for_an_hour(scene)

    assert list(scene.changes) == ["max_turns"] and not scene.incidents()


def test_a_run_that_is_revived_catches_up_with_both_sides(scene):
    scene.start()
    Run.objects.update(activity="finished")
    scene.commit("0.001", "0.5")
    scene.edit("70", "30")

    Run.objects.update(activity="active")
    follower.refresh(scene.run.host_id)
    scene.settle()

    assert set(scene.changes) == {"lr", "max_turns"} and len(scene.incidents()) == 1


def test_a_write_that_is_undone_between_polls_is_noticed(scene):
    scene.start()

    pipeline.live_config_written(scene.config, CONFIG.replace("70", "30").encode())
    assert scene.drift["state"] == "drifted"
    scene.settle()

    assert scene.drift["state"] == "in_sync"


def test_the_step_budget_follows_the_live_config_once_the_log_names_its_unit(scene):
    config = "epochs: 3\nenv: {max_steps: 5}\ntrainer: {max_steps: 1e3}\n"
    scene.repo.commit({"train.yaml": config})
    scene.live.write_text(config)
    scene.attach()
    scene.settle()
    assert scene.run.step_budget is None

    scene.train(3)
    tasks.check_configs()
    assert scene.run.step_budget == 1000
    scene.edit("1e3", "2_000")

    assert scene.run.step_budget == 2000


def test_a_budget_set_by_hand_stays_while_the_config_names_none(scene):
    scene.start()
    Run.objects.update(step_budget=500)

    scene.edit("70", "30")

    assert scene.run.step_budget == 500


def test_a_hydra_dump_is_compared_with_the_composed_config(scene):
    primary = "defaults:\n  - optim: adam\n  - _self_\nseed: 1\n"
    groups = {"conf/optim/adam.yaml": "lr: 0.001\n", "conf/optim/sgd.yaml": "lr: 0.1\n"}
    scene.repo.commit({"conf/train.yaml": primary, **groups})
    (dump := scene.folder / ".hydra").mkdir()
    (dump / "config.yaml").write_text("optim:\n  lr: 0.1\nseed: 7\n")
    (dump / "overrides.yaml").write_text("- optim=sgd\n- seed=7\n")
    scene.attach(config=str(dump / "config.yaml"), repo_configs=["conf/train.yaml"])
    scene.settle()
    scene.commit("0.001", "0.002", name="conf/optim/adam.yaml")
    assert scene.drift["state"] == "in_sync"

    scene.commit("0.1", "0.2", "Raise the rate", name="conf/optim/sgd.yaml")

    assert scene.changes["optim.lr"]["commit"]["subject"] == "Raise the rate"


@pytest.mark.parametrize("text", [r'{"a\u0000b": "\u0000"}', r'{"\ud800": "\udfff"}'])
def test_text_that_postgres_could_not_hold_still_gets_a_verdict(scene, text):
    scene.live = scene.folder / "live.json"

    scene.start(live=text)

    assert scene.drift["state"] in ("drifted", "invalid")
