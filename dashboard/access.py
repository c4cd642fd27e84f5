"""Role checks for views and API routes, and looking up the run that a request names."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from django.http import HttpRequest
from ninja.decorators import decorate_view

from runs.accounts.models import Role, User
from runs.audit.models import AuditEvent
from runs.errors import Forbidden, NotFound
from runs.models import Run
from runs.text import sanitize

REQUIRED_ROLE = "tailboard.required_role"

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
View = Callable[Concatenate[HttpRequest, Arguments], Result]


def user_of(request: HttpRequest) -> User:
    """The signed-in user, or the token's."""
    if not isinstance(request.user, User):
        raise Forbidden("Sign in first.")
    return request.user


def require_role(request: HttpRequest, role: Role) -> None:
    user = user_of(request)
    if not user.can(role):
        raise Forbidden(f"This takes the {role} role, and yours is {user.role}.")


def role_required(role: Role) -> Callable[[View[Arguments, Result]], View[Arguments, Result]]:
    """Guard a view or an API route. Without this, any signed-in user may call it."""

    def guard(view: View[Arguments, Result]) -> View[Arguments, Result]:
        @wraps(view)
        def guarded(request: HttpRequest, /, *args: Any, **kwargs: Any) -> Result:
            require_role(request, role)
            return view(request, *args, **kwargs)

        return decorate_view(partial(_note_required_role, role))(guarded)

    return guard


def _note_required_role(role: Role, route: Callable[..., Result]) -> Callable[..., Result]:
    """Ninja validates the body before the guard runs. This lets it answer 403 rather than 422."""

    @wraps(route)
    def noted(request: HttpRequest, **kwargs: Any) -> Result:
        request.META[REQUIRED_ROLE] = role
        return route(request, **kwargs)

    return noted


def get_run(name: str) -> Run:
    named = Run.objects.filter(name=sanitize(name))
    if (run := named.first()) is None:
        raise NotFound(f"There is no run named {name!r}.{_new_name_note(sanitize(name))}")
    return run


def _new_name_note(name: str) -> str:
    """The old name leads to no run, since `lr=0.1` may now describe several."""
    event = AuditEvent.objects.filter(run=name).order_by("pk").last()
    if event is None or event.actor or event.action != "run.edited":
        return ""
    renamed = Run.objects.filter(name=event.detail.removeprefix("name: ")).first()
    return f" Tailboard renamed it to {renamed.name!r}." if renamed else ""
