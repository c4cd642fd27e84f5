from dataclasses import dataclass

import pytest
from pydantic import ValidationError

from runs import records


@dataclass(frozen=True)
class Limit:
    metric: str
    value: float = 0


@dataclass(frozen=True)
class Rule:
    name: str
    limits: list[Limit]


@dataclass(frozen=True)
class Renamed:
    title: str = ""


@records.upgrade(Renamed)
def _name_becomes_label(fields):
    return {"label": fields["name"]}


@records.upgrade(Renamed)
def _label_becomes_title(fields):
    return {"title": fields["label"]}


def test_nested_records_load_as_their_types_and_a_later_field_takes_its_default():
    stored = {"name": "a\udc80", "limits": [{"metric": "loss"}]}

    assert records.load(Rule, stored) == Rule("a\udc80", [Limit("loss", 0)])


@pytest.mark.parametrize("limit", [{"metric": "loss", "bound": 3}, {"metric": ["loss"]}])
def test_a_stored_field_that_its_type_does_not_have_is_an_error(limit):
    with pytest.raises(ValidationError, match=r"limits\.0"):
        records.load(Rule, {"name": "a", "limits": [limit]})


def test_each_version_is_upgraded_from_where_it_stands():
    latest = records.dump(Renamed, Renamed("a"))
    versions = [{"name": "a"}, {"label": "a", "_version": 2}, latest]

    assert latest == {"title": "a", "_version": 3}
    assert [records.load(Renamed, stored) for stored in versions] == [Renamed("a")] * 3


def test_a_version_from_a_later_release_is_refused():
    with pytest.raises(ValueError, match="later release"):
        records.load(Renamed, {"title": "a", "_version": 4})
