"""A run with gates, on real files, for the tests of gates, trials and arming."""

from contextlib import closing

import pytest

from configsync import pipeline, tasks
from configsync.arming.service import Limits
from configsync.comparison.gates import read_trial
from configsync.gates import queries, service
from configsync.pushes.models import Push
from runs.alerts.models import Message
from tests.support import alerting
from tests.support.polling import Poller
from tests.support.pushing import Trainer, user

CONFIG = "level: 1\nlr: 0.1\nwidth: 64\n"
LABELS = 'hot = ["level", "lr"]\nrestart = ["width"]\n'
GATE = """
[[gate]]
name = "learned"
when = 'config["level"] == 1 and metric["score"] > 0.8'
rows = 3
set = { level = 2 }
"""
CLIMB = """
[[gate]]
name = "learned"
when = 'metric["score"] > 0.8'
rows = 3
compute = { level = 'config["level"] + 1' }
"""
TRIAL = """
[gate.trial]
rows = 4
succeed = 'mean(metric["score"], 2) > 0.5'
abort = [{ when = 'metric["score"] < 0.1', rows = 2 }]
revert = true
"""
TABLE = {
    "rows": 4,
    "succeed": 'mean(metric["score"], 2) > 0.5',
    "abort": [{"when": 'metric["score"] < 0.1', "rows": 2}],
    "revert": True,
}


class Steered(Trainer):
    def __init__(self, folder, rules="", **options):
        options = {"live": CONFIG, "repo": CONFIG, "rows": [{"score": 0.4}] * 12, **options}
        super().__init__(folder, rules=LABELS + rules, **options)

    def score(self, *values):
        """Log these scores, and let the worker write what is then approved."""
        self.write_rows([{"score": value} for value in values])
        self.write_approved()

    def read_unchecked(self, *scores):
        """Log these scores, and let Tailboard read them without checking a gate or a trial yet."""
        with closing(Poller(self.run.host)) as follower:
            follower.poll()
            self._append([{"score": score} for score in scores])
            follower.poll()
        pipeline.review_run(self.run.pk)

    def write_approved(self):
        if approved := list(Push.objects.filter(state="approved").values_list("pk", flat=True)):
            for number in approved:
                tasks.write_push(number)
            tasks.review_due_runs()

    def try_out(self, table=TABLE, role="admin", **intent):
        """Request a push with a trial: by default, of `lr: 0.5`."""
        intent = intent or {"kind": "override", "values": {"lr": "0.5"}}
        push = self.request(role, trial=read_trial(table), **intent)
        self.write_approved()
        return push

    def arm(self, name="learned", by="admin", **limits):
        limits = Limits(**{"cooldown_minutes": 0, **limits})
        digest = self.gate(name).digest
        return service.arm(self.run, name, limits, digest=digest, actor=user("admin", by))

    def gate(self, name="learned"):
        return next(each for each in queries.of_run(self.run) if each.name == name)

    @property
    def pushes(self):
        return list(self.run.pushes.order_by("pk"))

    @property
    def trial(self):
        return [push.trial for push in self.pushes if hasattr(push, "trial")][-1]


def mail(words):
    """The texts of the admin's messages whose subjects hold these words."""
    found = Message.objects.filter(subject__contains=words, user__name="admin").order_by("pk")
    return [alerting.text_of(message) for message in found]


@pytest.fixture
def steered(tmp_path, caplog):
    yield lambda *arguments, **options: Steered(tmp_path, *arguments, **options)
    # The periodic task logs a fault and goes on.
    assert not [each.message for each in caplog.get_records("call") if each.levelname == "ERROR"]
