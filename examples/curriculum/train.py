"""Fits a small network to ever longer stretches of a sine wave. It has no curriculum of its own."""

import json
import time
from pathlib import Path

import torch
from live_config import LiveConfig


def set_learning_rate(rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = rate


def train_one_step() -> float:
    x = (torch.rand(config["batch_size"], 1) * 2 - 1) * config["task.reach"]
    loss = torch.nn.functional.mse_loss(model(x), torch.sin(x))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


config = LiveConfig("train.toml", hot={"task.reach": None, "optim.lr": set_learning_rate})

torch.manual_seed(config["seed"])
torch.set_num_threads(1)
width = config["model.width"]
model = torch.nn.Sequential(torch.nn.Linear(1, width), torch.nn.Tanh(), torch.nn.Linear(width, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=config["optim.lr"])
Path("checkpoints").mkdir(exist_ok=True)

with Path("metrics.jsonl").open("a", buffering=1) as metrics:
    for epoch in range(1, config["epochs"] + 1):
        config.poll(epoch)
        losses = [train_one_step() for _ in range(config["steps_per_epoch"])]
        metrics.write(json.dumps({"epoch": epoch, "loss": sum(losses) / len(losses)}) + "\n")
        if epoch % 20 == 0:
            torch.save(model.state_dict(), f"checkpoints/epoch_{epoch}.pt")
        # Slow enough to watch.
        time.sleep(0.5)
