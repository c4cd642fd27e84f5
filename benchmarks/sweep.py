"""How long it takes to make the runs of a large sweep from a pattern, and to print their status.

python -m benchmarks.sweep
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from benchmarks.fleet.stack import Fleet
from benchmarks.fleet.trainers import make_repo, make_trainer
from benchmarks.speed.workload import wait_for
from benchmarks.workspace import workspace
from tests.stack.smtp import Smtp

_DRIFTED_EVERY = 10


def _write_sweep(folder: Path, runs: int) -> None:
    folder.mkdir()
    for number in range(runs):
        trainer = make_trainer(f"run-{number:04}", "local", folder)
        trainer.write_config(drifted=number % _DRIFTED_EVERY == 0)


def _report(fleet: Fleet, measure: str, work: Callable[[], object]) -> None:
    started = time.monotonic()
    with fleet.metered() as usage:
        work()
    seconds = time.monotonic() - started
    click.echo(f"{measure}: {seconds:.1f} s, with {usage.all_cores * seconds:.1f} s of server CPU")


def _is_quiet(fleet: Fleet) -> bool:
    unreviewed = """SELECT FROM configsync_watch LEFT JOIN evidence_review USING (run_id)
                    WHERE reviewed_at IS NULL OR reviewed_at > now() - interval '5 s'"""
    return not (fleet.runs_in_state("unknown") or fleet.database.execute(unreviewed).rowcount)


@click.command()
@click.option("--runs", default=1000, show_default=True)
@click.option("--configs/--no-configs", default=True, help="Compare each run's config with a repo.")
def main(runs: int, configs: bool) -> None:
    with workspace() as (children, root):
        fleet = Fleet(children, root, Smtp())
        _write_sweep(root / "sweep", runs)
        options = ["--host", "local", "--log", str(root / "sweep/*/metrics.jsonl")]
        if configs:
            repo = str(make_repo(root / "repo", evidence=False))
            options += ["--config", "config.yaml", "--repo", repo, "--repo-config", "config.yaml"]
        watch = partial(fleet.instance.cli, "watch", "sweep", *options)
        _report(fleet, f"Making {runs:,} runs", watch)
        if len(fleet.rows()) != runs:
            raise click.ClickException(f"Only {len(fleet.rows()):,} runs were made.")
        wait_for(lambda: all(fleet.rows().values()) and _is_quiet(fleet), "the first reads", 1)
        for flags in ([], ["--json"], ["--strict"]):
            status = partial(fleet.instance.cli, "status", *flags, check=False)
            _report(fleet, " ".join(["tailboard status", *flags]), status)


if __name__ == "__main__":
    main()
