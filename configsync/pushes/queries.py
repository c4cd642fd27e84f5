"""Reading pushes, for pages and the API."""

from django.db.models import QuerySet

from configsync.models import ConfigFile
from configsync.pushes.models import Push
from configsync.pushes.states import UNDER_WAY, PushState
from runs.accounts.models import User
from runs.audit.models import AuditEvent
from runs.audit.search import mask_events
from runs.errors import NotFound, TailboardError
from runs.models import Run
from runs.text import sanitize


def detailed() -> QuerySet[Push]:
    return Push.objects.select_related(
        "run", "host", "requested_by", "approved_by", "trial", "reverted_trial"
    )


def listed(*, run: str = "", state: str = "") -> QuerySet[Push]:
    """The pushes that match the filters, newest first."""
    wanted = {"run__name": run, "state": state}
    given = {name: sanitize(text) for name, text in wanted.items() if text}
    return detailed().filter(**given).defer("lines", "reload_output", "sealed_intent")


def get_push(number: int) -> Push:
    if (push := detailed().filter(pk=number).first()) is None:
        raise NotFound(f"There is no push {number}.")
    return push


def waiting_count() -> int:
    return Push.objects.filter(state=PushState.REQUESTED).count()


def under_way(config: ConfigFile, digest: str, requested_by: User) -> Push | None:
    """The same unfinished request by the same person, which a double click would repeat."""
    same = detailed().filter(config=config, digest=sanitize(digest), requested_by=requested_by)
    return same.filter(state__in=UNDER_WAY).first()


def timeline(push: Push) -> list[AuditEvent]:
    own = AuditEvent.objects.filter(subject=push.subject, action__startswith="push.")
    events = list(own.order_by("id"))
    mask_events(events)
    for event in events if push.withheld else ():
        event.detail = ""
    return events


def config_of(run: Run, wanted: str = "") -> ConfigFile:
    """The config that a push is for: named by its id or live path, or the only one it can be."""
    configs = [config for config in run.configs.all() if config.path]
    if not configs:
        raise TailboardError(
            f"{run.name} watches no config on its host, so a push has no file to write."
        )
    if wanted:
        candidates = [config for config in configs if wanted in (str(config.pk), config.path)]
    else:
        candidates = [config for config in configs if config.state != "in_sync"] or configs[:1]
    if len(candidates) != 1:
        paths = ", ".join(config.path for config in configs)
        raise TailboardError(f"Name one of the configs that {run.name} watches: {paths}.")
    return candidates[0]
