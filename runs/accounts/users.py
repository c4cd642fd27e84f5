"""Adding and changing users. There is always an admin who can sign in."""

import re
from typing import Any

from django.contrib.auth import password_validation
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import IntegrityError, transaction

from runs.accounts import second_factor, sessions
from runs.accounts.models import Role, User
from runs.audit.events import readable, record
from runs.errors import Conflict, NotFound, TailboardError

OWNER_NAME = "owner"

_NAME = re.compile(r"\w[\w.@+-]{0,149}")
_UNTYPABLE = re.compile("[\x00-\x1f\ud800-\udfff]")
_MAX_PASSWORD_LENGTH = 1000
_MAX_ADDRESS_LENGTH = 254
_PASSWORD_CHECKS: list[Any] = [
    password_validation.MinimumLengthValidator(8),
    password_validation.NumericPasswordValidator(),
]


@transaction.atomic
def ensure_owner() -> tuple[User, bool]:
    """The owner, and whether this call made them."""
    owner, created = User.objects.get_or_create(
        is_owner=True, defaults={"name": OWNER_NAME, "role": Role.ADMIN}
    )
    if created:
        record("user.added", actor=None, subject=f"user {owner.name}", detail="admin")
    return owner, created


def get_user(name: str) -> User:
    if _NAME.fullmatch(name) and (user := User.objects.filter(name=name).first()):
        return user
    raise NotFound(f"There is no user named {name!r}.")


@transaction.atomic
def add(name: str, role: str, email: str, *, actor: User | None = None) -> User:
    if not _NAME.fullmatch(name):
        raise TailboardError(
            f"{name!r} cannot be a user's name: use up to 150 letters, digits and . @ + - _, "
            "starting with a letter or digit."
        )
    if name.lower() == OWNER_NAME:
        raise Conflict(f"The name {OWNER_NAME!r} belongs to this instance's owner.")
    taken = Conflict(f"There is already a user named {name!r}.")
    if User.objects.filter(name__iexact=name).exists():
        raise taken
    try:
        user = User.objects.create(name=name, role=_role(role), email=checked_address(email))
    except IntegrityError:
        raise taken from None
    record("user.added", actor=actor, subject=f"user {name}", detail=user.role)
    return user


@transaction.atomic
def change(
    user: User,
    *,
    actor: User | None,
    role: str | None = None,
    email: str | None = None,
    is_active: bool | None = None,
) -> None:
    """Change the fields that are given."""
    wanted = {
        "role": None if role is None else _role(role),
        "email": None if email is None else checked_address(email),
        "is_active": is_active,
    }
    if is_active is False or wanted["role"] not in (None, Role.ADMIN):
        _keep_an_admin(user)
    user.refresh_from_db()
    changes = {name: new for name, new in wanted.items() if new not in (None, getattr(user, name))}
    if not changes:
        return
    detail = ", ".join(
        f"{name.replace('is_active', 'enabled')}: {readable(getattr(user, name))} → {readable(new)}"
        for name, new in changes.items()
    )
    User.objects.filter(pk=user.pk).update(**changes)
    # Enabling does this too, since release 0.1.0 kept the credentials of the users it disabled.
    if "is_active" in changes:
        sessions.invalidate(User.objects.filter(pk=user.pk))
        user.tokens.all().delete()
    if "is_active" in changes or "email" in changes:
        delete_links(user)
    record("user.changed", actor=actor, subject=f"user {user.name}", detail=detail)
    user.refresh_from_db()
    if "role" in changes and second_factor.is_required(user):
        sessions.invalidate(User.objects.filter(pk=user.pk, second_factor=None))
        user.refresh_from_db()


@transaction.atomic
def remove(user: User, *, actor: User) -> None:
    _keep_an_admin(user)
    record("user.removed", actor=actor, subject=f"user {user.name}")
    user.delete()


@transaction.atomic
def set_password(user: User, password: str) -> None:
    """This ends the user's other sessions, and their unused links."""
    if len(password) > _MAX_PASSWORD_LENGTH or _UNTYPABLE.search(password):
        raise TailboardError(
            f"A password can have up to {_MAX_PASSWORD_LENGTH:,} characters, and no control "
            "characters such as tabs or line breaks."
        )
    try:
        password_validation.validate_password(password, user, _PASSWORD_CHECKS)
    except ValidationError as error:
        raise TailboardError(error.messages[0]) from None
    user.set_password(password)
    user.save(update_fields=["password"])
    delete_links(user)
    record("user.password_set", actor=user, subject=f"user {user.name}")


def checked_address(email: str) -> str:
    """The address, which may be empty."""
    address = email.strip()
    if not address:
        return ""
    try:
        validate_email(address)
    except ValidationError:
        raise TailboardError(f"{address!r} is not an email address.") from None
    if len(address) > _MAX_ADDRESS_LENGTH or not address.isprintable():
        raise TailboardError(f"{address!r} is not an email address.")
    return address


def delete_links(user: User) -> None:
    """Emails that still wait with one of these links are deleted too."""
    user.links.all().delete()
    user.messages.filter(sent_at=None, sealed_link__isnull=False).delete()


def _role(role: str) -> str:
    if role not in Role.values:
        raise TailboardError(f"{role!r} is not a role: choose {', '.join(Role.values)}.")
    return str(role)


def _keep_an_admin(leaving: User) -> None:
    # The locks stop two admins from demoting each other at once.
    admins = User.objects.filter(role=Role.ADMIN, is_active=True).order_by("pk")
    if list(admins.select_for_update(no_key=True)) == [leaving]:
        raise Conflict(f"{leaving.name} is the last admin: make another user an admin first.")
    if leaving.is_owner:
        raise Conflict("The owner stays an admin, since commands on the server act as the owner.")
