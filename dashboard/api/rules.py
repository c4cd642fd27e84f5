"""A run's rules. Those that are saved in Tailboard apply in addition to the repo's."""

from typing import Literal

from django.http import HttpRequest
from ninja import Router, Schema
from ninja.pagination import paginate

from configsync import rule_editing
from configsync.reporting.rule_suggestions import Suggestion, suggestions
from configsync.rule_editing import ShownRules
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
