"""How long a scan of a busy host takes, through the API and a real sshd.

python -m benchmarks.scan
"""

import shutil
import statistics
import time

import click

from benchmarks.delay import delayed
from benchmarks.workspace import workspace
from tests.stack.instance import Instance
from tests.stack.sshd import Sshd
from tests.support.launching import Launcher
from tests.support.repos import GitRepo

_TRAINERS = 4
_LOADERS = 8
_SCANS = 3


def _start_trainers(launch: Launcher) -> None:
    """Half of them hold their log open. The others only append, so it must be searched for."""
    for number in range(_TRAINERS):
        launch(
            f"LOADERS={_LOADERS} LOG=runs/seed-{number}/metrics.jsonl python train.py "
            f"--config config.yaml --seed {number} {'--append' * (number % 2)} > {number}.out"
        )


def _scan_seconds(instance: Instance, host: str, folder: str) -> float:
    started = time.monotonic()
    trainers = instance.api.get(f"/hosts/{host}/scan").raise_for_status().json()["trainers"]
    seconds = time.monotonic() - started
    whole = [
        each for each in trainers if each["folder"] == folder and each["logs"] and each["commit"]
    ]
    if len(whole) != _TRAINERS:
        raise click.ClickException(f"The scan found {len(whole)} of {_TRAINERS} trainers.")
    return seconds


@click.command()
@click.option("--processes", default=2000, show_default=True)
def main(processes: int) -> None:
    with workspace() as (children, root):
        instance, sshd = Instance(children, root).start(), Sshd(children, root / "sshd")
        repo = GitRepo(root / "project")
        repo.commit({"config.yaml": "lr: 0.1\n"})
        launch = Launcher(root)
        # A scan skips `sleep` by its name, and must look at an unknown program's open files.
        (root / "worker").symlink_to(shutil.which("sleep") or "/bin/sleep")
        with delayed([sshd.port], round_trip_seconds=0.05) as (far_port,):
            far_line = sshd.line.replace(f"-p {sshd.port}", f"-p {far_port}")
            for name, line in (("near", sshd.line), ("far", far_line)):
                instance.cli("host", "add", name, line)
            for kind, program in (("known", "sleep"), ("unknown", root / "worker")):
                try:
                    idle = f"for _ in $(seq {processes}); do {program} 900 & done"
                    launch(f"{idle}; touch {kind}; wait", trainers=0)
                    while not (launch.folder / kind).exists():
                        time.sleep(0.1)
                    _start_trainers(launch)
                    for host, label in (("near", "on loopback"), ("far", "at 50 ms")):
                        times = [
                            _scan_seconds(instance, host, str(launch.folder)) for _ in range(_SCANS)
                        ]
                        median = statistics.median(times)
                        click.echo(f"{processes:,} {kind} programs, {label}: {median:.2f} s")
                finally:
                    launch.stop()
            # The proxy must outlive the connections through it.
            instance.stop()


if __name__ == "__main__":
    main()
