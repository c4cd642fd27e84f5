import psutil

from dashboard.local.supervisor import PYTHON, Program
from tests.stack.wait import until


def start_worker(children, instance, queue):
    """A second worker on the instance's servers, which nothing restarts."""
    child = children.start(
        Program(
            queue,
            [*PYTHON, "-m", "dashboard.local.services", queue],
            log=instance.data.parent / f"second-{queue}-worker.log",
            popen_options={"env": {**instance.env, "TAILBOARD_SERVICE": queue}},
        )
    )
    pid = child.process.pid
    until(lambda: pid in [one["pid"] for one in instance.api.get("/system").json()["workers"]], 120)
    return psutil.Process(pid)
