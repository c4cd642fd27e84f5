"""An armed gate acts alone, and only within what an admin approved."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from configsync import tasks
from configsync.arming import service as arming
from configsync.arming.models import Arming
from configsync.arming.service import Limits
from configsync.gates import queries, service
from configsync.trials import service as trials
from runs.audit.models import AuditEvent
from runs.errors import Conflict, Forbidden, TailboardError
from runs.hosts.models import Host
from tests.support import alerting
from tests.support.pushing import set_policy, user
from tests.support.steering import CLIMB, CONFIG, GATE, LABELS, TRIAL, mail

pytestmark = pytest.mark.django_db

HOLDS = (0.9, 0.9, 0.9)
WIDE = {"bounds": {"level": (1, 9)}, "max_firings": 5}


def level(run):
    return int(run.text.split()[1])


def test_a_curriculum_passes_one_trial_and_reverts_the_next(steered):
    second = GATE.replace("learned", "next").replace("== 1", "== 2").replace("= 2 }", "= 3 }")
    run = steered(GATE + TRIAL + second + TRIAL)
    run.arm()
    run.arm("next", max_firings=3)

    run.score(*HOLDS)
    run.score(*HOLDS)
    assert level(run) == 2
    assert "waits for the trial" in run.gate("next").note
    run.score(0.9)
    assert level(run) == 3
    run.score(0.0, 0.0)
    for _ in range(2):
        run.score(*HOLDS)

    assert (level(run), len(run.pushes)) == (2, 3)
    assert [(each.state, each.arming) for each in queries.of_run(run.run)] == [
        ("done", None),
        ("paused", None),
    ]
    phases, spans = queries.phases_and_trials(run.run)
    assert [(each.number, each.start and each.start.step) for each in phases] == [
        *[(1, None), (2, 15), (3, 19), (2, 21)]
    ]
    assert [each.state for each in spans] == ["passed", "failed"]
    approval = AuditEvent.objects.filter(action="push.approved").earliest("pk")
    assert (approval.actor, approval.detail) == ("", "The gate “learned” was armed by admin.")
    assert len(mail("was made by a gate")) == 2


def test_after_its_last_firing_a_gate_only_asks(steered):
    run = steered(CLIMB)
    run.arm(**WIDE | {"max_firings": 2})

    for _ in range(4):
        run.score(*HOLDS)

    assert (level(run), len(run.pushes), run.pushes[-1].state) == (3, 3, "requested")


def test_a_value_beyond_the_bounds_disarms_the_gate_and_waits_for_a_person(steered):
    run = steered(CLIMB)
    run.arm(**WIDE | {"bounds": {"level": (1, 2)}})

    for _ in range(2):
        run.score(*HOLDS)

    assert (level(run), run.pushes[-1].state, run.gate().arming) == (2, "requested", None)
    assert "is not from 1 to 2" in mail("awaits your approval")[0]


def test_a_gate_waits_out_its_cooldown(steered):
    run = steered(CLIMB)
    run.arm(**WIDE, cooldown_minutes=10)
    for _ in range(2):
        run.score(*HOLDS)
    assert (level(run), len(run.pushes)) == (2, 1)
    assert "cooldown ends in 10 min" in run.gate().note

    Arming.objects.update(fired_at=F("fired_at") - timedelta(minutes=10))
    run.score(0.9)

    assert level(run) == 3


def demote(run):
    type(user("admin")).objects.update(role="operator")


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda run: Arming.objects.update(expires_at=timezone.now()),
        lambda run: run.commit(rules=LABELS + GATE.replace("= 2 }", "= 7 }")),
        lambda run: run.commit(rules=LABELS + GATE + '[aliases]\nlevel = "stage"\n'),
        lambda run: set_policy(run.run, second_person=True),
        lambda run: set_policy(run.run, command="true"),
        lambda run: arming.disarm(Arming.objects.get(), actor=user("operator")),
        demote,
    ],
)
def test_a_gate_only_asks_once_its_approval_is_void(steered, meanwhile):
    run = steered(GATE)
    run.arm()

    meanwhile(run)
    run.score(*HOLDS)

    assert ([push.state for push in run.pushes], run.text) == (["requested"], CONFIG)
    assert Arming.objects.get().state == "ended"


def test_a_comment_an_alert_or_another_gate_does_not_disarm(steered):
    run = steered(GATE)
    run.arm()
    other = GATE.replace("learned", "other").replace("0.8", "5")

    run.commit(rules=f"# note\n{LABELS}{GATE}{other}[[alert]]\nwhen = 'metric[\"score\"] > 5'\n")
    run.score(*HOLDS)

    assert level(run) == 2


def test_the_switch_also_stops_a_last_firing_that_is_not_yet_written(steered):
    run = steered(GATE)
    run.arm()
    run.train(3, score=0.9)
    (push,) = run.pushes
    assert push.state == "approved"

    arming.disarm_all(actor=user("admin"))
    tasks.write_push(push.pk)

    assert (run.pushes[0].state, run.text) == ("cancelled", CONFIG)


def test_under_the_two_person_rule_a_second_admin_must_confirm(steered):
    run = steered(GATE)
    set_policy(run.run, second_person=True)
    pending = run.arm(by="first")
    assert pending.state == "pending"
    assert "it sets `level` to `2`" in mail("The arming of")[0]
    with pytest.raises(Forbidden, match="another admin"):
        arming.confirm(pending, actor=user("admin", "first"))

    arming.confirm(pending, actor=user("admin"))
    run.score(*HOLDS)

    (push,) = run.pushes
    assert (level(run), push.requested_by.name, push.approved_by.name) == (2, "first", "admin")


def test_nothing_fires_on_rows_from_a_sleep_a_backfill_or_a_host_that_is_not_read(steered):
    run = steered(GATE)
    run.arm()
    alerting.sleep(hours=1)
    run._append([{"score": 0.9}] * 5)
    run.look()
    assert (run.gate().streak, run.pushes) == (3, [])
    run.read_unchecked(0.9)

    run.run.logs.update(backfill_path="x")
    tasks.review_due_runs()
    assert "not been read to their end" in run.gate().note
    run.run.logs.update(backfill_path="")
    Host.objects.update(connection="unreachable")
    assert "is not being read" in run.gate().note
    tasks.review_due_runs()
    assert run.pushes == []

    Host.objects.update(connection="connected")
    tasks.review_due_runs()
    assert len(run.pushes) == 1


def test_after_an_inconclusive_trial_an_armed_gate_asks_until_a_person_decides(steered):
    run = steered(CLIMB)
    run.arm(**WIDE)
    push = run.try_out()
    run.score(0.4, 0.4, 0.4, 0.4)

    run.score(*HOLDS)
    assert (level(run), run.pushes[-1].state) == (1, "requested")

    trials.keep(run.pushes[0], actor=user("admin"))
    assert trials.undecided(push.run) is None


def test_the_periodic_task_ends_an_expired_arming_and_says_so(steered):
    steered(GATE).arm()
    Arming.objects.update(expires_at=timezone.now())

    tasks.check_pushes()

    assert "It has expired." in mail("has ended")[0]


def test_arming_is_refused_with_its_cause(steered):
    run = steered(CLIMB)
    digest, limits = run.gate().digest, Limits(**WIDE)

    with pytest.raises(Forbidden):
        service.arm(run.run, "learned", limits, digest=digest, actor=user("operator"))
    with pytest.raises(Conflict, match="has changed"):
        service.arm(run.run, "learned", limits, digest="old", actor=user("admin"))
    with pytest.raises(TailboardError, match="Did you mean learned"):
        service.arm(run.run, "lerned", limits, digest=digest, actor=user("admin"))
    for wrong, cause in [
        ({"bounds": {}}, "give the lowest and the highest value"),
        ({"bounds": {"level": (3, 1)}}, "the lower one first"),
        ({"max_firings": 0}, "from 1 to 100"),
        ({"expires_in_hours": float("inf")}, "30 days"),
        ({"cooldown_minutes": float("nan")}, "cooldown"),
    ]:
        with pytest.raises(TailboardError, match=cause):
            run.arm(**WIDE | wrong)
    run.arm(**WIDE)
    with pytest.raises(Conflict, match="already armed"):
        run.arm(**WIDE)
