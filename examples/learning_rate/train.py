"""Fits a small network to a sine wave, and follows `optim.lr` in its config while it runs."""

import json
import time
from pathlib import Path

import torch
from live_config import LiveConfig


def set_learning_rate(rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = rate


config = LiveConfig("train.toml", hot={"optim.lr": set_learning_rate, "batch_size": None})

torch.manual_seed(config["seed"])
width = config["model.width"]
model = torch.nn.Sequential(torch.nn.Linear(1, width), torch.nn.Tanh(), torch.nn.Linear(width, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=config["optim.lr"])

with Path("metrics.jsonl").open("a", buffering=1) as metrics:
    for step in range(config["steps"]):
        config.poll(step)

        x = torch.rand(config["batch_size"], 1) * 6 - 3
        loss = torch.nn.functional.mse_loss(model(x), torch.sin(x))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        row = {"step": step, "loss": loss.item(), "lr": optimizer.param_groups[0]["lr"]}
        metrics.write(json.dumps(row) + "\n")
        # Slow enough to change the config by hand.
        time.sleep(0.1)
