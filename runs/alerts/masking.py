"""Masks a key that became secret later, in the incidents and messages that were stored before."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from runs import masking
from runs.alerts.models import Incident, Message

# A message about a push has no incident, and only its link says what it is about.
_PUSH_LINK = re.compile(r"/pushes/(\d+)/")
# The same holds for the incidents that a daily summary lists.
_INCIDENT_LINK = re.compile(r"/incidents/(\d+)/")


def mask_incidents(incidents: Sequence[Incident]) -> None:
    """Mask the secrets in their text. The stored rows do not change."""
    maskers = masking.maskers({f"incident {incident.pk}" for incident in incidents})
    for incident in incidents:
        if mask := maskers.get(f"incident {incident.pk}"):
            incident.title, incident.note = mask(incident.title), mask(incident.note)
            incident.lines = [mask(line) for line in incident.lines]


def mask_messages(messages: Sequence[Message]) -> None:
    """Mask the secrets in their text. The stored rows do not change."""
    subjects = _subjects(messages)
    maskers = masking.maskers(set().union(*subjects.values()))
    for message in messages:
        _mask(message, subjects[message.pk], maskers)


def keep_masked(run_name: str) -> None:
    """Call this before a run is deleted. Its messages stay, and its secrets are then unknown."""
    if not masking.maskers([f"run {run_name}"]):
        return
    messages = list(Message.objects.only("subject", "sections"))
    subjects = _subjects(messages)
    maskers = masking.subjects_of_run(run_name, set().union(*subjects.values()))
    for message in messages:
        if _mask(message, subjects[message.pk], maskers):
            message.save(update_fields=["subject", "sections"])


def _subjects(messages: Sequence[Message]) -> dict[int, set[str]]:
    """The incidents and pushes that each message is about."""
    subjects: defaultdict[int, set[str]] = defaultdict(set)
    links = Message.incidents.through.objects.filter(message__in=messages)
    for message_id, incident_id in links.values_list("message", "incident"):
        subjects[message_id].add(f"incident {incident_id}")
    for message in messages:
        for section in message.sections:
            if found := _PUSH_LINK.fullmatch(section.link):
                subjects[message.pk].add(f"push {found[1]}")
            if found := _INCIDENT_LINK.fullmatch(section.incident_link):
                subjects[message.pk].add(f"incident {found[1]}")
    return subjects


def _mask(message: Message, subjects: set[str], maskers: Mapping[str, masking.Masker]) -> bool:
    """Returns whether any of the maskers applied."""
    applying = {maskers[subject] for subject in subjects if subject in maskers}
    for mask in applying:
        message.subject = mask(message.subject)
        message.sections = [
            replace(section, title=mask(section.title), lines=list(map(mask, section.lines)))
            for section in message.sections
        ]
    return bool(applying)
