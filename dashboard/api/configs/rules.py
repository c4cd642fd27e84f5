"""A run's rules. Those that are saved in Tailboard apply in addition to the repo's."""

from typing import Any, Literal

from django.http import HttpRequest
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from configsync import rule_editing
from configsync.reporting.rule_suggestions import Suggestion, suggestions
from configsync.rule_editing import ShownRules
from configsync.rule_form import checking, entries
from configsync.rule_form.drafts import RuleKind
from configsync.rule_form.preview import Preview, preview
from dashboard.access import get_run, role_required, user_of
from runs.accounts.models import Role

router = Router(tags=["rules"])


class RulesIn(Schema):
    text: str
    use_repo_rules: bool = True
    version: str = ""


class RulesOut(RulesIn):
    repo_path: str
    repo_text: str
    repo_error: str
    kept_secrets: list[str]


class LabelIn(Schema):
    key: str
    label: Literal["ignore", "hot", "restart", "secret"]


class AdditionIn(Schema):
    toml: str


class RuleSuggestionOut(AdditionIn):
    reason: str


class PatternIn(Schema):
    pattern: str


class RuleIn(Schema):
    kind: RuleKind
    rule: dict[str, Any] = Field(description="The table, with the settings of a rules file")
    allow_unknown_names: bool = Field(
        False, description="Accept a metric or a key that the run does not have yet"
    )


class RuleEditIn(RuleIn):
    replaces: str = Field("", description="The name of the saved rule that this one replaces")
    version: str = Field("", description="That rule's, to get 409 if someone has changed it")


class RuleEntryOut(Schema):
    kind: RuleKind
    name: str
    condition: str
    rows: int
    keys: list[str]
    has_trial: bool
    in_repo: bool
    editable: bool
    version: str


class StretchOut(Schema):
    first_step: int | float
    last_step: int | float
    rows: int
    met_at: int | float | None = Field(description="Where it had lasted for the rule's `rows`")


class RulePreviewOut(Schema):
    stretches: list[StretchOut] = Field(
        description="Where an alert or a gate held, or where an evidence rule failed"
    )
    rows: int
    first_step: int | float | None
    is_whole_history: bool
    problem: str
    sentence: str


@router.get("/runs/{name}/rules", response=RulesOut)
def rules(request: HttpRequest, name: str) -> ShownRules:
    return rule_editing.shown(get_run(name), to=user_of(request))


@router.put("/runs/{name}/rules", response=RulesOut)
@role_required(Role.ADMIN)
def save_rules(request: HttpRequest, name: str, body: RulesIn) -> ShownRules:
    """Replace the rules that are saved in Tailboard.

    Send the `version` that you read, and the answer is 409 if someone has changed them since.
    """
    rule_editing.save(get_run(name), **body.dict(), actor=user_of(request))
    return rules(request, name)


@router.post("/runs/{name}/rules/labels", response=RulesOut)
@role_required(Role.ADMIN)
def label_key(request: HttpRequest, name: str, body: LabelIn) -> ShownRules:
    rule_editing.label_key(get_run(name), body.label, body.key, actor=user_of(request))
    return rules(request, name)


@router.get("/runs/{name}/rules/suggestions", response=list[RuleSuggestionOut])
@paginate
def suggested_rules(request: HttpRequest, name: str) -> list[Suggestion]:
    return suggestions(get_run(name))


@router.post("/runs/{name}/rules/additions", response=RulesOut)
@role_required(Role.ADMIN)
def add_rules(request: HttpRequest, name: str, body: AdditionIn) -> ShownRules:
    """Add more TOML, such as that of a suggestion, to the rules."""
    rule_editing.add(get_run(name), body.toml, actor=user_of(request))
    return rules(request, name)


@router.post("/runs/{name}/rules/clear-secret", response=RulesOut)
@role_required(Role.ADMIN)
def clear_secret(request: HttpRequest, name: str, body: PatternIn) -> ShownRules:
    """Stop hiding the keys of a `secret` pattern that was removed from the rules."""
    rule_editing.clear_secret(get_run(name), body.pattern, actor=user_of(request))
    return rules(request, name)


@router.get("/runs/{name}/rules/entries", response=list[RuleEntryOut])
@paginate
def list_rule_entries(request: HttpRequest, name: str) -> list[entries.Entry]:
    """The alerts, gates and evidence rules that are in use, the repo's too."""
    return entries.entries(get_run(name), to=user_of(request))


@router.post("/runs/{name}/rules/entries", response={204: None})
@role_required(Role.OPERATOR)
def save_rule_entry(request: HttpRequest, name: str, body: RuleEditIn) -> Status[None]:
    """Add or replace one rule. An operator can do so only for an alert of their own run."""
    options = body.dict(exclude={"kind", "rule"})
    entries.save(get_run(name), body.kind, body.rule, **options, actor=user_of(request))
    return Status(204, None)


@router.delete("/runs/{name}/rules/entries", response={204: None})
@role_required(Role.OPERATOR)
def delete_rule_entry(
    request: HttpRequest, name: str, kind: RuleKind, rule: str, version: str = ""
) -> Status[None]:
    """Delete the saved rule that has the name `rule`."""
    entries.delete(get_run(name), kind, rule, version=version, actor=user_of(request))
    return Status(204, None)


@router.post("/runs/{name}/rules/preview", response=RulePreviewOut)
@role_required(Role.OPERATOR)
def preview_rule(request: HttpRequest, name: str, body: RuleIn) -> Preview:
    """Where a rule would have held in the run's history. Nothing is saved."""
    run, rule = get_run(name), checking.read_rule(body.kind, body.rule)
    names = checking.RunNames(run)
    names.check(rule, allow_unknown=body.allow_unknown_names)
    return preview(run, body.kind, rule, names.history)
