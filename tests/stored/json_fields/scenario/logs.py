"""The folders of several libraries, printed metrics, a long log, and a run that was deleted."""

import shutil
import time

from tests.stack.wait import until
from tests.support.folders import SAMPLES, STARTED, write

# Too many to change their step key within a request.
LONG_ROWS = 50_001
FOLDERS = {
    "huggingface": "huggingface",
    "tensorboard": "tensorboard/logs",
    "hydra": "lightning-hydra/multirun/2026-12-31/05-41-05/0",
    "wandb": "wandb/wandb/offline-run-20261231_054043-zsvjg2yj",
    "mlflow": "mlflow/mlruns",
}


def fill(recording):
    send, folder = recording.send, recording.folder / "logs"
    shutil.copytree(SAMPLES, folder)
    for name, path in FOLDERS.items():
        send("POST", "/runs", name=name, host="local", folder=str(folder / path), project="folders")
    printed = "".join(f"Epoch {n}/9 - loss: {1 / n:.3f} - val_loss: 0.5\n" for n in range(1, 6))
    rows = "".join(f"{n},{2 * n},{STARTED + n},{n // 5000}\n" for n in range(LONG_ROWS))
    for name, log in {
        "printed": write(folder / "printed.out", printed),
        "long": write(folder / "long.csv", f"step,samples,timestamp,loss\n{rows}"),
    }.items():
        send("POST", "/runs", name=name, host="local", logs=[str(log)], project="folders")
    recording.until("/runs/long", lambda run: run["rows"] == LONG_ROWS)
    recording.until("/runs?project=folders", lambda runs: all(r["rows"] for r in runs["items"]))

    # The audit log goes on masking the secret of a run that is gone.
    config = write(folder / "deleted.yaml", "login: a-secret-value\n")
    files = {"logs": [str(folder / "printed.out")], "config": str(config)}
    send("POST", "/runs", name="deleted", host="local", **files)
    recording.until("/runs/deleted/config", lambda config: config.get("values"))
    send("PATCH", "/runs/deleted", notes="It signs in with a-secret-value", tags=["a-secret-value"])
    send("PUT", "/runs/deleted/rules", text='secret = ["login"]')
    send("DELETE", "/runs/deleted?confirm=deleted")


def leave_work_waiting(recording):
    """Hold up the periodic tasks until the end, and ask for work that only they would do."""
    send, instance = recording.send, recording.instance
    for name in ("beat", "default"):
        service = instance.child(name)
        service.suspend()
        recording.callback(service.resume)
        # The worker ends what it has begun, so that it holds no lock.
        time.sleep(3)
    [log] = recording.get("/runs/long/logs")["items"]
    send("PUT", f"/runs/long/logs/{log['id']}/step-key", step_key="samples", wait=False)

    # A config of this size is parsed by a task. An edit during a pause has an earliest time.
    send("POST", "/hosts/local/pause")
    config = recording.folder / "logs" / FOLDERS["hydra"] / ".hydra" / "config.yaml"
    time.sleep(2)
    write(config, "warmup: 5\n" + "# A comment\n" * 3000, append=True)
    send("POST", "/hosts/local/resume")
    count = "from configsync.models import PendingRead; print(PendingRead.objects.count())"
    until(lambda: instance.cli("manage", "shell", "-v0", "--command", count).stdout == "1\n")
