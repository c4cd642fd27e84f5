"""The demo's users, host and runs, made through the services that the pages and commands use."""

from configsync.arming.service import Limits
from configsync.gates import queries as gate_queries
from configsync.gates import service as gates
from configsync.scanning import watching
from dashboard.demo.host import DemoHost, Experiment
from dashboard.demo.sshd import SshServer
from runs import attaching
from runs.accounts import links, users
from runs.accounts.models import Role, User
from runs.alerts import incident_actions
from runs.hosts import grants, registry
from runs.hosts.models import Host
from runs.models import Run
from runs.spec import WatchSpec
from runs.vitals import prices

_DOLLARS_PER_HOUR = 2.49


def add_users(password: str) -> tuple[User, dict[str, str]]:
    """Return the owner, and each user's sign-in link by name."""
    owner, _ = users.ensure_owner()
    users.change(owner, actor=owner, email="owner@example.test")
    operator = users.add("operator", Role.OPERATOR, "operator@example.test", actor=owner)
    for user in (owner, operator):
        users.set_password(user, password)
    return owner, {user.name: links.sign_in_link(user) for user in (owner, operator)}


def add_host(server: SshServer, actor: User) -> Host:
    host = registry.add("pod", server.line, actor=actor, trust=server.fingerprint).host
    prices.set_price(host, _DOLLARS_PER_HOUR, actor=actor)
    return host


def grant_workspace(demo: DemoHost, host: Host, actor: User) -> None:
    grants.grant(users.get_user("operator"), host, str(demo.workspace), actor=actor)


def watch_trainer(experiment: Experiment, pid: int, host: Host, actor: User) -> None:
    """What a click on Watch does: the scan finds the trainer's files and its repo."""
    remote, given = str(experiment.repo), WatchSpec(logs=[], rules=experiment.rules)
    watching.watch(experiment.name, host, given, actor=actor, pid=pid, confirmed_remote=remote)


def arm_gates(experiment: Experiment, actor: User) -> None:
    run = Run.objects.get(name=experiment.name)
    for gate in gate_queries.of_run(run):
        gates.arm(run, gate.name, Limits(), digest=gate.digest, actor=actor)


def add_earlier_run(experiment: Experiment, host: Host, actor: User) -> None:
    """The run is silenced, so that the mailbox shows only the incidents that the demo is about."""
    spec = WatchSpec(
        logs=[str(experiment.log)],
        config=str(experiment.config),
        output=str(experiment.folder / "train.log"),
        repo=str(experiment.repo),
        repo_configs=[experiment.repo_config],
    )
    (run,) = attaching.attach(experiment.name, host, spec, actor=actor).runs
    incident_actions.silence_run(run, hours=1, actor=actor)
