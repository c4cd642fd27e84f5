"""Who calls the API: a bearer token's user, or else the browser's session."""

from django.http import HttpRequest
from ninja.security import HttpBearer, SessionAuth

from runs.accounts import tokens
from runs.accounts.models import User


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        if user := tokens.user_for(token.strip()):
            request.user = user
        return user


class Session(SessionAuth):
    def __call__(self, request: HttpRequest) -> object | None:
        # With no session there is nothing to forge, so the answer is 401 and not CSRF's 403.
        # A bad token is not made good by a session. A proxy's own scheme, such as Basic, is.
        bearer = request.headers.get("Authorization", "").lower().startswith("bearer")
        if bearer or not request.user.is_authenticated:
            return None
        return super().__call__(request)


AUTH = [BearerToken(), Session()]
