"""The demo's trainer. It knows nothing of Tailboard: it reads a config and writes logs.

Usage: python -m selfplay.train --config FILE --out FOLDER
"""

import argparse
import csv
import json
import random
import time
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml

from . import game
from .agent import Agent, Decision

_CHECKPOINT_EVERY = 20
_CHECKPOINTS_KEPT = 30
_SECONDS_PER_ITERATION = 1.0


class Trainer:
    """Writes in `folder`, and starts from the last checkpoint there if it has one."""

    def __init__(self, config_path: Path, folder: Path, log_name: str = "losses.jsonl") -> None:
        self.config_path = config_path
        self.folder = folder
        self.log = folder / log_name
        self._config_text = config_path.read_text()
        self.config = _flatten(yaml.safe_load(self._config_text))
        self.iteration, self.agent = 0, Agent()
        if checkpoints := self._checkpoints():
            saved = json.loads(checkpoints[-1].read_text())
            self.iteration, self.agent = saved["iteration"], Agent(**saved["agent"])
            self._print(f"Resumed from the checkpoint of iteration {self.iteration}")
        self._dice = random.Random(self.config["seed"] + self.iteration * 1000)

    def train(self, until: int | None = None, seconds_per_iteration: float = 0) -> None:
        while self.iteration < (until or self.config["training.num_iterations"]):
            time.sleep(seconds_per_iteration)
            self._reload()
            self.iteration += 1
            self._record({"iteration": self.iteration, **self._play_and_learn()})

    def _reload(self) -> None:
        try:
            text = self.config_path.read_text()
            if text == self._config_text:
                return
            self._config_text = text
            found = _flatten(yaml.safe_load(text))
        except (OSError, ValueError, AttributeError, yaml.YAMLError):
            self._print("Cannot read the config; keeping the old values")
            return
        changed = {
            key: new
            for key, new in found.items()
            if _is_hot(key) and type(new) in (int, float) and new != self.config.get(key, new)
        }
        if changed:
            changes = (f"{key} {self.config[key]} → {new}" for key, new in changed.items())
            self._print(f"Config reload: {', '.join(changes)}")
            self.config |= changed

    def _play_and_learn(self) -> dict[str, Any]:
        played: list[tuple[Decision, float]] = []
        games = [self._play(played) for _ in range(max(int(self.config["selfplay.games"]), 1))]
        losses = self.agent.learn(
            played, self.config["training.learning_rate"], self.config["training.value_rate"]
        )
        players = [player for _, pair in games for player in pair]
        bought = [purchase for player in players for purchase in player.purchases]
        timing = {card: [turn for turn, got in bought if got == card] for card in game.COSTS}
        return {
            **{name: round(loss, 4) for name, loss in losses.items()},
            "draw_rate": round(fmean(a.provinces == b.provinces for _, (a, b) in games), 3),
            "avg_provinces": round(fmean(player.provinces for player in players), 2),
            "avg_turns": round(fmean(turns for turns, _ in games), 1),
            "buy_timing": {card: round(fmean(turns), 1) for card, turns in timing.items() if turns},
        }

    def _play(self, played: list[tuple[Decision, float]]) -> tuple[int, list[game.Player]]:
        """One game of the agent against itself, whose decisions are added to `played`."""
        decisions: list[Decision] = []
        temperature = self.config["selfplay.temperature"]
        if cooling_iterations := self.config["training.cooling_iterations"]:
            # This reaches zero, which is the bug that crashes the demo's run `cooling`.
            temperature *= 1 - self.iteration / cooling_iterations

        def choose(turn: int, cards: list[str]) -> str:
            decisions.append(self.agent.decide(turn, cards, temperature, self._dice))
            return decisions[-1].card

        pair = [game.Player(choose), game.Player(choose)]
        turns = game.play(
            pair, self.config["province_supply"], self.config["max_turns"], self._dice
        )
        lead = pair[0].provinces - pair[1].provinces
        for turn, decision in enumerate(decisions):
            won = (lead > 0) == (turn % 2 == 0)
            played.append((decision, (1 if won else -1) if lead else -self.config["draw_penalty"]))
        return turns, pair

    def _record(self, row: dict[str, Any]) -> None:
        with self.log.open("a", newline="") as log:
            if self.log.suffix == ".csv":
                columns = [name for name in row if name != "buy_timing"]
                table = csv.DictWriter(log, columns, extrasaction="ignore")
                if log.tell() == 0:
                    table.writeheader()
                table.writerow(row)
            else:
                log.write(json.dumps(row) + "\n")
        self._print(f"Iteration {self.iteration}: loss {row['total']}, {row['avg_turns']} turns")
        beat = {"iteration": self.iteration, "timestamp": time.time()}
        (self.folder / "heartbeat.json").write_text(json.dumps(beat))
        if self.iteration % _CHECKPOINT_EVERY == 0:
            saved = {"iteration": self.iteration, "agent": asdict(self.agent)}
            (self.folder / f"checkpoint-{self.iteration}.json").write_text(json.dumps(saved))
            for old in self._checkpoints()[:-_CHECKPOINTS_KEPT]:
                old.unlink()

    def _checkpoints(self) -> list[Path]:
        """Oldest first."""
        found = self.folder.glob("checkpoint-*.json")
        return sorted(found, key=lambda path: int(path.stem.removeprefix("checkpoint-")))

    def _print(self, line: str) -> None:
        with (self.folder / "train.log").open("a", encoding="utf-8") as output:
            print(line, file=output)


def _is_hot(key: str) -> bool:
    return key != "seed" and not key.startswith("training.")


def _flatten(config: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in config.items():
        inner = value if isinstance(value, dict) else {}
        flat |= {f"{name}.{key}": item for key, item in inner.items()} or {name: value}
    return flat


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--config", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    Trainer(arguments.config, arguments.out).train(seconds_per_iteration=_SECONDS_PER_ITERATION)
