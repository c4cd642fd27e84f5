"""`tailboard demo`."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dashboard.cli.server.server import port_option
from dashboard.data_folder import DataFolder

if TYPE_CHECKING:
    from dashboard.demo.host import DemoHost
    from dashboard.local.instance import Instance

_GUIDE = """
The Tailboard demo is running at {url}

  Sign in as the owner:  {owner}

The link opens the host `pod`. Tailboard was given only its ssh line, and found the demo's four
trainers. That host is really this computer, so any other trainers of yours are listed too.

  baseline    Click Watch. Its log, output, config and repo are already known.
  selfplay    It trains on a config that is one commit behind the repo. Open it, push the repo's
              values, and watch `avg_turns` fall under the new cap.
  cooling     It crashes after half a minute. Its page and its email then give the cause.
  curriculum  Two armed gates lead it through three phases in about a minute. The first change
              passes its trial. The second fails, and is reverted. See its Gates tab.

The demo has clicked Watch for the last three. Their emails are under Mailbox.

An operator's push needs an admin's approval. To try that, open this link in a private window,
and push from there:

  Sign in as operator:   {operator}

Each link works once. After that, sign in as `owner` or `operator` with the password {password}
For commands such as `tailboard status`:  export TAILBOARD_DATA={data}
The repo and the host's files are beside that folder. Ctrl-C stops and removes everything.
"""


@click.command()
@port_option
def demo(port: int) -> None:
    """Try Tailboard on throwaway data.

    This starts an SSH host, a git repo, four trainers and a mailbox on this computer, and prints
    a sign-in link. Your own data is not touched, and Ctrl-C removes everything.

    \b
    Examples:
      tailboard demo
      tailboard demo --port 9000
    """
    from dashboard.demo import smtp
    from dashboard.demo.host import DemoHost
    from dashboard.local.instance import started, until_stopped

    click.echo("Starting the demo", err=True)
    with until_stopped(), _throwaway_data() as data, smtp.receiving(data) as email_url:
        os.environ["TAILBOARD_EMAIL_URL"] = email_url
        with started("127.0.0.1", port, throwaway=data.parent) as instance:
            _set_up_demo(instance, DemoHost(data.parent))
            instance.supervise()


@contextmanager
def _throwaway_data() -> Iterator[Path]:
    """The demo must not touch the user's own data, servers or monitor."""
    for name in ("DATABASE_URL", "REDIS_URL", "SECRET_KEY", "PING_URL", "PUBLIC_URL"):
        os.environ.pop(f"TAILBOARD_{name}", None)
    root = Path(tempfile.mkdtemp(prefix="tailboard-demo-")).resolve()
    try:
        # Under root, Postgres runs as another user, who must pass through.
        root.chmod(0o711)
        os.environ["TAILBOARD_DATA"] = str(root / "data")
        DataFolder(root / "data").create()
        yield root / "data"
    finally:
        shutil.rmtree(root, ignore_errors=True)


def _set_up_demo(instance: "Instance", host: "DemoHost") -> None:
    from dashboard.demo import attach
    from dashboard.demo.host import EARLIER_RUNS, trainer_program
    from dashboard.demo.sshd import SshServer
    from dashboard.system import schema

    server = SshServer(host.root / "ssh", host.ssh_config)
    instance.children.start(server.program()).wait_until_ready()
    host.make_repo()
    curriculum = host.begin_curriculum()
    watched = [curriculum, host.begin_incident(), host.experiment("cooling")]
    trainers = {
        run: instance.children.start(trainer_program(run))
        for run in (host.experiment("baseline"), *watched)
    }
    password = secrets.token_hex(6)
    with schema.connected():
        owner, links = attach.add_users(password)
        pod = attach.add_host(server, owner)
        attach.grant_workspace(host, pod, owner)
        for run in watched:
            trainers[run].wait_until_ready()
            attach.watch_trainer(run, trainers[run].process.pid, pod, owner)
            attach.arm_gates(run, owner)
        links["owner"] += f"?next={pod.get_absolute_url()}"
        data = os.environ["TAILBOARD_DATA"]
        guide = _GUIDE.format(url=instance.url, password=password, data=data, **links)
        instance.open(greet=lambda: click.echo(guide))
        # These appear while the user reads the guide.
        for name in EARLIER_RUNS:
            attach.add_earlier_run(host.train_earlier_run(name), pod, owner)
