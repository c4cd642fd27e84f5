"""A run's push settings survive a split, and its second-person rule holds for its files."""

import os

import pytest

from configsync import sources
from configsync.evidence import processes
from configsync.pushes import approvals, policies
from configsync.pushes.proposals import Intent
from runs.alerts.models import Message
from runs.errors import Forbidden
from runs.models import Run
from tests.support.pushing import (
    LIVE,
    PUSHED,
    Trainer,
    approved,
    set_policy,
    ssh_host,
    user,
    written,
)

pytestmark = pytest.mark.django_db


@pytest.fixture
def guarded(tmp_path):
    trainer = Trainer(tmp_path, name="guarded", rows=[{"avg_turns": 54}] * 5)
    set_policy(trainer.run, second_person=True)
    user("admin", "second-admin")
    return trainer


def another_run(tmp_path, path, **options):
    other = Trainer(tmp_path, name="other", **options)
    sources.remove_config(other.config, actor=user("admin"))
    sources.add_config(other.run, path=str(path), layers=["config.yaml"], actor=user("admin"))
    other.look()
    return other


def link(path, target):
    path.symlink_to(target)
    return path


SPELLINGS = {
    "the same": lambda path: path,
    "dots": lambda path: f"{path.parent}/./../guarded//{path.name}",
    "from home": lambda path: f"~/guarded/{path.name}",
    "a link to the file": lambda path: link(path.with_name("current.yaml"), path.name),
    "a link to its folder": lambda path: (
        link(path.parent.with_name("latest"), "guarded") / path.name
    ),
}


def test_a_split_keeps_the_rule_the_reload_step_and_the_process_pattern(guarded):
    set_policy(guarded.run, second_person=True, command="touch reload.flag")
    processes.set_pattern(guarded.run, r"train\.py", actor=user("admin"))

    later = guarded.split()

    policy = policies.policy_of(later)
    assert (policy.second_person, policies.command_of(policy)) == (True, "touch reload.flag")
    assert processes.pattern_of(later) == r"train\.py"
    assert approvals.request(guarded.config, Intent(), actor=user("admin")).state == "requested"


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_rule_holds_for_another_run_of_the_same_file(guarded, tmp_path, monkeypatch, spelling):
    monkeypatch.setitem(os.environ, "HOME", str(tmp_path))
    other = another_run(tmp_path, SPELLINGS[spelling](guarded.path))

    push = other.push()

    assert (push.state, push.approved_by, guarded.text) == ("requested", None, LIVE)
    [asked] = Message.objects.filter(user__name="second-admin", thread=f"push-{push.pk}")
    assert "awaits your approval" in asked.subject
    with pytest.raises(Forbidden, match="guarded needs a second person"):
        approved(push)

    approvals.approve(push, digest=push.digest, actor=user("admin", "second-admin"))
    assert (written(push).has_landed, guarded.text) == (True, PUSHED)


@pytest.mark.django_db(transaction=True)
def test_the_rule_holds_over_ssh_where_the_guarded_path_is_the_link(tmp_path, sshd):
    host = ssh_host(sshd)
    guarded, other = (Trainer(tmp_path, name=name, host=host) for name in ("guarded", "other"))
    guarded.path.unlink()
    guarded.path.symlink_to(other.path)
    set_policy(guarded.run, second_person=True)

    push = other.push()

    assert (push.state, other.text) == ("requested", LIVE)
    assert "guarded" in push.note


def test_finishing_the_run_does_not_lift_its_rule_but_switching_it_off_does(guarded, tmp_path):
    Run.objects.update(activity="finished")
    push = another_run(tmp_path, SPELLINGS["a link to the file"](guarded.path)).push()
    assert push.state == "requested"

    set_policy(guarded.run, second_person=False)

    assert approved(push).has_landed


def test_the_rule_leaves_other_files_alone(guarded, tmp_path):
    assert Trainer(tmp_path, name="other").push().has_landed


def test_the_pages_name_the_run_whose_rule_applies(guarded, tmp_path, client):
    push = another_run(tmp_path, guarded.path).request("admin")
    client.force_login(user("admin"))

    assert "Request this push" in client.get("/runs/other/push/").text
    for path in (push.get_absolute_url(), "/runs/other/push/settings/"):
        assert "/runs/guarded/push/settings/" in client.get(path).text
