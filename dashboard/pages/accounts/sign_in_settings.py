"""An admin's settings for signing in: the second factor, and single sign-on."""

from django import forms
from django.contrib import messages
from django.forms.models import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from dashboard.access import role_required, user_of
from runs.accounts import second_factor, single_sign_on
from runs.accounts.models import Role, SignInPolicy, User
from runs.errors import TailboardError


class ProviderForm(forms.Form):
    name = forms.CharField(
        label="The provider's name",
        required=False,
        help_text="The button on the sign-in page shows it.",
    )
    issuer = forms.CharField(
        label="Issuer URL", widget=forms.TextInput({"placeholder": "https://login.example.org"})
    )
    client_id = forms.CharField(label="Client ID")
    client_secret = forms.CharField(
        required=False,
        help_text="Leave it empty to keep the stored one.",
        widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True),
    )
    allowed_domains = forms.CharField(
        required=False,
        help_text="Only people with a verified address in these domains can sign in, and each "
        "gets an account. With none, only the users whom you add can.",
        widget=forms.TextInput({"placeholder": "example.org, lab.example.org"}),
    )
    default_role = forms.ChoiceField(
        label="Role of new users", choices=[(r.value, r.label) for r in Role if r != Role.ADMIN]
    )
    replaces_passwords = forms.BooleanField(
        label="Turn passwords off for everyone but the owner", required=False
    )

    def clean_allowed_domains(self) -> list[str]:
        return [self.cleaned_data["allowed_domains"]]


@role_required(Role.ADMIN)
def page(request: HttpRequest) -> HttpResponse:
    provider = single_sign_on.provider()
    stored = model_to_dict(provider) if provider else {}
    stored["allowed_domains"] = ", ".join(stored.get("allowed_domains", []))
    form = ProviderForm(request.POST or None, initial=stored)
    if form.is_valid():
        try:
            single_sign_on.configure(**form.cleaned_data, actor=user_of(request))
        except TailboardError as error:
            form.add_error(None, str(error))
        else:
            messages.success(request, "Single sign-on is saved.")
            return redirect("sign_in_settings")
    admins = User.objects.filter(role=Role.ADMIN, is_active=True).order_by("name")
    context = {
        "tab": "sign_in",
        "form": form,
        "provider": provider,
        "redirect_url": single_sign_on.redirect_url(),
        "is_required": SignInPolicy.load().admins_need_second_factor,
        "admins_without": admins.filter(second_factor=None),
    }
    return render(request, "accounts/sign_in_settings.html", context)


@require_POST
@role_required(Role.ADMIN)
def require_second_factor(request: HttpRequest) -> HttpResponse:
    second_factor.require_of_admins("required" in request.POST, actor=user_of(request))
    return redirect("sign_in_settings")


@require_POST
@role_required(Role.ADMIN)
def turn_off_provider(request: HttpRequest) -> HttpResponse:
    single_sign_on.turn_off(actor=user_of(request))
    messages.success(request, "Single sign-on is turned off.")
    return redirect("sign_in_settings")
