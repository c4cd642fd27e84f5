"""A run on the local host with a git repo, followed by the real watchers one poll at a time."""

import json

import pytest

from configsync import tasks
from configsync.reporting import drift_status
from runs.alerts.models import Incident
from runs.hosts.models import Host
from runs.models import Run
from tests.support.entry_points import user, watch
from tests.support.polling import Poller
from tests.support.repos import GitRepo

CONFIG = "# Self-play\nmax_turns: 70\nprovince_supply: 3\nlr: 0.001\n"
RULES = 'hot = ["max_turns", "province_supply"]\nrestart = ["width"]\n'


class Scene:
    def __init__(self, folder):
        self.folder = folder
        self.repo = GitRepo(folder / "repo")
        self.live = folder / "live.yaml"
        self.log = folder / "metrics.jsonl"
        self.admin = user("admin")
        self.step = 0
        self.follower = None

    def start(self, config=CONFIG, *, live=None, rules=RULES, **spec):
        """Commits the config, watches the run from step 10, and returns after its first verdict."""
        self.repo.commit({"train.yaml": config, "tailboard.toml": rules}, "Add the config")
        self.live.write_text(live or config)
        self.train(10, poll=False)
        self.attach(**spec)
        self.settle()

    def attach(self, name="run", *, actor=None, **spec):
        return watch(name, self.log, actor=actor, **self.files | spec)

    @property
    def files(self):
        repo = str(self.repo.folder)
        return {"config": str(self.live), "repo": repo, "repo_configs": ["train.yaml"]}

    @property
    def run(self):
        return Run.objects.get(name="run")

    @property
    def config(self):
        return self.run.configs.first()

    @property
    def drift(self):
        return drift_status.drift_json(self.run)

    @property
    def changes(self):
        return {change["key"]: change for change in self.drift["changes"]}

    def incidents(self, kind="drift"):
        return list(Incident.objects.filter(kind=kind, resolved_at=None))

    def poll(self, times=1):
        self.follower = self.follower or Poller(Host.objects.local())
        for _ in range(times):
            self.follower.poll()

    def restart(self):
        """The next poll is made by another worker."""
        self.follower.close()
        self.follower = None

    def settle(self):
        self.poll(2)
        tasks.check_configs()

    def train(self, steps, *, poll=True, **metrics):
        with self.log.open("a") as log:
            for _ in range(steps):
                self.step += 1
                log.write(json.dumps({"step": self.step, "loss": 0.5, **metrics}) + "\n")
        if poll:
            self.poll()

    def edit(self, old, new):
        assert old in self.live.read_text()
        self.live.write_text(self.live.read_text().replace(old, new))
        self.settle()

    def commit(self, old, new, subject="Change the config", name="train.yaml"):
        text = (self.repo.folder / name).read_text()
        assert old in text
        commit = self.repo.commit({name: text.replace(old, new)}, subject)
        tasks.check_configs()
        return commit


@pytest.fixture
def scene(db, tmp_path, settings, caplog):
    settings.DATA_DIR = tmp_path / "data"
    made = Scene(tmp_path)
    yield made
    if made.follower:
        made.follower.close()
    # The follower and the sweep log a fault and go on.
    assert not [each.message for each in caplog.get_records("call") if each.levelname == "ERROR"]
