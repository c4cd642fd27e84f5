import json
from datetime import UTC, datetime, time, timedelta

import pytest
import time_machine
from django.utils import timezone

from configsync.pushes import approvals
from configsync.pushes.proposals import Intent
from dashboard.summary import mailing
from dashboard.summary.contents import summarize
from runs.alerts import delivery, downtime
from runs.alerts.models import Message, Setup
from runs.errors import TailboardError
from runs.models import Run
from runs.trainers.endings import at_budget
from runs.trainers.models import seal
from tests.support import alerting
from tests.support.entry_points import user
from tests.support.factories import make_user
from tests.support.in_process import api, cli  # noqa: F401
from tests.support.rows import add_rows, run_with
from tests.support.scenes import CONFIG, scene  # noqa: F401
from tests.support.steering import steered  # noqa: F401
from tests.support.sweeps import sweep  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.django_db


def ended(name, state, hours_ago, cause="It is over.", **fields):
    run, _ = run_with({"step": [1, 2], "loss": [3, 2]}, name)
    at = timezone.now() - timedelta(hours=hours_ago)
    run.trainers.create(
        state=state, started_at=at, ended_at=at, sealed_cause=seal([cause]), **fields
    )
    is_done = state == "completed"
    Run.objects.filter(pk=run.pk).update(
        activity="finished" if is_done else "stalled", finished_at=at if is_done else None
    )
    return run


def test_a_run_that_reached_its_budget_states_that_budget_once():
    run = ended("done", "completed", 1, at_budget(2).cause)
    Run.objects.filter(pk=run.pk).update(step_budget=2)

    [ending] = summarize(user("admin"), 12).ended

    assert ending.text.endswith("budget of 2 steps. It is at step 2, and its last loss is 2.")


def test_what_ended_in_the_period_is_listed_with_its_cause_and_failures_come_first(api):
    ended("done", "completed", 1)
    ended("old", "crashed", 13)
    ended("oom", "crashed", 2, "CUDA out of memory, token=swordfish1.", summary="out of GPU memory")

    lines = cli("summary", "--since", "12h").stdout.splitlines()

    assert lines[0] == "In the last 12 h, 2 runs ended, 1 with a crash. Nothing waits for you."
    assert lines[lines.index("Ended") :][:3] == [
        "Ended",
        "  oom: The trainer crashed: out of GPU memory. CUDA out of memory, token=••••••. "
        "It is at step 2, and its last loss is 2.",
        "  done: The trainer has completed. It is over. It is at step 2, and its last loss is 2.",
    ]
    found = json.loads(cli("summary", "--since", "1d", "--json").stdout)
    assert [each["name"] for each in found["ended"]] == ["old", "oom", "done"]


def test_an_ending_is_not_passed_off_as_new_or_as_final():
    ended("imported", "completed", 1, host_evidence={"log_time": 86_400})
    ended("restarted", "crashed", 2).trainers.create(started_at=timezone.now())

    restarted, imported = summarize(user("admin"), 12).ended

    assert "last written on 1970-01-02" in imported.text
    assert restarted.text.endswith("The run went on after that.")


def test_the_best_setting_of_a_group_with_news_is_named(api, sweep):
    (best,) = api.summary(group="sweep")["best"]

    assert "val_loss is optim.lr=0.01: 0.20 ± 0.14 (2 runs)" in best["text"]
    with time_machine.travel(timezone.now() + timedelta(hours=13)):
        assert api.summary()["best"] == []


def test_a_request_waits_for_whoever_may_approve_it(api, scene, client):
    scene.start(CONFIG.replace("70", "30"), live=CONFIG)
    operator = make_user("operator")
    push = approvals.request(scene.config, Intent(), actor=operator, reason="<b>Draws</b>")
    client.force_login(operator)

    printed, page = cli("summary").stdout, client.get("/summary/").text

    assert "1 decision waits for you. 1 incident is open." in printed
    assert f"tailboard approve push {push.pk}" in printed
    assert "1 decision waits for someone else" in page and "&lt;b&gt;Draws" in page


def test_a_trial_that_did_not_pass_waits_until_its_change_is_kept(api, steered):
    run = steered()
    push = run.try_out()
    run.score(0.4, 0.4, 0.4, 0.4)

    assert f"tailboard trial {push.pk}" in cli("summary").stdout
    api.post(f"/pushes/{push.pk}/keep")
    assert api.summary()["waiting"] == []


@pytest.mark.parametrize(
    ("after", "at", "expected"),
    [
        ("2027-01-10T06:59", time(8), "2027-01-10T07:00"),
        ("2027-01-10T07:00", time(8), "2027-01-11T07:00"),
        ("2027-03-27T07:00", time(8), "2027-03-28T06:00"),
        # The clocks skip 02:30 on the first of these days, and show it twice on the second.
        ("2027-03-27T01:30", time(2, 30), "2027-03-28T01:30"),
        ("2027-10-31T00:30", time(2, 30), "2027-11-01T01:30"),
    ],
)
def test_each_day_has_one_time_for_the_email_whatever_the_clocks_do(after, at, expected):
    after, expected = (
        datetime.fromisoformat(each).replace(tzinfo=UTC) for each in (after, expected)
    )

    assert mailing.next_time(after, at, "Europe/Paris") == expected


def mailed_at(moment):
    with time_machine.travel(moment):
        Setup.change(awake_at=moment)
        mailing.send_due()
    return list(Message.objects.order_by("pk").values_list("subject", flat=True))


def test_one_email_a_day_covers_the_time_since_the_last_until_it_is_stopped(api):
    cli("summary", "--email-at", "8:00", "--time-zone", "asia/tokyo")
    due = datetime.fromisoformat(api.get("/me/summary-email")["due_at"])
    with time_machine.travel(due):
        ended("first", "crashed", 1)
    second = timedelta(seconds=1)

    assert (due.hour, mailed_at(due - second)) == (23, [])
    first = "Summary: In the last 24 h, 1 run ended, 1 with a crash. Nothing waits for you."
    assert mailed_at(due) == mailed_at(due + second) == [first]
    assert mailed_at(due + timedelta(days=1)) == [first]
    with time_machine.travel(due + timedelta(days=2)):
        ended("second", "completed", 1)
    assert mailed_at(due + timedelta(days=4))[1:] == [
        "Summary: In the last 3 days, 1 run ended. Nothing waits for you."
    ]
    cli("summary", "--no-email")
    alerting.drift(Run.objects.first())
    assert len(mailed_at(due + timedelta(days=5))) == 2


def test_the_email_waits_until_tailboard_has_caught_up_after_a_sleep():
    daily = mailing.subscribe(user("admin"), time(8), "UTC")
    alerting.drift(run_with()[0])
    downtime.record_awake()

    with time_machine.travel(daily.due_at + timedelta(hours=1)):
        mailing.send_due()

    assert not Message.objects.exists()
    assert len(mailed_at(daily.due_at + timedelta(hours=2))) == 1
    assert "run: Config drift: lr" in alerting.text_of(delivery.visible_to(daily.user).get())


def test_the_page_sets_the_email_and_names_what_is_wrong(client):
    client.force_login(admin := user("admin"))

    def send(**fields):
        return client.post("/account/summary-email/", {"at": "07:30", "time_zone": "UTC"} | fields)

    assert "Europe/Paris" in send(time_zone="Europe/Pariss").text
    assert "time of day" in send(at="25:00").text
    assert client.get("/summary/?hours=nan").status_code == 422
    send()
    assert mailing.subscription_of(admin).at == time(7, 30)
    send(stop="")
    assert mailing.subscription_of(admin) is None
    admin.email = ""
    with pytest.raises(TailboardError, match="no email address"):
        mailing.subscribe(admin, time(8), "UTC")


def test_the_best_setting_comes_before_the_endings_and_a_nan_before_the_good_ones(api, sweep):
    ended("fine", "completed", 1)
    add_rows(ended("spoilt", "completed", 1).logs.get(), [{"step": 3, "loss": float("nan")}])

    summary, printed = summarize(user("admin"), 12), cli("summary").stdout

    assert [each.name for each in summary.ended] == ["spoilt", "fine"]
    assert [heading for heading, _ in summary.parts][:2] == ["Best", "Ended"]
    assert printed.index("\nBest\n") < printed.index("\nEnded\n")
