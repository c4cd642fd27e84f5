"""Decides when values of one name are about different things, such as data sets or folds.

The words beside a value may be any message. They are known to matter only when the same name comes
again, with other words, at a step that it already had. Then they are the subject of another series.
"""

from dataclasses import dataclass, field, replace
from typing import Any

_MOST_SUBJECTS = 200
_MOST_SERIES = 200


@dataclass(slots=True)
class Series:
    """The subject and the step of its first point, and those of its latest, with its value."""

    first_subject: str
    first_step: float
    subject: str
    step: float
    value: str


@dataclass(slots=True)
class Subjects:
    # For each kind of line, by the name of its main value.
    series: dict[str, Series] = field(default_factory=dict)
    # The subjects that have series of their own.
    separate: list[str] = field(default_factory=list)
    # What a heading such as `Fold 2` announced.
    heading: str = ""
    # Points that nothing tells apart from another at their step, and the name of the latest.
    doubled: int = 0
    doubled_name: str = ""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Subjects":
        series = {name: Series(**each) for name, each in data.get("series", {}).items()}
        return replace(cls(**data), series=series)

    def place(self, name: str, subject: str, step: float, value: float | None) -> str:
        """Note a point. Returns its subject, if that has a series of its own.

        The value is `None` where several at one step are normal, as they are in one epoch.
        """
        subject = self._headed(subject)
        series, own = self.series.get(name), ""
        if series and subject != series.first_subject and self._is_separate(series, subject, step):
            own, name = subject, f"{name} ({subject})"
            series = self.series.get(name)
        written = "" if value is None else repr(value)
        if not series:
            if len(self.series) < _MOST_SERIES:
                self.series[name] = Series(subject, step, subject, step, written)
            return own
        if step == series.step:
            if series.subject not in (subject, series.first_subject):
                # The other subject came first at this step, so only now is it known to matter.
                self._set_apart(series.subject)
            if written and written != series.value:
                self.doubled, self.doubled_name = self.doubled + 1, name
        series.subject, series.step, series.value = subject, step, written
        return own

    def goes_on(self, name: str, subject: str, step: float) -> bool:
        """Whether such a point would only add a later step to the series of that name."""
        series = self.series.get(name)
        return not series or (series.step < step and series.subject == self._headed(subject))

    def _headed(self, subject: str) -> str:
        return f"{self.heading} {subject}".strip() if self.heading else subject

    def _is_separate(self, series: Series, subject: str, step: float) -> bool:
        # A resume also goes back, but seldom to the start. A bar may skip its first counts.
        near_start = (series.step - series.first_step) / 10 if self.heading else 0
        starts_again = step <= series.first_step + near_start
        if subject != series.subject and (step == series.step or starts_again):
            self._set_apart(subject)
        return subject in self.separate

    def _set_apart(self, subject: str) -> None:
        if subject and subject not in self.separate and len(self.separate) < _MOST_SUBJECTS:
            self.separate.append(subject)
