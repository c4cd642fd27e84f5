"""The top of every page: the navigation, its counts, and banners about the instance."""

from dataclasses import dataclass
from typing import Any

from django import template
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import NoReverseMatch, reverse

from dashboard.access import user_of

register = template.Library()


@dataclass(frozen=True, slots=True)
class Link:
    label: str
    url: str
    current: bool
    count: int = 0
    tone: str = ""


def _contents(request: HttpRequest, path: str) -> dict[str, Any]:
    user = user_of(request)
    links = [Link("Runs", "/", path == "/" or path.startswith(("/runs/", "/compare/", "/watch/")))]
    for name in ("pushes", "incidents", "hosts", "audit", "users", "system"):
        try:
            url = reverse(name)
        except NoReverseMatch:
            continue
        links.append(Link(name.capitalize(), url, path.startswith(url)))
    return {"user": user, "links": links}


@register.inclusion_tag("site/masthead.html", takes_context=True)
def masthead(context: template.Context, path: str) -> dict[str, Any]:
    return _contents(context["request"], path)


def refresh(request: HttpRequest) -> HttpResponse:
    return render(request, "site/masthead.html", _contents(request, request.GET.get("path", "")))
