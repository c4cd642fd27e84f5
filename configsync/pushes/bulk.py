"""Push one repo file to every run that has drifted from it."""

from collections.abc import Mapping
from dataclasses import dataclass

from django.db.models import Q

from configsync.models import ConfigFile, State
from configsync.pushes import approvals
from configsync.pushes.models import Push
from configsync.pushes.proposals import Intent, Offer, offer
from runs.accounts.models import User
from runs.errors import TailboardError
from runs.models import Run


@dataclass(frozen=True, slots=True)
class Result:
    """One run's push, or the reason why none was requested."""

    config: ConfigFile
    push: Push | None = None
    refusal: str = ""


def drifted_from_the_same_file(config: ConfigFile) -> list[ConfigFile]:
    """The drifted configs of unfinished runs that share a repo file with this config."""
    if not config.layers:
        return []
    sharing = Q.create([("layers__contains", [layer]) for layer in config.layers], Q.OR)
    return list(
        ConfigFile.objects.filter(sharing, state=State.DRIFTED, run__in=Run.objects.unfrozen())
        .filter(run__watch__repo__watches__run=config.run_id)
        .select_related("run__host")
        .order_by("run__name", "id")
    )


def preview_all(config: ConfigFile) -> list[Offer]:
    return [offer(sibling, Intent()) for sibling in drifted_from_the_same_file(config)]


def push_all(
    config: ConfigFile, *, actor: User, reason: str = "", digests: Mapping[int, str] | None = None
) -> list[Result]:
    """A refusal for one run does not stop the rest. `digests` limits it to previewed configs."""
    results = []
    for sibling in drifted_from_the_same_file(config):
        if digests is not None and sibling.pk not in digests:
            continue
        digest = digests[sibling.pk] if digests else ""
        try:
            push = approvals.request(
                sibling, Intent(), actor=actor, reason=reason, digest=digest, reuse=True
            )
            results.append(Result(sibling, push=push))
        except TailboardError as refusal:
            results.append(Result(sibling, refusal=str(refusal)))
    return results
