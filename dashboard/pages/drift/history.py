"""A run's config history: its snapshots, and the differences between any two."""

from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from configsync.models import Condition, Snapshot
from configsync.pushes.models import Push
from configsync.snapshots import history as snapshots
from configsync.snapshots.sides import rules_of
from dashboard.access import get_run
from runs.errors import TailboardError
from runs.models import Run

_PAGE_SNAPSHOTS = 25
# The form offers these latest snapshots, and those on the page.
_OFFERED_SNAPSHOTS = 100
_OFFERED_RUNS = 200


@require_safe
def history(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    page = Paginator(snapshots.snapshots_of(run), _PAGE_SNAPSHOTS).get_page(request.GET.get("page"))
    others = Run.objects.filter(configs__isnull=False).exclude(pk=run.pk).distinct()
    valid = Snapshot.objects.filter(config__run=run, condition=Condition.VALID)
    valid = valid.order_by("-id").only("side", "step")
    offered = Q(pk__in=valid.values("pk")[:_OFFERED_SNAPSHOTS]) | Q(pk__in=[s.pk for s in page])
    choices = list(valid.filter(offered))
    entries = snapshots.entries(page, rules_of(run))
    pushes = Push.objects.filter(snapshot__in=[entry.snapshot for entry in entries])
    written = dict(pushes.values_list("snapshot", "pk"))
    context = {
        "run": run,
        "tab": "history",
        "choices": choices,
        "ends": {"old": choices[:2][-1].pk, "new": choices[0].pk} if choices else {},
        "page": page,
        "entries": [(entry, written.get(entry.snapshot.pk)) for entry in entries],
        # The history also holds the snapshots of retired configs.
        "several_files": run.configs.count() > 1
        or Snapshot.objects.filter(config__run=run, config__retired_at__isnull=False).exists(),
        "others": others.order_by("-created_at").only("name", "created_at")[:_OFFERED_RUNS],
    }
    return render(request, "drift/history.html", context)


@require_safe
def difference(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    if other := request.GET.get("run"):
        old, new = snapshots.latest_of(get_run(other)), snapshots.latest_of(run)
    else:
        old, new = _snapshot_in_query(request, "old"), _snapshot_in_query(request, "new")
    context = {"run": run, "tab": "history", "difference": snapshots.difference(old, new)}
    return render(request, "drift/difference.html", context)


def _snapshot_in_query(request: HttpRequest, parameter: str) -> Snapshot:
    given = request.GET.get(parameter, "")
    if not given.isdecimal() or len(given) > 18:
        raise TailboardError("Choose two snapshots by their numbers, or another run.")
    return snapshots.get_snapshot(int(given))
