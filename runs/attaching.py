"""A user's request to watch something: one run, or a pattern's group of them."""

from dataclasses import dataclass

from runs import groups, names, patterns
from runs.accounts.models import User
from runs.hosts.models import Host
from runs.models import Group, Run
from runs.spec import WatchSpec
from runs.watch import check_paths, check_spec, host_paths, watch


@dataclass(frozen=True, slots=True)
class Attached:
    runs: list[Run]
    group: Group | None
    warnings: list[str]


def attach(name: str, host: Host, spec: WatchSpec, *, actor: User) -> Attached:
    names.check(name)
    check_spec(spec)
    if not any(map(patterns.is_pattern, spec.logs)):
        warnings = check_paths(host, host_paths(spec), actor=actor)
        if spec.config and not spec.repo_configs:
            warnings.append("No config in a repo is named, so edits are shown, but not drift.")
        return Attached([watch(name, host, spec, actor=actor)], None, warnings)

    warnings = check_paths(host, spec.logs[:1], actor=actor)
    group = groups.start(name, host, spec, actor=actor)
    if group.error:
        warnings.append(group.error)
    elif not group.matches.exists():
        warnings.append(f"Nothing matches {spec.logs[0]} yet, so Tailboard waits for it.")
    return Attached(list(group.runs.order_by("name")), group, warnings)
