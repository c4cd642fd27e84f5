"""What a run's own output says is in effect."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from configsync.evidence import effects, processes, suggesting
from configsync.evidence.models import ProcessWatch
from configsync.evidence.results import Standing
from dashboard.access import role_required, run_named, user_of
from runs.accounts.models import Role


def panel(request: HttpRequest, name: str) -> HttpResponse:
    run = run_named(name)
    known = effects.in_effect(run)
    context = {
        "run": run,
        "is_current": effects.is_current(run),
        "output_error": effects.output_error(run),
        "findings": effects.findings(run),
        "streaks": effects.streaks(run),
        "effects": [pair for pair in known.items() if pair[1].change_id or pair[1].reported],
        "awaiting": [key for key, each in known.items() if each.state == Standing.AWAITING_RESTART],
        "suggestions": suggesting.suggestions(run),
        "process": ProcessWatch.objects.filter(run=run).first(),
        "start": run.starts.order_by("at").last(),
    }
    return render(request, "evidence/panel.html", context)


@require_POST
@role_required(Role.OPERATOR)
def record_restart(request: HttpRequest, name: str) -> HttpResponse:
    run = run_named(name)
    processes.record_restart(run, actor=user_of(request))
    messages.success(request, "Recorded: the trainer was restarted on its present config.")
    return redirect("run_drift", run.name)
