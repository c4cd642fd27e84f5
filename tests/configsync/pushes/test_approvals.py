import re
from datetime import timedelta

import pytest
from django.db.models import F

from configsync import tasks
from configsync.comparison.plan import Moved
from configsync.models import ConfigFile
from configsync.pushes import approvals, bulk, queries
from configsync.pushes.models import Push
from configsync.pushes.proposals import Intent, propose
from configsync.reporting import chart_markers, drift_status
from runs.alerts.models import Message
from runs.errors import Conflict, Forbidden, TailboardError
from runs.models import Run
from tests.support.alerting import later, text_of
from tests.support.pushing import (
    LABELS,
    LIVE,
    PUSHED,
    REPO,
    Trainer,
    again,
    approved,
    set_policy,
    user,
    written,
)

pytestmark = pytest.mark.django_db


@pytest.fixture
def trainer(tmp_path):
    user("admin")
    return Trainer(tmp_path, rows=[{"avg_turns": 54}] * 5)


def mail(name):
    return list(Message.objects.filter(user__name=name, thread__startswith="push-").order_by("id"))


def test_a_request_is_mailed_approved_written_and_marked(trainer):
    push = written(trainer.request(reason="never synced"))

    assert (push.state, trainer.text, queries.waiting_count()) == ("requested", LIVE, 1)
    [asked] = mail("admin")
    assert "max_turns: 70 → 30 (no restart needed)" in text_of(asked)
    assert "operator asks for this push: “never synced”." in text_of(asked)

    push = approved(push)

    assert (push.state, trainer.text, trainer.strays) == ("written", PUSHED, [])
    assert drift_status.drift_json(trainer.run)["state"] == "in_sync"
    [marker] = chart_markers.markers(trainer.run)
    assert (marker.id, marker.position.step) == (f"push-{push.pk}", 5)
    assert [(event.action, event.actor) for event in queries.timeline(push)] == [
        ("push.requested", "operator"),
        ("push.approved", "admin"),
        ("push.writing", ""),
        ("push.written", ""),
    ]


def test_each_role_stops_where_it_should(trainer):
    with pytest.raises(Forbidden):
        trainer.request("viewer")
    push = trainer.request()
    with pytest.raises(Forbidden):
        approvals.approve(push, digest=push.digest, actor=user("operator"))
    with pytest.raises(Forbidden):
        approvals.reject(push, reason="no", actor=user("operator"))
    with pytest.raises(Forbidden):
        approvals.cancel(push, actor=user("operator", "another-operator"))

    assert again(push).state == "requested"


def test_an_approval_needs_the_digest_and_counts_once(trainer):
    push = trainer.request()
    with pytest.raises(Conflict, match="digest differs"):
        approvals.approve(push, digest="0" * 64, actor=user("admin"))
    stale_copy = again(push)
    approved(push)
    inode = trainer.path.stat().st_ino

    with pytest.raises(Conflict, match="it has already been written"):
        approvals.approve(stale_copy, digest=push.digest, actor=user("admin"))
    written(push)

    assert trainer.path.stat().st_ino == inode


def test_a_click_on_an_outdated_preview_requests_nothing(trainer):
    seen = propose(trainer.config, Intent()).digest
    trainer.commit(REPO.replace("30", "5"))

    with pytest.raises(Conflict, match="after the preview"):
        approvals.request(trainer.config, Intent(), actor=user("admin"), digest=seen)


@pytest.mark.parametrize(
    ("meanwhile", "why"),
    [
        (
            lambda t: t.repo.commit({"config.yaml": REPO.replace("30", "70")}),
            "`max_turns` is now 70 in the repo, and was 30",
        ),
        (
            lambda t: t.path.write_text(LIVE.replace("70", "50")),
            "`max_turns` is now 50 on the host, and was 70",
        ),
        (lambda t: t.path.write_text("max_turns: [\n"), "config.yaml"),
        (lambda t: t.repo.commit({"tailboard.toml": LABELS}), "rules changed"),
        (lambda t: set_policy(t.run, command="true"), "reload step changed"),
        (lambda t: ConfigFile.objects.update(path=f"{t.path}.yaml"), "another config path"),
        (lambda t: Run.objects.update(activity="finished"), "finished"),
        (lambda t: t.config.delete(), "no longer watches"),
    ],
)
def test_a_push_whose_terms_changed_is_stale_and_its_requester_is_told(trainer, meanwhile, why):
    push = trainer.request()
    approvals.approve(push, digest=push.digest, actor=user("admin"))
    meanwhile(trainer)
    before = trainer.text

    push = written(push)

    assert (push.state, trainer.text, trainer.strays) == ("stale", before, [])
    assert why in push.note
    [told] = mail("operator")
    assert "is out of date and was not written" in told.subject
    assert why in text_of(told)


def test_an_edited_value_voids_its_approval(trainer):
    push = trainer.request("admin", kind="override", values={"max_turns": "40"})
    other = Intent("override", values={"max_turns": "1"})
    Push.objects.update(sealed_intent=other.seal())

    assert (written(push).state, trainer.text) == ("stale", LIVE)


def test_other_edits_neither_make_a_push_stale_nor_are_lost(trainer):
    push = trainer.request()
    trainer.path.write_text(LIVE.replace("saved_at: 1", "saved_at: 2") + "# a note\n")
    trainer.repo.commit({"config.yaml": REPO.replace("64", "128")})

    assert approved(push).state == "written"
    assert trainer.text == PUSHED.replace("saved_at: 1", "saved_at: 2") + "# a note\n"


def test_only_the_chosen_keys_go(trainer):
    trainer.push(keys=["max_turns"])

    assert trainer.text == LIVE.replace("70", "30")


@pytest.mark.parametrize(
    ("intent", "why"),
    [
        ({"keys": []}, "no key was chosen"),
        ({"keys": ["width"]}, "nothing to push"),
        ({"keys": ["max_turn"]}, "max_turns"),
        ({"keys": ["saved_at"]}, "ignored"),
        ({"kind": "restore"}, "needs no restoring"),
    ],
)
def test_a_push_that_cannot_be_made_says_why(trainer, intent, why):
    with pytest.raises(TailboardError, match=why):
        trainer.request(**intent)


def test_a_push_that_would_break_a_validate_rule_is_refused(trainer):
    rule = "[[validate]]\nname = 'long games'\nrequire = 'config[\"max_turns\"] > 40'\n"
    trainer.commit(rules=LABELS + rule)

    with pytest.raises(TailboardError, match="long games"):
        trainer.request()


def test_adding_a_key_warns_and_removing_one_takes_pruning(tmp_path):
    trainer = Trainer(tmp_path, live="a: 1\nold: true\n", repo="a: 1\nnew: 2\n", rules="")

    push = trainer.push()
    assert "may be older" in push.warnings[0]
    assert trainer.text == "a: 1\nold: true\nnew: 2\n"

    trainer.push(prune=True)
    assert trainer.text == "a: 1\nnew: 2\n"


def test_moved_keys_go_with_the_whole_file_which_keeps_ignored_values(tmp_path):
    live = "batch_size: 128\nsaved_at: 9\n"
    repo = "# new layout\ntrain:\n  batch_size: 128\nsaved_at: 0\n"
    trainer = Trainer(tmp_path, live=live, repo=repo, rules=LABELS)
    with pytest.raises(Moved):
        trainer.request()

    push = trainer.push(kind="file")
    assert trainer.text == repo.replace("saved_at: 0", "saved_at: 9")

    written(approvals.roll_back(push, actor=user("admin")))
    assert trainer.text == live


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("")])
def test_a_lost_config_is_restored_from_its_last_snapshot(trainer, damage):
    damage(trainer.path)
    trainer.look()
    with pytest.raises(TailboardError, match="Restore the file"):
        trainer.request()

    push = trainer.push(kind="restore")

    assert (push.has_landed, trainer.text) == (True, LIVE)
    with pytest.raises(TailboardError, match="no valid values before"):
        approvals.roll_back(push, actor=user("admin"))


def test_a_restore_does_not_overwrite_a_file_that_came_back(trainer):
    trainer.path.unlink()
    trainer.look()
    push = trainer.request(kind="restore")
    trainer.path.write_text("max_turns: 5\n")

    assert (approved(push).state, trainer.text) == ("stale", "max_turns: 5\n")


def test_an_override_is_written_and_not_mailed_as_drift(tmp_path):
    user("admin")
    trainer = Trainer(tmp_path, live=REPO)

    approved(trainer.request(kind="override", values={"max_turns": "45"}, reason="a trial"))
    trainer.look()

    assert "max_turns: 45" in trainer.text
    assert trainer.config.overrides.get().reason == "a trial"
    assert not [message for message in later(minutes=2) if "drift" in message.subject.lower()]
    assert trainer.request().warnings == ["This undoes the deliberate override of `max_turns`."]


def test_a_rollback_returns_the_old_values_whatever_the_repo_holds(trainer):
    trainer.commit(REPO + "added: 1\n")
    push = trainer.push()
    trainer.commit("max_turns: 1\n")

    rollback = approvals.roll_back(push, actor=user("operator"))
    assert (rollback.state, rollback.rolls_back) == ("requested", push)
    approved(rollback)

    assert trainer.text == LIVE
    with pytest.raises(TailboardError, match="nothing to push"):
        approvals.roll_back(push, actor=user("admin"))


def test_a_rejection_needs_a_reason_which_reaches_the_requester(trainer):
    push = trainer.request()
    with pytest.raises(TailboardError, match="Give a reason"):
        approvals.reject(push, reason=" ", actor=user("admin"))

    approvals.reject(push, reason="Wait for\0 the eval.", actor=user("admin"))

    assert re.search(r"admin gave this reason: Wait for.* the eval\.", text_of(mail("operator")[0]))
    with pytest.raises(Conflict):
        approved(push)
    with pytest.raises(TailboardError, match=r"was rejected\. Only a push that was written"):
        approvals.roll_back(push, actor=user("admin"))


def test_the_history_names_the_push_that_changed_the_file(trainer, client):
    push = written(trainer.request("admin"))
    client.force_login(user("admin"))

    page = client.get("/runs/run/history/").text

    assert f"Push {push.pk}</a> wrote the host's file" in page


def test_a_push_cancelled_after_its_approval_is_not_written(trainer):
    push = trainer.request("admin")
    approvals.cancel(push, actor=user("admin"))

    assert (written(push).state, trainer.text) == ("cancelled", LIVE)


def test_requests_and_approvals_lapse(trainer):
    forgotten, late, fresh = trainer.request(), trainer.request("admin"), trainer.request()
    Push.objects.filter(pk=forgotten.pk).update(
        requested_at=F("requested_at") - timedelta(hours=25)
    )
    Push.objects.filter(pk=late.pk).update(approved_at=F("approved_at") - timedelta(minutes=16))

    written(late)
    tasks.check_pushes()

    assert [again(push).state for push in (forgotten, late, fresh)] == [
        "expired",
        "expired",
        "requested",
    ]
    assert trainer.text == LIVE


def test_a_second_person_must_approve_where_the_run_demands_one(trainer):
    set_policy(trainer.run, second_person=True)
    second = user("admin", "second-admin")

    push = trainer.push()
    assert (push.state, len(mail("second-admin")), mail("admin")) == ("requested", 1, [])
    with pytest.raises(Forbidden, match="second person"):
        approved(push)

    approvals.approve(push, digest=push.digest, actor=second)
    assert written(push).state == "written"


def test_one_action_pushes_to_every_drifted_run_of_the_repo_file(trainer, tmp_path):
    def sibling(name, **options):
        return Trainer(tmp_path, name=name, shared_repo=trainer.repo, **options)

    drifted, ended = sibling("drifted"), sibling("ended")
    sibling("in-sync", live=REPO)
    sibling("moved", live="game:\n  max_turns: 30\n")
    stranger = Trainer(tmp_path, name="stranger")
    Run.objects.filter(name="ended").update(activity="finished")

    results = bulk.push_all(trainer.config, actor=user("admin"))

    assert [(each.config.run.name, bool(each.push)) for each in results] == [
        ("drifted", True),
        ("moved", False),
        ("run", True),
    ]
    assert "has moved" in results[1].refusal
    for result in (results[0], results[2]):
        written(result.push)
    assert [each.text for each in (trainer, drifted, ended, stranger)] == [
        PUSHED,
        PUSHED,
        LIVE,
        LIVE,
    ]


@pytest.mark.parametrize("ending", ["approved", "rejected", "cancelled"])
def test_an_unsent_request_for_approval_is_dropped_once_the_push_no_longer_waits(trainer, ending):
    user("admin", "reached")
    push, other = trainer.request(keys=["supply"]), trainer.request(keys=["max_turns"])
    Message.objects.filter(user__name="reached").update(sent_at=push.requested_at)

    if ending == "approved":
        approved(push)
    elif ending == "rejected":
        approvals.reject(push, reason="Not now", actor=user("admin"))
    else:
        approvals.cancel(push, actor=user("operator"))

    assert [each.subject for each in mail("admin")] == [
        f"Push {other.pk} to run awaits your approval"
    ]
    assert len(mail("reached")) == 2
    assert len(mail("operator")) == (ending == "rejected")
