"""The runs' side: a repo, and for each run a live config and a log that gains a row a second."""

import random
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from benchmarks.speed.workload import METRICS

_CONFIG = "".join(f"setting_{index:02}: {index}\n" for index in range(40))
_RULES = f"""
hot = ["max_turns"]

[[evidence]]
name = "within the cap"
expect = 'metric["{METRICS[0]}"] <= config["max_turns"]'
"""


@dataclass(slots=True)
class Trainer:
    name: str
    host: str
    folder: Path
    # When each row was written, by `time.monotonic`.
    written_at: list[float] = field(default_factory=list)

    @property
    def log(self) -> Path:
        return self.folder / "metrics.jsonl"

    @property
    def config(self) -> Path:
        return self.folder / "config.yaml"

    def row(self, step: int) -> dict[str, float]:
        chance = random.Random(f"{self.name} {step}")
        return {"step": step} | {metric: chance.random() for metric in METRICS}

    def write_row(self) -> None:
        line = orjson.dumps(self.row(len(self.written_at)), option=orjson.OPT_APPEND_NEWLINE)
        with self.log.open("ab") as log:
            self.written_at.append(time.monotonic())
            log.write(line)

    def write_config(self, *, drifted: bool) -> None:
        self.config.write_text(f"{_CONFIG}max_turns: {70 if drifted else 30}\n")


def make_repo(folder: Path, *, evidence: bool) -> Path:
    folder.mkdir()
    Trainer("", "", folder).write_config(drifted=False)
    if evidence:
        (folder / "tailboard.toml").write_text(_RULES)
    author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.test"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Config", "--no-gpg-sign"]):
        subprocess.run(["git", *author, *arguments], cwd=folder, check=True)
    return folder


def make_trainer(name: str, host: str, folder: Path) -> Trainer:
    trainer = Trainer(name, host, folder / name)
    trainer.folder.mkdir()
    trainer.write_config(drifted=False)
    trainer.write_row()
    return trainer


@contextmanager
def training(trainers: Sequence[Trainer]) -> Iterator[None]:
    """Each writes once a second, at a moment drawn afresh, so that none keeps time with a poll."""
    stopped = threading.Event()

    def write() -> None:
        chance = random.Random(0)
        second = time.monotonic()
        while True:
            for offset, index in sorted((chance.random(), at) for at in range(len(trainers))):
                if stopped.wait(second + offset - time.monotonic()):
                    return
                trainers[index].write_row()
            second += 1

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        stopped.set()
        writer.join()
