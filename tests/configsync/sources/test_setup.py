import pytest

from configsync import rule_editing, sources, tasks
from configsync.comparison.secrets import MASK
from configsync.models import Repo, Watch
from configsync.reporting import drift_status
from configsync.snapshots.sides import current, rules_of
from configsync.sources import setup
from runs import creating
from runs.errors import Conflict, Forbidden, TailboardError
from runs.hosts import grants
from runs.hosts.models import Host
from runs.models import Group
from runs.spec import WatchSpec
from tests.support import scenes
from tests.support.factories import make_run, make_user
from tests.support.scenes import CONFIG

scene = scenes.scene


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"ref": "nope"}, "no branch, tag or commit named 'nope'"),
        ({"repo_configs": ["b.yaml"]}, "no file b.yaml at HEAD. Did you mean configs/b.yaml"),
        ({"repo_configs": ["new.yaml"]}, "Commit it, or follow the working tree"),
        ({"repo_configs": ["broken.yaml"]}, r"broken.yaml.*line \d"),
        ({"repo_configs": ["empty.yaml"]}, "empty"),
        ({"rules": "absent.toml"}, "no rules file absent.toml"),
        ({"rules": "typo.toml"}, "ignroe.*ignore"),
        ({"config": "/work/config.pickle"}, "config.pickle"),
        ({"repo": ""}, "needs --repo"),
        ({"ref": "main", "worktree": True}, "not both"),
    ],
)
def test_a_mistake_is_refused_at_once_with_its_cause(scene, spec, cause):
    files = {"train.yaml": CONFIG, "configs/b.yaml": CONFIG, "broken.yaml": "a: [1\nb: 2\n"}
    scene.repo.commit(files | {"empty.yaml": "", "typo.toml": 'ignroe = ["a"]\n'})
    scene.repo.write({"new.yaml": CONFIG})

    with pytest.raises(TailboardError, match=cause):
        scene.attach(**spec)

    assert not Watch.objects.exists() and not Repo.objects.exists()


def test_a_repo_can_give_rules_alone(scene):
    scene.repo.commit({"rules/mine.toml": 'hot = ["lr"]\n'})

    run = scene.attach(config="", repo_configs=[], rules="rules/mine.toml")

    assert rules_of(run).reload_of("lr") == "hot"
    assert scene.drift["state"] == "unwatched"


def test_with_no_live_config_the_repo_side_is_there_for_evidence(scene):
    scene.start(config=CONFIG)
    run = scene.attach("blind", config="")

    sides = current(run.configs.get())

    assert sides.live is None and sides.repo.for_expressions()["max_turns"] == 70
    assert drift_status.drift_json(run)["state"] == "unwatched"


def test_with_no_repo_the_live_config_still_has_a_history(scene):
    scene.start(repo="", repo_configs=[])
    scene.edit("70", "30")

    assert scene.drift["state"] == "unwatched"
    assert [each.changed_keys for each in scene.config.snapshots.all()] == [[], ["max_turns"]]


@pytest.fixture
def operator(scene):
    made = make_user("operator")
    grants.grant(made, Host.objects.local(), str(scene.folder), actor=scene.admin)
    return made


def test_an_operator_may_use_only_a_repo_that_an_admin_has(scene, operator):
    scene.repo.commit({"train.yaml": CONFIG})

    with pytest.raises(Forbidden, match="Only an admin"):
        scene.attach("early", actor=operator)
    scene.attach()

    assert scene.attach("later", actor=operator).watch.repo == scene.run.watch.repo


def test_an_operator_cannot_read_what_was_never_committed(scene, operator):
    scene.start()
    scene.repo.write({"private.yaml": "wallet: 1\n"})

    with pytest.raises(Forbidden, match="not committed"):
        scene.attach("own", actor=operator, worktree=True, repo_configs=["private.yaml"])


def test_a_patterns_spec_is_checked_and_loses_its_credentials(scene):
    scene.repo.commit({"train.yaml": CONFIG})
    url = f"file://me:hunter2@{scene.repo.folder}"

    checked = setup.check(WatchSpec(["*"], repo=url, repo_configs=["train.yaml"]), scene.admin)

    assert checked.repo == scene.repo.url
    with pytest.raises(TailboardError, match=r"no file other\.yaml"):
        setup.check(WatchSpec(["*"], repo=url, repo_configs=["other.yaml"]), scene.admin)


def test_a_groups_runs_keep_their_own_commits_and_share_rules(scene):
    group = Group.objects.create(name="sweep", host=Host.objects.local(), spec={})
    scene.start(pin=True)
    group.runs.add(scene.run)
    rule_editing.label_key(scene.run, "ignore", "seed", actor=scene.admin)
    scene.commit("70", "30")
    spec = WatchSpec([str(scene.log)], pin=True, **scene.files)
    new = creating.prepare(group.host, spec, actor=scene.admin, granted={}, group=group)
    [later] = creating.store({"later": new})
    scene.commit('["width"]', '["lr"]', name="tailboard.toml")
    scene.settle()

    assert drift_status.states([scene.run, later]) == {
        scene.run.pk: ("in_sync", []),
        later.pk: ("drifted", ["max_turns"]),
    }
    for rules in map(rules_of, (scene.run, later)):
        assert rules.ignores("seed") and rules.reload_of("lr") == "restart"


def test_a_pinned_run_ignores_later_commits_until_it_follows_again(scene):
    scene.start()
    sources.pin(scene.run, actor=scene.admin)
    scene.commit("70", "30")
    assert scene.drift["state"] == "in_sync"

    sources.follow(scene.run, ref="main", actor=scene.admin)

    assert list(scene.changes) == ["max_turns"]


def test_pinning_to_the_commit_that_was_deployed_ends_the_drift(scene):
    scene.start()
    scene.commit("70", "30")

    sources.pin(scene.run, commit="HEAD~1", actor=scene.admin)

    assert scene.drift["state"] == "in_sync" and not scene.incidents()


def test_uncommitted_edits_cannot_be_pinned(scene):
    scene.start(worktree=True)
    scene.repo.write({"train.yaml": "max_turns: 1\n"})
    tasks.check_configs()

    with pytest.raises(Conflict, match="uncommitted"):
        sources.pin(scene.run, actor=scene.admin)


def test_a_run_watches_several_files_and_has_the_worst_of_their_states(scene):
    scene.start()
    scene.repo.commit({"eval/base.toml": "games = 8\nseed = 1\n", "eval/own.toml": "games = 16\n"})
    (live := scene.folder / "eval.json").write_text('{"games": 8, "seed": 1}')
    second = {"path": str(live), "layers": ["eval/base.toml", "eval/own.toml"]}

    added = sources.add_config(scene.run, **second, actor=scene.admin)
    scene.settle()

    assert [(each["key"], each["config"]) for each in scene.drift["changes"]] == [
        ("games", added.pk)
    ]
    assert scene.drift["compared"] == 5
    assert "eval.json" in scene.incidents()[0].lines[0]
    with pytest.raises(Conflict, match="already watches"):
        sources.add_config(scene.run, **second, actor=scene.admin)

    sources.remove_config(added, actor=scene.admin)

    assert scene.drift["state"] == "in_sync" and not scene.incidents()


def test_an_operator_adds_files_only_to_their_own_runs_in_granted_folders(scene, operator):
    scene.start()
    own = scene.attach("own", actor=operator)
    other = {"path": str(scene.folder.parent / "other.yaml"), "layers": [], "actor": operator}

    with pytest.raises(Forbidden, match="operator who owns"):
        sources.add_config(scene.run, **other)
    with pytest.raises(Forbidden, match="granted"):
        sources.add_config(own, **other)


def test_a_run_that_is_split_off_watches_the_same_with_a_history_of_its_own(scene):
    scene.start()
    rule_editing.label_key(scene.run, "secret", "lr", actor=scene.admin)
    scene.edit("0.001", "0.5")

    setup.copy(scene.run, later := make_run("later"), scene.admin)
    scene.commit("70", "30")
    scene.settle()

    shown = {each["key"]: each["live"] for each in drift_status.drift_json(later)["changes"]}
    assert shown == {"max_turns": "70", "lr": MASK}
    assert later.configs.get().snapshots.filter(side="live").count() == 1
