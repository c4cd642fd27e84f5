"""A run's rules. Those added here lie on top of the repo's."""

from typing import Literal

from django.http import HttpRequest
from ninja import Router, Schema
from ninja.pagination import paginate

from configsync import rule_edits
from configsync.evidence.suggesting import Suggestion
from configsync.rule_edits import ShownRules
from configsync.suggestions import suggestions
from dashboard.access import role_required, run_named, user_of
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


@router.get("/runs/{name}/rules", response=RulesOut)
def rules(request: HttpRequest, name: str) -> ShownRules:
    return rule_edits.shown(run_named(name), to=user_of(request))


@router.put("/runs/{name}/rules", response=RulesOut)
@role_required(Role.ADMIN)
def save_rules(request: HttpRequest, name: str, body: RulesIn) -> ShownRules:
    """With the `version` that was read, it answers 409 if someone has changed them since."""
    rule_edits.save(run_named(name), **body.dict(), actor=user_of(request))
    return rules(request, name)


@router.post("/runs/{name}/rules/labels", response=RulesOut)
@role_required(Role.ADMIN)
def label_key(request: HttpRequest, name: str, body: LabelIn) -> ShownRules:
    rule_edits.label_key(run_named(name), body.label, body.key, actor=user_of(request))
    return rules(request, name)


@router.get("/runs/{name}/rules/suggestions", response=list[RuleSuggestionOut])
@paginate
def suggested_rules(request: HttpRequest, name: str) -> list[Suggestion]:
    return suggestions(run_named(name))


@router.post("/runs/{name}/rules/additions", response=RulesOut)
@role_required(Role.ADMIN)
def add_rules(request: HttpRequest, name: str, body: AdditionIn) -> ShownRules:
    """Join more TOML, such as a suggestion's, to the rules."""
    rule_edits.add(run_named(name), body.toml, actor=user_of(request))
    return rules(request, name)


@router.post("/runs/{name}/rules/clear-secret", response=RulesOut)
@role_required(Role.ADMIN)
def clear_secret(request: HttpRequest, name: str, body: PatternIn) -> ShownRules:
    """Stop hiding the keys of a `secret` pattern that has left the rules."""
    rule_edits.clear_secret(run_named(name), body.pattern, actor=user_of(request))
    return rules(request, name)
