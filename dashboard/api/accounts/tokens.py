"""API tokens: making, listing and revoking them."""

from datetime import datetime

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from dashboard.access import role_required, user_of
from runs.accounts import tokens, users
from runs.accounts.models import Role, Token, TokenScope
from runs.errors import NotFound

router = Router(tags=["accounts"])


class TokenIn(Schema):
    label: str
    scope: TokenScope = TokenScope.FULL
    expires_in_days: float | None = Field(None, description="Null for a token that never expires")
    dependent: bool = Field(
        False, description="Revoke the new token together with the one that makes this request"
    )


class TokenOut(Schema):
    id: int
    label: str
    hint: str
    scope: TokenScope
    created_at: datetime
    used_at: datetime | None
    expires_at: datetime | None


class NewTokenOut(Schema):
    token: str


def _calling_token(request: HttpRequest) -> Token | None:
    bearer = getattr(request, "auth", None)
    return Token.objects.filter(pk=bearer.id).first() if isinstance(bearer, tokens.Bearer) else None


@router.get("/me/token", response=TokenOut)
def this_token(request: HttpRequest) -> Token:
    """The token that makes this request."""
    if token := _calling_token(request):
        return token
    raise NotFound("This request was made with a browser's session, and not with a token.")


@router.delete("/me/token", response={204: None})
def revoke_this_token(request: HttpRequest) -> None:
    """Revoke the token that makes this request, whatever its scope."""
    tokens.revoke(this_token(request).pk, actor=user_of(request))


@router.get("/me/tokens", response=list[TokenOut])
@paginate
def my_tokens(request: HttpRequest) -> QuerySet[Token]:
    return user_of(request).tokens.order_by("-pk")


@router.post("/me/tokens", response={201: NewTokenOut})
def create_token(request: HttpRequest, body: TokenIn) -> Status[NewTokenOut]:
    """The token is returned only this once. It expires no later than the token that makes it."""
    user, maker = user_of(request), _calling_token(request)
    limits = [tokens.expiry_after(body.expires_in_days), maker.expires_at if maker else None]
    secret = tokens.create(
        user,
        body.label,
        actor=user,
        scope=body.scope,
        expires_at=min(filter(None, limits), default=None),
        parent=this_token(request) if body.dependent else None,
    )
    return Status(201, NewTokenOut(token=secret))


@router.delete("/tokens/{int:token_id}", response={204: None})
def revoke_token(request: HttpRequest, token_id: int) -> None:
    """Revoke one of your own tokens. An admin can revoke anyone's."""
    tokens.revoke(token_id, actor=user_of(request))


@router.get("/users/{name}/tokens", response=list[TokenOut])
@role_required(Role.ADMIN)
@paginate
def user_tokens(request: HttpRequest, name: str) -> QuerySet[Token]:
    return users.get_user(name).tokens.order_by("-pk")
