"""Opens and resolves the incidents that follow from a verdict."""

from django.urls import reverse

from configsync.drift.stories import Story, brief, grouped, stories
from configsync.evidence import effects
from configsync.models import Condition, ConfigFile, State, Watch
from runs.alerts import incidents
from runs.alerts.models import Incident, Kind
from runs.models import Run
from runs.text import first_few

# Time for the evidence to come in, and for a file that is being saved to become whole.
_SETTLE_SECONDS = 6
_UNCOMMITTED_SECONDS = 3600
_UNREADABLE_SECONDS = 300
_LISTED_KEYS = 20


def report(watch: Watch) -> bool:
    """Returns whether anything is wrong."""
    run, configs = watch.run, list(watch.run.configs.all())
    told = stories(run, configs)
    mailed = [story for story in told if not story.override]
    # Drift is over only once the sides have been compared again.
    compared = all(
        each.state in (State.IN_SYNC, State.DRIFTED, State.UNWATCHED) for each in configs
    )
    still_open = set(Incident.objects.filter(run=run, resolved_at=None).values_list("kind", "key"))
    for uncommitted in (False, True):
        key = "uncommitted" if uncommitted else ""
        if these := [story for story in mailed if story.drift.uncommitted == uncommitted]:
            _report_drift(run, key, these, several_files=len(configs) > 1)
        elif compared and (Kind.DRIFT, key) in still_open:
            incidents.clear(Kind.DRIFT, run=run, key=key, note=_outcome(watch, told))
    invalid, unreadable = _faults(watch, configs), _blind_spots(watch, configs)
    for key, title, lines, delay_seconds in (
        ("", _fault_title(watch), invalid, _SETTLE_SECONDS),
        ("unreadable", "Drift cannot be checked", unreadable, _UNREADABLE_SECONDS),
    ):
        if lines:
            _report_fault(run, key, title, lines, delay_seconds)
        elif (Kind.INVALID_CONFIG, key) in still_open:
            incidents.clear(Kind.INVALID_CONFIG, run=run, key=key)
    return bool(mailed or invalid or unreadable) or watch.state == State.MISSING


def _report_drift(run: Run, key: str, told: list[Story], *, several_files: bool) -> None:
    oldest = min(told, key=lambda story: story.since).drift.opened
    words = "Deployed, not committed" if key else "Config drift"
    incidents.report(
        Kind.DRIFT,
        run=run,
        key=key,
        title=f"{words}: {first_few([story.key for story in told], 3)}",
        lines=_lines(run, told, several_files=several_files),
        link=_link(run),
        since=oldest.taken_at,
        since_step=oldest.step if oldest.placed else None,
        delay_seconds=_UNCOMMITTED_SECONDS if key else _SETTLE_SECONDS,
    )


def _lines(run: Run, told: list[Story], *, several_files: bool) -> list[str]:
    listed = told[:_LISTED_KEYS]
    groups, lines = grouped(listed), []
    for group in groups:
        first = group[0]
        # A message ends with the steps since the incident began, counted as it is sent.
        cost = first.began if len(groups) == 1 and not first.at_least else first.cost
        lines += [_line(story, several_files=several_files) for story in group]
        lines.append(f"{first.cause} {cost}")
    if len(told) > len(listed):
        lines.append(f"{len(told) - len(listed):,} more keys differ.")
    sentences = effects.sentences(run)
    return lines + list(dict.fromkeys(filter(None, (sentences.get(each.key) for each in listed))))


def _line(story: Story, *, several_files: bool) -> str:
    where = f" in {story.config.name}" if several_files else ""
    repo, live = brief(story.change["repo"]), brief(story.change["live"])
    if other := story.change.get("moved"):
        return f"{story.key}{where}: moved, and is {other} on the host, with the same value {repo}"
    return f"{story.key}{where}: repo {repo}, live {live} ({story.label})"


def _outcome(watch: Watch, told: list[Story]) -> str:
    if watch.state == State.UNWATCHED:
        return "The config is no longer compared with the repo."
    if not told:
        return "The live config is in sync with the repo again."
    if all(story.override for story in told):
        return "Only deliberate overrides differ from the repo now."
    return "What still differs from the repo is reported by itself."


def _faults(watch: Watch, configs: list[ConfigFile]) -> list[str]:
    lines = [watch.rules_error] if watch.rules_error else []
    for config in configs:
        if config.state in (State.INVALID, State.MISSING) and not _is_awaited(config):
            lines += config.verdict["notes"]
        failed = [check for check in config.verdict["checks"] if check["state"] == "fails"]
        lines += [f"{config.name} breaks “{each['name']}”. {each['detail']}" for each in failed]
    return lines


def _fault_title(watch: Watch) -> str:
    if watch.state in (State.INVALID, State.MISSING):
        return f"A config is {watch.state}"
    return "The rules are invalid" if watch.rules_error else "The live config breaks a rule"


def _is_awaited(config: ConfigFile) -> bool:
    """A trainer that has not started may not have written its config either."""
    never_seen = config.live_condition == Condition.MISSING and not config.sealed_live
    return never_seen and not config.run.logs.filter(rows__gt=0).exists()


def _blind_spots(watch: Watch, configs: list[ConfigFile]) -> list[str]:
    errors = [each.live_error for each in configs if each.live_condition == Condition.UNREADABLE]
    return [watch.repo_error, *errors] if watch.repo_error else errors


def _report_fault(run: Run, key: str, title: str, lines: list[str], delay_seconds: int) -> None:
    incidents.report(
        Kind.INVALID_CONFIG,
        run=run,
        key=key,
        title=title,
        lines=lines,
        link=_link(run),
        delay_seconds=delay_seconds,
    )


def _link(run: Run) -> str:
    return reverse("run_drift", args=[run.name])
