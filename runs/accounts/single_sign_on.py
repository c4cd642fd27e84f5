"""Single sign-on: its settings, and which user a person at the identity provider is."""

import re
from collections.abc import Sequence
from itertools import chain, count
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import IntegrityError, transaction
from django.urls import reverse

from runs import crypto
from runs.accounts import users
from runs.accounts.models import Identity, IdentityProvider, Role, User
from runs.audit.events import readable, record
from runs.errors import Conflict, NotFound, TailboardError

if TYPE_CHECKING:
    from runs.accounts.openid import Claims

_DOMAIN = re.compile(r"(?:[a-z0-9-]{1,63}\.)+[a-z0-9-]{1,63}")
_MAX_CHARACTERS = 1000


def provider() -> IdentityProvider | None:
    return IdentityProvider.objects.first()


def require_provider() -> IdentityProvider:
    if (found := provider()) is None:
        raise NotFound("Single sign-on is not set up.")
    return found


def redirect_url() -> str:
    """Where the provider sends the browser back to."""
    return settings.PUBLIC_URL + reverse("single_sign_on_return")


def configure(
    *,
    actor: User,
    issuer: str,
    client_id: str,
    client_secret: str = "",
    name: str = "",
    allowed_domains: Sequence[str] = (),
    default_role: str = Role.VIEWER,
    replaces_passwords: bool = False,
) -> IdentityProvider:
    """An empty secret keeps the stored one, unless the issuer or the client has changed."""
    from runs.accounts import openid

    if default_role not in (Role.VIEWER, Role.OPERATOR):
        raise TailboardError("The default role is viewer or operator. Name each admin yourself.")
    new = IdentityProvider(
        pk=1,
        name=_line(name, "The provider's name", 60) or "single sign-on",
        client_id=_line(client_id, "The client ID"),
        allowed_domains=domains_in(" ".join(allowed_domains)),
        default_role=default_role,
        replaces_passwords=replaces_passwords,
    )
    if not new.client_id:
        raise TailboardError("Enter the client ID that the provider gave you.")
    secret = _line(client_secret, "The client secret")
    issuer = _line(issuer, "The issuer URL").removesuffix(openid.DISCOVERY_PATH)
    old = provider()
    # The other settings can be changed while the provider is down.
    new.issuer = issuer if old and old.issuer == issuer else openid.discover(issuer)["issuer"]
    if secret:
        new.sealed_client_secret = crypto.encrypt(secret.encode())
    elif old and (old.issuer, old.client_id) == (new.issuer, new.client_id):
        new.sealed_client_secret = old.sealed_client_secret
    if replaces_passwords and not Identity.objects.filter(issuer=new.issuer).exists():
        raise Conflict(
            "Nobody has signed in through this provider yet. Try it once before you turn "
            "passwords off."
        )
    shown = {
        "issuer": new.issuer,
        "allowed domains": new.allowed_domains,
        "default role": default_role,
        "passwords": not replaces_passwords,
    }
    with transaction.atomic():
        new.save()
        record("sign_in.provider_set", actor=actor, subject="sign-in", detail=readable(shown))
    return new


@transaction.atomic
def turn_off(*, actor: User) -> None:
    """Users stay connected, in case the same provider is set up again."""
    require_provider().delete()
    record("sign_in.provider_set", actor=actor, subject="sign-in", detail="removed")


def domains_in(text: str) -> list[str]:
    domains = [word.removeprefix("@") for word in re.findall(r"[^\s,;]+", text.lower())]
    for domain in domains:
        if not _DOMAIN.fullmatch(domain):
            raise TailboardError(
                f"{domain[:100]!r} is not a domain such as example.org. List each subdomain too, "
                "and write an international domain in its xn-- form."
            )
    return sorted(set(domains))


def user_for(claims: "Claims") -> User:
    """The user who signs in as this person, who is added if the settings allow that."""
    try:
        with transaction.atomic():
            # The lock lets only one of two first sign-ins add the user.
            found = (
                IdentityProvider.objects.select_for_update().filter(issuer=claims.issuer).first()
            )
            if found is None:
                raise Conflict("The settings of single sign-on have changed. Sign in again.")
            email = _allowed_address(claims, found)
            user = _connected_user(claims) or _first_sign_in(claims, email, found)
            if not user.is_active:
                raise TailboardError(f"The user {user.name} is disabled.")
            return user
    except TailboardError as refusal:
        who = f"subject {claims.subject}"
        record("user.sign_in_failed", actor=None, subject="sign-in", detail=f"{who}: {refusal}")
        raise


@transaction.atomic
def connect(user: User, claims: "Claims") -> None:
    """The user has just shown that they are this person, so no address is compared."""
    _connect(user, claims, _allowed_address(claims, require_provider()))


@transaction.atomic
def disconnect(user: User, *, actor: User) -> None:
    if user == actor and not (user.has_password and passwords_work_for(user)):
        raise Conflict("You could not sign in again, since you have no password that works.")
    if not Identity.objects.filter(user=user).delete()[0]:
        raise Conflict(f"{user.name} is not connected to single sign-on.")
    record("user.disconnected", actor=actor, subject=f"user {user.name}")


def identity_of(user: User) -> Identity | None:
    issuers = IdentityProvider.objects.values("issuer")
    return Identity.objects.filter(user=user, issuer__in=issuers).first()


def passwords_work_for(user: User) -> bool:
    """The owner's always does, for when the provider is down."""
    return user.is_owner or not IdentityProvider.objects.filter(replaces_passwords=True).exists()


def _allowed_address(claims: "Claims", found: IdentityProvider) -> str:
    """The person's verified address, if they have one. Refuse a person from another domain."""
    if not (0 < len(claims.subject) <= 255 and claims.subject.isprintable()):
        raise TailboardError("The provider did not say who you are: its subject is not valid.")
    # Outside ASCII, two different addresses can be equal in lower case.
    email = users.checked_address(claims.email) if claims.email.isascii() else ""
    if found.allowed_domains and not email:
        raise _unverified(found)
    if found.allowed_domains and email.rpartition("@")[2].lower() not in found.allowed_domains:
        raise TailboardError(f"{email} is not in a domain that may sign in here.")
    return email


def _connected_user(claims: "Claims") -> User | None:
    return User.objects.filter(
        identity__issuer=claims.issuer, identity__subject=claims.subject
    ).first()


def _first_sign_in(claims: "Claims", email: str, found: IdentityProvider) -> User:
    if not email:
        raise _unverified(found)
    same = list(User.objects.filter(email__iexact=email))
    if not same and not found.allowed_domains:
        raise TailboardError(f"There is no user with the address {email}: ask an admin to add you.")
    if len(same) > 1 or (same and not _is_unused(same[0])):
        raise TailboardError(
            f"An account with the address {email} already exists. Sign in to it with your "
            "password or a link from an admin, and connect it on your account's page."
        )
    user = same[0] if same else users.add(_free_name(email), found.default_role, email)
    # Nobody else may get into the account through a link that was made for it.
    users.delete_links(user)
    _connect(user, claims, email)
    return user


def _is_unused(user: User) -> bool:
    """Users can give themselves any address. Only an unused account's is surely an admin's word."""
    has_way_in = user.has_password or user.tokens.exists() or hasattr(user, "identity")
    return not (user.last_login or has_way_in or user.is_owner)


def _connect(user: User, claims: "Claims", email: str) -> None:
    fields = {"issuer": claims.issuer, "subject": claims.subject, "email": email}
    try:
        Identity.objects.update_or_create(user=user, defaults=fields)
    except IntegrityError:
        raise Conflict("That account at the provider is connected to another user.") from None
    detail = f"{email or claims.subject} at {claims.issuer}"
    record("user.connected", actor=user, subject=f"user {user.name}", detail=detail)


def _free_name(email: str) -> str:
    stem = re.sub(r"[^\w.+-]", "", email.rpartition("@")[0]).lstrip(".+-")[:100] or "user"
    return next(
        name
        for name in chain([stem], (f"{stem}-{number}" for number in count(2)))
        if name.lower() != users.OWNER_NAME and not User.objects.filter(name__iexact=name).exists()
    )


def _unverified(found: IdentityProvider) -> TailboardError:
    way_out = "" if found.allowed_domains else " Or sign in another way, and connect your account."
    return TailboardError(
        f"The provider has not verified your email address. Verify it there first.{way_out}"
    )


def _line(text: str, what: str, limit: int = _MAX_CHARACTERS) -> str:
    if len(text := text.strip()) > limit or not text.isprintable():
        raise TailboardError(f"{what} must be one line of up to {limit:,} characters.")
    return text
