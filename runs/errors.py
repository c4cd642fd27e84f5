"""The errors that people see. Each message is one sentence: the cause, and what to do."""


class TailboardError(Exception):
    """Something asked for cannot be done. The API answers 422, and a command exits 2."""


class Conflict(TailboardError):
    """What the request was based on has changed since."""


class Forbidden(TailboardError):
    """The user's role does not reach this far."""


class NotFound(TailboardError):
    """The named thing does not exist."""
