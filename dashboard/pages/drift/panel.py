"""The drift banner and panel, and the pages that their buttons open."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from configsync.comparison import dumps
from configsync.drift import file_patch
from configsync.evidence import queries
from configsync.evidence.results import EvidenceStatus
from configsync.models import ConfigFile, Mover, State, Watch
from configsync.reporting import drift_status, rule_suggestions
from configsync.reporting.explain import DriftDetail, drift_details, grouped
from configsync.reporting.rule_suggestions import Suggestion
from configsync.repos.copies import RepoCopy
from configsync.snapshots.repo import describe_ref
from configsync.sources import get_config
from dashboard.access import get_run, user_of
from runs.hosts import grants
from runs.models import Run

_BANNER_KEYS = 5
_PANEL_KEYS = 200


@dataclass(frozen=True, slots=True)
class FileView:
    """One config file and its drifted keys, as the templates need them."""

    config: ConfigFile
    details: list[DriftDetail]
    effects: Mapping[str, Any]

    @property
    def groups(self) -> list[list[tuple[DriftDetail, Any]]]:
        return [
            [(detail, self.effects.get(detail.key)) for detail in group]
            for group in grouped(self.details[:_PANEL_KEYS])
        ]

    @property
    def left_out(self) -> int:
        return max(len(self.details) - _PANEL_KEYS, 0)

    @property
    def changed_on_host(self) -> bool:
        """Whether every difference came from the host, so that a push would undo someone's work."""
        return all(
            each.override or each.drift.uncommitted or each.mover == Mover.HOST
            for each in self.details
        )

    @property
    def has_ignored_override(self) -> bool:
        return any(
            each.override and _is_contradicted(each.key, self.effects) for each in self.details
        )

    @property
    def has_pushed_values(self) -> bool:
        return any(each.override or each.push for each in self.details)

    @property
    def keep_query(self) -> str:
        """The patch link's query, which leaves out the keys that changed only in the repo."""
        edited = [each.key for each in self.details if each.drift.mover != Mover.REPO]
        is_subset = 0 < len(edited) < len(self.details) <= _PANEL_KEYS
        return urlencode({"key": edited}, doseq=True) if is_subset else ""

    @property
    def is_dump(self) -> bool:
        return self.config.is_dump or bool(dumps.writer_of(self.config.path))

    @property
    def has_uncommitted_edits(self) -> bool:
        return RepoCopy.unseal(self.config.sealed_repo).edited is not None

    @property
    def suggestions(self) -> list[Suggestion]:
        return rule_suggestions.from_verdict(self.config)


@require_safe
def banner(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    drift = drift_status.drift_json(run)
    changes = drift["changes"]
    ignored = _ignored_overrides(run, changes)
    context = {
        "run": run,
        "drift": drift,
        "named": changes[:_BANNER_KEYS],
        "more": len(changes[_BANNER_KEYS:]),
        "deliberate": all(change["override"] for change in changes),
        "reverted": all(change["reverted"] for change in changes),
        "ignored_overrides": [change["key"] for change in ignored],
        "ignored_pushes": sorted({change["push"] for change in ignored if change["push"]}),
        "uncommitted": all(change["uncommitted"] for change in changes),
        "longest": max(changes, key=lambda change: change["steps"] or 0, default=None),
        "failed": [check for check in drift["checks"] if check["state"] == "fails"],
    }
    if drift["state"] == State.DRIFTED and "brief" not in request.GET:
        context |= _summary(run)
    return render(request, "drift/banner.html", context)


def _ignored_overrides(run: Run, changes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The overrides whose values the trainer's output contradicts."""
    overrides = [change for change in changes if change["override"]]
    effects = queries.in_effect(run) if overrides else {}
    return [change for change in overrides if _is_contradicted(change["key"], effects)]


def _is_contradicted(key: str, effects: Mapping[str, Any]) -> bool:
    return key in effects and effects[key].state == EvidenceStatus.CONTRADICTED


def _summary(run: Run) -> dict[str, Any]:
    """The banner's table of keys. The banner offers a push only if it shows every drifted key."""
    drifted = [file for file in _files(run, current=True) if file.details]
    if not drifted:
        return {}
    rows = [row for group in drifted[0].groups for row in group]
    sentences = queries.sentences(run)
    return {
        "file": drifted[0],
        "rows": rows[:_BANNER_KEYS],
        "has_more_keys": len(rows) > _BANNER_KEYS or len(drifted) > 1,
        "sentence": next(filter(None, (sentences.get(detail.key) for detail, _ in rows)), ""),
    }


def _files(run: Run, *, current: bool) -> list[FileView]:
    configs = list(run.configs.all())
    details = drift_details(run, configs)
    in_effect = queries.in_effect(run) if details and current else {}
    return [
        FileView(config, [each for each in details if each.config is config], in_effect)
        for config in configs
    ]


@require_safe
def panel(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    watch = Watch.objects.filter(run=run).select_related("repo").first()
    stale = watch is not None and drift_status.is_stale(run, watch.state)
    files = _files(run, current=not stale)
    context = {
        "run": run,
        "watch": watch,
        "state": State.UNKNOWN if stale else watch.state if watch else State.UNWATCHED,
        "stale_note": drift_status.stale_note(run) if stale else "",
        "rules_note": watch and drift_status.rules_note(watch),
        "ref_description": watch and describe_ref(watch),
        "may_manage": grants.may_manage(user_of(request), run),
        "files": files,
        "has_host_config": any(file.config.path for file in files),
    }
    return render(request, "drift/panel.html", context)


@require_safe
def file_diff(request: HttpRequest, name: str, config_id: int) -> HttpResponse:
    run = get_run(name)
    config = get_config(run, config_id)
    context = {"run": run, "tab": "drift", "config": config, "lines": file_patch.file_diff(config)}
    return render(request, "drift/file_diff.html", context)


@require_safe
def patch(request: HttpRequest, name: str, config_id: int) -> HttpResponse:
    run = get_run(name)
    config = get_config(run, config_id)
    keep_patch = file_patch.keep_live(config, request.GET.getlist("key"))
    if "download" in request.GET:
        headers = {"Content-Disposition": 'attachment; filename="keep-live.patch"'}
        return HttpResponse(
            keep_patch.data, content_type="text/x-patch; charset=utf-8", headers=headers
        )
    context = {"run": run, "tab": "drift", "config": config, "patch": keep_patch}
    return render(request, "drift/patch.html", context)
