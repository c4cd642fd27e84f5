import pytest
from django.db import transaction

from runs import tasks
from runs.alerts import incident_actions, incidents, subscriptions
from runs.alerts.incidents import Ending, Problem
from runs.alerts.models import Incident, Kind, Message, Notice, Scope
from runs.errors import Conflict, Forbidden, TailboardError
from runs.models import Group, Run
from runs.status import activity
from tests.support.alerting import connect, drift, fix, later, sleep, subjects, text_of
from tests.support.factories import make_run, make_user
from tests.support.rows import add_log, add_rows

OPENED = "run: Config drift: lr"


def test_an_incident_is_told_once_and_resolved_once(run):
    drift(run)
    drift(run)
    assert subjects() == [OPENED]

    drift(run, lines=["lr: repo 0.1, live 0.3"])
    assert subjects() == []
    assert Incident.objects.get().lines == ["lr: repo 0.1, live 0.3"]

    fix(run)
    fix(run)
    assert subjects() == [f"Resolved: {OPENED}"]
    assert subjects(hours=5) == []


def problem(key, **more):
    return Problem(f"Problem {key}", [], "/", key=key, **more)


def open_keys(kind, about):
    return sorted(incident.key for incident in incidents.open_of(kind, about))


def test_a_sync_ends_only_the_incidents_of_its_kind_and_run_that_it_leaves_out(run):
    other = make_run("other")
    for kind, about in ((Kind.RULE, run), (Kind.PUSH, run), (Kind.RULE, other)):
        incidents.sync(kind, about, [problem("a"), problem("b\nc")])
    incidents.sync(Kind.RULE, run.host, [problem("a")])

    incidents.sync(Kind.RULE, run, [problem("b\nc")], Ending("Fixed."))

    ended = Incident.objects.exclude(resolved_at=None).get()
    assert (ended.kind, ended.run, ended.key, ended.note) == (Kind.RULE, run, "a", "Fixed.")
    assert open_keys(Kind.RULE, run.host) == ["a"]


def test_a_detector_says_how_each_incident_ends_or_that_it_stays(run):
    endings = {"fixed": Ending(), "moot": Ending(fixed=False), "unknown": None}
    incidents.sync(Kind.RULE, run, [problem(key) for key in endings])
    subjects()

    incidents.sync(Kind.RULE, run, [], lambda incident: endings[incident.key])

    assert subjects() == ["Resolved: run: Problem fixed"]
    assert open_keys(Kind.RULE, run) == ["unknown"]


def test_a_problem_that_is_already_over_is_sent_and_leaves_nothing_open(run):
    incidents.sync(Kind.RULE, run, [problem("spike", is_over=True)])

    [subject] = subjects()
    assert "Problem spike" in subject
    assert open_keys(Kind.RULE, run) == []


def test_a_recurrence_is_a_new_incident(run):
    first = drift(run)
    fix(run)

    assert drift(run) != first
    assert incidents.open_titles([run, make_run("calm")]) == {run.pk: [first.title]}
    assert incidents.open_total() == 1


def test_an_incident_and_its_notice_roll_back_together(run):
    with pytest.raises(RuntimeError), transaction.atomic():
        drift(run)
        assert Notice.objects.count() == 1
        raise RuntimeError

    assert (Incident.objects.count(), Notice.objects.count()) == (0, 0)


def test_a_further_key_is_told_once_more_and_a_title_told_before_is_not(run):
    drift(run)
    subjects()

    drift(run, "Config drift: lr, seed")
    drift(run, "Config drift: lr, seed")
    assert subjects() == ["run: Config drift: lr, seed"]

    for title in ("Config drift: lr", "Config drift: lr, seed"):
        drift(run, title)
        assert subjects() == []


def test_a_title_that_keeps_changing_is_damped(run):
    told = []
    for number in range(12):
        drift(run, f"Config drift: key{number}")
        told += subjects()

    assert len(told) == 4
    assert subjects(minutes=5) == ["run: Config drift: key11"]


def test_an_incident_that_is_over_at_once_is_still_told_in_one_message(run):
    drift(run)
    fix(run)

    (message,) = later(seconds=5)
    assert "already over" in text_of(message)
    assert later(hours=5) == []


def test_a_delayed_incident_is_told_only_if_it_lasts(run):
    drift(run, delay_seconds=3600)
    assert subjects(minutes=30) == []
    fix(run)
    assert subjects(hours=1) == []

    drift(run, delay_seconds=3600)
    assert subjects(minutes=61) == [OPENED]


def test_incidents_that_open_together_share_a_message(run):
    drift(run)
    drift(make_run("other"), "Config drift: seed")

    assert subjects() == ["run: Config drift: lr | other: Config drift: seed"]


def test_a_shared_subject_names_a_run_only_beside_its_own_incident(run):
    drift(run)
    subjects()
    fix(run)
    for name in "ab":
        drift(make_run(name))
    assert subjects() == ["a, b: Config drift: lr | Resolved: run: Config drift: lr"]

    for name in "cdefg":
        drift(make_run(name), f"Config drift: {name * 40}")
    assert subjects() == ["5 incidents in c, d, e and 2 more"]


def test_flapping_is_damped_but_what_then_lasts_is_told(run):
    told = []
    for _ in range(10):
        drift(run)
        told += later(seconds=20)
        fix(run)
        told += later(seconds=20)

    assert len(told) == 6
    assert "3 times in close succession" in text_of(told[4])
    drift(run)
    assert subjects(minutes=5) == [OPENED]


def test_flapping_is_forgotten_after_a_calm_hour(run):
    for _ in range(5):
        drift(run)
        fix(run)
    subjects(minutes=61)

    drift(run)
    assert subjects() == [OPENED]


def test_a_group_gets_one_digest_and_a_limited_number_of_them(admin, run):
    group = Group.objects.create(name="sweep", host=run.host, spec={})
    members = [make_run(f"seed-{number}", group=group) for number in range(40)]
    for member in members[:15]:
        drift(member)
    assert subjects(seconds=10) == []
    for member in members[15:30]:
        drift(member)

    (digest,) = later(seconds=10)
    assert digest.subject == "sweep (30 runs): Config drift: lr"
    assert all(f"{member.name}:" in text_of(digest) for member in members[:30])

    told = []
    for member in members[30:]:
        drift(member)
        told += subjects(seconds=30)
    assert len(told) == 2
    assert subjects(minutes=15) == ["sweep (8 runs): Config drift: lr"]


def test_reminders_count_the_steps_lost_until_acknowledged(admin, run):
    log = add_log(run, [{"step": 100, "loss": 1}])
    incident = drift(run, since_step=100)
    subjects()
    add_rows(log, [{"step": 2600, "loss": 1}])

    assert subjects(hours=3) == []
    (reminder,) = later(hours=1)
    assert reminder.subject == f"Still open: {OPENED}"
    assert "has seen this problem for 4 h, since " in text_of(reminder)
    assert "since step 100: 2,500 steps so far." in text_of(reminder)

    incident_actions.acknowledge(incident, actor=admin)
    assert subjects(hours=9) == []
    fix(run)
    assert subjects() == [f"Resolved: {OPENED}"]
    with pytest.raises(Conflict):
        incident_actions.acknowledge(incident, actor=admin)


def test_reminders_do_not_pile_up_behind_an_unsent_message(run):
    drift(run)

    assert [len(later(hours=5)) for _ in range(3)] == [1, 0, 0]


def test_reminders_can_be_turned_off_and_on(admin, run):
    drift(run)
    subjects()

    incident_actions.set_reminder_hours(0, actor=admin)
    assert subjects(hours=9) == []
    incident_actions.set_reminder_hours(1, actor=admin)
    assert subjects(hours=1) == [f"Still open: {OPENED}"]


def test_a_silenced_incident_reminds_again_when_the_silence_ends(admin, run):
    incident = drift(run)
    subjects()

    incident_actions.silence(incident, 8, actor=admin)
    assert subjects(hours=7) == []
    assert subjects(hours=1) == [f"Still open: {OPENED}"]


def test_a_silenced_run_tells_only_of_what_outlasts_the_silence(admin, run):
    incident_actions.silence_run(run, 1, actor=admin)
    drift(run, "Config drift: brief")
    assert subjects() == []
    fix(run)
    drift(run)

    assert subjects(minutes=50) == []
    assert subjects(minutes=11) == [OPENED]


@pytest.mark.parametrize("hours", [-1, float("nan"), float("inf"), 1e30])
def test_a_silence_of_no_sensible_length_is_refused(admin, run, hours):
    with pytest.raises(TailboardError, match="between 0 and"):
        incident_actions.silence_run(run, hours, actor=admin)


def test_operators_handle_only_their_own_runs(run):
    operator = make_user("operator")
    own = drift(make_run("own", owner=operator))

    incident_actions.acknowledge(own, actor=operator)
    assert own.state == "acknowledged"
    with pytest.raises(Forbidden):
        incident_actions.silence(drift(run), 1, actor=operator)
    with pytest.raises(Forbidden):
        incident_actions.silence_run(run, 1, actor=operator)


def test_a_finished_or_archived_run_has_no_incidents_and_mails_no_false_recovery(admin, run):
    archived = make_run("archived")
    drift(run)
    drift(archived)
    subjects()
    stale_copy = Run.objects.get(pk=run.pk)

    activity.finish(run, admin)
    Run.objects.filter(pk=archived.pk).update(archived=True)

    assert drift(stale_copy) is None
    assert subjects(hours=5) == []
    assert incidents.open_total() == 0


def test_admins_get_all_alerts_and_others_those_of_their_runs(admin, run):
    operator, _ = make_user("operator"), make_user("viewer")
    drift(run)
    drift(make_run("own", owner=operator))

    told = {message.user.name: message.subject for message in later(seconds=5)}

    assert told == {"admin": "own, run: Config drift: lr", "operator": "own: Config drift: lr"}


def test_each_user_chooses_runs_and_kinds(admin, run):
    follower, picky = make_user("viewer"), make_user("operator")
    subscriptions.choose_run(admin, run, False)
    subscriptions.choose_run(follower, run, True)
    subscriptions.choose(picky, scope=Scope.ALL, kinds=[Kind.STALLED])

    drift(run)

    assert [message.user for message in later(seconds=5)] == [follower]


def test_after_sleep_there_is_one_summary_of_what_holds_now(run):
    other = make_run("other")
    drift(run)
    subjects()

    sleep(hours=9)
    assert _sweep_without_time_passing() == []
    connect(run.host)
    drift(other, "Config drift: seed")
    assert later(seconds=8) == []

    (summary,) = later(seconds=10)
    assert "asleep or stopped for 9 h" in text_of(summary)
    assert "Still open: run" in text_of(summary)
    assert "other: Config drift: seed" in text_of(summary)
    fix(run)
    assert "asleep" not in text_of(later(seconds=5)[0])


def test_text_that_postgres_cannot_hold_is_kept_as_text(run):
    incident = drift(run, "a\0b\ud800c", lines=["x" * 100_000] * 500, key="\0" * 9000)

    assert incident.title == "a b c"
    assert len(text_of(later(seconds=5)[0])) < 70_000


def _sweep_without_time_passing():
    tasks.detect_and_enqueue()
    return list(Message.objects.filter(sent_at=None))
