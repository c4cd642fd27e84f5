from django import forms
from django.http import HttpRequest

from runs.alerts.smtp import DEFAULT_PORTS, Server
from runs.errors import TailboardError


class MailServerForm(forms.Form):
    prefix = "smtp"

    host = forms.CharField(
        label="SMTP server",
        required=False,
        widget=forms.TextInput({"placeholder": "smtp.example.org"}),
    )
    security = forms.ChoiceField(
        required=False,
        choices=[
            ("starttls", "STARTTLS (usually port 587)"),
            ("tls", "TLS (usually port 465)"),
            ("none", "None (usually port 25)"),
        ],
    )
    port = forms.IntegerField(required=False, min_value=1, max_value=65535)
    user = forms.CharField(
        label="SMTP user", required=False, widget=forms.TextInput({"autocomplete": "off"})
    )
    password = forms.CharField(
        label="SMTP password",
        required=False,
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "off"}),
    )
    sender = forms.EmailField(
        label="Send as",
        required=False,
        help_text="By default the SMTP user, if that is an address.",
    )

    def server(self) -> Server | None:
        fields = self.cleaned_data
        if not fields["host"]:
            return None
        security = fields["security"] or "starttls"
        port = fields["port"] or DEFAULT_PORTS[security]
        return Server(**{**fields, "security": security, "port": port})


def hours_in(request: HttpRequest) -> float:
    try:
        return float(request.POST.get("hours", ""))
    except ValueError:
        raise TailboardError("Give the time as a number of hours.") from None
