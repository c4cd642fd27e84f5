from django import forms

from runs.accounts.models import Role


def _new_password(label: str) -> forms.CharField:
    return forms.CharField(
        label=label,
        strip=False,
        max_length=1000,
        help_text="At least 8 characters.",
        widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True),
    )


class NameForm(forms.Form):
    name = forms.CharField(
        label="Name or email address",
        max_length=254,
        widget=forms.TextInput(
            {"autocomplete": "username", "autocapitalize": "none", "autofocus": True}
        ),
    )


class SignInForm(NameForm):
    password = forms.CharField(
        strip=False,
        max_length=1000,
        widget=forms.PasswordInput({"autocomplete": "current-password"}),
    )


class PasswordForm(forms.Form):
    password = _new_password("New password")


class WelcomeForm(forms.Form):
    password = _new_password("Password")
    email = forms.EmailField(label="Email address", help_text="Your alerts go here.")


class UserForm(forms.Form):
    name = forms.CharField(max_length=150)
    email = forms.EmailField(label="Email address", required=False)
    role = forms.ChoiceField(choices=Role.choices)
