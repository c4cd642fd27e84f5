"""The forms that make and revoke a user's own API tokens."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from dashboard.access import user_of
from dashboard.pages.accounts.account import account
from runs.accounts import tokens
from runs.accounts.models import TokenScope
from runs.errors import TailboardError


@require_POST
@never_cache
def create_token(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    try:
        days = forms.FloatField(required=False).clean(request.POST.get("days"))
    except forms.ValidationError:
        raise TailboardError("Give the token's lifetime as a number of days.") from None
    secret = tokens.create(
        user,
        request.POST.get("label", ""),
        actor=user,
        scope=request.POST.get("scope", TokenScope.FULL),
        expires_at=tokens.expiry_after(days),
    )
    # Render the page directly, because a redirect would have to store the token somewhere.
    return account(request, secret)


@require_POST
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    tokens.revoke(token_id, actor=user_of(request))
    messages.success(request, "The token is revoked.")
    return redirect("account")
