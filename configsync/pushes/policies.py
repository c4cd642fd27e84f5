"""A run's push settings: whether a second person must approve, and the reload step."""

import posixpath
from collections.abc import Callable

from django.db import transaction

from configsync.models import ConfigFile
from configsync.pushes.models import Policy, Signal
from runs import crypto
from runs.accounts.models import User
from runs.audit.events import record
from runs.errors import Forbidden, TailboardError
from runs.hosts.models import Host
from runs.models import Run

_MAX_CHARACTERS = 4096


def policy_of(run: Run) -> Policy:
    return Policy.objects.filter(run=run).first() or Policy(run=run)


def second_person_run(
    run: Run, path: str, resolve: Callable[[str], str] = posixpath.normpath
) -> Run | None:
    """The run that requires a second person for a push to this run's file, if any does."""
    if policy_of(run).second_person:
        return run
    return next(iter(other_second_person_runs(run, path, resolve)), None)


def other_second_person_runs(
    run: Run, path: str, resolve: Callable[[str], str] = posixpath.normpath
) -> list[Run]:
    """Other runs, finished ones too, that watch the same file and require a second person.

    Only the host can follow links, so without its `resolve` this goes by the paths' spelling.
    """
    same_account = Host.objects.filter(destination=run.host.destination, key=run.host.key)
    configs = ConfigFile.objects.filter(
        run__host__in=same_account, run__push_policy__second_person=True
    )
    others = list(configs.exclude(run=run).exclude(path="").only("path", "run"))
    target = resolve(path) if others else path
    return [config.run for config in others if resolve(config.path) == target]


def copy(source: Run, into: Run, actor: User | None) -> None:
    """Copy the settings to a run that is split off from `source`."""
    if policy := Policy.objects.filter(run=source).first():
        policy.pk, policy.run = None, into
        policy.save(force_insert=True)


def command_of(policy: Policy) -> str:
    return crypto.decrypt(policy.sealed_command).decode() if policy.sealed_command else ""


def reload_step(policy: Policy) -> str:
    """Describe the reload step without quoting its command, which may hold a token."""
    if policy.pid_file:
        return f"Send SIG{policy.signal} to the process in {policy.pid_file}"
    return "Run the run's reload command" if policy.sealed_command else ""


def reload_digest(policy: Policy) -> str:
    return crypto.digest(f"{reload_step(policy)}\0{command_of(policy)}".encode())


@transaction.atomic
def set_policy(
    run: Run, *, second_person: bool, pid_file: str, signal: str, command: str, actor: User
) -> Policy:
    if not actor.is_admin:
        raise Forbidden("Only an admin can set how a run's pushes are approved and reloaded.")
    pid_file, command = pid_file.strip(), command.replace("\r\n", "\n").strip()
    _check(pid_file, signal, command)
    before = policy_of(run)
    policy, _ = Policy.objects.update_or_create(
        run=run,
        defaults={
            "second_person": second_person,
            "pid_file": pid_file,
            "signal": signal,
            "sealed_command": crypto.encrypt(command.encode()) if command else b"",
        },
    )
    changed = []
    if before.second_person != second_person:
        changed.append(f"A second person is {'now' if second_person else 'no longer'} required.")
    if reload_digest(before) != reload_digest(policy):
        changed.append(f"The reload step changed. It is now: {reload_step(policy) or 'none'}.")
    if changed:
        record("run.push_policy", actor=actor, run=run.name, detail=" ".join(changed))
    return policy


def _check(pid_file: str, signal: str, command: str) -> None:
    if pid_file and command:
        raise TailboardError(
            "The reload step is a signal or a command, not both. "
            "Leave the pid file or the command empty."
        )
    if signal not in Signal.values:
        raise TailboardError(f"The signal must be one of {', '.join(Signal.values)}.")
    text = pid_file + command
    if len(text) > _MAX_CHARACTERS or not "".join(text.split()).isprintable():
        raise TailboardError(
            f"The reload step must be plain text of at most {_MAX_CHARACTERS} characters."
        )
