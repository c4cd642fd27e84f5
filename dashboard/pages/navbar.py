"""The top of every page: the navigation, its counts, and banners about the instance."""

from dataclasses import dataclass
from typing import Any

from django import template
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from configsync.actions import queries as actions
from configsync.pushes import queries as pushes
from dashboard.access import user_of
from dashboard.demo import mailbox
from dashboard.system import health
from runs.alerts import incidents
from runs.alerts.backends import channels, mail

register = template.Library()

# A section's URL name, and the prefixes of the other paths that belong to it.
_SECTIONS = {
    "overview": ("/runs/", "/compare/", "/watch/"),
    "projects": (),
    "pushes": ("/armings/", "/actions/"),
    "incidents": ("/alerts/", "/summary/"),
    "hosts": ("/providers/",),
    "audit": (),
    "users": (),
    "system": (),
    "mailbox": (),
}


@dataclass(frozen=True, slots=True)
class NavLink:
    label: str
    url: str
    current: bool
    count: int
    tone: str


def _link(name: str, path: str, count: int = 0, tone: str = "") -> NavLink:
    url = reverse(name)
    current = path == url or path.startswith(_SECTIONS[name] + ((url,) if url != "/" else ()))
    return NavLink("Runs" if name == "overview" else name.capitalize(), url, current, count, tone)


def _contents(request: HttpRequest, path: str) -> dict[str, Any]:
    user = user_of(request)
    hidden = {"users": not user.is_admin, "mailbox": not mailbox.exists(settings.DATA_DIR)}
    counts = {
        "pushes": (pushes.waiting_count() + actions.waiting_count(), "warn"),
        "incidents": (incidents.open_total(), "bad"),
    }
    links = [
        _link(name, path, *counts.get(name, (0, ""))) for name in _SECTIONS if not hidden.get(name)
    ]
    has_email = mail.is_set_up()
    return {
        "user": user,
        "links": links,
        "problems": health.problems(),
        "has_email": has_email,
        "only_channels": not has_email and channels.any_works(),
    }


@register.inclusion_tag("site/navbar.html", takes_context=True)
def navbar(context: template.Context, path: str) -> dict[str, Any]:
    return _contents(context["request"], path)


def refresh(request: HttpRequest) -> HttpResponse:
    return render(request, "site/navbar.html", _contents(request, request.GET.get("path", "")))
