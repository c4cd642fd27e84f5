"""What one edit to a large config costs the other logs on its host, and the workers.

python -m benchmarks.large_config
"""

import time
from pathlib import Path

import click

from benchmarks.fleet.stack import Fleet
from benchmarks.speed.workload import wait_for
from benchmarks.workspace import workspace
from tests.stack.smtp import Smtp
from tests.support.repos import GitRepo

_RULES = """
[[evidence]]
name = "games end within the cap"
expect = 'metric["turns"] <= config["max_turns"]'
"""
_ROW_SECONDS = 0.2
_WORKERS = ("follow", "default")


def config_text(megabytes: float) -> str:
    table = "task_{0:05}:\n  weight: 0.{0}\n  split: train\n  shards: {0}\n"
    count = int(megabytes * 1e6 / len(table.format(10_000)))
    return "max_turns: 70\n" + "".join(map(table.format, range(count)))


def _append(logs: list[Path], step: int) -> None:
    for log in logs:
        with log.open("a") as file:
            file.write(f'{{"step": {step}, "turns": 20}}\n')


@click.command()
@click.option("--megabytes", default=1.3, show_default=True)
@click.option("--seconds", default=90, show_default=True, help="How long to watch after the edit.")
def main(megabytes: float, seconds: int) -> None:
    with workspace() as (children, root):
        fleet, config = Fleet(children, root, Smtp()), config_text(megabytes)
        repo, live = GitRepo(root / "repo"), root / "config.yaml"
        repo.commit({"config.yaml": config, "tailboard.toml": _RULES})
        live.write_text(config)
        logs = [root / "large.jsonl", root / "other.jsonl"]
        _append(logs, 0)
        fleet.watch("other", "local", logs[1])
        source = {"repo": str(repo.folder), "repo_configs": ["config.yaml"]}
        fleet.watch("large", "local", logs[0], config=str(live), **source)
        wait_for(lambda: fleet.runs_in_state("in_sync"), "the first verdict", 0.5)

        def cpu_seconds() -> list[float]:
            return [sum(fleet.instance.child(name).cpu_times()[:2]) for name in _WORKERS]

        before, started = cpu_seconds(), time.monotonic()
        live.write_text(config.replace("max_turns: 70", "max_turns: 30"))
        written_at, longest_wait, drift_seconds = [started], 0.0, float("inf")
        while (now := time.monotonic()) < started + seconds:
            _append(logs, len(written_at))
            written_at.append(now)
            if waiting := written_at[fleet.rows()["other"] :]:
                longest_wait = max(longest_wait, now - waiting[0])
            if fleet.runs_in_state("drifted"):
                drift_seconds = min(drift_seconds, now - started)
            time.sleep(_ROW_SECONDS)
        click.echo(f"Longest wait of the other log's rows: {longest_wait:.1f} s")
        click.echo(f"Drift shown after: {drift_seconds:.1f} s")
        for name, first, last in zip(_WORKERS, before, cpu_seconds(), strict=True):
            click.echo(f"CPU of the {name} worker in {seconds} s: {last - first:.1f} s")


if __name__ == "__main__":
    main()
