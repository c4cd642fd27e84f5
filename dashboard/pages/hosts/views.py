"""The list of hosts, and each host's page with its buttons."""

from typing import Any

from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from dashboard.access import role_required, user_of
from dashboard.queries.host_checks import check_host
from runs.accounts.models import Role
from runs.errors import TailboardError
from runs.hosts import connections, registry
from runs.hosts.models import Host
from runs.vitals import prices

_MAX_LISTED = 20


def hosts(request: HttpRequest) -> HttpResponse:
    context = {**_table(), "public_key": connections.public_key()}
    return render(request, "hosts/hosts.html", context)


def table(request: HttpRequest) -> HttpResponse:
    return render(request, "hosts/table.html", _table())


def host(request: HttpRequest, name: str) -> HttpResponse:
    context = {**_state(name), "max_interval": registry.MAX_INTERVAL_SECONDS}
    context["watched_folders"] = context["host"].watched_folders.order_by("path")
    context["price"] = prices.current(context["host"])
    return render(request, "hosts/host.html", context)


def state(request: HttpRequest, name: str) -> HttpResponse:
    return render(request, "hosts/state.html", _state(name))


@require_POST
@role_required(Role.ADMIN)
def test(request: HttpRequest, name: str) -> HttpResponse:
    return render(request, "hosts/test.html", {"checks": check_host(registry.named(name))})


@require_POST
@role_required(Role.ADMIN)
def pause(request: HttpRequest, name: str) -> HttpResponse:
    registry.pause(registry.named(name), actor=user_of(request))
    return redirect("host", name)


@require_POST
@role_required(Role.ADMIN)
def resume(request: HttpRequest, name: str) -> HttpResponse:
    registry.resume(registry.named(name), actor=user_of(request))
    return redirect("host", name)


@require_POST
@role_required(Role.ADMIN)
def interval(request: HttpRequest, name: str) -> HttpResponse:
    try:
        seconds = float(request.POST.get("seconds", ""))
    except ValueError:
        raise TailboardError("“Seconds between polls” must be a number, such as 5.") from None
    registry.set_interval(registry.named(name), seconds, actor=user_of(request))
    messages.success(request, f"{name} is polled every {seconds:g} s.")
    return redirect("host", name)


@require_POST
@role_required(Role.ADMIN)
def remove(request: HttpRequest, name: str) -> HttpResponse:
    registry.remove(registry.named(name), actor=user_of(request))
    messages.success(request, f"Removed {name}.")
    return redirect("hosts")


def _table() -> dict[str, Any]:
    listed = Host.objects.listed().annotate(run_count=Count("runs", Q(runs__archived=False)))
    return {"hosts": sorted(listed, key=lambda host: not host.trouble)}


def _state(name: str) -> dict[str, Any]:
    found = registry.named(name)
    runs = found.runs.filter(archived=False).order_by("-pk")
    return {
        "host": found,
        "runs": runs[:_MAX_LISTED],
        "run_count": runs.count(),
        "faults": [
            (run, found.watcher_error(run.pk))
            for run in runs.filter(pk__in=list(found.watcher_errors))[:_MAX_LISTED]
        ],
        "gaps": found.gaps.order_by("-end")[:_MAX_LISTED],
    }
