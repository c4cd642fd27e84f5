"""A value that Tailboard wrote is never blamed on the host."""

import pytest

from configsync import sources
from configsync.comparison.secrets import MASK
from configsync.pushes import approvals
from configsync.pushes.models import Push
from configsync.reporting import drift_status
from runs.hosts.models import Host
from tests.support.alerting import later
from tests.support.pushing import LABELS, PUSHED, REPO, Trainer, again, user, written

pytestmark = pytest.mark.django_db


@pytest.fixture
def trainer(tmp_path):
    return Trainer(tmp_path, live=REPO, rules=LABELS, rows=[{"avg_turns": 1}] * 5)


def override(trainer, value, reason=""):
    push = trainer.push(kind="override", values={"supply": str(value)}, reason=reason)
    trainer.look()
    return push


def roll_back(trainer, push):
    rollback = written(approvals.roll_back(push, actor=user("admin")))
    trainer.look()
    return rollback


def drift_of(trainer, key="supply"):
    return next(
        each for each in drift_status.drift_json(trainer.run)["changes"] if each["key"] == key
    )


def test_a_rollback_returns_to_the_earlier_override(trainer):
    override(trainer, 2, "first trial")

    rollback = roll_back(trainer, override(trainer, 3, "second trial"))

    drift = drift_of(trainer)
    assert (drift["live"], drift["cause"]) == (
        "2",
        "A deliberate override by admin: “first trial”.",
    )
    roll_back(trainer, rollback)
    assert drift_of(trainer)["cause"] == "A deliberate override by admin: “second trial”."
    assert (later(minutes=2), trainer.incidents("drift")) == ([], [])


def test_a_rollback_of_the_repos_values_returns_to_the_override(trainer):
    override(trainer, 2)

    roll_back(trainer, trainer.push())

    assert drift_of(trainer)["override"]


def test_an_override_that_a_commit_has_ended_does_not_return(trainer):
    override(trainer, 2)
    push = override(trainer, 3)
    trainer.commit(REPO.replace("supply: 1", "supply: 9"))

    rollback = roll_back(trainer, push)

    drift = drift_of(trainer)
    assert not drift["override"]
    assert f"Push {rollback.pk}" in drift["cause"] and "host changed" not in drift["cause"]


def test_a_rollback_to_drifted_values_is_drift_that_names_the_rollback(tmp_path, client):
    trainer = Trainer(tmp_path)

    rollback = roll_back(trainer, trainer.push())

    drift = drift_of(trainer)
    assert (drift["mover"], drift["push"]) == ("push", rollback.pk)
    assert drift["cause"] == f"Push {rollback.pk}, a rollback by admin, wrote the host's value."
    assert drift["cause"] in " ".join(trainer.incidents("drift")[0].lines)
    client.force_login(user("admin"))
    assert "Revert the host" not in client.get("/runs/run/drift/panel/").text


def test_a_commit_after_an_override_blames_the_repo_alone(trainer):
    push = override(trainer, 2)

    trainer.commit(REPO.replace("supply: 1", "supply: 9"))

    drift = drift_of(trainer)
    assert drift["mover"] == "repo"
    assert drift["cause"].startswith(
        f"Push {push.pk}, an override by admin, wrote the host's value, and the repo changed in"
    )


def test_a_later_edit_on_the_host_is_the_hosts_even_to_the_same_value(trainer):
    override(trainer, 2)

    for value in (5, 2):
        trainer.edit(REPO.replace("supply: 1", f"supply: {value}"))
        assert drift_of(trainer)["cause"] == "The file on the host changed."


def test_a_restore_does_not_take_the_blame_for_an_earlier_edit(trainer):
    trainer.edit(REPO.replace("supply: 1", "supply: 5"))
    trainer.path.unlink()
    trainer.look()

    trainer.push(kind="restore")

    assert drift_of(trainer)["cause"] == "The file on the host changed."


def test_another_run_of_the_same_file_names_the_push(trainer, tmp_path):
    other = Trainer(tmp_path, name="other", live=REPO, rules=LABELS)
    sources.remove_config(other.config, actor=user("admin"))
    sources.add_config(
        other.run, path=str(trainer.path), layers=["config.yaml"], actor=user("admin")
    )
    other.look()

    push = override(trainer, 2)
    assert drift_of(other)["cause"].startswith(f"Push {push.pk} to run, an override by admin,")

    trainer.edit(REPO.replace("supply: 1", "supply: 5"))
    assert drift_of(other)["cause"] == "The file on the host changed."


def test_a_push_through_another_name_of_the_host_is_not_called_an_edit(trainer):
    push = override(trainer, 2)
    alias = Host.objects.create(name="alias", line="ssh alias", destination="alias")
    Push.objects.filter(pk=push.pk).update(host=alias)
    trainer.config.overrides.all().delete()

    assert drift_of(trainer)["cause"] == "The file on the host changed."


def test_an_override_is_still_deliberate_after_a_split(trainer):
    override(trainer, 2, "a trial")

    trainer.split()

    assert drift_of(trainer)["cause"] == "A deliberate override by admin: “a trial”."


def test_a_pushs_changes_hold_the_repos_own_value(trainer):
    override(trainer, 2)

    [change] = override(trainer, 3).changes
    [added] = trainer.request(kind="override", values={"extra": "1"}).changes

    assert [change[name] for name in ("old", "new", "repo", "repo_value")] == ["2", "3", "3", "1"]
    assert added["repo_value"] is None


def test_the_repos_own_value_is_masked_once_the_key_is_secret(tmp_path):
    trainer = Trainer(tmp_path, live=PUSHED, rules=LABELS)
    before = override(trainer, 2)

    trainer.commit(rules=LABELS + 'secret = ["supply"]\n')

    for push in (again(before), override(trainer, 3)):
        assert push.changes[0]["repo_value"] == MASK
