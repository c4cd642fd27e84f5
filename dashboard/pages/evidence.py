"""The panel that shows which config values the trainer uses, and the button for a restart."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from configsync import pipeline
from configsync.evidence import processes, queries
from configsync.evidence.results import EvidenceStatus
from configsync.reporting import rule_suggestions
from configsync.reporting.flag_details import flag_details
from dashboard.access import get_run, role_required, user_of
from runs.accounts.models import Role
from runs.trainers import queries as trainers


def panel(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    pipeline.try_review(run.pk)
    effects, findings = queries.in_effect(run), queries.findings(run)
    logged = {each.keys[0] for each in findings if each.is_automatic}
    context = {
        "run": run,
        "is_current": queries.is_current(run),
        "review_error": queries.review_error(run),
        "output_error": queries.output_error(run),
        "findings": [each for each in findings if not each.is_automatic],
        "flags": flag_details(run, trainers.latest(run)),
        "blocked": [each.sentence for each in effects.values() if each.change_blocked],
        "streaks": queries.streaks(run),
        "effects": [
            (key, each)
            for key, each in effects.items()
            if (each.change_id or each.reported or key in logged) and not each.overridden_by_flag
        ],
        "awaiting": [
            key for key, each in effects.items() if each.state == EvidenceStatus.AWAITING_RESTART
        ],
        "suggestions": rule_suggestions.from_evidence(run),
        "pattern": processes.pattern_of(run),
        "trainers": trainers.masked(run, run.trainers.living()),
        "why_unknown": trainers.why_unknown(run, trainers.latest(run)),
        "start": processes.latest_start(run),
    }
    return render(request, "evidence/panel.html", context)


@require_POST
@role_required(Role.OPERATOR)
def record_restart(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    processes.record_restart(run, actor=user_of(request))
    messages.success(
        request, "Tailboard has recorded that the trainer was restarted with its current config."
    )
    return redirect("run_drift", run.name)


urlpatterns = [
    path("runs/<str:name>/evidence/panel/", panel, name="evidence_panel"),
    path("runs/<str:name>/restarted/", record_restart, name="record_restart"),
]
