import shutil
from datetime import timedelta

import pytest
from django.utils import timezone

from configsync import repo_sync, tasks
from configsync.drift import deliberate_overrides, file_patch
from configsync.models import Repo
from configsync.pipeline import review_run
from configsync.reporting import drift_status
from configsync.snapshots.sides import rules_of
from runs.alerts.models import Notice
from runs.models import Run
from tests.support import scenes
from tests.support.scenes import CONFIG

scene = scenes.scene


def test_a_commit_that_was_never_synced_is_named_with_its_cost(scene):
    scene.start()
    commit = scene.commit("70", "30", "Shorten the games")
    scene.train(12)
    scene.commit("# Self-play", "# Self-play trainer", "Reword a comment")

    change = scene.changes["max_turns"]

    assert (change["repo"], change["live"], change["reload"]) == ("30", "70", "hot")
    assert (change["mover"], change["steps"], change["at_least"]) == ("repo", 12, False)
    assert (change["commit"]["id"], change["commit"]["author"]) == (commit, "admin")
    assert "Shorten the games" in change["cause"]


def test_each_key_has_its_own_mover(scene):
    scene.start()
    scene.edit("0.001", "0.5")
    scene.edit("70", "50")
    scene.commit("70", "30")
    scene.commit("supply: 3", "supply: 1")

    movers = {key: change["mover"] for key, change in scene.changes.items()}

    assert movers == {"lr": "host", "max_turns": "both", "province_supply": "repo"}


def test_a_host_that_is_one_commit_behind_was_not_edited(scene):
    scene.start()
    scene.commit("70", "50")
    scene.commit("50", "30")
    scene.edit("70", "50")

    assert scene.changes["max_turns"]["mover"] == "repo"


def test_drift_older_than_the_watch_is_traced_in_git_and_costs_at_least(scene):
    scene.repo.commit({"train.yaml": CONFIG})
    scene.start(CONFIG.replace("70", "30"), live=CONFIG.replace("0.001", "0.5"))
    scene.train(4)

    change = scene.changes["max_turns"]

    assert (change["mover"], change["commit"]["subject"]) == ("repo", "Add the config")
    assert "At least 4 steps" in change["cost"]
    assert scene.changes["lr"]["mover"] == "unknown"


def test_steps_count_from_the_first_row_of_a_log_that_came_later(scene):
    scene.repo.commit({"train.yaml": CONFIG})
    scene.live.write_text(CONFIG.replace("70", "30"))
    scene.attach()
    scene.settle()
    scene.step = 5000
    scene.train(4)

    assert scene.changes["max_turns"]["steps"] == 3


def test_the_patch_that_keeps_a_live_edit_applies_and_ends_the_drift(scene):
    scene.start()
    scene.edit("70", "45")

    scene.repo.git("apply", stdin=file_patch.keep_live(scene.config).text)
    scene.repo.commit({})
    tasks.check_configs()

    assert (scene.repo.folder / "train.yaml").read_text() == CONFIG.replace("70", "45")
    assert scene.drift["state"] == "in_sync"


def test_an_edit_that_is_deployed_and_not_committed_waits_an_hour(scene):
    scene.start()
    scene.repo.write({"train.yaml": CONFIG.replace("70", "30")})
    tasks.check_configs()
    assert scene.drift["state"] == "in_sync"
    scene.edit("70", "30")

    assert scene.changes["max_turns"]["uncommitted"]
    assert Notice.objects.get().due_at > timezone.now() + timedelta(minutes=59)

    scene.repo.git("checkout", "train.yaml")
    tasks.check_configs()

    assert not scene.changes["max_turns"]["uncommitted"]
    assert Notice.objects.get().due_at < timezone.now() + timedelta(seconds=30)


def test_another_branch_being_checked_out_is_no_uncommitted_edit(scene):
    scene.start(ref="main")
    scene.repo.git("switch", "--create", "other")
    scene.commit("70", "30")
    scene.edit("70", "30")

    assert not scene.changes["max_turns"]["uncommitted"]


def test_a_working_tree_is_followed_without_a_commit(scene):
    scene.start(worktree=True)
    scene.repo.write({"train.yaml": CONFIG.replace("70", "30")})
    tasks.check_configs()

    assert (scene.changes["max_turns"]["mover"], scene.changes["max_turns"]["commit"]) == (
        "repo",
        None,
    )


def test_a_tag_is_followed_only_when_it_moves(scene):
    scene.repo.commit({"train.yaml": CONFIG})
    scene.repo.git("tag", "release")
    scene.start(ref="release")
    scene.commit("70", "30")
    assert scene.drift["state"] == "in_sync"

    scene.repo.git("tag", "--force", "release")
    tasks.check_configs()

    assert scene.drift["state"] == "drifted"


def test_a_remote_is_read_when_it_is_due_or_refreshed(scene):
    scene.start(repo=scene.repo.url)
    repo = Repo.objects.get()
    scene.commit("70", "30")
    assert scene.drift["state"] == "in_sync" and repo_sync.poll_folders() == []

    repo_sync.refresh(scene.run)
    assert list(scene.changes) == ["max_turns"]

    scene.commit("30", "70")
    Repo.objects.update(polled_at=timezone.now() - repo_sync.REMOTE_POLL)
    assert repo_sync.poll_folders() == [repo.pk]
    tasks.fetch_repo(repo.pk)

    assert scene.drift["state"] == "in_sync"


def test_an_unreadable_repo_makes_drift_unknown_and_resolves_nothing(scene):
    scene.start(live=CONFIG.replace("70", "30"))
    shutil.move(scene.repo.folder, scene.folder / "away")
    tasks.check_configs()

    assert scene.drift["state"] == "unknown" and "cannot be read" in scene.drift["notes"][0]
    [incident] = scene.incidents()

    shutil.move(scene.folder / "away", scene.repo.folder)
    tasks.check_configs()

    assert scene.drift["state"] == "drifted" and scene.incidents() == [incident]


def test_a_commit_that_breaks_or_deletes_the_file_says_so(scene):
    scene.start()
    scene.commit("70", "[70")
    assert scene.drift["state"] == "invalid" and "train.yaml" in scene.drift["notes"][0]

    scene.repo.commit({"train.yaml": None})
    tasks.check_configs()

    assert scene.drift["state"] == "missing" and len(scene.incidents("invalid_config")) == 1


def test_an_idle_sweep_and_the_states_cost_the_same_for_many_runs(scene, django_assert_num_queries):
    scene.start()
    runs = [scene.attach(f"run-{number}") for number in range(4)]
    scene.settle()

    with django_assert_num_queries(7):
        tasks.check_configs()
    scene.commit("70", "30")
    with django_assert_num_queries(2):
        states = drift_status.states(runs)

    assert list(states.values()) == [("drifted", ["max_turns"])] * 4


@pytest.mark.parametrize("change", [lambda s: s.edit("45", "46"), lambda s: s.commit("70", "20")])
def test_an_override_is_shown_and_not_mailed_until_either_value_changes(scene, change):
    scene.start()
    written = CONFIG.replace("70", "45").encode()
    deliberate_overrides.declare(
        scene.config, ["max_turns"], written, actor=scene.admin, reason="a trial"
    )
    scene.edit("70", "45")

    assert scene.changes["max_turns"]["cause"] == "A deliberate override by admin: “a trial”."
    assert not scene.incidents()

    change(scene)

    assert not scene.changes["max_turns"]["override"] and len(scene.incidents()) == 1


def test_the_self_play_incident_is_two_hot_keys(scene, shared_data):
    names = ("repo.yaml", "live.yaml", "tailboard.toml")
    repo, live, rules = ((shared_data / "selfplay" / name).read_text() for name in names)

    scene.start(repo, live=live, rules=rules)

    found = {
        key: (each["repo"], each["live"], each["reload"]) for key, each in scene.changes.items()
    }
    assert found == {"province_supply": ("1", "3", "hot"), "max_turns": ("30", "70", "hot")}


def test_a_key_that_the_trainer_reloaded_is_hot_whatever_the_rules_claim(scene):
    output = scene.folder / "train.log"
    output.write_text("")
    scene.start(CONFIG + "width: 8\n")
    Run.objects.update(output_path=str(output))
    scene.restart()
    scene.edit("width: 8", "width: 16")
    assert scene.changes["width"]["reload"] == "restart"

    output.write_text("Config reload: width 8 → 16\n")
    scene.train(1)
    review_run(scene.run.pk)

    assert scene.changes["width"]["reload"] == rules_of(scene.run).reload_of("width") == "hot"
