"""What holds for every page: who may see it, what it may load, and how errors look."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRefresh

from dashboard.responses import status_of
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
        return super().process_view(request, *args, **kwargs)

    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> Any:
        # A panel that polls must not swap the sign-in page into itself.
        if request.headers.get("HX-Request"):
            return HttpResponseClientRefresh()
        return super().handle_no_permission(request, view_func)


class NamedErrors(MiddlewareMixin):
    """Show a named error: after a button, on the page it was on; otherwise on its own."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        # Ninja words this one refusal as plain text.
        if response.status_code == 405 and request.path.startswith("/api/"):
            detail = {"detail": f"This route does not take {request.method}."}
            return JsonResponse(detail, status=405, headers={"Allow": response.get("Allow", "")})
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponseBase | None:
        if not isinstance(error, TailboardError):
            return None
        status = status_of(error)
        origin = request.headers.get("Referer", "")
        ours = url_has_allowed_host_and_scheme(origin, {request.get_host()})
        if request.method == "POST" and ours and status in (409, 422):
            messages.error(request, str(error))
            if request.headers.get("HX-Request"):
                return HttpResponseClientRefresh()
            return redirect(origin)
        return render(request, "error.html", {"cause": str(error)}, status=status)
