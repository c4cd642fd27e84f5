"""Browser sessions, second factors and single sign-on."""

from django.http import HttpRequest
from ninja import Field, Router, Schema

from dashboard.access import role_required, user_of
from runs.accounts import second_factor, sessions, single_sign_on, users
from runs.accounts.models import IdentityProvider, Role, SignInPolicy

router = Router(tags=["sign-in"])


class IdentityProviderOut(Schema):
    name: str = ""
    issuer: str
    client_id: str
    allowed_domains: list[str] = []
    default_role: Role = Role.VIEWER
    replaces_passwords: bool = Field(False, description="Only the owner may then use a password.")


class IdentityProviderIn(IdentityProviderOut):
    client_secret: str = Field("", description="Leave it out to keep the stored one.")


class SecondFactorPolicy(Schema):
    admins_need_second_factor: bool


class SignInSettings(SecondFactorPolicy):
    provider: IdentityProviderOut | None
    redirect_url: str


@router.get("/me/sessions", response=list[sessions.BrowserSession])
def my_sessions(request: HttpRequest) -> list[sessions.BrowserSession]:
    return sessions.listed(user_of(request), request.session.session_key)


@router.delete("/me/sessions/{session_id}", response={204: None})
def end_session(request: HttpRequest, session_id: str) -> None:
    sessions.end(user_of(request), session_id)


@router.delete("/users/{name}/sessions", response={204: None})
@role_required(Role.ADMIN)
def end_sessions_of_user(request: HttpRequest, name: str) -> None:
    sessions.end_all(users.get_user(name), actor=user_of(request))


@router.delete("/users/{name}/second-factor", response={204: None})
@role_required(Role.ADMIN)
def reset_second_factor(request: HttpRequest, name: str) -> None:
    """Remove another user's second factor, and end their sessions."""
    second_factor.reset(users.get_user(name), actor=user_of(request))


@router.delete("/users/{name}/identity", response={204: None})
@role_required(Role.ADMIN)
def disconnect_user(request: HttpRequest, name: str) -> None:
    """Disconnect a user from single sign-on."""
    single_sign_on.disconnect(users.get_user(name), actor=user_of(request))


@router.get("/system/sign-in", response=SignInSettings)
@role_required(Role.ADMIN)
def sign_in_settings(request: HttpRequest) -> dict[str, object]:
    return {
        "admins_need_second_factor": SignInPolicy.load().admins_need_second_factor,
        "provider": single_sign_on.provider(),
        "redirect_url": single_sign_on.redirect_url(),
    }


@router.put("/system/sign-in/second-factor", response=SecondFactorPolicy)
@role_required(Role.ADMIN)
def require_second_factor(request: HttpRequest, body: SecondFactorPolicy) -> SecondFactorPolicy:
    """Requiring it ends the sessions of the admins who have none."""
    second_factor.require_of_admins(body.admins_need_second_factor, actor=user_of(request))
    return body


@router.put("/system/sign-in/provider", response=IdentityProviderOut)
@role_required(Role.ADMIN)
def set_identity_provider(request: HttpRequest, body: IdentityProviderIn) -> IdentityProvider:
    return single_sign_on.configure(**body.model_dump(), actor=user_of(request))


@router.delete("/system/sign-in/provider", response={204: None})
@role_required(Role.ADMIN)
def remove_identity_provider(request: HttpRequest) -> None:
    single_sign_on.turn_off(actor=user_of(request))
