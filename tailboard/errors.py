"""The errors that the client and the server share. Each message names the cause."""


class TailboardError(Exception):
    """Something asked for cannot be done. The API answers 422, and a command exits 2."""


class Conflict(TailboardError):
    """What the request was based on has changed since."""


class Forbidden(TailboardError):
    """The user's role, or the token's scope, does not allow this."""


class NotFound(TailboardError):
    """The named thing does not exist."""


class Unreachable(TailboardError):
    """The client got no answer, or the server cannot work just now. A later try may succeed."""
