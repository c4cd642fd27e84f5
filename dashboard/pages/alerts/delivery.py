"""Where alerts go: the mail server, other channels, and the messages themselves."""

from dataclasses import asdict

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from dashboard.access import role_required, user_of
from dashboard.pages.alerts.incidents import hours_in
from runs import projects
from runs.accounts.models import Role
from runs.alerts import delivery, incident_actions
from runs.alerts.backends import channels, mail
from runs.alerts.backends.smtp import DEFAULT_PORTS, Server
from runs.alerts.models import Channel, Kind, Setup
from runs.errors import TailboardError

_PAGE_SIZE = 30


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
        help_text="The emails' From address. Default: the SMTP user, if that is an email address.",
    )

    def server(self) -> Server | None:
        fields = self.cleaned_data
        if not fields["host"]:
            return None
        security = fields["security"] or "starttls"
        port = fields["port"] or DEFAULT_PORTS[security]
        return Server(**{**fields, "security": security, "port": port})


def outbox(request: HttpRequest) -> HttpResponse:
    visible = delivery.visible_to(user_of(request))
    context = {
        "tab": "messages",
        "page": Paginator(visible, _PAGE_SIZE).get_page(request.GET.get("page")),
        "waiting": visible.filter(sent_at=None).count(),
        "can_mail": mail.is_set_up(),
    }
    return render(request, "alerts/messages.html", context)


@require_POST
@role_required(Role.ADMIN)
def discard(request: HttpRequest) -> HttpResponse:
    delivery.discard_unsent(actor=user_of(request))
    messages.success(request, "The waiting messages are discarded.")
    return redirect("messages")


@role_required(Role.ADMIN)
def delivery_page(request: HttpRequest) -> HttpResponse:
    setup = Setup.load()
    try:
        server, error = mail.server(), setup.mail_error
    except TailboardError as read_error:
        server, error = None, str(read_error)
    initial = {**asdict(server), "password": ""} if server else {}
    form = MailServerForm(request.POST or None, initial=initial)
    if form.is_valid():
        try:
            mail.set_server(form.server(), actor=user_of(request))
        except TailboardError as save_error:
            form.add_error(None, str(save_error))
        else:
            return _send_test(request) if form.server() else redirect("alert_delivery")
    context = {
        "tab": "delivery",
        "form": form,
        "server": server,
        "error": error,
        "from_environment": bool(settings.EMAIL_URL),
        "setup": setup,
        "channels": Channel.objects.select_related("project").order_by("name"),
        "kinds": Kind.choices,
    }
    return render(request, "alerts/delivery.html", context)


@require_POST
@role_required(Role.ADMIN)
def test_mail(request: HttpRequest) -> HttpResponse:
    return _send_test(request)


def _send_test(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    try:
        mail.send_test(user)
        messages.success(request, f"A test message was sent to {user.email}.")
    except TailboardError as error:
        messages.error(request, f"The test message was not sent. {error}")
    return redirect("alert_delivery")


@require_POST
@role_required(Role.ADMIN)
def set_reminders(request: HttpRequest) -> HttpResponse:
    incident_actions.set_reminder_hours(hours_in(request), actor=user_of(request))
    messages.success(request, "The time between reminders is saved.")
    return redirect("alert_delivery")


@require_POST
@role_required(Role.ADMIN)
def add_channel(request: HttpRequest) -> HttpResponse:
    name, url = request.POST.get("name", ""), request.POST.get("url", "")
    kinds, project = request.POST.getlist("kinds"), request.POST.get("project")
    channel = channels.add(
        name,
        url,
        kinds,
        actor=user_of(request),
        project=projects.get_project(project) if project else None,
    )
    messages.success(request, f"{channel.name} is added. Test it to be sure that it works.")
    return _back_to_channels(request)


@require_POST
@role_required(Role.ADMIN)
def test_channel(request: HttpRequest, channel_id: int) -> HttpResponse:
    channel = channels.get_channel(channel_id)
    channels.send_test(channel)
    messages.success(request, f"A test message was sent to {channel.name}.")
    return _back_to_channels(request)


@require_POST
@role_required(Role.ADMIN)
def remove_channel(request: HttpRequest, channel_id: int) -> HttpResponse:
    channels.remove(channels.get_channel(channel_id), actor=user_of(request))
    return _back_to_channels(request)


def _back_to_channels(request: HttpRequest) -> HttpResponse:
    if project := request.POST.get("project"):
        return redirect("project_settings", projects.get_project(project).name)
    return redirect("alert_delivery")
