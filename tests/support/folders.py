"""Trainers' folders, written a piece at a time, and a follower that watches them."""

import json
import os
import struct
from pathlib import Path

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from runs import folder_watcher
from runs.attaching import attach
from runs.groups import service
from runs.hosts.connections import connect
from runs.hosts.models import Host
from runs.models import Group, Run
from runs.series import catalog
from runs.spec import WatchSpec
from runs.tailing.backfill import backfill
from runs.tailing.models import Log, RunFolder
from tests.support.polling import OpenFence, Poller, exported

# Written by the unchanged libraries: see the README there.
SAMPLES = Path(__file__).parents[1] / "runs" / "layouts" / "samples"
STARTED = 1_790_000_000


def write(path, text="", *, append=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a" if append else "w") as file:
        file.write(text)
    return path


def write_events(folder, steps, *, started=0, tag="loss", value=lambda step: step / 4, rank=0):
    """Each step takes a second, counted from `started`."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"events.out.tfevents.{STARTED + started}.trainer.{rank}"
    with path.open("ab") as file:
        for step in steps:
            summary = Summary(value=[Summary.Value(tag=tag, simple_value=value(step))])
            event = Event(wall_time=STARTED + started + step, step=step, summary=summary)
            data = event.SerializeToString()
            for part in (struct.pack("<Q", len(data)), data):
                file.write(part + struct.pack("<I", masked_crc32c(part)))
    return path


def hf_loss(step, scale=1):
    return scale / (step + 3)


def write_checkpoint(out, step, *, scale=1, written_at=None):
    """Hugging Face logs every 10 steps here."""
    steps = range(10, step + 1, 10)
    history = [{"epoch": s / 100, "loss": hf_loss(s, scale), "step": s} for s in steps]
    state = {"global_step": step, "log_history": history, "max_steps": 100}
    path = write(out / f"checkpoint-{step}" / "trainer_state.json", json.dumps(state, indent=2))
    if written_at:
        os.utime(path, (written_at, written_at))
    return path


def print_hf(path, steps, *, scale=1):
    for step in steps:
        bar = f"\r{step:3}%|#    | {step}/100 [{step // 10:02}:00<00:09,  9.99it/s]"
        row = {"loss": f"{hf_loss(step, scale):.4g}", "epoch": f"{step / 100:.4g}"}
        write(path, f"{bar}\r{' ' * 40}\r{bar}\n{row}\n{bar}", append=True)


class Watching:
    def __init__(self, folder, actor, name="watched", host=None, **options):
        self.host = host or Host.objects.local()
        spec = WatchSpec(**{"logs": [], "folder": str(folder)} | options)
        self.attached = attach(name, self.host, spec, actor=actor)
        self.name, self.poller = name, Poller(self.host)

    @property
    def run(self):
        return Run.objects.get(name=self.name)

    def settle(self, polls=2):
        """List every folder, poll, and do any backfill."""
        with connect(self.host) as files:
            for run_id in RunFolder.objects.values_list("pk", flat=True):
                folder_watcher.scan(run_id, files, OpenFence())
        for group_id in Group.objects.values_list("pk", flat=True):
            service.scan(group_id)
        for _ in range(polls):
            self.poller.poll()
            assert self.poller._host.watcher_errors == {}
            for log in Log.objects.exclude(backfill_path=""):
                backfill(log.pk)
        return self

    def points(self, metric="loss", run=None):
        rows = exported(Run.objects.get(name=run or self.name))
        return [(row["step"], row[metric]) for row in rows if metric in row]

    def steps(self, metric="loss", run=None):
        return [step for step, _ in self.points(metric, run)]

    def metrics(self):
        return sorted(catalog.names(self.run))

    def resumes(self):
        return sum(map(catalog.resume_count, self.run.logs.all()))

    def names(self):
        return sorted(Run.objects.filter(group__name=self.name).values_list("name", flat=True))
