"""The form that builds an alert, a gate or an evidence rule, and its preview on the run's rows."""

from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import Any, TypeVar

import orjson
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from configsync.comparison.editing import rule_text
from configsync.comparison.gates import Gate
from configsync.comparison.rules import Check
from configsync.rule_form import entries
from configsync.rule_form.checking import RunNames, UnknownNames, read_rule
from configsync.rule_form.drafts import Abort, Draft, RuleKind, TrialDraft
from configsync.rule_form.fields import KEY, Comparison, KeyChange
from configsync.rule_form.preview import Preview, preview
from dashboard.access import get_run, role_required, user_of
from dashboard.queries.annotations import annotations
from runs.accounts.models import Role
from runs.errors import Forbidden, NotFound, TailboardError
from runs.models import Run
from runs.series import charts

_MAX_CHARTS = 6
_CHART_WIDTH = 600
_TITLES = {"alert": "alert", "gate": "gate", "evidence": "evidence rule"}
_NEW = {
    "alert": Draft("alert", rows="3"),
    "gate": Draft("gate", rows="20", trial=TrialDraft()),
    "evidence": Draft("evidence", comparisons=[Comparison(operator="<=", against=KEY)], rows="3"),
}
_CHOICES = {
    "reads": {
        "latest": "The metric",
        "mean": "The mean of",
        "median": "The median of",
        "lowest": "The lowest of",
        "highest": "The highest of",
        "stdev": "The standard deviation of",
        "slope": "The change per row of",
        "key": "The config key",
        "expression": "An expression",
    },
    "operator": {
        ">": "is above",
        ">=": "is at least",
        "<": "is below",
        "<=": "is at most",
        "==": "equals",
        "close": "nearly equals",
        "!=": "differs from",
    },
    "against": {
        "value": "the value",
        "key": "the config key",
        "metric": "the metric",
        "earlier": "its earlier level, times",
        "before": "its level before the change, times",
    },
    "how": {
        "set": "becomes",
        "multiply": "is multiplied by",
        "add": "goes up by",
        "expression": "becomes the expression",
    },
}

Line = TypeVar("Line", Comparison, KeyChange)


@require_http_methods(["GET", "HEAD", "POST"])
@role_required(Role.OPERATOR)
def form(request: HttpRequest, name: str) -> HttpResponse:
    run, user = get_run(name), user_of(request)
    if request.method == "POST":
        return _save(request, run)
    kind = _kind(request.GET)
    entries.require_kind(user, run, kind)
    if not (edited := request.GET.get("rule", "")):
        return _page(request, run, _NEW[kind])
    saved = entries.for_editing(run, kind, edited, actor=user)
    return _page(request, run, Draft.of(kind, saved.rule), replaces=edited, version=saved.version)


def _save(request: HttpRequest, run: Run) -> HttpResponse:
    draft = _draft(request.POST)
    edited = {name: request.POST.get(name, "") for name in ("replaces", "version")}
    try:
        rule = entries.save(
            run,
            draft.kind,
            draft.table(),
            replaces=edited["replaces"],
            version=edited["version"],
            allow_unknown_names="allow_unknown_names" in request.POST,
            actor=user_of(request),
        )
    except Forbidden:
        raise
    except TailboardError as error:
        is_unknown = isinstance(error, UnknownNames)
        return _page(request, run, draft, **edited, error=str(error), has_unknown_names=is_unknown)
    messages.success(request, f"The {_TITLES[draft.kind]} “{rule.name}” is saved.")
    return redirect("run_rules", run.name)


def _page(request: HttpRequest, run: Run, draft: Draft, **more: object) -> HttpResponse:
    context = {
        "run": run,
        "tab": "rules",
        "draft": draft,
        "title": _TITLES[draft.kind],
        "trial": draft.trial or TrialDraft(),
        "names": RunNames(run),
        "choices": _CHOICES,
        "blank": {"comparison": Comparison(), "change": KeyChange(), "abort": Abort()},
    }
    return render(request, "rules/form.html", context | more)


@require_POST
@role_required(Role.OPERATOR)
def show_preview(request: HttpRequest, name: str) -> HttpResponse:
    """The condition is tried as soon as it is complete, whatever the rest of the form lacks."""
    run, draft = get_run(name), _draft(request.POST)
    names, context = RunNames(run), dict[str, Any](kind=draft.kind)
    rule: Check | Gate | None
    try:
        rule = read_rule(draft.kind, table := draft.table())
        context["toml"] = rule_text(draft.kind, table)
        names.check(rule)
    except TailboardError as error:
        context |= {"error": str(error), "is_mistyped": isinstance(error, UnknownNames)}
        rule = _condition_alone(draft, names)
    if rule:
        context["preview"] = tried = preview(run, draft.kind, rule, names.history)
        context["figures"] = _figures(run, draft, tried, names)
    return render(request, "rules/preview.html", context)


def _condition_alone(draft: Draft, names: RunNames) -> Check | Gate | None:
    try:
        rule = read_rule("evidence" if draft.kind == "evidence" else "alert", draft.condition())
        names.check(rule)
    except TailboardError:
        return None
    return rule


def _figures(run: Run, draft: Draft, tried: Preview, names: RunNames) -> str:
    drawn = {
        "kind": draft.kind,
        "charts": charts.charts(run, tried.metrics[:_MAX_CHARTS], width=_CHART_WIDTH),
        "stretches": [asdict(each) for each in tried.stretches],
        "tried_from": None if tried.is_whole_history else tried.first_step,
        "markers": annotations(run, "step")["markers"],
        "bounds": list(_thresholds(draft, names)),
    }
    return orjson.dumps(drawn, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _thresholds(draft: Draft, names: RunNames) -> Iterator[dict[str, Any]]:
    """As the bounds of an evidence rule, which the charts draw as dashed lines."""
    for each in draft.comparisons:
        if (level := each.level(names.history.config)) is not None:
            label = each.operand if each.against == KEY else _CHOICES["operator"][each.operator]
            yield {"metric": each.name, "key": label, "repo": level, "live": level}


@require_POST
@role_required(Role.OPERATOR)
def delete(request: HttpRequest, name: str) -> HttpResponse:
    run, kind, rule = get_run(name), _kind(request.POST), request.POST.get("rule", "")
    entries.delete(run, kind, rule, version=request.POST.get("version", ""), actor=user_of(request))
    messages.success(request, f"The {_TITLES[kind]} “{rule}” is deleted.")
    return redirect("run_rules", run.name)


def _kind(data: QueryDict) -> RuleKind:
    if (kind := data.get("kind", "alert")) not in entries.KINDS:
        raise NotFound(f"The form builds these kinds of rule: {', '.join(entries.KINDS)}.")
    return kind


def _draft(data: QueryDict) -> Draft:
    aborts = zip(
        _lines(data, "abort", Comparison),
        data.getlist("abort-rows"),
        data.getlist("abort-at"),
        strict=False,
    )
    trial = TrialDraft(
        rows=data.get("trial_rows", ""),
        succeed=_lines(data, "succeed", Comparison),
        succeed_rows=data.get("succeed_rows", "1"),
        aborts=[Abort(*each) for each in aborts],
        abort_on_nan="abort_on_nan" in data,
        revert="revert" in data,
    )
    return Draft(
        _kind(data),
        name=data.get("name", ""),
        comparisons=_lines(data, "when", Comparison),
        any_of=data.get("join") == "any",
        rows=data.get("rows", ""),
        changes=_lines(data, "change", KeyChange),
        trial=trial if "trial" in data else None,
    )


def _lines(data: QueryDict, group: str, line: type[Line]) -> list[Line]:
    """Every line of a group sends all its fields, so the nth value of each belongs to the nth."""
    columns = [data.getlist(f"{group}-{field.name}") for field in fields(line)]
    return [line(*values) for values in zip(*columns, strict=False)]
