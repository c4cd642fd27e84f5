"""A run on real files, with a real repo, for the tests of pushes and evidence."""

import json
from contextlib import closing

from configsync import repo_sync, tasks
from configsync.evidence import queries
from configsync.pushes import approvals, policies
from configsync.pushes.proposals import Intent
from dashboard.queries import evidence
from runs import editing
from runs.alerts.models import Incident
from runs.hosts.models import Host
from runs.models import Run
from tests.support.entry_points import run_periodic_tasks, user, watch
from tests.support.polling import Poller
from tests.support.repos import GitRepo

LIVE = "# tuned by hand\nsupply: 3   # keep low\n\nmax_turns: 70\nwidth: 64\nsaved_at: 1\n"
REPO = "supply: 1\nmax_turns: 30\nwidth: 64\nsaved_at: 1\n"
PUSHED = LIVE.replace("3   #", "1   #").replace("70", "30")
LABELS = 'hot = ["supply", "max_turns"]\nrestart = ["width"]\nignore = ["saved_at"]\n'
CAP = """
[[evidence]]
name = "games end within the cap"
expect = 'metric["avg_turns"] <= config["max_turns"]'
"""


def set_policy(run, **fields):
    defaults = {"second_person": False, "pid_file": "", "signal": "HUP", "command": ""}
    policies.set_policy(run, **(defaults | fields), actor=user("admin"))


def ssh_host(sshd):
    key = " ".join(sshd.host_key.split()[:2])
    return Host.objects.create(name="pod", line=sshd.line, key=key, destination=sshd.line)


class Trainer:
    """Each method that changes a file also lets Tailboard see and judge the change."""

    def __init__(
        self, folder, *, live=LIVE, repo=REPO, rules=LABELS + CAP, rows=(), output=None, **options
    ):
        name, ending = options.get("name", "run"), options.get("ending", "yaml")
        self.folder = folder / name
        self.folder.mkdir()
        self.path, self.repo_path = self.folder / f"config.{ending}", f"config.{ending}"
        self.log, self.output = self.folder / "log.jsonl", self.folder / "out.txt"
        self.step = 0
        self._append(rows)
        self.output.write_text(output or "")
        if live is not None:
            self.path.write_bytes(live.encode())
        self.repo = options.get("shared_repo") or GitRepo(folder / f"{name}-repo")
        self.repo.commit({self.repo_path: repo, "tailboard.toml": rules})

        self._id = watch(
            name,
            self.log,
            host=options.get("host"),
            config="" if live is None else str(self.path),
            output="" if output is None else str(self.output),
            repo=str(self.repo.folder),
            repo_configs=[self.repo_path],
        ).pk
        self.look()

    @property
    def run(self):
        return Run.objects.select_related("host").get(pk=self._id)

    @property
    def config(self):
        return self.run.configs.get()

    @property
    def text(self):
        return self.path.read_bytes().decode()

    @property
    def strays(self):
        """Files in the trainer's folder that it did not put there."""
        return sorted(path.name for path in self.folder.rglob(".*"))

    def look(self, new_rows=()):
        with closing(Poller(self.run.host)) as follower:
            follower.poll()
            # Rows count as live only between two polls, and a config once two reads agree.
            self._append(new_rows)
            follower.poll()
        run_periodic_tasks()

    def train(self, count=1, **values):
        self.write_rows([values] * count)

    def write_rows(self, rows):
        self.look(rows)

    def say(self, *lines):
        with self.output.open("a") as file:
            file.writelines(f"{line}\n" for line in lines)
        self.look()

    def edit(self, text):
        self.path.write_bytes(text.encode())
        self.look()

    def commit(self, text=None, *, rules=None):
        files = {self.repo_path: text, "tailboard.toml": rules}
        self.repo.commit({name: each for name, each in files.items() if each is not None})
        repo_sync.sync_repo(self.run.watch.repo, also=self.run)
        self.look()

    def split(self):
        """The trainer starts again from its first step, and the new run takes this one's place."""
        self.step = 0
        self.train(avg_turns=0)
        self._id = editing.split_off(self.run, "later", actor=user("admin")).pk
        self.look()
        return self.run

    def request(self, role="operator", reason="", **intent):
        return approvals.request(self.config, Intent(**intent), actor=user(role), reason=reason)

    def push(self, **intent):
        """An admin's own click, and the worker's write."""
        return written(self.request("admin", **intent))

    def verdicts(self):
        return [(each["repo"], each["live"]) for each in evidence.of_run(self.run).to_json()]

    def effect(self, key):
        return queries.in_effect(self.run)[key]

    def incidents(self, *kinds):
        wanted = kinds or ("evidence", "push", "rule", "process")
        found = Incident.objects.filter(run=self._id, resolved_at=None, kind__in=wanted)
        return list(found.order_by("id"))

    def _append(self, rows):
        with self.log.open("a") as file:
            for row in rows:
                self.step += 1
                file.write(json.dumps({"step": self.step, **row}) + "\n")


def written(push):
    tasks.write_push(push.pk)
    return again(push)


def approved(push):
    approvals.approve(push, digest=push.digest, actor=user("admin"))
    return written(push)


def again(push):
    return type(push).objects.get(pk=push.pk)
