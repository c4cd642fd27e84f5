"""Who may reach a view or an API route, and the run that it names."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from django.http import HttpRequest
from ninja.decorators import decorate_view

from runs.accounts.models import Role, User
from runs.errors import Forbidden, NotFound
from runs.models import Run
from runs.text import storable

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

        return decorate_view(partial(_announce, role))(guarded)

    return guard


def _announce(role: Role, route: Callable[..., Result]) -> Callable[..., Result]:
    """The API checks a request's body before the guard runs, yet 403 must come before 422."""

    @wraps(route)
    def announced(request: HttpRequest, **kwargs: Any) -> Result:
        request.META[REQUIRED_ROLE] = role
        return route(request, **kwargs)

    return announced


def run_named(name: str) -> Run:
    named = Run.objects.filter(name=storable(name))
    if (run := named.first()) is None:
        raise NotFound(f"There is no run named {name!r}.")
    return run
