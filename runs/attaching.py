"""A user's request to watch something: one run, or the group of a pattern or a folder."""

from collections.abc import Callable
from dataclasses import dataclass

from runs import creating, folder_attaching
from runs.accounts.models import User
from runs.creating import check_paths, check_spec, create_run, host_paths
from runs.discovery import patterns
from runs.groups import service
from runs.hosts.models import Host
from runs.models import Group, Run
from runs.spec import WatchSpec


@dataclass(frozen=True, slots=True)
class Attached:
    runs: list[Run]
    group: Group | None
    warnings: list[str]


def attach(
    name: str,
    host: Host,
    spec: WatchSpec,
    *,
    actor: User,
    on_created: Callable[[Run], None] | None = None,
    wait: bool = True,
) -> Attached:
    """`on_created` is called in the transaction that makes a single run.

    Without `wait`, only the first runs of a large group are returned, and a worker adds the others.
    """
    creating.check_name(name)
    check_spec(spec)
    if spec.folder:
        made, warnings = folder_attaching.attach(name, host, spec, actor, on_created, wait=wait)
        if isinstance(made, Run):
            return Attached([made], None, warnings)
        return Attached(list(made.runs.order_by("name")), made, warnings)
    if not any(map(patterns.is_pattern, spec.logs)):
        warnings, granted = check_paths(host, host_paths(spec), actor=actor, spec=spec)
        if spec.config and not spec.repo_configs:
            warnings.append(
                "This run has no config in a repo to compare with, so Tailboard shows edits of "
                "the live config, but not drift."
            )
        return Attached(
            [create_run(name, host, spec, actor=actor, granted=granted, on_created=on_created)],
            None,
            warnings,
        )

    group, warnings = service.start(name, host, spec, actor=actor, wait=wait)
    return Attached(list(group.runs.order_by("name")), group, warnings)
