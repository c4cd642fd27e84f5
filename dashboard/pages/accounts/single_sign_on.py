"""The trip to the identity provider and back, to sign in or to connect an account."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from dashboard.access import user_of
from dashboard.pages.accounts import admission
from dashboard.pages.accounts.account import check_current_password
from runs.accounts import single_sign_on, throttle
from runs.errors import TailboardError
from runs.text import one_line

# Anyone can start, and each start stores a session and asks the provider.
_STARTS_FROM_ONE_ADDRESS = 200
_WAIT_SECONDS = 1800


@login_not_required
@never_cache
@require_GET
def start(request: HttpRequest) -> HttpResponse:
    if request.user.is_authenticated:
        return redirect(admission.next_page(request))
    try:
        address = admission.client_address(request)
        throttle.attempt(f"single sign-on {address}", limit=_STARTS_FROM_ONE_ADDRESS)
        url = _begin(request, next_page=admission.next_page(request))
    except TailboardError as error:
        return _failed(request, error)
    request.session.set_expiry(_WAIT_SECONDS)
    return redirect(url)


@require_POST
@never_cache
def connect(request: HttpRequest) -> HttpResponse:
    check_current_password(request)
    url = _begin(request, connects=True)
    # The content security policy lets a form lead only to this site, also through a redirect.
    page = render(request, "accounts/to_provider.html", {"url": url})
    page["Refresh"] = f"0; url={url}"
    return page


@require_POST
def disconnect(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    single_sign_on.disconnect(user, actor=user)
    messages.success(request, "Your account is disconnected from single sign-on.")
    return redirect("account")


@login_not_required
@never_cache
@require_GET
def come_back(request: HttpRequest) -> HttpResponse:
    from runs.accounts import openid

    try:
        provider = single_sign_on.require_provider()
        started = _take_started(request, provider.issuer)
        if refusal := request.GET.get("error"):
            cause = one_line(request.GET.get("error_description") or refusal)
            raise TailboardError(f"The provider did not sign you in: {cause}")
        code = request.GET.get("code", "")
        claims = openid.finish(provider, single_sign_on.redirect_url(), started, code)
        if not started.get("connects"):
            user = single_sign_on.user_for(claims)
            return admission.admit(request, user, "single sign-on", started["next_page"])
        single_sign_on.connect(user_of(request), claims)
    except TailboardError as error:
        return _failed(request, error)
    messages.success(request, f"You can now sign in with {provider.name}.")
    return redirect("account")


def _begin(request: HttpRequest, **purpose: Any) -> str:
    """Return the address of the provider's page."""
    from runs.accounts import openid

    provider = single_sign_on.require_provider()
    started = openid.start(provider, single_sign_on.redirect_url())
    request.session["single_sign_on"] = started | purpose | {"issuer": provider.issuer}
    return started["url"]


def _take_started(request: HttpRequest, issuer: str) -> dict[str, Any]:
    """An answer counts once, and only in the browser that asked for it."""
    started = request.session.get("single_sign_on", {})
    if (started.get("state"), started.get("issuer")) != (request.GET.get("state"), issuer):
        raise TailboardError(
            "That sign-in has expired, or did not start in this browser at this address. Try again."
        )
    return request.session.pop("single_sign_on")


def _failed(request: HttpRequest, error: TailboardError) -> HttpResponse:
    messages.error(request, str(error))
    return redirect("account" if request.user.is_authenticated else "sign_in")
