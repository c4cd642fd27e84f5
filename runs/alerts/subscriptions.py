"""Which users and channels are notified of which incidents."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from django.db import transaction

from runs.accounts.models import User
from runs.alerts.models import Channel, Incident, Kind, Preference, RunChoice, Scope
from runs.errors import TailboardError
from runs.models import Run


def preference_of(user: User) -> Preference:
    stored: Preference | None = getattr(user, "preference", None)
    return stored or Preference(user_id=user.pk, scope=Scope.ALL if user.is_admin else Scope.OWN)


def muted_kinds(wanted: Collection[str]) -> list[str]:
    """The muted kinds are the ones stored, so that a kind added later reaches everyone."""
    if unknown := sorted(set(wanted) - set(Kind.values)):
        raise TailboardError(
            f"{unknown[0]!r} is not a kind of incident: use {', '.join(Kind.values)}."
        )
    return [kind for kind in Kind.values if kind not in wanted]


def wanted_kinds(muted: Collection[str]) -> list[str]:
    return [kind for kind in Kind.values if kind not in muted]


def choose(user: User, *, scope: str, kinds: Collection[str]) -> None:
    if scope not in Scope.values:
        raise TailboardError(f"{scope!r} is not a valid scope: use {', '.join(Scope.values)}.")
    user.preference, _ = Preference.objects.update_or_create(
        user=user, defaults={"scope": scope, "muted_kinds": muted_kinds(kinds)}
    )


@transaction.atomic
def choose_run(user: User, run: Run, follow: bool | None) -> None:
    """Follow the run, mute it, or with `None` leave it to the user's scope."""
    if follow is None:
        user.run_choices.filter(run=run).delete()
    else:
        RunChoice.objects.update_or_create(user=user, run=run, defaults={"follow": follow})


def follows(user: User, run: Run) -> bool:
    return _follows(user, run, dict(user.run_choices.filter(run=run).values_list("run", "follow")))


def covers(channel: Channel, runs: Iterable[Run]) -> bool:
    """Whether a message about these runs is for the channel, which may be one project's."""
    return channel.project_id in (None, *(run.project_id for run in runs))


def audience(incidents: Collection[Incident]) -> dict[User | Channel, list[Incident]]:
    """Each recipient, with those of the incidents that it wants."""
    concerns = {incident.pk: _runs_concerned(incident) for incident in incidents}
    choices: defaultdict[int, dict[int, bool]] = defaultdict(dict)
    for user_id, run_id, follow in RunChoice.objects.values_list("user", "run", "follow"):
        choices[user_id][run_id] = follow
    wanted: dict[User | Channel, list[Incident]] = {}
    for user in User.objects.filter(is_active=True).select_related("preference").order_by("pk"):
        wanted[user] = [
            incident
            for incident in _unmuted(incidents, preference_of(user).muted_kinds)
            if _wants(user, concerns[incident.pk], choices[user.pk])
        ]
    for channel in Channel.objects.order_by("pk"):
        wanted[channel] = [
            incident
            for incident in _unmuted(incidents, channel.muted_kinds)
            if covers(channel, concerns[incident.pk])
        ]
    return {recipient: found for recipient, found in wanted.items() if found}


def _runs_concerned(incident: Incident) -> list[Run]:
    if incident.run:
        return [incident.run]
    return list(Run.objects.unfrozen().filter(host=incident.host_id))


def _unmuted(incidents: Iterable[Incident], muted: Collection[str]) -> list[Incident]:
    return [incident for incident in incidents if incident.kind not in muted]


def _wants(user: User, runs: list[Run], choices: dict[int, bool]) -> bool:
    if not runs:
        return preference_of(user).scope == Scope.ALL
    return any(_follows(user, run, choices) for run in runs)


def _follows(user: User, run: Run, choices: dict[int, bool]) -> bool:
    scope = preference_of(user).scope
    return choices.get(
        run.pk, scope == Scope.ALL or (scope == Scope.OWN and run.owner_id == user.pk)
    )
