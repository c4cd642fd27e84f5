"""No message says "Resolved" while the problem stands."""

import shutil

import pytest

from configsync import sources, tasks
from configsync.drift import file_patch
from configsync.evidence import processes
from configsync.pushes import approvals
from tests.support import scenes
from tests.support.alerting import later, subjects
from tests.support.pushing import LABELS, PUSHED, Trainer, user, written
from tests.support.scenes import CONFIG

pytestmark = pytest.mark.django_db
scene = scenes.scene

ECHO = "[[evidence]]\nname = 'echo'\nexpect = 'metric[\"cap\"] == config[\"max_turns\"]'\n"


def recoveries():
    """One message can tell of several incidents, so its subject is not enough."""
    sections = [section for message in later(seconds=30) for section in message.sections]
    return [section.title for section in sections if section.resolved]


def test_drift_is_resolved_by_the_commit_and_not_by_applying_the_patch(scene):
    scene.start()
    scene.edit("70", "45")
    assert len(subjects(seconds=30)) == 1

    scene.repo.git("apply", stdin=file_patch.keep_live(scene.config).text)
    tasks.check_configs()

    assert subjects(seconds=30) == []
    [incident] = scene.incidents()
    assert "working tree, but not committed" in " ".join(incident.lines)

    scene.repo.commit({})
    tasks.check_configs()
    assert len(recoveries()) == 1


def recovery_text():
    [message] = later(seconds=30)
    return " ".join(line for section in message.sections for line in section.lines)


def test_the_recovery_after_a_push_says_that_the_trainer_may_not_use_the_value(tmp_path):
    user("admin")
    trainer = Trainer(tmp_path, live=PUSHED.replace("30", "70"), rules=LABELS + ECHO)
    trainer.train(5, cap=70)
    assert subjects(seconds=30) == ["run: Config drift: max_turns"]

    trainer.push()
    trainer.look()

    assert (
        "The config file on the host matches the repo again. "
        "Nothing shows yet that the trainer uses the new value of max_turns."
    ) in recovery_text()


def test_the_recovery_has_no_warning_once_the_metrics_confirm_the_value(tmp_path):
    user("admin")
    trainer = Trainer(tmp_path, live=PUSHED.replace("30", "70"), rules=LABELS + ECHO)
    trainer.train(5, cap=70)
    subjects(seconds=30)

    trainer.push()
    trainer.train(5, cap=30)

    assert trainer.effect("max_turns").state == "confirmed"
    [incident] = trainer.run.incidents.filter(kind="drift")
    assert incident.note == "The config file on the host matches the repo again."


@pytest.fixture
def fixed_by_hand(tmp_path):
    """It logs the drifted `max_turns: 70`, and the file has just been put right."""
    user("admin")
    trainer = Trainer(tmp_path, live=PUSHED.replace("30", "70"), rules="")
    trainer.train(12, max_turns=70)
    subjects(seconds=30)
    trainer.edit(PUSHED)
    assert subjects(seconds=5) == []
    return trainer


def test_the_recovery_waits_for_the_rows_that_confirm_the_value(fixed_by_hand):
    fixed_by_hand.train(2, max_turns=30)

    [message] = later(seconds=5)
    assert message.sections[0].lines[0] == "The config file on the host matches the repo again."


def test_a_fix_that_the_trainer_ignores_sends_the_alarm_and_no_recovery(fixed_by_hand):
    fixed_by_hand.train(5, max_turns=70)

    [message] = later(seconds=10)
    assert "Resolved" not in message.subject and "restart" in " ".join(message.sections[0].lines)
    fixed_by_hand.train(max_turns=70)
    assert recoveries() == []


def test_the_recovery_has_no_warning_when_the_repo_took_the_hosts_value(scene):
    scene.start()
    scene.edit("70", "45")
    subjects(seconds=30)

    scene.commit("70", "45")

    text = recovery_text()
    assert "matches the repo again" in text and "trainer" not in text


def test_fixed_drift_is_resolved_beside_a_key_that_was_always_uncommitted(scene):
    scene.start()
    scene.repo.write({"train.yaml": CONFIG.replace("70", "30")})
    tasks.check_configs()
    scene.edit("70", "30")
    scene.edit("0.001", "0.5")
    subjects(seconds=30)

    scene.edit("0.5", "0.001")

    [recovery] = recoveries()
    assert "lr" in recovery


def test_discarding_an_uncommitted_edit_resolves_nothing(scene):
    scene.start()
    scene.repo.write({"train.yaml": CONFIG.replace("70", "30")})
    tasks.check_configs()
    scene.edit("70", "30")
    assert any("Uncommitted config change" in subject for subject in subjects(minutes=61))

    scene.repo.git("checkout", "train.yaml")
    tasks.check_configs()

    assert subjects(seconds=30) == ["run: Config drift: max_turns"]


def test_an_invalid_file_that_can_no_longer_be_read_is_not_resolved(scene):
    scene.start()
    scene.commit("70", "[70")
    subjects(seconds=30)

    shutil.move(scene.repo.folder, scene.folder / "away")
    tasks.check_configs()

    assert recoveries() == []


@pytest.fixture
def trainer(tmp_path):
    """It keeps `max_turns: 70`, against a push of 30, and that has been mailed."""
    trainer = Trainer(tmp_path, rules=LABELS + ECHO, rows=[{"cap": 70}] * 5)
    trainer.first = trainer.push()
    trainer.train(5, cap=70)
    assert any("contradicted" in subject for subject in subjects(seconds=30))
    return trainer


def test_a_second_push_that_is_ignored_too_resolves_nothing(trainer):
    second = trainer.push(kind="override", values={"max_turns": "20"})
    assert (recoveries(), len(trainer.incidents())) == ([], 1)

    trainer.train(5, cap=70)

    [subject] = subjects(seconds=30)
    assert f"Push {second.pk}" in subject and "Resolved" not in subject
    assert [incident.key for incident in trainer.incidents()] == [str(second.pk)]

    written(approvals.roll_back(second, actor=user("admin")))
    assert recoveries() == []


def test_a_second_push_resolves_the_first_once_the_trainer_takes_it(trainer):
    trainer.push(kind="override", values={"max_turns": "20"})
    assert recoveries() == []

    trainer.train(3, cap=20)

    assert (len(recoveries()), trainer.incidents()) == (1, [])


def test_a_rollback_to_the_value_in_use_resolves_at_once(trainer):
    written(approvals.roll_back(trainer.first, actor=user("admin")))

    assert len(recoveries()) == 1


def test_an_edit_by_hand_over_a_contradicted_push_resolves_nothing(trainer):
    trainer.edit(PUSHED.replace("30", "20"))
    trainer.train(5, cap=70)

    assert recoveries() == []
    assert [incident.kind for incident in trainer.incidents()] == ["evidence"]


def test_a_restart_resolves_nothing_until_rows_show_the_value(tmp_path):
    trainer = Trainer(tmp_path, rules=ECHO, rows=[{"cap": 70}] * 5)
    trainer.push()
    trainer.train(5, cap=70)
    subjects(seconds=30)

    processes.record_restart(trainer.run, actor=user("admin"))
    trainer.look()
    assert recoveries() == []

    trainer.train(5, cap=30)
    assert len(recoveries()) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda trainer: trainer.commit(rules=LABELS),
        lambda trainer: sources.remove_config(trainer.config, actor=user("admin")),
    ],
)
def test_losing_the_evidence_ends_the_incident_without_a_recovery(trainer, change):
    change(trainer)
    trainer.look()

    assert (recoveries(), trainer.incidents()) == ([], [])


def test_a_contradicted_push_takes_over_from_failing_evidence_without_a_recovery(tmp_path):
    user("admin")
    trainer = Trainer(tmp_path, rules=LABELS + ECHO, rows=[{"cap": 50}] * 5)
    assert any("contradicts" in subject for subject in subjects(seconds=30))
    trainer.push()
    trainer.look()
    assert recoveries() == ["Resolved: run: Config drift: supply, max_turns"]

    trainer.train(5, cap=50)

    assert (recoveries(), [incident.kind for incident in trainer.incidents()]) == ([], ["push"])
