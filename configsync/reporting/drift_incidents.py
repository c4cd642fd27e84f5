"""Words, opens and resolves a run's incidents for drift and for invalid configs."""

from django.urls import reverse

from configsync.evidence import queries
from configsync.evidence.results import Effect, EvidenceStatus
from configsync.models import Condition, ConfigFile, Drift, SideName, State, Watch
from configsync.reporting.explain import DriftDetail, brief, drift_details, grouped
from runs.alerts import incidents
from runs.alerts.incidents import Ending, Problem
from runs.alerts.models import Incident, Kind
from runs.models import Run
from runs.text import first_few

# Wait this long for evidence to come in, and for a file that is being saved to become whole.
_DEBOUNCE_SECONDS = 6
_UNCOMMITTED_SECONDS = 3600
_UNREADABLE_SECONDS = 300
# After a fix on the host, the recovery waits this long for rows that show whether it took effect.
_EVIDENCE_SECONDS = 25
_LISTED_KEYS = 20
_UNCOMMITTED = "uncommitted"


def report(watch: Watch) -> bool:
    """Bring the run's config incidents up to date, and return whether anything is wrong."""
    run, configs = watch.run, list(watch.run.configs.all())
    details = drift_details(run, configs)
    mailed = [detail for detail in details if not detail.override]
    # Drift is over only once the sides have been compared again.
    compared = all(
        each.state in (State.IN_SYNC, State.DRIFTED, State.UNWATCHED) for each in configs
    )
    main = incidents.open_of(Kind.DRIFT, run).filter(key="").first()
    by_incident: dict[str, list[DriftDetail]] = {}
    for detail in mailed:
        by_incident.setdefault(_incident_key(detail, main), []).append(detail)

    def ending(incident: Incident) -> Ending | None:
        if any(detail.drift.incident_key == incident.key for detail in mailed):
            note = "The config still differs from the repo, and another incident reports that."
            return Ending(note, fixed=False)
        return _recovery(watch, incident, details) if compared else None

    problems = [
        _drift_problem(run, key, by_incident[key], several_files=len(configs) > 1)
        for key in sorted(by_incident)
    ]
    incidents.sync(Kind.DRIFT, run, problems, ending)
    for key, listed in by_incident.items():
        if moved := [each.drift.pk for each in listed if each.drift.incident_key != key]:
            Drift.objects.filter(pk__in=moved).update(incident_key=key)

    invalid, unreadable = _config_errors(watch, configs), _read_errors(watch, configs)
    problems = [
        Problem(title, lines, _link(run), key, delay_seconds=delay_seconds)
        for key, title, lines, delay_seconds in (
            ("", _invalid_title(watch), invalid, _DEBOUNCE_SECONDS),
            ("unreadable", "Drift cannot be checked", unreadable, _UNREADABLE_SECONDS),
        )
        if lines
    ]
    # A file that cannot be read now may be as invalid as it was.
    still = " The host's config still differs from the repo's." if mailed else ""
    recovery = None if unreadable else Ending(f"Every config can be read, and is valid.{still}")
    incidents.sync(Kind.INVALID_CONFIG, run, problems, recovery)
    return bool(mailed or invalid or unreadable) or watch.state == State.MISSING


def _incident_key(detail: DriftDetail, main: Incident | None) -> str:
    """Drift that has been mailed stays in its incident until its patch is committed."""
    was_mailed = main is not None and main.told_titles and detail.drift.incident_key == ""
    return _UNCOMMITTED if detail.drift.uncommitted and not was_mailed else ""


def _drift_problem(
    run: Run, key: str, details: list[DriftDetail], *, several_files: bool
) -> Problem:
    oldest = min(details, key=lambda detail: detail.since).drift.opened
    words = "Uncommitted config change" if key else "Config drift"
    return Problem(
        key=key,
        title=f"{words}: {first_few([detail.key for detail in details], 3)}",
        lines=_lines(run, details, several_files=several_files),
        link=_link(run),
        since=oldest.taken_at,
        since_step=oldest.step if oldest.placed else None,
        delay_seconds=_UNCOMMITTED_SECONDS if key else _DEBOUNCE_SECONDS,
    )


def _lines(run: Run, details: list[DriftDetail], *, several_files: bool) -> list[str]:
    listed = details[:_LISTED_KEYS]
    groups, lines = grouped(listed), []
    for group in groups:
        first = group[0]
        # A message ends with the steps since the incident began, counted as it is sent.
        cost = first.began if len(groups) == 1 else first.cost
        lines += [_line(detail, several_files=several_files) for detail in group]
        lines.append(f"{first.cause} {cost}")
    if len(details) > len(listed):
        lines.append(f"{len(details) - len(listed):,} more keys differ.")
    sentences = queries.sentences(run)
    return lines + list(dict.fromkeys(filter(None, (sentences.get(each.key) for each in listed))))


def _line(detail: DriftDetail, *, several_files: bool) -> str:
    where = f" in {detail.config.name}" if several_files else ""
    repo, live = detail.change["repo"], detail.change["live"]
    repo, live = brief(repo, live), brief(live, repo)
    if other := detail.change.get("moved"):
        return f"{detail.key}{where}: moved, and is {other} on the host, with the same value {repo}"
    cause = "; only the encoding differs" if detail.change.get("encoding_only") else ""
    return f"{detail.key}{where}: repo {repo}, host {live} ({detail.label}{cause})"


def _recovery(watch: Watch, incident: Incident, details: list[DriftDetail]) -> Ending:
    if watch.state == State.UNWATCHED:
        return Ending("The config is no longer compared with the repo.")
    if not details:
        note = "The config file on the host matches the repo again."
    elif all(detail.override for detail in details):
        note = "Only deliberate overrides differ from the repo now."
    else:
        note = "Other keys still differ from the repo, and a separate incident reports them."
    return _with_evidence(note, watch.run, incident)


def update_recoveries(run: Run) -> None:
    """Put what a review has just found into the recoveries that are waiting for it."""
    for incident in incidents.with_unsent_recovery(Kind.DRIFT, run):
        first_sentence = f"{incident.note.partition('.')[0]}."
        incidents.revise_recovery(incident, _with_evidence(first_sentence, run, incident))


def _with_evidence(note: str, run: Run, incident: Incident) -> Ending:
    if not (unconfirmed := _unconfirmed(run, incident)):
        return Ending(note)
    others = incidents.open_for(run).filter(kind__in=(Kind.EVIDENCE, Kind.PUSH))
    alarms = list(others) if _contradicted(unconfirmed) else []
    is_awaited = alarms or not all(each and each.decided for each in unconfirmed.values())
    return Ending(
        f"{note} {_doubt(unconfirmed)}",
        # Once an alarm has said that the fix did not work, "Resolved" would only mislead.
        fixed=not any(alarm.told_titles for alarm in alarms),
        delay_seconds=_EVIDENCE_SECONDS if is_awaited else 0,
    )


def _doubt(unconfirmed: dict[str, Effect | None]) -> str:
    contradicted = _contradicted(unconfirmed)
    keys = contradicted or list(unconfirmed)
    values = f"the new {'value' if len(keys) == 1 else 'values'} of {first_few(keys, 3)}"
    if contradicted:
        return f"But the trainer does not use {values}."
    return f"Nothing shows yet that the trainer uses {values}."


def _contradicted(effects: dict[str, Effect | None]) -> list[str]:
    return [
        key for key, each in effects.items() if each and each.state == EvidenceStatus.CONTRADICTED
    ]


def _unconfirmed(run: Run, incident: Incident) -> dict[str, Effect | None]:
    """The keys that were fixed on the host, where a running trainer may not have noticed."""
    fixed = Drift.objects.filter(
        config__run=run,
        incident_key=incident.key,
        closed__side=SideName.LIVE,
        closed__taken_at__gte=min(incident.since, incident.opened_at),
    )
    # By key, the snapshot of its latest fix. Evidence for an earlier change says nothing of it.
    fixes = dict(fixed.values_list("key", "closed"))
    effects = {
        k: each for k, each in queries.in_effect(run).items() if each.change_id == fixes.get(k)
    }
    confirmed = {key for key, each in effects.items() if each.state == EvidenceStatus.CONFIRMED}
    return {key: effects.get(key) for key in fixes if key not in confirmed}


def _config_errors(watch: Watch, configs: list[ConfigFile]) -> list[str]:
    lines = [watch.rules_error] if watch.rules_error else []
    for config in configs:
        if config.state in (State.INVALID, State.MISSING) and not _is_awaited(config):
            lines += config.verdict["notes"]
        failed = [check for check in config.verdict["checks"] if check["state"] == "fails"]
        lines += [
            f"{config.name} fails the check “{each['name']}”. {each['detail']}" for each in failed
        ]
    return lines


def _invalid_title(watch: Watch) -> str:
    if watch.state in (State.INVALID, State.MISSING):
        return f"A config is {watch.state}"
    return "The rules are invalid" if watch.rules_error else "The config on the host breaks a rule"


def _is_awaited(config: ConfigFile) -> bool:
    """A trainer that has not started may not have written its config either."""
    never_seen = config.live_condition == Condition.MISSING and not config.sealed_live
    return never_seen and not config.run.logs.filter(rows__gt=0).exists()


def _read_errors(watch: Watch, configs: list[ConfigFile]) -> list[str]:
    errors = [each.live_error for each in configs if each.live_condition == Condition.UNREADABLE]
    return [watch.repo_error, *errors] if watch.repo_error else errors


def _link(run: Run) -> str:
    return reverse("run_drift", args=[run.name])
