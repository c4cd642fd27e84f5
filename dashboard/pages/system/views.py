from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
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
    return render(request, "system/mailbox.html", _letters(request))


def mailbox_letters(request: HttpRequest) -> HttpResponse:
    return render(request, "system/letters.html", _letters(request))


def _state(request: HttpRequest) -> dict[str, object]:
    return {"report": report(with_errors=user_of(request).is_admin)}


def _letters(request: HttpRequest) -> dict[str, object]:
    if not demo_mailbox.exists(settings.DATA_DIR):
        raise NotFound("Only `tailboard demo` has a mailbox.")
    user = user_of(request)
    # Mail can hold a link that sets its reader's password.
    letters = demo_mailbox.letters(settings.DATA_DIR)
    return {"letters": [one for one in letters if user.is_admin or user.email in one.recipients]}
