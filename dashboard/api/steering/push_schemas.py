"""The requests and replies of the push routes."""

import json
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal

from ninja import Field, Schema
from pydantic import BaseModel, ConfigDict, model_serializer

from configsync.pushes import queries, trial_plans
from configsync.pushes.models import Push, PushKind
from configsync.pushes.proposals import Intent
from configsync.trials.judging import Spread
from configsync.trials.queries import ConditionStatus, TrialStatus, status_of
from dashboard.api.configs.snapshots import LineOut
from runs.errors import TailboardError
from runs.models import Run
from runs.secrets import mask_secrets


class Strict(Schema):
    """Refuses unknown fields, so that a misspelt `keys` cannot push every key."""

    model_config = ConfigDict(extra="forbid")


class PushRequest(Strict):
    keys: list[str] | None = None
    prune: bool = False
    config: str | int = ""
    kind: Literal["repo", "file", "restore"] = "repo"
    values: dict[str, Any] | None = None
    reason: str = ""
    digest: str = ""
    trial: dict[str, Any] | None = Field(
        None, description="The same table as `[gate.trial]` in the rules. `{}` is the default trial"
    )

    def intent(self, run: Run) -> Intent:
        trial = None if self.trial is None else trial_plans.read(self.trial, run)
        return replace(self._change(), trial=trial)

    def _change(self) -> Intent:
        narrowed = self.keys is not None or self.prune
        if self.values is not None:
            if narrowed or self.kind != "repo":
                raise TailboardError("`values` cannot be combined with `keys`, `prune` or `kind`.")
            typed = {key: _as_typed(value) for key, value in self.values.items()}
            return Intent(PushKind.OVERRIDE, values=typed)
        if narrowed and self.kind != "repo":
            raise TailboardError("A whole file is written as it is: leave out `keys` and `prune`.")
        return Intent(self.kind, self.keys, self.prune)


def _as_typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Approval(Schema):
    digest: str = ""


class Reason(Schema):
    reason: str = ""


class RollbackRequest(Reason, Approval):
    pass


class AllRequest(Strict):
    config: str | int = ""
    reason: str = ""


# A `Schema` wraps each item to look for resolvers, which is slow for thousands of keys.
class Change(BaseModel):
    key: str
    kind: str
    old: str | None
    new: str | None
    live: str | None = Field(description="The same as `old`, named as in `diff --json`")
    repo: str | None = Field(
        description="The same as `new`, even in a rollback or an override. See `repo_value`"
    )
    repo_value: str | None = Field(
        None,
        description="The repo's own value when the push was requested, or null if it had none "
        "that could be read. Pushes that release 0.1.0 recorded leave this field out",
    )
    reload: str

    @model_serializer(mode="wrap")
    def _leave_out_what_was_not_recorded(self, serialize: Any):  # type: ignore[no-untyped-def]  # noqa: ANN202
        # A return annotation would take the place of this class's fields in the OpenAPI schema.
        return {
            name: value for name, value in serialize(self).items() if name in self.model_fields_set
        }


class PushPreview(Schema):
    host: str
    path: str
    digest: str
    changes: list[Change]
    lines: list[LineOut]
    warnings: list[str]
    reload_step: str
    trial_terms: list[str]

    @staticmethod
    def resolve_host(proposal: Any) -> str:
        return str(proposal.config.run.host.name)

    @staticmethod
    def resolve_path(proposal: Any) -> str:
        return str(proposal.config.path)


class KeyVerdict(Schema):
    state: str
    sentence: str
    step: float | None


class Event(Schema):
    at: datetime
    action: str
    actor: str
    run: str
    subject: str
    detail: str


class Comparison(Schema):
    """A metric's last finite values before the change, and its last within the trial."""

    metric: str
    before: Spread | None
    after: Spread | None
    sentence: str


class TrialOut(Schema):
    state: str = Field(description="`waiting`, `running`, `passed`, `failed` or `inconclusive`")
    note: str
    rows: int
    rows_seen: int
    first_step: float | None
    last_step: float | None
    conditions: list[ConditionStatus]
    comparisons: list[Comparison]
    is_proven: bool = Field(description="Whether evidence showed that the change was in effect")
    will_revert: bool
    revert_id: int | None = Field(description="The push that reverted it, as was approved")
    revert_note: str
    checkpoint: str
    kept_by: str
    caveat: str = Field(description="Says so if its rows may have been trained on the old values")
    restart_note: str = Field(description="Says so if the revert needs a restart to take effect")


class PushSummary(Schema):
    id: int
    state: str
    digest: str
    changes: list[Change]
    kind: str
    run: str
    host: str
    path: str
    note: str
    reason: str
    requested_by: str | None
    requested_at: datetime
    approved_by: str | None
    approved_at: datetime | None
    written_at: datetime | None
    rolls_back_id: int | None
    verdicts: dict[str, KeyVerdict]
    gate: str = Field(description="The name of the gate that asked for it, if one did")
    trial: TrialOut | None

    @staticmethod
    def resolve_trial(push: Push) -> TrialStatus | None:
        return status_of(push)

    @staticmethod
    def resolve_run(push: Push) -> str:
        return push.run.name

    @staticmethod
    def resolve_host(push: Push) -> str:
        return push.host.name

    @staticmethod
    def resolve_requested_by(push: Push) -> str | None:
        return push.requested_by.name if push.requested_by else None

    @staticmethod
    def resolve_approved_by(push: Push) -> str | None:
        return push.approved_by.name if push.approved_by else None


class PushDetail(PushSummary):
    step: float | None
    lines: list[LineOut]
    warnings: list[str]
    reload_step: str
    trial_terms: list[str]
    reload: str
    reload_output: str
    timeline: list[Event]

    @staticmethod
    def resolve_trial_terms(push: Push) -> list[str]:
        return status.terms if (status := status_of(push)) else []

    @staticmethod
    def resolve_step(push: Push) -> float | None:
        return push.snapshot.step if push.snapshot else None

    @staticmethod
    def resolve_reload_output(push: Push) -> str:
        return mask_secrets(push.reload_output)

    @staticmethod
    def resolve_timeline(push: Push) -> list[Any]:
        return queries.timeline(push)


class RunResult(Schema):
    run: str
    push: PushSummary | None
    refusal: str

    @staticmethod
    def resolve_run(result: Any) -> str:
        return str(result.config.run.name)


class PushSettings(Strict):
    second_person: bool = False
    pid_file: str = ""
    signal: str = "HUP"
    command: str = ""
