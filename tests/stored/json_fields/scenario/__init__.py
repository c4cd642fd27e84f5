"""Use an instance until every model has a row, and every JSON or encrypted field a value."""

from concurrent.futures import ThreadPoolExecutor

from tests.stored.json_fields.scenario import accounts, cluster, drift, logs, steering
from tests.stored.json_fields.scenario.recording import Recording


def record(children, folder, backup):
    """Write the backup, and return the credentials with which its users sign in."""
    with Recording(children, folder) as recording, ThreadPoolExecutor() as pool:
        # This part mostly waits for its trainers, so the others go on meanwhile.
        steered = pool.submit(steering.fill, recording)
        drift.fill(recording)
        cluster.fill(recording)
        logs.fill(recording)
        steered.result()
        credentials = accounts.fill(recording)
        # This caches each run's config values.
        recording.get("/table")
        logs.leave_work_waiting(recording)
        recording.instance.cli("backup", backup)
    return credentials
