"""What the demo finds on its "pod": a clone of a project, and runs that were started in it."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from dashboard.demo.selfplay.train import Trainer
from dashboard.local.supervisor import Program
from runs.errors import TailboardError

_PROJECT = Path(__file__).with_name("project")
_CODE = Path(__file__).with_name("selfplay")
_WARM_UP_ITERATIONS = 20

_OTHER_LIVE_RUNS: dict[str, dict[str, float]] = {
    "baseline": {"games": 6, "seed": 5},
    "cooling": {"games": 6, "cooling_iterations": 30},
    "curriculum": {"province_supply": 1, "max_turns": 50, "learning_rate": 30.0},
}

# Small enough to be trained while the demo starts.
_SHORT = {"games": 6, "num_iterations": 60}
EARLIER_RUNS: dict[str, dict[str, float]] = {
    "sweep-lr-3": _SHORT | {"learning_rate": 3.0},
    "sweep-lr-10": _SHORT | {"learning_rate": 10.0},
    "sweep-lr-30": _SHORT | {"learning_rate": 30.0},
    "resumed": _SHORT | {"seed": 1},
    "spike": _SHORT | {"seed": 2, "learning_rate": 3.0},
    "diverged": _SHORT | {"seed": 3, "learning_rate": 3.0},
    "csv-log": _SHORT | {"seed": 4},
}


@dataclass(frozen=True, slots=True)
class Experiment:
    name: str
    clone: Path
    folder: Path
    log: Path
    repo: Path

    @property
    def repo_config(self) -> str:
        return f"configs/{self.name}.yaml"

    @property
    def config(self) -> Path:
        return self.clone / self.repo_config

    @property
    def rules(self) -> str:
        """Its own rules file in the repo, if it has one."""
        name = f"{self.name}.toml"
        return name if (self.repo / name).exists() else ""

    def trainer(self) -> Trainer:
        return Trainer(self.config, self.folder, self.log.name)


@dataclass(frozen=True, slots=True)
class DemoHost:
    root: Path

    @property
    def repo(self) -> Path:
        return self.root / "repo"

    @property
    def workspace(self) -> Path:
        return self.root / "workspace"

    @property
    def ssh_config(self) -> str:
        """SFTP starts in the workspace, as on a pod, and not in the user's own home folder."""
        start = str(self.workspace).replace("%", "%%")
        return f'Subsystem sftp internal-sftp -d "{start}"'

    def make_repo(self) -> None:
        """Make the repo, and the pod's clone of it."""
        ignore = shutil.ignore_patterns("__pycache__")
        for source, target in ((_PROJECT, self.repo), (_CODE, self.repo / _CODE.name)):
            shutil.copytree(source, target, ignore=ignore, copy_function=shutil.copyfile)
        (self.repo / ".gitignore").write_text("/runs/\n__pycache__/\n")
        for name, values in (_OTHER_LIVE_RUNS | EARLIER_RUNS).items():
            config = self.repo / "configs" / f"{name}.yaml"
            shutil.copyfile(self.repo / "configs" / "selfplay.yaml", config)
            _edit(config, **values)
        self._git("init")
        self._commit("Add the self-play trainer and its configs")
        self._git("clone", str(self.repo), str(self.workspace))

    def begin_incident(self) -> Experiment:
        """Start a run, then commit a change to its config that the pod never pulls."""
        run = self.experiment("selfplay")
        run.trainer().train(until=_WARM_UP_ITERATIONS)
        _edit(self.repo / run.repo_config, province_supply=1, max_turns=30)
        self._commit("Shorten the games: one province, 30 turns")
        return run

    def begin_curriculum(self) -> Experiment:
        """Train a run until shortly before its first gate holds."""
        run = self.experiment("curriculum")
        run.trainer().train(until=_WARM_UP_ITERATIONS)
        return run

    def train_earlier_run(self, name: str) -> Experiment:
        """Train one of `EARLIER_RUNS` to its end, with the mishap that it is named for."""
        run = self.experiment(name, "metrics.csv" if name == "csv-log" else "losses.jsonl")
        trainer = run.trainer()
        if name == "resumed":
            trainer.train(until=35)
            trainer = run.trainer()
        elif name in ("spike", "diverged"):
            trainer.train(until=30)
            # For one iteration every game is a draw, at a mistyped penalty.
            _edit(run.config, max_turns=4, draw_penalty=3 if name == "spike" else ".nan")
            trainer.train(until=31)
            shutil.copyfile(self.repo / run.repo_config, run.config)
        trainer.train()
        return run

    def experiment(self, name: str, log_name: str = "losses.jsonl") -> Experiment:
        folder = self.workspace / "runs" / name
        folder.mkdir(parents=True)
        return Experiment(name, self.workspace, folder, folder / log_name, self.repo)

    def _commit(self, subject: str) -> None:
        self._git("add", ".")
        self._git("commit", "--message", subject)

    def _git(self, *arguments: str) -> None:
        # The user's own settings could demand a signature, or run hooks.
        variables = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
        settings = ["user.name=operator", "user.email=operator@example.test"]
        settings += ["init.defaultBranch=main"]
        command = ["git", *(word for one in settings for word in ("-c", one)), *arguments]
        try:
            subprocess.run(command, cwd=self.repo, env=variables, capture_output=True, check=True)
        except FileNotFoundError as error:
            raise TailboardError("The demo needs git: install it.") from error


def trainer_program(run: Experiment) -> Program:
    """It is started as a researcher would start it, and nothing restarts it after a crash."""
    flags = ["--config", run.repo_config, "--out", str(run.folder.relative_to(run.clone))]
    return Program(
        f"The demo's trainer {run.name}",
        [sys.executable, "-m", "selfplay.train", *flags],
        log=run.folder / "train.log",
        is_ready=(run.folder / "heartbeat.json").exists,
        prepare=lambda: (run.folder / "heartbeat.json").unlink(missing_ok=True),
        popen_options={"cwd": run.clone, "env": os.environ | {"PYTHONSAFEPATH": ""}},
        is_restarted=False,
    )


def _edit(config: Path, **values: float | str) -> None:
    text = config.read_text()
    for key, value in values.items():
        text = re.sub(rf"(?m)^( *{key}: )\S+", rf"\g<1>{value}", text)
    config.write_text(text)
