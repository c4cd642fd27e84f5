"""The top of every page: the navigation, its counts, and banners about the instance."""

from dataclasses import dataclass
from typing import Any

from django import template
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from configsync.pushes import queries as pushes
from dashboard.access import user_of
from dashboard.demo import mailbox
from dashboard.system import health
from runs.alerts import incidents, mail

register = template.Library()

# A section's URL name, and how the other paths that belong to it start.
_SECTIONS = {
    "overview": ("/runs/", "/compare/", "/watch/"),
    "pushes": (),
    "incidents": ("/alerts/",),
    "hosts": (),
    "audit": (),
    "users": (),
    "system": (),
    "mailbox": (),
}


@dataclass(frozen=True, slots=True)
class Link:
    label: str
    url: str
    current: bool
    count: int
    tone: str


def _link(name: str, path: str, count: int = 0, tone: str = "") -> Link:
    url = reverse(name)
    current = path == url or path.startswith(_SECTIONS[name] + ((url,) if url != "/" else ()))
    return Link("Runs" if name == "overview" else name.capitalize(), url, current, count, tone)


def _contents(request: HttpRequest, path: str) -> dict[str, Any]:
    user = user_of(request)
    hidden = {"users": not user.is_admin, "mailbox": not mailbox.exists(settings.DATA_DIR)}
    counts = {
        "pushes": (pushes.waiting_count(), "warn"),
        "incidents": (incidents.open_total(), "bad"),
    }
    links = [
        _link(name, path, *counts.get(name, (0, ""))) for name in _SECTIONS if not hidden.get(name)
    ]
    return {"user": user, "links": links, "problems": health.problems(), "mails": mail.is_set_up()}


@register.inclusion_tag("site/masthead.html", takes_context=True)
def masthead(context: template.Context, path: str) -> dict[str, Any]:
    return _contents(context["request"], path)


def refresh(request: HttpRequest) -> HttpResponse:
    return render(request, "site/masthead.html", _contents(request, request.GET.get("path", "")))
