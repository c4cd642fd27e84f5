"""The demo's users, host and runs, made through the services that the pages and commands use."""

from dashboard.demo.host import Experiment
from dashboard.demo.sshd import SshServer
from runs import attaching
from runs.accounts import links, users
from runs.accounts.models import Role, User
from runs.alerts import handling
from runs.hosts import registry
from runs.hosts.models import Host
from runs.models import Run
from runs.spec import WatchSpec


def add_users(password: str) -> tuple[User, dict[str, str]]:
    """Return the owner, and each user's sign-in link by name."""
    owner, _ = users.ensure_owner()
    users.change(owner, actor=owner, email="owner@example.test")
    operator = users.add("operator", Role.OPERATOR, "operator@example.test", actor=owner)
    for user in (owner, operator):
        users.set_password(user, password)
    return owner, {user.name: links.sign_in_link(user) for user in (owner, operator)}


def add_host(server: SshServer, actor: User) -> Host:
    return registry.add("pod", server.line, actor=actor, trust=server.fingerprint).host


def add_run(experiment: Experiment, host: Host, actor: User) -> Run:
    spec = WatchSpec(
        logs=[str(experiment.log)],
        config=str(experiment.folder / "config.yaml"),
        output=str(experiment.folder / "train.log"),
        heartbeat=str(experiment.folder / "heartbeat.json"),
        repo=str(experiment.repo),
        repo_configs=[experiment.repo_config],
    )
    return attaching.attach(experiment.name, host, spec, actor=actor).runs[0]


def add_earlier_run(experiment: Experiment, host: Host, actor: User) -> None:
    """Silenced, so that the mailbox tells of the one incident that the demo is about."""
    handling.silence_run(add_run(experiment, host, actor), hours=1, actor=actor)
