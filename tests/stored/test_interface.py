"""A program that was written against a release keeps working."""

import json

import pytest

from runs import attaching
from runs.hosts import registry
from tests.stored.interface import STORED, breaks, describe

RECORDS = sorted(STORED.glob("*.interface.json"))


def broken(record):
    return breaks(json.loads(record.read_text()), describe(with_imported=True))


@pytest.mark.parametrize("record", RECORDS, ids=lambda path: path.name)
def test_all_that_a_release_offered_is_still_offered(record):
    assert broken(record) == []


def test_a_removed_name_and_a_changed_signature_are_noticed(monkeypatch):
    def attach(host, name, spec, project, *, actor): ...

    attach.__module__ = attaching.__name__
    monkeypatch.setattr(attaching, "attach", attach)
    monkeypatch.delattr(registry, "pause")

    assert broken(RECORDS[0]) == [
        "function runs.attaching.attach has lost host at 1",
        "function runs.attaching.attach has lost name at 0",
        "function runs.attaching.attach now requires project",
        "function runs.hosts.registry.pause is gone",
        "module runs.hosts.registry has lost pause",
    ]
