"""What an admin sets for a run's pushes: a second person, and a reload step."""

from django.db import transaction

from configsync.pushes.models import Policy, Signal
from runs import keys
from runs.accounts.models import User
from runs.audit.events import record
from runs.errors import Forbidden, TailboardError
from runs.models import Run

_MAX_CHARACTERS = 4096


def policy_of(run: Run) -> Policy:
    return Policy.objects.filter(run=run).first() or Policy(run=run)


def command_of(policy: Policy) -> str:
    return keys.decrypt(policy.sealed_command).decode() if policy.sealed_command else ""


def reload_step(policy: Policy) -> str:
    """In words that anyone may read: a command can hold a token."""
    if policy.pid_file:
        return f"Send SIG{policy.signal} to the process in {policy.pid_file}"
    return "Run the run's reload command" if policy.sealed_command else ""


def reload_digest(policy: Policy) -> str:
    return keys.digest(f"{reload_step(policy)}\0{command_of(policy)}".encode())


@transaction.atomic
def set_policy(
    run: Run, *, second_person: bool, pid_file: str, signal: str, command: str, actor: User
) -> Policy:
    if not actor.is_admin:
        raise Forbidden("Only an admin sets how a run's pushes are approved and reloaded.")
    pid_file, command = pid_file.strip(), command.replace("\r\n", "\n").strip()
    _check(pid_file, signal, command)
    before = policy_of(run)
    policy, _ = Policy.objects.update_or_create(
        run=run,
        defaults={
            "second_person": second_person,
            "pid_file": pid_file,
            "signal": signal,
            "sealed_command": keys.encrypt(command.encode()) if command else b"",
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
        raise TailboardError("The reload step is a signal or a command; leave one of them empty.")
    if signal not in Signal.values:
        raise TailboardError(f"The signal must be one of {', '.join(Signal.values)}.")
    text = pid_file + command
    if len(text) > _MAX_CHARACTERS or not "".join(text.split()).isprintable():
        raise TailboardError(
            f"The reload step must be plain text of at most {_MAX_CHARACTERS} characters."
        )
