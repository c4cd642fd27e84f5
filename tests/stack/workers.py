import psutil

from dashboard.local.supervisor import PYTHON, Program
from tests.stack.wait import until


def start_follow_worker(children, instance):
    """A second worker on the instance's servers, which nothing restarts."""
    child = children.start(
        Program(
            "follow",
            [*PYTHON, "-m", "dashboard.local.services", "follow"],
            log=instance.data.parent / "second-worker.log",
            popen_options={"env": {**instance.env, "TAILBOARD_SERVICE": "follow"}},
        )
    )
    pid = child.process.pid
    until(lambda: pid in [one["pid"] for one in instance.api.get("/system").json()["workers"]], 120)
    return psutil.Process(pid)
