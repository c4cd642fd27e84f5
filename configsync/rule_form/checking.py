"""Reads one alert, gate or evidence rule, and checks its names against a run's."""

from collections.abc import Iterator, Mapping
from typing import Any

from configsync.comparison.editing import rule_text
from configsync.comparison.gates import Gate
from configsync.comparison.rules import Check, InvalidRules, Rules, parse_rules
from configsync.evidence.inputs import ConfigHistory
from configsync.rule_form.drafts import RuleKind, condition_of
from configsync.snapshots.sides import rules_of
from runs.errors import TailboardError
from runs.expressions.functions import FUNCTIONS
from runs.models import Run
from runs.series import catalog
from runs.text import did_you_mean, nearest

_is_number = FUNCTIONS["is_number"]


class UnknownNames(TailboardError):
    """The rule names a metric or a key that the run does not have, or not yet."""


def of_kind(rules: Rules, kind: RuleKind) -> tuple[Check | Gate, ...]:
    return rules.gates if kind == "gate" else rules.alerts if kind == "alert" else rules.evidence


def read_rule(kind: RuleKind, table: Mapping[str, Any]) -> Check | Gate:
    """Through the parser of rules files, so that the form accepts just what a file does."""
    try:
        rules = parse_rules(rule_text(kind, table).encode(errors="replace"))
    except InvalidRules as error:
        raise TailboardError(error.problem) from None
    except RecursionError:
        raise TailboardError("The rule's lists and tables are nested too deeply.") from None
    return of_kind(rules, kind)[0]


class RunNames:
    """The metrics and the keys that a rule of this run can read."""

    def __init__(self, run: Run) -> None:
        self.history = ConfigHistory(run, rules_of(run))
        self.metrics = catalog.names(run)
        self.keys = sorted(self.history.keys & self.history.config.keys())
        # A rule can read the step's and the time's columns too.
        self._logged = catalog.stored_names(run.pk)

    def check(self, rule: Check | Gate, *, allow_unknown: bool = False) -> None:
        """Refuse a name that is mistyped, a secret key, and text in the place of a number."""
        expressions, changed = [condition_of(rule)], []
        if isinstance(rule, Gate):
            trial = rule.trial.conditions if rule.trial else []
            expressions += [*rule.compute.values(), *(each.expression for each in trial)]
            changed = rule.keys
            self._check_types(rule.values)
        metrics = [name for each in expressions for name in each.metrics]
        keys = [*changed, *(key for each in expressions for key in each.config_keys)]
        if secret := next((key for key in keys if key in self.history.secret_keys), None):
            raise TailboardError(f"`{secret}` is secret, so no rule can read or set it.")
        if not allow_unknown and (unknown := list(self._unknown(metrics, keys))):
            raise UnknownNames(" ".join(unknown))

    def _unknown(self, metrics: list[str], keys: list[str]) -> Iterator[str]:
        for name in dict.fromkeys(metrics):
            if name not in self._logged:
                yield f"The run has logged no metric `{name}`.{_hint(name, self._logged)}"
        for key in dict.fromkeys(keys):
            if key not in self.history.config:
                hint = _hint(key, self.keys)
                yield f"The run's config has no key `{key}` with a plain value.{hint}"

    def _check_types(self, values: Mapping[str, Any]) -> None:
        for key, value in values.items():
            if isinstance(value, str) and _is_number(self.history.config.get(key)):
                raise TailboardError(
                    f"`{key}` is a number, and “{value}” is not. Write it as 0.5, 20 or 1e-4."
                )


def _hint(name: str, names: list[str] | set[str]) -> str:
    near = nearest(name[:200], sorted(names))
    return did_you_mean(near and f"`{near}`")
