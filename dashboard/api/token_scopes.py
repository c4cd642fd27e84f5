"""What a read-only or a request-only token may call. Whatever is not listed here is refused."""

from django.http import HttpRequest

from runs.accounts.models import Role, TokenScope
from runs.accounts.tokens import Bearer
from runs.errors import Forbidden

# Besides every GET. These change nothing, except that any token may revoke itself.
READS = {
    "POST history",
    "POST runs/<name>/locate",
    "DELETE me/token",
}
# Each of these adds a note, or makes or previews a request that then waits for an admin.
REQUESTS = {
    "POST runs/<name>/pushes",
    "POST runs/<name>/pushes/preview",
    "POST pushes/<number>/rollback",
    "POST pushes/<number>/rollback/preview",
    "POST runs/<name>/stop",
    "POST runs/<name>/stop/preview",
    "POST runs/<name>/restart",
    "POST runs/<name>/restart/preview",
    "POST runs/<name>/notes",
}


def enforce(request: HttpRequest, bearer: Bearer) -> None:
    if bearer.scope == TokenScope.FULL or request.method in ("GET", "HEAD"):
        return
    route = request.resolver_match.route if request.resolver_match else ""
    call = f"{request.method} {route.removeprefix('api/v1/')}"
    if call in READS:
        return
    if bearer.scope != TokenScope.REQUEST_ONLY:
        raise Forbidden("This token is read-only, so it cannot change anything.")
    if call not in REQUESTS:
        raise Forbidden(
            "This token is request-only: it can read, add notes, and make requests that wait for "
            "a person. It cannot approve, or change anything else."
        )
    bearer.user.request_only_token = bearer.label
    # An admin's request would be its own approval. The lower role is never saved.
    if bearer.user.is_admin:
        bearer.user.role = Role.OPERATOR
