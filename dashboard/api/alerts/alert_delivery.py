"""Messages, the mail server and chat channels. No reply holds a password or a channel's URL."""

from datetime import datetime
from typing import Literal

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from dashboard.access import role_required, user_of
from runs import projects
from runs.accounts.models import Role
from runs.alerts import delivery, incident_actions
from runs.alerts.backends import channels, mail
from runs.alerts.backends.smtp import Server
from runs.alerts.models import Channel, Kind, Message, Section, Setup

router = Router()


class MessageOut(Schema):
    id: int
    user: str | None = Field(None, alias="user.name")
    channel: str | None = Field(None, alias="channel.name")
    subject: str
    sections: list[Section]
    created_at: datetime
    sent_at: datetime | None
    attempts: int
    error: str


class MailServerOut(Schema):
    host: str
    port: int = Field(ge=1, le=65535)
    security: Literal["none", "starttls", "tls"] = "starttls"
    user: str = ""
    sender: str = ""


class MailServerIn(MailServerOut):
    password: str = ""


class DeliveryOut(Schema):
    server: MailServerOut | None
    set_by_environment: bool
    mail_sent_at: datetime | None
    mail_error: str
    reminder_hours: float


class RemindersIn(Schema):
    hours: float = Field(description="0 for no reminders.")


class ChannelIn(Schema):
    name: str
    url: str
    kinds: list[Kind] | None = None
    project: str | None = Field(None, description="Limits it to the alerts of this project")


class ChannelOut(Schema):
    id: int
    name: str
    project: str | None = Field(None, alias="project.name")
    masked_url: str
    muted_kinds: list[Kind]
    sent_at: datetime | None
    error: str
    error_at: datetime | None


@router.get("/messages", response=list[MessageOut])
@paginate
def list_messages(request: HttpRequest, sent: bool | None = None) -> QuerySet[Message]:
    """Your own messages, newest first. An admin sees everyone's."""
    visible = delivery.visible_to(user_of(request))
    return visible if sent is None else visible.filter(sent_at__isnull=not sent)


@router.delete("/messages/waiting", response={204: None})
@role_required(Role.ADMIN)
def discard_messages(request: HttpRequest) -> None:
    delivery.discard_unsent(actor=user_of(request))


@router.get("/delivery", response=DeliveryOut)
@role_required(Role.ADMIN)
def get_delivery(request: HttpRequest) -> dict[str, object]:
    setup = Setup.load()
    return {
        "server": mail.server(),
        "set_by_environment": bool(settings.EMAIL_URL),
        "mail_sent_at": setup.mail_sent_at,
        "mail_error": setup.mail_error,
        "reminder_hours": setup.reminder_hours,
    }


@router.put("/delivery/server", response={204: None})
@role_required(Role.ADMIN)
def set_mail_server(request: HttpRequest, body: MailServerIn) -> None:
    mail.set_server(Server(**body.dict()), actor=user_of(request))


@router.delete("/delivery/server", response={204: None})
@role_required(Role.ADMIN)
def remove_mail_server(request: HttpRequest) -> None:
    mail.set_server(None, actor=user_of(request))


@router.post("/delivery/test", response={204: None})
@role_required(Role.ADMIN)
def send_test_mail(request: HttpRequest) -> None:
    """Send yourself a test email now. If it fails, the answer is 422, with the cause."""
    mail.send_test(user_of(request))


@router.put("/delivery/reminders", response={204: None})
@role_required(Role.ADMIN)
def set_reminders(request: HttpRequest, body: RemindersIn) -> None:
    incident_actions.set_reminder_hours(body.hours, actor=user_of(request))


@router.get("/channels", response=list[ChannelOut])
@role_required(Role.ADMIN)
@paginate
def list_channels(request: HttpRequest) -> QuerySet[Channel]:
    return Channel.objects.select_related("project").order_by("name")


@router.post("/channels", response={201: ChannelOut})
@role_required(Role.ADMIN)
def add_channel(request: HttpRequest, body: ChannelIn) -> Status[Channel]:
    project = projects.get_project(body.project) if body.project else None
    added = channels.add(body.name, body.url, body.kinds, actor=user_of(request), project=project)
    return Status(201, added)


@router.post("/channels/{int:channel_id}/test", response={204: None})
@role_required(Role.ADMIN)
def send_channel_test(request: HttpRequest, channel_id: int) -> None:
    channels.send_test(channels.get_channel(channel_id))


@router.delete("/channels/{int:channel_id}", response={204: None})
@role_required(Role.ADMIN)
def remove_channel(request: HttpRequest, channel_id: int) -> None:
    channels.remove(channels.get_channel(channel_id), actor=user_of(request))
