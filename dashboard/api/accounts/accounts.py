"""Users, and the folders that they are granted."""

from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from dashboard.access import role_required, user_of
from runs import invitations
from runs.accounts import passwords, users
from runs.accounts.models import Grant, Role, User
from runs.hosts import grants, registry

router = Router(tags=["accounts"])


class UserOut(Schema):
    name: str
    email: str
    role: Role
    is_owner: bool
    is_active: bool
    has_password: bool
    last_login: datetime | None
    has_second_factor: bool

    @staticmethod
    def resolve_has_second_factor(user: User) -> bool:
        return hasattr(user, "second_factor")


class UserIn(Schema):
    name: str
    role: Role = Role.VIEWER
    email: str = ""


class UserChange(Schema):
    role: Role | None = None
    email: str | None = None
    is_active: bool | None = None


class OwnChange(Schema):
    current_password: str = Field("", description="Needed where the user has a password.")
    email: str | None = None
    password: str | None = None


class SignInLinkOut(Schema):
    link: str


class GrantIn(Schema):
    host: str
    folder: str


class GrantOut(Schema):
    id: int
    host: str = Field(alias="host.name")
    folder: str


@router.get("/me", response=UserOut)
def me(request: HttpRequest) -> User:
    return user_of(request)


@router.patch("/me", response=UserOut)
def change_me(request: HttpRequest, change: OwnChange) -> User:
    user = user_of(request)
    if user.has_password:
        passwords.confirm(user, change.current_password)
    with transaction.atomic():
        users.change(user, actor=user, email=change.email)
        if change.password is not None:
            users.set_password(user, change.password)
    return user


@router.get("/me/grants", response=list[GrantOut])
@paginate
def my_grants(request: HttpRequest) -> QuerySet[Grant]:
    return grants.held_by(user_of(request))


@router.get("/users", response=list[UserOut])
@role_required(Role.ADMIN)
@paginate
def list_users(request: HttpRequest) -> QuerySet[User]:
    return User.objects.select_related("second_factor").order_by("name")


@router.post("/users", response={201: UserOut})
@role_required(Role.ADMIN)
def add_user(request: HttpRequest, body: UserIn) -> Status[User]:
    """Add a user. No email is sent, so next send an invitation or make a sign-in link."""
    return Status(201, users.add(body.name, body.role, body.email, actor=user_of(request)))


@router.get("/users/{name}", response=UserOut)
@role_required(Role.ADMIN)
def get_user(request: HttpRequest, name: str) -> User:
    return users.get_user(name)


@router.patch("/users/{name}", response=UserOut)
@role_required(Role.ADMIN)
def change_user(request: HttpRequest, name: str, change: UserChange) -> User:
    user = users.get_user(name)
    users.change(user, actor=user_of(request), **change.dict())
    return user


@router.delete("/users/{name}", response={204: None})
@role_required(Role.ADMIN)
def remove_user(request: HttpRequest, name: str) -> None:
    users.remove(users.get_user(name), actor=user_of(request))


@router.post("/users/{name}/invitation", response={204: None})
@role_required(Role.ADMIN)
def invite_user(request: HttpRequest, name: str) -> None:
    invitations.invite(users.get_user(name), actor=user_of(request))


@router.post("/users/{name}/link", response=SignInLinkOut)
@role_required(Role.ADMIN)
def make_sign_in_link(request: HttpRequest, name: str) -> SignInLinkOut:
    link = passwords.issue_sign_in_link(users.get_user(name), actor=user_of(request))
    return SignInLinkOut(link=link)


@router.get("/users/{name}/grants", response=list[GrantOut])
@role_required(Role.ADMIN)
@paginate
def user_grants(request: HttpRequest, name: str) -> QuerySet[Grant]:
    return grants.held_by(users.get_user(name))


@router.post("/users/{name}/grants", response={201: GrantOut})
@role_required(Role.ADMIN)
def grant_folder(request: HttpRequest, name: str, body: GrantIn) -> Status[Grant]:
    host = registry.named(body.host)
    return Status(
        201, grants.grant(users.get_user(name), host, body.folder, actor=user_of(request))
    )


@router.delete("/users/{name}/grants/{int:grant_id}", response={204: None})
@role_required(Role.ADMIN)
def withdraw_grant(request: HttpRequest, name: str, grant_id: int) -> None:
    grants.withdraw(users.get_user(name), grant_id, actor=user_of(request))
