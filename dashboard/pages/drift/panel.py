"""The drift banner and panel, and the pages that their buttons open."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from configsync import reconciling, suggestions, verdicts
from configsync.comparison import hydra
from configsync.drift.stories import Story, grouped, stories
from configsync.evidence import effects
from configsync.evidence.suggesting import Suggestion
from configsync.models import ConfigFile, Mover, State, Watch
from configsync.repos.copies import RepoCopy
from configsync.repos.looks import place
from configsync.sources import config_numbered
from dashboard.access import run_named, user_of
from runs.accounts import grants
from runs.models import Run

_BANNER_KEYS = 5
_PANEL_KEYS = 200


@dataclass(frozen=True, slots=True)
class FileView:
    config: ConfigFile
    stories: list[Story]
    effects: Mapping[str, Any]

    @property
    def groups(self) -> list[list[tuple[Story, Any]]]:
        return [
            [(story, self.effects.get(story.key)) for story in group]
            for group in grouped(self.stories[:_PANEL_KEYS])
        ]

    @property
    def left_out(self) -> int:
        return max(len(self.stories) - _PANEL_KEYS, 0)

    @property
    def host_moved(self) -> bool:
        """A push would undo something that somebody did on the host."""
        return all(
            each.override or each.drift.uncommitted or each.drift.mover == Mover.HOST
            for each in self.stories
        )

    @property
    def keep_query(self) -> str:
        """Where the repo moved too, the patch leaves its keys alone."""
        edited = [each.key for each in self.stories if each.drift.mover != Mover.REPO]
        some = 0 < len(edited) < len(self.stories) <= _PANEL_KEYS
        return urlencode({"key": edited}, doseq=True) if some else ""

    @property
    def is_dump(self) -> bool:
        return hydra.is_dump(self.config.path)

    @property
    def has_uncommitted_edits(self) -> bool:
        return RepoCopy.unseal(self.config.sealed_repo).edited is not None

    @property
    def suggestions(self) -> list[Suggestion]:
        return suggestions.from_verdict(self.config)


@require_safe
def banner(request: HttpRequest, name: str) -> HttpResponse:
    run = run_named(name)
    verdict = verdicts.drift_json(run)
    changes = verdict["changes"]
    context = {
        "run": run,
        "verdict": verdict,
        "named": changes[:_BANNER_KEYS],
        "more": len(changes[_BANNER_KEYS:]),
        "deliberate": all(change["override"] for change in changes),
        "uncommitted": all(change["uncommitted"] for change in changes),
        "costliest": max(changes, key=lambda change: change["steps"] or 0, default=None),
        "failed": [check for check in verdict["checks"] if check["state"] == "fails"],
    }
    if verdict["state"] == State.DRIFTED and "brief" not in request.GET:
        context |= _summary(run)
    return render(request, "drift/banner.html", context)


def _summary(run: Run) -> dict[str, Any]:
    """Enough to act on from the top of the page, so long as every key that differs fits there."""
    drifted = [file for file in _files(run, current=True) if file.stories]
    if not drifted:
        return {}
    rows = [row for group in drifted[0].groups for row in group]
    sentences = effects.sentences(run)
    return {
        "file": drifted[0],
        "rows": rows[:_BANNER_KEYS],
        "unseen": len(rows) > _BANNER_KEYS or len(drifted) > 1,
        "sentence": next(filter(None, (sentences.get(story.key) for story, _ in rows)), ""),
    }


def _files(run: Run, *, current: bool) -> list[FileView]:
    configs = list(run.configs.all())
    told = stories(run, configs)
    in_effect = effects.in_effect(run) if told and current else {}
    return [
        FileView(config, [each for each in told if each.config is config], in_effect)
        for config in configs
    ]


@require_safe
def panel(request: HttpRequest, name: str) -> HttpResponse:
    run = run_named(name)
    watch = Watch.objects.filter(run=run).select_related("repo").first()
    stale = watch is not None and verdicts.is_stale(run, watch.state)
    context = {
        "run": run,
        "watch": watch,
        "state": State.UNKNOWN if stale else watch.state if watch else State.UNWATCHED,
        "stale_note": verdicts.stale_note(run) if stale else "",
        "rules_note": watch and verdicts.rules_note(watch),
        "place": watch and place(watch),
        "may_manage": grants.may_manage(user_of(request), run),
        "files": _files(run, current=not stale),
    }
    return render(request, "drift/panel.html", context)


@require_safe
def file_diff(request: HttpRequest, name: str, config_id: int) -> HttpResponse:
    run = run_named(name)
    config = config_numbered(run, config_id)
    context = {"run": run, "tab": "drift", "config": config, "lines": reconciling.file_diff(config)}
    return render(request, "drift/file_diff.html", context)


@require_safe
def patch(request: HttpRequest, name: str, config_id: int) -> HttpResponse:
    run = run_named(name)
    config = config_numbered(run, config_id)
    made = reconciling.keep_live(config, request.GET.getlist("key"))
    if "download" in request.GET:
        headers = {"Content-Disposition": 'attachment; filename="keep-live.patch"'}
        return HttpResponse(made.text, content_type="text/x-patch; charset=utf-8", headers=headers)
    context = {"run": run, "tab": "drift", "config": config, "patch": made}
    return render(request, "drift/patch.html", context)
