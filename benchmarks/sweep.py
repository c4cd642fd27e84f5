"""How long it takes to make the runs of a large sweep from a pattern, and to print their status.

python -m benchmarks.sweep
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from benchmarks.fleet.stack import Fleet
from benchmarks.fleet.trainers import Trainer, make_repo, make_trainer, training
from benchmarks.speed.workload import wait_for
from benchmarks.workspace import workspace
from tests.stack.smtp import Smtp

_DRIFTED_EVERY = 10
_LIVE_SECONDS = 10


def _write_sweep(folder: Path, runs: int) -> list[Trainer]:
    folder.mkdir()
    trainers = [make_trainer(f"run-{number:04}", "local", folder) for number in range(runs)]
    for trainer in trainers[::_DRIFTED_EVERY]:
        trainer.write_config(drifted=True)
    return trainers


def _report(fleet: Fleet, measure: str, work: Callable[[], object]) -> None:
    started = time.monotonic()
    with fleet.metered() as usage:
        work()
    seconds = time.monotonic() - started
    click.echo(f"{measure}: {seconds:.1f} s, with {usage.all_cores * seconds:.1f} s of server CPU")


def _wait_for_reads(fleet: Fleet, trainers: list[Trainer]) -> None:
    written = {trainer.name: len(trainer.written_at) for trainer in trainers}
    wait_for(lambda: fleet.rows() == written and not fleet.runs_in_state("unknown"), "reads", 1)


def _train(fleet: Fleet, trainers: list[Trainer]) -> None:
    worker = fleet.instance.child("default")
    with training(trainers):
        before = sum(worker.cpu_times()[:4])
        time.sleep(_LIVE_SECONDS)
        cores = (sum(worker.cpu_times()[:4]) - before) / _LIVE_SECONDS
    click.echo(f"The default worker, while each run gains a row a second: {cores:.2f} cores")


@click.command()
@click.option("--runs", default=1000, show_default=True)
@click.option("--configs/--no-configs", default=True, help="Compare each run's config with a repo.")
def main(runs: int, configs: bool) -> None:
    with workspace() as (children, root):
        fleet = Fleet(children, root, Smtp())
        trainers = _write_sweep(root / "sweep", runs)
        options = ["--host", "local", "--log", str(root / "sweep/*/metrics.jsonl")]
        if configs:
            repo = str(make_repo(root / "repo", evidence=False))
            options += ["--config", "config.yaml", "--repo", repo, "--repo-config", "config.yaml"]
        watch = partial(fleet.instance.cli, "watch", "sweep", *options)
        _report(fleet, f"Making {runs:,} runs", watch)
        if len(fleet.rows()) != runs:
            raise click.ClickException(f"Only {len(fleet.rows()):,} runs were made.")
        status = partial(fleet.instance.cli, "status", check=False)
        _report(fleet, "Reading them all", partial(_wait_for_reads, fleet, trainers))
        _report(fleet, "The first status, which makes the reviews that are still due", status)
        _train(fleet, trainers)
        _wait_for_reads(fleet, trainers)
        for flags in ([], ["--json"], ["--strict"]):
            _report(fleet, " ".join(["tailboard status", *flags]), partial(status, *flags))


if __name__ == "__main__":
    main()
