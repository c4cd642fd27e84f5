"""A second factor: the codes of an authenticator app (TOTP), and recovery codes.

It is checked once, at sign-in. So whatever makes a user need one also ends their sessions.
"""

import base64
import re
import secrets
from urllib.parse import quote, urlencode, urlsplit

from django.conf import settings
from django.db import IntegrityError, transaction
from django_otp.oath import TOTP

from runs import crypto
from runs.accounts import sessions, throttle
from runs.accounts.models import Role, SecondFactor, SignInPolicy, User
from runs.audit.events import readable, record
from runs.errors import Conflict, TailboardError

GUESSES = 5
# The throttle alone would let a patient guesser succeed within months.
FAILURES_UNTIL_LOCKED = 100
_RECOVERY_CODES = 10
_APP_CODE = re.compile(r"[0-9]{6}")
_WRONG = (
    "That code is wrong, or has been used. Wait for the app's next code, and check that the "
    "clocks of your device and of the server are right."
)


def is_set_up(user: User) -> bool:
    return SecondFactor.objects.filter(user=user).exists()


def is_required(user: User) -> bool:
    """Only admins approve."""
    return user.is_admin and SignInPolicy.load().admins_need_second_factor


def new_key() -> bytes:
    return secrets.token_bytes(20)


def key_text(key: bytes) -> str:
    """The key as it is typed into an app."""
    return base64.b32encode(key).decode()


def app_url(user: User, key: bytes) -> str:
    """What the QR code holds."""
    account = f"{user.name} at {(urlsplit(settings.PUBLIC_URL).hostname or '').replace(':', '.')}"
    query = urlencode({"secret": key_text(key), "issuer": "Tailboard"})
    return f"otpauth://totp/Tailboard:{quote(account)}?{query}"


@transaction.atomic
def set_up(user: User, key: bytes, code: str) -> list[str]:
    """The code shows that the app has the key. Return the recovery codes, which are shown once."""
    if (step := _step_of(_plain(code), key, after=0)) is None:
        raise TailboardError(_WRONG)
    try:
        SecondFactor.objects.create(user=user, sealed_key=crypto.encrypt(key), last_step=step)
    except IntegrityError:
        raise Conflict("You already have a second factor.") from None
    sessions.invalidate(User.objects.filter(pk=user.pk))
    user.refresh_from_db()
    record("user.second_factor_added", actor=user, subject=f"user {user.name}")
    return _replace_recovery_codes(user)


def verify(user: User, code: str) -> bool:
    """Refuse a wrong code, and use up a right one. Return whether it was a recovery code."""
    counter, plain = f"second factor {user.pk}", _plain(code)
    is_app_code = bool(_APP_CODE.fullmatch(plain))
    # Recovery codes count apart, so that guesses at the app's codes cannot keep the user out.
    counter += " app" if is_app_code else " recovery"
    throttle.attempt(counter, limit=GUESSES)
    with transaction.atomic():
        factor = SecondFactor.objects.select_for_update().filter(user=user).first()
        if factor is None:
            raise Conflict("You have no second factor.")
        refusal = _use_app_code(factor, plain) if is_app_code else _use_recovery_code(factor, plain)
        factor.failures = factor.failures + 1 if refusal else 0
        factor.save()
        if refusal:
            record("user.second_factor_failed", actor=None, subject=f"user {user.name}")
        elif not is_app_code:
            record("user.recovery_code_used", actor=user, subject=f"user {user.name}")
    if refusal:
        raise TailboardError(refusal)
    throttle.forget(counter)
    return not is_app_code


def recovery_codes_left(user: User) -> int:
    factor = SecondFactor.objects.filter(user=user).first()
    return len(factor.recovery_digests) if factor else 0


def renew_recovery_codes(user: User, code: str) -> list[str]:
    verify(user, code)
    with transaction.atomic():
        record("user.recovery_codes_renewed", actor=user, subject=f"user {user.name}")
        return _replace_recovery_codes(user)


def remove(user: User, code: str) -> None:
    """Where it is required, the user is signed out, and sets up a new one at the next sign-in."""
    verify(user, code)
    _delete(user, actor=user, ends_sessions=is_required(user))


def reset(user: User, *, actor: User | None) -> None:
    """For a user who has lost both the app and the recovery codes."""
    if user == actor:
        raise TailboardError("Remove your own second factor on your account's page, with a code.")
    if not is_set_up(user):
        raise Conflict(f"{user.name} has no second factor.")
    # The lost device may be signed in.
    _delete(user, actor=actor, ends_sessions=True)


@transaction.atomic
def require_of_admins(is_on: bool, *, actor: User) -> None:
    if is_on == SignInPolicy.load().admins_need_second_factor:
        return
    if is_on and not is_set_up(actor):
        raise Conflict("Set up your own second factor first, on your account's page.")
    SignInPolicy.objects.update_or_create(pk=1, defaults={"admins_need_second_factor": is_on})
    if is_on:
        sessions.invalidate(User.objects.filter(role=Role.ADMIN, second_factor=None))
    detail = f"admins need a second factor: {readable(is_on)}"
    record("sign_in.policy_set", actor=actor, subject="sign-in", detail=detail)


@transaction.atomic
def _delete(user: User, *, actor: User | None, ends_sessions: bool) -> None:
    SecondFactor.objects.filter(user=user).delete()
    if ends_sessions:
        sessions.invalidate(User.objects.filter(pk=user.pk))
    record("user.second_factor_removed", actor=actor, subject=f"user {user.name}")


def _use_app_code(factor: SecondFactor, code: str) -> str:
    """Return why the code is refused, if it is."""
    if factor.failures >= FAILURES_UNTIL_LOCKED:
        return (
            f"{factor.failures} wrong codes were entered in a row, so only a recovery code works "
            "now. If that was not you, someone else has your password: change it."
        )
    if (step := _step_of(code, crypto.decrypt(factor.sealed_key), factor.last_step)) is None:
        return _WRONG
    factor.last_step = step
    return ""


def _use_recovery_code(factor: SecondFactor, code: str) -> str:
    if (digest := _digest(code)) not in factor.recovery_digests:
        return "That is neither the 6 digits from your app nor an unused recovery code."
    factor.recovery_digests.remove(digest)
    return ""


def _step_of(code: str, key: bytes, after: int) -> int | None:
    """The codes just before and after the current one count too, as clocks differ a little."""
    totp = TOTP(key)
    # Read the clock once, or the step could change between the check and its result.
    totp.time = totp.time
    is_right = _APP_CODE.fullmatch(code) and totp.verify(int(code), tolerance=1, min_t=after + 1)
    return totp.t() if is_right else None


def _replace_recovery_codes(user: User) -> list[str]:
    codes = [secrets.token_bytes(8).hex("-", 2) for _ in range(_RECOVERY_CODES)]
    digests = [_digest(_plain(code)) for code in codes]
    SecondFactor.objects.filter(user=user).update(recovery_digests=digests)
    return codes


def _plain(code: str) -> str:
    return re.sub(r"[\s-]", "", code).lower()


def _digest(code: str) -> str:
    return crypto.digest(code.encode(errors="replace"))
