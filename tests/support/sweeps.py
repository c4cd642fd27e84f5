"""A small sweep of two rates and two seeds on the local host, read by the real watchers."""

import json

import pytest

from configsync import tasks
from runs import attaching
from runs.hosts.models import Host
from runs.spec import WatchSpec
from tests.support.entry_points import user
from tests.support.polling import Poller

LAST_LOSSES = {(0.1, 1): 0.5, (0.1, 2): 0.7, (0.01, 1): 0.1, (0.01, 2): 0.3}


def write_sweep(folder, losses=LAST_LOSSES):
    for (rate, seed), loss in losses.items():
        (own := folder / f"{rate}-{seed}").mkdir(parents=True)
        (own / "config.yaml").write_text(f"optim:\n  lr: {rate}\nseed: {seed}\n")
        rows = [{"step": 1, "val_loss": 2.0}, {"step": 2, "val_loss": loss}]
        (own / "log.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def watch_sweep(folder, losses=LAST_LOSSES):
    write_sweep(folder, losses)
    spec = WatchSpec([str(folder / "*/log.jsonl")], config="config.yaml")
    attaching.attach("sweep", Host.objects.local(), spec, actor=user("admin"))
    poller = Poller(Host.objects.local())
    for _ in range(3):
        poller.poll()
    poller.close()
    tasks.check_configs()


@pytest.fixture
def sweep(db, tmp_path):
    watch_sweep(tmp_path / "sweep")
