"""What the demo finds on its "pod": a project in git, and runs that were started from it."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from dashboard.demo.trainer import Trainer
from dashboard.local.children import PYTHON, Program
from runs.errors import TailboardError

_PROJECT = Path(__file__).with_name("project")
_WARM_UP_ITERATIONS = 20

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
    folder: Path
    log: Path
    repo: Path

    @property
    def repo_config(self) -> str:
        return f"configs/{self.name}.yaml"


@dataclass(frozen=True, slots=True)
class DemoHost:
    root: Path

    @property
    def repo(self) -> Path:
        return self.root / "repo"

    @property
    def workspace(self) -> Path:
        return self.root / "workspace"

    def make_repo(self) -> None:
        shutil.copytree(_PROJECT, self.repo, copy_function=shutil.copyfile)
        for name, values in EARLIER_RUNS.items():
            config = self.repo / "configs" / f"{name}.yaml"
            shutil.copyfile(self.repo / "configs" / "selfplay.yaml", config)
            _edit(config, **values)
        self._git("init")
        self._commit("Add the self-play configs")

    def begin_incident(self) -> Experiment:
        """Start a run, then commit a change to its config that is never synced."""
        run = self._deploy("selfplay")
        Trainer(run.folder).train(until=_WARM_UP_ITERATIONS)
        _edit(self.repo / run.repo_config, province_supply=1, max_turns=30)
        self._commit("Shorten the games: one province, 30 turns")
        return run

    def train_earlier_run(self, name: str) -> Experiment:
        """Train one of `EARLIER_RUNS` to its end, with the mishap that it is named for."""
        run = self._deploy(name, "metrics.csv" if name == "csv-log" else "losses.jsonl")
        config = run.folder / "config.yaml"
        trainer = Trainer(run.folder, run.log.name)
        if name == "resumed":
            trainer.train(until=35)
            trainer = Trainer(run.folder)
        elif name in ("spike", "diverged"):
            trainer.train(until=30)
            # For one iteration every game is a draw, at a mistyped penalty.
            _edit(config, max_turns=4, draw_penalty=3 if name == "spike" else ".nan")
            trainer.train(until=31)
            shutil.copyfile(self.repo / run.repo_config, config)
        trainer.train()
        return run

    def _deploy(self, name: str, log_name: str = "losses.jsonl") -> Experiment:
        folder = self.workspace / name
        run = Experiment(name, folder, folder / log_name, self.repo)
        folder.mkdir(parents=True)
        shutil.copyfile(self.repo / run.repo_config, folder / "config.yaml")
        return run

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
    return Program("The demo's trainer", [*PYTHON, "-m", "dashboard.demo.trainer", run.folder])


def _edit(config: Path, **values: float | str) -> None:
    text = config.read_text()
    for key, value in values.items():
        text = re.sub(rf"(?m)^( *{key}: )\S+", rf"\g<1>{value}", text)
    config.write_text(text)
