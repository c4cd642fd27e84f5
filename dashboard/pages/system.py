"""The System page, the health check, and the demo's mailbox."""

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.cache import never_cache

from dashboard.access import user_of
from dashboard.demo import mailbox as demo_mailbox
from dashboard.system import health
from dashboard.system.report import report
from runs.errors import NotFound


@login_not_required
@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    faults = health.faults()
    text = "\n".join(faults or ["ok"]) + "\n"
    return HttpResponse(text, status=503 if faults else 200, content_type="text/plain")


def system(request: HttpRequest) -> HttpResponse:
    return render(request, "system/page.html", _state(request))


def system_state(request: HttpRequest) -> HttpResponse:
    return render(request, "system/state.html", _state(request))


def mailbox(request: HttpRequest) -> HttpResponse:
    return render(request, "system/mailbox.html", _emails(request))


def mailbox_emails(request: HttpRequest) -> HttpResponse:
    return render(request, "system/emails.html", _emails(request))


def _state(request: HttpRequest) -> dict[str, object]:
    return {"report": report(with_errors=user_of(request).is_admin)}


def _emails(request: HttpRequest) -> dict[str, object]:
    if not demo_mailbox.exists(settings.DATA_DIR):
        raise NotFound("Only `tailboard demo` has a mailbox.")
    user = user_of(request)
    # An email can hold a link that sets its recipient's password, so other users must not see it.
    emails = demo_mailbox.letters(settings.DATA_DIR)
    return {"emails": [one for one in emails if user.is_admin or user.email in one.recipients]}


urlpatterns = [
    path("healthz", healthz, name="healthz"),
    path("system/", system, name="system"),
    path("system/state/", system_state, name="system_state"),
    path("mailbox/", mailbox, name="mailbox"),
    path("mailbox/letters/", mailbox_emails, name="mailbox_letters"),
]
