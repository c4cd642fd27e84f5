"""Middleware for every page: sign-in, the content security policy, and how errors are shown."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import url_has_allowed_host_and_scheme

from dashboard.pages.accounts.admission import client_address
from dashboard.pages.failures import refusal
from dashboard.responses import http_status, wants_json
from runs.accounts import sessions
from runs.errors import TailboardError

Handler = Callable[[HttpRequest], HttpResponse]

# Styles may be inline because the plotly package ships its own only inside its script.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


def content_security_policy(get_response: Handler) -> Handler:
    def add_policy(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", _POLICY)
        return response

    return add_policy


class SignInRequired(LoginRequiredMiddleware):
    def process_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        # The API answers 401 by itself.
        if request.path.startswith("/api/v1/"):
            return None
        to_sign_in = super().process_view(request, *args, **kwargs)
        # An open page, such as the health check, must not need the database for a session.
        if to_sign_in is None and request.session.accessed:
            sessions.note_use(request.session, client_address(request))
        return to_sign_in

    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> Any:
        # A panel that polls must not swap the sign-in page into itself.
        if wants_json(request):
            return JsonResponse({"detail": "You are signed out. Sign in again."}, status=401)
        return super().handle_no_permission(request, view_func)


class NamedErrors(MiddlewareMixin):
    """Show a `TailboardError` on the page whose form caused it, or else on an error page."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        # Ninja answers 405 in plain text, but API clients expect JSON.
        if response.status_code == 405 and request.path.startswith("/api/"):
            detail = {"detail": f"This route does not take {request.method}."}
            return JsonResponse(detail, status=405, headers={"Allow": response.get("Allow", "")})
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponseBase | None:
        if not isinstance(error, TailboardError):
            return None
        status = http_status(error)
        origin = request.headers.get("Referer", "")
        ours = url_has_allowed_host_and_scheme(origin, {request.get_host()})
        if request.method == "POST" and ours and status in (409, 422) and not wants_json(request):
            messages.error(request, str(error))
            return redirect(origin)
        return refusal(request, str(error), status)
