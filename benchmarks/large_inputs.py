"""Four things that are slow when they are large: a diff, a push, a listing and a new step key.

python -m benchmarks.large_inputs [diff] [push] [picker] [step-key]
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from benchmarks.delay import delayed
from benchmarks.fleet.stack import Fleet
from benchmarks.large_config import config_text
from benchmarks.speed.workload import wait_for
from benchmarks.workspace import workspace
from tests.stack.smtp import Smtp
from tests.stack.sshd import Sshd
from tests.support.repos import GitRepo

_KEYS, _FILES, _ROWS = 5000, 50_000, 1_000_000


@contextmanager
def _timed(fleet: Fleet, measure: str) -> Iterator[None]:
    """The CPU time is that of the instance, and of the commands that ended meanwhile."""
    started, before = time.monotonic(), sum(os.times()[2:4])
    with fleet.metered() as usage:
        yield
    seconds = time.monotonic() - started
    cpu = usage.all_cores * seconds + sum(os.times()[2:4]) - before
    click.echo(f"{measure}: {seconds:.1f} s, with {cpu:.1f} s of CPU time")


def _diff(fleet: Fleet, root: Path) -> None:
    config, files = config_text(4.15), [root / "repo.yaml", root / "live.yaml"]
    files[0].write_text(config)
    files[1].write_text(config.replace("max_turns: 70", "max_turns: 30"))
    with _timed(fleet, f"A diff of {len(config) / 2**20:.1f} MiB of YAML"):
        assert fleet.instance.cli("diff", *files, check=False).returncode == 1


def _push(fleet: Fleet, root: Path) -> None:
    repo, live, log = GitRepo(root / "repo"), root / "config.yaml", root / "pushed.jsonl"
    wanted = "".join(f"key_{number}: {number}\n" for number in range(_KEYS))
    repo.commit({"config.yaml": wanted})
    live.write_text(wanted.replace(": ", ": 1"))
    log.write_text('{"step": 1, "loss": 2}\n')
    source = {"repo": str(repo.folder), "repo_configs": ["config.yaml"]}
    fleet.watch("pushed", "local", log, config=str(live), **source)
    reported = "SELECT FROM alerts_incident, evidence_review WHERE reviewed_at IS NOT NULL"
    wait_for(lambda: fleet.database.execute(reported).rowcount, "the drift", 0.5)
    with _timed(fleet, f"A push of {_KEYS:,} changed keys, until the file is written"):
        fleet.instance.api.post("/runs/pushed/pushes", json={}).raise_for_status()
        wait_for(lambda: live.read_text() == wanted, "the write", 0.05)
    wait_for(lambda: fleet.runs_in_state("in_sync"), "the drift's end", 0.5)


def _picker(fleet: Fleet, root: Path) -> None:
    (folder := root / "samples").mkdir()
    for number in range(_FILES):
        (folder / f"sample_{number:06}.png").touch()
    sshd = Sshd(fleet.children, root / "sshd")
    with delayed([sshd.port], round_trip_seconds=0.05) as (far_port,):
        far_line = sshd.line.replace(f"-p {sshd.port}", f"-p {far_port}")
        for host, line in (("near", sshd.line), ("far", far_line)):
            fleet.instance.cli("host", "add", host, line)
            with _timed(fleet, f"The picker on {_FILES:,} files, {host}"):
                place = fleet.instance.api.get(f"/hosts/{host}/files", params={"path": str(folder)})
            assert len(place.json()["entries"]) + place.json()["more_entries"] == _FILES
        # The proxy must outlive the connections through it.
        fleet.instance.stop()


def _step_key(fleet: Fleet, root: Path) -> None:
    api, log = fleet.instance.api, root / "long.jsonl"
    log.write_text(
        "".join(f'{{"step":{n},"tokens":{8 * n},"loss":{n % 9}}}\n' for n in range(_ROWS))
    )
    fleet.watch("long", "local", log)
    wait_for(lambda: fleet.rows()["long"] == _ROWS, "the log", 0.5)
    (stored,) = api.get("/runs/long/logs").json()["items"]
    with _timed(fleet, "A new step key, until the rows are placed"):
        with _timed(fleet, f"A new step key for {_ROWS:,} rows, the request"):
            change = {"step_key": "tokens", "wait": False}
            api.put(f"/runs/long/logs/{stored['id']}/step-key", json=change).raise_for_status()
        wait_for(lambda: api.get("/runs/long").json()["step"] == 8 * (_ROWS - 1), "the axis", 0.5)


# The picker comes last, since it stops the instance.
_MEASURES = {"diff": _diff, "step-key": _step_key, "push": _push, "picker": _picker}


@click.command()
@click.argument("chosen", nargs=-1, type=click.Choice(list(_MEASURES)))
def main(chosen: tuple[str, ...]) -> None:
    with workspace() as (children, root):
        fleet = Fleet(children, root, Smtp())
        for name, measure in _MEASURES.items():
            if name in chosen or not chosen:
                measure(fleet, root)


if __name__ == "__main__":
    main()
