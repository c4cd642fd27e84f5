"""Changing and deleting a run."""

import math
from typing import Any

from django.db import IntegrityError, transaction

from runs import names
from runs.accounts import grants
from runs.accounts.models import User
from runs.audit.events import record
from runs.errors import Conflict, Forbidden, TailboardError
from runs.hosts import following
from runs.models import Output, Run
from runs.watch import check_paths

_PATHS = ("output_path", "heartbeat_path")
# These are a matter of taste, and would only crowd the audit log.
_UNAUDITED = {"pinned_metrics", "main_metric"}


def _checked(run: Run, changes: dict[str, Any], actor: User) -> dict[str, Any]:
    for field, value in changes.items():
        if "\0" in "".join(map(str, value if isinstance(value, list) else [value])):
            raise TailboardError(f"The {field.replace('_', ' ')} cannot hold a NUL character.")
    if "name" in changes:
        names.check(changes["name"])
    if "owner" in changes and not actor.is_admin:
        raise Forbidden("Only an admin can give a run to someone else.")
    budget = changes.get("step_budget")
    if budget is not None and not 0 < budget < math.inf:
        raise TailboardError("The step budget must be above zero.")
    if paths := [changes[field] for field in _PATHS if changes.get(field)]:
        check_paths(run.host, paths, actor=actor)
    if "tags" in changes:
        tags = (tag.strip() for tag in changes["tags"])
        return changes | {"tags": list(dict.fromkeys(filter(None, tags)))}
    return changes


def edit(run: Run, *, actor: User, **wanted: Any) -> None:
    grants.require_manager(actor, run)
    changes = {field: value for field, value in wanted.items() if getattr(run, field) != value}
    changes = _checked(run, changes, actor)
    try:
        with transaction.atomic():
            Run.objects.filter(pk=run.pk).update(**changes)
            if "output_path" in changes:
                Output.objects.filter(run=run).delete()
            if audited := [
                _told(*change) for change in changes.items() if change[0] not in _UNAUDITED
            ]:
                record("run.edited", actor=actor, run=run.name, detail="; ".join(audited))
                following.refresh(run.host_id, run.pk)
    except IntegrityError:
        raise Conflict(f"There is already a run named {changes['name']!r}.") from None
    run.refresh_from_db()


def _told(field: str, value: Any) -> str:
    return "notes" if field == "notes" else f"{field.replace('_', ' ')}: {value}"


@transaction.atomic
def delete(run: Run, *, actor: User, confirmation: str) -> None:
    """Delete all that Tailboard holds of the run but its audit events. The host is not touched."""
    grants.require_manager(actor, run)
    if confirmation.strip() != run.name:
        raise TailboardError(f"Nothing was deleted: confirm with the run's name, {run.name}.")
    following.refresh(run.host_id, run.pk)
    # The lock makes a follower's append finish first, or find the log gone.
    list(run.logs.select_for_update())
    record("run.deleted", actor=actor, run=run.name)
    run.delete()
