"""Runs with a config and rows, stored without any file behind them."""

import json

from configsync.models import Condition, ConfigFile, Watch
from runs import crypto
from runs.hosts.models import Host
from runs.models import Group
from tests.support.factories import make_run
from tests.support.rows import add_log


def add_run(name, config=None, rows=(), *, group="sweep", **fields):
    """`config` is a dictionary, or the text of a YAML file."""
    defaults = {"host": Host.objects.local(), "spec": {}}
    group = group and Group.objects.get_or_create(name=group, defaults=defaults)[0]
    run = make_run(name, group=group or None, **{"activity": "finished"} | fields)
    if config is not None:
        text = config if isinstance(config, str) else json.dumps(config)
        Watch.objects.create(run=run, state="unwatched")
        ConfigFile.objects.create(
            run=run,
            path="/config.yaml",
            live_condition=Condition.VALID,
            sealed_live=crypto.encrypt(text.encode()),
        )
    add_log(run, rows)
    return run


def losses(*values, metric="val_loss", every=1):
    return [{"step": every * step, metric: value} for step, value in enumerate(values, 1)]


def add_sweep():
    """The means of the last `val_loss` are 0.5, 0.2 and 0.8, each with a deviation of 0.1."""
    for lr, mean in {0.001: 0.5, 0.01: 0.2, 0.1: 0.8}.items():
        for seed in range(3):
            config = {"optim": {"lr": lr}, "seed": seed, "epochs": 3, "out_dir": f"/{lr}/{seed}"}
            last = round(mean + (seed - 1) / 10, 3)
            add_run(f"lr{lr}-s{seed}", config, losses(2, last - 0.05, last))
