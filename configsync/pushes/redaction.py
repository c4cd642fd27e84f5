"""Masks the values of keys that a rule declared secret after text about them had been stored.

A value that is secret by its name or its shape was masked from the start, and is not searched for.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Final

from django.db.models import Q

from configsync import run_rules
from configsync.comparison.rules import Rules
from configsync.comparison.secrets import secret_parts
from configsync.evidence.inputs import ConfigHistory
from configsync.evidence.models import Review
from configsync.formats.keys import key_of, path_of
from configsync.models import Condition, Snapshot, Watch
from configsync.pushes.models import Push, PushKind, Trial
from configsync.pushes.proposals import Intent
from configsync.snapshots.load import of_snapshot
from runs.alerts.models import Incident
from runs.models import Run
from runs.secrets import MASK

# A shorter value, such as 7, is masked only on a line that names its key.
_DISTINCT_LENGTH = 4
# A message cuts a long value short, and keeps at least this much of it.
_CUT_LENGTH = 24

# The first two are the labels in text that release 0.1.0 stored.
_RELOAD_LABELS = "hot|restart|no restart needed|needs a restart"
# These match the places where Tailboard's own sentences put values, so they also find a value that
# no snapshot holds. They must keep matching every wording that has been stored.
_VALUE_PLACES = [
    re.compile(r"^(?P<key>.+?): (?P<a>.*?) → (?P<b>.*?)(?: \((?:" + _RELOAD_LABELS + r")\))?$"),
    re.compile(
        r"^(?P<key>.+?)(?: in \S+)?: repo (?P<a>.*?), (?:host|live) (?P<b>.*?)(?: \([^()]*\))?$"
    ),
    re.compile(r"`(?P<key>[^`]+?): (?P<a>[^`]*)(?P<b>)`"),
]

# Cached by snapshot and rules version, since snapshots never change and pages refresh often.
_cached: dict[tuple[int, str], dict[str, set[str]]] = {}
_CACHE_LIMIT = 20_000

_VALUES: Final = ("old", "new", "repo", "live", "repo_value")
_WITHHELD = "Hidden, because a key was declared secret after this push was requested."


class Masker:
    """Masks one run's text, given each secret key with the values that it has had."""

    def __init__(self, values: Mapping[str, Collection[str]]) -> None:
        self._keys = set(values)
        texts = {text for found in values.values() for text in found}
        texts |= {" ".join(text.split()) for text in texts}
        long = sorted((text for text in texts if len(text) >= _DISTINCT_LENGTH), key=len)[::-1]
        whole = [rf"{re.escape(text)}(?!\w)" for text in long]
        cut = [f"{re.escape(t[:_CUT_LENGTH])}.{{0,1000}}?…" for t in long if len(t) > _CUT_LENGTH]
        self._anywhere = re.compile(rf"(?<!\w)(?:{'|'.join([*whole, *cut]) or '(?!)'})")
        self._short = {
            key: short
            for key, found in values.items()
            if (short := [text for text in found if 0 < len(text) < _DISTINCT_LENGTH])
        }

    def __call__(self, text: str, about: Collection[str] = ()) -> str:
        """The short values of the keys in `about` are masked even where the key is not named."""
        lines = self._anywhere.sub(MASK, text).split("\n")
        return "\n".join(self._mask_line(line, about) for line in lines)

    def _mask_line(self, line: str, about: Collection[str]) -> str:
        for place in _VALUE_PLACES:
            line = place.sub(self._mask_place, line)
        for key, values in self._short.items():
            if key in about or (key in line and re.search(_any_word([key]), line)):
                line = re.sub(_any_word(values), MASK, line)
        return line

    def _mask_place(self, found: re.Match[str]) -> str:
        text, offset = found[0], found.start()
        for group in ("b", "a") if found["key"] in self._keys else ():
            if found[group] not in ("", "absent"):
                text = (
                    text[: found.start(group) - offset] + MASK + text[found.end(group) - offset :]
                )
        return text


def maskers(subjects: Collection[str]) -> dict[str, Masker]:
    """A masker for each subject whose run has `secret` rules. One run's subjects share theirs.

    A subject is "run NAME", "push ID" or "incident ID".
    """
    run_ids = _run_ids(subjects)
    by_run = {}
    for watch in Watch.objects.filter(run__in=set(run_ids.values())):
        rules = run_rules.stated_rules(watch)
        if rules.secret and (values := _declared_values(watch, rules)):
            by_run[watch.run_id] = Masker(values)
    return {subject: by_run[run_id] for subject, run_id in run_ids.items() if run_id in by_run}


def masker_for(run: Run) -> Masker:
    """The run's masker, which changes nothing if the run has no `secret` rule."""
    subject = f"run {run.name}"
    return maskers([subject]).get(subject, Masker({}))


def _run_ids(subjects: Collection[str]) -> dict[str, int]:
    names: defaultdict[str, list[str]] = defaultdict(list)
    for subject in subjects:
        kind, _, name = subject.partition(" ")
        names[kind].append(name)
    found = {
        "run": Run.objects.filter(name__in=names["run"]).values_list("name", "pk"),
        "push": Push.objects.filter(pk__in=names["push"]).values_list("pk", "run"),
        "incident": Incident.objects.filter(pk__in=names["incident"]).values_list("pk", "run"),
    }
    return {f"{kind} {name}": run_id for kind in found for name, run_id in found[kind] if run_id}


def _declared_values(watch: Watch, rules: Rules) -> dict[str, set[str]]:
    """Each key that only a rule makes secret, with the values that it had or was asked to have."""
    values: defaultdict[str, set[str]] = defaultdict(set)
    version = run_rules.version(watch)
    if len(_cached) > _CACHE_LIMIT:
        _cached.clear()
    valid = Snapshot.objects.filter(config__run=watch.run_id, condition=Condition.VALID)
    for snapshot in valid.only("side", "condition"):
        if (found := _cached.get((snapshot.pk, version))) is None:
            found = _cached[snapshot.pk, version] = _declared_in(snapshot, rules)
        for key, texts in found.items():
            values[key] |= texts
    overrides = Push.objects.filter(run=watch.run_id, kind=PushKind.OVERRIDE)
    for sealed in overrides.values_list("sealed_intent", flat=True):
        for key, typed in Intent.unseal(sealed).values.items():
            if key in values or _is_declared(key, rules):
                values[key] |= {typed, typed.strip(" \"'")}
    return values


def _declared_in(snapshot: Snapshot, rules: Rules) -> dict[str, set[str]]:
    side, before = of_snapshot(snapshot, rules), of_snapshot(snapshot, replace(rules, secret=()))
    if side is None or before is None:
        return {}
    found: dict[str, set[str]] = {}
    for key in side.secret_keys - before.secret_keys:
        setting = side.settings[key]
        parts = secret_parts(key, setting.path, setting.value, rules) or ()
        # Older text may call the key by the name that it had before an alias.
        found |= {name: {setting.value.text, *parts} for name in rules.names_of(key)}
    return found


def _is_declared(key: str, rules: Rules) -> bool:
    path = path_of(key)
    return any(rules.hides(key_of(path[: last + 1])) for last in range(len(path)))


def _any_word(texts: Collection[str]) -> str:
    choices = "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))
    return rf"(?<![\w.])(?:{choices})(?!\.?\w)"


def mask_stored_values(watch: Watch) -> None:
    """Mask the run's pushes and evidence in the transaction that changes its rules.

    The next review would be too late, since it waits until the run's logs have been read.
    """
    rules = run_rules.stated_rules(watch)
    if not rules.secret:
        return
    # A review that began under the old rules finishes first, and so cannot undo the masking.
    review = Review.objects.select_for_update().filter(run=watch.run_id).first()
    secret_keys = ConfigHistory(watch.run, rules).secret_keys
    mask = Masker(_declared_values(watch, rules))
    for push in Push.objects.filter(run=watch.run_id).defer("lines").select_for_update():
        # A push can add a key that neither the repo nor the host has.
        keys = secret_keys | {key for key in push.keys if _is_declared(key, rules)}
        if not keys <= set(push.masked_keys):
            _mask_push(push, keys, mask)
    if review:
        _mask_review(review, secret_keys, mask)


def mask_new_secrets(run: Run, secret_keys: Collection[str]) -> None:
    """Mask the run's pushes that were stored before one of these keys was secret."""
    if not secret_keys:
        return
    unchecked = Push.objects.filter(~Q(masked_keys__contains=sorted(secret_keys)), run=run)
    for push in unchecked.select_for_update():
        _mask_push(push, secret_keys, masker_for(run))


def _mask_push(push: Push, secret_keys: Collection[str], mask: Masker) -> None:
    # The lines around a change may show any key.
    push.lines = [{"kind": "gap", "text": _WITHHELD}]
    push.reload_output = ""
    push.reason, push.note = mask(push.reason, about=push.keys), mask(push.note)
    for change in push.changes:
        if change["key"] in secret_keys and change["key"] not in push.masked_keys:
            push.withheld = True
            for name in _VALUES:
                if change.get(name) is not None:
                    change[name] = MASK
            push.note = ""
            if verdict := push.verdicts.get(change["key"]):
                push.verdicts[change["key"]] = replace(verdict, sentence=_WITHHELD)
    push.masked_keys = sorted({*push.masked_keys, *secret_keys})
    masked = ["lines", "reload_output", "changes", "reason", "note", "verdicts"]
    push.save(update_fields=[*masked, "masked_keys", "withheld"])
    for trial in Trial.objects.select_for_update().filter(push=push):
        # Its conditions may have read a config value.
        for tally in trial.progress["tallies"] if trial.progress else ():
            if reading := tally["reading"]:
                reading["detail"] = mask(reading["detail"])
        trial.note, trial.revert_note = mask(trial.note), mask(trial.revert_note)
        trial.save(update_fields=["progress", "note", "revert_note"])


def _mask_review(review: Review, secret_keys: Collection[str], mask: Masker) -> None:
    for key, effect in review.effects.items():
        text, sentence = mask(effect.text, about=[key]), mask(effect.sentence, about=[key])
        review.effects[key] = replace(effect, text=text, sentence=sentence)
    review.findings = [
        replace(
            finding,
            sentence=mask(finding.sentence, about=finding.keys),
            bounds=[each for each in finding.bounds if each.key not in secret_keys],
        )
        for finding in review.findings
    ]
    review.save(update_fields=["effects", "findings"])
